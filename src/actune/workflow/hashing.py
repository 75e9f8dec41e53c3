"""Content hashes, remembered by each file's size and times so that an unchanged file is read once."""

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from actune.data.files import walk_images
from actune.data.spill import DiskDict

Remembered = list[Any]  # what told that a file or folder was unchanged, and then its hash


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def write_whole(path: Path, text: str | Iterator[str]) -> None:
    """Readers see the old file or the new one; a file that DVC has hard-linked is not written through."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        with partial.open("w", encoding="utf-8") as stream:
            stream.writelines([text] if isinstance(text, str) else text)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def _signature(path: Path) -> list[int]:
    status = path.stat()
    return [status.st_size, status.st_mtime_ns, status.st_ctime_ns]


def _refresh(path: Path, known: Remembered | None) -> Remembered | None:
    try:
        signature = _signature(path)
        if known and known[:-1] == signature:
            return known
        with path.open("rb") as stream:
            return [*signature, hashlib.file_digest(stream, "sha256").hexdigest()]
    except OSError:
        return None


class FileHashes:
    def __init__(self, store: Path) -> None:
        self.store, self.changed = store, False
        try:
            self.known: dict[str, Remembered] = json.loads(store.read_text())
        except (OSError, ValueError):  # only a cache
            self.known = {}

    def __call__(self, path: Path) -> str | None:
        """None for a file that is missing or cannot be opened."""
        before = self.known.get(str(path))
        if not (now := _refresh(path, before)):
            return None
        if now != before:
            self.known[str(path)], self.changed = now, True
        return str(now[-1])

    def of_images(self, folder: Path) -> str:
        """One hash for all images in `folder`. While none has changed, their own hashes stay on disk."""
        state = 0  # a sum, so that the files may come in any order
        for name in walk_images(folder):
            signature = None
            with suppress(OSError):  # a broken link, which the audit reports
                signature = _signature(folder / name)
            state += int(digest([name, signature]), 16)
        if self.known.get(f"{folder}/", [None])[0] != state:
            together = hashlib.sha256(b"{")  # the `digest` of a dictionary, an item at a time
            for number, (name, content) in enumerate(self.of_each_image(folder).items()):
                together.update(f"{', ' if number else ''}{json.dumps(name)}: {json.dumps(content)}".encode())
            together.update(b"}")
            self.known[f"{folder}/"], self.changed = [state, together.hexdigest()], True
        return str(self.known[f"{folder}/"][1])

    def of_each_image(self, folder: Path) -> DiskDict[str | None]:
        store = self.store.with_name(f"hashes-{digest(str(folder))[:16]}.jsonl")
        known: DiskDict[Remembered] = DiskDict()
        with suppress(OSError, ValueError), store.open() as lines:  # only a cache
            known = DiskDict(map(json.loads, lines))
        now = DiskDict((name, _refresh(folder / name, known.get(name))) for name in walk_images(folder))
        with suppress(OSError):
            write_whole(store, (json.dumps(item) + "\n" for item in now.items()))
        return DiskDict((name, found[-1] if found else None) for name, found in now.items())

    def save(self) -> None:
        if self.changed:
            with suppress(OSError):  # only a cache, and the disk may be full
                write_whole(self.store, json.dumps(self.known))
            self.changed = False
