"""Where a job works until it is done. Both engines may delete outputs before they run, so it is where neither looks."""

import json
import math
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from actune.atomic import write_text
from actune.errors import check_format
from actune.progress import log
from actune.workflow.planning.job import Job
from actune.workflow.planning.places import STATE
from actune.workflow.results.comparing import beyond_code, differences
from actune.workflow.results.hashing import digest
from actune.workflow.results.manifests import FORMAT, Identity
from actune.workflow.results.settings_history import before_all_changes

SCRATCH = STATE / "scratch"


def scratch_folder(job: Job, identity: Identity) -> Path:
    """That of an earlier attempt at the same result, or else a new one."""
    begun = dict(attempts(job))
    for folder, stored in begun.items():
        if not differences(stored, identity, job):
            return folder
    for folder, stored in begun.items():
        if (folder / "checkpoint.pt").exists() and not beyond_code(stored, identity, job):
            log.warning("training starts anew, since its code was edited; `actune accept` would resume %s", folder)
    old = _folder_of_release_1(job, identity)
    return old if old and old.exists() and old not in begun else SCRATCH / job.folder / digest(identity)[:16]


def attempts(job: Job) -> Iterator[tuple[Path, Identity]]:
    """In the order in which they began, so that `actune accept` resumes the one from before the edit."""
    files = (SCRATCH / job.folder).glob("*/identity.json")
    for file in sorted(files, key=lambda file: _began(file.parent)):
        with suppress(OSError, json.JSONDecodeError):
            stored = json.loads(file.read_text())
            check_format(stored.pop("format"), FORMAT, file)
            yield file.parent, stored


def _began(folder: Path) -> float:
    key = folder / "record"  # written once, when the attempt's MLflow run begins
    return key.stat().st_mtime if key.exists() else math.inf


def note_identity(folder: Path, identity: Identity) -> None:
    write_text(folder / "identity.json", json.dumps({"format": FORMAT, **identity}))


def _folder_of_release_1(job: Job, identity: Identity) -> Path | None:
    """Release 1 stored no identity beside a checkpoint. It named the folder by a digest that includes its code."""
    hashes = json.loads(Path(__file__).with_name("release_1.json").read_text())
    if job.stage not in hashes["stages"] or set(identity["declared_versions"].values()) != {1}:
        return None
    code = hashes["stages"][job.stage] | hashes["methods"].get(job.settings.get("method"), {})
    old = {"settings": before_all_changes(identity["settings"], job), "inputs": identity["inputs"], "code": code}
    return SCRATCH / job.folder / digest(old)[:16]
