"""Results that a newer one replaced. The last few of each job are kept, and come back when their settings do."""

import shutil
from pathlib import Path

from actune.progress import log
from actune.workflow.planning.job import Job
from actune.workflow.planning.places import STATE
from actune.workflow.planning.stages import STAGES
from actune.workflow.results.hashing import hash_file
from actune.workflow.results.manifests import read_manifest

SUPERSEDED = STATE / "superseded"


def kept_results(job: Job) -> list[Path]:
    """The oldest first."""
    folders = [folder for folder in (SUPERSEDED / job.folder).glob("*") if folder.name.isdecimal()]
    return sorted(folders, key=lambda folder: int(folder.name))


def retire(job: Job, old: Path) -> None:
    """Takes away `old`, a former result of the job, and keeps it if it holds anything that the new one does not."""
    if not STAGES[job.stage].keeps_superseded or _adds_nothing(old, job.folder):
        shutil.rmtree(old)
        return
    number = max((int(folder.name) for folder in kept_results(job)), default=0) + 1
    place = SUPERSEDED / job.folder / str(number)
    place.parent.mkdir(parents=True, exist_ok=True)
    shutil.move(old, place)
    log.info("the result that this one replaces is kept in %s", place)


def drop_oldest(job: Job, limit: int) -> None:
    kept = kept_results(job)
    for folder in kept[: max(0, len(kept) - limit)]:
        log.warning("deleting the superseded result %s, since runtime.keep_superseded is %d", folder, limit)
        shutil.rmtree(folder)


def _adds_nothing(old: Path, new: Path) -> bool:
    """Whether `old` is empty, or is the same result again, as after forcing a job or repairing its files."""
    files = [path.relative_to(old) for path in old.rglob("*") if path.is_file() and path.name != "manifest.json"]
    if not files:
        return True
    before, now = read_manifest(old), read_manifest(new)
    if before and now:
        return all(before[part] == now[part] for part in ("settings", "inputs", "outputs"))
    return all(hash_file(old / name) == hash_file(new / name) for name in files)
