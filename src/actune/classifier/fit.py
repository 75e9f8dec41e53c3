"""From a catalogue and its features to a model and its findings, for the pipeline, `Classifier` and the page."""

import hashlib
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache, cached_property
from itertools import product
from pathlib import Path
from typing import Literal

import numpy as np
import torch

from actune.classifier.act import safe_changes, shares_of_ways
from actune.classifier.balanced import Interval
from actune.classifier.calibration import Calibration
from actune.classifier.cases import Case
from actune.classifier.detector import detector_head, fit_detector, usual_rows
from actune.classifier.estimates import HeldOutPredictions, Method
from actune.classifier.findings import Alarms, Findings
from actune.classifier.fitter import DEFAULT, NO_NAMES, PROBE, Fitter, Unlabelled
from actune.classifier.mapping import map_images
from actune.classifier.novelty import fit_novelty
from actune.classifier.settings import OnBackbones
from actune.classifier.suggesting import Suggester
from actune.classifier.texts import Tower
from actune.classifier.validation import Validation
from actune.data.catalogue import Catalogue
from actune.data.features import Features
from actune.data.splits import per_class_sample
from actune.models.backbones.stored import StoredBackbone
from actune.models.description import note_estimate
from actune.models.head import Head
from actune.models.labelled import MOST_KEPT, Labelled
from actune.models.looks.detail import Detector
from actune.models.looks.stored import StoredLook
from actune.models.store import save_fitted
from actune.papers.evaluation.rows import Row

Role = Literal["default", "challenger"]  # the second is chosen among others, so only test images can judge it
SUGGESTED = 100
CONTROLS = ("no_act", "no_consistency", NO_NAMES)


def fit(
    catalogue: Catalogue,
    features: Features,
    settings: OnBackbones,
    device: torch.device,
    *,
    refit: str = "auto",
    role: Role = "default",
    tests: bool = False,
    source: Unlabelled | None = None,
    kept: Path | None = None,
    code: str = "",
    tower: Tower | None = None,
) -> "Fit":
    """Fits ACT and UBGEAN. `refit` is the setting of that name, and `source` is for transfer.

    If it `tests`, it holds the test images out even where cross-validation alone could judge it.
    What needs no labels stays in the folder `kept`, so that the next fit of the same images and `code` is quick.
    A `tower` embeds the names that the features lack.
    """
    has_test = bool(len(catalogue.rows("test")))
    is_tested = has_test and (tests or catalogue.about.own_test or refit == "never" or role != "default")
    rows = catalogue.rows("train", "val") if is_tested and not catalogue.about.own_test else catalogue.learnable
    target = Unlabelled.of(catalogue, features, rows, settings.features.view_images)
    if kept:
        kept = _own_folder(kept, [target, source or target], f"{settings.head.neighbours} {code}")
    fitter = Fitter(target, settings.head, device, source, kept, tower)
    # Test images that actune held out go back to the user's model. A test set that came as one stays one.
    refits = refit == "always" or (refit == "auto" and not catalogue.about.own_test)
    return Fit(catalogue, fitter, is_tested, is_tested and refits)


