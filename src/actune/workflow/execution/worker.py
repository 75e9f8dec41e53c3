"""One of the processes of a job. `launch` starts it, and describes how the two talk."""

import json
import logging
import os
import pickle
import signal
import stat
import sys
import threading
from datetime import timedelta
from pathlib import Path

from actune.errors import ActuneError
from actune.plugins import load_plugins
from actune.progress import log
from actune.workflow.execution.launch import MARK
from actune.workflow.execution.task import Task

LONGEST_SILENCE = timedelta(minutes=10)  # of a process that is frozen rather than dead


def _report(kind: str, content: object) -> None:
    sys.stdout.write(f"{MARK}{json.dumps([kind, content])}\n")
    sys.stdout.flush()


class _Relay(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        _report("log", [record.levelno, record.getMessage()])


def _obey_input() -> None:
    if stat.S_ISCHR(os.fstat(0).st_mode):  # a launcher that passes no input on
        return
    while os.read(0, 1):
        os.kill(os.getpid(), signal.SIGTERM)
    os._exit(1)


def main() -> None:
    threading.Thread(target=_obey_input, daemon=True).start()
    from torch import distributed

    task: Task = pickle.loads(Path(sys.argv[1]).read_bytes())
    leads = os.environ["RANK"] == "0"
    task.threads, task.gpu = int(os.environ.get("OMP_NUM_THREADS", 1)), int(os.environ["LOCAL_RANK"])
    task.on_epoch = lambda history: _report("history", history) if leads else None
    log.setLevel(logging.INFO)
    log.handlers, log.propagate = [_Relay() if leads else logging.NullHandler()], False
    try:
        load_plugins(task.plugins)
        backend = "cpu:gloo,cuda:nccl" if task.start_torch().type == "cuda" else "gloo"
        distributed.init_process_group(backend, timeout=LONGEST_SILENCE)
        task.run_stage()
    except KeyboardInterrupt:
        _report("stopped", "")
    except (ActuneError, OSError) as error:
        _report("error", str(error))
        sys.exit(1)
    else:
        if leads:
            _report("device", task.device_used)
    distributed.destroy_process_group()


if __name__ == "__main__":
    main()
