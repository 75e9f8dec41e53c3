"""CIFAR-10, from the binary archive: the Python one would need unpickling."""

from pathlib import Path

import numpy as np

from actune.data.datasets.archives import lines, read_members
from actune.data.datasets.catalogue import Catalogue


def parse_records(content: bytes, label_bytes: int) -> tuple[np.ndarray, np.ndarray]:
    """A record is its labels, the finest last, and then the red, green and blue planes."""
    records = np.frombuffer(content, np.uint8).reshape(-1, label_bytes + 3 * 32 * 32)
    return records[:, label_bytes:].reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1), records[:, label_bytes - 1]


def read(folder: Path) -> Catalogue:
    files = ["batches.meta.txt", "test_batch.bin", *(f"data_batch_{number}.bin" for number in range(1, 6))]
    names, test, *train = read_members(
        folder / "cifar-10-binary.tar.gz", *(f"cifar-10-batches-bin/{file}" for file in files)
    )
    return Catalogue.of_arrays(lines(names), train=parse_records(b"".join(train), 1), test=parse_records(test, 1))
