"""Splits of a user's images that stay put while images and labels are added."""

import hashlib
import math
from collections import defaultdict

from actune.data.survey import Entry

POOL = "pool"  # in train, and never yet seen with a label
FAR_TOO_FEW = 0.25  # of the images that a class should have held out


def assign_splits(entries: list[Entry], saved: dict[str, str], shares: dict[str, float], seed: int) -> dict[str, str]:
    """The split of each digest: the user's folders first, then `saved`, then a stratified, seeded draw.

    `shares` gives the part of each class that is held out as "test" and as "val".
    """
    assigned = dict(saved)
    open_entries = defaultdict(list)
    for entry in entries:
        if entry.split in ("val", "test"):
            assigned[entry.digest] = entry.split
        elif entry.label is None:
            assigned.setdefault(entry.digest, POOL)
        else:
            open_entries[entry.label].append(entry.digest)

    for digests in open_entries.values():
        digests.sort(key=lambda digest: hashlib.sha256(f"{seed} {digest}".encode()).digest())
        for split, share in shares.items():
            held = sum(assigned.get(digest) == split for digest in digests)
            wanted = max(1, round(share * len(digests))) if share else 0
            movable = [digest for digest in digests if digest not in assigned]
            if held < FAR_TOO_FEW * wanted:  # taking an image from the pool repeats pretraining
                movable += [digest for digest in digests if assigned.get(digest) == POOL]
            # A split that lags behind catches up slowly, so that new images also reach training.
            movable = movable[: math.ceil(2 * share * len(movable))]
            spare = sum(assigned.get(digest) not in ("val", "test") for digest in digests) - 1
            assigned.update(dict.fromkeys(movable[: max(0, min(wanted - held, spare))], split))
        assigned.update({digest: "train" for digest in digests if assigned.get(digest, POOL) == POOL})
    return assigned
