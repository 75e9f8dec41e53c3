"""Reads each public dataset from the folder that holds its official files."""

import gzip
import json
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from actune.data.datasets.archives import lines, read_members, unpickle_arrays
from actune.data.datasets.published import Published
from actune.data.imageset import SPLITS, UNLABELLED

FASHION = ["T-shirt/top", "Trouser", "Pullover", "Dress", "Coat", "Sandal", "Shirt", "Sneaker", "Bag", "Ankle boot"]
TRAINING_DIGITS = 1200  # of 1,797
AIRCRAFT_COPYRIGHT_BANNER = 20


def read_idx(path: Path) -> np.ndarray:
    content = gzip.decompress(path.read_bytes())
    dimensions = content[3]
    shape = np.frombuffer(content, ">u4", count=dimensions, offset=4)
    return np.frombuffer(content, np.uint8, offset=4 + 4 * dimensions).reshape(shape)


def fashion_mnist(folder: Path) -> Published:
    def split(prefix: str) -> tuple[np.ndarray, np.ndarray]:
        grey = read_idx(folder / f"{prefix}-images-idx3-ubyte.gz")
        rgb = np.broadcast_to(grey[..., None], (*grey.shape, 3))
        return rgb, read_idx(folder / f"{prefix}-labels-idx1-ubyte.gz")

    return Published.of_arrays(FASHION, train=split("train"), test=split("t10k"))


def digits(folder: Path) -> Published:
    """Reads Alpaydin and Kaynak's handwritten digits, which come with scikit-learn and need no download."""
    from sklearn.datasets import load_digits  # slow to import, and no other reader needs it

    digits = load_digits()
    images = np.repeat((digits.images * 255 / 16).round().astype(np.uint8)[..., None], 3, -1)
    train, test = (
        (images[part], digits.target[part]) for part in (slice(TRAINING_DIGITS), slice(TRAINING_DIGITS, None))
    )
    return Published.of_arrays(list(map(str, digits.target_names)), train=train, test=test)


def _cifar_records(content: bytes, label_bytes: int) -> tuple[np.ndarray, np.ndarray]:
    """Gives images and labels. A record is its labels, the finest last, and then the red, green and blue planes."""
    records = np.frombuffer(content, np.uint8).reshape(-1, label_bytes + 3 * 32 * 32)
    return records[:, label_bytes:].reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1), records[:, label_bytes - 1]


def _pickled_cifar(archive: Path, files: list[str], label: str) -> Published:
    """Reads torchvision's archive. The `files` have the classes' names, the test images and the training images."""

    def split(*batches: Any) -> tuple[np.ndarray, np.ndarray]:
        images = np.concatenate([batch["data"] for batch in batches]).reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1)
        return images, np.concatenate([batch[f"{label}s"] for batch in batches])

    names, test, *train = map(unpickle_arrays, read_members(archive, *files))
    return Published.of_arrays(names[f"{label}_names"], train=split(*train), test=split(test))


def stl10(folder: Path) -> Published:
    """Reads the 100,000 images without labels as further training images."""
    files = ["class_names.txt", "unlabeled_X.bin", "train_X.bin", "train_y.bin", "test_X.bin", "test_y.bin"]
    names, unlabelled, *others = read_members(folder / "stl10_binary.tar.gz", *(f"stl10_binary/{f}" for f in files))
    parts = [np.frombuffer(content, np.uint8) for content in (unlabelled, *others[::2])]
    images = [part.reshape(-1, 3, 96, 96).transpose(0, 3, 2, 1) for part in parts]  # stored column by column
    labels = [[UNLABELLED] * len(images[0]), *([label - 1 for label in content] for content in others[1::2])]
    without, train, test = ([((part, row), label) for row, label in enumerate(own)] for part, own in enumerate(labels))
    splits = {"train": train + without, "test": test}
    return Published(
        lines(names), splits, lambda keys: ((key, images[key[0]][key[1]]) for key in keys), 96, are_squares=True
    )


def cifar10(folder: Path) -> Published:
    if (archive := folder / "cifar-10-python.tar.gz").exists():
        files = ["batches.meta", "test_batch", *(f"data_batch_{number}" for number in range(1, 6))]
        return _pickled_cifar(archive, [f"cifar-10-batches-py/{file}" for file in files], "label")
    files = ["batches.meta.txt", "test_batch.bin", *(f"data_batch_{number}.bin" for number in range(1, 6))]
    names, test, *train = read_members(
        folder / "cifar-10-binary.tar.gz", *(f"cifar-10-batches-bin/{file}" for file in files)
    )
    return Published.of_arrays(lines(names), train=_cifar_records(b"".join(train), 1), test=_cifar_records(test, 1))


