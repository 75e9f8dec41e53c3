"""Views of 224 pixels from JPEG files of 500 by 375: their rate on one core, and the memory for more files."""

import sys
import tempfile
import zipfile
from functools import partial
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch.utils.data import DataLoader
from torchvision.datasets import ImageFolder

from actune.data.folders.prepare import prepare_folder
from actune.data.imageset import open_images
from actune.data.settings import DataSettings, FolderSettings, ViewSettings
from actune.data.views.feeds import FreshViews
from actune.devices import tune_process
from benchmarks.conventional import torchvision_recipe
from benchmarks.few_labels.datasets import ARCHIVES, KEPT
from benchmarks.figures import Table
from benchmarks.measuring import CORES, Work, compare, isolated, peak_gigabytes, rates_in_turns, table

SIZE, SIDE, BATCH, COUNTS = (500, 375), 224, 64, (5000, 50_000)
STEPS = 20  # of which the memory is measured, over files from the whole folder


def write_files(folder: Path, numbers: range) -> None:
    """Each is one of the flowers, with its number as a row of marks so that no two are the same picture."""
    if not (archive := ARCHIVES / "flowers.zip").exists():
        sys.exit(f"Error: this needs {archive.name} in ACTUNE_TEST_DATA.")
    with zipfile.ZipFile(archive) as bundle:
        names = [name for name in bundle.namelist() if name.endswith(".jpg")][:100]
        flowers = [Image.open(bundle.open(name)).convert("RGB").resize(SIZE) for name in names]
    for number in numbers:
        (picture := flowers[number % len(flowers)]).paste("black", (0, 0, 16 * 17, 16))
        for bit in (bit for bit in range(17) if number >> bit & 1):
            picture.paste("white", (16 * bit, 0, 16 * bit + 16, 16))
        (home := folder / str(number % 2)).mkdir(parents=True, exist_ok=True)
        picture.save(home / f"{number}.jpg", quality=90)


def prepare(root: Path, count: int) -> Path:
    (out := root / f"prepared-{count}").mkdir()
    folder, data = FolderSettings(images=str(root / "files")), DataSettings(image_size=SIDE, keep_shape=True)
    prepare_folder(folder, data, None, out, CORES, cache=root / "cache", holds_out=False)
    return out


def ours(prepared: Path, views: int, blur: float) -> Work:
    tune_process(1)
    images, generator = open_images(prepared, "train"), np.random.default_rng(0)
    feed = FreshViews(images, ViewSettings(blur=blur), views, 0, torch.device("cpu"))
    return lambda: feed(generator.integers(len(images), size=BATCH), 0), views * BATCH


def torchvision(folder: Path, views: int, blur: float) -> Work:
    torch.set_num_threads(1)
    recipe = torchvision_recipe(SIDE, blur)
    loader = DataLoader(ImageFolder(folder, lambda image: [recipe(image) for _ in range(views)]), BATCH, shuffle=True)
    return partial(next, iter(loader)), views * BATCH


def peak_of_feeding(prepared: Path) -> float:
    step, _ = ours(prepared, 2, 0.5)
    for _ in range(STEPS):
        step()
    return peak_gigabytes()


def run() -> dict[str, Table]:
    KEPT.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=KEPT) as place:
        root, rates, memory = Path(place), [], []
        for start, count in zip((0, *COUNTS), COUNTS, strict=False):
            write_files(root / "files", range(start, count))
            prepared = isolated(prepare, root, count)
            stored = sum(file.stat().st_size for file in prepared.iterdir())
            memory.append([f"{count:,}", f"{isolated(peak_of_feeding, prepared):.2f}", f"{stored / 1e6:.1f}"])
        for views, blur in ((2, 0.5), (2, 0.0), (4, 0.5)):
            rate, theirs = rates_in_turns(
                partial(ours, prepared, views, blur), partial(torchvision, root / "files", views, blur)
            )
            rates.append(compare(f"{views} views a file{', blur' * bool(blur)}", rate, "torchvision's loader", theirs))
    return {
        "files": table(["Views a second from files, one core", "actune", "Peer", "Its rate", "Ratio"], rates),
        "files-memory": table(["Files", "Peak GB while it feeds views", "MB that `prepare` stores"], memory),
    }
