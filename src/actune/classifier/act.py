"""Exact ACT on cached features, in several branches. It needs no labels.

No one choice of depths and views suits all images. Early depths and strong views help on cells or satellite images,
and do harm on photographs; and a view may change the very thing that makes the class. So each branch makes another
choice, and the labels later say how much each counts.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from actune.data.features import ROWS_AT_ONCE, Features, Part, runs
from actune.data.views.kinds import KINDS, TRUE_COLOURS, UPRIGHT, Kind
from actune.papers.losses.exact_act import TINY, Directions, find_directions, squared_scales, view_covariances

Depths = Literal["all", "last", "main", "image-text", "both"]  # both are the last two together
AVERAGE = "average"  # the way to look that every backbone has


class Branch(NamedTuple):
    depths: Depths
    kinds: tuple[Kind, ...]
    prior: float  # its share before any label is seen
    ridge: float  # times the mean variance between views
    neighbour_weight: float = 1.0  # of a pair of neighbours, against a pair of views
    keeps_variance: bool = False  # ACT evens the directions out, which a good last layer is better without
    is_wide: bool = False  # of the weights in KEPT_DIRECTIONS it takes only the last, which many classes need
    way: str = AVERAGE

    @property
    def views(self) -> list[int]:
        """Gives its places among the clean image and all views."""
        return [0, *(1 + KINDS.index(kind) for kind in self.kinds)]


BRANCHES = {
    "all depths": Branch("all", KINDS, prior=1, ridge=0.3),
    "last depth": Branch("last", KINDS, prior=1, ridge=0.5, neighbour_weight=0.5),
    "last layer, no views": Branch("main", (), prior=1, ridge=1, keeps_variance=True),
    "all depths, upright views": Branch("all", (UPRIGHT,), prior=0.2, ridge=0.3),
    "all depths, true colours": Branch("all", (TRUE_COLOURS,), prior=0.2, ridge=0.3),
    "all depths, no views": Branch("all", (), prior=0.2, ridge=0.5),
}
# Where the names help, the images are like those that the backbones know, and their last layers serve best.
WITHOUT_VIEWS = [BRANCHES["last layer, no views"]._replace(is_wide=True)]
IMAGE_TEXT = WITHOUT_VIEWS[0]._replace(depths="image-text")
BOTH = IMAGE_TEXT._replace(depths="both", prior=2)
OF_LOOKS = [
    Branch("all", KINDS, prior=2, ridge=0.3, way="outlines"),
    Branch("all", KINDS, prior=1, ridge=0.3, way="grid"),
    Branch("all", (), prior=2, ridge=30, keeps_variance=True, is_wide=True, way="detail"),
    Branch("all", (), prior=0.5, ridge=1, keeps_variance=True, is_wide=True, way="shape"),
]
AVERAGE_ALONE = 0.75  # the share from which a model counts as relying on it
PRINCIPAL_COMPONENTS, ITERATIONS = 512, 2
KEPT_DIRECTIONS = (16, 32, 64, 128, 256)
DIM = max(KEPT_DIRECTIONS)
NEIGHBOUR_ROUNDS = 2  # each finds them in the embedding of the one before
IMAGES_PER_NEIGHBOUR = 50  # among fewer images, the further neighbours are of other classes


def branches_of(features: Features) -> list[Branch]:
    uses = {store.for_names for store in features.stores}
    usual = list(BRANCHES.values()) if features.is_viewed else WITHOUT_VIEWS
    looks = [
        each if features.is_viewed else each._replace(kinds=()) for each in OF_LOOKS if each.way in _ways(features)
    ]
    return [IMAGE_TEXT] if uses == {True} else [*usual, *[IMAGE_TEXT, BOTH] * (True in uses), *looks]


def _ways(features: Features) -> list[str]:
    """Gives each part's way to look."""
    return [way for store in features.stores for way in store.ways or [AVERAGE] * len(store.parts)]


def _reads(depths: Depths, part: Part, for_names: bool) -> bool:
    if for_names:
        return depths in ("image-text", "both")
    return {"all": True, "last": part.last, "image-text": False}.get(depths, part.main)


