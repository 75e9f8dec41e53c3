"""Putting a finished job's folder in place, whole, and without the loss of anything that the user left there."""

import shutil
from contextlib import suppress
from pathlib import Path

from actune.progress import log
from actune.workflow.planning.job import Job
from actune.workflow.results.earlier import Earlier
from actune.workflow.results.manifests import read_manifest
from actune.workflow.results.superseded import drop_oldest, retire
from actune.workflow.results.workspace import Workspace

MEANT_FOR_EDITING = ("label_next.csv", "suspect_labels.csv")


def publish(workspace: Workspace, job: Job, out: Path) -> None:
    arriving = _clear_the_way(job)
    shutil.move(out, arriving)  # a copy, if the folder is linked to another disk
    _swap(workspace, job, arriving)
    workspace.hashes.follow_move(out, job.folder)
    drop_oldest(job, workspace.params.runtime.keep_superseded)


def bring_back(workspace: Workspace, job: Job, earlier: Earlier) -> bool:
    """Returns false, and changes nothing, if that result turns out to be damaged."""
    arriving = _clear_the_way(job)
    with suppress(FileNotFoundError):  # which shows as damage
        earlier.copy_to(arriving)  # a copy, so that a kill on the way loses nothing
    if damage := workspace.why_stale(job, arriving):
        log.warning("the earlier result in %s cannot be used (%s)", earlier.place, damage)
        shutil.rmtree(arriving, ignore_errors=True)
        return False
    _swap(workspace, job, arriving)
    workspace.hashes.follow_move(arriving, job.folder)
    if earlier.superseded:
        shutil.rmtree(earlier.superseded)
    drop_oldest(job, workspace.params.runtime.keep_superseded)
    return True


def _clear_the_way(job: Job) -> Path:
    """Deals with what a kill may have left. Returns the place for the new folder, beside the present one."""
    arriving = job.folder.with_name(f".{job.folder.name}.new")
    shutil.rmtree(arriving, ignore_errors=True)
    if _leaving(job).exists():
        retire(job, _leaving(job))
    job.folder.parent.mkdir(parents=True, exist_ok=True)
    return arriving


def _leaving(job: Job) -> Path:
    return job.folder.with_name(f".{job.folder.name}.old")


def _swap(workspace: Workspace, job: Job, arriving: Path) -> None:
    rescue_users_files(workspace, job.folder, arriving)
    if replaces := job.folder.exists():
        job.folder.rename(_leaving(job))
    arriving.rename(job.folder)
    if replaces:
        retire(job, _leaving(job))


def rescue_users_files(workspace: Workspace, folder: Path, successor: Path | None = None) -> None:
    written = (read_manifest(folder) or {}).get("outputs", {})
    for path in [path for path in folder.rglob("*") if path.is_file()]:
        name = path.relative_to(folder).as_posix()
        foreign = name not in (*written, "manifest.json") and not (successor and (successor / name).exists())
        if foreign or (name in MEANT_FOR_EDITING and workspace.hashes(path) != written.get(name)):
            kept = Path("rescued", name).with_stem(f"{path.stem}-{str(workspace.hashes(path))[:8]}")
            kept.parent.mkdir(parents=True, exist_ok=True)
            shutil.move(path, kept)
            advice = "" if foreign else ". To use its labels, add that to `labels` in params.yaml"
            log.warning("%s is not as actune wrote it, so it is kept as %s%s", path, kept, advice)
