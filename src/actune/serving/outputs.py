"""`actune predict` and `actune embed`: from files to a table that appears only once it is whole."""

import csv
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from actune.atomic import replacing
from actune.data.decode import UnreadableImage
from actune.data.folders.tables.cells import as_text
from actune.errors import ActuneError
from actune.models.decisions import as_labels, confidence
from actune.models.model import Model
from actune.progress import console, printable, progress
from actune.serving.inference import NOVEL_ABOVE, Batches, listed_images, load_for_use, run_in_batches


def write_outputs(model: Path, paths: list[Path], out: Path, classify: bool, details: bool = False) -> tuple[int, int]:
    """Returns the counts of files that were written and that could not be read."""
    suffixes = (".csv",) if classify else (".csv", ".npz")
    if out.suffix.lower() not in suffixes:
        raise ActuneError(f"--out should end in {' or '.join(suffixes)}, not be {out}.")
    network = load_for_use(model)
    if classify and not network.classes:
        raise ActuneError(f"{model} is an encoder without classes, so it cannot predict. Use `actune embed`.")
    if details and network.novelty is None:
        console.print(
            "This model does not measure novelty, so `novel` and `novelty` stay empty.",
            style="yellow",
        )
    files, unreadable = listed_images(paths), []
    if out.exists() and any(file.name == out.name and file.resolve() == out.resolve() for file in files):
        raise ActuneError(f"--out would replace {out}, which is one of the images. Choose another name.")

    def report(error: UnreadableImage) -> None:
        unreadable.append(error.reason)
        console.print(printable(str(error)), style="yellow")

    def batches() -> Batches:
        with progress("images", len(files)) as advance:
            for names, outputs in run_in_batches(network, files, report):
                yield list(map(str, names)), outputs
                advance(len(names))
        if len(unreadable) == len(files):
            raise ActuneError(f"No file could be read, so {out} was not written.")

    with replacing(out) as draft:
        if classify:
            further = ["novel", *(f"p({name})" for name in network.classes), "novelty"] if details else []
            _write_csv(draft, ["label", "probability", *further], _predictions(batches(), network, details))
        elif out.suffix.lower() == ".csv":
            rows = (
                [name, *row]
                for names, outputs in batches()
                for name, row in zip(names, outputs.features.astype(str), strict=True)
            )
            _write_csv(draft, [f"f{number}" for number in range(network.width)], rows)
        else:
            _write_npz(draft, batches(), network.width)
    return len(files) - len(unreadable), len(unreadable)


def _predictions(batches: Batches, network: Model, details: bool) -> Iterator[list[str]]:
    for names, outputs in batches:
        labels = as_labels(outputs.probabilities, network.thresholds, network.classes)
        for name, label, row, novelty in zip(names, labels, outputs.probabilities, outputs.novelty, strict=True):
            cells = [name, as_text(label), f"{confidence(row, network.thresholds):.6f}"]
            if details:
                cells.append(str(novelty[0] > NOVEL_ABOVE).lower() if len(novelty) else "")
                cells += [f"{probability:.6f}" for probability in row]
                cells.append(f"{novelty[0]:.6f}" if len(novelty) else "")
            yield cells


def _write_csv(path: Path, columns: list[str], rows: Iterable[list[str]]) -> None:
    with path.open("w", encoding="utf-8", errors="surrogateescape", newline="") as stream:
        writer = csv.writer(stream)
        writer.writerow(["path", *columns])
        writer.writerows([as_text(name), *values] for name, *values in rows)


def _write_npz(path: Path, batches: Batches, width: int) -> None:
    paths: list[str] = []
    with tempfile.TemporaryFile(dir=path.parent) as spool, path.open("wb") as stream:
        for names, outputs in batches:
            paths += names
            spool.write(outputs.features.tobytes())
        spool.flush()
        np.savez(stream, paths=np.array(paths), features=np.memmap(spool, np.float32, "r", shape=(len(paths), width)))
