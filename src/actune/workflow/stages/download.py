"""Gathers a dataset's files. A user's own images stay where they are, and are only listed."""

import json
import shutil

from actune.data.download import fetch
from actune.workflow.task import ARCHIVES, Task


def run(task: Task, files: dict[str, str], own: bool) -> None:
    if own:
        (task.out / "files.json").write_text(json.dumps(task.workspace.outside_hashes(task.job), indent=0))
        return
    fetched = [fetch(url, md5, ARCHIVES, task.workspace.params.download) for url, md5 in files.items()]
    for path in [*fetched, *task.job.outside]:
        # A copy: damage to a hard link would reach the archive from which it is to be mended.
        shutil.copyfile(path, task.out / path.name)
