"""Lists a dataset's images in a catalogue, with their splits, and decodes them into arrays if a job needs those."""

from actune.data.catalogue import open_catalogue
from actune.data.datasets.published import choose_splits, write_dataset
from actune.data.datasets.registry import DATASETS
from actune.data.folders.pictures import CACHE_SUFFIX
from actune.data.folders.prepare import prepare_folder
from actune.data.imageset import ASIDE, SPLITS, UNLABELLED
from actune.data.settings import DataSettings, FolderSettings
from actune.papers.evaluation.rows import Row
from actune.progress import log
from actune.workflow.execution.task import Task
from actune.workflow.planning.places import page_table
from actune.workflow.results.listing import read_listing
from actune.workflow.results.scores import save_scores


def run(
    task: Task, data: DataSettings, source: str | FolderSettings, arrays: bool = True, holds_out: bool = True
) -> None:
    if isinstance(source, FolderSettings):
        _, *tables = task.inputs["download"].outside
        page = page_table(task.job.dataset)
        prepare_folder(
            source,
            data,
            task.job.saved_splits,
            task.out,
            task.threads,
            files=read_listing(task.input("download"), tables),
            cache=task.cache_file(CACHE_SUFFIX),
            code=task.code,
            page=page if page in tables else None,
            earlier=task.earlier,
            arrays=arrays,
            holds_out=holds_out,
        )
    else:
        published = DATASETS[task.job.dataset].load()(task.input("download"))
        chosen = choose_splits(published.splits, data)
        write_dataset(published, chosen, data.image_size or published.side, task.out, task.threads, data.keep_shape)

    catalogue = open_catalogue(task.out)
    splits = [*SPLITS, ASIDE] if len(catalogue.rows(ASIDE)) else SPLITS
    counts = {f"{name}_images": len(catalogue.rows(name)) for name in splits}
    counts["labelled_train_images"] = int((catalogue.labels[catalogue.rows("train")] != UNLABELLED).sum())
    counts["classes"] = len(catalogue.classes)
    log.info(", ".join(f"{count} {name.replace('_', ' ')}" for name, count in counts.items() if count))
    save_scores([Row("data", name, count) for name, count in counts.items()], task.out)
