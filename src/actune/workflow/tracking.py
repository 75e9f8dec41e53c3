"""One MLflow run per job. No other module imports mlflow."""

import logging
import os
import platform
import re
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from statistics import fmean

from filelock import FileLock

from actune.errors import ActuneError
from actune.evaluation.rows import Row
from actune.workflow.hashing import write_whole
from actune.workflow.plan import Job
from actune.workflow.workspace import STATE, Manifest, Workspace

# MLflow reads these as it is imported. Its default retries would wait four minutes for a server that is down.
os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "2")
os.environ.setdefault("MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR", "1")

from mlflow import MlflowClient
from mlflow.entities import LoggedModelOutput, Metric, Param
from mlflow.exceptions import MlflowException

logging.getLogger("mlflow").setLevel(logging.WARNING)

MOST_LINKS = 40  # a tag holds 8,000 characters; cells.csv lists every run behind the tables


class Run:
    def __init__(self, client: MlflowClient, run_id: str) -> None:
        self.client, self.id = client, run_id
        record = client.get_run(run_id)
        self.experiment_id = record.info.experiment_id
        self.epochs_logged = int(record.data.metrics.get("epoch", 0))

    def log_history(self, history: list[dict[str, float]]) -> None:
        """Sends the epochs that MLflow lacks, so that a resumed job neither loses nor doubles a point."""
        for row in history[self.epochs_logged :]:
            self._log_metrics(row, step=int(row["epoch"]))
        self.epochs_logged = len(history)

    def log_results(self, rows: list[Row], artifacts: list[Path], device: str) -> None:
        draws = defaultdict(list)
        for row in rows:
            shots = f"{row.shots}_shots" if row.shots and row.protocol != "finetune" else ""
            draws["/".join(filter(None, [row.protocol or "encoder", shots, row.metric]))].append(row.value)
        self._log_metrics({name: fmean(values) for name, values in draws.items()}, step=0)
        self.client.set_tag(self.id, "device", device)
        for path in artifacts:
            self.client.log_artifact(self.id, str(path))

    def log_model(self, folder: Path) -> str:
        """Returns the address that `mlflow.pyfunc.load_model` takes."""
        model = self.client.create_logged_model(self.experiment_id, "model", source_run_id=self.id)
        self.client.log_model_artifacts(model.model_id, str(folder))
        self.client.log_outputs(self.id, [LoggedModelOutput(model.model_id, 0)])
        self.client.finalize_logged_model(model.model_id, "READY")
        return f"models:/{model.model_id}"

    def _log_metrics(self, values: dict[str, float], step: int) -> None:
        now = int(time.time() * 1000)
        self.client.log_batch(self.id, [Metric(name, value, now, step) for name, value in values.items()])


def describe_model(folder: Path) -> None:
    """Makes a model's folder an MLflow model as it stands, with nothing pickled."""
    from mlflow import pyfunc
    from mlflow.models import Model

    model = Model()
    pyfunc.add_to_model(model, loader_module="actune.serving.pyfunc", data=".")
    model.save(folder / "MLmodel")
    requirements = "# Also actune itself, installed from its source.\nmlflow\nsafetensors\ntorch\ntorchvision\n"
    (folder / "requirements.txt").write_text(requirements)


@contextmanager
def track(workspace: Workspace, job: Job, identity: Manifest, scratch: Path) -> Iterator[Run]:
    """The run whose id lies in `scratch`, beside the checkpoint, or else a new one."""
    uri = os.environ.get("MLFLOW_TRACKING_URI") or f"sqlite:///{Path('mlflow.db').absolute()}"
    try:
        # Processes that create the database at the same moment crash.
        with FileLock(STATE / "locks" / "mlflow.lock"):
            client = MlflowClient(uri)
            experiment_id = _experiment(client, workspace.params.name)
        _close_abandoned_runs(client, scratch)
        run = _resume(client, scratch) or _create(client, experiment_id, workspace, job, scratch)
        params = [
            Param(re.sub(r"[^\w. -]+", "_", key), str(value)[:6000]) for key, value in identity["settings"].items()
        ]
        client.log_batch(run.id, params=params)
        client.set_tag(run.id, "host", platform.node())
        try:
            yield run
        except BaseException as error:
            with suppress(MlflowException):
                client.set_terminated(run.id, "FAILED" if isinstance(error, Exception) else "KILLED")
            raise
        client.set_terminated(run.id)
    except MlflowException as error:
        raise ActuneError(
            f"MLflow failed: {error.message}\nCheck MLFLOW_TRACKING_URI, or unset it to record in mlflow.db. "
            "The same command resumes the job."
        ) from None


def _experiment(client: MlflowClient, name: str) -> str:
    experiment = client.get_experiment_by_name(name)
    if experiment is None:
        # Tells the UI that the experiment holds training runs, not traces.
        return client.create_experiment(name, tags={"mlflow.experimentKind": "custom_model_development"})
    if experiment.lifecycle_stage == "deleted":
        client.restore_experiment(experiment.experiment_id)
    return str(experiment.experiment_id)


def _close_abandoned_runs(client: MlflowClient, scratch: Path) -> None:
    """A job that was killed, and then given other settings, would stay RUNNING for ever."""
    for marker in scratch.parent.glob("*/run-id"):
        with suppress(MlflowException):
            if marker.parent != scratch and client.get_run(marker.read_text()).info.status == "RUNNING":
                client.set_terminated(marker.read_text(), "KILLED")


def _resume(client: MlflowClient, scratch: Path) -> Run | None:
    try:
        run_id = (scratch / "run-id").read_text()
        client.update_run(run_id, status="RUNNING")
    except (FileNotFoundError, MlflowException):  # a first start, or the run has been deleted
        return None
    return Run(client, run_id)


def _create(client: MlflowClient, experiment_id: str, workspace: Workspace, job: Job, scratch: Path) -> Run:
    tags = {"stage": job.stage, "folder": str(job.folder), "mlflow.source.name": f"actune run {job.name}"}
    tags |= {axis: str(value) for axis, value in vars(job.cell).items() if value is not None} if job.cell else {}
    links = []
    for role, source in list(job.inputs.items())[-MOST_LINKS:]:
        if upstream := (workspace.manifest(workspace.jobs[source.job]) or {}).get("mlflow"):
            tags[f"upstream.{role}"] = upstream["run_id"]
            links.append(f"- [{source.job}](#/experiments/{upstream['experiment_id']}/runs/{upstream['run_id']})")
    if links:
        tags["mlflow.note.content"] = "\n".join(["Made from:", "", *links])[:8000]
    run_id = client.create_run(experiment_id, tags=tags, run_name=job.name).info.run_id
    write_whole(scratch / "run-id", run_id)
    return Run(client, run_id)
