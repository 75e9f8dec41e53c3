"""Reads archives. Members are read into memory and never extracted, so none can land anywhere."""

import io
import pickle
import tarfile
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from actune.errors import ActuneError

ARRAY_PARTS = {"_reconstruct": np.zeros(0).__reduce__()[0], "ndarray": np.ndarray, "dtype": np.dtype}


def members(archive: Path, wanted: Callable[[str], bool]) -> Iterator[tuple[str, bytes]]:
    """Yields the name and content of each wanted regular file, in one pass over the archive."""
    try:
        if archive.suffix == ".zip":
            with zipfile.ZipFile(archive) as bundle:
                yield from ((name, bundle.read(name)) for name in bundle.namelist() if wanted(name))
            return
        with tarfile.open(archive, "r|*") as stream:
            for member in stream:
                name = member.name.removeprefix("./")
                if member.isfile() and wanted(name) and (content := stream.extractfile(member)):
                    yield name, content.read()
    except (tarfile.TarError, zipfile.BadZipFile, EOFError) as error:
        raise ActuneError(f"{archive} is not a whole archive: {error}") from None


def read_members(archive: Path, *names: str) -> list[bytes]:
    found = dict(members(archive, names.__contains__))
    if missing := [name for name in names if name not in found]:
        raise ActuneError(f"{archive} does not have the official layout: it lacks {', '.join(missing)}.")
    return [found[name] for name in names]


class _OnlyArrays(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if module.partition(".")[0] != "numpy" or name not in ARRAY_PARTS:
            raise ActuneError(f"The archive asks to run {module}.{name}, and a dataset should run no code.")
        return ARRAY_PARTS[name]


def unpickle_arrays(content: bytes) -> Any:
    """Reads a pickle from Python 2. It runs none of its code, since a user may have given another checksum."""
    return _OnlyArrays(io.BytesIO(content), encoding="latin1").load()


def lines(text: bytes) -> list[str]:
    return [line.strip() for line in text.decode().splitlines() if line.strip()]
