"""Fashion-MNIST, in the IDX format."""

import gzip
from pathlib import Path

import numpy as np

from actune.data.datasets.catalogue import Catalogue

CLASSES = ["T-shirt/top", "Trouser", "Pullover", "Dress", "Coat", "Sandal", "Shirt", "Sneaker", "Bag", "Ankle boot"]


def read_idx(path: Path) -> np.ndarray:
    content = gzip.decompress(path.read_bytes())
    dimensions = content[3]
    shape = np.frombuffer(content, ">u4", count=dimensions, offset=4)
    return np.frombuffer(content, np.uint8, offset=4 + 4 * dimensions).reshape(shape)


def read(folder: Path) -> Catalogue:
    def split(prefix: str) -> tuple[np.ndarray, np.ndarray]:
        grey = read_idx(folder / f"{prefix}-images-idx3-ubyte.gz")
        rgb = np.broadcast_to(grey[..., None], (*grey.shape, 3))
        return rgb, read_idx(folder / f"{prefix}-labels-idx1-ubyte.gz")

    return Catalogue.of_arrays(CLASSES, train=split("train"), test=split("t10k"))