def cifar100(folder: Path) -> Published:
    """Reads the fine labels."""
    if (archive := folder / "cifar-100-python.tar.gz").exists():
        return _pickled_cifar(archive, [f"cifar-100-python/{file}" for file in ("meta", "test", "train")], "fine_label")
    files = ["fine_label_names.txt", "train.bin", "test.bin"]
    names, train, test = read_members(
        folder / "cifar-100-binary.tar.gz", *(f"cifar-100-binary/{file}" for file in files)
    )
    return Published.of_arrays(lines(names), train=_cifar_records(train, 2), test=_cifar_records(test, 2))


def svhn(folder: Path) -> Published:
    """Reads the cropped digits, without the `extra` set."""
    from scipy.io import loadmat  # slow to import, and no other reader needs it

    def split(name: str) -> tuple[np.ndarray, np.ndarray]:
        content = loadmat(folder / f"{name}_32x32.mat")
        return content["X"].transpose(3, 0, 1, 2), content["y"].ravel() % 10  # label 10 is the digit 0

    return Published.of_arrays(list("0123456789"), train=split("train"), test=split("test"))


def tiny_imagenet(folder: Path) -> Published:
    """Reads `val` as the test set, because the `test` folder has no labels."""
    archive, root = folder / "tiny-imagenet-200.zip", "tiny-imagenet-200"
    wnids, annotations = read_members(archive, f"{root}/wnids.txt", f"{root}/val/val_annotations.txt")
    classes = sorted(lines(wnids))
    with zipfile.ZipFile(archive) as bundle:
        names = sorted(n for n in bundle.namelist() if n.startswith(f"{root}/train/") and n.endswith(".JPEG"))
    train = [(name, classes.index(name.split("/")[2])) for name in names]
    rows = [line.split("\t") for line in lines(annotations)]
    test = [(f"{root}/val/images/{row[0]}", classes.index(row[1])) for row in rows]
    return Published.of_archive(archive, classes, {"train": train, "test": test}, side=64)


def food101(folder: Path) -> Published:
    archive = folder / "food-101.tar.gz"
    train, test = map(json.loads, read_members(archive, "food-101/meta/train.json", "food-101/meta/test.json"))
    classes = sorted(train)
    splits = {
        split: [(f"food-101/images/{stem}.jpg", label) for label, name in enumerate(classes) for stem in stems[name]]
        for split, stems in {"train": train, "test": test}.items()
    }
    return Published.of_archive(archive, classes, splits)


def dtd(folder: Path) -> Published:
    """Reads Describable Textures, in the first of its ten official partitions."""
    archive = folder / "dtd-r1.0.1.tar.gz"
    listings = [lines(text) for text in read_members(archive, *(f"dtd/labels/{split}1.txt" for split in SPLITS))]
    classes = sorted({path.split("/")[0] for path in listings[0]})
    splits = {
        split: [(f"dtd/images/{path}", classes.index(path.split("/")[0])) for path in paths]
        for split, paths in zip(SPLITS, listings, strict=True)
    }
    return Published.of_archive(archive, classes, splits)


def pets(folder: Path) -> Published:
    """Reads Oxford-IIIT Pet, by breed."""
    texts = read_members(folder / "annotations.tar.gz", "annotations/trainval.txt", "annotations/test.txt")
    train, test = ([line.split()[:2] for line in lines(text)] for text in texts)
    breeds = {int(number): stem.rsplit("_", 1)[0] for stem, number in train}  # numbered from 1
    splits = {
        split: [(f"images/{stem}.jpg", int(number) - 1) for stem, number in rows]
        for split, rows in {"train": train, "test": test}.items()
    }
    return Published.of_archive(folder / "images.tar.gz", [breeds[number] for number in sorted(breeds)], splits)


def aircraft(folder: Path) -> Published:
    """Reads FGVC-Aircraft, by variant."""
    archive, data = folder / "fgvc-aircraft-2013b.tar.gz", "fgvc-aircraft-2013b/data"
    variants, *listings = read_members(
        archive, f"{data}/variants.txt", *(f"{data}/images_variant_{split}.txt" for split in SPLITS)
    )
    classes = lines(variants)
    splits = {}
    for split, text in zip(SPLITS, listings, strict=True):
        rows = [line.split(" ", 1) for line in lines(text)]  # names contain spaces
        splits[split] = [(f"{data}/images/{stem}.jpg", classes.index(name)) for stem, name in rows]
    return Published.of_archive(archive, classes, splits, banner=AIRCRAFT_COPYRIGHT_BANNER)
