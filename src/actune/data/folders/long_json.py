"""JSON that is too long to hold in memory, written an item to a line."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, TextIO


@dataclass(frozen=True)
class Members:
    """An object, as its names and values."""

    pairs: Iterable[tuple[Any, ...]]


def dump_json(value: Any, stream: TextIO) -> None:
    """As `json.dump`, where an iterator is an array."""
    if isinstance(value, dict):
        value = Members(value.items())
    if isinstance(value, Members):
        brackets, items = "{}", ((f"{json.dumps(name)}: ", item) for name, item in value.pairs)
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


def read_members(stream: TextIO) -> Iterator[tuple[str, Any]]:
    """Of a flat object that `dump_json` wrote."""
    for line in stream:
        if line.startswith('"'):
            yield from json.loads("{" + line.rstrip(",\n") + "}").items()
