"""Finding the images in a user's folder."""

import os
from collections.abc import Iterator
from pathlib import Path

from actune.data.folders.table import FileTable
from actune.errors import ActuneError

# The second row cannot be decoded. Such files are reported, because they are surely meant as images.
SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".tif", ".tiff", ".bmp", ".gif"),
    *(".heic", ".heif", ".avif", ".jxl"),
)
SIGNATURES = (b"\xff\xd8\xff", b"\x89PNG", b"GIF87a", b"GIF89a", b"II*\0", b"MM\0*")
# Camera raw files start as TIFF does, but hold no finished picture.
RAW_SUFFIXES = (".arw", ".cr2", ".dng", ".nef", ".pef")
LITTER = {"__macosx", "__pycache__", "@eadir", "#recycle", "$recycle.bin", "system volume information", "lost+found"}


def find_images(root: Path) -> Iterator[str]:
    """`walk_images`, sorted."""
    return FileTable(walk_images(root)).paths()


def walk_images(root: Path) -> Iterator[str]:
    """The paths, relative to `root`, of the files that have an image's extension or its first bytes."""
    if not root.is_dir():
        raise ActuneError(f"{root} is not a folder." + (" Unpack it first." if root.is_file() else ""))

    def visit(folder: str, prefix: str, ancestors: set[str]) -> Iterator[str]:
        real = os.path.realpath(folder)
        if real in ancestors or (prefix and Path(folder, "pipeline", "rules").is_dir()):
            return  # a link that leads in a circle, or a workspace with its figures
        with os.scandir(folder) as entries:
            for entry in entries:
                if entry.name.startswith(".") or entry.name.lower() in LITTER:
                    continue
                if entry.is_dir():
                    yield from visit(entry.path, f"{prefix}{entry.name}/", ancestors | {real})
                elif entry.name.lower().endswith(SUFFIXES) or _starts_as_image(Path(entry.path)):
                    yield prefix + entry.name

    return visit(str(root), "", set())


def _starts_as_image(path: Path) -> bool:
    if not path.is_file() or not os.access(path, os.R_OK) or path.suffix.lower() in RAW_SUFFIXES:
        return False
    with path.open("rb") as stream:
        head = stream.read(12)
    return head.startswith(SIGNATURES) or head[8:] == b"WEBP" or (head[:2] == b"BM" and head[6:10] == bytes(4))
