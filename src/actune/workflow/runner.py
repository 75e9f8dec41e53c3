"""Running a job: lock it, check it, work in a scratch folder, and publish by renaming."""

import importlib
import logging
import os
import platform
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.metadata import version
from pathlib import Path

from filelock import FileLock, Timeout

from actune import progress
from actune.errors import ActuneError
from actune.progress import log
from actune.workflow.hashing import digest
from actune.workflow.plan import Job
from actune.workflow.publishing import publish
from actune.workflow.task import Task, read_scores
from actune.workflow.workspace import STATE, Manifest, Workspace, write_manifest

RECORDED_VERSIONS = ("actune", "torch", "torchvision", "numpy", "pillow")


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def run_job(workspace: Workspace, name: str, force: bool = False, cores: int | None = None) -> bool:
    """Brings the job, and first its inputs, up to date. Returns whether the job itself had to run."""
    threads = min(filter(None, [cores, workspace.params.runtime.threads, available_cores()]))
    ran: dict[str, bool] = {}

    def ensure(job: Job) -> None:
        for source in job.inputs.values():
            if source.job not in ran:
                ensure(workspace.jobs[source.job])
        with _lock(job):
            reason = "forced" if force and job.name == name else workspace.why_stale(job)
            if reason:
                _execute(workspace, job, reason, threads)
        ran[job.name] = bool(reason)

    try:
        ensure(workspace.job(name))
    finally:
        workspace.hashes.save()
    return ran[name]


@contextmanager
def _lock(job: Job) -> Iterator[None]:
    lock = FileLock(STATE / "locks" / f"{job.folder.as_posix().replace('/', '-')}.lock")
    try:
        lock.acquire(timeout=2)
    except Timeout:
        log.info("waiting for the process that is running %s", job.name)
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


def _execute(workspace: Workspace, job: Job, reason: str, threads: int) -> None:
    identity = workspace.identity(job)
    # Both engines may delete outputs before they run, so unfinished work lives where neither looks.
    scratch = STATE / "scratch" / job.folder / digest(identity)[:16]
    out = scratch / "out"
    shutil.rmtree(out, ignore_errors=True)
    out.mkdir(parents=True)
    if job.skipped:
        write_manifest(out, {"job": job.name, "outputs": {}, "mlflow": {}}, identity)
        publish(workspace, job, out)
    else:
        with _job_log(job, Path("logs", workspace.params.name, f"{job.name}.log")):
            log.info("starting (%s)", reason)
            _run_stage(workspace, job, identity, scratch, threads)
    shutil.rmtree(scratch)


def _run_stage(workspace: Workspace, job: Job, identity: Manifest, scratch: Path, threads: int) -> None:
    from actune.workflow.tracking import track  # MLflow and torch stay off the path that has nothing to do

    started = time.monotonic()
    with track(workspace, job, identity, scratch) as run:
        task = Task(workspace, job, scratch / "out", scratch / "checkpoint.pt", threads, run.log_history)
        importlib.import_module(f"actune.workflow.stages.{job.stage}").run(task, **job.settings)
        files = sorted(path for path in task.out.rglob("*") if path.is_file())
        details: Manifest = {
            "job": job.name,
            "outputs": {path.relative_to(task.out).as_posix(): workspace.hashes(path) for path in files},
            "mlflow": {"run_id": run.id, "experiment_id": run.experiment_id},
            "versions": {"python": platform.python_version()} | {name: version(name) for name in RECORDED_VERSIONS},
            "runtime": {
                "device": task.device_used,
                "threads": threads,
                "seconds": round(time.monotonic() - started, 1),
            },
        }
        if (task.out / "MLmodel").exists():
            details["mlflow"]["model_uri"] = run.log_model(task.out)
        write_manifest(task.out, details, identity)
        run.log_results(read_scores(task.out), [task.out / "manifest.json", *task.artifacts], task.device_used)
    publish(workspace, job, task.out)
    log.info("finished in %.0f s", time.monotonic() - started)


class _Screen(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        progress.console.print(self.format(record), style="yellow" if record.levelno > logging.INFO else None)


@contextmanager
def _job_log(job: Job, path: Path) -> Iterator[None]:
    path.parent.mkdir(parents=True, exist_ok=True)
    to_file, to_screen = logging.FileHandler(path, encoding="utf-8", errors="backslashreplace"), _Screen()
    to_file.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%d %H:%M:%S"))
    to_screen.setFormatter(logging.Formatter(f"[{job.name}] %(message)s"))
    log.setLevel(logging.INFO)
    log.handlers, log.propagate = [to_file, to_screen], False
    # Two bars on one terminal would overwrite each other.
    terminal = FileLock(STATE / "locks" / "terminal.lock")
    with suppress(Timeout):
        terminal.acquire(blocking=False)
    progress.bars_allowed = terminal.is_locked
    try:
        yield
    except Exception as error:
        log.removeHandler(to_screen)  # the command line shows the error
        log.error("%s", error, exc_info=not isinstance(error, ActuneError))
        raise
    finally:
        terminal.release()
        to_file.close()
        log.handlers, log.propagate = [], True
