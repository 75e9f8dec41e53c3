"""What `actune status`, `actune run` and `actune prune` do."""

import sys
from collections.abc import Callable, Iterator
from pathlib import Path

from rich.filesize import decimal

from actune.migrations.workspaces import RETIRED_STAGE
from actune.workflow import engines
from actune.workflow.estimating.endless import refuse_endless
from actune.workflow.execution.callers import dvc_runs_everything, in_engines_run
from actune.workflow.execution.joblog import never_silent
from actune.workflow.execution.runner import may_not_compute, run_job, with_inputs
from actune.workflow.planning.shadows import shadowed_values
from actune.workflow.results.earlier import will_come_back
from actune.workflow.results.unplanned import all_unplanned, bytes_in, remove_unplanned
from actune.workflow.results.workspace import Workspace
from actune.workflow.scaffold.code_record import record_code
from actune.workflow.scaffold.plugin_watch import keep_plugin_stage
from actune.workflow.scaffold.upgrade import newer_files_advice
from actune.workflow.tracking.lost_models import lost_model_advice
from actune.workflow.tracking.outbox import waiting


def status_lines() -> Iterator[str]:
    workspace = Workspace()
    record_code()
    keep_plugin_stage(workspace)
    with never_silent("status"):  # a large folder's first hashing takes minutes
        reasons = workspace.status()
    width = max(map(len, workspace.jobs))
    for name, reason in reasons.items():
        job = workspace.jobs[name]
        state = f"stale: {reason}" if reason else "current (skipped)" if job.skipped else "current"
        if name in workspace.put_off:
            state = "put off by runtime.only"
        if reason and name != "tables" and will_come_back(workspace, job, reasons):
            state += " (an earlier result will come back)"
        yield f"{name:{width}}  {state}"
    if unplanned := all_unplanned(workspace):
        yield "These results are not in the plan. They come back with their jobs, and `actune prune` removes them:"
        yield from _with_sizes(unplanned)
    if undelivered := [record for record in waiting() if record.content["status"] != "RUNNING"]:
        yield f"{len(undelivered)} records wait for MLflow. `actune run tables` or Snakemake delivers them."
    yield from [*shadowed_values(workspace.params), *lost_model_advice(workspace)]
    if advice := newer_files_advice():
        yield advice


def prune_command(confirm: Callable[[str], bool]) -> str:
    workspace = Workspace()
    if not (unplanned := all_unplanned(workspace)):
        return "Every result is in the plan."
    print("\n".join(_with_sizes(unplanned)))
    if not confirm(f"Remove these {len(unplanned)} results?"):
        return "Nothing was removed."
    remove_unplanned(workspace, unplanned)
    return f"Removed {len(unplanned)} results. DVC's cache keeps those that it has until `dvc gc`."


def _with_sizes(folders: list[Path]) -> Iterator[str]:
    return (f"  {folder}  ({decimal(bytes_in(folder))})" for folder in folders)


def run_command(name: str, force: bool, cores: int | None, summary: bool, shard: str | None) -> None:
    workspace = Workspace()
    if in_engines_run(stage := name.partition("/")[0]) and name in workspace.only_in_dvc:
        return engines.finish_for_dvc(workspace, workspace.only_in_dvc[name])
    if in_engines_run(stage) and stage == RETIRED_STAGE:  # which release 2's dvc.yaml calls until it is upgraded
        return Path("results", workspace.params.name, name).mkdir(parents=True, exist_ok=True)
    if in_engines_run(workspace.job(name).stage):
        workspace.keep_listings(but=name)
    engines.prepare_for_dvc(workspace)
    keep_plugin_stage(workspace)
    if summary and workspace.job(name).stage in ("pretrain", "tables"):
        for warning in shadowed_values(workspace.params):
            print(warning, file=sys.stderr)
    begins_dvc = workspace.job(name).stage == "download" and dvc_runs_everything()
    excluded = may_not_compute(workspace, name)
    refuse_endless(
        workspace, [job for job in with_inputs(workspace, "tables" if begins_dvc else name) if job.name not in excluded]
    )
    if (outcome := run_job(workspace, name, force, cores, shard)) != "renewed":
        print(f"[{name}] is {outcome}", file=sys.stderr)
    engines.finish_for_dvc(workspace, workspace.job(name))
    if name == "tables" and summary:
        print(engines.summary(workspace))
    if summary and workspace.job(name).stage in ("export", "tables"):
        for warning in lost_model_advice(workspace):
            print(warning, file=sys.stderr)
