"""The contest's outcome in words and numbers, as the `select` stage stores it."""

from typing import Any

import numpy as np

from actune.evaluation.contest import Candidate, Standings, accuracy_interval, lead
from actune.evaluation.settings import PROBE

FORMAT = 1


def describe(candidate: Candidate) -> str:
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
        details.append(
            f"The exported model was refitted on all {refit_labels} labels; its score dates from before the refit."
        )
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


def without_labels(method: str) -> dict[str, Any]:
    verdict = f"There are no labels, so nothing could be compared: the '{method}' encoder is exported as it is."
    return {"format": FORMAT, "verdict": verdict, "details": [], "winner": method, "few": True, "candidates": []}
