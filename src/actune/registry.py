"""Named things that params.yaml can choose among. Free of torch, so that settings are checked without it."""

import importlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from actune.errors import ActuneError, unknown


@dataclass(frozen=True, kw_only=True)
class Entry:
    code: str | None = None  # "package.module:name", imported only when a job needs it
    version: int = 1  # raise it when the same settings and inputs give another result
    change: str = ""  # what the latest version corrected, for `actune status` to show

    def load(self) -> Any:
        assert self.code is not None
        module, _, name = self.code.partition(":")
        return getattr(importlib.import_module(module), name)


E = TypeVar("E", bound=Entry)


class Registry(Mapping[str, E]):
    def __init__(self, kind: str) -> None:
        self.kind = kind
        self._entries: dict[str, E] = {}

    def register(self, name: str, entry: E) -> None:
        if name in self._entries:
            raise ActuneError(f"The {self.kind} {name!r} is registered twice. Choose another name.")
        self._entries[name] = entry

    def known(self, name: str) -> str:
        """A validator for settings: `name`, or an error with the nearest one that exists."""
        if name not in self._entries:
            raise ActuneError(unknown(self.kind, name, self._entries))
        return name

    def select(self, *names: str) -> dict[str, Entry]:
        """These entries under titles such as "method act", as a manifest lists them."""
        return {f"{self.kind} {name}": self[name] for name in names}

    def __getitem__(self, name: str) -> E:
        return self._entries[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)
