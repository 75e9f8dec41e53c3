"""`runtime.only` chooses the rows of a plan that run now. The plan stays whole, so DVC keeps the others' results."""

from actune.errors import ActuneError, unknown
from actune.workflow.planning.job import Job
from actune.workflow.planning.params import Filter, Params


def with_all_inputs(jobs: dict[str, Job], names: set[str]) -> list[Job]:
    """Gives those jobs and all that they are made from, each after its own inputs."""
    needed = set(names)
    for job in reversed(jobs.values()):
        if job.name in needed:
            needed |= {source.job for source in job.inputs.values()}
    return [job for job in jobs.values() if job.name in needed]


def excluded_jobs(params: Params, jobs: dict[str, Job]) -> set[str]:
    """Names the jobs outside `runtime.only`, but for those that a chosen row is made from."""
    only = params.runtime.only
    for axis, names in only.model_dump(exclude_none=True).items():
        listed = getattr(params.finetune if axis == "objectives" else params, axis)
        if strangers := [name for name in names if name not in listed]:
            choices = [str(each) for each in listed]
            raise ActuneError(f"runtime.only.{axis}: {unknown(axis.removesuffix('s'), str(strangers[0]), choices)}")
    outside = {name for name, job in jobs.items() if _is_outside(job, only)}
    chosen = {name for name, job in jobs.items() if job.cell and job.cell.method} - outside
    return outside - {job.name for job in with_all_inputs(jobs, chosen)}


def _is_outside(job: Job, only: Filter) -> bool:
    places = vars(job.cell).items() if job.cell else ()
    allowed = ((value, getattr(only, f"{axis}s")) for axis, value in places if value is not None)
    return any(names is not None and value not in names for value, names in allowed)
