"""The labels as the page sees them: those that the user brought, and the page's own table on top."""

import secrets
import threading
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

from filelock import FileLock

from actune.data.class_names import is_never_a_class, plain_spelling
from actune.data.folders.page_labels import PageImages
from actune.data.folders.page_table import Decision, PageTable, read_page_table, write_page_table
from actune.data.folders.tables.cells import clean
from actune.data.folders.twins import LONGEST_CODE, without_style
from actune.data.settings import FolderSettings
from actune.data.several import Several, all_classes_in, respelt, why_not_one_of_several
from actune.errors import ActuneError

LONGEST_NAME = 200
STEPS_KEPT = 200  # for undoing


class _Summary(NamedTuple):
    table: PageTable
    labels: dict[str, str]
    counts: dict[str, int]
    several: bool


class LabelStore:
    """A change is on disk before it returns. Other servers, and an editor, may change the file meanwhile."""

    def __init__(self, file: Path, lock: Path, images: PageImages, settings: FolderSettings | None = None) -> None:
        self.file, self.images = file, images
        self._named, self.several_labels = (settings.classes, settings.several_labels) if settings else ({}, None)
        self._locks = threading.RLock(), FileLock(lock)
        self._table = PageTable({})
        self._read_at: tuple[int, ...] = ()
        self._steps: dict[str, Callable[[PageTable], PageTable]] = {}
        self._summarised: _Summary | None = None

    @property
    def table(self) -> PageTable:
        """Gives a new object after each change."""
        with self._locks[0]:
            if self.file.exists() and self._read_at != (signature := self._signature()):
                self._table, self._read_at = self.images.follow(read_page_table(self.file)), signature
            return self._table

    def labels(self, table: PageTable) -> dict[str, str]:
        return self._summary(table).labels

    def has_several(self, table: PageTable) -> bool:
        """Tells whether an image may have any number of classes."""
        return self._summary(table).several

    def counts(self, table: PageTable) -> dict[str, int]:
        """Counts each class's labels. The classes are in the order in which they were added."""
        return self._summary(table).counts

    def named(self, table: PageTable) -> dict[str, str]:
        return {table.renamed.get(name, name): text or "" for name, text in self._named.items()}

    def decide(
        self, decisions: dict[str, Decision], seen: dict[str, str | None] | None = None
    ) -> tuple[str, list[str]]:
        """Gives a token for `undo`, as every change does, and the paths that it has left alone.

        Those have got another label than the one that the caller has `seen`, as from a second tab.
        """
        with self._locked() as table:
            if strangers := set(all_classes_in(each.label for each in decisions.values())) - self.counts(table).keys():
                raise ActuneError(f"There is no class {min(strangers)!r}. Another tab may have renamed it.")
            labels, changes, disputed = self.labels(table), {}, []
            for path, decision in decisions.items():
                if path in labels:  # a correction stays as it was picked, and a skip in another tab takes no label away
                    picked_by = table.decisions.get(path, Decision("")).picked_by
                    decision = Decision(decision.label or labels[path], picked_by, decision.checked)
                    if seen and labels[path] not in (seen[path], decision.label):
                        disputed.append(path)
                        continue
                notes = table.decisions.get(path, Decision("")).notes
                changes[path] = self.images.pinned(path, decision._replace(notes=notes))
            # The latest come last, so that an image that is skipped again makes room for the other skipped ones.
            unchanged = {path: decision for path, decision in table.decisions.items() if path not in changes}
            return self._change(table, table._replace(decisions=unchanged | changes)), disputed

    def add_class(self, name: str) -> str:
        with self._locked() as table:
            _refuse_twin(name := _as_class(name), classes := self.counts(table))
            return self._change(table, table._replace(classes=(*classes, name)))

    def rename_class(self, old: str, new: str) -> str:
        """Giving it the name of another class merges the two."""
        with self._locked() as table:
            classes, new = self.counts(table), _as_class(new)
            if old not in classes:
                raise ActuneError(f"There is no class {old!r}. Another tab may have renamed it.")
            if new not in classes:
                _refuse_twin(new, classes.keys() - {old})

            def now(name: str) -> str:
                return new if name == old else name

            renamed = {
                name: now(table.renamed.get(name, name))
                for name in [*table.renamed, *set(all_classes_in(self.images.brought.values())), *self._named]
            }
            moved = {path: each._replace(label=respelt(each.label, now)) for path, each in table.decisions.items()}
            after = table._replace(
                decisions=moved,
                classes=tuple(dict.fromkeys(map(now, classes))),
                renamed={name: renamed[name] for name in sorted(renamed) if renamed[name] != name},
                absent=tuple((path, each._replace(label=respelt(each.label, now))) for path, each in table.absent),
                notes=tuple((now(name), cells) for name, cells in table.notes),
            )
            return self._change(table, after)

    def pin(self) -> None:
        """Writes each row's picture, so that rows from an editor or an earlier release follow their pictures too."""
        with self._locked() as table:
            if table != read_page_table(self.file):
                self._write(table)

    def undo(self, token: str) -> str:
        """This is a change too, so undoing it does the step again."""
        with self._locked() as table:
            if token not in self._steps:
                raise ActuneError("That step can no longer be undone.")
            inverse = self._change(table, self._steps[token](table))
            self._steps.pop(token, None)
            return inverse

    def _change(self, before: PageTable, after: PageTable) -> str:
        """Saves the new table, and gives the token of that step."""
        paths = {
            path: (before.decisions.get(path), after.decisions.get(path))
            for path in before.decisions.keys() | after.decisions.keys()
            if before.decisions.get(path) != after.decisions.get(path)
        }
        parts = {name: pair for name, *pair in zip(before._fields, before, after, strict=True) if name != "decisions"}

        def undone(now: PageTable) -> PageTable:
            """What another tab has changed since stays."""
            restored = now.decisions | {
                path: old for path, (old, new) in paths.items() if now.decisions.get(path) == new
            }
            untouched: Any = {name: old for name, (old, new) in parts.items() if getattr(now, name) == new}
            return now._replace(decisions={path: each for path, each in restored.items() if each}, **untouched)

        self._check_several(after)
        self._write(after)
        self._steps[token := secrets.token_hex(8)] = undone
        if len(self._steps) > STEPS_KEPT:
            del self._steps[next(iter(self._steps))]
        return token

    def _summary(self, table: PageTable) -> "_Summary":
        """Keeps that of the latest table, since every request asks for it and a folder may bring many labels."""
        if not (summary := self._summarised) or summary.table is not table:
            labels = self.images.labels(table)
            counts = Counter(all_classes_in(labels.values()))
            ordered = {name: counts[name] for name in [*table.classes, *sorted({*counts, *self.named(table)})]}
            given = chain(self.images.brought.values(), (decision.label for decision in table.decisions.values()))
            several = bool(self.several_labels) or any(isinstance(label, Several) for label in given)
            self._summarised = summary = _Summary(table, labels, ordered, several)
        return summary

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


def _refuse_twin(name: str, classes: Iterable[str]) -> None:
    """A slash is the page's key for labelling by name, so it easily slips into one."""

    def meant(text: str) -> str:
        plain = plain_spelling(text.lstrip("/"))
        return without_style(plain) if len(plain) > LONGEST_CODE else plain

    if twin := next((each for each in classes if meant(each) == meant(name)), None):
        raise ActuneError(f"There is already a class {twin!r}, so no second one was made.")


def _as_class(name: str) -> str:
    """Spells the name as it will be read from a table."""
    name = unicodedata.normalize("NFC", clean(name))
    if not 0 < len(name) <= LONGEST_NAME or any(unicodedata.category(sign) in ("Cc", "Cs") for sign in name):
        raise ActuneError(f"A class's name should be one line of 1 to {LONGEST_NAME} characters.")
    if is_never_a_class(name):
        raise ActuneError(f"{name!r} stands for no label, so it cannot be a class. Skip such images instead.")
    return name
