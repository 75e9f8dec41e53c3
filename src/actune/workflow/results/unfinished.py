"""Where a job works until it is done. Both engines may delete outputs before they run, so it is where neither looks."""

import json
import math
from contextlib import suppress
from pathlib import Path

from actune.atomic import write_text
from actune.errors import check_format
from actune.migrations.workspaces import code_of_release_1
from actune.progress import log
from actune.workflow.planning.job import Job
from actune.workflow.planning.places import STATE
from actune.workflow.results.comparing import beyond_code, differences
from actune.workflow.results.hashing import digest
from actune.workflow.results.manifests import FORMAT, Identity
from actune.workflow.results.settings_history import before_all_changes

SCRATCH = STATE / "scratch"
CHECKPOINT = "checkpoint.pt"


def scratch_folder(job: Job, identity: Identity) -> Path:
    """That of an earlier attempt at the same result, or else a new one."""
    attempts = _attempts(job, identity)
    if same := [folder for folder, stored in attempts.items() if not differences(stored, identity, job)]:
        return min(same, key=_began)  # after `actune accept`, the one from before the edit
    new = SCRATCH / job.folder / digest(identity)[:16]
    if earlier := before_the_edit(job, identity):
        log.warning("training starts anew, since its code was edited; `actune accept` would resume %s", earlier)
    for checkpoint in (SCRATCH / job.folder).glob(f"*/{CHECKPOINT}"):
        if checkpoint.parent not in attempts:
            log.warning(
                "%s was trained with other settings or other code, so it is not resumed. If it is this job's, "
                "stop, and move it into %s",
                checkpoint,
                new,
            )
    return new


def before_the_edit(job: Job, identity: Identity) -> Path | None:
    """The latest training that differs from this job in its code alone."""
    checkpoints = [
        folder / CHECKPOINT
        for folder, stored in _attempts(job, identity).items()
        if (folder / CHECKPOINT).exists()
        and differences(stored, identity, job)
        and not beyond_code(stored, identity, job)
    ]
    return max(checkpoints, key=lambda file: file.stat().st_mtime).parent if checkpoints else None


def recognise_release_1(job: Job, identity: Identity) -> None:
    """Gives its unfinished training today's identity, so that later edits to the code show."""
    old = _folder_of_release_1(job, identity)
    if old and old.exists() and not (old / "identity.json").exists():
        with suppress(OSError):  # a read-only workspace
            note_identity(old, identity)


def has_unfinished_work(job: Job) -> bool:
    return any((SCRATCH / job.folder).glob("*"))


def _attempts(job: Job, identity: Identity) -> dict[Path, Identity]:
    recognise_release_1(job, identity)
    attempts = {}
    for file in (SCRATCH / job.folder).glob("*/identity.json"):
        with suppress(OSError, json.JSONDecodeError):
            stored = json.loads(file.read_text())
            check_format(stored.pop("format"), FORMAT, file)
            attempts[file.parent] = stored
    return attempts


def _began(folder: Path) -> float:
    key = folder / "record"  # written once, when the attempt's MLflow run begins
    return key.stat().st_mtime if key.exists() else math.inf


def note_identity(folder: Path, identity: Identity) -> None:
    write_text(folder / "identity.json", json.dumps({"format": FORMAT, **identity}))


def _folder_of_release_1(job: Job, identity: Identity) -> Path | None:
    """Release 1 stored no identity beside a checkpoint. It named the folder by a digest that includes its code."""
    code = code_of_release_1(job.stage, job.settings.get("method"))
    if not code or set(identity["declared_versions"].values()) != {1}:
        return None
    old = {"settings": before_all_changes(identity["settings"], job), "inputs": identity["inputs"], "code": code}
    return SCRATCH / job.folder / digest(old)[:16]
