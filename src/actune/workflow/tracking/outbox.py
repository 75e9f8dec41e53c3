"""What MLflow should know of a job. A record waits on disk until it has been delivered, so no job needs a server."""

import json
import os
import re
import shutil
import subprocess
import time
import uuid
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from statistics import fmean
from typing import Any, ClassVar

from filelock import FileLock, Timeout

from actune.atomic import link, link_all, sha256_of, write_text
from actune.errors import check_format
from actune.papers.evaluation.rows import Row
from actune.progress import log
from actune.workflow.planning.flat import Flat, flatten
from actune.workflow.planning.job import Job
from actune.workflow.planning.places import HOME, STATE, from_home
from actune.workflow.planning.sweeps import SCORING
from actune.workflow.results.manifests import Identity, Manifest
from actune.workflow.results.workspace import Workspace, job_lock

FORMAT = 1
OUTBOX = HOME / STATE / "outbox"
LOGGED_WEIGHTS = HOME / STATE / "cache" / "logged"
MOST_LINKS = 40  # a tag holds 8,000 characters; cells.csv lists every run behind the tables
PAUSE_PER_SECOND_LOST = 20  # so a server that hangs takes a twentieth of a job's time at most


class Record:
    """`content` is the run as it should be; `address` is where MLflow keeps it, as far as is known."""

    next_attempt: ClassVar[float] = 0

    def __init__(self, key: str, content: dict[str, Any]) -> None:
        self.folder, self.content = OUTBOX / key, content
        self.address: dict[str, str | None] = {"record": key, "run_id": None, "experiment_id": None}
        self.warned = False

    def log_history(self, history: list[dict[str, float]]) -> None:
        epochs = self.content["epochs"]
        epochs += [{"time": _now(), "values": row} for row in history[len(epochs) :]]
        self.save()
        self.deliver()

    def log_results(self, rows: list[Row], artifacts: list[Path], model: Path | None, device: str) -> None:
        draws = defaultdict(list)
        for row in rows:
            shots = f"{row.shots}_shots" if row.shots and row.protocol != "finetune" else ""
            draws["/".join(filter(None, [row.protocol or "encoder", shots, row.metric]))].append(row.value)
        (self.folder / "artifacts").mkdir(exist_ok=True)
        for path in artifacts:  # copies, since the job may be run again before they are delivered
            shutil.copyfile(path, self.folder / "artifacts" / path.name)
        if model:
            for file in [*model.glob("*.safetensors"), *model.glob("*.zip")]:
                if file.stem != "model":
                    _share_with_earlier_records(file)
            link_all(model, self.folder / "model")
        self.content["scores"] = {name: fmean(values) for name, values in draws.items()}
        self.content["tags"]["device"] = device

    def end(self, status: str) -> None:
        self.content |= {"status": status, "ended": _now()}
        self.save()

    def save(self) -> None:
        write_text(self.folder / "record.json", json.dumps(self.content))

    def deliver(self) -> bool:
        from actune.workflow.tracking.client import is_refusal, send  # MLflow stays off the path that has nothing to do

        if (started := time.monotonic()) < Record.next_attempt:
            return False
        try:
            send(self.content, self.folder, self.address)
        except Exception as error:  # its stores raise the errors of requests, SQLAlchemy, boto and more
            if not is_refusal(error):  # which concerns this record alone
                Record.next_attempt = time.monotonic() + PAUSE_PER_SECOND_LOST * (time.monotonic() - started)
            if not self.warned:
                log.warning("MLflow failed, so its records wait in %s for a later command: %.300s", OUTBOX, error)
            self.warned = True
            return False
        return True

    def discard(self) -> None:
        (self.folder / "record.json").unlink()
        shutil.rmtree(self.folder)


@contextmanager
def recording(workspace: Workspace, job: Job, identity: Identity, scratch: Path) -> Iterator[Record]:
    """The record whose key lies in `scratch`, beside the checkpoint, or else a new one. Needs the job's lock."""
    if not (scratch / "record").exists():
        write_text(scratch / "record", uuid.uuid4().hex)
    key = (scratch / "record").read_text()
    _deliver_those_of(job, but=key)
    tags = {axis: str(value) for axis, value in vars(job.cell).items() if value is not None} if job.cell else {}
    upstream = {
        role: {"job": source.job, **address}
        for role, source in list(job.inputs.items())[-MOST_LINKS:]
        if (address := (workspace.manifest(workspace.jobs[source.job]) or {}).get("mlflow"))
    }
    content = _about(workspace, job, workspace.manifest(job)) | {
        "status": "RUNNING",
        "params": _upstream_settings(workspace, job) | identity["settings"],
        "tags": tags | {"stage": job.stage, "host": os.uname().nodename} | _git_tags(),
        "upstream": upstream,
        "epochs": [],
        "scores": {},
    }
    record = Record(key, content)
    record.save()
    record.deliver()
    try:
        yield record
    except BaseException as error:
        with suppress(OSError):  # the disk may be full
            record.end("FAILED" if isinstance(error, Exception) else "KILLED")
            if record.address["run_id"] and record.deliver():
                record.discard()
        raise


