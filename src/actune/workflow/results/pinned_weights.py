"""data/weights.json: the revision and hash that each name of public weights stood for when it was first used."""

import json
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from filelock import FileLock

from actune.atomic import write_text
from actune.data.settings import DownloadSettings
from actune.errors import ActuneError, check_format
from actune.models.settings import EncoderSettings
from actune.workflow.planning.places import ARCHIVES, LOCKS, PINNED_WEIGHTS
from actune.workflow.results.hashing import hash_file, model_hashes

FORMAT = 1
Pins = dict[str, dict[str, str | None]]


def pin_name(encoder: EncoderSettings) -> str:
    name = str(encoder.public_weights)
    return f"{name} for {encoder.architecture}" if name.startswith("torchvision/") else name


def backbone_pin_name(name: str) -> str:
    return f"backbone {name}"


def read_pins() -> Pins:
    if not PINNED_WEIGHTS.exists():
        return {}
    try:
        content = json.loads(PINNED_WEIGHTS.read_bytes())
        check_format(content["format"], FORMAT, PINNED_WEIGHTS)
        return {
            name: {"revision": pin["revision"], "sha256": pin["sha256"]} for name, pin in content["weights"].items()
        }
    except (json.JSONDecodeError, UnicodeError, KeyError, TypeError, AttributeError):
        raise ActuneError(f"{PINNED_WEIGHTS} is damaged. Restore it from git, or delete it.") from None


def fetch_pinned(encoder: EncoderSettings, download: DownloadSettings) -> Path:
    from actune.models.public_weights import fetch_weights  # requests stays off the path that has nothing to do

    fetch = partial(fetch_weights, str(encoder.public_weights), encoder.architecture, ARCHIVES, download)
    return _fetch_as_before(pin_name(encoder), fetch, lambda file: iter([hash_file(file)]))


def fetch_pinned_backbone(name: str) -> Path:
    from actune.models.backbones.fetching import fetch_backbone

    return _fetch_as_before(backbone_pin_name(name), partial(fetch_backbone, name), model_hashes)


def _fetch_as_before(
    name: str, fetch: Callable[[str | None], tuple[Path, str | None]], hashes_of: Callable[[Path], Iterator[str | None]]
) -> Path:
    """The same file or folder as before, even if its publisher has since replaced it."""
    with FileLock(LOCKS / "weights.lock"):
        pins = read_pins()
        place, revision = fetch(pins.get(name, {}).get("revision"))
        found = {"revision": revision, "sha256": next(hashes := hashes_of(place))}
        if name not in pins:
            content = {"format": FORMAT, "weights": pins | {name: found}}
            write_text(PINNED_WEIGHTS, json.dumps(content, indent=2, sort_keys=True) + "\n")
        elif pins[name]["sha256"] != found["sha256"] and pins[name]["sha256"] not in hashes:
            raise ActuneError(
                f"{place} is not the file that this workspace has used as {name!r}. Delete it to fetch it "
                f"again; or, to use it from now on, remove that name from {PINNED_WEIGHTS}."
            )
    return place
