"""The classifier and its controls, for any labels on the same features."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import torch
from safetensors.torch import load_file
from sklearn.linear_model import LogisticRegression
from torch import Tensor, nn

from actune.classifier.act import Components, branches_of, fit_branches, principal_components, prior_lengths, whitening
from actune.classifier.calibration import Calibration, log_shares
from actune.classifier.cases import NO_ROWS, Case
from actune.classifier.findings import NamesUsed
from actune.classifier.learner import Learner
from actune.classifier.likeness import Likeness
from actune.classifier.names import weigh_names
from actune.classifier.near_duplicates import find_near_duplicates
from actune.classifier.settings import HeadSettings
from actune.classifier.texts import Texts, Tower, captions_of, needs_names
from actune.classifier.ubgean import Classifier
from actune.data.catalogue import Catalogue, key_numbers
from actune.data.features import Features, runs
from actune.data.imageset import UNLABELLED
from actune.errors import ActuneError
from actune.models.backbones.stored import save_tensors
from actune.models.head import Branches, Head, calibrate

GUESSED_BEYOND = 6000  # images beside the sample, for the last layer
NEVER = -100  # the logit of a class that a sample of a public dataset has no label for
MOST_LABELS_TO_SEARCH_FROM = 10  # a class with more is placed well enough by its labels


class Variant(NamedTuple):
    act: bool
    classifier: Classifier
    names: bool = True


DEFAULT, NO_NAMES, PROBE = "act_ubgean", "no_names", "probe"
VARIANTS = {
    DEFAULT: Variant(True, "ubgean"),
    "no_consistency": Variant(True, "label term"),
    "no_act": Variant(False, "ubgean"),
    NO_NAMES: Variant(True, "ubgean", names=False),
    "neither": Variant(False, "label term"),
    "act_templates": Variant(True, "templates"),
}


class Unlabelled(NamedTuple):
    """Features, and the rows of them that may be learnt from without their labels."""

    features: Features
    rows: np.ndarray
    sample: np.ndarray  # those rows that the costly steps learn from. They have views, and no label decides on them

    @classmethod
    def of(cls, catalogue: Catalogue, features: Features, rows: np.ndarray, view_images: int) -> Self:
        sample = catalogue.sample(view_images)
        if not len(sample := sample[np.isin(sample, rows) & features.has_views[sample]]):
            raise ActuneError("No training image has views. Raise features.view_images.")
        return cls(features, rows, sample)


class Fitter:
    """Fits the classifier and its controls to any labels, on an embedding that it fits once.

    For transfer, ACT learns from the `source`, and the classifier from the `target`. What needs no labels stays in the
    folder `kept`, if there is one, for the next fitter of the same images and settings.
    """

    def __init__(
        self,
        target: Unlabelled,
        settings: HeadSettings,
        device: torch.device,
        source: Unlabelled | None = None,
        kept: Path | None = None,
        tower: Tower | None = None,
    ) -> None:
        self.target, self.source, self.settings, self.device = target, source or target, settings, device
        self.kept, self._searched, self._groups = kept, np.zeros(0, int), np.zeros(0, int)
        self.texts = Texts(store, tower) if (store := target.features.image_text) else None
        self.variants = [name for name in VARIANTS if self.texts or name != NO_NAMES]

    @cached_property
    def learner(self) -> Learner:
        return self._make_learner("branches", act=True)

    @cached_property
    def learner_without_act(self) -> Learner:
        return self._make_learner("control", act=False)

    @cached_property
    def likeness(self) -> Likeness:
        features, rows, sample = self.target
        mapping = self.remembered("whitening", lambda: whitening(self._components))
        branches = Branches(**mapping, lengths=torch.ones(1, device=self.device))
        return Likeness(features, branches, sample, np.setdiff1d(rows, sample))

    def remembered(self, name: str, compute: Callable[[], dict[str, Tensor]]) -> dict[str, Tensor]:
        if not self.kept:
            return compute()
        if not (file := self.kept / f"{name}.safetensors").exists():
            save_tensors(compute(), file)
        return {name: value.to(self.device) for name, value in load_file(file).items()}

    def case(self, catalogue: Catalogue, unseen: np.ndarray = NO_ROWS) -> Case:
        captions = captions_of(catalogue.about) if self.texts else []
        templates = torch.from_numpy(self.texts(captions)).to(self.device) if self.texts and captions else None
        grouped = replace(catalogue, groups=self.groups(catalogue))
        return Case.of(grouped, templates, further=self.look_alikes(catalogue), unseen=unseen)

    def whole_case(self, catalogue: Catalogue, unseen: np.ndarray = NO_ROWS) -> Case:
        """Also guesses for more images than the sample, while labels are few. For folds that costs too much."""
        case = self.case(catalogue, unseen)
        is_few = len(case.rows) <= MOST_LABELS_TO_SEARCH_FROM * case.classes
        return case._replace(further=np.union1d(case.further, self._beyond_the_sample)) if is_few else case

    def fit(self, catalogue: Catalogue, calibration: Calibration | None = None) -> Head:
        if catalogue.only_named and not self.texts:
            raise ActuneError(needs_names(catalogue.only_named[0]))
        [head] = self.learner.fit([self.whole_case(catalogue)])
        head.get_parameter("fc.bias").nan_to_num_(neginf=NEVER)
        calibration = calibration or Calibration(1, self.log_shares(catalogue))
        head.classes, head.thresholds = catalogue.classes, calibration.thresholds
        calibrate(head.fc, calibration.scale, calibration.shift)
        return head

    def log_shares(self, catalogue: Catalogue) -> np.ndarray:
        return log_shares(self.settings.class_shares, catalogue)

    def can_guess(self, catalogue: Catalogue) -> bool:
        """Tells whether two different labels, or the names of classes, are there to go by."""
        has_names = self.texts and catalogue.about.named and captions_of(catalogue.about)
        is_a_choice = len(catalogue.classes) > (0 if catalogue.about.several else 1)
        return bool(has_names and is_a_choice) or len(np.unique(catalogue.labels[catalogue.labelled])) > 1

    def names_used(self, catalogue: Catalogue) -> NamesUsed | None:
        if (case := self.case(catalogue)).templates is None:
            return None
        return NamesUsed(weigh_names(case, self.learner.names(case)), int((~case.has_labels).sum()))

    def logits(
        self, catalogue: Catalogue, rows: np.ndarray, name: str = DEFAULT, unseen: np.ndarray = NO_ROWS
    ) -> np.ndarray:
        """Gives the logits of a variant or the PROBE, for even classes. A class that it cannot learn gets -inf."""
        return self.logits_of_each([(self.whole_case(catalogue, unseen), rows)], name)[0]

    def logits_of_each(self, questions: list[tuple[Case, np.ndarray]], name: str) -> list[np.ndarray]:
        """Gives the `logits` of several cases, each for its own rows."""
        if name == PROBE:
            return [self._probe(case, rows) for case, rows in questions]
        act, classifier, names = VARIANTS[name]
        learner = self.learner if act else self.learner_without_act
        heads = learner.fit([case if names else case._replace(templates=None) for case, _ in questions], classifier)
        return [learner.logits(head, rows) for head, (_, rows) in zip(heads, questions, strict=True)]

    def look_alikes(self, catalogue: Catalogue) -> np.ndarray:
        """Finds images beyond the sample that look like a class with few labels, since a sample misses rare ones."""
        labels, labelled = catalogue.strata, catalogue.labelled
        has_few = np.bincount(labels[labelled])[labels[labelled]] <= MOST_LABELS_TO_SEARCH_FROM
        found = self.likeness.nearest(labelled[has_few]).T.ravel()  # each label's nearest come first
        found = found[np.sort(np.unique(found, return_index=True)[1])]
        return found[labels[found] == UNLABELLED][: len(self.target.sample)]

    @torch.no_grad()
    def apply(self, module: nn.Module, rows: np.ndarray) -> Tensor:
        """Runs a head, or a part of one, on those clean images."""
        clean = (torch.from_numpy(self.target.features.clean(run)).to(self.device).float() for run in runs(rows))
        return torch.cat([module(features).cpu() for features in clean])

    def predict(self, name: str, catalogue: Catalogue, rows: np.ndarray) -> np.ndarray:
        """Gives the one class that a variant, or the PROBE, takes each of those rows for."""
        return (self.logits(catalogue, rows, name) + self.log_shares(catalogue)).argmax(1)

    def groups(self, catalogue: Catalogue) -> np.ndarray:
        """Gives every row's group: the user's, or else its near-duplicates among the rows that a fit learns from.

        A label among those rows costs no new search.
        """
        if catalogue.groups is not None:
            return catalogue.groups
        rows = np.concatenate([catalogue.labelled, self.target.sample, self.look_alikes(catalogue)])
        if not np.array_equal(rows := catalogue.by_content(np.unique(rows)), self._searched):
            self._searched, self._groups = rows, np.arange(len(catalogue))
            self._groups[rows] = rows[find_near_duplicates(self.likeness.embed(rows).cpu())]
        return self._groups

    def _probe(self, case: Case, rows: np.ndarray) -> np.ndarray:
        labelled, asked = map(self.target.features.main, (case.rows, rows))
        logits = np.full((len(rows), case.classes), -np.inf, np.float32)
        logits[:, case.has_labels] = 0
        if case.several:
            for number in np.flatnonzero(case.has_labels & ~case.truth.all(0)):
                logits[:, number] = _regression(labelled, case.truth[:, number]).decision_function(asked)
        elif case.has_labels.sum() > 1:
            logits[:, case.has_labels] = np.log(_regression(labelled, case.truth).predict_proba(asked).clip(min=1e-30))
        return logits

    @cached_property
    def _beyond_the_sample(self) -> np.ndarray:
        others = self.likeness.others
        return others[np.argsort(key_numbers(self.target.features.keys[others]), kind="stable")[:GUESSED_BEYOND]]

    @cached_property
    def _components(self) -> Components:
        return principal_components(self.source.features, self.source.sample, self.device)

    def _make_learner(self, name: str, act: bool) -> Learner:
        mapping = self.remembered(name, lambda: fit_branches(self._components, self.settings.neighbours, act))
        branches = Branches(**mapping, lengths=prior_lengths(branches_of(self.target.features)).to(self.device))
        learner = Learner(self.target.features, branches, sample := self.target.sample, self.settings.beta)
        embedded = self.remembered(f"{name}-sample", lambda: {"views": learner.views[sample]})["views"]
        learner.views.keep(sample, embedded)
        learner.clean.keep(sample, embedded[:, 0])
        return learner


def _regression(features: np.ndarray, labels: np.ndarray) -> LogisticRegression:
    return LogisticRegression(max_iter=1000).fit(features, labels)
