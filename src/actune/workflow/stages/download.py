"""Gathers a dataset's files. A user's own images stay where they are, and are only listed."""

import json
import shutil

from actune.data.download import fetch
from actune.workflow.task import ARCHIVES, Task


def run(task: Task, files: dict[str, str], own: bool) -> None:
    if own:
        listing = task.workspace.hashes.of_each_image(task.job.outside[0]) | task.workspace.outside_hashes(task.job)
        with (task.out / "files.json").open("w") as stream:
            json.dump(listing, stream, indent=0)
        return
    fetched = [fetch(url, md5, ARCHIVES, task.workspace.params.download) for url, md5 in files.items()]
    for path in [*fetched, *task.job.outside]:
        # A copy: damage to a hard link would reach the archive from which it is to be mended.
        shutil.copyfile(path, task.out / path.name)
