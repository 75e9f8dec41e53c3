"""Running a job: lock it, check it, work in a scratch folder, and publish by renaming."""

import errno
import os
import platform
import shutil
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Literal

from filelock import Timeout

from actune.errors import ActuneError
from actune.progress import log
from actune.workflow.execution.callers import in_engines_run
from actune.workflow.execution.joblog import job_log, never_silent
from actune.workflow.execution.launch import run_in_processes
from actune.workflow.execution.task import Task
from actune.workflow.planning.job import Job
from actune.workflow.planning.places import from_home
from actune.workflow.planning.rows import with_all_inputs
from actune.workflow.results.earlier import earlier_results
from actune.workflow.results.manifests import Manifest, write_manifest
from actune.workflow.results.pinned_weights import fetch_pinned, fetch_pinned_backbone
from actune.workflow.results.publishing import bring_back, publish
from actune.workflow.results.scores import read_scores
from actune.workflow.results.sources import code_digest
from actune.workflow.results.unfinished import CHECKPOINT, note_identity, scratch_folder
from actune.workflow.results.workspace import Workspace, job_lock
from actune.workflow.tracking.moving import follow_move
from actune.workflow.tracking.outbox import deliver_waiting, note_address, record_return, recording

RECORDED_VERSIONS = ("actune", "torch", "torchvision", "numpy", "pillow")
FORCED = "forced"


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def with_inputs(workspace: Workspace, name: str) -> list[Job]:
    """The job and all that it is made from, each after its own inputs."""
    return with_all_inputs(workspace.jobs, {workspace.job(name).name})


def may_not_compute(workspace: Workspace, name: str) -> set[str]:
    """A user who names a job gets it, even if `runtime.only` leaves it out."""
    return workspace.excluded if name == "tables" or in_engines_run(workspace.job(name).stage) else set()


def run_job(
    workspace: Workspace, name: str, force: bool = False, cores: int | None = None, shard: str | None = None
) -> Literal["current", "renewed", "put off"]:
    """Brings the job, and first its inputs, up to date. Says what became of the job itself.

    With a `shard`, such as "2-of-5", a `features` job only encodes that. Several may do so at once.
    """
    threads = min(filter(None, [cores, workspace.params.runtime.threads, available_cores()]))
    reason, excluded, put_off = None, may_not_compute(workspace, name), set[str]()
    try:
        with never_silent(name):
            follow_move()
            deliver_waiting()
            for planned in with_inputs(workspace, name):
                job = workspace.tables_without(put_off) if planned.name == "tables" else planned
                may_compute = job.name not in excluded
                if job.needs_any(put_off):
                    put_off.add(job.name)
                elif shard and job.name == name:
                    _encode_shard(workspace, job, reason := shard, threads)
                else:
                    with _lock(job):
                        reason = FORCED if force and job.name == name and may_compute else workspace.why_stale(job)
                        if reason and not _renew(workspace, job, reason, threads, may_compute):
                            put_off.add(job.name)
    finally:
        workspace.hashes.save()
    return "put off" if name in put_off else "renewed" if reason else "current"


def _encode_shard(workspace: Workspace, job: Job, shard: str, threads: int) -> None:
    number, count = map(int, shard.split("-of-"))
    with job_log(f"{job.name} {shard}", workspace.log_file(job)), ExitStack() as leases:
        replace(make_task(workspace, job, threads, forced=False), shard=(number, count), leases=leases).run_stage()


def _list_again_if_changed(workspace: Workspace, download: Job, threads: int) -> None:
    """`prepare` reads the user's files themselves, so it must not be recorded under hashes that they no longer have."""
    if workspace.listing_is_outdated(download):
        with _lock(download):
            _renew(workspace, download, "a listed file was changed or removed", threads)


@contextmanager
def _lock(job: Job) -> Iterator[None]:
    lock = job_lock(from_home(job.folder))
    try:
        lock.acquire(timeout=2)
    except Timeout:
        log.info("waiting for the process that is running %s", job.name)
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


def _renew(workspace: Workspace, job: Job, reason: str, threads: int, may_compute: bool = True) -> bool:
    """Returns whether the job has a current result afterwards."""
    if may_compute and job.stage == "prepare" and job.dataset in workspace.params.folders:
        _list_again_if_changed(workspace, workspace.jobs[job.inputs["download"].job], threads)
    try:
        with job_log(job.name, workspace.log_file(job)):
            replaced = workspace.manifest(job)
            for earlier in () if reason == FORCED else earlier_results(workspace, job):
                log.info("bringing back the earlier result for these settings, from %s (%s)", earlier.place, reason)
                if bring_back(workspace, job, earlier):
                    record_return(workspace, job, replaced)
                    return True
            if may_compute:
                _compute(workspace, job, reason, threads)
            return may_compute
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        raise ActuneError(
            f"The disk is full, so {job.name} stopped. Earlier results are intact. "
            "Free some space, and the same command resumes."
        ) from None


