"""Content hashes, remembered by each file's size and times so that an unchanged file is read once."""

import hashlib
import json
import sqlite3
from contextlib import suppress
from pathlib import Path
from typing import Any

from actune.atomic import replacing, write_text
from actune.data.folders.finding import PassOver, ignore, walk_images
from actune.data.folders.table import FileTable, encode
from actune.models.settings import model_files
from actune.progress import progress
from actune.workflow.planning.places import STATE

REMEMBERED = STATE / "hashes.json"


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def hash_file(path: Path) -> str | None:
    """None for a file that is missing or cannot be opened."""
    try:
        if not path.is_file():  # opening a pipe would wait for ever
            return None
        with path.open("rb") as stream:
            return hashlib.file_digest(stream, "sha256").hexdigest()
    except OSError:
        return None


def hash_model(place: Path) -> str:
    return digest([hash_file(file) for file in model_files(place)])


def _signature(path: Path) -> list[int] | None:
    """What changes whenever the file does."""
    try:
        status = path.stat()
    except OSError:  # such as a broken link, which the audit reports
        return None
    return [status.st_size, status.st_mtime_ns, status.st_ctime_ns]


class FileHashes:
    def __init__(self) -> None:
        self.changed = False
        try:
            # For each path: its signature's numbers, and then its hash.
            self.known: dict[str, list[Any]] = json.loads(REMEMBERED.read_text())
        except (OSError, ValueError):  # only a cache
            self.known = {}

    def __call__(self, path: Path) -> str | None:
        """None for a file that is missing or cannot be opened."""
        if (signature := _signature(path)) is None:
            return None
        if remembered := self._recall(str(path), signature):
            return remembered
        if content := hash_file(path):
            self._remember(str(path), signature, content)
        return content

    def of_images(self, folder: Path) -> str:
        """One hash for all images in `folder`. While none has changed, their own hashes stay on disk."""
        # A sum, so that the files may come in any order.
        signature = [sum(int(digest([name, _signature(folder / name)]), 16) for name in walk_images(folder))]
        if remembered := self._recall(f"{folder}/", signature):
            return remembered
        content = digest_listing(list_images(folder))
        self._remember(f"{folder}/", signature, content)
        return content

    def save(self) -> None:
        if self.changed:
            with suppress(OSError):  # only a cache, and the disk may be full
                write_text(REMEMBERED, json.dumps(self.known))
            self.changed = False

    def _recall(self, key: str, signature: list[int]) -> str | None:
        *remembered_signature, content = self.known.get(key, [None])
        return content if remembered_signature == signature else None

    def _remember(self, key: str, signature: list[int], content: str) -> None:
        self.known[key], self.changed = [*signature, content], True


def list_images(folder: Path, pass_over: PassOver = ignore) -> FileTable:
    """Each image with the hash of its `content`. The table is saved, so that the next call reads only what changed."""
    saved = STATE / f"files-{digest(str(folder))[:16]}.sqlite"
    files, earlier = FileTable(walk_images(folder, pass_over)), FileTable()
    with suppress(sqlite3.Error):  # only a cache
        earlier.load(saved)
    with progress("listing images", len(files)) as advance:
        for name in files.paths():
            signature = str(_signature(folder / name))
            known = earlier.run("SELECT content FROM files WHERE path = ? AND signature = ?", encode(name), signature)
            (content,) = known.fetchone() or (None,)
            files.set(name, signature=signature, content=content or hash_file(folder / name))
            advance(1)
    with suppress(OSError, sqlite3.Error), replacing(saved) as draft:
        files.save(draft)
    return files


def digest_listing(files: FileTable) -> str:
    """The `digest` of the dictionary from path to content, without holding it in memory."""
    running, separator = hashlib.sha256(b"{"), ""
    for name, content in files.by_path("content"):
        running.update(f"{separator}{json.dumps(name)}: {json.dumps(content)}".encode())
        separator = ", "
    running.update(b"}")
    return running.hexdigest()
