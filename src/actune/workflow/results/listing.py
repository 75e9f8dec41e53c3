"""files.json of a `download` job: the hash of each of the user's images and label tables, as the run found them."""

from pathlib import Path

from actune.data.folders.finding import PassedOver, but_for
from actune.data.folders.long_json import Members, dump_json, read_members
from actune.data.folders.table import FileTable
from actune.progress import log, printable
from actune.workflow.results.hashing import digest_listing, hash_file, list_images

WHOLE_FOLDER = "0: images"


def write_listing(images: Path, tables: list[Path], out: Path) -> None:
    passed_over = PassedOver()
    files = list_images(images, but_for(tables, images, passed_over.add))
    for line in passed_over.lines():
        log.warning("%s", printable(line))
    files.set(WHOLE_FOLDER, content=digest_listing(files))
    _add_tables(files, tables)
    with (out / "files.json").open("w") as stream:
        dump_json(Members(files.by_path("content")), stream)


def read_listing(folder: Path, tables: list[Path]) -> FileTable:
    """The images alone, each with the hash of its `content`."""
    others = {WHOLE_FOLDER, *_keys(tables)}
    files = FileTable()
    with (folder / "files.json").open() as stream:
        for name, content in read_members(stream):
            if name not in others:
                files.set(name, content=content)
    return files


def listing_holds(folder: Path, images: Path, tables: list[Path]) -> bool:
    """Whether every file that it names is still as it was."""
    now = list_images(images)
    _add_tables(now, tables)
    with (folder / "files.json").open() as stream:
        return all(name == WHOLE_FOLDER or now.has(name, content) for name, content in read_members(stream))


def _add_tables(files: FileTable, tables: list[Path]) -> None:
    for key, table in _keys(tables).items():
        files.set(key, content=hash_file(table))


def _keys(tables: list[Path]) -> dict[str, Path]:
    return {f"{position}: {table.name}": table for position, table in enumerate(tables, 1)}
