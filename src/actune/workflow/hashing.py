"""Content hashes, remembered by each file's size and times so that an unchanged file is read once."""

import hashlib
import json
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from actune.data.files import find_images


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def write_whole(path: Path, text: str) -> None:
    """Readers see the old file or the new one; a file that DVC has hard-linked is not written through."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        partial.write_text(text, encoding="utf-8")
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def _signature(path: Path) -> list[int]:
    status = path.stat()
    return [status.st_size, status.st_mtime_ns, status.st_ctime_ns]


class FileHashes:
    def __init__(self, store: Path) -> None:
        self.store, self.changed = store, False
        try:
            self.known: dict[str, list[Any]] = json.loads(store.read_text())
        except (OSError, ValueError):  # only a cache
            self.known = {}

    def __call__(self, path: Path) -> str | None:
        """None for a file that is missing or cannot be opened."""
        try:
            signature = _signature(path)
            if self.known.get(str(path), [])[:3] != signature:
                with path.open("rb") as stream:
                    self.known[str(path)] = [*signature, hashlib.file_digest(stream, "sha256").hexdigest()]
                self.changed = True
        except OSError:
            return None
        return str(self.known[str(path)][3])

    def of_images(self, folder: Path) -> str:
        """One hash for all images in `folder`. While none has changed, their own hashes stay on disk."""
        state = hashlib.sha256()
        for name in find_images(folder):
            state.update(ascii(name).encode())
            with suppress(OSError):  # a broken link, which the audit reports
                state.update(str(_signature(folder / name)).encode())
        if self.known.get(f"{folder}/", [None])[0] != state.hexdigest():
            self.known[f"{folder}/"], self.changed = [state.hexdigest(), digest(self.of_each_image(folder))], True
        return str(self.known[f"{folder}/"][1])

    def of_each_image(self, folder: Path) -> dict[str, str | None]:
        hashes = FileHashes(self.store.with_stem(f"hashes-{digest(str(folder))[:16]}"))
        found = {name: hashes(folder / name) for name in find_images(folder)}
        hashes.save()
        return found

    def save(self) -> None:
        if self.changed:
            with suppress(OSError):  # only a cache, and the disk may be full
                write_whole(self.store, json.dumps(self.known))
            self.changed = False
