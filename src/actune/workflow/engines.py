"""What Snakemake and DVC need from actune. All that leans on their internals is here, in execution/callers.py or in
results/dvc_store.py.

The Snakefile in every user's workspace calls `Pipeline`, so its methods must keep working.
"""

import math
import os
import shlex
import shutil
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from actune.atomic import write_text
from actune.errors import ActuneError
from actune.migrations.workspaces import RETIRED_STAGE
from actune.workflow.estimating.endless import refuse_endless
from actune.workflow.estimating.sizes import count_images
from actune.workflow.execution.callers import FORCED_JOBS, SNAKEMAKE_PID
from actune.workflow.execution.gpus import visible_gpus
from actune.workflow.execution.joblog import never_silent
from actune.workflow.execution.runner import available_cores
from actune.workflow.planning.job import Job
from actune.workflow.planning.places import DIGESTS, STATE, variants_folder
from actune.workflow.planning.shadows import shadowed_values
from actune.workflow.planning.stages import STAGES
from actune.workflow.results.comparing import differences
from actune.workflow.results.hashing import FileHashes, digest
from actune.workflow.results.scores import read_scores
from actune.workflow.results.unplanned import set_aside_for_dvc
from actune.workflow.results.workspace import Workspace
from actune.workflow.scaffold.code_record import record_code
from actune.workflow.scaffold.plugin_watch import keep_plugin_stage
from actune.workflow.scaffold.upgrade import require_rules_for
from actune.workflow.scaffold.weights_watch import keep_weights_stage, weights_state
from actune.workflow.tracking.lost_models import lost_model_advice
from actune.workflow.tracking.moving import follow_move
from actune.workflow.tracking.outbox import deliver_waiting

STAMPS = STATE / "stamps"
LONG_AGO = 10**9
REPORTED = {".html": "Report", ".png": "Figures", ".pdf": "Figures", ".md": "Tables", ".csv": "Tables"}


