"""Pictures that stay in their files, at their own size, and are decoded whenever training asks for them."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from PIL.Image import Image

from actune.data.decode import read_published, to_square

PACK = "pictures.bin"  # a public dataset's files, one after another
T = TypeVar("T")


@dataclass(frozen=True)
class WholePictures:
    """Stands in for an array of their squares, (N, side, side, 3). Views are cropped from the pictures themselves."""

    decode: Callable[[int], Image]
    rows: Sequence[int]  # what `decode` takes for each
    side: int

    @classmethod
    def of_pack(cls, dataset: Path, split: str, side: int, banner: int) -> "WholePictures":
        places = np.load(dataset / f"{split}-places.npy")

        def decode(row: int) -> Image:
            start, length = places[row].tolist()
            with (dataset / PACK).open("rb") as pack:  # a mapped file would count as the job's memory
                pack.seek(start)
                return read_published(pack.read(length), banner)

        return cls(decode, range(len(places)), side)

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self), self.side, self.side, 3

    @property
    def nbytes(self) -> int:
        return 3 * len(self) * self.side**2

    def __len__(self) -> int:
        return len(self.rows)

    def __iter__(self) -> Iterator[np.ndarray]:
        return (self[place] for place in range(len(self)))

    def __getitem__(self, places: Any) -> np.ndarray:
        if np.ndim(places) == 0:
            return to_square(self.decode(self.rows[places]), self.side)
        return np.stack(self.in_workers(lambda _, picture: to_square(picture, self.side), places))

    def in_workers(self, use: Callable[[int, Image], T], places: Sequence[int] | np.ndarray) -> list[T]:
        """Hands `use` each picture with its position among `places`. Pillow frees the interpreter while it works."""
        import torch  # which knows the job's share of the cores. Listing a dataset does without it

        with ThreadPoolExecutor(torch.get_num_threads()) as pool:
            return list(pool.map(lambda at: use(at, self.decode(self.rows[places[at]])), range(len(places))))


Squares = np.ndarray | WholePictures  # uint8 (N, H, W, 3)
