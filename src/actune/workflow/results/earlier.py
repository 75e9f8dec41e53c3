"""Looks for a job's finished result in every place that keeps results, so that nothing is trained twice."""

import shutil
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

from actune.workflow.planning.job import Job
from actune.workflow.planning.places import SET_ASIDE
from actune.workflow.planning.stages import STAGES
from actune.workflow.results.comparing import differences
from actune.workflow.results.superseded import kept_results
from actune.workflow.results.workspace import Workspace


class Earlier(NamedTuple):
    place: str
    copy_to: Callable[[Path], object]
    superseded: Path | None = None  # which is not needed once it has come back


def earlier_results(workspace: Workspace, job: Job) -> Iterator[Earlier]:
    """Yields those that match the job as it now is, the nearest first."""
    for folder in [*reversed(kept := kept_results(job)), SET_ASIDE / job.folder]:
        if not workspace.why_stale(job, folder):
            copy = partial(shutil.copytree, folder, copy_function=shutil.copyfile)
            yield Earlier(str(folder), copy, folder if folder in kept else None)
    if STAGES[job.stage].keeps_superseded and not job.skipped:
        for versioned in workspace.dvc.results_for(job.folder, job.name):
            if not differences(versioned.manifest, workspace.identity(job), job):
                yield Earlier(versioned.place, versioned.copy_to)


def will_come_back(workspace: Workspace, job: Job, reasons: dict[str, str | None]) -> bool:
    """`reasons` is the workspace's status. Nothing can be told of a job whose inputs are stale."""
    return not any(reasons[source.job] for source in job.inputs.values()) and any(earlier_results(workspace, job))
