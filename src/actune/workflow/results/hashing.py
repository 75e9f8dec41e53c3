"""Content hashes, remembered by each file's size and times so that an unchanged file is read once."""

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from actune.atomic import sha256_of, write_text
from actune.data.folders.finding import Listing, PassOver, ignore, walk_images
from actune.models.settings import model_files
from actune.progress import progress
from actune.workflow.planning.places import STATE

REMEMBERED = STATE / "hashes.json"
ANY_WRITING = 0o222


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def hash_file(path: Path) -> str | None:
    """Gives the file's SHA-256, or None if it is missing or cannot be opened."""
    try:
        return sha256_of(path) if path.is_file() else None  # opening a pipe would wait for ever
    except OSError:
        return None


def model_hashes(place: Path) -> Iterator[str]:
    """Gives today's hash, and then release 2's, which counted a tokenizer's settings if they happened to be there."""
    for files in (model_files(place), model_files(place, but="")):
        yield digest([hash_file(file) for file in files])


class FileHashes:
    """Hashes files, and remembers the hashes in `file`."""

    def __init__(self, file: Path = REMEMBERED) -> None:
        self.file, self.changed = file, False
        try:
            # For each file: the numbers that change whenever it does, and then its hash.
            self.known: dict[str, list[Any]] = json.loads(file.read_text())
        except (OSError, ValueError):  # only a cache
            self.known = {}

    def __call__(self, path: Path) -> str | None:
        """Gives the file's SHA-256, or None if it is missing or cannot be opened."""
        if not (status := _status(path)):
            return None
        if not status.st_mode & ANY_WRITING:
            # Jobs share such files by hard links, and each new link changes the ctime. The last link may stay alone.
            inode, signature = f"inode {status.st_dev} {status.st_ino}", [status.st_size, status.st_mtime_ns]
            if status.st_nlink > 1 or self.known.get(inode, [])[:-1] == signature:
                return self._hash(path, inode, signature)
        return self._hash(path, str(path), _signature(status))

    def of_images(self, folder: Path) -> str:
        """Gives one hash for all images in `folder`."""
        return digest(list_images(folder))

    def of_files(self, folder: Path, names: list[str]) -> Listing:
        """Hashes those files of the folder, and forgets all others."""
        hashes: Listing = {}
        with progress("listing images", len(names)) as advance:
            for name in names:
                status = _status(path := f"{folder}/{name}")  # as text, because making a Path takes longer than this
                hashes[name] = self._hash(path, name, _signature(status)) if status else None
                advance(1)
        for name in self.known.keys() - hashes.keys():
            del self.known[name]
            self.changed = True
        return hashes

    def follow_move(self, folder: Path, place: Path) -> None:
        """Remembers the files of a folder that was moved under their new paths."""
        for name in [name for name in self.known if name.startswith(f"{folder}/")]:
            self.known[f"{place}{name.removeprefix(str(folder))}"], self.changed = self.known.pop(name), True

    def save(self) -> None:
        if self.changed:
            with suppress(OSError):  # only a cache, and the disk may be full
                write_text(self.file, json.dumps(self.known))
            self.changed = False

    def _hash(self, path: Path | str, key: str, signature: list[int]) -> str | None:
        *remembered_signature, content = self.known.get(key, [None])
        if remembered_signature != signature and (content := hash_file(Path(path))):
            self.known[key], self.changed = [*signature, content], True
        return content


def list_images(folder: Path, pass_over: PassOver = ignore) -> Listing:
    """Gives the hash of each image. They are remembered apart from other files', which change with every job."""
    hashes = FileHashes(STATE / f"files-{digest(str(folder))[:16]}.json")
    try:
        return hashes.of_files(folder, sorted(walk_images(folder, pass_over)))
    finally:
        hashes.save()


def _status(path: Path | str) -> os.stat_result | None:
    try:
        return os.stat(path)  # noqa: PTH116
    except OSError:  # such as a broken link, which the audit reports
        return None


def _signature(status: os.stat_result) -> list[int]:
    return [status.st_size, status.st_mtime_ns, status.st_ctime_ns]
