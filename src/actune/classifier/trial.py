"""Which backbones are worth a pass over all images. The one that is there for the names is tried on a few first.

The choice rests on the names' score alone, which no fit can flatter. Every fold of the estimate weighs them anew.
"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch

from actune.classifier.cases import Case
from actune.classifier.encode import encode, stores_for
from actune.classifier.names import read_names
from actune.classifier.settings import FeatureSettings, OnBackbones
from actune.classifier.texts import Texts, captions_of, has_words, needs_names, phrases_of, text_tower
from actune.data.catalogue import Catalogue
from actune.data.features import Features, Store
from actune.errors import ActuneError
from actune.models.backbones.fetching import fetch_backbone
from actune.models.backbones.stored import StoredBackbone
from actune.models.settings import BackboneSettings
from actune.progress import log

TRIED = 48  # labelled images
# Of the uncertainty about their labels, the share that the names must explain.
HELPFUL, ENOUGH_ALONE = 0.45, 0.95
FEWEST_TO_BE_ALONE = 24
Placed = tuple[BackboneSettings, Path]  # a backbone, and where its files are


class Choice(NamedTuple):
    stores: list[Store]
    reason: str


def encode_with_chosen(catalogue: Catalogue, settings: OnBackbones, device: torch.device, home: Path) -> list[Store]:
    """Does what the stage `features` does, with stores in `home`."""
    backbones = [each for each in settings.backbones if _is_worth_trying(each, catalogue)]
    placed = [(each, each.path or fetch_backbone(each.name).file) for each in backbones]
    tried = stores_for(placed, settings.features, device, home)
    stores = choose_stores(catalogue, tried, [place for _, place in placed], settings.features, device).stores
    encode(catalogue, stores, settings.features, device)
    return stores


def worth_trying(backbones: Sequence[Placed], catalogue: Catalogue) -> list[Placed]:
    return [(backbone, place) for backbone, place in backbones if _is_worth_trying(backbone, catalogue)]


def _is_worth_trying(backbone: BackboneSettings, catalogue: Catalogue) -> bool:
    return not backbone.for_names or bool(captions_of(catalogue.about))


def choose_stores(
    catalogue: Catalogue, stores: list[Store], places: list[Path], settings: FeatureSettings, device: torch.device
) -> Choice:
    """Also embeds the classes' names, for each store that reads them. `places` has each store's public files."""
    learnt, captions = catalogue.only(catalogue.rows("train")), captions_of(catalogue.about)
    _check_names_can_stand_in(learnt, any(store.reads_names for store in stores))
    for store, place in zip(stores, places, strict=True):
        if store.reads_names:
            Texts(store, text_tower(place)).keep(captions)
    usual = [store for store in stores if not store.for_names]
    if not (tried := next((store for store in stores if store.for_names), None)):
        return _said(Choice(stores, f"The backbones are {_listed(stores)}."))

    rows = _few_labelled(learnt)
    explained, name = 1.0, _listed([tried])
    reason = f"No image has a label, so the classes' names were taken on trust, with {name}."
    if len(rows):
        encode(catalogue, [tried], settings, device, among=rows)
        features = torch.from_numpy(Features([tried], catalogue.keys).beside_texts(rows)).float()
        case = Case.of(learnt.only(rows), torch.from_numpy(Texts(tried)(captions)))
        explained = read_names(case, features, features).explained
        reason = (
            f"{name} was tried on {len(rows)} labelled images, where the classes' names alone removed "
            f"{max(0, explained):.0%} of the doubt about the labels. They help from {HELPFUL:.0%} on."
        )
    if explained < HELPFUL:
        kept = stores if learnt.only_named else usual
        why = " It is kept for the classes that have no labels." if learnt.only_named else ""
        return _said(Choice(kept, f"{reason}{why} So the backbones are {_listed(kept)}."))
    if explained >= ENOUGH_ALONE and len(rows) >= FEWEST_TO_BE_ALONE:
        return _said(Choice([tried], f"{reason} Nothing is left for another backbone to add, so it is the only one."))
    # On such images, views and a supporting backbone add nothing to the two last layers.
    kept = [*(replace(store, viewed=False) for store in usual if not store.supporting), tried]
    return _said(Choice(kept, f"{reason} So the backbones are {_listed(kept)}, which need no views."))


def _check_names_can_stand_in(catalogue: Catalogue, reads_names: bool) -> None:
    phrases = dict(zip(catalogue.classes, phrases_of(catalogue.about), strict=True))
    for name in catalogue.only_named:
        if not has_words(phrases[name]):
            raise ActuneError(f"The class {name!r} has no label, and its name says nothing. Label it, or describe it.")
        if not reads_names:
            raise ActuneError(needs_names(name))


def _few_labelled(catalogue: Catalogue) -> np.ndarray:
    """Takes the classes in turn, and first those images that no model picked. A new label seldom changes the choice."""
    rows = catalogue.by_content(catalogue.labelled)
    rows = rows[np.argsort(catalogue.picked[rows], kind="stable")]
    turns = pd.Series(strata := catalogue.strata[rows]).groupby(strata).cumcount().to_numpy()
    return np.sort(rows[np.argsort(turns, kind="stable")[:TRIED]])


def _listed(stores: list[Store]) -> str:
    return " and ".join(StoredBackbone.open(store.folder).description["name"] for store in stores)


def _said(choice: Choice) -> Choice:
    log.info("%s", choice.reason)
    return choice
