"""CIFAR-10 for the benchmarks that train: prepared once, by the core library alone."""

import shutil
import tarfile
import tempfile
from pathlib import Path

from actune.data.datasets.published import choose_splits, write_dataset
from actune.data.datasets.readers import cifar10
from actune.data.datasets.registry import DATASETS
from actune.data.download import fetch_or_stand_in
from actune.data.folders.prepare import prepare_folder
from actune.data.imageset import ImageSet
from actune.data.settings import DataSettings, DownloadSettings, FolderSettings
from actune.models.model import Model
from actune.papers.training.monitors import knn_top1
from benchmarks.measuring import CORES

HELP = "a folder with train/ and test/, or a tar archive of one; without it, CIFAR-10 is downloaded"


def prepare(source: Path | None, settings: DataSettings, out: Path) -> Path:
    if (out / "dataset.json").exists():
        return out
    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=out.parent) as temporary:
        (draft := Path(temporary, "dataset")).mkdir()
        if source is None:
            [(url, (md5, _))] = DATASETS["cifar10"].files.items()
            published = cifar10(fetch_or_stand_in(url, md5, Path("data/archives"), DownloadSettings()).parent)
            write_dataset(published, choose_splits(published.splits, settings), 32, draft, CORES)
        else:
            if source.is_file():
                with tarfile.open(source) as archive:
                    archive.extractall(source := Path(temporary, "images"), filter="data")
            prepare_folder(FolderSettings(images=str(source)), settings, Path(temporary, "splits.json"), draft, CORES)
        shutil.move(draft, out)
    return out


def knn_score(network: Model, train: ImageSet, queries: ImageSet) -> float:
    return knn_top1(network, train, train.labelled, queries, queries.labelled)
