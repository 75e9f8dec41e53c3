"""Beginning the stores of the looks. Those of unusual patches first learn what is usual, from some of the pictures."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from torch import Tensor

from actune.classifier.encode import at_own_size, build_for_encoding, folder_for
from actune.data.catalogue import Catalogue
from actune.data.features import Part, Store
from actune.models.backbones.base import Backbone, noise_image
from actune.models.backbones.patches import blocks_at
from actune.models.looks import layout
from actune.models.looks.base import Look
from actune.models.looks.detail import Detail, tile_patches
from actune.models.looks.shape import Shape
from actune.models.looks.stored import StoredLook
from actune.models.looks.tiles import windows_of

DEPTHS_OF_DETAIL = (2 / 3,)
FEW_TILES, MANY_TILES = 4, 16
MOST_REDUCTION = 1.4  # of a picture in few tiles, beyond which many are worth a trial
TILES_FOR_STATISTICS, FEWEST_PICTURES = 64, 8
RIDGE = 0.01  # of the mean eigenvalue
TRIMMINGS, KEPT = 2, 0.85  # of the patches, so that the defects among them do not come to count as usual


def layout_store(lender: Store, viewed: bool, device: torch.device) -> Store | None:
    """`lender` is the store of the backbone to borrow. A network without patches has no layout to give."""

    def make(backbone: Backbone) -> Look | None:
        return layout.Layout(blocks) if (blocks := blocks_at(backbone, layout.DEPTHS)) else None

    store = _store(["layout"], make, lender, device)
    return store and replace(store, viewed=viewed)


def shape_store(lender: Store, device: torch.device) -> Store | None:
    return _store(["shape"], lambda _: Shape(), lender, device)


def detail_store(catalogue: Catalogue, lender: Store, tiles: int, device: torch.device) -> Store | None:
    """No label chooses the pictures that it learns from, and a new picture seldom changes them."""
    rows = catalogue.sample(max(FEWEST_PICTURES, TILES_FOR_STATISTICS // tiles))

    def make(backbone: Backbone) -> Look | None:
        if not (blocks := blocks_at(backbone, DEPTHS_OF_DETAIL)):
            return None
        found = at_own_size(partial(tile_patches, backbone, blocks, tiles), catalogue, rows, device, lender.precision)
        return Detail(blocks, tiles, *whitening_of(torch.cat(list(found)).flatten(0, 3), TRIMMINGS))

    return _store(["detail", tiles, catalogue.picture_keys[rows].tolist()], make, lender, device)


def is_large(catalogue: Catalogue, side: int) -> bool:
    """Tells whether few tiles of that side would lose much of a typical picture's detail."""
    typical = torch.from_numpy(np.median(catalogue.sizes, 0)).long()
    return bool(windows_of(typical, FEW_TILES)[0, 2:].max() > MOST_REDUCTION * side)


def whitening_of(patches: Tensor, trimmings: int = 0) -> tuple[Tensor, Tensor]:
    """Gives the mean of patches (any, width), and the matrix that whitens them."""
    mean = patches.mean(0)
    variances, axes = torch.linalg.eigh((patches - mean).T.double() @ (patches - mean).double() / len(patches))
    whitening = (axes / (variances + (RIDGE * variances.mean()).clamp(min=1e-9)).sqrt()).float()
    if not trimmings:
        return mean, whitening
    strangeness = ((patches - mean) @ whitening).norm(dim=1)
    return whitening_of(patches[strangeness <= strangeness.quantile(KEPT)], trimmings - 1)


@torch.no_grad()
def _store(
    recipe: list[object], make: Callable[[Backbone], Look | None], lender: Store, device: torch.device
) -> Store | None:
    folder = folder_for([lender.folder.name, lender.precision, *recipe], lender.folder.parent)
    if not all((folder / name).exists() for name in ("store.json", "look.json", "look.safetensors")):
        if (look := make(backbone := build_for_encoding(lender.folder, device))) is None:
            return None
        ways = look.ways(backbone, noise_image(backbone.view_size, device))
        StoredLook.save(look, lender.folder, folder)
        parts = [Part(values.shape[1]) for values in ways.values()]
        Store(folder, parts, lender.precision, ways=tuple(ways), of_squares=look.takes == "squares").save()
    return Store.open(folder, viewed=False)
