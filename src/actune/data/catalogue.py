"""The catalogue: one table with a row for each image of a dataset. A new label changes this table and no pixels."""

import hashlib
import json
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
from PIL.Image import Image as Decoded
from pyarrow import compute, parquet

from actune.data.decode import decode, read_bytes, to_own_size, to_square
from actune.data.decoding import Decoding
from actune.data.imageset import SPLITS, UNLABELLED, StackedImages, open_split
from actune.data.several import label_of
from actune.errors import ActuneError, check_format

FORMAT, FILE = 1, "catalogue.parquet"
KEY_BYTES = 16
# Parquet holds only valid text, which a file's name need not be. So lone surrogates move to Unicode's private area.
AS_VALID_TEXT = {code: code + 0x102000 for code in range(0xD800, 0xE000)}
AS_IT_WAS = {moved: code for code, moved in AS_VALID_TEXT.items()}


class Image(NamedTuple):
    """A row of the catalogue. The splits come in turn: train, val, test and aside."""

    key: str  # see `image_key`
    split: str
    labels: list[str] | None  # an empty list if it is known to have no class
    path: str | None = None  # within the user's folder
    content: str | None = None  # the SHA-256 of that file
    picture: str | None = None  # the hash of its pixels at their own size
    width: int | None = None
    height: int | None = None
    picked: bool = False  # a model chose it for labelling, so it is no fair sample
    group: str | None = None
    brought: str | None = None  # its label by the user's folders and tables, which the page may have changed


class About(NamedTuple):
    """What holds for all rows of a catalogue."""

    classes: list[str]
    side: int  # of the squares that backbones get
    files: int  # that were listed, of which some may be left out
    root: str | None = None  # the user's folder; a public dataset has arrays instead
    own_test: bool = True  # the test images came as such, and were not drawn
    decoding: Decoding = Decoding()
    several: bool = False  # an image may have any number of classes
    named: dict[str, str] | None = None  # the classes that need no label, each with its description or ""
    usual: str | None = None  # the only class to learn from. Then there are no `classes`, and the model is a detector


class FileImages:
    """Decodes a user's files as they are asked for."""

    def __init__(self, about: About, paths: Sequence[str], contents: Sequence[str], threads: int) -> None:
        self.about, self.paths, self.contents, self.threads = about, paths, contents, threads

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        with ThreadPoolExecutor(self.threads) as pool:
            return np.stack(list(pool.map(self._read, rows.tolist())))

    def picture(self, row: int) -> np.ndarray:
        return to_own_size(self.decode(row))

    def _read(self, row: int) -> np.ndarray:
        return to_square(self.decode(row), self.about.side)

    def decode(self, row: int) -> Decoded:
        file = read_bytes(path := Path(str(self.about.root)).expanduser() / self.paths[row])
        if hashlib.sha256(file).hexdigest() != self.contents[row]:
            raise ActuneError(f"{path} has changed since it was listed. Run the same command again.")
        return decode(file, self.about.decoding).rgb(self.about.decoding.window)


Images = np.ndarray | StackedImages | FileImages  # each gives uint8 squares for an array of rows


class Originals(NamedTuple):
    """The pictures that the squares were made of."""

    read: Callable[[int], np.ndarray]  # gives a row's picture at its own size, as uint8 (H, W, 3)
    sizes: np.ndarray  # (images, 2): width and height
    keys: np.ndarray  # as `Catalogue.keys`, but two pictures with the same square have different ones
    names: Sequence[str | int]  # their paths, or their places among the images that a program gave

    @classmethod
    def of(
        cls,
        read: Callable[[int], np.ndarray],
        sizes: Any,
        digests: Iterable[str],
        keys: np.ndarray,
        names: Sequence[str | int],
    ) -> Self:
        """The `digests` are of the pixels at their own size. The squares' `keys` add how those were decoded."""
        return cls(read, np.asarray(sizes), as_keys(digest[: 2 * KEY_BYTES] for digest in digests) ^ keys, names)