def record_return(workspace: Workspace, job: Job, replaced: Manifest | None) -> None:
    """Tells MLflow that the job's folder holds an earlier run's result again. Needs the job's lock."""
    if (key := _key_in(workspace.manifest(job))) and key != _key_in(replaced):
        Record(uuid.uuid4().hex, _about(workspace, job, replaced) | {"status": "RETURNED", "returned": key}).save()
        _deliver_those_of(job)


def _about(workspace: Workspace, job: Job, replaced: Manifest | None) -> dict[str, Any]:
    return {
        "format": FORMAT,
        "for_server": _uses_server(),
        "experiment": workspace.params.name,
        "name": job.name,
        "folder": str(from_home(job.folder)),
        "replaces": _key_in(replaced),
        "started": _now(),
    }


def _key_in(manifest: Manifest | None) -> str | None:
    return manifest["mlflow"].get("record") if manifest else None


def _git_tags() -> dict[str, str]:
    """Names the workspace's commit, if it has one, and says whether tracked files differ from it."""
    if not shutil.which("git"):
        return {}
    command = ["git", "--no-optional-locks", "status", "--porcelain=v2", "--branch", "--untracked-files=no"]
    status = subprocess.run(command, capture_output=True, text=True).stdout
    if not (commit := re.match(r"# branch\.oid (\w+)", status)):
        return {}
    is_dirty = any(not line.startswith("#") for line in status.splitlines())
    return {"mlflow.source.git.commit": commit[1], "mlflow.source.git.dirty": str(is_dirty).lower()}


def _deliver_those_of(job: Job, but: str = "") -> None:
    for record in waiting():
        if record.content["folder"] == str(from_home(job.folder)) and record.folder.name != but:
            _deliver_left_over(record)


def _share_with_earlier_records(file: Path) -> None:
    """Joins files of equal content, such as the code, or weights whose links DVC has replaced by copies."""
    logged = LOGGED_WEIGHTS / sha256_of(file)
    if logged.exists() and (logged.samefile(file) or sha256_of(logged) == logged.name):
        link(logged, file)
    else:
        link(file, logged)


def _upstream_settings(workspace: Workspace, job: Job) -> Flat:
    """For a job that scores, so that MLflow can plot its score against them. The nearest job's value wins."""
    settings: Flat = {}
    pending = [job] if job.stage in (*SCORING, "student", "export") else []
    for each in pending:
        settings = flatten(each.settings) | settings
        pending += [
            workspace.jobs[source.job] for source in each.inputs.values() if not source.job.startswith("download/")
        ]
    return settings


def waiting() -> list[Record]:
    """The oldest first, so that a run arrives before those that link to it."""
    records = []
    for path in OUTBOX.glob("*/record.json"):
        with suppress(FileNotFoundError, json.JSONDecodeError):  # just delivered, or cut short by a power failure
            content = json.loads(path.read_text())
            check_format(content["format"], FORMAT, path)
            records.append(Record(path.parent.name, content))
    return sorted(records, key=lambda record: record.content["started"])


def deliver_waiting() -> None:
    """Delivers the records of jobs that are not running, and writes their addresses into the manifests."""
    warned = False
    for listed in waiting():
        with suppress(Timeout, FileNotFoundError), _lock_of(listed).acquire(blocking=False):
            # It may have changed before the lock was ours.
            record = Record(listed.folder.name, json.loads((listed.folder / "record.json").read_text()))
            record.warned = warned
            _deliver_left_over(record)
            warned = record.warned


def _lock_of(record: Record) -> FileLock:
    return job_lock(Path(record.content["folder"]))


def _deliver_left_over(record: Record) -> None:
    if record.content["for_server"] != _uses_server():  # a team's record must not end in a private database
        return
    if record.content["status"] == "RUNNING":
        record.end("KILLED")
    if record.deliver():
        note_address(HOME / record.content["folder"], record)
        record.discard()


def note_address(folder: Path, record: Record) -> None:
    with suppress(FileNotFoundError, json.JSONDecodeError):
        manifest = json.loads((folder / "manifest.json").read_text())
        if manifest.get("mlflow", {}).get("record") == record.address["record"]:
            write_text(folder / "manifest.json", json.dumps(manifest | {"mlflow": record.address}, indent=2) + "\n")


def _uses_server() -> bool:
    return bool(os.environ.get("MLFLOW_TRACKING_URI"))


def _now() -> int:
    return int(time.time() * 1000)
