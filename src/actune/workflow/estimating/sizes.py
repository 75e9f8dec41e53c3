"""How large a dataset is, or will be once it is prepared."""

from dataclasses import dataclass
from pathlib import Path

from actune.data.datasets.registry import DATASETS
from actune.data.folders.finding import walk_images
from actune.data.folders.pictures import side_that_loses_nothing
from actune.data.imageset import LARGEST_DEFAULT_SIDE, open_splits
from actune.data.settings import FolderSettings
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


def sizes_of(prepare: Job, is_current: bool) -> Sizes | None:
    """None for a plug-in's dataset that has yet to be read. A user's images count as labelled until they are read."""
    if is_current:
        splits = open_splits(prepare.folder)
        train = splits["train"]
        return Sizes(
            len(train),
            len(train.labelled),
            len(splits["val"]),
            len(splits["test"]),
            len(train.classes),
            train.images.shape[1],
        )
    data, source = prepare.settings["data"], prepare.settings["source"]
    if isinstance(source, FolderSettings):
        folder = Path(source.images).expanduser()
        files = [folder / name for name in walk_images(folder)]
        test = round(len(files) * source.test_share)
        side = side_that_loses_nothing(files[:: max(1, len(files) // MEASURED)], LARGEST_DEFAULT_SIDE)
        count, classes = len(files) - test, UNKNOWN_CLASSES
    elif published := DATASETS[prepare.dataset].sizes:
        count, test, classes, side = published
    else:
        return None
    val = data.val_size if isinstance(data.val_size, int) else round(data.val_size * count)
    count = max(0, min(count - val, data.train_size or count))
    return Sizes(count, count, val, min(test, data.test_size or test), classes, data.image_size or side)