def _compute(workspace: Workspace, job: Job, reason: str, threads: int) -> None:
    if not job.skipped:
        log.info("starting (%s)", reason)
    task = make_task(workspace, job, threads, reason == FORCED)
    identity = workspace.identity(job)  # only now, since it includes the hashes of the weights that were fetched
    scratch = scratch_folder(job, identity)
    out, key = scratch / "out", scratch / "record"
    task = replace(task, out=out, checkpoint=scratch / CHECKPOINT, identity=identity)
    shutil.rmtree(task.logged_model, ignore_errors=True)
    published = key.exists() and key.read_text() == (workspace.manifest(job) or {}).get("mlflow", {}).get("record")
    shutil.rmtree(scratch if published else out, ignore_errors=True)
    try:
        out.mkdir(parents=True)
        note_identity(scratch, identity)
        if job.skipped:
            write_manifest(out, {"job": job.name, "outputs": {}, "mlflow": {}}, identity)
            publish(workspace, job, out)
        else:
            _run_stage(workspace, task)
    except OSError:
        shutil.rmtree(out, ignore_errors=True)  # the disk may be full
        raise
    shutil.rmtree(scratch)


def make_task(workspace: Workspace, job: Job, threads: int, forced: bool) -> Task:
    return Task(
        job,
        inputs={role: workspace.jobs[source.job] for role, source in job.inputs.items()},
        weights=_starting_weights(workspace, job),
        runtime=workspace.params.runtime,
        download=workspace.params.download,
        threads=threads,
        plugins=workspace.params.plugins,
        backbones=backbone_places(workspace, job),
        earlier=None if forced else _earlier(workspace, job),
        forced=forced,
        code=code_digest(job.entries, workspace.manifest(job)),
    )


def _starting_weights(workspace: Workspace, job: Job) -> Path | None:
    if job.starts_from:
        return fetch_pinned(job.starts_from, workspace.params.download)
    return job.settings["pretrain"].encoder.weights_file if "pretrain" in job.settings else None


def backbone_places(workspace: Workspace, job: Job) -> list[Path]:
    places = []
    for backbone in job.backbones:
        if pretrained := job.inputs.get(f"backbone {backbone.name}"):
            places.append(workspace.jobs[pretrained.job].folder)
        else:
            places.append(backbone.path or fetch_pinned_backbone(backbone.name))
    return places


def _earlier(workspace: Workspace, job: Job) -> Path | None:
    manifest = workspace.manifest(job)
    return job.folder if manifest and not workspace.damage(manifest, job.folder) else None


def _run_stage(workspace: Workspace, task: Task) -> None:
    job, identity, started = task.job, task.identity, time.monotonic()
    with recording(workspace, job, identity, task.out.parent) as record, ExitStack() as leases:
        task.on_epoch, task.leases = record.log_history, leases
        if job.processes > 1:
            run_in_processes(task, workspace.log_file(job).with_suffix(".processes.log"))
        else:
            task.run_stage()
        files = sorted(path for path in task.out.rglob("*") if path.is_file())
        details: Manifest = {
            "job": job.name,
            "outputs": {path.relative_to(task.out).as_posix(): workspace.hashes(path) for path in files},
            "mlflow": record.address,
            "code_digest": task.code,
            "versions": {"python": platform.python_version()} | {name: version(name) for name in RECORDED_VERSIONS},
            "runtime": {
                "device": task.device_used,
                "processes": job.processes,
                "threads": task.threads,
                "seconds": round(time.monotonic() - started, 1),
                **task.measured,
            },
        }
        if job.saved_splits:  # as the job left them
            identity = identity | {"records": workspace.records(job)}
        write_manifest(task.out, details, identity)
        model = task.logged_model if task.logged_model.exists() else None
        artifacts = [task.out / "manifest.json", *task.artifacts]
        record.log_results(read_scores(task.out), artifacts, model, task.device_used)
        record.content["headline"] = task.headline
        record.end("FINISHED")
        publish(workspace, job, task.out)
    if record.deliver():
        note_address(job.folder, record)
        record.discard()
    log.info("finished in %.0f s", time.monotonic() - started)
