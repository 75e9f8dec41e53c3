"""What the page remembers beside the labels: each class's key, and the estimates so far."""

import json
import threading
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from actune.atomic import write_text
from actune.errors import check_format

FORMAT = 1
KEYS = "1234567890"
MOST_POINTS = 200


class Point(NamedTuple):
    labels: int
    score: float
    low: float
    high: float
    classes: int  # that the estimate covered
    several: bool = False  # the score is then of another kind


class Memory:
    """Its file is only a convenience, so labelling goes on if that cannot be read or written."""

    def __init__(self, file: Path) -> None:
        self.file, self._lock = file, threading.Lock()
        self._keys: dict[str, str] = {}
        self._departed: dict[str, str] = {}
        self.trend: list[Point] = []
        with suppress(OSError, ValueError, LookupError, TypeError):
            check_format((stored := json.loads(file.read_bytes()))["format"], FORMAT, file)
            self._keys, self.trend = stored["keys"], [Point(*point) for point in stored["trend"]]

    def keys_of(self, classes: Collection[str]) -> dict[str, str]:
        """Gives each class its key, or none. A key never moves, and a renamed class keeps its own."""
        with self._lock:
            if self._keys.keys() != set(classes):
                kept = {name: key for name, key in self._keys.items() if name in classes}
                released = {name: key for name, key in self._keys.items() if name not in classes}
                for name in (self._departed.keys() & classes) - kept.keys():  # as when a merge is undone
                    if self._departed[name] not in kept.values():
                        kept[name] = self._departed[name]
                self._departed |= released
                free = (key for key in dict.fromkeys([*released.values(), *KEYS]) if key not in kept.values())
                self._keys = {name: kept[name] if name in kept else next(free, "") for name in classes}
                self._save()
            return self._keys

    def note(self, point: Point) -> None:
        """A point replaces those of as many labels or more, which a correction or an undo has outdated."""
        with self._lock:
            earlier = [each for each in self.trend if each.labels < point.labels and each.several == point.several]
            self.trend = [*(earlier if len(earlier) < MOST_POINTS else earlier[::2]), point]
            self._save()

    def _save(self) -> None:
        with suppress(OSError):
            write_text(self.file, json.dumps({"format": FORMAT, "keys": self._keys, "trend": self.trend}))
