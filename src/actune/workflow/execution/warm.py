"""A warm process for an engine's run. It imports torch and MLflow once, and each job is a fork of it.

Those imports take longer than a small job's work. The job's own process stays, as a stand-in that the engine waits
for and signals. It hands over its arguments, environment and standard streams, through a socket that only the same
user may use. If any of this is not possible, the job runs in its own process.
"""

import gc
import importlib
import json
import os
import runpy
import signal
import socket
import struct
import subprocess
import sys
import threading
import traceback
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

import psutil

from actune.errors import ActuneError

# In the order in which jobs need them. None shapes a result: a fork imports those from the source as it then is.
PRELOADED = (
    ("actune.workflow.tracking.client", "mlflow.store.tracking.sqlalchemy_store"),  # MLflow, with our settings for it
    ("torch._dynamo",),  # which every optimiser imports
    ("matplotlib.figure", "scipy.stats"),
)
SECONDS_BETWEEN_LOOKS = 0.3


class Fork:
    """`actune` with these arguments, in a fork of the engine's warm process. Raises OSError if it cannot be started."""

    def __init__(self, engine: psutil.Process, arguments: list[str]) -> None:
        order = {"arguments": arguments, "folder": str(Path.cwd()), "environment": dict(os.environ)}
        with socket.socket(socket.AF_UNIX) as connection:
            _connect(connection, engine)
            socket.send_fds(connection, [b"\n"], [0, 1, 2])
            connection.sendall(json.dumps(order).encode() + b"\n")
            self.replies = connection.makefile()  # which keeps the connection open
        if not (pid := self.replies.readline()):
            raise ConnectionError("The warm process has ended.")
        self.pid = int(pid)

    def wait(self) -> int:
        """Passes signals on until it ends. Returns its exit status."""
        signal.signal(signal.SIGINT, self._stop)
        signal.signal(signal.SIGTERM, self._stop)
        with self.replies:
            status = self.replies.readline()
        if not status:
            raise ActuneError("The job's process was killed, perhaps for lack of memory. The same command resumes.")
        return int(status)

    def _stop(self, *_: object) -> None:
        with suppress(ProcessLookupError):
            os.kill(self.pid, signal.SIGTERM)


def is_alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def _connect(connection: socket.socket, engine: psutil.Process) -> None:
    address = f"\0actune-{engine.pid}-{engine.create_time()}"  # abstract, so it leaves no file behind
    with socket.socket(socket.AF_UNIX) as listener, suppress(OSError):  # taken: an earlier job has started it
        listener.bind(address)
        listener.listen()
        command = [sys.executable, "-m", __name__, str(listener.fileno()), str(engine.pid)]
        silent = subprocess.DEVNULL
        subprocess.Popen(command, pass_fds=[listener.fileno()], stdin=silent, stdout=silent, stderr=silent)
    connection.connect(address)
    if not _is_same_user(connection):
        raise PermissionError


def _is_same_user(connection: socket.socket) -> bool:
    credentials = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, struct.calcsize("iII"))
    _, user, _ = struct.unpack("iII", credentials)
    return bool(user == os.getuid())


def _serve(listener: socket.socket, engine: psutil.Process) -> None:
    # Ctrl-C reaches the whole group of processes. A fork should hear of it once, from its stand-in.
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    listener.settimeout(SECONDS_BETWEEN_LOOKS)
    waiting = list(PRELOADED)
    while is_alive(engine):
        if waiting:  # a group at a time, so that the first jobs run meanwhile
            _preload(waiting.pop(0))
        with suppress(ChildProcessError):
            os.waitpid(-1, os.WNOHANG)  # a fork that has ended
        with suppress(TimeoutError), listener.accept()[0] as connection:
            if _is_same_user(connection) and os.fork() == 0:
                listener.close()
                _be_the_job(connection)


def _preload(modules: tuple[str, ...]) -> None:
    gc.disable()
    for module in modules:
        importlib.import_module(module)
    gc.freeze()  # collecting among these objects would copy their pages into each fork
    gc.enable()


def _be_the_job(connection: socket.socket) -> NoReturn:
    status = 1
    try:
        for number, stream in enumerate(socket.recv_fds(connection, 1, 3)[1]):
            os.dup2(stream, number)
            os.close(stream)
        # The old objects remember what kind of file they were opened on.
        sys.stdout = os.fdopen(1, "w", buffering=1, errors="backslashreplace", closefd=False)
        sys.stderr = os.fdopen(2, "w", buffering=1, errors="backslashreplace", closefd=False)
        order = json.loads(connection.makefile().readline())
        os.chdir(order["folder"])
        os.environ.update(order["environment"])
        threading.Thread(target=_end_with_stand_in, args=(connection,), daemon=True).start()
        connection.sendall(f"{os.getpid()}\n".encode())
        sys.argv[1:] = order["arguments"]
        runpy.run_module("actune", run_name="__main__")
    except SystemExit as exit_:
        if isinstance(exit_.code, str):
            print(exit_.code, file=sys.stderr)
        else:
            status = exit_.code or 0
    except BaseException:
        traceback.print_exc()
    finally:
        with suppress(OSError):
            sys.stdout.flush()
            sys.stderr.flush()
            connection.sendall(f"{status}\n".encode())
        os._exit(status)


def _end_with_stand_in(connection: socket.socket) -> None:
    with suppress(OSError):
        connection.recv(1)
    os._exit(1)


if __name__ == "__main__":
    _serve(socket.socket(fileno=int(sys.argv[1])), psutil.Process(int(sys.argv[2])))
    os._exit(0)  # tearing torch down takes a second
