"""Running a job: lock it, check it, work in a scratch folder, and publish by renaming."""

import errno
import os
import platform
import shutil
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib.metadata import version
from pathlib import Path

from filelock import Timeout

from actune.errors import ActuneError
from actune.progress import log
from actune.workflow.hashing import digest
from actune.workflow.joblog import job_log
from actune.workflow.launch import run_in_processes
from actune.workflow.moving import follow_move
from actune.workflow.plan import Job
from actune.workflow.publishing import publish
from actune.workflow.records import deliver_waiting, note_address, recording
from actune.workflow.task import Task, read_scores
from actune.workflow.workspace import STATE, Manifest, Workspace, job_lock, write_manifest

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
        follow_move()
        deliver_waiting()
        ensure(workspace.job(name))
    finally:
        workspace.hashes.save()
    return ran[name]


@contextmanager
def _lock(job: Job) -> Iterator[None]:
    lock = job_lock(job.folder)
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
    out, key = scratch / "out", scratch / "record"
    published = key.exists() and key.read_text() == (workspace.manifest(job) or {}).get("mlflow", {}).get("record")
    shutil.rmtree(scratch if published else out, ignore_errors=True)
    try:
        out.mkdir(parents=True)
        if job.skipped:
            write_manifest(out, {"job": job.name, "outputs": {}, "mlflow": {}}, identity)
            publish(workspace, job, out)
        else:
            with job_log(job.name, workspace.log_file(job)):
                log.info("starting (%s)", reason)
                _run_stage(workspace, job, identity, scratch, threads)
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        shutil.rmtree(out, ignore_errors=True)
        raise ActuneError(
            f"The disk is full, so {job.name} stopped. Earlier results are intact. "
            "Free some space, and the same command resumes."
        ) from None
    shutil.rmtree(scratch)


def _run_stage(workspace: Workspace, job: Job, identity: Manifest, scratch: Path, threads: int) -> None:
    started = time.monotonic()
    with recording(workspace, job, identity, scratch) as record, ExitStack() as leases:
        task = Task(workspace, job, scratch / "out", scratch / "checkpoint.pt", threads, record.log_history, leases)
        if job.spread.processes > 1:
            run_in_processes(task)
        else:
            task.run_stage()
        files = sorted(path for path in task.out.rglob("*") if path.is_file())
        details: Manifest = {
            "job": job.name,
            "outputs": {path.relative_to(task.out).as_posix(): workspace.hashes(path) for path in files},
            "mlflow": record.address,
            "versions": {"python": platform.python_version()} | {name: version(name) for name in RECORDED_VERSIONS},
            "runtime": {
                "device": task.device_used,
                "processes": job.spread.processes,
                "threads": threads,
                "seconds": round(time.monotonic() - started, 1),
            },
        }
        write_manifest(task.out, details, identity)
        model = task.out if (task.out / "MLmodel").exists() else None
        artifacts = [task.out / "manifest.json", *task.artifacts]
        record.log_results(read_scores(task.out), artifacts, model, task.device_used)
        record.end("FINISHED")
        publish(workspace, job, task.out)
    if record.deliver():
        note_address(job.folder, record)
        record.discard()
    log.info("finished in %.0f s", time.monotonic() - started)
