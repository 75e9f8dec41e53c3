"""One job in several processes, through torchrun. This side keeps the lock, the log and the MLflow run.

Workers report in marked lines of JSON on their output. A byte on their input asks them to save and stop, and its end
tells them that this process is gone. Pipes pass through srun and ssh, where signals do not.
"""

import json
import os
import pickle
import shlex
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from actune.errors import ActuneError
from actune.progress import log
from actune.workflow.execution.gpus import visible_gpus
from actune.workflow.execution.task import Task

MARK = "actune:"


def run_in_processes(task: Task, details: Path) -> None:
    """`details` is the file for torchrun's own messages."""
    processes, nodes = task.job.processes, task.job.nodes
    environment = os.environ | {"OMP_NUM_THREADS": str(max(1, task.threads * nodes // processes))}
    if nodes == 1 and task.choose_device() == "cuda" and (gpus := visible_gpus()):
        environment["CUDA_VISIBLE_DEVICES"] = ",".join(gpus[position] for position in task.lease_gpus(processes))
    order = task.checkpoint.with_name("task.pickle")  # params.yaml may have changed since the job was planned
    # A plug-in's entries cannot be pickled. The workers load the plug-ins themselves.
    job, *inputs = (replace(each, uses={}, schemas={}) for each in (task.job, *task.inputs.values()))
    sent = replace(task, job=job, inputs=dict(zip(task.inputs, inputs, strict=True)), on_epoch=print, leases=None)
    order.write_bytes(pickle.dumps(sent))
    reports: dict[str, str] = {}

    log.info("running in %d processes", processes)
    with (
        details.open("a") as errors,
        subprocess.Popen(
            [*_torchrun(task), "--module", "actune.workflow.execution.worker", str(order)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=errors,
            env=environment,
            start_new_session=True,
        ) as torchrun,
    ):
        assert torchrun.stdin and torchrun.stdout
        workers_input = torchrun.stdin.fileno()

        def ask_to_stop(*_: object) -> None:
            reports["stopped"] = ""
            with suppress(BrokenPipeError):
                os.write(workers_input, b"\n")

        earlier = {number: signal.signal(number, ask_to_stop) for number in (signal.SIGINT, signal.SIGTERM)}
        try:
            for line in torchrun.stdout:
                _relay(line.decode(errors="replace"), task, reports)
        finally:
            for number, handler in earlier.items():
                signal.signal(number, handler)

    if "stopped" in reports:
        raise KeyboardInterrupt
    if torchrun.returncode or "device" not in reports:
        died = f"One of the job's {processes} processes died or could not start; see {details}."
        raise ActuneError(reports.get("error", f"{died} The same command resumes from the last checkpoint."))
    task.device_used = reports["device"]


def _relay(line: str, task: Task, reports: dict[str, str]) -> None:
    if MARK in line:
        with suppress(json.JSONDecodeError):  # cut short by a worker's death
            kind, content = json.loads(line.partition(MARK)[2])
            if kind == "log":
                log.log(content[0], "%s", content[1])
            elif kind == "history":
                task.on_epoch(content)
            else:
                reports.setdefault(kind, content)


def _torchrun(task: Task) -> list[str]:
    processes, nodes = task.job.processes, task.job.nodes
    command = [sys.executable, "-m", "torch.distributed.run", f"--nproc-per-node={processes // nodes}"]
    if nodes == 1:
        return [*command, "--standalone", "--local-addr=127.0.0.1"]
    runtime = task.runtime
    with socket.create_server(("", 0)) as probe:
        meeting_point = f"{runtime.first_node or socket.gethostname()}:{probe.getsockname()[1]}"
    launcher = shlex.split(runtime.launcher.replace("{nodes}", str(nodes)))
    return [*launcher, *command, f"--nnodes={nodes}", "--rdzv-backend=c10d", f"--rdzv-endpoint={meeting_point}"]
