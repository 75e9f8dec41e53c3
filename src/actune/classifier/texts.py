"""From the classes' names to captions, and from those to vectors, which are kept beside the images' features."""

import hashlib
import re
import threading
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from actune.data.catalogue import KEY_BYTES, About, as_keys
from actune.data.features import Shards, Store
from actune.errors import ActuneError

Tower = Callable[[Sequence[str]], np.ndarray]
KIND = "texts"
NO_NAME = "something"
WORD = re.compile(r"[^\W\d_]{2}|[^\W\d_\0-\u2dff]")  # two letters, or one sign of a script such as Chinese
NUMBERING = re.compile(r"^\d+[._ -]+(?=[^\W\d])")


def text_tower(folder: Path) -> Tower:
    """Gives the tower of the model in `folder`. transformers takes seconds to import, so that waits for a text."""
    loaded: list[Tower] = []

    def embed(texts: Sequence[str]) -> np.ndarray:
        from actune.models.backbones.image_text import TextTower

        loaded[:] = loaded or [TextTower(folder)]
        return loaded[0](texts)

    return embed


def in_words(name: str) -> str:
    """Spells `001.Black_footed_Albatross` or `AnnualCrop` as a person would write it."""
    return " ".join(re.sub(r"(?<=[a-z])(?=[A-Z])|_", " ", NUMBERING.sub("", name)).lower().split())


def as_caption(phrase: str) -> str:
    return f"a photo of {phrase.strip().removesuffix('.')}."


def phrases_of(about: About) -> list[str]:
    """Gives each class's description, or else its name in words."""
    return [(about.named or {}).get(name) or in_words(name) for name in about.classes]


def has_words(phrase: str) -> bool:
    return bool(WORD.search(phrase))


def captions_of(about: About) -> list[str]:
    """Gives one for each class, and last one that names no class. Classes such as 0 and 1 get none."""
    phrases = phrases_of(about)
    return list(map(as_caption, [*phrases, NO_NAME])) if any(map(has_words, phrases)) else []


def needs_names(name: str) -> str:
    return f"The class {name!r} has no label, and no backbone reads names. Label it, or add an image-text backbone."


class Texts:
    """Embeds texts in the space of a store's main features. The `tower` embeds those that the store lacks."""

    def __init__(self, store: Store, tower: Tower | None = None) -> None:
        self.store, self.tower, self._lock = store, tower, threading.Lock()
        self._known: dict[str, np.ndarray] = {}

    def __call__(self, texts: Sequence[str]) -> np.ndarray:
        with self._lock:  # the page has several threads, and a tokenizer serves one at a time
            if lacking := self._recall([text for text in dict.fromkeys(texts) if text not in self._known]):
                if not self.tower:
                    raise ActuneError("The classes' names have no features. Run the job `features` again.")
                self._known.update(zip(lacking, self.tower(lacking).astype(np.float16), strict=True))
            return np.stack([self._known[text] for text in texts]).astype(np.float32)

    def keep(self, texts: Sequence[str]) -> None:
        """Adds them to the store, so that a fit needs no tower."""
        if lacking := self._recall(list(dict.fromkeys(texts))):
            self.store.add(KIND, _keys(lacking), self(lacking).astype(np.float16))

    def _recall(self, texts: list[str]) -> list[str]:
        """Reads those that the store has, and gives the others."""
        if not texts:
            return []
        shards = Shards(self.store, KIND, _keys(texts))
        if len(stored := np.flatnonzero(shards.places >= 0)):
            self._known.update(zip([texts[place] for place in stored], shards[stored], strict=True))
        return [text for text, place in zip(texts, shards.places, strict=True) if place < 0]


def _keys(texts: list[str]) -> np.ndarray:
    return as_keys(hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[: 2 * KEY_BYTES] for text in texts)
