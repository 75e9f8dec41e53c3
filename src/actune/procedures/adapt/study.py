"""The classifier and its controls, on the same features and labels."""

from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression
from torch import Tensor, nn

from actune.data.featureset import FeatureSet
from actune.data.imageset import UNLABELLED
from actune.errors import ActuneError
from actune.models.adapted import Head
from actune.procedures.adapt.classifier import Learner, runs
from actune.procedures.adapt.embedding import Components, fit_branches, principal_components
from actune.procedures.settings import HeadSettings


class Variant(NamedTuple):
    act: bool
    classifier: Literal["ubgean", "label term", "templates"]


DEFAULT, PROBE = "act_ubgean", "probe"
VARIANTS = {
    DEFAULT: Variant(True, "ubgean"),
    "no_consistency": Variant(True, "label term"),
    "no_act": Variant(False, "ubgean"),
    "neither": Variant(False, "label term"),
    "act_templates": Variant(True, "templates"),
}


class Unlabelled(NamedTuple):
    """Features, and the rows of them that may be learnt from without their labels."""

    features: FeatureSet
    rows: np.ndarray

    @property
    def viewed(self) -> np.ndarray:
        rows = np.intersect1d(self.rows, self.features.viewed)
        if not len(rows):
            raise ActuneError("No training image has views. Raise features.view_images.")
        return rows


class Study:
    """For transfer, ACT learns from the `source`, and the classifier from the `target`."""

    def __init__(
        self, target: Unlabelled, settings: HeadSettings, device: torch.device, source: Unlabelled | None = None
    ) -> None:
        self.target, self.source, self.settings, self.device = target, source or target, settings, device

    @cached_property
    def learner(self) -> Learner:
        return self._make_learner(act=True)

    @cached_property
    def learner_without_act(self) -> Learner:
        return self._make_learner(act=False)

    def fit(self, labels: np.ndarray, classes: list[str], name: str = DEFAULT) -> Head:
        variant = VARIANTS[name]
        return (self.learner if variant.act else self.learner_without_act).fit(labels, classes, variant.classifier)

    @torch.no_grad()
    def apply(self, module: nn.Module, rows: np.ndarray) -> Tensor:
        """A head, or its branches, on those clean images."""
        clean = (torch.from_numpy(self.target.features.clean(run)).to(self.device).float() for run in runs(rows))
        return torch.cat([module(features).cpu() for features in clean])

    def predict(self, name: str, labels: np.ndarray, classes: list[str], rows: np.ndarray) -> np.ndarray:
        """The classes that a variant, or the PROBE, gives those rows."""
        if name != PROBE:
            return self.apply(self.fit(labels, classes, name), rows).argmax(1).numpy()
        first, labelled = self.target.features.backbones[0], np.flatnonzero(labels != UNLABELLED)
        main = np.repeat([part.main for part in first.parts], [part.width for part in first.parts])
        known, asked = (first.clean[:, main][each].astype(np.float32) for each in (labelled, rows))
        predicted: np.ndarray = LogisticRegression(max_iter=1000).fit(known, labels[labelled]).predict(asked)
        return predicted

    @cached_property
    def _components(self) -> Components:
        return principal_components(self.source.features, self.source.viewed, self.device)

    def _make_learner(self, act: bool) -> Learner:
        branches = fit_branches(self._components, self.settings.neighbours, act)
        return Learner(self.target.features, branches, self.target.viewed, self.settings)