@dataclass(frozen=True)
class Catalogue:
    """A catalogue's columns, as arrays."""

    about: About
    keys: np.ndarray  # uint8 (images, KEY_BYTES)
    labels: np.ndarray  # an index into `classes`, or into `sets` if there are any; or UNLABELLED
    splits: np.ndarray
    picked: np.ndarray
    groups: np.ndarray | None = None  # as numbers, if the user gave any
    images: Images = field(default_factory=lambda: np.zeros(0))
    paths: Sequence[str] = ()
    sets: np.ndarray | None = None  # bool (sets, classes): the combinations that occur, if an image may have several
    originals: Originals | None = None  # a public dataset has only its squares
    is_usual: np.ndarray | None = None  # for a detector: 1 for the usual class, 0 for another, or UNLABELLED

    @classmethod
    def of(cls, images: Any, labels: np.ndarray, classes: list[str], **others: Any) -> Self:
        """Makes one of squares that are in memory. By default they are all for training."""
        keys, count = as_keys(map(image_key, images)), len(labels)
        about, splits = About(classes, len(next(iter(images))), count), np.full(count, "train")
        return replace(cls(about, keys, labels, splits, np.zeros(count, bool), images=images), **others)

    def __len__(self) -> int:
        return len(self.keys)

    @property
    def classes(self) -> list[str]:
        return self.about.classes

    @property
    def labelled(self) -> np.ndarray:
        return np.flatnonzero(self.labels != UNLABELLED)

    def rows(self, *splits: str) -> np.ndarray:
        return np.flatnonzero(np.isin(self.splits, splits))

    def name(self, row: int) -> str:
        return self.paths[row] if self.paths else f"{self.splits[row]} image {row - self.rows(self.splits[row])[0]}"

    def given_names(self, rows: np.ndarray) -> list[str | int]:
        """Gives the rows' paths, or their places among the images that a program gave."""
        return [self.originals.names[row] if self.originals else self.name(row) for row in rows.tolist()]

    def picture(self, row: int) -> np.ndarray:
        """Gives a row's picture at its own size."""
        return self.originals.read(row) if self.originals else np.array(self.images[np.array([row])][0])

    @property
    def picture_keys(self) -> np.ndarray:
        return self.originals.keys if self.originals else self.keys

    @property
    def sizes(self) -> np.ndarray:
        """Gives each picture's own width and height."""
        return self.originals.sizes if self.originals else np.full((len(self), 2), self.about.side)

    def truth(self, rows: np.ndarray) -> np.ndarray:
        """Gives those labelled rows' classes as numbers; or as bool (rows, classes), if an image may have several."""
        return self.labels[rows] if self.sets is None else self.sets[self.labels[rows]]

    def spell(self, truth: np.ndarray) -> str:
        """Gives the label of one row of `truth`, or of a guess in that form."""
        return label_of(self.classes[each] for each in (np.flatnonzero(truth) if np.ndim(truth) else [int(truth)]))

    def label(self, row: int) -> str:
        """Gives empty text for an image without a label."""
        return "" if self.labels[row] == UNLABELLED else self.spell(self.truth(np.array([row]))[0])

    @property
    def counts(self) -> np.ndarray:
        """Counts each class's labels."""
        truth = self.truth(self.labelled)
        return np.bincount(truth, minlength=len(self.classes)) if self.sets is None else truth.sum(0)

    @property
    def only_named(self) -> list[str]:
        """Gives the classes that have a name and no label."""
        counted = zip(self.classes, self.counts, strict=True)
        return [name for name, count in counted if not count and name in (self.about.named or ())]

    @property
    def strata(self) -> np.ndarray:
        """Gives one number for each row to draw folds by: its class, or the rarest of its several, or UNLABELLED."""
        if self.sets is None:
            return self.labels
        rarest = np.where(self.sets.any(1), np.where(self.sets, self.counts, np.inf).argmin(1), len(self.classes))
        return np.append(rarest, UNLABELLED)[self.labels]

    def relabelled(self, labels: np.ndarray, classes: list[str], sets: np.ndarray | None = None) -> Self:
        about = self.about._replace(classes=classes, several=sets is not None)
        return replace(self, labels=labels, about=about, sets=sets)

    def with_classes(self, given: Mapping[int, Collection[str]], classes: list[str], several: bool) -> Self:
        """Labels only the `given` rows, each with its classes."""
        numbers, rows = {name: number for number, name in enumerate(classes)}, np.fromiter(given, int)
        if not (several and classes):
            labels = np.full(len(self), UNLABELLED)
            labels[rows] = [numbers[next(iter(names))] if names else UNLABELLED for names in given.values()]
            return self.relabelled(labels, classes)
        members = np.zeros((len(given), len(classes)), bool)
        for row, names in zip(members, given.values(), strict=True):
            row[[numbers[name] for name in names]] = True
        labels, sets = _number_sets(members, rows, len(self))
        return self.relabelled(labels, classes, sets)

    def only(self, rows: np.ndarray) -> Self:
        """Hides the labels of all other rows."""
        labels = np.full_like(self.labels, UNLABELLED)
        labels[rows] = self.labels[rows]
        return replace(self, labels=labels)

    def by_content(self, rows: np.ndarray) -> np.ndarray:
        """Shuffles the rows, in the same way however the images were listed."""
        return rows[np.lexsort(self.keys[rows].T)]

    @property
    def learnable(self) -> np.ndarray:
        """Gives all rows but those of a test set that came as one."""
        return np.flatnonzero((self.splits != "test") | (not self.about.own_test))

    def sample(self, count: int) -> np.ndarray:
        """Draws learnable rows by their hash, so that a new image changes the sample by no more than itself."""
        return self.by_content(self.by_lot(self.learnable)[:count])

    def by_lot(self, rows: np.ndarray) -> np.ndarray:
        """Orders the rows as `sample` draws them."""
        return rows[np.argsort(key_numbers(self.keys[rows]), kind="stable")]


