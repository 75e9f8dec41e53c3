"""A job's messages, on the screen and in its log file."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from pathlib import Path

from filelock import FileLock, Timeout

from actune import progress
from actune.errors import ActuneError
from actune.progress import log
from actune.workflow.planning.places import LOCKS

LONGEST_SILENCE = 25  # seconds


class _Screen(logging.Handler):
    def __init__(self, name: str) -> None:
        super().__init__()
        self.setFormatter(logging.Formatter(f"[{name}] %(message)s"))

    def emit(self, record: logging.LogRecord) -> None:
        progress.console.print(self.format(record), style="yellow" if record.levelno > logging.INFO else None)


class _File(logging.FileHandler):
    def handleError(self, record: logging.LogRecord) -> None:
        """A full disk is reported once, by the job, and not with a traceback for each line."""


@contextmanager
def _logging_to(*handlers: logging.Handler) -> Iterator[None]:
    earlier = log.handlers, log.propagate
    log.setLevel(logging.INFO)
    log.handlers, log.propagate = list(handlers), False
    try:
        yield
    finally:
        log.handlers, log.propagate = earlier


@contextmanager
def never_silent(name: str) -> Iterator[None]:
    """Shows messages under `name`, and a sign of life whenever there has been none for a while."""
    began = last_message = time.monotonic()
    ended = threading.Event()

    def note(record: logging.LogRecord) -> bool:
        nonlocal last_message
        last_message = time.monotonic()
        return True

    def break_silences() -> None:
        while not ended.wait(last_message + LONGEST_SILENCE - time.monotonic()):
            if time.monotonic() - last_message >= LONGEST_SILENCE:
                log.info("still running, after %s", timedelta(seconds=round(time.monotonic() - began)))

    watcher = threading.Thread(target=break_silences, daemon=True)
    with _logging_to(_Screen(name)):
        log.addFilter(note)
        watcher.start()
        try:
            yield
        finally:
            ended.set()
            watcher.join()
            log.removeFilter(note)


@contextmanager
def job_log(name: str, path: Path) -> Iterator[None]:
    path.parent.mkdir(parents=True, exist_ok=True)
    to_file = _File(path, encoding="utf-8", errors="backslashreplace", delay=True)  # a skipped job gets no file
    to_screen = _Screen(name)
    to_file.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%d %H:%M:%S"))
    # Two bars on one terminal would overwrite each other.
    terminal = FileLock(LOCKS / "terminal.lock")
    with suppress(Timeout):
        terminal.acquire(blocking=False)
    progress.bars_allowed = terminal.is_locked
    with _logging_to(to_file, to_screen):
        try:
            yield
        except Exception as error:
            log.removeHandler(to_screen)  # the command line shows the error
            log.error("%s", error, exc_info=not isinstance(error, ActuneError) or bool(error.__cause__))
            raise
        finally:
            terminal.release()
            with suppress(OSError):
                to_file.close()
