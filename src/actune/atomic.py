"""Writing a file so that readers see the old one or the new one, and never a part."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def replacing(path: Path, only_writer: bool = False) -> Iterator[Path]:
    """Yields a draft to write, which takes the place of `path` unless the block fails.

    A file that DVC has hard-linked is thereby never written through. A caller that holds a lock says `only_writer`,
    so that its next attempt overwrites the draft that a kill left behind.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{'part' if only_writer else os.getpid()}")
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8")
