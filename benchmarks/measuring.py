"""Clocks, memory, and tables of what they measure."""

import math
import os
import re
import resource
import statistics
import subprocess
import sys
import time
import traceback
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, suppress
from multiprocessing import get_context
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
import torch

from benchmarks.figures import Table

T = TypeVar("T")
Work = tuple[Callable[[], object], int]  # a call, and the number of items that it handles
CORES = len(os.sched_getaffinity(0))
TURNS = 5
_work_of_this_process: list[Work] = []


def isolated(function: Callable[..., T], *arguments: Any) -> T:
    """In a new process, so that no contender gains from another's caches or allocator settings."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def seconds_per_call(call: Callable[[], object], device: str = "cpu") -> float:
    """Over a second or more. A GPU is timed over runs of calls, as it works ahead."""
    started, calls, run = time.perf_counter(), 0, 20 if device == "cuda" else 1
    while (seconds := time.perf_counter() - started) < 1:
        for _ in range(run):
            call()
        if device == "cuda":
            torch.cuda.synchronize()
        calls += run
    return seconds / calls


def rates_in_turns(*contenders: Callable[[], Work], device: str = "cpu") -> list[float]:
    """Each one's median rate, in a process of its own, or NaN if it fails.

    They take turns, since a shared machine's speed drifts.
    """
    with ExitStack() as stack:
        pools = [stack.enter_context(ProcessPoolExecutor(1, get_context("spawn"))) for _ in contenders]
        entries = list(zip(pools, contenders, strict=True))
        warm_ups = [pool.submit(_rate, contender, device) for pool, contender in entries]
        for error in filter(None, [warm_up.exception() for warm_up in warm_ups]):
            traceback.print_exception(error)
        rates: list[list[float]] = [[] for _ in contenders]
        for _ in range(TURNS):
            for (pool, contender), warm_up, its_rates in zip(entries, warm_ups, rates, strict=True):
                its_rates.append(math.nan if warm_up.exception() else pool.submit(_rate, contender, device).result())
    return [statistics.median(its_rates) for its_rates in rates]


def _rate(contender: Callable[[], Work], device: str) -> float:
    if not _work_of_this_process:
        _work_of_this_process.append(contender())
    call, items = _work_of_this_process[0]
    return items / seconds_per_call(call, device)


def run_command(command: str, place: Path, quiet: bool = False) -> None:
    """With this environment's program, whether or not it is activated."""
    program, *arguments = command.split()
    subprocess.run([Path(sys.executable).with_name(program), *arguments], cwd=place, capture_output=quiet, check=True)


class Cost(NamedTuple):
    seconds: float
    gigabytes: float


def cost_of(command: list[str], place: Path) -> Cost:
    """Its memory is the peak over all of its processes together, with shared pages counted once."""
    import psutil  # which the GPU's benchmarks must do without

    others, started, peak = set(psutil.pids()), time.perf_counter(), 0
    running = subprocess.Popen([Path(sys.executable).with_name(command[0]), *command[1:]], cwd=place)
    while running.poll() is None:
        # Not its children: the warm process outlives the job that started it.
        new = [each for each in psutil.process_iter() if each.pid not in others]
        with suppress(psutil.Error):
            peak = max(peak, sum(each.memory_full_info().pss for each in new if each.uids().real == os.getuid()))
        with suppress(subprocess.TimeoutExpired):
            running.wait(0.5)
    if running.returncode:
        sys.exit(f"Error: `{' '.join(command)}` failed.")
    return Cost(time.perf_counter() - started, peak / 1e9)


def peak_gigabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9


def noise_images(count: int, side: int) -> np.ndarray:
    return np.random.default_rng(0).integers(0, 256, (count, side, side, 3), dtype=np.uint8)


def hardware() -> str:
    """With the processor's family, since a virtual machine's name for it leaves the generation out."""
    cpu = dict(re.findall(r"^(.+?)\s*: (.*)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE))
    name = f"{cpu['model name']} (family {cpu['cpu family']})" if "cpu family" in cpu else os.uname().machine
    gpu = f", {torch.cuda.get_device_name()}" if torch.cuda.is_available() else ""
    return f"{CORES} cores of {name}{gpu}; torch {torch.__version__}"


def table(header: list[str], rows: list[list[str]]) -> Table:
    return {"hardware": hardware(), "header": header, "rows": rows}


def compare(work: str, ours: float, peer: str, theirs: float) -> list[str]:
    """A row of rates, so higher is better."""
    if math.isnan(ours / theirs):
        sys.exit(f"Error: a contender failed in: {work}.")
    digits = 0 if min(ours, theirs) > 100 else 1
    return [work, f"{ours:,.{digits}f}", peer, f"{theirs:,.{digits}f}", f"{ours / theirs:.2f}×"]
