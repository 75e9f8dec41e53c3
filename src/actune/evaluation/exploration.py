"""Looking at unlabelled images: a map of them, and which to label next."""

import numpy as np
from sklearn.cluster import MiniBatchKMeans
from sklearn.manifold import TSNE
from sklearn.metrics import pairwise_distances_argmin
from sklearn.preprocessing import normalize

MAP_STEPS = 500  # half of the usual number, since each new label waits for the map


def embedding_map(features: np.ndarray) -> np.ndarray:
    """Two coordinates for each row, by t-SNE on directions."""
    perplexity = min(30, (len(features) - 1) / 3)
    tsne = TSNE(perplexity=perplexity, max_iter=MAP_STEPS, init="random", random_state=0)
    return np.asarray(tsne.fit_transform(normalize(features)))


def least_certain(probabilities: np.ndarray, count: int) -> np.ndarray:
    """Rows with the smallest margin between their two likeliest classes, each predicted class in turn."""
    second, first = np.sort(probabilities, axis=1)[:, -2:].T
    order = np.argsort(first - second, kind="stable")
    predicted, turn = probabilities.argmax(1)[order], np.zeros(len(order), int)
    for label in np.unique(predicted):
        turn[predicted == label] = np.arange((predicted == label).sum())
    return order[np.argsort(turn, kind="stable")][:count]


def most_typical(features: np.ndarray, count: int) -> np.ndarray:
    """Before there is any label: the row nearest to each cluster's centre, larger clusters first."""
    unit = normalize(features)
    clusters = MiniBatchKMeans(min(count, len(unit)), random_state=0).fit(unit)
    sizes = np.bincount(clusters.labels_, minlength=clusters.n_clusters)
    nearest = pairwise_distances_argmin(clusters.cluster_centers_, unit)[np.argsort(-sizes, kind="stable")]
    return np.array(list(dict.fromkeys(nearest)))
