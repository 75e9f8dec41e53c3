"""Gathers a dataset's files. A user's own images stay where they are, and are only listed."""

import shutil

from actune.data.download import fetch
from actune.data.spill import dump_json
from actune.workflow.task import ARCHIVES, Task


def run(task: Task, files: dict[str, str], own: bool) -> None:
    if own:
        listing = task.workspace.hashes.of_each_image(task.job.outside[0])
        for name, content in task.workspace.outside_hashes(task.job).items():
            listing[name] = content
        with (task.out / "files.json").open("w") as stream:
            dump_json(listing, stream)
        return
    fetched = [fetch(url, md5, ARCHIVES, task.workspace.params.download) for url, md5 in files.items()]
    for path in [*fetched, *task.job.outside]:
        # A copy: damage to a hard link would reach the archive from which it is to be mended.
        shutil.copyfile(path, task.out / path.name)
