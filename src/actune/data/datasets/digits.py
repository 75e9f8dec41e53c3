"""Alpaydin and Kaynak's handwritten digits, which come with scikit-learn: a second domain that needs no download."""

from pathlib import Path

import numpy as np
from sklearn.datasets import load_digits

from actune.data.datasets.catalogue import Catalogue

TRAINING_IMAGES = 1200  # of 1,797


def read(folder: Path) -> Catalogue:
    digits = load_digits()
    images = np.repeat((digits.images * 255 / 16).round().astype(np.uint8)[..., None], 3, -1)
    train, test = (
        (images[part], digits.target[part]) for part in (slice(TRAINING_IMAGES), slice(TRAINING_IMAGES, None))
    )
    return Catalogue.of_arrays(list(map(str, digits.target_names)), train=train, test=test)
