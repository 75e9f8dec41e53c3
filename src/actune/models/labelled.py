"""The labelled images that a model has learnt from, as far as it needs them to find those most like a new one.

They lie in a file of their own, which nothing else needs, so that a model can be shared without their names.
"""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from actune.errors import check_format

FORMAT, FILE = 1, "labelled.npz"
NEIGHBOURS, MOST_KEPT = 3, 1000


class Neighbour(NamedTuple):
    image: str | int  # its path; or its place among the images that `fit` got
    label: str
    similarity: float  # the cosine in the model's embedding


@dataclass(frozen=True)
class Labelled:
    images: list[str | int]
    labels: list[str]
    root: str | None  # that the paths start from
    columns: np.ndarray  # of the model's features, which are those that the labels have given weight
    embeddings: np.ndarray  # (images, columns)

    def save(self, folder: Path) -> None:
        texts = json.dumps({"images": self.images, "labels": self.labels, "root": self.root})
        np.savez_compressed(folder / FILE, format=FORMAT, texts=texts, columns=self.columns, embeddings=self.embeddings)

    @classmethod
    def open(cls, folder: Path) -> Self | None:
        if not (folder / FILE).exists():
            return None
        with np.load(folder / FILE) as stored:
            check_format(stored["format"].item(), FORMAT, folder / FILE)
            return cls(**json.loads(stored["texts"].item()), columns=stored["columns"], embeddings=stored["embeddings"])

    def nearest(self, features: np.ndarray, count: int = NEIGHBOURS, but: str | int | None = None) -> list[Neighbour]:
        """Takes one image's features. `but` is that image, if it may be among these."""
        similarities = self.embeddings.astype(np.float32) @ (own := features[self.columns])
        similarities /= max(1e-12, float(np.linalg.norm(own)))
        places = [place for place in np.argsort(-similarities, kind="stable")[: count + 1] if self.images[place] != but]
        return [Neighbour(self.images[at], self.labels[at], float(similarities[at])) for at in places[:count]]
