"""Makes the table that `actune estimate` prints, a row at a time."""

import math
import shutil
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

import psutil
from rich.filesize import decimal

from actune.plugins import blaming_plugins
from actune.workflow.estimating.sizes import sizes_of
from actune.workflow.execution.joblog import never_silent
from actune.workflow.execution.runner import available_cores
from actune.workflow.planning.job import Job
from actune.workflow.results.earlier import will_come_back
from actune.workflow.results.workspace import Workspace

SECONDS_A_JOB = 1  # to start, to record in MLflow and to publish
UNITS = {"years": 365 * 86400, "days": 86400, "hours": 3600, "minutes": 60}
COLUMNS = {"jobs": 4, "time": 14, "peak memory": 11, "disk": 9, "GPU-hours*": 10}  # with their widths


def estimate_lines(gpu_tflops: float = 50) -> Iterator[str]:
    workspace = Workspace()
    with never_silent("estimate"):
        reasons = workspace.status()
    rows = defaultdict(list)
    for name, job in workspace.jobs.items():
        if reasons[name] and not (job.skipped or name in workspace.excluded or will_come_back(workspace, job, reasons)):
            rows[_row_of(job)].append(job)
    if not rows:
        yield "Every job is current, or has an earlier result that will come back."
        return
    # Here, so that an answer which needs no trial needs no torch.
    from actune.devices import choose_device, describe_device, tune_process
    from actune.workflow.estimating.costs import Cost, Costs

    runtime = workspace.params.runtime
    device, threads = choose_device(runtime.device), min(runtime.threads or math.inf, available_cores())
    tune_process(int(threads))
    prepared = [job for job in workspace.jobs.values() if job.stage == "prepare"]
    costs = Costs(workspace.jobs, {job.name: sizes_of(job, not reasons[job.name]) for job in prepared}, device)
    idle, width, on_cpu = psutil.Process().memory_info().rss, max(map(len, rows)), device.type == "cpu"

    def line(name: str, *cells: str) -> str:
        shown = [cell.rjust(room) for cell, room in zip(cells, COLUMNS.values(), strict=True)]
        return "  ".join(["", name.ljust(width), *(shown if on_cpu else shown[:-1])])

    def gpu_hours(found: list[Cost]) -> float:
        return sum(cost.operations for cost in found) / (gpu_tflops * 1e12) / 3600

    yield "Jobs that are not current"
    yield line("", *COLUMNS)
    everything: list[Cost] = []
    for name, jobs in rows.items():
        with never_silent("estimate"), blaming_plugins():
            tried = [(job, costs.of(job) or Cost(math.nan)) for job in jobs]
        found = [
            replace(cost, seconds=_last_time(workspace, job)) if math.isnan(cost.seconds) else cost
            for job, cost in tried
        ]
        everything += found
        times, memory, hours = [cost.seconds for cost in found], max(cost.memory for cost in found), gpu_hours(found)
        yield line(
            name,
            f"{len(found):,}",
            "over " * any(map(math.isnan, times)) + duration(_total(times)),
            _size(memory and idle + memory),
            _size(sum(cost.disk for cost in found)),
            _hours(hours) if hours else "–",
        )

    at_once = available_cores() // int(threads) if on_cpu else 1
    where = describe_device(device) + (f" with {threads} of its cores" if on_cpu else "")
    yield f"\nIn all: about {duration(_total([cost.seconds for cost in everything]))}, one job at a time on {where}."
    if at_once > 1:
        yield f"Snakemake runs up to {at_once} at once here."
    if views := sum(cost.views for cost in everything):
        yield f"Training sees {views:,.0f} views."
    needed, free = int(sum(cost.disk for cost in everything)), shutil.disk_usage(".").free
    yield f"Disk: {decimal(needed)} beside the downloads, of {decimal(free)} free."
    if any(math.isnan(cost.seconds) for cost in everything):
        yield 'A time that says "over" includes jobs whose cost is unknown until they have run.'
    if on_cpu:
        yield (
            f"* Calculated, not measured: {_hours(gpu_hours(everything))} GPU-hours in all, from the operations that "
            f"training counts and a GPU that keeps up {gpu_tflops:g} TFLOP/s. Give another rate with --gpu-tflops."
        )


def _row_of(job: Job) -> str:
    """Training gets a row for each of a paper's cells, over its seeds. Every other stage has one."""
    return (
        f"{job.stage}/{replace(job.cell, seed=None)}"
        if job.cell and job.stage in ("pretrain", "finetune")
        else job.stage
    )


def _total(seconds: list[float]) -> float:
    return sum(each for each in seconds if not math.isnan(each)) + SECONDS_A_JOB * len(seconds)


def _last_time(workspace: Workspace, job: Job) -> float:
    return float((workspace.manifest(job) or {}).get("runtime", {}).get("seconds", math.nan))


def _size(count: float) -> str:
    return decimal(int(count)) if count else "–"


def _hours(hours: float) -> str:
    return f"{hours:,.1f}" if hours >= 0.1 else "under 0.1"


def duration(seconds: float) -> str:
    unit = next((name for name, length in UNITS.items() if seconds >= 2 * length), None)
    return f"{seconds / UNITS[unit]:,.1f} {unit}" if unit else f"{seconds:.0f} s"