class Components(NamedTuple):
    branches: list[Branch]
    mean: Tensor
    reduced: dict[
        tuple[Depths, str], tuple[Tensor, Tensor]
    ]  # for a way too: a basis, and the images and their views in it


def principal_components(features: Features, rows: np.ndarray, device: torch.device) -> Components:
    """Finds the principal components of those rows, which must have views. It reads them in a stream."""

    def stream() -> Iterator[Tensor]:
        return (torch.from_numpy(features.with_views(run)).to(device).float() for run in runs(rows))

    def clean() -> Iterator[Tensor]:
        return (torch.from_numpy(features.clean(run)).to(device).float() for run in runs(rows))

    mean, widths = sum(run.sum(0) for run in clean()) / len(rows), [part.width for part in features.parts]
    assert isinstance(mean, Tensor)
    lengths = sum(torch.stack([part.norm(dim=1).sum() for part in (run - mean).split(widths, 1)]) for run in clean())
    scales = (len(rows) / torch.as_tensor(lengths).clamp(min=TINY)).tolist()  # which give each part the same length
    branches, reduced = branches_of(features), {}
    for_names = [store.for_names for store in features.stores for _ in store.parts]
    for_whitening = IMAGE_TEXT if all(for_names) else BRANCHES["all depths"]
    for depths, way in dict.fromkeys((branch.depths, branch.way) for branch in [for_whitening, *branches]):
        parts = zip(scales, _ways(features), features.parts, for_names, strict=True)
        chosen = [scale * (own == way and _reads(depths, part, named)) for scale, own, part, named in parts]
        columns = torch.tensor(chosen).repeat_interleave(torch.tensor(widths)).to(device)
        views = 1 + len(KINDS) if features.is_viewed and depths in ("all", "last") else 1
        reduced[depths, way] = _reduce(stream, mean, columns, views, len(rows))
    return Components(branches, mean, reduced)


def fit_branches(components: Components, neighbours: int, act: bool = True) -> dict[str, Tensor]:
    """Gives the branches' weight and bias. Without `act`, the principal components take its place, as a control."""
    dim = min(DIM, max(basis.shape[1] for basis, _ in components.reduced.values()))
    weight = components.mean.new_zeros(len(components.branches), dim, len(components.mean))
    for number, branch in enumerate(components.branches):
        basis, coordinates = components.reduced[branch.depths, branch.way]
        mapping = basis @ _act_map(coordinates[branch.views], branch, neighbours) if act else basis[:, :DIM]
        weight[number, : mapping.shape[1]] = mapping.T
    return {"weight": weight, "bias": -weight @ components.mean}


def prior_lengths(branches: list[Branch]) -> Tensor:
    priors = torch.tensor([float(branch.prior) for branch in branches])
    return (priors / priors.sum()).sqrt()


def shares_of_ways(branches: list[Branch], lengths: Tensor) -> dict[str, float]:
    shares = defaultdict[str, float](float)
    for branch, length in zip(branches, lengths.tolist(), strict=True):
        shares[branch.way] += length**2
    return dict(shares)


def safe_changes(branches: list[Branch], lengths: Tensor) -> list[str]:
    """Names what a view may change, by the weight that the labels gave the branches which saw such views."""
    shares = list(zip(branches, lengths.square().tolist(), strict=True))
    of_average = [(branch.kinds, share) for branch, share in shares if branch.way == AVERAGE]
    if sum(share for _, share in of_average) < AVERAGE_ALONE:  # a crop may cut a defect off, and a flip ruins a layout
        return ["colours"] * any(branch.way == "outlines" and share > 1 - AVERAGE_ALONE for branch, share in shares)
    changes = {"colours": lambda kind: kind.recolours, "turns": lambda kind: kind.turns}
    trusted = {name: sum(share for kinds, share in of_average if any(map(has, kinds))) for name, has in changes.items()}
    return ["crops", *(name for name, share in trusted.items() if share > 0.5)]


