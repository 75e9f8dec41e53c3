"""A model over any number of files, a batch at a time, through the decoder that training used."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import Path

import numpy as np
import torch

from actune.data.decode import UnreadableImage, read_square
from actune.data.folders.finding import PassOver, can_list, find_images
from actune.evaluation.features import apply_frozen
from actune.models.network import Model

BATCH = 64
Batches = Iterator[tuple[list[str], np.ndarray]]  # paths, and a row of outputs for each


def expand(path: Path, pass_over: PassOver) -> Iterable[Path]:
    if not can_list(path):
        return [path]
    return (path / name for name in find_images(path, lambda name, reason: pass_over(str(path / name), reason)))


def run_on_files(
    network: Model, files: Iterable[Path], classify: bool, on_unreadable: Callable[[UnreadableImage], None]
) -> Batches:
    """Class probabilities if `classify`, and otherwise features."""

    def read(path: Path) -> np.ndarray | UnreadableImage:
        try:
            return read_square(path, network.input_size, window=network.window)
        except UnreadableImage as error:
            return error

    files = iter(files)
    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        while batch := list(islice(files, BATCH)):
            paths, images = [], []
            for path, outcome in zip(batch, pool.map(read, batch), strict=True):
                if isinstance(outcome, UnreadableImage):
                    on_unreadable(outcome)
                else:
                    paths.append(str(path))
                    images.append(outcome)
            if paths:
                outputs = apply_frozen(network, np.stack(images), then=network.fc if classify else torch.nn.Identity())
                yield paths, (outputs.softmax(1) if classify else outputs).cpu().numpy()
