"""The choice of a model in words and numbers, as the `select` stage stores it."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from actune.classifier.choosing import Candidate, lead
from actune.classifier.estimates import HeldOutPredictions, PrecisionEstimate
from actune.classifier.findings import Alarms, Findings

FORMAT = 1
UNEVEN = 1.5  # the largest class against the smallest
MOST_NAMED = 4
NARROW = 3  # points. The ends of a narrower interval need a decimal to differ
BASES = {
    "cross-validation": "by cross-validation over {:,} labels",
    "test images": "on {:,} test images",
    "test folder": "on the {:,} images of the test folder",
    "held-out labels": "on {:,} labels that were kept from its training",
    "its teacher": "by its teacher's score on {:,} labels, less what their disagreements cost",
}
BY_NAMES_ALONE = (
    "The model has learnt from the classes' names and your images alone. There is no estimate of how good it is "
    "until you label some images."
)
WAYS = {
    "average": "its content as a whole",
    "outlines": "where its edges are",
    "grid": "which part of it shows what",
    "detail": "its least usual patches",
    "shape": "its proportions and size",
}
KINDS = {
    "adapt": "The model is a classifier on pretrained networks, which it leaves unchanged.",
    "student": "The model is the student, which is better than its teacher.",
}


def describe(
    candidates: list[Candidate], winner: Candidate, controls: dict[str, str], findings: Findings, classes: int
) -> dict[str, Any]:
    """`controls` maps each pretrained method to the one that starts alike, but is not pretrained on these images."""
    assert findings.judged is not None
    tied = [each.name for each in candidates if each is not winner and lead(winner, each) <= 0]
    details = [
        *_basis(findings.judged, findings, classes),
        _kind(winner.name),
        *_relied_on(findings.ways),
        *_about_names(findings),
        *_against_controls(candidates, controls),
    ]
    if tied:
        listing = ", ".join(tied) if len(tied) <= MOST_NAMED else f"{len(tied)} other candidates"
        details.append(f"These labels cannot tell the winner apart from {listing}. More labels would help.")
    if findings.refit_labels:
        details.append(
            f"The exported model was refitted on all {findings.refit_labels} labels; its score dates from before that."
        )
    elif findings.judged.method == "test folder":
        details.append("Nothing has learnt from the test folder, and nothing was chosen by it.")
    standings = [
        {
            "name": each.name,
            "images": len(each.judged.rows),
            "accuracy": each.judged.interval() if len(each.judged.credits.classes) else (0, 0, 100),
            "standing": "winner" if each is winner else "cannot be told apart" if each.name in tied else "behind",
        }
        for each in sorted(candidates, key=lambda each: (each is not winner, -each.accuracy()))
    ]
    has_no_labels = findings.names and findings.names.unlabelled == classes and not findings.estimate
    verdict = BY_NAMES_ALONE if has_no_labels else _score(findings.judged)
    return _stored(verdict, details, winner.name, standings if len(candidates) > 1 else [])


def without_labels(encoder: str | None) -> dict[str, Any]:
    verdict = "These images have no labels, so there is no classifier yet."
    source = f"the '{encoder}' encoder" if encoder else "pretrained networks, and is fitted to your images"
    details = [f"The exported model only gives features, as for `actune embed`. It is made of {source}."]
    if not encoder:
        details.append("If all these images are good, `actune init --class good` makes a detector of unusual ones.")
    return _stored(verdict, details, encoder or "adapt", [])


def of_detector(usual: str, alarms: Alarms) -> dict[str, Any]:
    verdict = (
        f"The model is a detector of unusual images. It has learnt from {alarms.learnt:,} images of the class "
        f"{usual!r}, and is set to raise a false alarm for {alarms.rate:.1%} of new ones like them."
    )
    details = ["It looks for the patches that are least like any that it knows. `actune explain` shows where they are."]
    details.append("If your images are many shots of a few things, name their groups, or it will raise more alarms.")
    for kind, novelty in {"that class": alarms.of_usual, "other classes": alarms.of_others}.items():
        if len(novelty):
            details.append(
                f"Of the {len(novelty):,} test images of {kind}, it calls {np.mean(novelty > 1):.1%} unusual."
            )
    if not len(alarms.of_others):
        details.append("How many defects it finds is unknown, until you give some to `actune evaluate`.")
    return _stored(verdict, details, "adapt", [])


def _stored(verdict: str, details: list[str], winner: str, candidates: list[dict[str, Any]]) -> dict[str, Any]:
    return {"format": FORMAT, "verdict": verdict, "details": details, "winner": winner, "candidates": candidates}


def _kind(name: str) -> str:
    return KINDS.get(name) or f"The model is a classifier on the '{name.partition('/')[0]}' encoder."


def _score(judged: HeldOutPredictions) -> str:
    if not (estimate := judged.estimate()):
        return "The model is ready, but there are too few labels to say how good it is."
    digits = int(estimate.high - estimate.low < NARROW)
    figure = f"{estimate.score:.{digits}f}% {BASES[judged.method].format(estimate.images)}"
    figure += f" (95% interval {estimate.low:.{digits}f}% to {estimate.high:.{digits}f}%)"
    if judged.several:
        return f"The model's {estimate.title} is {figure}, where guessing scores {judged.by_guessing:.0f}%."
    return f"The model's accuracy is {figure}, where guessing scores {judged.by_guessing:.0f}%."


def _relied_on(ways: dict[str, float]) -> Iterator[str]:
    used = sorted(((share, WAYS[way]) for way, share in ways.items() if share), reverse=True)
    if len(used) > 1:
        *first, last = (f"{text} ({share:.0%})" for share, text in used)
        yield f"The model judges a picture by {', '.join(first)} and {last}."
    elif used:
        yield f"The model judges a picture by {used[0][1]}."


def _about_names(findings: Findings) -> Iterator[str]:
    if findings.names and not findings.names.weight:
        yield "The labels show that the classes' names do not help, so the model gives them no weight."


def _basis(judged: HeldOutPredictions, findings: Findings, classes: int) -> Iterator[str]:
    """Says what the score rests on, and what it leaves out."""
    if estimate := judged.estimate():
        counts = np.bincount(judged.credits.classes)
        if isinstance(estimate, PrecisionEstimate):
            yield "The score is 100% if, for each class, the model ranks the images that have it above all others."
            yield (
                f"With each class's threshold, its macro F1 is {estimate.macro_f1:.0f}% "
                f"(95% interval {estimate.f1_low:.0f}% to {estimate.f1_high:.0f}%)."
            )
        else:
            yield "The score is balanced accuracy, in which every class counts alike."
        if not judged.several and counts.max() > UNEVEN * counts[counts > 0].min():
            yield (
                f"With every image counting alike, its accuracy is {judged.correct.mean():.0%}, and that of always "
                f"guessing the largest class {counts.max() / counts.sum():.0%}."
            )
        if unjudged := classes - np.count_nonzero(counts):
            yield f"The score leaves out {unjudged} of the {classes} classes, which have too few labels or groups."
            if only_named := findings.names and findings.names.unlabelled:
                yield f"The model knows {only_named} of the classes by name alone."
        if (groups := len(np.unique(judged.groups))) < len(judged.rows):
            kind = "share a group" if findings.validated.near_duplicates is None else "may be near-duplicates"
            yield f"Some of these {len(judged.rows):,} images {kind}, so they count as {groups:,} in the interval."
    if findings.picked:
        yield f"The model also learns from {findings.picked:,} images that it or you picked, which are no fair sample."
    if twins := findings.test_twins:
        yield f"{twins:,} test images have a near-duplicate or their group among the other labels, and are not scored."
    if judged.method != "cross-validation" and (beside := findings.validated.estimate):
        yield (
            f"Cross-validation of the classifier over {beside.images:,} labels gives "
            f"{beside.score:.0f}% ({beside.low:.0f}% to {beside.high:.0f}%)."
        )


def _against_controls(candidates: list[Candidate], controls: dict[str, str]) -> Iterator[str]:
    by_method = {each.name.partition("/")[0]: each for each in candidates}
    for method, control in controls.items():
        if not ((ours := by_method.get(method)) and (theirs := by_method.get(control))):
            continue
        word = {1: "helped", 0: "made no measurable difference", -1: "hurt"}[lead(ours, theirs)]
        yield (
            f"Pretraining on your images {word} in '{method}' against '{control}': "
            f"{ours.accuracy(theirs.judged.rows):.0f}% against {theirs.accuracy(ours.judged.rows):.0f}%."
        )
