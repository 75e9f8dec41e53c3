"""Time and memory of the streaming stages, on a folder of 50,000 images and on one of ten times as many."""

import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
from PIL import Image

from benchmarks.figures import Table
from benchmarks.measuring import table

PARAMS = """
name: scale
datasets: [noise]
methods: [act]
seeds: [0]
folders: {noise: {images: images, test_share: 0.0}}
pretrain: {encoder: {architecture: small, width: 4}, epochs: 1, views: 2, hidden_dim: 64, dim: 16}
runtime: {device: cpu}
"""


def measure(root: Path, job: str) -> str:
    """Wall time, and the peak of the memory that no file backs."""
    started, peak = time.perf_counter(), 0
    with subprocess.Popen([sys.executable, "-m", "actune", "run", job], cwd=root, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None:
            with suppress(psutil.NoSuchProcess):
                memory = psutil.Process(process.pid).memory_info()
                peak = max(peak, memory.rss - memory.shared)
            time.sleep(0.05)
    if process.returncode:
        raise RuntimeError(f"{job} failed")
    return f"{time.perf_counter() - started:.0f} s, {peak / 1e9:.2f} GB"


def run() -> Table:
    rows = []
    generator = np.random.default_rng(0)
    for count in (50_000, 500_000):
        with tempfile.TemporaryDirectory(dir=".") as folder:
            root = Path(folder)
            for label in range(10):
                (place := root / "images" / str(label)).mkdir(parents=True)
                for number in range(count // 10):
                    Image.fromarray(generator.integers(0, 256, (32, 32, 3), np.uint8)).save(place / f"{number}.bmp")
            (root / "params.yaml").write_text(PARAMS)
            jobs = ("download/noise", "prepare/noise", "cache/noise-s0", "pretrain/noise-act-s0")
            rows.append([f"{count:,}", *(measure(root, job) for job in jobs)])
    return table(["Images at 32 px", "`download` (listing)", "`prepare`", "`cache`", "An epoch"], rows)
