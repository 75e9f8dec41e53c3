"""Makes a whole model of a network that was distilled: calibrated, with its estimate, novelty and neighbours.

The student has seen every label that its teacher has, so those cannot judge it. Either some labels are kept from both;
or its estimate is the teacher's, less what its other answers cost on images that neither has learnt from.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.nn import functional as F

from actune.classifier.calibration import Calibration, calibrate_each, fit_scale
from actune.classifier.cases import Case
from actune.classifier.estimates import Estimate, HeldOutPredictions
from actune.classifier.novelty import novelty_among
from actune.classifier.teacher import Teacher
from actune.data.catalogue import Catalogue
from actune.data.imageset import UNLABELLED
from actune.models.description import note_estimate
from actune.models.head import calibrate
from actune.models.labelled import MOST_KEPT, Labelled
from actune.models.model import Model
from actune.models.store import save_network
from actune.papers.evaluation.features import apply_frozen

DRAWS = 20  # of the classes that a held image may have, by the teacher's probabilities
REFERENCES = 400  # for novelty. They take room in the ONNX file


@dataclass
class Student:
    network: Model
    catalogue: Catalogue
    teacher: Teacher

    def logits(self, rows: np.ndarray) -> np.ndarray:
        return self._apply(rows, self.network.fc).cpu().numpy()

    @property
    def has_held_labels(self) -> bool:
        return bool((self.catalogue.labels[self.teacher.plan.held] != UNLABELLED).any())

    @cached_property
    def calibration(self) -> Calibration:
        logits = self._held_logits[None, self._truth[0]]
        if self.teacher.thresholds is not None:
            return (
                calibrate_each(logits, self._truth[1])
                if logits.size
                else Calibration(1, self.teacher.log_shares, self.teacher.thresholds)
            )
        return Calibration(fit_scale(logits, self._truth[1]), self.teacher.log_shares)

    def on_held(self, probabilities: np.ndarray, thresholds: np.ndarray | None) -> HeldOutPredictions:
        """Takes any model's probabilities for the held images. Without labels, each stands for several draws."""
        (places, truth), (_, held, groups) = self._truth, self.teacher.plan
        rows = held if self.has_held_labels else np.arange(len(places))
        return HeldOutPredictions(
            rows, probabilities[None, places], truth, groups[held[places]], "held-out labels", thresholds
        )

    @cached_property
    def judged(self) -> HeldOutPredictions:
        return self.on_held(self.calibration.probabilities(self._held_logits), self.calibration.thresholds)

    @cached_property
    def estimate(self) -> Estimate | None:
        teacher = self.teacher
        if self.has_held_labels or not len(self.judged.credits.classes):
            return self.judged.estimate()
        theirs = self.on_held(teacher.probabilities[teacher.plan.held], teacher.thresholds)
        return teacher.estimate and self.judged.estimate_beside(theirs, teacher.estimate)

    def save(self, folder: Path, false_alarms: float, estimate: Estimate | None) -> None:
        """Calibrates the network itself, so this comes last."""
        network, catalogue, (learnt, _, groups) = self.network, self.catalogue, self.teacher.plan
        kept = catalogue.by_content(Case.of(catalogue.only(learnt)).some(MOST_KEPT).rows)
        if len(kept):
            names = catalogue.given_names(kept)
            embeddings, labels = self._apply(kept, F.normalize).half().cpu().numpy(), list(map(catalogue.label, kept))
            Labelled(names, labels, catalogue.about.root, np.arange(network.width), embeddings).save(folder)
        sample = catalogue.by_lot(learnt)[:REFERENCES]
        references = self._apply(sample, F.normalize).cpu()
        calibrate(network.fc, *self.calibration[:2])
        network.novelty = novelty_among(references, np.arange(network.width), groups[sample], false_alarms)
        network.thresholds = self.calibration.thresholds
        save_network(network, folder)
        note_estimate(estimate, folder)

    def _apply(self, rows: np.ndarray, then: Callable[[torch.Tensor], torch.Tensor]) -> torch.Tensor:
        images: Any = self.catalogue.images
        return apply_frozen(self.network, images, rows, then)

    @cached_property
    def _held_logits(self) -> np.ndarray:
        return self.logits(self.teacher.plan.held)

    @cached_property
    def _truth(self) -> tuple[np.ndarray, np.ndarray]:
        """Gives places among the held images, and their labels. Those that lack are drawn as the teacher guesses."""
        held = self.teacher.plan.held
        if self.has_held_labels:
            return np.arange(len(held)), self.catalogue.truth(held)
        places = np.tile(np.arange(len(held)), DRAWS)
        guesses, generator = self.teacher.probabilities[held[places]], np.random.default_rng(0)
        if self.teacher.thresholds is not None:
            return places, generator.random(guesses.shape) < guesses
        return places, (guesses / generator.exponential(size=guesses.shape)).argmax(1)
