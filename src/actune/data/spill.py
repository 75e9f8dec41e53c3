"""A record for each of a user's files, kept on disk so that memory does not grow with their number."""

import json
import pickle
import sqlite3
import weakref
from collections.abc import Iterable, Iterator
from typing import Any, Generic, TextIO, TypeVar

from actune.errors import ActuneError

Value = TypeVar("Value")


class DiskDict(Generic[Value]):
    """A dictionary in the order of its keys, in a temporary file that goes when the dictionary does."""

    def __init__(self, items: Iterable[tuple[str, Value]] = ()) -> None:
        self._database = sqlite3.connect("", check_same_thread=False)  # any thread may be the one to collect it
        weakref.finalize(self, self._database.close)
        self._run("PRAGMA journal_mode = OFF")
        self._run("CREATE TABLE items (key BLOB PRIMARY KEY, value BLOB) WITHOUT ROWID")
        for key, value in items:
            self[key] = value

    def __setitem__(self, key: str, value: Value) -> None:
        self._run("REPLACE INTO items VALUES (?, ?)", _encode(key), pickle.dumps(value))

    def __len__(self) -> int:
        return int(self._run("SELECT count(*) FROM items").fetchone()[0])

    def get(self, key: str) -> Value | None:
        row = self._run("SELECT value FROM items WHERE key = ?", _encode(key)).fetchone()
        return pickle.loads(row[0]) if row else None

    def items(self) -> Iterator[tuple[str, Value]]:
        for key, value in self._run("SELECT key, value FROM items ORDER BY key"):
            yield key.decode(errors="surrogatepass"), pickle.loads(value)

    def values(self) -> Iterator[Value]:
        return (value for _, value in self.items())

    def _run(self, statement: str, *parameters: bytes) -> sqlite3.Cursor:
        try:
            return self._database.execute(statement, parameters)
        except sqlite3.OperationalError as error:
            raise ActuneError(f"A temporary file failed: {error}. Set TMPDIR to a folder with room.") from None


def _encode(key: str) -> bytes:
    return key.encode(errors="surrogatepass")  # a file's name need not be valid text


def dump_json(value: Any, stream: TextIO) -> None:
    """As `json.dump`, an item to a line, where a DiskDict is an object and an iterator is an array."""
    if isinstance(value, dict | DiskDict):
        brackets, items = "{}", ((f"{json.dumps(key)}: ", item) for key, item in value.items())
    elif isinstance(value, Iterator):
        brackets, items = "[]", (("", item) for item in value)
    else:
        stream.write(json.dumps(value))
        return
    stream.write(brackets[0])
    for number, (name, item) in enumerate(items):
        stream.write(f"{',' if number else ''}\n{name}")
        dump_json(item, stream)
    stream.write(f"\n{brackets[1]}")
