"""Finding shots of one thing: sets of images that are much nearer to each other than to any other image.

No fixed distance will do, since two blood cells are more alike than two shots of one flower. The frames of a video
are no such set, since its first and its last may differ much. They are found as a chain of near neighbours.
"""

import numpy as np
import pandas as pd
import torch
from scipy.cluster.hierarchy import linkage
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import squareform
from sklearn.cluster import MiniBatchKMeans
from torch import Tensor

GAP = 0.7  # the longest link within a set, against the shortest one out of it
LARGEST_SHARE = 0.15  # of the images; a larger set may well be a class
ALWAYS_WITHIN = 0.05  # as a cosine distance
COMPARED_AT_ONCE = 5000
# In a chain, distances count against that of each image's FAR-th neighbour. A link joins two images that are among
# each other's NEAR nearest. Any images have such links, so the typical image's shortest one must be short too.
NEAR, FAR, LONGEST_LINK, TYPICAL_LINK = 5, 20, 0.75, 0.5
LONG_CHAIN, TYPICAL_LINK_OF_A_LONG_ONE = 60, 0.35  # which may otherwise be a class


def find_near_duplicates(embedded: Tensor) -> np.ndarray:
    """Gives, for each image, the place of the first of its set. They are embedded by `Likeness`."""
    leaders = np.arange(len(embedded))
    for block in _blocks(embedded):
        distances, largest = (1 - embedded[block] @ embedded[block].T).relu_(), LARGEST_SHARE * len(embedded)
        leaders[block] = block[_joined(_leaders(distances, largest), _chains(distances, largest))]
    return leaders


def _blocks(embedded: Tensor) -> list[np.ndarray]:
    """Gives blocks of similar images, so that not all pairs of a large dataset need be compared."""
    if len(embedded) <= COMPARED_AT_ONCE:
        return [np.arange(len(embedded))]
    clusters = MiniBatchKMeans(2 * len(embedded) // COMPARED_AT_ONCE, random_state=0).fit_predict(embedded.numpy())
    members = (np.flatnonzero(clusters == cluster) for cluster in np.unique(clusters))
    return [block for places in members for block in np.array_split(places, 1 + len(places) // COMPARED_AT_ONCE)]


def _leaders(distances: Tensor, largest: float) -> np.ndarray:
    """Gives, for each image, the first of its set."""
    count = len(distances)
    if count < 2:
        return np.arange(count)
    merges = linkage(squareform(distances.numpy(), checks=False), "single")
    # From the root down: the first node that is a set takes in all below it.
    sets = np.full(2 * count - 1, -1)
    for parent in reversed(range(count, 2 * count - 1)):
        *children, way_out, _ = merges[parent - count]
        for child in map(int, children):
            longest, size = merges[child - count, 2:] if child >= count else (0, 1)
            is_set = size == 1 or (size <= largest and (longest < ALWAYS_WITHIN or longest < GAP * way_out))
            sets[child] = sets[parent] if sets[parent] >= 0 else child if is_set else -1
    return _firsts(sets[:count])


def _chains(distances: Tensor, largest: float) -> np.ndarray:
    """Gives, for each image, the first of its chain."""
    places = np.arange(count := len(distances))
    if count <= 2 * FAR:
        return places
    nearest, neighbours = (
        each.numpy() for each in distances.clone().fill_diagonal_(torch.inf).topk(FAR, largest=False)
    )
    far, neighbours = nearest[:, -1].clip(min=1e-6), neighbours[:, :NEAR]
    is_mutual = (neighbours[neighbours] == places[:, None, None]).any(2)
    starts, ranks = (is_mutual & (nearest[:, :NEAR] < LONGEST_LINK * np.sqrt(far[:, None] * far[neighbours]))).nonzero()
    chains = _components(starts, neighbours[starts, ranks], count)
    shortest = pd.Series(nearest[:, 0] / far).groupby(chains)
    typical, sizes = shortest.transform("median"), shortest.transform("size")
    is_tight = typical < np.where(sizes > LONG_CHAIN, TYPICAL_LINK_OF_A_LONG_ONE, TYPICAL_LINK)
    return np.where(is_tight & (sizes <= largest), chains, places)


def _joined(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Joins the sets that share an image."""
    return _components(first, second, len(first))[first]


def _components(starts: np.ndarray, ends: np.ndarray, count: int) -> np.ndarray:
    links = coo_array((np.ones(len(starts)), (starts, ends)), (count, count))
    return _firsts(connected_components(links, directed=False)[1])


def _firsts(sets: np.ndarray) -> np.ndarray:
    _, first, inverse = np.unique(sets, return_index=True, return_inverse=True)
    return first[inverse]
