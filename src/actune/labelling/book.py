"""The labels as the page sees them: those that the user brought, and the page's own table on top."""

import secrets
import threading
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock

from actune.data.folders.page_table import Decision, PageTable, read_page_table, write_page_table
from actune.data.folders.tables.cells import clean
from actune.errors import ActuneError

LONGEST_NAME = 200
STEPS_KEPT = 200  # for undoing


class Book:
    """A change is on disk before it returns. Other servers, and an editor, may change the file meanwhile."""

    def __init__(self, file: Path, lock: Path, brought: dict[str, str]) -> None:
        self.file, self.brought = file, brought
        self._locks = threading.RLock(), FileLock(lock)
        self._table = PageTable({})
        self._read_at: tuple[int, ...] = ()
        self._steps: dict[str, Callable[[PageTable], PageTable]] = {}

    @property
    def table(self) -> PageTable:
        """A new object after each change."""
        with self._locks[0]:
            if self.file.exists() and self._read_at != (signature := self._signature()):
                self._table, self._read_at = read_page_table(self.file), signature
            return self._table

    def labels(self, table: PageTable) -> dict[str, str]:
        return self.brought | {path: decision.label for path, decision in table.decisions.items() if decision.label}

    def counts(self, table: PageTable) -> dict[str, int]:
        """Of each class, in an order that keeps its key as others are added."""
        counts = Counter(self.labels(table).values())
        return {name: counts[name] for name in [*table.classes, *sorted(counts)]}

    def decide(self, decisions: dict[str, Decision]) -> str:
        """Like every change, it gives a token for `undo`."""
        with self._locked() as table:
            if strangers := {decision.label for decision in decisions.values()} - {"", *self.counts(table)}:
                raise ActuneError(f"There is no class {min(strangers)!r}. Another tab may have renamed it.")
            labels, changes = self.labels(table), {}
            for path, decision in decisions.items():
                if path in labels:  # a correction stays as it was picked, and a skip in another tab takes no label away
                    picked_by = table.decisions.get(path, Decision("")).picked_by
                    decision = Decision(decision.label or labels[path], picked_by, decision.checked)
                changes[path] = decision
            return self._change(table, changes, table.classes)

    def add_class(self, name: str) -> str:
        with self._locked() as table:
            return self._change(table, {}, tuple(dict.fromkeys([*self.counts(table), _as_class(name)])))

    def rename_class(self, old: str, new: str) -> str:
        """To the name of another class, it merges the two."""
        with self._locked() as table:
            classes, new = self.counts(table), _as_class(new)
            if old not in classes:
                raise ActuneError(f"There is no class {old!r}. Another tab may have renamed it.")
            members = (path for path, label in self.labels(table).items() if label == old)
            changes = {path: table.decisions.get(path, Decision(""))._replace(label=new) for path in members}
            return self._change(table, changes, tuple(dict.fromkeys(new if name == old else name for name in classes)))

    def undo(self, token: str) -> None:
        with self._locked() as table:
            if token not in self._steps:
                raise ActuneError("That step can no longer be undone.")
            self._write(self._steps[token](table))
            del self._steps[token]

    def _change(self, before: PageTable, changes: dict[str, Decision], classes: tuple[str, ...]) -> str:
        former, former_classes = {path: before.decisions.get(path) for path in changes}, before.classes

        def undone(now: PageTable) -> PageTable:
            """What another tab has changed since stays."""
            restored = now.decisions | {
                path: former[path] for path in changes if now.decisions.get(path) == changes[path]
            }
            decisions = {path: decision for path, decision in restored.items() if decision}
            return PageTable(decisions, former_classes if now.classes == classes else now.classes)

        # The latest come last, so that an image that is skipped again makes room for the other skipped ones.
        unchanged = {path: decision for path, decision in before.decisions.items() if path not in changes}
        self._write(PageTable(unchanged | changes, classes))
        self._steps[token := secrets.token_hex(8)] = undone
        if len(self._steps) > STEPS_KEPT:
            del self._steps[next(iter(self._steps))]
        return token

    def _write(self, table: PageTable) -> None:
        write_page_table(table, self.file)
        self._table, self._read_at = table, self._signature()

    @contextmanager
    def _locked(self) -> Iterator[PageTable]:
        with self._locks[0], self._locks[1]:
            yield self.table

    def _signature(self) -> tuple[int, ...]:
        status = self.file.stat()
        return status.st_ino, status.st_mtime_ns, status.st_size


def _as_class(name: str) -> str:
    """As a table will be read."""
    name = unicodedata.normalize("NFC", clean(name))
    if not 0 < len(name) <= LONGEST_NAME or any(unicodedata.category(sign) in ("Cc", "Cs") for sign in name):
        raise ActuneError(f"A class's name should be one line of 1 to {LONGEST_NAME} characters.")
    return name
