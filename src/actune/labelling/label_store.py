"""The labels as the page sees them: those that the user brought, and the page's own table on top."""

import secrets
import threading
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any

from filelock import FileLock

from actune.data.class_names import is_never_a_class
from actune.data.folders.page_labels import PageImages
from actune.data.folders.page_table import Decision, PageTable, read_page_table, write_page_table
from actune.data.folders.tables.cells import clean
from actune.data.settings import FolderSettings
from actune.data.several import Several, all_classes_in, respelt, why_not_one_of_several
from actune.errors import ActuneError

LONGEST_NAME = 200
STEPS_KEPT = 200  # for undoing


class LabelStore:
    """A change is on disk before it returns. Other servers, and an editor, may change the file meanwhile."""

    def __init__(self, file: Path, lock: Path, images: PageImages, settings: FolderSettings | None = None) -> None:
        self.file, self.images = file, images
        self._named, self.several_labels = (settings.classes, settings.several_labels) if settings else ({}, None)
        self._locks = threading.RLock(), FileLock(lock)
        self._table = PageTable({})
        self._read_at: tuple[int, ...] = ()
        self._steps: dict[str, Callable[[PageTable], PageTable]] = {}

    @property
    def table(self) -> PageTable:
        """A new object after each change."""
        with self._locks[0]:
            if self.file.exists() and self._read_at != (signature := self._signature()):
                self._table, self._read_at = self.images.follow(read_page_table(self.file)), signature
            return self._table

    def labels(self, table: PageTable) -> dict[str, str]:
        return self.images.labels(table)

    def has_several(self, table: PageTable) -> bool:
        """Tells whether an image may have any number of classes."""
        labels = chain(self.images.brought.values(), (decision.label for decision in table.decisions.values()))
        return bool(self.several_labels) or any(isinstance(label, Several) for label in labels)

    def named(self, table: PageTable) -> dict[str, str]:
        return {table.renamed.get(name, name): text or "" for name, text in self._named.items()}

    def counts(self, table: PageTable) -> dict[str, int]:
        """Of each class, in an order that keeps its key as others are added."""
        counts = Counter(all_classes_in(self.labels(table).values()))
        return {name: counts[name] for name in [*table.classes, *sorted({*counts, *self.named(table)})]}

    def decide(self, decisions: dict[str, Decision]) -> str:
        """Like every change, it gives a token for `undo`."""
        with self._locked() as table:
            if strangers := set(all_classes_in(each.label for each in decisions.values())) - self.counts(table).keys():
                raise ActuneError(f"There is no class {min(strangers)!r}. Another tab may have renamed it.")
            labels, changes = self.labels(table), {}
            for path, decision in decisions.items():
                earlier = table.decisions.get(path, Decision(""))
                if path in labels:  # a correction stays as it was picked, and a skip in another tab takes no label away
                    decision = Decision(decision.label or labels[path], earlier.picked_by, decision.checked)
                changes[path] = self.images.pinned(path, decision._replace(notes=earlier.notes))
            return self._change(table, changes)

    def add_class(self, name: str) -> str:
        with self._locked() as table:
            return self._change(table, {}, classes=tuple(dict.fromkeys([*self.counts(table), _as_class(name)])))

    def rename_class(self, old: str, new: str) -> str:
        """To the name of another class, it merges the two."""
        with self._locked() as table:
            classes, new = self.counts(table), _as_class(new)
            if old not in classes:
                raise ActuneError(f"There is no class {old!r}. Another tab may have renamed it.")

            def now(name: str) -> str:
                return new if name == old else name

            renamed = {
                name: now(table.renamed.get(name, name))
                for name in [*table.renamed, *set(all_classes_in(self.images.brought.values())), *self._named]
            }
            moved = {path: each._replace(label=respelt(each.label, now)) for path, each in table.decisions.items()}
            return self._change(
                table,
                {path: each for path, each in moved.items() if each != table.decisions[path]},
                classes=tuple(dict.fromkeys(map(now, classes))),
                renamed={name: renamed[name] for name in sorted(renamed) if renamed[name] != name},
                absent=tuple((path, each._replace(label=respelt(each.label, now))) for path, each in table.absent),
                notes=tuple((now(name), cells) for name, cells in table.notes),
            )

    def pin(self) -> None:
        """Writes each row's picture, so that rows from an editor or an earlier release follow their pictures too."""
        with self._locked() as table:
            if table != read_page_table(self.file):
                self._write(table)

    def undo(self, token: str) -> None:
        with self._locked() as table:
            if token not in self._steps:
                raise ActuneError("That step can no longer be undone.")
            self._write(self._steps[token](table))
            del self._steps[token]

    def _change(self, before: PageTable, changes: dict[str, Decision], **parts: Any) -> str:
        """`parts` are the table's other fields that change."""
        former = {path: before.decisions.get(path) for path in changes}
        former_parts = {name: getattr(before, name) for name in parts}

        def undone(now: PageTable) -> PageTable:
            """What another tab has changed since stays."""
            restored = now.decisions | {
                path: former[path] for path in changes if now.decisions.get(path) == changes[path]
            }
            decisions = {path: decision for path, decision in restored.items() if decision}
            untouched = {name: value for name, value in former_parts.items() if getattr(now, name) == parts[name]}
            return now._replace(decisions=decisions, **untouched)

        # The latest come last, so that an image that is skipped again makes room for the other skipped ones.
        unchanged = {path: decision for path, decision in before.decisions.items() if path not in changes}
        self._check_several(after := before._replace(decisions=unchanged | changes, **parts))
        self._write(after)
        self._steps[token := secrets.token_hex(8)] = undone
        if len(self._steps) > STEPS_KEPT:
            del self._steps[next(iter(self._steps))]
        return token

    def _check_several(self, table: PageTable) -> None:
        """Refuses what would stop the next run, since the page could not be opened to mend it."""
        if self.has_several(table):
            if self.several_labels is False:
                raise ActuneError("An image takes one class here, because params.yaml sets `several_labels` to false.")
            if fault := next(filter(None, map(why_not_one_of_several, self.counts(table))), None):
                raise ActuneError(fault)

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
    if is_never_a_class(name):
        raise ActuneError(f"{name!r} stands for no label, so it cannot be a class. Skip such images instead.")
    return name
