"""What a job can find out about the engine that called it."""

import os
import re
import signal
import threading
import time
from pathlib import Path

import psutil

from actune.workflow.planning.stages import STAGES

# Snakemake's main process tells its jobs these.
FORCED_JOBS, SNAKEMAKE_PID = "ACTUNE_FORCED_JOBS", "ACTUNE_SNAKEMAKE_PID"


def engine_forces(name: str) -> bool:
    if name in os.environ.get(FORCED_JOBS, "").split():
        return True
    # DVC tells its stages nothing of -f, so look at how it was called.
    arguments = dvc.cmdline() if (dvc := _calling_dvc()) else []
    return any(re.fullmatch(r"--force(-downstream)?|-[ipqsvPR]*f[ipqsvPR]*", argument) for argument in arguments)


def dvc_runs_everything() -> bool:
    """Tells whether the calling DVC was given no stage to stop at."""
    dvc = _calling_dvc()
    return dvc is not None and not any(argument.partition("@")[0] in STAGES for argument in dvc.cmdline())


def stop_with_dvc() -> None:
    """DVC passes no SIGTERM on, and its job would go on alone for days."""

    def watch(dvc: psutil.Process) -> None:
        while is_alive(dvc):
            time.sleep(0.5)
        os.kill(os.getpid(), signal.SIGTERM)

    if dvc := _calling_dvc():
        threading.Thread(target=watch, args=(dvc,), daemon=True).start()


def in_engines_run(stage: str) -> bool:
    """Tells whether an engine has taken care of the job's inputs. A DVC stage of the user's own has not."""
    dvc_stage = os.environ.get("DVC_STAGE", "").rpartition(":")[2].partition("@")[0]  # from [file:]stage[@cell]
    return SNAKEMAKE_PID in os.environ or dvc_stage == stage


def local_engine() -> psutil.Process | None:
    """Finds the engine that started this job itself, and not through a cluster's queue."""
    pid = os.environ.get(SNAKEMAKE_PID)
    snakemake = next((parent for parent in psutil.Process().parents() if str(parent.pid) == pid), None)
    return snakemake or _calling_dvc()


def _calling_dvc() -> psutil.Process | None:
    parents = psutil.Process().parents() if "DVC_STAGE" in os.environ else []
    return next((parent for parent in parents if "dvc" in [Path(word).name for word in parent.cmdline()[:3]]), None)


def is_alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
