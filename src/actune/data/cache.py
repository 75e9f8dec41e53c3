"""The pair cache: fixed views of every training image, one uint8 file (N, views, H, W, 3) per round."""

import json
import math
import shutil
from pathlib import Path

import numpy as np

from actune.data.feeds import FreshViews
from actune.data.imageset import chunks, create_array
from actune.errors import ActuneError, check_format
from actune.progress import progress

FORMAT = 1


def write_cache(fresh: FreshViews, rounds: int, out: Path) -> None:
    """Round r holds the views that `fresh` gives in epoch r."""
    count, side = len(fresh.images), fresh.recipe.size or fresh.images.shape[1]
    shape = (count, fresh.views, side, side, 3)
    needed, free = rounds * math.prod(shape), shutil.disk_usage(out).free
    if needed > free:
        raise ActuneError(
            f"The pair cache needs {needed / 1e9:,.1f} GB and the disk has {free / 1e9:,.1f} GB free. "
            "Lower cache.rounds or cache.views."
        )
    with progress("views", rounds * count) as advance:
        for number in range(rounds):
            stored = create_array(out / f"round-{number}.npy", shape)
            for indices in chunks(np.arange(count), side):
                stored[indices] = fresh(indices, number).mul(255).round().byte().permute(1, 0, 3, 4, 2).cpu().numpy()
                advance(len(indices))
            stored.flush()
    (out / "cache.json").write_text(json.dumps({"format": FORMAT}))


def open_cache(folder: Path) -> list[np.ndarray]:
    check_format(json.loads((folder / "cache.json").read_text())["format"], FORMAT, folder)
    rounds = len(list(folder.glob("round-*.npy")))
    return [np.load(folder / f"round-{number}.npy", mmap_mode="r") for number in range(rounds)]