def _number_sets(members: np.ndarray, rows: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Gives the `labels` and `sets` of so many images, of which those `rows` have the classes (rows, classes)."""
    labels = np.full(count, UNLABELLED)
    sets, labels[rows] = np.unique(members, axis=0, return_inverse=True)
    return labels, sets


def image_key(square: np.ndarray) -> str:
    """Hashes the pixels that backbones get. Features are kept under this key."""
    return hashlib.sha256(np.ascontiguousarray(square).data).hexdigest()[: 2 * KEY_BYTES]


def as_keys(texts: Iterable[str]) -> np.ndarray:
    return np.frombuffer(bytearray.fromhex("".join(texts)), np.uint8).reshape(-1, KEY_BYTES)


def key_numbers(keys: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(keys[:, :8]).view("<u8")[:, 0]


def write_catalogue(images: Sequence[Image], about: About, folder: Path) -> None:
    parquet.write_table(_as_table(images, about), folder / FILE, compression="zstd")


def list_arrays(folder: Path) -> tuple[list[Image], About]:
    """Lists a public dataset, which is prepared as arrays or as a pack of files."""
    splits = {name: open_split(folder, name) for name in SPLITS}
    images = [
        Image(image_key(image), name, None if label == UNLABELLED else [split.classes[label]])
        for name, split in splits.items()
        for image, label in zip(split.images, split.labels, strict=True)
    ]
    return images, About(splits["train"].classes, splits["train"].images.shape[1], len(images))


def open_catalogue(folder: Path, threads: int = 1) -> Catalogue:
    """`threads` decode the files, whenever pixels are asked for."""
    # Earlier releases wrote none. Their public datasets stay current, because jobs may have trained on them for days.
    table = parquet.read_table(folder / FILE) if (folder / FILE).exists() else _as_table(*list_arrays(folder))
    stored = json.loads(table.schema.metadata[b"actune"])
    check_format(stored.pop("format"), FORMAT, folder / FILE)
    about = About(**stored | {"decoding": Decoding.of(*stored["decoding"])})

    labels, given = np.full(len(table), UNLABELLED), table["labels"].combine_chunks()
    places = compute.index_in(given.flatten(), pa.array(map(_valid, about.classes), pa.string()))
    owners, sets = given.value_parent_indices().to_numpy(), None
    if about.several:
        rows = np.flatnonzero(given.is_valid())
        members = np.zeros((len(rows), len(about.classes)), bool)
        members[np.searchsorted(rows, owners), places.to_numpy()] = True
        labels, sets = _number_sets(members, rows, len(table))
    else:
        labels[owners] = places.fill_null(UNLABELLED).to_numpy()
    groups = None
    if table["group"].null_count < len(table):  # an image without one is a group of its own
        groups = compute.coalesce(table["group"], table["key"]).combine_chunks().dictionary_encode().indices.to_numpy()
    keys, splits = as_keys(table["key"].to_pylist()), table["split"].to_numpy().astype(str)
    found = Catalogue(about, keys, labels, splits, table["picked"].to_numpy(), groups, sets=sets)
    if about.usual:
        is_usual = np.full(len(table), UNLABELLED)
        is_usual[owners] = compute.equal(given.flatten(), _valid(about.usual)).to_numpy(zero_copy_only=False)
        found = replace(found, is_usual=is_usual)
    if not about.root:
        return replace(found, images=StackedImages(*(open_split(folder, name).images for name in SPLITS)))
    files = FileImages(about, read_texts(table, "path"), table["content"].to_pylist(), threads)
    sizes = np.stack([table[name].to_numpy() for name in ("width", "height")], 1)
    originals = Originals.of(files.picture, sizes, table["picture"].to_pylist(), keys, files.paths)
    return replace(found, images=files, paths=files.paths, originals=originals)


def read_texts(table: pa.Table, column: str) -> list[str]:
    """Gives a column's texts as they were, and an empty one for none."""
    return [text if text.isascii() else text.translate(AS_IT_WAS) for text in table[column].fill_null("").to_pylist()]


def _as_table(images: Sequence[Image], about: About) -> pa.Table:
    types = {"labels": pa.list_(pa.string()), "width": pa.int32(), "height": pa.int32(), "picked": pa.bool_()}
    columns = {
        name: pa.array([_valid(image[place]) for image in images], types.get(name, pa.string()))
        for place, name in enumerate(Image._fields)
    }
    return pa.table(columns, metadata={"actune": json.dumps({"format": FORMAT, **about._asdict()})})


def _valid(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_valid, value))
    return value.translate(AS_VALID_TEXT) if isinstance(value, str) and not value.isascii() else value
