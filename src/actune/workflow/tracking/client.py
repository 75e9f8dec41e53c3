"""One MLflow run per job. No other module imports mlflow."""

import json
import logging
import os
import re
import shutil
from contextlib import chdir
from datetime import datetime
from functools import cache
from pathlib import Path
from typing import Any

from filelock import FileLock

from actune.atomic import link_all
from actune.serving import environment
from actune.workflow.planning.places import HOME, LOCKS, STATE
from actune.workflow.tracking.moving import DATABASE

# MLflow's own retries would wait four minutes for a server that is down, and could create a run twice.
os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
os.environ.setdefault("MLFLOW_HTTP_REQUEST_TIMEOUT", "10")
os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")

from mlflow import MlflowClient
from mlflow.entities import LoggedModelOutput, Metric, Param, Run, RunTag
from mlflow.exceptions import MlflowException

logging.getLogger("mlflow").setLevel(logging.WARNING)

KEY_TAG, NOTE_TAG = "actune.record", "mlflow.note.content"
REPORT, NOTE_ENDING = "report.html", "Each new model renews this note."


def send(record: dict[str, Any], folder: Path, address: dict[str, Any]) -> None:
    """Brings the record's run up to date, and fills in `address`. Sending again, after any failure, doubles nothing."""
    client = _connect(os.environ.get("MLFLOW_TRACKING_URI") or _local_database())
    if record["status"] == "RETURNED":
        return _note_return(client, record)
    run = client.get_run(address["run_id"]) if address["run_id"] else _open_run(client, record, address["record"])
    run_id = run.info.run_id
    address |= {"run_id": run_id, "experiment_id": run.info.experiment_id}
    for epoch in record["epochs"][int(run.data.metrics.get("epoch", 0)) :]:
        step = int(epoch["values"]["epoch"])
        client.log_batch(run_id, [Metric(name, value, epoch["time"], step) for name, value in epoch["values"].items()])
    if record["status"] == "RUNNING":
        return
    scores = {name: value for name, value in record["scores"].items() if name not in run.data.metrics}
    client.log_batch(
        run_id,
        [Metric(name, value, record["ended"], 0) for name, value in scores.items()],
        tags=[RunTag(name, value) for name, value in record["tags"].items()],
    )
    if record["status"] == "FINISHED":
        client.log_artifacts(run_id, str(folder / "artifacts"))
        if (folder / "model").exists():
            address["model_uri"] = _log_model(client, run, folder / "model", record)
        if headline := record.get("headline"):
            _announce(client, run, folder / "artifacts" / REPORT, **headline)
        _mark_replaced(client, run, record)
    client.set_terminated(run_id, record["status"], record["ended"])


def is_refusal(error: Exception) -> bool:
    """Whether the server answered, and would not take what it was sent."""
    if isinstance(error, MlflowException):
        return 400 <= error.get_http_status_code() < 500 or bool(re.search(r"error code 4\d\d", error.message))
    return 400 <= getattr(getattr(error, "response", None), "status_code", 0) < 500


def describe_model(stored: Path, folder: Path) -> None:
    """Writes the files that make the `stored` model an MLflow model, with nothing pickled."""
    from mlflow import pyfunc
    from mlflow.models import Model, ModelSignature
    from mlflow.types import ColSpec, Schema

    description = json.loads((stored / "model.json").read_text())
    libraries = {backbone["library"] for backbone in description.get("backbones", [])}
    environment.write_environment(folder, libraries - {"actune"})

    outputs: list[Any] = [ColSpec("string", "path"), ColSpec("string", "label"), ColSpec("float", "probability")]
    outputs += [ColSpec("boolean", "novel")] if description.get("novelty") else []
    outputs += [ColSpec("float", f"p({name})") for name in description["classes"] if description.get("thresholds")]
    signature = ModelSignature(
        Schema([ColSpec("binary", "image")]), Schema(outputs) if description["classes"] else None
    )
    # So MLflow leaves checking the input to the model. No schema of its own admits paths, bytes and arrays alike.
    signature._is_signature_from_type_hint = True
    model = Model(model_uuid=None, signature=signature)
    model.utc_time_created = ""  # so that the same weights give the same bytes
    places = {"code": environment.CODE, "conda_env": environment.CONDA, "python_env": environment.VIRTUALENV}
    pyfunc.add_to_model(model, loader_module=environment.LOADER, data=".", **places)
    model.save(folder / "MLmodel")


