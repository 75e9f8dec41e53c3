"""What frozen backbones make of images and of their views, kept by each image's key in shards that never change."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

import numpy as np

from actune.atomic import link, link_all, replacing, write_text
from actune.data.catalogue import Catalogue
from actune.errors import ActuneError, check_format

FORMAT = 2
ROWS_AT_ONCE = 1024


@dataclass(frozen=True)
class Part:
    """The features of one kind from one depth, such as the class token after the sixth block."""

    width: int
    last: bool = False  # from the last depth
    main: bool = False  # what the backbone's own classifier reads


@dataclass(frozen=True)
class Store:
    """The folder of one backbone, or of one look.

    `clean` holds shards of (images, width), and `views` of (images, views, width). If it `reads_names`, `texts` holds
    shards of (texts, width), in the space of its main features.
    """

    folder: Path
    parts: list[Part]
    precision: str  # of all its shards, so that two never mix
    reads_names: bool = False
    ways: tuple[str, ...] = ()  # the names of a look's parts
    of_squares: bool = True  # or else of the pictures at their own size, whose keys it has
    # How it is used. The folder does not depend on these.
    supporting: bool = False
    for_names: bool = False
    viewed: bool = True

    @classmethod
    def open(cls, folder: Path, **use: bool) -> Self:
        stored = json.loads((folder / "store.json").read_text())
        check_format(stored["format"], FORMAT, folder)
        parts = [Part(**part) for part in stored["parts"]]
        ways, of_squares = tuple(stored.get("ways", ())), stored.get("of_squares", True)
        return cls(folder, parts, stored["precision"], stored.get("reads_names", False), ways, of_squares, **use)

    @property
    def use(self) -> dict[str, bool]:
        return {"supporting": self.supporting, "for_names": self.for_names, "viewed": self.viewed}

    @property
    def main_columns(self) -> np.ndarray:
        return np.flatnonzero(np.repeat([part.main for part in self.parts], [part.width for part in self.parts]))

    def keys_in(self, catalogue: Catalogue) -> np.ndarray:
        return catalogue.keys if self.of_squares else catalogue.picture_keys

    def save(self) -> None:
        stored = {"format": FORMAT, "parts": list(map(asdict, self.parts)), "precision": self.precision}
        stored |= {"reads_names": True} if self.reads_names else {}
        stored |= {"ways": self.ways, "of_squares": self.of_squares} if self.ways else {}
        write_text(self.folder / "store.json", json.dumps(stored, indent=1))

    def add(self, kind: str, keys: np.ndarray, values: np.ndarray | Path) -> None:
        """Adds a shard of float16 values, which may be a file already. It counts once its keys are there too."""
        place = self.folder / kind / f"{hashlib.sha256(keys.tobytes()).hexdigest()[:16]}.npy"
        if isinstance(values, Path):
            link(values, place)
        else:
            _save_array(values, place)
        _save_array(keys, place.with_suffix(".keys.npy"))


class Shards:
    """Reads one kind of a store's shards by the rows of a catalogue."""

    def __init__(self, store: Store, kind: str, keys: np.ndarray) -> None:
        listed = sorted((store.folder / kind).glob("*.keys.npy"))
        self.files = [file for each in listed if (file := each.with_suffix("").with_suffix(".npy")).exists()]
        stored = [np.load(file.with_suffix(".keys.npy")) for file in self.files]
        self.starts = np.cumsum([0, *map(len, stored)])
        self.places = find_keys(keys, np.concatenate([keys[:0], *stored]))

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        """A file is mapped only while it is read, so that memory does not grow with the dataset."""
        if ((places := self.places[rows]) < 0).any():
            raise ActuneError("Some images have no features. Run the job `features` again, with --force.")
        found = np.empty((len(rows), *np.load(self.files[0], mmap_mode="r").shape[1:]), np.float16)
        homes = np.searchsorted(self.starts, places, side="right") - 1
        for home in np.unique(homes):
            found[homes == home] = np.load(self.files[home], mmap_mode="r")[places[homes == home] - self.starts[home]]
        return found


