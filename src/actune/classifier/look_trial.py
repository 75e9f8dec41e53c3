"""Which looks are worth a pass over all images. Each is tried on some labelled ones first.

The trial only says which looks there are. Every fold of the estimate weighs them anew.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.nn import functional as F

from actune.classifier import looks
from actune.classifier.cases import Case
from actune.classifier.encode import encode
from actune.classifier.examples import examples_of
from actune.classifier.near_duplicates import find_near_duplicates
from actune.classifier.ridge import left_out
from actune.classifier.settings import FeatureSettings
from actune.classifier.weighing import mixtures
from actune.data.catalogue import Catalogue
from actune.data.features import Features, Store
from actune.models.backbones.stored import StoredBackbone

TRIED_CHEAPLY, MOST_TRIED_IN_TILES, FEWEST_TRIED_IN_TILES = 200, 60, 24  # labelled images
IMAGES_FOR_ONE_TRIED = 8  # so that the trial of the tiles costs a small part of the run
DIRECTIONS_OF_LIKENESS = 256
LABELS_OF_A_CLASS, FEWEST_JUDGED = 5, 8
# Doubt is the loss on labels that were left out, against that of guessing.
LITTLE_DOUBT, MUCH_DOUBT = 0.05, 0.6
# Each look must remove so much of it. Few labels favour a look by luck, so the looks together must also remove all the
# doubt about so many labels, and a share of the average's doubt: LUCK over the root of the labels' count.
LEAST_GAIN, LEAST_LABELS_GAINED, LUCK = 0.03, 2, 0.8


class Tried(NamedTuple):
    store: Store
    is_kept: bool
    sentence: str


def try_looks(
    catalogue: Catalogue, stores: list[Store], settings: FeatureSettings, device: torch.device, by_names: float = 1
) -> tuple[list[Tried], int]:
    """Also counts the passes that it took through the backbones, whose features the run needs anyway.

    The `catalogue` has only the labels that may be learnt. `by_names` is the doubt that the classes' names leave.
    """
    trial = _Trial(catalogue, stores, settings, device, by_names)
    for title, rows, begin in trial.candidates():
        if (before := trial.doubt(rows, trial.kept)) > LITTLE_DOUBT and (store := begin()):
            without, after = trial.doubt(rows, []), trial.doubt(rows, [*trial.kept, store])
            # Two labels of a class judge each other, so they count as one.
            count = len(rows) / (2 if len(rows) < 3 * len(np.unique(catalogue.strata[rows])) else 1)
            by_luck = max(LEAST_LABELS_GAINED / len(rows), without * LUCK / count**0.5)
            is_kept = before - after >= LEAST_GAIN and without - after >= by_luck
            change = f"{title} changed the doubt about {len(rows)} labels from {before:.0%} to {after:.0%}"
            outcome = "so that look is kept" if is_kept else "so that look is not used"
            trial.tried.append(Tried(store, is_kept, f"{change}, {outcome}."))
    return trial.tried, trial.passes


def few_labelled(catalogue: Catalogue, count: int, of_a_class: int = 1) -> np.ndarray:
    """Takes the classes in turn, as many as can have so many labels, and first those images that no model picked.

    A new label seldom changes the choice.
    """
    rows = catalogue.by_content(catalogue.labelled)
    rows = rows[np.argsort(catalogue.picked[rows], kind="stable")]
    rows = rows[np.isin(catalogue.strata[rows], pd.unique(catalogue.strata[rows])[: count // of_a_class])]
    turns = pd.Series(strata := catalogue.strata[rows]).groupby(strata).cumcount().to_numpy()
    return np.sort(rows[np.argsort(turns, kind="stable")[:count]])


@dataclass
class _Trial:
    catalogue: Catalogue
    stores: list[Store]  # of the backbones
    settings: FeatureSettings
    device: torch.device
    by_names: float
    tried: list[Tried] = field(default_factory=list)
    passes: int = 0
    _doubts: dict[tuple[object, ...], float] = field(default_factory=dict)

    @property
    def kept(self) -> list[Store]:
        return [each.store for each in self.tried if each.is_kept]

    def candidates(self) -> Iterator[tuple[str, np.ndarray, Callable[[], Store | None]]]:
        """Gives the looks that could show more than the square's average, the cheapest first, with rows to try on."""
        catalogue, allowed, device = self.catalogue, self.settings.looks, self.device
        first, last = self.stores[0], [store for store in self.stores if not store.for_names][-1]
        rows = few_labelled(catalogue, TRIED_CHEAPLY, LABELS_OF_A_CLASS)
        if "shape" in allowed and (catalogue.sizes != catalogue.sizes[0]).any():
            yield "Proportions and size", rows, partial(looks.shape_store, first, device)
        if "layout" in allowed:
            yield "The layout", rows, partial(looks.layout_store, last, first.viewed, device)
        side = StoredBackbone.open(first.folder).description["size"]
        if "detail" not in allowed or not catalogue.originals or np.median(catalogue.sizes.max(1)) < side:
            return
        count = int(np.clip(len(catalogue) // IMAGES_FOR_ONE_TRIED, FEWEST_TRIED_IN_TILES, MOST_TRIED_IN_TILES))
        rows = few_labelled(catalogue, count, LABELS_OF_A_CLASS)
        for tiles in (looks.FEW_TILES, looks.MANY_TILES):
            begin = partial(looks.detail_store, catalogue, first, tiles, device)
            yield f"Unusual patches in {tiles} tiles", rows, begin
            has_paid = any("detail" in store.ways for store in self.kept)
            if not (looks.is_large(catalogue, side) and (has_paid or self.doubt(rows, self.kept) > MUCH_DOUBT)):
                return

    def doubt(self, rows: np.ndarray, of_looks: list[Store]) -> float:
        """Gives the least that the names or a mixture of the average and those looks leave, or 0 if too few tell."""
        if (asked := (rows.tobytes(), *(store.folder for store in of_looks))) not in self._doubts:
            self._doubts[asked] = self._doubt(rows, of_looks)
        return self._doubts[asked]

    def _doubt(self, rows: np.ndarray, of_looks: list[Store]) -> float:
        if len(rows) < FEWEST_JUDGED or self.by_names <= LITTLE_DOUBT:
            return 0
        case = Case.of(replace(self.catalogue.only(rows), groups=self._groups))
        examples, _ = examples_of(case, torch.device("cpu"))
        if not examples or not (judged := examples.judged(case.groups)).any():
            return 0
        self.passes += encode(self.catalogue, [*self.stores, *of_looks], self.settings, self.device, among=rows)
        parts = _parts(features := Features([*self.stores, *of_looks], self.catalogue), rows)
        count = len(parts) - sum(len(store.ways) for store in of_looks)
        last_layers = [values for values, part in zip(parts, features.parts, strict=True) if part.main]
        ways = [parts[:count], last_layers, *([part] for part in parts[count:])]
        outputs = torch.stack(
            [left_out(_embedded(each), examples.targets, examples.weights, case.groups) for each in ways]
        )
        return min(
            self.by_names, float(examples.losses(torch.tensordot(mixtures(len(ways)), outputs, 1), judged).min())
        )

    @cached_property
    def _groups(self) -> np.ndarray:
        """Gives the user's, or else near-duplicates much as a fit finds them. A twin would leave no doubt to remove."""
        if (catalogue := self.catalogue).groups is not None:
            return catalogue.groups
        tried = few_labelled(catalogue, TRIED_CHEAPLY, LABELS_OF_A_CLASS)
        rows = catalogue.by_content(np.union1d(catalogue.sample(self.settings.view_images), tried))
        unviewed = [replace(store, viewed=False) for store in self.stores if not store.for_names]
        self.passes += encode(catalogue, unviewed, self.settings, self.device, among=rows)
        joined = _joined(_parts(Features(unviewed, catalogue), rows))
        with torch.random.fork_rng([]):
            torch.default_generator.manual_seed(0)
            axes, spreads, _ = torch.svd_lowrank(joined, min(DIRECTIONS_OF_LIKENESS, *joined.shape), niter=1)
        partly_whitened = axes * spreads / (spreads.square() + spreads.square().mean() / 2).sqrt().clamp(min=1e-6)
        groups = np.arange(len(catalogue))
        groups[rows] = rows[find_near_duplicates(F.normalize(partly_whitened))]
        return groups


def _parts(features: Features, rows: np.ndarray) -> Sequence[Tensor]:
    return torch.from_numpy(features.clean(rows)).float().split([part.width for part in features.parts], 1)


def _joined(parts: Sequence[Tensor]) -> Tensor:
    """Centres the parts, and gives them equal weight."""
    centred = (part - part.mean(0) for part in parts)
    return F.normalize(torch.cat([part / part.norm(dim=1).mean().clamp(min=1e-6) for part in centred], 1))


def _embedded(parts: Sequence[Tensor]) -> Tensor:
    """Gives them in as few dimensions as there are images, and as the only view of each."""
    return torch.linalg.qr(_joined(parts).T).R.T[None]
