"""Renders the augmentation-pair cache."""

from actune.data.cache import write_cache
from actune.data.feeds import FreshViews
from actune.data.imageset import open_images
from actune.data.settings import CacheSettings, ViewSettings
from actune.workflow.task import Task


def run(task: Task, views: ViewSettings, cache: CacheSettings, seed: int) -> None:
    images = open_images(task.input("images"), "train")
    write_cache(FreshViews(images, views, cache.views, seed, task.start_torch()), cache.rounds, task.out)
