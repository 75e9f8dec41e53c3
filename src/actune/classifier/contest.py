"""The entrants of a contest: models that a job has stored, classifiers on frozen encoders, and fine-tuned networks."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from actune.classifier.choosing import Candidate
from actune.classifier.findings import Findings, load_findings
from actune.classifier.fit import Fit
from actune.models.head import calibrate
from actune.models.model import Model
from actune.models.store import copy_model, save_network
from actune.papers.evaluation.features import apply_frozen

FEW_VALIDATION_IMAGES = 100


class Entrant(NamedTuple):
    candidate: Candidate
    save: Callable[[Path], Findings]  # finishes its model, once it has won


def stored(name: str, folder: Path, is_trained: bool) -> Entrant:
    findings = load_findings(folder)

    def save(out: Path) -> Findings:
        copy_model(folder, out)
        return findings

    assert findings.compared is not None
    return Entrant(Candidate(name, findings.compared, is_trained), save)


def frozen(name: str, fit: Fit) -> Entrant:
    def save(out: Path) -> Findings:
        fit.save(out)
        return fit.findings

    return Entrant(Candidate(name, fit.compared), save)


def fine_tuned(name: str, load: Callable[[], Model], fit: Fit, train_again: Callable[[], Model], refit: str) -> Entrant:
    """`fit` is on the encoder that it started from, and says which images may judge it. Only one need fit in memory."""
    catalogue = fit.catalogue

    def logits(rows: np.ndarray) -> np.ndarray:
        network = load()
        return apply_frozen(network, catalogue.images, rows, network.fc).cpu().numpy()  # type: ignore[arg-type]

    on_val = logits(fit.fair_val)
    calibration = fit.calibrated_on_val(on_val)

    def save(out: Path) -> Findings:
        judged = fit.held_out(fit.fair_test, logits(fit.fair_test), calibration, "test")
        refits = refit == "always" or (fit.refits and len(fit.fair_val) < FEW_VALIDATION_IMAGES)
        network = train_again() if refits else load()
        calibrate(network.fc, calibration.scale, calibration.shift)
        save_network(network, out)
        return replace(fit.findings, judged=judged, refit_labels=len(catalogue.labelled) if refits else 0)

    return Entrant(Candidate(name, fit.held_out(fit.fair_val, on_val, calibration, "val"), is_trained=True), save)
