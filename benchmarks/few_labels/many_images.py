"""From `init` to the report on many small images, with a cheap backbone: time, memory and disk."""

import tempfile
from pathlib import Path

import numpy as np
from PIL import Image
from ruamel.yaml import YAML

from benchmarks.few_labels.datasets import KEPT
from benchmarks.few_labels.timing import FIRST_LABELS, SNAKEMAKE, write_labels
from benchmarks.figures import Table
from benchmarks.measuring import Cost, cost_of, table

COUNTS, SIDE, CLASSES = (10_000, 100_000), 32, 3
BACKBONE = "timm/mobilenetv3_small_100.lamb_in1k"


def lay_out(count: int, root: Path) -> None:
    """Writes distinct images of noise, whose class is their tint."""
    (root / "photos").mkdir()
    generator = np.random.default_rng(0)
    for number in range(count):
        pixels = generator.integers(0, 200, (SIDE, SIDE, 3), np.uint8)
        pixels[..., number % CLASSES] += 40
        Image.fromarray(pixels).save(root / f"photos/{number}.jpg")
    write_labels([(f"{number}.jpg", str(number % CLASSES)) for number in range(FIRST_LABELS)], root)


def make_workspace(root: Path) -> Cost:
    init = cost_of(f"actune init work --images photos --labels labels.csv --backbone {BACKBONE}".split(), root)
    params = YAML().load(root / "work/params.yaml")
    params["adapt"]["images"]["backbones"] = [{"name": BACKBONE, "size": SIDE}]
    YAML().dump(params, root / "work/params.yaml")
    return init


def measure(count: int) -> list[str]:
    with tempfile.TemporaryDirectory(dir=KEPT) as folder:
        lay_out(count, root := Path(folder))
        init = make_workspace(root)
        first = cost_of(SNAKEMAKE.split(), root / "work")
        sizes = {(each := path.stat()).st_ino: each.st_size for path in (root / "work").rglob("*")}
    seconds, gigabytes = init.seconds + first.seconds, max(init.gigabytes, first.gigabytes)
    return [f"{count:,}", f"{seconds:.0f}", f"{gigabytes:.1f}", f"{sum(sizes.values()) / count / 1e3:.1f}"]


def run() -> Table:
    KEPT.mkdir(parents=True, exist_ok=True)
    return table(["Images", "Seconds", "Peak GB", "kB an image in the workspace"], list(map(measure, COUNTS)))
