"""Clocks, memory, and the table that is printed."""

import os
import resource
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import torch

T = TypeVar("T")
CORES = len(os.sched_getaffinity(0))


def isolated(function: Callable[..., T], *arguments: Any) -> T:
    """In a new process, so that no contender gains from another's caches or allocator settings."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def seconds_per_call(call: Callable[[], object], device: str = "cpu", at_least: float = 3) -> float:
    """The median of three or more timings, after a warm-up. A GPU is timed over runs of calls, as it works ahead."""
    calls = 20 if device == "cuda" else 1

    def timed() -> float:
        started = time.perf_counter()
        for _ in range(calls):
            call()
        if device == "cuda":
            torch.cuda.synchronize()
        return (time.perf_counter() - started) / calls

    timed()
    timings: list[float] = []
    while len(timings) < 3 or sum(timings) * calls < at_least:
        timings.append(timed())
    return statistics.median(timings)


def peak_gigabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9


def noise_images(count: int, side: int) -> np.ndarray:
    return np.random.default_rng(0).integers(0, 256, (count, side, side, 3), dtype=np.uint8)


def hardware() -> str:
    names = [line for line in Path("/proc/cpuinfo").read_text().splitlines() if line.startswith("model name")]
    gpu = f", {torch.cuda.get_device_name()}" if torch.cuda.is_available() else ""
    return (
        f"{CORES} cores of {names[0].split(': ')[1] if names else os.uname().machine}{gpu}; torch {torch.__version__}"
    )


def show(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def heading(*cells: str) -> None:
    print()
    show(*cells)
    print("|---" * len(cells) + "|")


def compare(work: str, ours: float, peer: str, theirs: float) -> None:
    """Rates, so higher is better."""
    digits = 0 if min(ours, theirs) > 100 else 1
    show(work, f"{ours:,.{digits}f}", peer, f"{theirs:,.{digits}f}", f"{ours / theirs:.2f}×")
