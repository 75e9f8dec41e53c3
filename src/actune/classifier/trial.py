"""Which backbones and looks are worth a pass over all images.

The backbone that is there for the names is tried on a few first. That choice rests on the names' score alone,
which no fit can flatter. Every fold of the estimate weighs them anew.
"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import torch

from actune.classifier.cases import Case
from actune.classifier.encode import encode, stores_for
from actune.classifier.look_trial import few_labelled, try_looks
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
    doubt: float = 1  # the share of it that the classes' names leave
    rejected: tuple[Store, ...] = ()  # of the looks that were tried. What they hold makes the next trial quick
    passes: int = 0  # through a backbone, for the trial of the looks


def encode_with_chosen(catalogue: Catalogue, settings: OnBackbones, device: torch.device, home: Path) -> list[Store]:
    """Does what the stage `features` does, with stores in `home`."""
    backbones = [each for each in settings.backbones if is_worth_trying(each, catalogue)]
    placed = [(each, each.path or fetch_backbone(each.name).file) for each in backbones]
    tried = stores_for(placed, settings.features, device, home)
    stores = choose_stores(catalogue, tried, [place for _, place in placed], settings.features, device).stores
    encode(catalogue, stores, settings.features, device)
    return stores


def worth_trying(backbones: Sequence[Placed], catalogue: Catalogue) -> list[Placed]:
    return [(backbone, place) for backbone, place in backbones if is_worth_trying(backbone, catalogue)]


def is_worth_trying(backbone: BackboneSettings, catalogue: Catalogue) -> bool:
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
    chosen = _choose_backbones(learnt, stores, settings, device)
    is_alone = chosen.stores[0].for_names
    tried, passes = ([], 0) if is_alone else try_looks(learnt, chosen.stores, settings, device, chosen.doubt)
    log.info("%s", reason := " ".join([chosen.reason, *(each.sentence for each in tried)]))
    # Of a look in two sizes of tile, the later one replaces the earlier.
    kept = list({each.store.ways: each.store for each in tried if each.is_kept}.values())
    rejected = tuple(each.store for each in tried if each.store not in kept)
    return Choice([*chosen.stores, *kept], reason, chosen.doubt, rejected, passes)


def _choose_backbones(
    catalogue: Catalogue, stores: list[Store], settings: FeatureSettings, device: torch.device
) -> Choice:
    usual = [store for store in stores if not store.for_names]
    if not (tried := next((store for store in stores if store.for_names), None)):
        return Choice(stores, f"The backbones are {_listed(stores)}.")

    rows = few_labelled(catalogue, TRIED)
    explained, name = 1.0, _listed([tried])
    reason = f"No image has a label, so the classes' names were taken on trust, with {name}."
    if len(rows):
        encode(catalogue, [tried], settings, device, among=rows)
        features = torch.from_numpy(Features([tried], catalogue).beside_texts(rows)).float()
        case = Case.of(catalogue.only(rows), torch.from_numpy(Texts(tried)(captions_of(catalogue.about))))
        explained = read_names(case, features, features).explained
        reason = (
            f"{name} was tried on {len(rows)} labelled images, where the classes' names alone removed "
            f"{max(0, explained):.0%} of the doubt (cross-entropy) about the labels. Names are used if they remove "
            f"{HELPFUL:.0%}."
        )
    if explained < HELPFUL:
        kept = stores if catalogue.only_named else usual
        why = " It is kept for the classes that have no labels." if catalogue.only_named else ""
        return Choice(kept, f"{reason}{why} So the backbones are {_listed(kept)}.")
    if explained >= ENOUGH_ALONE and len(rows) >= FEWEST_TO_BE_ALONE:
        return Choice([tried], f"{reason} Nothing is left for another backbone to add, so it is the only one.")
    # On such images, views and a supporting backbone add nothing to the two last layers.
    kept = [*(replace(store, viewed=False) for store in usual if not store.supporting), tried]
    return Choice(kept, f"{reason} So the backbones are {_listed(kept)}, which need no views.", 1 - explained)


def _check_names_can_stand_in(catalogue: Catalogue, reads_names: bool) -> None:
    phrases = dict(zip(catalogue.classes, phrases_of(catalogue.about), strict=True))
    for name in catalogue.only_named:
        if not has_words(phrases[name]):
            raise ActuneError(f"The class {name!r} has no label, and its name says nothing. Label it, or describe it.")
        if not reads_names:
            raise ActuneError(needs_names(name))


def _listed(stores: list[Store]) -> str:
    return " and ".join(StoredBackbone.open(store.folder).description["name"] for store in stores)
