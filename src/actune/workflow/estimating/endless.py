"""Stops a plan that is meant for GPUs before it begins on a CPU."""

from actune.data.datasets.registry import DATASETS
from actune.errors import ActuneError
from actune.plugins import blaming_plugins
from actune.workflow.estimating.sizes import Sizes, prepare_job, sizes_of, training_images
from actune.workflow.execution.runner import available_cores
from actune.workflow.planning.job import Job
from actune.workflow.results.earlier import will_come_back
from actune.workflow.results.workspace import Workspace

MOST_DAYS = 7
OPERATIONS_OF_A_CORE = 50e9  # a second. Few cores train faster, so a plan that is stopped surely takes that long
FEW_IMAGES = 1_000_000  # over all epochs. Such a plan is not worth the seconds that counting takes


def refuse_endless(workspace: Workspace, jobs: list[Job]) -> None:
    """Takes the jobs that are about to run, unless they are current."""
    if workspace.params.runtime.device != "auto":
        return
    due = [job for job in jobs if job.stage in ("pretrain", "finetune") and job.training and workspace.why_stale(job)]
    sizes = {job.name: found for job in due if (found := _known_sizes(workspace, job))}
    due = [job for job in due if job.name in sizes and training_images(job, sizes[job.name])]
    if sum(job.training.epochs * training_images(job, sizes[job.name]) for job in due if job.training) < FEW_IMAGES:
        return
    import torch

    from actune.workflow.estimating.costs import Costs

    if torch.cuda.is_available():
        return
    costs, days, reasons = Costs(workspace.jobs, {}, torch.device("cpu")), 0.0, workspace.status()
    for number, job in enumerate(due, 1):
        if not will_come_back(workspace, job, reasons):
            costs.sizes[prepare_job(workspace.jobs, job).name] = sizes[job.name]
            with blaming_plugins():
                days += costs.operations(job) / OPERATIONS_OF_A_CORE / available_cores() / 86400
        if days > MOST_DAYS:
            what = job.name if number == 1 else f"the first {number} of its {len(due)} training jobs"
            raise ActuneError(
                f"This plan is too long for a CPU, and torch finds no GPU: {what} alone would take {days:,.0f} days or "
                "more here. Run it on a machine with a GPU; or lower `epochs` or `data.train_size`, or choose some "
                "rows under `runtime.only`. To run it here all the same, set `runtime.device` to cpu. "
                "`actune estimate` gives each row's cost."
            )


def _known_sizes(workspace: Workspace, job: Job) -> Sizes | None:
    """Until a dataset is prepared, nothing tells how many labels a folder has, or what a repacked archive holds."""
    prepare, params = prepare_job(workspace.jobs, job), workspace.params
    if not workspace.why_stale(workspace.jobs[prepare.inputs["download"].job]) and not workspace.why_stale(prepare):
        return sizes_of(prepare, is_current=True)
    if prepare.dataset in params.folders:
        return sizes_of(prepare, is_current=False) if job.stage == "pretrain" else None
    is_repacked = any(url.rpartition("/")[2] in params.download.checksums for url in DATASETS[prepare.dataset].files)
    return None if is_repacked else sizes_of(prepare, is_current=False)