class Pipeline:
    """Snakemake sees only stamps, which are set from the manifests each time the Snakefile is read."""

    command = f"{shlex.quote(sys.executable)} -m actune run --no-summary"

    def __init__(self, workflow: Any) -> None:
        self.workflow = workflow
        self.stale: dict[str, str | None] = {}  # only the main process finds out
        try:
            if workflow.config_settings.overwrite_config or workflow.config_settings.configfiles:
                raise ActuneError(
                    "--config and --configfile do not reach the jobs. Edit params.yaml, "
                    "or use `actune preset NAME` or `dvc exp run -S key=value`."
                )
            self.workspace = Workspace()
            self.gpus_here = len(visible_gpus()) if self.workspace.params.runtime.device != "cpu" else 0
            if workflow.is_main_process:
                require_rules_for(job.stage for job in self.workspace.jobs.values())
                record_code()
                keep_plugin_stage(self.workspace)
                follow_move()
                deliver_waiting()
                with never_silent("status"):
                    self._synchronise_stamps()
                for advice in [*shadowed_values(self.workspace.params), *lost_model_advice(self.workspace)]:
                    print(advice, file=sys.stderr)
                # Without a total, the rules' counts limit nothing. Only a cluster has a number of --jobs.
                if self.gpus_here and not workflow.resource_settings.nodes and "gpu" not in workflow.global_resources:
                    workflow.register_resource("gpu", self.gpus_here)
        except ActuneError as error:
            sys.exit(f"Error: {error}")  # Snakemake would add a traceback to an exception

    def _synchronise_stamps(self) -> None:
        shutil.rmtree(STAMPS / "encode", ignore_errors=True)
        reasons = self.workspace.status()
        self.stale = {name: None if name in self.workspace.put_off else reason for name, reason in reasons.items()}
        for name, stale in self.stale.items():
            stamp = Path(self.stamp(name))
            if stale:
                stamp.unlink(missing_ok=True)
            else:
                stamp.parent.mkdir(parents=True, exist_ok=True)
                stamp.touch()
                os.utime(stamp, (LONG_AGO, LONG_AGO))  # equal times: none is newer than another

    def stamp(self, name: str) -> str:
        return str(STAMPS / name)

    def inputs(self, name: str) -> Callable[[Any], list[str]]:
        """An input function for the jobs whose names fit `name`, such as "pretrain/{cell}"."""
        return lambda wildcards: self._input_stamps(self.workspace.job(name.format(**wildcards)))

    def _input_stamps(self, job: Job) -> list[str]:
        sources = () if job.name in self.workspace.excluded else job.inputs.values()  # so that nothing schedules it
        return list(dict.fromkeys(self.stamp(source.job) for source in sources))

    def shards(self, name: str) -> Callable[[Any], list[str]]:
        """An input function that spreads a `features` job's new images over several jobs, if they are many."""

        def stamps(wildcards: Any) -> list[str]:
            job, asked = self.workspace.job(name.format(**wildcards)), self.workflow.dag_settings
            is_forced = asked.forceall or job.stage in asked.forcerun  # then it would discard what the shards encoded
            images = _new_images(self.workspace, job) if self.stale.get(job.name) and not is_forced else 0
            count = math.ceil(images / self.workspace.params.runtime.shard_images)
            return [self.stamp(f"encode/{wildcards.cell}/{n}-of-{count}") for n in range(1, count + 1) if count > 1]

        return stamps

    def threads(self) -> int:
        """A job's share of --cores, such that no more jobs run at once than the machine has cores or GPUs for."""
        offered = self.workflow.resource_settings.cores or available_cores()
        usable = min(offered, available_cores())
        at_once = usable // min(
            usable, self.workspace.params.runtime.threads or max(1, usable // (self.gpus_here or 1))
        )
        return max(1, math.floor(offered / at_once))

    def gpus(self, name: str) -> Callable[[Any], int]:
        """A resource function, for names as in `inputs`. A cluster is asked for GPUs only by `device: cuda`."""

        def count(wildcards: Any) -> int:
            job = self.workspace.job(name.format(**wildcards))
            wanted = job.processes // job.nodes if job.can_use_gpu else 0
            if self.workflow.local_exec:
                return min(wanted, self.gpus_here)  # the job itself explains a shortage
            return wanted if self.workspace.params.runtime.device == "cuda" else 0

        return count

    def reported(self, report: Callable[..., str]) -> list[str]:
        """For `snakemake --report`: the tables and figures, marked by Snakemake's `report`. Otherwise nothing."""
        if not any(word.partition("=")[0] in ("--report", "--reporter") for word in sys.argv):
            return []
        files = sorted(self.workspace.jobs["tables"].folder.glob("*"))
        return [report(str(file), category=REPORTED[file.suffix]) for file in files if file.suffix in REPORTED]

    def start(self) -> None:
        """For `onstart`."""
        os.environ[SNAKEMAKE_PID] = str(os.getpid())

        # Without this, a forced job would find its manifest valid and do nothing.
        dag = self.workflow.dag
        due = {Path(output).relative_to(STAMPS).as_posix(): job for job in dag.needrun_jobs() for output in job.output}
        os.environ[FORCED_JOBS] = " ".join(name for name, job in due.items() if dag.reason(job).forced)

        jobs = [job for name, job in self.workspace.jobs.items() if name in due and name not in self.workspace.excluded]
        try:
            refuse_endless(self.workspace, jobs if self.workflow.local_exec else [])
        except ActuneError as error:
            sys.exit(f"Error: {error}")

        # On SIGTERM Snakemake waits for its jobs to end, which may be days.
        snakemakes_own = signal.getsignal(signal.SIGTERM)

        def stop_jobs_too(number: int, frame: Any) -> None:
            if callable(snakemakes_own):
                snakemakes_own(number, frame)
            _stop_own_jobs()

        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, stop_jobs_too)

    def print_summary(self) -> None:
        self.workspace.hashes = FileHashes()  # the jobs have hashed their results meanwhile
        self.workspace.keep_listings()
        if not self.workspace.status()["tables"]:
            print(summary(self.workspace))
        for thread in threading.enumerate():  # Snakemake's limit on the rate of jobs would delay its exit by a second
            if isinstance(thread, threading.Timer):
                thread.cancel()


