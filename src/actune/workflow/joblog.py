"""A job's messages, on the screen and in its log file."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from actune import progress
from actune.errors import ActuneError
from actune.progress import log
from actune.workflow.workspace import STATE


class _Screen(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        progress.console.print(self.format(record), style="yellow" if record.levelno > logging.INFO else None)


class _File(logging.FileHandler):
    def handleError(self, record: logging.LogRecord) -> None:
        """A full disk is reported once, by the job, and not with a traceback for each line."""


@contextmanager
def job_log(name: str, path: Path) -> Iterator[None]:
    path.parent.mkdir(parents=True, exist_ok=True)
    to_file, to_screen = _File(path, encoding="utf-8", errors="backslashreplace"), _Screen()
    to_file.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%d %H:%M:%S"))
    to_screen.setFormatter(logging.Formatter(f"[{name}] %(message)s"))
    log.setLevel(logging.INFO)
    log.handlers, log.propagate = [to_file, to_screen], False
    # Two bars on one terminal would overwrite each other.
    terminal = FileLock(STATE / "locks" / "terminal.lock")
    with suppress(Timeout):
        terminal.acquire(blocking=False)
    progress.bars_allowed = terminal.is_locked
    try:
        yield
    except Exception as error:
        log.removeHandler(to_screen)  # the command line shows the error
        log.error("%s", error, exc_info=not isinstance(error, ActuneError))
        raise
    finally:
        terminal.release()
        log.handlers, log.propagate = [], True
        with suppress(OSError):
            to_file.close()
