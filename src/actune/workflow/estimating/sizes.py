"""How large a dataset is, or will be once it is prepared."""

from dataclasses import dataclass
from pathlib import Path

from actune.data.datasets.registry import DATASETS, LABELLED
from actune.data.folders.finding import walk_images
from actune.data.settings import FolderSettings
from actune.papers.losses.registry import METHODS
from actune.workflow.planning.job import Job

UNKNOWN_CLASSES = 10
MEASURED = 100  # of a user's images, for their size


@dataclass(frozen=True)
class Sizes:
    train: int
    labelled: int  # of those
    val: int
    test: int
    classes: int
    side: int

    @property
    def images(self) -> int:
        return self.train + self.val + self.test


def prepare_job(jobs: dict[str, Job], job: Job) -> Job:
    """Finds the one whose images that job reads."""
    sources = [jobs[source.job] for source in job.inputs.values()]
    return job if job.stage == "prepare" else prepare_job(jobs, max(sources, key=lambda each: each.stage == "prepare"))


def training_images(job: Job, sizes: Sizes) -> int:
    """Counts those in an epoch of a `pretrain` or `finetune` job."""
    if pretrain := job.settings.get("pretrain"):
        return int(pretrain.source_size or sizes.train) if METHODS[job.settings["method"]].trains else 0
    return int(min(sizes.labelled, (job.settings["finetune"].labels_per_class or sizes.labelled) * sizes.classes))


def count_images(prepare: Job) -> int:
    """Counts a user's files, or a public dataset's images, without reading any."""
    if isinstance(source := prepare.settings["source"], FolderSettings):
        return sum(1 for _ in walk_images(Path(source.images).expanduser()))
    return sizes.images if (sizes := sizes_of(prepare, is_current=False)) else 0


def sizes_of(prepare: Job, is_current: bool) -> Sizes | None:
    """Gives None for a plug-in's dataset that is not read yet. Until then, a user's images count as labelled."""
    # These take long to import, and Snakemake needs only `count_images`.
    from actune.data.catalogue import open_catalogue
    from actune.data.folders.pictures import side_that_loses_nothing
    from actune.data.imageset import LARGEST_DEFAULT_SIDE, SPLITS

    if is_current:
        catalogue = open_catalogue(prepare.folder)
        train, val, test = (len(catalogue.rows(split)) for split in SPLITS)
        labelled = len(catalogue.only(catalogue.rows("train")).labelled)
        return Sizes(train, labelled, val, test, len(catalogue.classes), catalogue.about.side)
    data, source = prepare.settings["data"], prepare.settings["source"]
    if isinstance(source, FolderSettings):
        folder = Path(source.images).expanduser()
        files = [folder / name for name in walk_images(folder)]
        test = round(len(files) * source.test_share)
        side = side_that_loses_nothing(files[:: max(1, len(files) // MEASURED)], LARGEST_DEFAULT_SIDE)
        count, classes, labelled = len(files) - test, UNKNOWN_CLASSES, len(files)
    elif published := DATASETS[prepare.dataset].sizes:
        count, test, classes, side = published
        labelled = LABELLED.get(prepare.dataset, count)
    else:
        return None
    val = data.val_size if isinstance(data.val_size, int) else round(data.val_size * count)
    count = max(0, min(count - val, data.train_size or count))
    return Sizes(count, min(count, labelled), val, min(test, data.test_size or test), classes, data.image_size or side)
