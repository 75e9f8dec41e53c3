"""A map of the images, by t-SNE on ACT's embedding."""

import numpy as np
import torch
from torch import Tensor

from actune.classifier.findings import ImageMap
from actune.classifier.fitter import Fitter
from actune.data.catalogue import Catalogue

MAPPED, MOST_ADDED = 2000, 1000
STEPS = 500


def map_images(fitter: Fitter, catalogue: Catalogue) -> ImageMap:
    """Maps the sample, which no label changes. Other labelled images go beside their nearest neighbour in it."""
    learner, sample = fitter.learner, fitter.target.sample[:MAPPED]
    added = catalogue.by_content(np.setdiff1d(catalogue.labelled, sample))[:MOST_ADDED]
    embedded = learner.embed(sample)
    points = fitter.remembered("map", lambda: {"points": _in_the_plane(embedded)})["points"].cpu()
    nearest = (learner.embed(added) @ embedded.T).argmax(1).cpu()
    return ImageMap(np.concatenate([sample, added]), torch.cat([points, points[nearest]]).numpy())


def _in_the_plane(embedded: Tensor) -> Tensor:
    from sklearn.manifold import TSNE  # most runs find the map remembered

    if len(embedded) < 2:
        return torch.zeros(1, 2)
    tsne = TSNE(perplexity=min(30, (len(embedded) - 1) / 3), max_iter=STEPS, init="random", random_state=0)
    return torch.from_numpy(tsne.fit_transform(embedded.cpu().numpy()))
