"""Decoding each of a user's files once. What it gave is remembered under the hash of the file's bytes."""

import hashlib
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from actune.data.blobs import BlobCache
from actune.data.decode import decode_bytes, read_bytes, read_square, stated_size
from actune.errors import ActuneError

DIGEST_LENGTH = 32


class Decoded(NamedTuple):
    content: str  # the hash of the file
    picture: str  # the hash of its pixels


class Pictures:
    """Keeps each picture as a square of `side` pixels. `decoder` stands for the code that made them."""

    def __init__(self, cache: BlobCache, side: int, decoder: str = "") -> None:
        self.cache, self.side, self.decoder = cache, side, decoder

    def read(self, path: Path, listed: str | None = None) -> Decoded:
        """`listed` is the file's hash, where that is known. A file that was seen before is then not opened."""
        if listed and (kept := self.cache.get(self._key(listed))):
            return Decoded(listed, kept[:DIGEST_LENGTH].decode())
        file = read_bytes(path)
        pixels = decode_bytes(file)
        decoded = Decoded(hashlib.sha256(file).hexdigest(), picture_digest(pixels))
        self.cache.put(self._key(decoded.content), decoded.picture.encode() + read_square(pixels, self.side).tobytes())
        return decoded

    def square(self, content: str) -> np.ndarray:
        if (kept := self.cache.get(self._key(content))) is None:
            raise ActuneError(f"The cache {self.cache.file} has lost a picture. The same command decodes it again.")
        return np.frombuffer(kept, np.uint8, offset=DIGEST_LENGTH).reshape(self.side, self.side, 3)

    def _key(self, content: str) -> str:
        return f"{self.decoder} {self.side} {content}"


def picture_digest(pixels: np.ndarray) -> str:
    digest = hashlib.sha256(pixels.data)
    digest.update(str(pixels.shape).encode())
    return digest.hexdigest()[:DIGEST_LENGTH]


def side_that_loses_nothing(files: Iterable[Path], limit: int) -> int:
    """The longest side of any of the images, up to `limit`. Only their headers are read."""
    side = 8
    for file in files:
        side = max([side, *stated_size(file)])
        if side >= limit:
            return limit
    return side
