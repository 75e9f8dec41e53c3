"""What the page shows and may do, apart from HTTP."""

import hashlib
import io
from dataclasses import asdict
from itertools import islice
from pathlib import Path
from typing import Any

from actune.data.decode import decode
from actune.data.folders.page_table import CHANCE, MODEL, Decision
from actune.data.intensity import Window
from actune.errors import ActuneError
from actune.labelling.advisor import Advisor
from actune.progress import printable

PAGE = 12


class Session:
    def __init__(self, advisor: Advisor, root: Path, window: Window | None) -> None:
        self.advisor, self.book, self.paths, self.root, self.window = advisor, advisor.book, advisor.paths, root, window
        # Not by row, which means another image once the server has been started again.
        self.rows = {_identifier(self.paths[row]): row for row in advisor.offered.tolist()}

    def state(self, shown: list[str]) -> dict[str, Any]:
        """With the cards that a tab shows, which another may have labelled."""
        table, advice = self.book.table, self.advisor.advice
        labels = self.book.labels(table)
        return {
            "classes": [{"name": name, "count": count} for name, count in self.book.counts(table).items()],
            "labelled": sum(self.paths[row] in labels for row in self.rows.values()),
            "images": len(self.rows),
            "estimate": advice.estimate and asdict(advice.estimate),
            "suspects": len(self._rows_of("suspects")),
            "skipped": len(self._rows_of("skipped")),
            "refitting": advice.fitted_to is not table,
            "failure": advice.failure,
            "cards": self._cards([self.rows[name] for name in shown if name in self.rows]),
        }

    def page(self, view: str) -> list[dict[str, Any]]:
        return self._cards(self._rows_of(view)[:PAGE])

    def decide(self, labels: dict[str, str], checked: bool) -> str:
        """An empty label skips the image."""
        if strangers := labels.keys() - self.rows.keys():
            raise ActuneError(f"The dataset has no image {min(strangers)!r}. Load the page again.")
        rows = {self.rows[name]: label for name, label in labels.items()}
        by_chance = self.advisor.suggester.by_chance
        return self.book.decide(
            {
                self.paths[row]: Decision(label, CHANCE if by_chance[row] else MODEL, checked)
                for row, label in rows.items()
            }
        )

    def picture(self, name: str, side: int) -> bytes:
        """Always encoded anew, so that no file's own bytes reach the browser."""
        image, stream = decode(self.root / self.paths[self.rows[name]]).rgb(self.window), io.BytesIO()
        image.thumbnail((side, side))
        image.save(stream, "JPEG", quality=92, subsampling=0)
        return stream.getvalue()

    def _rows_of(self, view: str) -> list[int]:
        table, advice = self.book.table, self.advisor.advice
        labels, decisions, unseen = self.book.labels(table), table.decisions, Decision("")
        if view == "suspects":
            doubted = ((row, self.paths[row], guess) for row, guess in advice.suspects.items())
            return [
                row
                for row, path, guess in doubted
                if labels.get(path, guess) != guess and not decisions.get(path, unseen).checked
            ]
        if view == "skipped":
            skipped = (_identifier(path) for path in decisions if path not in labels)
            return [self.rows[name] for name in skipped if name in self.rows]
        # The advice may be older than the labels.
        rows = dict.fromkeys([*advice.order, *self.advisor.suggester.shuffled.tolist()])
        return list(
            islice((row for row in rows if self.paths[row] not in labels and self.paths[row] not in decisions), PAGE)
        )

    def _cards(self, rows: list[int]) -> list[dict[str, Any]]:
        table, advice = self.book.table, self.advisor.advice
        labels, classes = self.book.labels(table), self.book.counts(table)
        cards = []
        for row in rows:
            path, guess = self.paths[row], advice.suspects.get(row) or advice.guesses.get(row)
            card = {"id": _identifier(path), "name": printable(path), "label": labels.get(path)}
            cards.append(
                card
                | {"guess": guess if guess in classes else None, "random": bool(self.advisor.suggester.by_chance[row])}
            )
        return cards


def _identifier(path: str) -> str:
    return hashlib.sha256(path.encode(errors="surrogatepass")).hexdigest()[:16]
