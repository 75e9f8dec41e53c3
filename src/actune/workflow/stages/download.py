"""Gathers a dataset's files. A user's own images stay where they are, and are only listed."""

import shutil

from actune.data.download import fetch_or_stand_in
from actune.workflow.execution.task import Task
from actune.workflow.planning.places import ARCHIVES
from actune.workflow.results.listing import write_listing


def run(task: Task, files: dict[str, str], own: bool) -> None:
    if own:
        images, *tables = task.job.outside
        write_listing(images, tables, task.out, task.earlier)
        return
    fetched = [fetch_or_stand_in(url, md5, ARCHIVES, task.download) for url, md5 in files.items()]
    for path in [*fetched, *task.job.outside]:
        # A copy: damage to a hard link would reach the archive from which it is to be repaired.
        shutil.copyfile(path, task.out / path.name)