@cache
def _connect(uri: str) -> MlflowClient:
    # Processes that set up a database at the same moment crash. Artifacts go beside the current directory.
    with FileLock(LOCKS / "mlflow.lock"), chdir(HOME):
        return MlflowClient(uri)


def _local_database() -> str:
    with FileLock(LOCKS / "mlflow.lock"), chdir(HOME):
        if not DATABASE.exists():  # made aside, since MLflow cannot open one that it was killed while making
            shutil.rmtree(aside := STATE / "new-database", ignore_errors=True)
            (draft := aside / str(os.getpid())).mkdir(parents=True)
            MlflowClient(f"sqlite:///{draft.absolute() / DATABASE.name}")
            shutil.move(draft / DATABASE.name, DATABASE)
            shutil.rmtree(aside)
    return f"sqlite:///{DATABASE.absolute()}"


def _open_run(client: MlflowClient, record: dict[str, Any], key: str) -> Run:
    experiment_id = _experiment(client, record["experiment"])
    run = _find(client, experiment_id, key)
    if run is None:
        tags = {KEY_TAG: key, "folder": record["folder"], "mlflow.source.name": f"actune run {record['name']}"}
        tags |= record["tags"] | _links(client, experiment_id, record["upstream"])
        run = client.create_run(experiment_id, record["started"], tags, record["name"])
    else:
        client.update_run(run.info.run_id, status="RUNNING")
    params = [Param(*pair) for pair in _params(record).items()]
    # MLflow refuses to change one, and an upstream setting may have changed without changing this job's input.
    client.log_batch(run.info.run_id, params=[param for param in params if param.key not in run.data.params])
    return run


def _params(record: dict[str, Any]) -> dict[str, str]:
    """A class's name may be part of a key, and MLflow refuses odd signs, long keys and two keys that are alike."""
    return {re.sub(r"[^\w. -]+", "_", name)[:250]: str(value)[:6000] for name, value in record["params"].items()}


def _announce(client: MlflowClient, tables: Run, report: Path, model: str, score: str, text: str) -> None:
    """Gives the report to the run that made the `model`, and names that run in the experiment's description."""
    experiment = client.get_experiment(experiment_id := tables.info.experiment_id)
    made = client.search_runs([experiment_id], f"attributes.run_id = '{tables.data.tags.get(f'upstream.{model}')}'")
    if not made:  # the model came from another machine, whose run this store does not have
        return
    client.log_artifact(run_id := made[0].info.run_id, str(report))
    place = f"#/experiments/{experiment_id}/runs/{run_id}"
    # The UI's first screen shows three words of it, and the experiment's page one line.
    note = f"{score}See [the report]({place}/artifacts/{REPORT}), and the run [{model}]({place}) that made the model."
    note = "\n\n".join([note, text, NOTE_ENDING])
    for logged in client.search_logged_models([experiment_id], f"source_run_id = '{run_id}'"):
        client.set_logged_model_tags(logged.model_id, {NOTE_TAG: note})
    if (experiment.tags.get(NOTE_TAG) or NOTE_ENDING).endswith(NOTE_ENDING):  # a user's own words stay
        client.set_experiment_tag(experiment_id, NOTE_TAG, note)


def _find(client: MlflowClient, experiment_id: str, key: str) -> Run | None:
    return next(iter(client.search_runs([experiment_id], f"tags.`{KEY_TAG}` = '{key}'")), None)


