"""Which GPUs the user allows, and leases that keep two jobs off the same one. Free of torch, for planning."""

import os
import shutil
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import takewhile

from filelock import FileLock, Timeout

from actune.errors import ActuneError
from actune.progress import log
from actune.workflow.planning.places import LOCKS


def visible_gpus() -> list[str]:
    """Their names in CUDA_VISIBLE_DEVICES, in the order in which torch numbers them."""
    if (allowed := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        names = (name.strip() for name in allowed.split(","))
        return list(takewhile(lambda name: name.isdigit() or name.startswith(("GPU-", "MIG-")), names))
    if not shutil.which("nvidia-smi"):
        return []
    listing = subprocess.run(["nvidia-smi", "--list-gpus"], capture_output=True, text=True).stdout
    return [str(number) for number in range(sum(line.startswith("GPU ") for line in listing.splitlines()))]


@contextmanager
def lease(count: int, gpus: list[str]) -> Iterator[list[int]]:
    """Waits until `count` of `gpus` are free, and yields their positions. A lease ends with its process."""
    if count > len(gpus):
        raise ActuneError(f"This job has {count} `processes` on each node, but only {len(gpus)} GPUs are visible.")
    # Slurm numbers each allocation's GPUs from 0.
    place = LOCKS / f"gpus-{os.uname().nodename}-{os.environ.get('SLURM_JOB_ID', 'local')}"
    held: set[int] = set()
    with ExitStack() as leases:
        with FileLock(place / "queue"):  # one job gathers at a time, so two never hold half of what each needs
            waited = False
            while True:
                for position, name in enumerate(gpus):
                    if len(held) < count and position not in held:
                        with suppress(Timeout):
                            leases.enter_context(FileLock(place / name.replace("/", "-"), blocking=False))
                            held.add(position)
                if len(held) == count:
                    break
                if not waited:
                    log.info("waiting for a free GPU")
                waited = True
                time.sleep(0.2)
        yield sorted(held)