class Features:
    """Joins all stores' features of a catalogue's rows. The backbones' come first, and then the looks'."""

    def __init__(self, stores: Sequence[Store], catalogue: Catalogue) -> None:
        self.stores, self.keys = list(stores), (keys := catalogue.keys)
        self._clean, self._views = (
            [Shards(store, kind, store.keys_in(catalogue)) for store in stores] for kind in ("clean", "views")
        )
        viewed = [shards.places >= 0 for store, shards in zip(stores, self._views, strict=True) if store.viewed]
        self.is_viewed, self.has_views = bool(viewed), np.all([np.ones(len(keys), bool), *viewed], 0)
        self.parts = [Part(part.width) if store.supporting else part for store in stores for part in store.parts]
        self.main_columns = stores[0].main_columns  # what the first backbone's classifier reads
        self.image_text = next((store for store in stores if store.reads_names), None)

    def __len__(self) -> int:
        return len(self.keys)

    def clean(self, rows: np.ndarray) -> np.ndarray:
        return np.concatenate([shards[rows] for shards in self._clean], 1)

    def main(self, rows: np.ndarray) -> np.ndarray:
        return self._clean[0][rows][:, self.main_columns].astype(np.float32)

    def beside_texts(self, rows: np.ndarray) -> np.ndarray:
        """Gives the features that lie in the space of the texts."""
        assert self.image_text
        return self._clean[self.stores.index(self.image_text)][rows][:, self.image_text.main_columns]

    @property
    def columns_beside_texts(self) -> np.ndarray:
        assert self.image_text
        earlier = self.stores[: self.stores.index(self.image_text)]
        return sum(part.width for store in earlier for part in store.parts) + self.image_text.main_columns

    def in_stored_order(self, rows: np.ndarray) -> np.ndarray:
        """Gives the places in `rows`, in the order in which they are read fastest."""
        return self._clean[0].places[rows].argsort()

    def with_views(self, rows: np.ndarray) -> np.ndarray:
        """Gives (1 + views, rows, width), the clean image first. It stands in for the views that a row lacks."""
        found, has_views = self.clean(rows)[None], self.has_views[rows]
        ends = np.cumsum([0, *(sum(part.width for part in store.parts) for store in self.stores)])
        for number in (number for number, store in enumerate(self.stores) if store.viewed):
            views = self._views[number][rows[has_views]].swapaxes(0, 1)
            found = found if len(found) > 1 else np.repeat(found, 1 + len(views), 0)
            found[1:, has_views, ends[number] : ends[number + 1]] = views
        return found


def find_keys(keys: np.ndarray, among: np.ndarray) -> np.ndarray:
    """Gives each key's place among the others, or -1."""
    if not len(among):
        return np.full(len(keys), -1)
    wanted, known = (np.ascontiguousarray(each).view(f"S{keys.shape[1]}")[:, 0] for each in (keys, among))
    order = known.argsort(kind="stable")
    places = order[np.searchsorted(known[order], wanted).clip(max=len(known) - 1)]
    return np.where(known[places] == wanted, places, -1)


def runs(rows: np.ndarray) -> list[np.ndarray]:
    return np.array_split(rows, 1 + len(rows) // ROWS_AT_ONCE)


def save_stores(stores: Sequence[Store], folder: Path, choice: str = "") -> None:
    """Links to their files, and lists them. `choice` says in words why these were chosen."""
    for store in stores:
        link_all(store.folder, folder / store.folder.name)
    listed = [{"folder": store.folder.name, **store.use} for store in stores]
    (folder / "features.json").write_text(
        json.dumps({"format": FORMAT, "backbones": listed, "choice": choice}, indent=1)
    )


def open_stores(folder: Path) -> list[Store]:
    stored = json.loads((folder / "features.json").read_text())
    check_format(stored["format"], FORMAT, folder)
    return [Store.open(folder / each.pop("folder"), **each) for each in stored["backbones"]]


def read_choice(folder: Path) -> str:
    return str(json.loads((folder / "features.json").read_text()).get("choice", ""))


def _save_array(array: np.ndarray, place: Path) -> None:
    with replacing(place) as draft, draft.open("wb") as stream:
        np.save(stream, array)
