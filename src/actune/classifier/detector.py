"""A detector of the unusual, from usual pictures alone."""

import math
from collections.abc import Callable
from functools import partial
from itertools import chain

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from actune.classifier import looks
from actune.classifier.encode import at_own_size, build_for_encoding
from actune.classifier.findings import Alarms
from actune.data.catalogue import Catalogue
from actune.data.features import Store
from actune.errors import ActuneError
from actune.models.backbones.patches import blocks_at
from actune.models.head import Branches, Head, Strangeness
from actune.models.looks.detail import Detector, tile_patches, worst
from actune.progress import progress

DEPTHS = (2 / 3, 5 / 6)
MOST_TILES, FEWEST_PICTURES = 1600, 200  # that it learns from
TILES_FOR_STATISTICS = 192
USUAL_PATCHES = 20_000
# A picture's patches are drawn by this power of their strangeness, since the common ones are soon there often enough.
FAVOUR = 4
STEEPNESS = 6  # of the logit, in the novelty
UNUSUAL = "unusual"


def usual_rows(catalogue: Catalogue) -> np.ndarray:
    """Gives those with the usual class's label; and, if the user named that class, all that have no label."""
    assert catalogue.is_usual is not None
    rows = catalogue.by_content(catalogue.learnable)
    return rows[catalogue.is_usual[rows] != 0] if catalogue.about.named else rows[catalogue.is_usual[rows] == 1]


@torch.no_grad()
def fit_detector(
    catalogue: Catalogue, lender: Store, false_alarms: float, device: torch.device
) -> tuple[Detector, Alarms]:
    """Finds the limit as if each picture were new, or came from a new one of the user's groups.

    Near-duplicates do not count as groups here. They may be a product's variants, and a limit that allowed for a new
    variant would let every defect pass.
    """
    backbone = build_for_encoding(lender.folder, device)
    if not (blocks := blocks_at(backbone, DEPTHS)):
        raise ActuneError("With one class, the model is a detector, which needs a first backbone that has patches.")
    tiles = looks.MANY_TILES if looks.is_large(catalogue, backbone.size) else looks.FEW_TILES
    rows = usual_rows(catalogue)[: max(FEWEST_PICTURES, MOST_TILES // tiles)]
    if len(rows) < 2:
        raise ActuneError(
            f"A detector needs 2 images of the class {catalogue.about.usual!r}, and works better with 40 or more."
        )
    read = partial(at_own_size, partial(tile_patches, backbone, blocks, tiles), catalogue)
    first = list(read(rows[: TILES_FOR_STATISTICS // tiles], device, lender.precision))
    mean, whitening = looks.whitening_of(torch.cat(first).flatten(0, 3))
    look = Detector(mean[:0], mean.new_ones(1), blocks=blocks, tiles=tiles, mean=mean, whitening=whitening)

    suspects, drawn, generator = [], [], torch.Generator().manual_seed(0)
    with progress("learning what is usual", len(rows)) as advance:
        for grids in chain(first, read(rows[len(first) :], device, lender.precision)):
            suspects.append(look.suspects(patches := grids.flatten(1, 3)))
            chances = look.whitened(patches[0]).norm(dim=1).cpu() ** FAVOUR + 1e-9
            places = chances.multinomial(min(len(chances), USUAL_PATCHES // len(rows)), generator=generator)
            drawn.append(patches[0, places.to(device)].half())
            advance(1)
    look.usual = nn.Buffer(torch.cat(drawn))
    own = groups[rows] if (groups := catalogue.groups) is not None and np.ptp(groups[rows]) else rows
    owners = torch.from_numpy(own).to(device).repeat_interleave(len(drawn[0]))
    scores = torch.cat(
        [worst(look.distances(*each, owners != group)) for each, group in zip(suspects, own, strict=True)]
    )
    # Of n + 1 pictures, a new one is as likely to take any place in their order.
    above = max(1, math.floor(false_alarms * (len(rows) + 1)))
    look.limit = nn.Buffer(scores[:, 0].topk(above).values[-1:].clamp(min=1e-3))
    alarms = Alarms(above / (len(rows) + 1), len(rows), *_tested(look, partial(look, backbone), catalogue, lender))
    return look, alarms


def detector_head(branches: Branches, usual: str) -> Head:
    """Gives two classes whose logits cross where the detector's column, which follows the features, is 1."""
    weight, column = F.pad(branches.weight, (0, 1)), branches.weight.shape[2]
    passed = torch.tensor([column], device=weight.device)
    head = Head(
        Branches(weight, branches.bias, branches.lengths, passed), [usual, UNUSUAL if usual != UNUSUAL else "other"]
    )
    logits = torch.zeros(2, head.branches.width)
    logits[1, -1] = STEEPNESS
    head.fc.load_state_dict({"weight": logits, "bias": torch.tensor([0.0, -STEEPNESS])})
    head.novelty = Strangeness()
    return head


def _tested(
    look: Detector, score: Callable[[Tensor], Tensor], catalogue: Catalogue, lender: Store
) -> tuple[np.ndarray, np.ndarray]:
    """Gives the novelty of the usual and of the other images of a test folder."""
    assert catalogue.is_usual is not None
    rows = catalogue.rows("test")
    novelty = np.array(
        [float(each) for each in at_own_size(score, catalogue, rows, look.mean.device, lender.precision)]
    )
    return novelty[catalogue.is_usual[rows] == 1], novelty[catalogue.is_usual[rows] == 0]
