"""Decoding each of a user's files once. What it gave is remembered under the hash of the file's bytes."""

import hashlib
import json
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from actune.data.blobs import BlobCache
from actune.data.decode import Picture, decode, read_bytes, read_square, stated_size, to_square
from actune.data.imageset import SMALLEST_SIDE
from actune.data.intensity import Window, usual_range
from actune.errors import ActuneError

DIGEST_LENGTH = 32


class Identity(NamedTuple):
    digest: str  # of the pixels, whatever the window
    # If it has more than 8 bits: the values that it uses, and the digest that release 1 knew it by.
    values: Window | None = None
    former_digest: str | None = None


class Pictures:
    """Keeps each picture as a square of `side` pixels. `decoder` stands for the code that made them."""

    def __init__(self, cache: BlobCache, side: int, decoder: str = "") -> None:
        self.cache, self.side, self.decoder = cache, side, decoder

    def read(self, path: Path, listed: str | None = None) -> tuple[str, Identity]:
        """Also gives the file's hash, which may be `listed` already. A file that was seen before is then not opened."""
        if listed and (known := self._recall(listed)):
            return listed, known
        file = read_bytes(path)
        content, picture = hashlib.sha256(file).hexdigest(), decode(file)
        identity = identify(picture)
        self.cache.put(self._key(content, "identity"), json.dumps(identity).encode())
        if not identity.values:  # the others have to wait for the window
            self.cache.put(self._key(content), to_square(picture.rgb(), self.side).tobytes())
        return content, identity

    def square(self, path: Path, content: str, window: Window | None) -> np.ndarray:
        kept = self.cache.get(self._key(content)) or self.cache.get(self._key(content, window))
        if not kept:
            if hashlib.sha256(file := read_bytes(path)).hexdigest() != content:
                raise ActuneError(f"{path} has changed while it was being read. Run the same command again.")
            kept = read_square(file, self.side, window=window).tobytes()
            self.cache.put(self._key(content, window), kept)
        return np.frombuffer(kept, np.uint8).reshape(self.side, self.side, 3)

    def _recall(self, content: str) -> Identity | None:
        if not (kept := self.cache.get(self._key(content, "identity"))):
            return None
        digest, values, former_digest = json.loads(kept)
        return Identity(digest, values and Window(*values), former_digest)

    def _key(self, content: str, what: object = "square") -> str:
        return f"{self.decoder} {self.side} {content} {what}"


def identify(picture: Picture) -> Identity:
    plain = _digest(np.asarray(picture.rgb()))
    if picture.values is None:
        return Identity(plain)
    return Identity(_digest(picture.values.astype(np.float32)), usual_range(picture.values), plain)


def _digest(pixels: np.ndarray) -> str:
    digest = hashlib.sha256(np.ascontiguousarray(pixels).data)
    digest.update(str(pixels.shape).encode())
    return digest.hexdigest()[:DIGEST_LENGTH]


def side_that_loses_nothing(files: Iterable[Path], limit: int) -> int:
    """The longest side of any of the images, up to `limit`. Only their headers are read."""
    side = SMALLEST_SIDE
    for file in files:
        side = max([side, *stated_size(file)])
        if side >= limit:
            return limit
    return side
