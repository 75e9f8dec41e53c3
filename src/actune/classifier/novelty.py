"""Fitting the measure of how unlike the training images an image is."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from actune.classifier.fitter import Fitter
from actune.data.catalogue import Catalogue
from actune.models.head import Novelty

MOST_OF_THE_SAMPLE, MOST_LABELLED = 2000, 2000  # as references
NEIGHBOURS = 3
LEAST_LIMIT = 1e-3  # or rounding would decide


def fit_novelty(fitter: Fitter, catalogue: Catalogue, groups: np.ndarray) -> Novelty:
    features, sample = fitter.target.features, fitter.target.sample[:MOST_OF_THE_SAMPLE]
    labelled = catalogue.by_content(np.setdiff1d(catalogue.labelled, sample))[:MOST_LABELLED]

    def directions(rows: np.ndarray) -> Tensor:
        return F.normalize(torch.from_numpy(features.main(rows)))

    of_sample = fitter.remembered("novelty", lambda: {"references": directions(sample)})["references"].cpu()
    rows, references = np.concatenate([sample, labelled]), torch.cat([of_sample, directions(labelled)])
    novelty = novelty_among(references, features.main_columns, groups[rows], fitter.settings.false_alarms)
    return novelty.to(fitter.device)


def novelty_among(references: Tensor, columns: np.ndarray, groups: np.ndarray, false_alarms: float) -> Novelty:
    """Finds the limit as if each image came from a new group, since that is how new images will come."""
    is_relative = torch.from_numpy(groups[:, None] == groups)
    if is_relative.all():
        is_relative = torch.eye(len(groups), dtype=torch.bool)
    neighbours = max(1, min(NEIGHBOURS, int((~is_relative).sum(1).min())))
    distances = 1 - (references @ references.T).masked_fill_(is_relative, -1).topk(neighbours).values.mean(1)
    limit = distances.quantile(1 - false_alarms, interpolation="higher").clamp(min=LEAST_LIMIT)
    return Novelty(torch.from_numpy(columns), references, torch.full((neighbours, 1), 1 / neighbours) / limit)
