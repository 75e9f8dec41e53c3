"""Searching all images for those that look like some, and for those that a sample of them has missed."""

from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from actune.data.features import Features, runs
from actune.models.head import Branches
from actune.progress import progress

NEAREST = 30  # that are found for each image
STRAYS = 500
COMPARED_AT_ONCE = 16_384


class Likeness:
    """Compares images by the cosine of their partly whitened features.

    Whitening mutes what a whole class shares, and brings out what only a few pictures have.
    """

    def __init__(self, features: Features, whitening: Branches, sample: np.ndarray, others: np.ndarray) -> None:
        """It searches the `others`, which are not in the `sample`."""
        self.features, self.whitening, self.sample, self.others = features, whitening, sample, others
        self._nearest: dict[int, np.ndarray] = {}

    def embed(self, rows: np.ndarray) -> Tensor:
        clean = (torch.from_numpy(self.features.clean(run)).to(self.whitening.bias) for run in runs(rows))
        return torch.cat([self.whitening(values) for values in clean])

    def nearest(self, rows: np.ndarray) -> np.ndarray:
        """Gives each row's nearest among the others, (rows, count), the nearest first."""
        if not len(self.others) or not len(rows):
            return np.zeros((len(rows), 0), int)
        if new := [row for row in rows.tolist() if row not in self._nearest]:
            asked, count = self.embed(np.array(new)), min(NEAREST, len(self.others))
            best, places = asked[:, :0], asked[:, :0].long()
            for number, block in enumerate(self._embedded.split(COMPARED_AT_ONCE)):
                near, found = (asked @ block.to(asked).T).topk(min(count, len(block)))
                best, kept = torch.cat([best, near], 1).topk(count)
                places = torch.cat([places, found + number * COMPARED_AT_ONCE], 1).gather(1, kept)
            self._nearest.update(zip(new, self.others[places.cpu().numpy()], strict=True))
        return np.stack([self._nearest[row] for row in rows.tolist()])

    def ranked(self, row: int) -> np.ndarray:
        """Gives all rows, the sample's too. Those that look most like this one come first."""
        asked, blocks = self.embed(np.array([row]))[0], [self._of_sample, *self._embedded.split(COMPARED_AT_ONCE)]
        similarity = torch.cat([block.to(asked) @ asked for block in blocks])
        return np.concatenate([self.sample, self.others])[similarity.argsort(descending=True).cpu().numpy()]

    @cached_property
    def _of_sample(self) -> Tensor:
        return self.embed(self.sample)

    @cached_property
    def strays(self) -> np.ndarray:
        """Gives the others that are least like any image of the sample."""
        if len(self.others) <= STRAYS:
            return self.others
        sample = self._of_sample
        covered = torch.cat([(block.to(sample) @ sample.T).amax(1) for block in self._embedded.split(COMPARED_AT_ONCE)])
        return self.others[covered.topk(STRAYS, largest=False).indices.cpu().numpy()]

    @cached_property
    def _embedded(self) -> Tensor:
        embedded = torch.empty(len(self.others), self.whitening.bias.numel(), dtype=torch.half)
        with progress("searching all images", len(self.others)) as advance:
            # In the order of the shards, which reads each file once.
            for places in runs(self.features.in_stored_order(self.others)):
                embedded[places] = self.embed(self.others[places]).to(embedded)
                advance(len(places))
        return embedded
