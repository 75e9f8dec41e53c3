"""`actune evaluate`: a finished model on labelled images."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from actune.classifier.estimates import HeldOutPredictions
from actune.data.class_names import tidy_labels
from actune.data.folders.survey import Survey
from actune.data.several import classes_in
from actune.errors import ActuneError, unknown
from actune.models.head import Strangeness
from actune.models.model import Model
from actune.progress import printable, progress
from actune.serving.inference import run_in_batches


@dataclass(frozen=True)
class Scores:
    classes: list[str]  # the model's, and then those that it does not know
    known: int
    judged: HeldOutPredictions

    def as_json(self) -> str:
        judged, (score, low, high) = self.judged, self.judged.interval()
        scores: dict[str, Any] = {"images": len(judged.rows), "accuracy": 100 * judged.correct.mean()}
        scores |= {judged.title.replace(" ", "_"): score, "low": low, "high": high}
        rows = {name: row._asdict() for name, row in zip(self.classes, judged.by_class(), strict=True)}
        if judged.several:
            scores |= dict(zip(("macro_f1", "f1_low", "f1_high"), judged.f1_interval(), strict=True))
            for row, precision in zip(rows.values(), judged.by_class_score(), strict=True):
                row["average_precision"] = precision
        return json.dumps({**scores, "classes": rows}, indent=2)

    def as_text(self) -> str:
        judged, scores, (score, low, high) = self.judged, json.loads(self.as_json()), self.judged.interval()
        lines = [
            f"{judged.title.capitalize()}: {score:.1f}% on {scores['images']:,} images "
            f"(95% interval {low:.0f}% to {high:.0f}%)."
        ]
        if judged.several:
            lines += [
                f"Guessing would score {judged.by_guessing:.1f}%.",
                "Macro F1: {:.1f}% (95% interval {:.0f}% to {:.0f}%).".format(*judged.f1_interval()),
                f"All classes are right for {scores['accuracy']:.1f}% of the images.",
            ]
        else:
            lines += [
                f"Always guessing the largest class would score {judged.by_guessing:.1f}%.",
                f"Plain accuracy: {scores['accuracy']:.1f}%.",
            ]
        lines.append("  images  recall  precision")
        for name, row in scores["classes"].items():
            recall, precision = ("-" if row[key] is None else f"{row[key]:.1f}" for key in ("recall", "precision"))
            lines.append(f"{row['count']:8,}{recall:>8}{precision:>11}  {printable(name)}")
        return "\n".join(lines)

    def warnings(self) -> list[str]:
        model_knows = self.classes[: self.known]
        return [
            f"Its images count as mistakes: {unknown('class', name, model_knows)}"
            for name in self.classes[self.known :]
        ]


def score_folder(network: Model, root: Path, survey: Survey) -> Scores:
    """Scores each distinct picture that has a label."""
    if not network.classes:
        raise ActuneError("The model is an encoder without classes, so it cannot be scored.")
    if survey.several and network.thresholds is None:
        raise ActuneError("These labels give an image any number of classes, and the model gives it exactly one.")
    classes = [name for name, count in survey.classes.items() if count]
    spellings = tidy_labels(classes, network.classes)
    names = {label: spellings.get(label) or label for label in classes}
    if isinstance(network.novelty, Strangeness):  # to a detector, every other class is unusual
        names = {label: name if name in network.classes else network.classes[1] for label, name in names.items()}
    entries = [entry for entry in survey.entries if entry.label is not None]
    if not classes:
        raise ActuneError(
            f"No image in {root} has a label. Put them in a folder for each class, or give --labels. "
            "A lone folder is not taken for a class."
        )
    if not set(names.values()) & set(network.classes):
        raise ActuneError(f"The model knows none of these labels: {unknown('class', min(classes), network.classes)}")

    batches = []
    with progress("images", len(entries)) as advance:
        for files, outputs in run_in_batches(network, (root / entry.path for entry in entries)):
            batches.append(outputs.probabilities)
            advance(len(files))
    numbers = {name: number for number, name in enumerate(dict.fromkeys([*network.classes, *names.values()]))}
    members = np.zeros((len(entries), len(numbers)), bool)
    for row, entry in zip(members, entries, strict=True):
        row[[numbers[names[name]] for name in classes_in(entry.label)]] = True
    strangers = 0, len(numbers) - len(network.classes)
    probabilities = np.pad(np.concatenate(batches), [(0, 0), strangers])[None]
    thresholds = None if network.thresholds is None else np.pad(network.thresholds, strangers, constant_values=1)
    truth = members.argmax(1) if thresholds is None else members
    groups = np.unique([entry.group or entry.digest for entry in entries], return_inverse=True)[1]
    judged = HeldOutPredictions(np.arange(len(entries)), probabilities, truth, groups, "test images", thresholds)
    return Scores(list(numbers), len(network.classes), judged)
