"""Splits of a user's images that stay put while images and labels are added."""

import hashlib
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import ijson

from actune.data.spill import DiskDict, dump_json
from actune.data.survey import Entry
from actune.errors import ActuneError, check_format

FORMAT = 1
NEW = "new"
POOL = "pool"  # in train, and never yet seen with a label
FAR_TOO_FEW = 0.25  # of the images that a class should have held out


def assign_splits(
    entries: Iterable[Entry], saved: DiskDict[str], shares: dict[str, float], seed: int
) -> Iterator[tuple[Entry, str]]:
    """The split of each entry: the user's folders first, then `saved`, then a stratified, seeded draw.

    `shares` gives the part of each class that is held out as "test" and as "val".
    """
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    shuffled: DiskDict[tuple[Entry, str]] = DiskDict()
    for entry in entries:
        before = saved.get(entry.digest)
        if entry.split in ("val", "test"):
            yield entry, entry.split
        elif entry.label is None:
            yield entry, before or POOL
        else:
            counts[entry.label][before or NEW] += 1
            if before in (None, POOL):
                shuffled[hashlib.sha256(f"{seed} {entry.digest}".encode()).hexdigest()] = entry, before or NEW
            else:
                yield entry, str(before)

    moves = {label: _plan_moves(count, shares) for label, count in counts.items()}
    for entry, origin in shuffled.values():
        left = moves[str(entry.label)]
        split = next((split for split in shares if left[origin, split] > 0), "train")
        left[origin, split] -= 1
        yield entry, split


def _plan_moves(count: Counter[str], shares: dict[str, float]) -> Counter[tuple[str, str]]:
    """How many images of one class go from NEW or POOL into each held-out split."""
    moves: Counter[tuple[str, str]] = Counter()
    size = count.total()
    for split, share in shares.items():
        wanted = max(1, round(share * size)) if share else 0
        # Taking an image from the pool repeats pretraining.
        origins = [NEW, POOL] if count[split] < FAR_TOO_FEW * wanted else [NEW]
        # A split that lags behind catches up slowly, so that new images also reach training.
        pace = math.ceil(2 * share * sum(count[origin] for origin in origins))
        spare = size - count["val"] - count["test"] - 1
        needed = max(0, min(wanted - count[split], pace, spare))
        for origin in origins:
            moves[origin, split] = moved = min(needed, count[origin])
            count.update({origin: -moved, split: moved})
            needed -= moved
    return moves


@contextmanager
def saved_draw(path: Path, name: str) -> Iterator[DiskDict[str]]:
    """One draw's split of each digest, to read and to add to. Other draws are kept, for when their settings return."""
    draws = _read_draws(path) if path.exists() else {}
    yield draws.setdefault(name, DiskDict())
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_suffix(".part")
    with partial.open("w") as stream:
        dump_json({"format": FORMAT, **dict(sorted(draws.items()))}, stream)
    partial.replace(path)


def _read_draws(path: Path) -> dict[str, DiskDict[str]]:
    draws: dict[str, DiskDict[str]] = defaultdict(DiskDict)
    version = None
    try:
        with path.open("rb") as stream:
            for place, kind, value in ijson.parse(stream):
                if place == "format":
                    version = value
                elif kind == "string":
                    name, _, digest = place.rpartition(".")
                    draws[name][digest] = value
    except (ijson.JSONError, UnicodeError):
        raise ActuneError(f"{path} is damaged. Restore it from git, or delete it to draw new splits.") from None
    check_format(version, FORMAT, path)
    return draws
