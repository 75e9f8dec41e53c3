"""CIFAR-100 with its fine labels, from the binary archive."""

from pathlib import Path

from actune.data.datasets.archives import lines, read_members
from actune.data.datasets.catalogue import Catalogue
from actune.data.datasets.cifar10 import parse_records


def read(folder: Path) -> Catalogue:
    files = ["fine_label_names.txt", "train.bin", "test.bin"]
    names, train, test = read_members(
        folder / "cifar-100-binary.tar.gz", *(f"cifar-100-binary/{file}" for file in files)
    )
    return Catalogue.of_arrays(lines(names), train=parse_records(train, 2), test=parse_records(test, 2))