def whitening(components: Components) -> dict[str, Tensor]:
    """Gives the weight and bias of one branch that partly whitens all depths."""
    basis, views = next(iter(components.reduced.values()))
    covariance = views[:2].flatten(0, 1).T.cov().double().reshape(basis.shape[1], -1)
    covariance.diagonal().add_(covariance.diagonal().mean().clamp(min=1e-9))
    weight = (torch.linalg.inv(torch.linalg.cholesky(covariance)).float() @ basis.T)[None]
    return {"weight": weight, "bias": -weight @ components.mean}


def _reduce(
    stream: Callable[[], Iterator[Tensor]], mean: Tensor, scales: Tensor, views: int, images: int
) -> tuple[Tensor, Tensor]:
    """Gives the principal components of the scaled columns of the first `views`, and all views in them.

    This is subspace iteration from a random start, so the covariance of all the features is never held.
    """
    columns = scales.nonzero()[:, 0]

    def scaled() -> Iterator[Tensor]:
        return (run[..., columns].sub_(mean[columns]).mul_(scales[columns]) for run in stream())

    count = min(PRINCIPAL_COMPONENTS, len(columns), views * images)
    span = torch.randn(len(columns), count, generator=torch.Generator().manual_seed(0)).to(mean.device)
    for _ in range(ITERATIONS):
        fitted_on = (run[:views].flatten(0, 1) for run in scaled())
        span = torch.linalg.qr(sum(run.T @ (run @ span) for run in fitted_on)).Q
    coordinates = torch.cat([run @ span for run in scaled()], 1)
    fitted = coordinates[:views].flatten(0, 1)
    rotation = torch.linalg.eigh((fitted.T @ fitted).double()).eigenvectors.flip(1).float()
    basis = mean.new_zeros(len(mean), count)
    basis[columns] = scales[columns, None] * (span @ rotation)
    return basis, coordinates @ rotation


def _act_map(views: Tensor, branch: Branch, neighbours: int) -> Tensor:
    shared, within = view_covariances(views - views.mean((0, 1)))
    centres = views.mean(0)
    neighbours = min(neighbours, len(centres) // IMAGES_PER_NEIGHBOUR)
    identity = torch.eye(len(shared), dtype=shared.dtype, device=shared.device)

    def solve(between_neighbours: Tensor) -> Tensor:
        spread = within + between_neighbours
        if not spread.any():  # no pairs at all
            return identity[:, :DIM].float()
        ridge = branch.ridge * spread.diagonal().mean() * identity
        return _mean_minimiser(find_directions(shared - between_neighbours, spread + ridge), branch)

    mapping = solve(torch.zeros_like(within))
    for _ in range(NEIGHBOUR_ROUNDS if neighbours else 0):
        embedded = F.normalize(F.normalize(views @ mapping, dim=-1).mean(0), dim=-1)
        mapping = solve(branch.neighbour_weight * _between_neighbours(centres, embedded, neighbours))
    return mapping


def _between_neighbours(centres: Tensor, embedded: Tensor, neighbours: int) -> Tensor:
    """Gives half the covariance of the differences between neighbours, as `within` is for views."""
    total = centres.new_zeros(centres.shape[1], centres.shape[1], dtype=torch.double)
    for block in torch.arange(len(centres), device=centres.device).split(ROWS_AT_ONCE):
        similarities = (embedded[block] @ embedded.T).scatter_(1, block[:, None], -2)
        differences = (centres[block, None] - centres[similarities.topk(neighbours).indices]).flatten(0, 1)
        total += differences.T @ differences
    return total / (2 * neighbours * len(centres))


def _mean_minimiser(directions: Directions, branch: Branch) -> Tensor:
    """The score is sensitive to ACT's weight, so this averages the kernels of several, each scaled to one trace."""
    ratios = directions.ratios[:DIM].clamp(min=TINY)
    total = torch.zeros_like(ratios)
    for kept in (DIM,) if branch.is_wide else KEPT_DIRECTIONS:
        first_dropped = float(directions.ratios[kept]) if kept < len(directions.ratios) else 0
        squares = squared_scales(ratios, weight=1 / max(first_dropped, 1e-3))
        squares = squares * ratios if branch.keeps_variance else squares
        total += squares / (squares * (ratios + 1)).sum().clamp(min=TINY)
    return (directions.vectors[:, :DIM] * total.sqrt()).float()
