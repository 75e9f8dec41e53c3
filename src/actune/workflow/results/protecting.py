"""Keeping a command from writing over a file that it, or a workspace, reads."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, YAMLError

from actune.errors import ActuneError
from actune.workflow.planning.places import LABELS
from actune.workflow.results.manifests import read_manifest


def check_replaceable(out: Path, model: Path, inputs: list[Path]) -> None:
    if not out.exists():
        return
    if out.is_dir():
        raise ActuneError(f"--out should be a file, and {out} is a folder.")
    if reason := _who_reads(out, model, inputs):
        raise ActuneError(f"--out would replace {out}, which {reason}. Choose another name; nothing was written.")


def _who_reads(file: Path, model: Path, inputs: list[Path]) -> str | None:
    if any(_is_same(file, path) for path in inputs):
        return "is one of this command's inputs"
    # By either name, if they are reached through a link.
    places = [spell(place) for place in (Path(), model, file.parent) for spell in (Path.absolute, Path.resolve)]
    for root in dict.fromkeys(folder for place in places for folder in [place, *place.parents]):
        if os.access(root / "params.yaml", os.R_OK) and any(_is_same(file, path) for path in _named_in(root)):
            return f"{root / 'params.yaml'} names as an input"
        if any(_is_same(file, table) for table in (root / LABELS).glob("*.csv")) and (root / "params.yaml").exists():
            return "holds the labels from `actune label`"
    manifest = read_manifest(file.resolve().parent)
    if manifest and manifest.get("job") != "tables" and file.resolve().name in manifest["outputs"]:
        return "is a job's result that later jobs read"
    return None


def _named_in(root: Path) -> Iterator[Path]:
    """Any text may be a path. The settings are not checked, so that a slip elsewhere in them takes no guard away."""

    def texts(value: Any) -> Iterator[str]:
        if isinstance(value, dict | list):
            for item in value.values() if isinstance(value, dict) else value:
                yield from texts(item)
        elif isinstance(value, str):
            yield value

    try:
        params = YAML(typ="safe", pure=True).load(root / "params.yaml")
    except YAMLError:
        raise ActuneError(
            f"{root / 'params.yaml'} is not valid YAML, so it cannot be told whether --out is one of its inputs. "
            "Correct it, or write to a new file."
        ) from None
    return (root / os.path.expanduser(text) for text in texts(params))  # noqa: PTH111 - Path's fails on "~word"


def _is_same(file: Path, other: Path) -> bool:
    with suppress(OSError, ValueError):
        return file.samefile(other)
    return False