def _mark_replaced(client: MlflowClient, successor: Run, record: dict[str, Any]) -> None:
    """On a team's server, a run with the same folder may be a colleague's. There only the known one is marked."""
    tag, value = (KEY_TAG, record.get("replaces")) if record["for_server"] else ("folder", record["folder"])
    for run in client.search_runs([successor.info.experiment_id], f"tags.`{tag}` = '{value}'"):
        if (run_id := run.info.run_id) != successor.info.run_id:
            client.update_run(run_id, name=f"{record['name']} (replaced)")
            client.set_tag(run_id, "replaced_by", successor.info.run_id)
            if "folder" in run.data.tags:
                client.delete_tag(run_id, "folder")


def _note_return(client: MlflowClient, record: dict[str, Any]) -> None:
    """The result may have come from another machine, whose run this store does not have."""
    experiment = client.get_experiment_by_name(record["experiment"])
    if experiment and (run := _find(client, experiment.experiment_id, record["returned"])):
        _mark_replaced(client, run, record)
        client.update_run(run.info.run_id, name=record["name"])
        client.set_tag(run.info.run_id, "folder", record["folder"])
        if "replaced_by" in run.data.tags:
            client.delete_tag(run.info.run_id, "replaced_by")


def _links(client: MlflowClient, experiment_id: str, upstream: dict[str, Any]) -> dict[str, str]:
    tags, lines = {}, []
    for role, source in upstream.items():
        if not source["run_id"] and (late := _find(client, experiment_id, source["record"])):
            source = source | {"run_id": late.info.run_id, "experiment_id": experiment_id}
        if source["run_id"]:
            tags[f"upstream.{role}"] = source["run_id"]
            lines.append(f"- [{source['job']}](#/experiments/{source['experiment_id']}/runs/{source['run_id']})")
    return tags | {NOTE_TAG: "\n".join(["Made from:", "", *lines])[:8000]} if lines else {}


def _experiment(client: MlflowClient, name: str) -> str:
    if (experiment := client.get_experiment_by_name(name)) is None:
        with FileLock(LOCKS / "mlflow.lock"):
            if (experiment := client.get_experiment_by_name(name)) is None:
                # Tells the UI that the experiment holds training runs, not traces.
                return client.create_experiment(name, tags={"mlflow.experimentKind": "custom_model_development"})
    if experiment.lifecycle_stage == "deleted":
        client.restore_experiment(experiment.experiment_id)
    return str(experiment.experiment_id)


def _log_model(client: MlflowClient, run: Run, folder: Path, record: dict[str, Any]) -> str:
    """Logs it with its run's settings and scores. Returns the address that `mlflow.pyfunc.load_model` takes."""
    run_id, experiment_id, tags = run.info.run_id, run.info.experiment_id, record["tags"]
    kind, time = "student" if tags["stage"] == "student" else "model", datetime.fromtimestamp(record["ended"] / 1000)
    name = re.sub(r"[^\w-]", "_", f"{tags['dataset']}-{kind}-{time:%Y%m%d-%H%M%S}")
    begun = client.search_logged_models([experiment_id], f"source_run_id = '{run_id}'")
    model = begun[0] if begun else client.create_logged_model(experiment_id, name, run_id, params=_params(record))
    scores = [
        Metric(name, value, record["ended"], 0, model_id=model.model_id) for name, value in record["scores"].items()
    ]
    client.log_batch(run_id, [] if model.metrics else scores)
    if (place := Path(model.artifact_location.removeprefix("file://"))).is_absolute():
        link_all(folder, place)  # MLflow would copy the backbones for each new head
    else:
        client.log_model_artifacts(model.model_id, str(folder))
    if not (outputs := client.get_run(run_id).outputs) or not outputs.model_outputs:
        client.log_outputs(run_id, [LoggedModelOutput(model.model_id, 0)])
    client.finalize_logged_model(model.model_id, "READY")
    return f"models:/{model.model_id}"
