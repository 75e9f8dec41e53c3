"""What the report says first: which run this is, and what to do next."""

from pathlib import Path

import numpy as np

from actune.classifier.findings import Findings
from actune.data.catalogue import Catalogue
from actune.data.imageset import UNLABELLED
from actune.report.findings import HARDLY, PERHAPS, UNKNOWN, YES, would_more_labels_help

WEAKEST_NAMED, FAR_BEHIND = 3, 10  # classes; points below the score
WHY_MORE_LABELS = {
    YES: "The score has been rising with more labels.",
    PERHAPS: "The score may still be rising with more labels.",
    UNKNOWN: "That will show whether more labels help.",
}


def about_the_run(catalogue: Catalogue) -> str:
    about, tested = catalogue.about, len(catalogue.rows("test")) * catalogue.about.own_test
    text = f"The run had {len(catalogue):,} images"
    text += f" in {about.root}." if about.root else "."
    if catalogue.is_usual is not None and (count := np.sum(catalogue.is_usual != UNLABELLED)):
        text += f" Of those, {count:,} have a label."
    elif catalogue.classes:
        text += (
            f" Of those, {len(catalogue.labelled):,} have a label, and there are {len(catalogue.classes):,} classes."
        )
    return text + (f" The test set has {tested:,} of the images." if tested else "")


def next_steps(found: Findings, catalogue: Catalogue, model: Path) -> list[str]:
    if catalogue.about.usual:
        return [
            f"Try it on good and defective images, in a folder for each: `actune evaluate {model} FOLDER`.",
            f"Find the unusual images: `actune predict {model} FOLDER --out predictions.csv`.",
        ]
    if not catalogue.classes:
        return ["Run `actune label`, add your classes, and label a few images of each. Then run the pipeline again."]
    steps = [*_about_labels(found, catalogue), *_about_weak_classes(found, catalogue)] if catalogue.paths else []
    return [*steps, f"Classify new images: `actune predict {model} FOLDER --out predictions.csv`."]


def _about_labels(found: Findings, catalogue: Catalogue) -> list[str]:
    steps, suspects, answer = [], found.validated.suspects, would_more_labels_help(found.validated)
    if suspects and len(suspects.rows):
        steps.append(
            f"Check the labels that may be wrong ({len(suspects.rows):,}). `actune label` lets you correct them."
        )
    if answer != HARDLY:
        how = "Label more images with `actune label`" if len(found.label_next.rows) else "Add more labelled images"
        why = WHY_MORE_LABELS[answer] if found.estimate else "An estimate needs more labels."
        steps.append(f"{how}, and run the pipeline again. {why}")
    return steps


def _about_weak_classes(found: Findings, catalogue: Catalogue) -> list[str]:
    if not (found.judged and found.estimate):
        return []
    scores = zip(found.judged.by_class_score(), catalogue.classes, strict=True)
    weak = sorted(
        (score, name) for score, name in scores if score is not None and score < found.estimate.score - FAR_BEHIND
    )
    named = ", ".join(f"{name} ({score:.0f}%)" for score, name in weak[:WEAKEST_NAMED])
    return [f"Look at the classes on which the model is weakest: {named}."] if weak else []
