"""`actune explain`: from files to a folder of maps, and a page that shows them beside similar labelled images."""

import base64
import io
import os
from collections import Counter
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np
from jinja2 import Environment, StrictUndefined

from actune.atomic import write_text
from actune.classifier.explain import explain
from actune.data.decode import UnreadableImage, decode, to_own_size
from actune.data.decoding import Decoding
from actune.errors import ActuneError
from actune.models.labelled import Labelled
from actune.progress import console, printable, progress
from actune.serving.inference import listed_images, load_for_use

INDEX, MARK = "index.html", '<meta name="generator" content="actune explain">'
THUMBNAIL = 160


def write_explanations(folder: Path, paths: list[Path], out: Path) -> tuple[int, int]:
    """Returns the counts of files that were explained and that could not be read."""
    model, labelled, files = load_for_use(folder), Labelled.open(folder), listed_images(paths)
    stems = _distinct_stems(files)
    _check_replaceable(out, files, stems)
    rows: list[dict[str, Any]] = []
    thumbnail = cache(partial(_thumbnail, labelled.root if labelled else None, model.decoding))
    try:
        with progress("images", len(files)) as advance:
            for file, stem in zip(files, stems, strict=True):
                advance(1)
                try:
                    picture = to_own_size(decode(file, model.decoding).rgb(model.window))
                except UnreadableImage as error:
                    console.print(printable(str(error)), style="yellow")
                    continue
                found = explain(model, picture)
                out.mkdir(parents=True, exist_ok=True)
                nearest = labelled.nearest(found.features) if labelled else []
                shown = [(each, thumbnail(each.image)) for each in nearest]
                rows.append({"file": file, "stem": stem, "found": found._replace(heat=np.zeros(0)), "nearest": shown})
                np.save(out / f"{stem}.npy", found.heat)
                found.drawn_on(picture).save(out / f"{stem}.png")
    finally:  # which also marks the folder of an interrupted run as one of maps
        if rows:
            write_text(out / INDEX, _page(rows))
    if not rows:
        raise ActuneError(f"No file could be read, so {out} was not written.")
    return len(rows), len(files) - len(rows)


def _distinct_stems(files: list[Path]) -> list[str]:
    """A later file with the same stem gets a number. Some file systems take capitals for small letters."""
    taken, counts, stems = {file.stem.casefold() for file in files}, Counter[str](), []
    for file in files:
        stem, key = file.stem, file.stem.casefold()
        counts[key] += 1
        while counts[key] > 1 and stem.casefold() in taken:
            stem, counts[key] = f"{file.stem}-{counts[key]}", counts[key] + 1
        taken.add(stem.casefold())
        stems.append(stem)
    return stems


def _check_replaceable(out: Path, files: list[Path], stems: list[str]) -> None:
    """Only an earlier map may be replaced. An image's own name, or that of its mask, is often `<stem>.png` too."""
    if out.exists() and not out.is_dir():
        raise ActuneError(f"--out should be a folder, and {out} is a file.")
    if out.resolve() in {file.resolve().parent for file in files}:
        raise ActuneError(f"--out should be a folder of its own, and {out} holds images to explain.")
    is_ours = (out / INDEX).is_file() and MARK.encode() in (out / INDEX).read_bytes()
    for names in [[INDEX], *([f"{stem}.png", f"{stem}.npy"] for stem in stems)]:
        if (there := [name for name in names if (out / name).exists()]) and not (is_ours and names[-1] in there):
            raise ActuneError(f"{out / there[0]} would be replaced, and it is no map. Choose another folder.")


def _thumbnail(root: str | None, decoding: Decoding, image: str | int) -> str:
    """Gives a JPEG in base64, or nothing if the labelled image is not where it was."""
    with suppress(UnreadableImage):
        if isinstance(image, str):
            picture = decode(Path(root or "").expanduser() / image, decoding).rgb(decoding.window)
            picture.thumbnail((THUMBNAIL, THUMBNAIL))
            picture.save(stream := io.BytesIO(), "JPEG")
            return base64.b64encode(stream.getvalue()).decode()
    return ""


def _page(rows: list[dict[str, Any]]) -> str:
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    environment.filters |= {"address": lambda name: quote(os.fsencode(name)), "text": lambda name: printable(str(name))}
    template = environment.from_string(Path(__file__).with_name("explanations.html").read_text(encoding="utf-8"))
    return template.render(rows=rows)
