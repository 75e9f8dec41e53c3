"""What the page's table means for the images as they are now, beside the labels that the user brought."""

import hashlib
import json
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from pathlib import Path

from pyarrow import parquet

from actune.data.catalogue import FILE, read_texts
from actune.data.class_names import is_never_a_class, plain_spelling
from actune.data.folders.page_table import Decision, PageTable
from actune.data.several import JOIN, all_classes_in, classes_in, read, respelt, split_label
from actune.errors import check_format

AUDIT, AUDIT_FORMAT = "files.json", 1  # beside a folder's catalogue
KEY_LENGTH = 16


def picture_key(digest: str, content: str) -> str:
    """Joins the hashes of the pixels and of the file. One outlasts an edit of its metadata, the other new `bands`."""
    return f"{digest[:KEY_LENGTH]}-{content[:KEY_LENGTH]}"


def is_of_file(key: str, file: bytes) -> bool:
    return key.endswith(hashlib.sha256(file).hexdigest()[:KEY_LENGTH])


class PageImages:
    """Finds the pictures that the rows of the page's table are about."""

    def __init__(self, keys: Mapping[str, str], entries: Iterable[str], brought: Mapping[str, str]) -> None:
        """`keys` has every file's `picture_key`. The `entries` stand for their copies, with `brought` labels."""
        self.keys, self.brought = keys, brought
        self._plain, self._is_never_a_class = cache(plain_spelling), cache(is_never_a_class)
        self._classes = set(map(self._plain, all_classes_in(brought.values())))
        by_pixels = {keys[path].split("-")[0]: path for path in entries}
        self._homes = {
            half: home for key in keys.values() if (home := by_pixels.get(key.split("-")[0])) for half in key.split("-")
        }

    def follow(self, table: PageTable) -> PageTable:
        """Moves each row to the path that its picture has now."""
        decisions: dict[str, Decision] = {}
        absent = []
        for path, decision in [*table.absent, *table.decisions.items()]:
            if not (home := self._home(decision.picture or self.keys.get(path, ""))):
                absent.append((path, decision))
                continue
            decision = decision._replace(picture=self.keys[home]) if decision.picture else self.pinned(home, decision)
            if earlier := decisions.pop(home, None):
                decision = decision if decision.label else earlier
                decision = decision._replace(notes=decision.notes if any(decision.notes) else earlier.notes)
            decisions[home] = decision
        return table._replace(decisions=decisions, absent=tuple(absent))

    def pinned(self, path: str, decision: Decision) -> Decision:
        return decision._replace(picture=self.keys[path], was=self.brought.get(path, ""))

    def labels(self, table: PageTable) -> dict[str, str]:
        """Gives each picture the label that was changed last: the page's or the user's. `table` is from `follow`."""
        renamed = cache(lambda label: respelt(label, lambda name: table.renamed.get(name, name)))
        labels = {path: renamed(label) for path, label in self.brought.items()}
        known = self._classes.union(table.classes)
        for path, decision in table.decisions.items():
            was = self._plain(decision.was)
            # If no image has the old label any more, the class was renamed, and this image was not corrected.
            is_still_a_label = self._classes.issuperset(map(self._plain, classes_in(decision.was)))
            is_corrected = self._plain(self.brought.get(path, was)) != was and is_still_a_label
            # A row of zeros comes to mean "no class" once images may have several, and the user has changed nothing.
            is_corrected &= bool(was or classes_in(self.brought.get(path)))
            if not self._is_never_a_class(decision.label) and not is_corrected:
                typed = decision.label if decision.label in known else split_label(decision.label, JOIN)
                labels[path] = typed if known.issuperset(classes_in(typed)) else decision.label
        return labels

    def lost(self, table: PageTable) -> Iterator[tuple[str, bool]]:
        """Gives each path whose labelled picture is gone, and whether an unlabelled one has taken its place."""
        labels = self.labels(table)
        for path, decision in table.absent:
            if decision.label:
                yield path, path in self.keys and self._home(self.keys[path]) not in labels

    def _home(self, key: str) -> str | None:
        return next(filter(None, map(self._homes.get, key.split("-"))), None)


def page_images(prepared: Path) -> PageImages:
    """Gives the images of a prepared folder, as the labelling page needs them."""
    audit = json.loads((prepared / AUDIT).read_text())
    check_format(audit["format"], AUDIT_FORMAT, prepared / AUDIT)
    columns = ["path", "picture", "content", "brought"]
    table = parquet.read_table(prepared / FILE, columns=columns)
    paths, digests, contents, labels = (read_texts(table, column) for column in columns)
    keys = dict(zip(paths, map(picture_key, digests, contents), strict=True))
    brought = {path: read(label) for path, label in zip(paths, labels, strict=True) if label}
    return PageImages(keys | audit["copies"], paths, brought)
