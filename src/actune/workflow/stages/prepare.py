"""Splits a dataset and decodes it into memory-mapped arrays."""

import importlib
from pathlib import Path

from actune.data.folder import prepare_folder
from actune.data.imageset import SPLITS, open_split
from actune.data.prepare import choose_splits, write_dataset
from actune.data.settings import DataSettings, FolderSettings
from actune.evaluation.rows import Row
from actune.progress import log
from actune.workflow.task import Task


def run(task: Task, data: DataSettings, source: str | FolderSettings) -> None:
    if isinstance(source, FolderSettings):
        prepare_folder(source, data, Path("data/splits", f"{task.job.cell}.json"), task.out, task.threads)
    else:
        catalogue = importlib.import_module(f"actune.data.datasets.{source}").read(task.input("download"))
        splits = choose_splits(catalogue.splits, data)
        write_dataset(catalogue, splits, data.image_size or catalogue.side, task.out, task.threads)

    train = open_split(task.out, "train")
    counts = {f"{split}_images": len(open_split(task.out, split)) for split in SPLITS}
    counts |= {"labelled_train_images": len(train.labelled), "classes": len(train.classes)}
    log.info(", ".join(f"{count} {name.replace('_', ' ')}" for name, count in counts.items()))
    task.save_scores([Row("data", name, count) for name, count in counts.items()])
