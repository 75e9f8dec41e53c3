"""Putting a finished job's folder in place, whole, and without the loss of anything that the user left there."""

import shutil
from pathlib import Path

from actune.progress import log
from actune.workflow.plan import Job
from actune.workflow.workspace import Workspace

MEANT_FOR_EDITING = "label_next.csv"


def publish(workspace: Workspace, job: Job, out: Path) -> None:
    folder = job.folder
    _rescue_users_files(workspace, job, out)
    arriving, leaving = folder.with_name(f".{folder.name}.new"), folder.with_name(f".{folder.name}.old")
    for leftover in (arriving, leaving):
        shutil.rmtree(leftover, ignore_errors=True)
    folder.parent.mkdir(parents=True, exist_ok=True)
    shutil.move(out, arriving)  # a copy, if the folder is linked to another disk
    if folder.exists():
        folder.rename(leaving)
    arriving.rename(folder)
    shutil.rmtree(leaving, ignore_errors=True)


def _rescue_users_files(workspace: Workspace, job: Job, out: Path) -> None:
    written = (workspace.manifest(job) or {}).get("outputs", {})
    for path in [path for path in job.folder.rglob("*") if path.is_file()]:
        name = path.relative_to(job.folder).as_posix()
        foreign = name not in written and not (out / name).exists()
        if foreign or (name == MEANT_FOR_EDITING and workspace.hashes(path) != written.get(name)):
            kept = Path("rescued", name).with_stem(f"{path.stem}-{str(workspace.hashes(path))[:8]}")
            kept.parent.mkdir(parents=True, exist_ok=True)
            shutil.move(path, kept)
            log.warning("%s is not as actune wrote it, so it is kept as %s", path, kept)
