"""Splits a dataset and decodes it into memory-mapped arrays."""

from actune.data.datasets.catalogue import choose_splits, write_dataset
from actune.data.datasets.registry import DATASETS
from actune.data.folders.prepare import prepare_folder
from actune.data.imageset import open_splits
from actune.data.settings import DataSettings, FolderSettings
from actune.evaluation.rows import Row
from actune.progress import log
from actune.workflow.execution.task import Task
from actune.workflow.planning.places import page_table
from actune.workflow.results.listing import read_listing
from actune.workflow.results.scores import save_scores


def run(task: Task, data: DataSettings, source: str | FolderSettings) -> None:
    if isinstance(source, FolderSettings):
        assert task.job.saved_splits is not None
        _, *tables = task.inputs["download"].outside
        files, page = read_listing(task.input("download"), tables), page_table(task.job.dataset)
        prepare_folder(
            source,
            data,
            task.job.saved_splits,
            task.out,
            task.threads,
            files,
            task.cache_file(),
            task.code,
            page if page in tables else None,
        )
    else:
        catalogue = DATASETS[task.job.dataset].load()(task.input("download"))
        chosen = choose_splits(catalogue.splits, data)
        write_dataset(catalogue, chosen, data.image_size or catalogue.side, task.out, task.threads)

    splits = open_splits(task.out)
    counts = {f"{name}_images": len(split) for name, split in splits.items()}
    counts |= {"labelled_train_images": len(splits["train"].labelled), "classes": len(splits["train"].classes)}
    log.info(", ".join(f"{count} {name.replace('_', ' ')}" for name, count in counts.items()))
    save_scores([Row("data", name, count) for name, count in counts.items()], task.out)
