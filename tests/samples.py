"""Images and networks to test with."""

import csv
from pathlib import Path

import numpy as np
from PIL import Image

from actune.data.datasets.readers import read_idx
from actune.data.imageset import ImageSet
from actune.models.model import new_encoder
from actune.models.settings import EncoderSettings

FASHION = Path(__file__).parents[1] / "data" / "fashion-mini"
CLASSES = ["=red()", "<b>green & $5_%|", "007"]


def fashion(count, start=0):
    grey = read_idx(FASHION / "train-images-idx3-ubyte.gz")[start : start + count]
    labels = read_idx(FASHION / "train-labels-idx1-ubyte.gz")[start : start + count]
    return ImageSet(np.repeat(grey[..., None], 3, -1), labels.astype(np.int64), list("0123456789"))


def tiny_network():
    return new_encoder(EncoderSettings(architecture="small", width=4), 28)


def picture(seed, size=(24, 20), tint=None):
    """Smooth random colours; with a `tint` of 0, 1 or 2, mostly red, green or blue."""
    pixels = np.random.default_rng(seed).integers(0, 256, (4, 4, 3), dtype=np.uint8)
    if tint is not None:
        pixels //= 3
        pixels[..., tint] += 160
    return Image.fromarray(pixels).resize(size, Image.Resampling.BICUBIC)


def save_pictures(root, paths, first_seed=0):
    for seed, path in enumerate(paths, first_seed):
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        picture(seed).save(root / path, "PNG")
    return root


def write_photos(root, count=45, labelled=21):
    (root / "photos").mkdir()
    names = [f"@{number} $(x) <i>.jpg" for number in range(count)]
    for number, name in enumerate(names):
        picture(number, (50 + number, 40), tint=number % 3).save(root / "photos" / name)
    with (root / "labels.csv").open("w", newline="") as stream:
        csv.writer(stream).writerows(
            [("path", "label"), *((name, CLASSES[n % 3]) for n, name in enumerate(names[:labelled]))]
        )


def write_scans(root, dtype, low, high, count=10):
    """Grey images whose classes differ in brightness alone. The first of each has a hot pixel."""
    generator = np.random.default_rng(0)
    for name, start in {"dim": 0, "bright": 0.5}.items():
        (root / name).mkdir(parents=True)
        for number in range(count):
            values = (low + (high - low) * (start + generator.random((16, 16)) / 2)).astype(dtype)
            values[0, 0] = values[0, 0] if number else 65535
            Image.fromarray(values).save(root / name / f"{number}.tif")
    return root


def striped(seed, tints):
    """A picture with a stripe of each of the `tints`, or a grey one."""
    stripes = [np.asarray(picture(seed, (48 // len(tints), 48), tint)) for tint in tints]
    return Image.fromarray(np.hstack(stripes)) if tints else picture(seed, (48, 48)).convert("L").convert("RGB")


def ellipse(seed, proportion):
    """A tight crop, so that every proportion gives the same square but for noise."""
    generator = np.random.default_rng(seed)
    height = int(generator.integers(20, 40))
    down, across = np.meshgrid(np.linspace(-1, 1, 16), np.linspace(-1, 1, 16), indexing="ij")
    pixels = (180 * (down**2 + across**2 < 1))[..., None] + generator.integers(0, 60, (16, 16, 3))
    return Image.fromarray(pixels.astype(np.uint8)).resize(
        (round(proportion * height), height), Image.Resampling.NEAREST
    )


def wedge(seed, points_left):
    """A bright wedge on a random ground. The two kinds mirror each other."""
    down, across = np.meshgrid(np.linspace(-1, 1, 32), np.linspace(-1, 1, 32), indexing="ij")
    is_inside = (abs(down) < (across + 0.7) / 2) & (across < 0.7)
    pixels = np.asarray(picture(seed, (32, 32))) * 0.7 + 75 * is_inside[..., None]
    return Image.fromarray(pixels.astype(np.uint8)[:, :: 1 if points_left else -1])


def plate(seed, flawed):
    """A grey plate of some size and brightness, perhaps with one small red flaw. Also gives the flaw's place."""
    generator = np.random.default_rng(seed)
    height, width = generator.integers(28, 34), generator.integers(28, 60)
    pixels = generator.integers(90, 150) + generator.integers(0, 12, (height, width, 1)) + np.zeros(3, int)
    row, column = generator.integers(4, height - 4), generator.integers(4, width - 4)
    if flawed:
        pixels[row - 1 : row + 2, column - 1 : column + 2] += (70, -50, -50)
    return Image.fromarray(pixels.astype(np.uint8)), (row, column)
