"""A cache of bytes by key, in an SQLite file. Deleting the file costs time and nothing else."""

import errno
import sqlite3
import threading
import zlib
from pathlib import Path
from typing import Any

from actune.errors import ActuneError


class BlobCache:
    """Without a `file`, it lasts until it is closed. Threads may share it."""

    def __init__(self, file: Path | None = None) -> None:
        self.file, self.lock = file, threading.Lock()
        if file:
            file.parent.mkdir(parents=True, exist_ok=True)
        self.database = sqlite3.connect(file or "", check_same_thread=False)
        self._run("PRAGMA page_size = 16384")
        self._run("PRAGMA synchronous = OFF")  # checksums catch what a power failure leaves
        self._run("CREATE TABLE IF NOT EXISTS blobs (key TEXT PRIMARY KEY, checksum INTEGER, content BLOB)")
        self._run("CREATE TEMPORARY TABLE used (key TEXT PRIMARY KEY) WITHOUT ROWID")

    def get(self, key: str) -> bytes | None:
        self._run("REPLACE INTO used VALUES (?)", key)
        for checksum, content in self._run("SELECT checksum, content FROM blobs WHERE key = ?", key):
            if zlib.crc32(content) == checksum:
                return bytes(content)
        return None

    def put(self, key: str, content: bytes) -> None:
        self._run("REPLACE INTO used VALUES (?)", key)
        self._run("REPLACE INTO blobs VALUES (?, ?, ?)", key, zlib.crc32(content), content)

    def drop_unused(self) -> None:
        """Forgets all that was neither asked for nor put since it was opened."""
        self._run("DELETE FROM blobs WHERE key NOT IN used")

    def commit(self) -> None:
        """What was put so far outlives a kill."""
        if self.database.in_transaction:
            self._run("COMMIT")

    def __enter__(self) -> "BlobCache":
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        try:
            if kind is None or issubclass(kind, KeyboardInterrupt | ActuneError):
                self.commit()
        finally:
            self.database.close()

    def _run(self, statement: str, *values: object) -> list[Any]:
        try:
            with self.lock:
                return self.database.execute(statement, values).fetchall()
        except sqlite3.DatabaseError as error:
            if error.sqlite_errorcode in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR_WRITE):
                raise OSError(errno.ENOSPC, "No space left for a cache", str(self.file or "TMPDIR")) from None
            raise ActuneError(f"The cache {self.file} cannot be used ({error}). It is safe to delete.") from None