class Fit:
    """A classifier for one catalogue's labels. Each of its parts is computed when it is first asked for."""

    def __init__(
        self,
        catalogue: Catalogue,
        fitter: Fitter,
        is_tested: bool = False,
        refits: bool = False,
        repeats: int | None = None,
    ) -> None:
        self.catalogue, self.fitter, self.is_tested, self.refits = catalogue, fitter, is_tested, refits
        self.learnt = catalogue.only(fitter.target.rows)
        self.validation, self.suggester = Validation(fitter, self.learnt, repeats), Suggester(fitter, catalogue)
        self._judged_as = cache(self._predict_for_the_estimate)

    def relabelled(self, catalogue: Catalogue, repeats: int | None = None) -> "Fit":
        """Fits the same images with other labels, which keeps all that needs none."""
        return Fit(catalogue, self.fitter, self.is_tested, self.refits, repeats)

    @cached_property
    def head(self) -> Head:
        """Gives the calibrated head that is exported. Without classes it is ACT's embedding alone."""
        if usual := self.catalogue.about.usual:
            return detector_head(self.fitter.learner.branches, usual)
        if not self.catalogue.classes:
            return Head(self.fitter.learner.branches, [])
        head = self.fitter.fit(self._final, self.calibration)
        head.novelty = fit_novelty(self.fitter, self._final, self.validation.groups)
        return head

    @property
    def safe_changes(self) -> list[str]:
        return safe_changes(self.fitter.learner.kinds, self.head.branches.lengths)

    @property
    def _final(self) -> Catalogue:
        return self.catalogue if self.refits else self.learnt

    @cached_property
    def _detector(self) -> tuple[Detector, Alarms]:
        lender = self.fitter.target.features.stores[0]
        return fit_detector(self.catalogue, lender, self.fitter.settings.false_alarms, self.fitter.device)

    @cached_property
    def labelled(self) -> Labelled | None:
        """Gives the images that the model can name as a new one's neighbours."""
        final, branches = self._final, self.fitter.learner.branches
        if usual := final.about.usual:
            rows = usual_rows(final)[:MOST_KEPT]
        else:
            rows, branches = final.by_content(Case.of(final).some(MOST_KEPT).rows), self.head.branches
        if not len(rows):
            return None
        columns = np.flatnonzero(np.repeat(branches.lengths.cpu().numpy(), branches.bias.shape[1]))
        names = final.given_names(rows)
        labels = [usual or final.label(row) for row in rows.tolist()]
        return Labelled(
            names, labels, final.about.root, columns, self.fitter.apply(branches, rows)[:, columns].half().numpy()
        )

    def save(self, folder: Path) -> None:
        """Saves the model, with its estimate. It shares its backbones, and all that no label changes, by links."""
        head, kept, about = self.head, self.fitter.kept, self.catalogue.about
        names = [] if about.usual else [name for name in ("branches", "novelty") if getattr(head, name)]
        shared, stores = (
            {name: kept / f"{name}.safetensors" for name in names if kept},
            self.fitter.target.features.stores,
        )
        backbones = [StoredBackbone.open(store.folder) for store in stores if not store.ways]
        looks, stated = [StoredLook.open(store.folder) for store in stores if store.ways], dict[str, object]()
        stated |= {"safe_changes": self.safe_changes} if about.classes else {}
        with tempfile.TemporaryDirectory(dir=folder) as draft:
            if about.usual:
                detector, alarms = self._detector
                looks.append(StoredLook.save(detector, stores[0].folder, Path(draft)))
                stated = {"detector": {"false_alarms": round(alarms.rate, 4), "images": alarms.learnt}}
            save_fitted(backbones, head, shared, about.side, folder, about.decoding, looks, **stated)
        note_estimate(self.judged.estimate() if about.classes else None, folder)
        if self.labelled:
            self.labelled.save(folder)

    @property
    def calibration(self) -> Calibration:
        return self.validation.calibration

    @cached_property
    def judged(self) -> HeldOutPredictions:
        """Predicts the images that the estimate rests on."""
        return self._judged_as(DEFAULT)

    def _predict_for_the_estimate(self, name: str) -> HeldOutPredictions:
        if len(self.fair_test):
            logits = self.fitter.logits(self.learnt, self.fair_test, name)
            return self.held_out(self.fair_test, logits, self.calibration, "test")
        return self.validation.judged(name)

    def _gains(self) -> dict[str, Interval]:
        names = [name for name in self.fitter.variants if name in CONTROLS and self.judged.estimate()]
        return {name: self.judged.gain_over(control) for name in names if (control := self._judged_as(name)).estimate()}

    @cached_property
    def compared(self) -> HeldOutPredictions:
        """Predicts the images by which it is chosen among other models."""
        if len(self.learnt.only(self.catalogue.rows("test")).labelled):  # which its rivals may not learn from
            return Validation(self.fitter, self.catalogue.only(self.catalogue.rows("train", "val"))).judged()
        return self.validation.judged()

    @cached_property
    def findings(self) -> Findings:
        label_next, image_map = self.suggester.suggest(SUGGESTED), map_images(self.fitter, self.learnt)
        if not self.catalogue.classes:
            return Findings(label_next, image_map, alarms=self._detector[1] if self.catalogue.about.usual else None)
        groups = self._groups_with_test if self.is_tested else self.validation.groups
        return Findings(
            label_next,
            image_map,
            self.judged,
            self.compared,
            replace(self.validation.examine(groups), gains=self._gains()),
            picked=int(self.catalogue.picked[self.learnt.labelled].sum()),
            test_twins=int(self._has_twin.sum()),
            refit_labels=len(self.catalogue.labelled) if self.refits else 0,
            names=self.fitter.names_used(self.learnt),
            ways=shares_of_ways(self.fitter.learner.kinds, self.head.branches.lengths),
        )

    def scores(self, shots: Sequence[int] = (), draws: int = 0) -> Iterator[Row]:
        """Scores it beside its controls, and on the test images also with so many `shots` of each class."""
        if not self.catalogue.classes:
            return
        if len(self.fair_val):
            yield from _scores(DEFAULT, self._on_val(), "val_")
        variants, test = [*self.fitter.variants, *[PROBE] * bool(len(self.learnt.labelled))], self.fair_test
        if len(test):
            yield from _scores(DEFAULT, self.judged)
        for name in variants if (whole := self.validation.judged()).estimate() else []:
            if (judged := self.validation.judged(name)).estimate():
                yield from _scores(name, judged, "cv_", beside=whole)
        for name in [name for name in variants if len(test) and name != DEFAULT]:
            yield from _scores(name, self._judged_as(name))
        learnt = self.catalogue.only(self.catalogue.rows("train", "val"))
        for count, draw in product(shots, range(draws)) if len(test) else []:
            drawn = learnt.only(per_class_sample(learnt.strata, count, draw))
            plain = Calibration(1, self.fitter.log_shares(drawn), self.calibration.thresholds)
            for name in variants:
                judged = self.held_out(test, self.fitter.logits(drawn, test, name), plain, "test")
                yield from _scores(name, judged, "", count, draw)

    def held_out(
        self, rows: np.ndarray, logits: np.ndarray, calibration: Calibration, split: str
    ) -> HeldOutPredictions:
        """Takes any model's logits for those rows of the validation or test images."""
        method: Method = "test folder" if split == "test" and self.catalogue.about.own_test else "test images"
        groups = (self._groups_with_test if split == "test" else self.validation.groups)[rows]
        probabilities, truth = calibration.probabilities(logits)[None], self.catalogue.truth(rows)
        return HeldOutPredictions(rows, probabilities, truth, groups, method, calibration.thresholds)

    @cached_property
    def fair_val(self) -> np.ndarray:
        return self._fair("val")

    @cached_property
    def fair_test(self) -> np.ndarray:
        """Gives the test images that may judge it: none was picked, or has a labelled relative that was learnt."""
        return np.setdiff1d(self._fair("test"), np.flatnonzero(self._has_twin)) if self.is_tested else np.zeros(0, int)

    def _fair(self, split: str) -> np.ndarray:
        """Gives a split's images, but for those that a model picked and those of a named group that was learnt."""
        rows, groups = self.catalogue.rows(split), self.catalogue.groups
        is_fair = ~self.catalogue.picked[rows]
        if split == "test" and groups is not None:
            is_fair &= ~np.isin(groups[rows], groups[np.setdiff1d(self.catalogue.labelled, rows)])
        return rows[is_fair]

    @cached_property
    def _groups_with_test(self) -> np.ndarray:
        return Validation(self.fitter, self.catalogue).groups

    @cached_property
    def _has_twin(self) -> np.ndarray:
        """Marks the test images whose group has a label that was learnt. A public test set is scored whole."""
        if not self.is_tested or not self.catalogue.about.root:
            return np.zeros(len(self.catalogue), bool)
        groups = self._groups_with_test
        return (self.catalogue.splits == "test") & np.isin(groups, groups[self.learnt.labelled])

    def _on_val(self) -> HeldOutPredictions:
        train, val = self.catalogue.only(self.catalogue.rows("train")), self.catalogue.rows("val")
        logits = self.fitter.logits(train, self.fair_val, unseen=val)
        return self.held_out(self.fair_val, logits, self.calibration, "val")


def _own_folder(home: Path, images: list[Unlabelled], recipe: str) -> Path:
    """Names a folder after all that the embedding depends on, and deletes those of earlier fits."""
    digest = hashlib.sha256(recipe.encode())
    for features, _, sample in images:
        digest.update(features.keys[sample].tobytes())
        digest.update(
            str([(each.folder.name, each.precision, each.supporting, each.viewed) for each in features.stores]).encode()
        )
    for other in set(home.glob("*")) - {folder := home / digest.hexdigest()[:16]}:
        shutil.rmtree(other)
    return folder


def _scores(
    name: str,
    judged: HeldOutPredictions,
    prefix: str = "",
    shots: int | None = None,
    draw: int | None = None,
    beside: HeldOutPredictions | None = None,
) -> list[Row]:
    """A control may have been judged on fewer images than the classifier that it stands `beside`."""
    score = beside.interval_of(judged).value if beside else judged.score
    scores = {"top1": 100 * float(judged.correct.mean()), "balanced_top1": score}
    if judged.several:
        scores = {"mean_average_precision": score}
    return [Row(name, prefix + metric, value, shots, draw) for metric, value in scores.items()]
