"""The contest's outcome in words and numbers, as the `select` stage stores it."""

from typing import Any

import numpy as np

from actune.data.imageset import ImageSet
from actune.evaluation.balanced import balanced_interval
from actune.evaluation.contest import Candidate, Standings, accuracy_interval, lead
from actune.evaluation.settings import PROBE

FORMAT = 1
ON_BACKBONES = {"adapt": "ACT and UBGEAN on frozen backbones", "tune": "ACT and UBGEAN on the tuned backbone"}


def describe(candidate: Candidate) -> str:
    if not candidate.objective:
        return ON_BACKBONES[candidate.method]
    if candidate.objective == PROBE:
        return f"a linear probe on the frozen '{candidate.method}' encoder"
    return f"'{candidate.method}' fine-tuned with '{candidate.objective}'"


def describe_outcome(standings: Standings, on_test: np.ndarray, refit_labels: int | None) -> dict[str, Any]:
    """`on_test` says whether the winner is right on each test image."""
    candidates, winner, controls = standings.candidates, standings.winner, standings.against_controls
    score = "there are no test images to score it on"
    if len(on_test):
        score = "it scores {:.0f}% on {n} test images (95% interval {:.0f}% to {:.0f}%)"
        score = score.format(*accuracy_interval(on_test), n=len(on_test))

    details, outcomes = [], {}
    for method, (ours, theirs) in controls.items():
        outcomes[method] = lead(ours, theirs)
        word = {1: "helped", 0: "made no measurable difference", -1: "hurt"}[outcomes[method]]
        details.append(
            f"Pretraining on your images {word} in '{method}' against '{theirs.method}': "
            f"{100 * ours.accuracy:.0f}% against {100 * theirs.accuracy:.0f}% on validation."
        )
    if not controls:
        helped = ""
    elif winner.method not in controls:
        helped = ", and it needs no self-supervised pretraining on your images"
    elif outcomes[winner.method] > 0:
        helped = ", and self-supervised pretraining helped"
    else:
        helped = ", but the gain from self-supervised pretraining may be chance"

    tied = [c.name for c in candidates if c is not winner and lead(winner, c) <= 0]
    if tied:
        listing = ", ".join(tied) if len(tied) < 5 else f"{len(tied)} of the {len(candidates) - 1} other candidates"
        details.append(f"The validation images cannot tell the winner apart from {listing}. More labels would help.")
    if refit_labels:
        details.append(_refitted(refit_labels))
    return {
        "format": FORMAT,
        "verdict": f"Use {describe(winner)}: {score}{helped}.",
        "details": details,
        "winner": winner.name,
        "few": standings.few,
        "candidates": [
            {
                "name": c.name,
                "images": len(c.correct),
                "accuracy": accuracy_interval(c.correct),
                "standing": "winner" if c is winner else "cannot be told apart" if c.name in tied else "behind",
            }
            for c in sorted(candidates, key=lambda c: (c is not winner, -c.accuracy))
        ],
    }


def describe_adapted(
    candidates: list[Candidate],
    winner: Candidate,
    splits: dict[str, ImageSet],
    predicted: np.ndarray,
    refit_labels: int | None,
) -> dict[str, Any]:
    """Where the first candidate, on frozen backbones, is the default. `predicted` is for the test images."""
    val, test = splits["val"].labels, splits["test"].labels
    score = "there are too few labels to set any aside for a test"
    if len(test):
        score = "its balanced accuracy is {:.0f}% on {n} test images (95% interval {:.0f}% to {:.0f}%)"
        score = score.format(*balanced_interval(predicted == test, test), n=len(test))
    details = []
    if len(test) and (untested := len(splits["test"].classes) - len(np.unique(test))):
        details.append(f"The score leaves out the classes that have no test image: {untested}.")
    if len(candidates) > 1:
        details += [
            f"On {len(val)} validation images, {describe(candidate)} has a balanced accuracy of "
            f"{balanced_interval(candidate.correct[: len(val)], val)[0]:.0f}%."
            for candidate in candidates
        ]
    details += [_refitted(refit_labels)] if refit_labels else []
    return _without_standings(f"Use {describe(winner)}: {score}.", details, winner.name)


def _refitted(labels: int) -> str:
    return f"The exported model was refitted on all {labels} labels; its score dates from before the refit."


def _without_standings(verdict: str, details: list[str], winner: str) -> dict[str, Any]:
    return {"format": FORMAT, "verdict": verdict, "details": details, "winner": winner, "few": True, "candidates": []}


def without_labels(method: str) -> dict[str, Any]:
    verdict = f"There are no labels, so nothing could be compared: the '{method}' encoder is exported as it is."
    return _without_standings(verdict, [], method)
