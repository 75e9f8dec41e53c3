"""SVHN's cropped digits, without the `extra` set."""

from pathlib import Path

import numpy as np
from scipy.io import loadmat

from actune.data.datasets.catalogue import Catalogue


def read(folder: Path) -> Catalogue:
    def split(name: str) -> tuple[np.ndarray, np.ndarray]:
        content = loadmat(folder / f"{name}_32x32.mat")
        return content["X"].transpose(3, 0, 1, 2), content["y"].ravel() % 10  # label 10 is the digit 0

    return Catalogue.of_arrays(list("0123456789"), train=split("train"), test=split("test"))