def _new_images(workspace: Workspace, features: Job) -> int:
    """Estimates them before any job has run. The `features` job itself encodes whatever its shards have left."""
    prepare, encoded = workspace.jobs[features.inputs["images"].job], 0
    is_only_added_to = all(
        (manifest := workspace.manifest(job))
        and differences(manifest, workspace.identity(job), job).keys() <= {"inputs"}
        for job in (prepare, features)
    )
    if is_only_added_to and len(features.inputs) == 1:  # or else its encoder may be new
        encoded = next((int(row.value) for row in read_scores(features.folder) if row.metric == "files"), 0)
    return count_images(prepare) - encoded


def _stop_own_jobs() -> None:
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            if child.cmdline()[1:4] == ["-m", "actune", "run"]:
                child.terminate()


def summary(workspace: Workspace) -> str:
    return (workspace.jobs["tables"].folder / "summary.txt").read_text(encoding="utf-8")


def prepare_for_dvc(workspace: Workspace) -> None:
    """Writes what dvc.yaml cannot provide by itself."""
    if "DVC_STAGE" not in os.environ:
        return
    require_rules_for(job.stage for job in workspace.jobs.values())
    keep_weights_stage(workspace)
    set_aside_for_dvc(workspace)
    for digest_file in DIGESTS.glob("*/[!.]*"):
        if digest_file.relative_to(DIGESTS).as_posix() not in workspace.jobs | workspace.only_in_dvc:
            digest_file.unlink()
    # A folder that a stage depends on must exist, even if it has no jobs. Before `upgrade`, those are the results'.
    name = workspace.params.name
    idle = STAGES.keys() - {"export", "student"} - {job.stage for job in workspace.jobs.values()}
    folders = [Path(STAGES[stage].folder.format(name=name, cell="")) for stage in idle]
    digests = [DIGESTS / stage for stage in STAGES if stage != "tables"]
    folders = digests if _has_digests() else [*folders, Path("results", name, RETIRED_STAGE)]
    for folder in [*folders, *(variants_folder(name, sweep) for sweep in workspace.params.sweeps or [""])]:
        folder.mkdir(parents=True, exist_ok=True)
        if not (folder / ".gitkeep").exists():
            (folder / ".gitkeep").touch()


def finish_for_dvc(workspace: Workspace, job: Job) -> None:
    """Writes the stage's outputs, even for a job that was put off.

    A stage that gathers many jobs depends on their digests, since their parent folder may also hold unplanned results.
    """
    if "DVC_STAGE" in os.environ and job.stage != "tables":
        job.folder.mkdir(parents=True, exist_ok=True)
        if _has_digests():
            manifest = workspace.manifest(job) or {}
            write_text(DIGESTS / job.name, digest([manifest.get("fingerprint"), manifest.get("outputs")]) + "\n")


def _has_digests() -> bool:
    """Before `actune upgrade`, git would take them, and DVC would then refuse them as outputs."""
    return Path("dvc.yaml").exists() and DIGESTS.as_posix().encode() in Path("dvc.yaml").read_bytes()


def record_folder(workspace: Workspace, dataset: str) -> None:
    """DVC cannot look up a dataset's folder in params.yaml, so it depends on this digest of the folder.

    The stage that calls this always runs, so it watches the weights too.
    """
    lines = [digest(None)]
    if download := workspace.jobs.get(f"download/{dataset}"):
        with never_silent("watch"):
            lines = [digest(workspace.outside_hashes(download))]
        # `prepare` also writes the saved splits, so DVC cannot take them for its input. They show here once edited.
        prepare = workspace.jobs[f"prepare/{dataset}"]
        manifest = workspace.manifest(prepare)
        if manifest and "records" in differences(manifest, workspace.identity(prepare), prepare):
            lines.append(digest([manifest["mlflow"], workspace.records(prepare)]))
    lines += weights_state(workspace)
    write_text(Path("pipeline/watched", f"{dataset}.txt"), "\n".join(lines) + "\n")
    workspace.hashes.save()
