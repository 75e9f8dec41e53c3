"""What the page shows and may do, apart from HTTP."""

import base64
import io
from itertools import islice
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
from PIL.Image import Image

from actune.classifier.suggesting import in_turn
from actune.data.decode import UnreadableImage, decode, read_bytes, to_own_size
from actune.data.decoding import Decoding
from actune.data.folders.page_labels import is_of_file
from actune.data.folders.page_table import CHANCE, MODEL, Decision
from actune.data.several import classes_in, label_of
from actune.errors import ActuneError
from actune.labelling.advisor import Advisor
from actune.labelling.explainer import Explainer
from actune.labelling.outlook import outlook
from actune.labelling.search import Search
from actune.progress import printable

PAGE = 12
# The model fills the first three. In the others, the user looks for images.
View = Literal["next", "suspects", "skipped", "labelled", "class", "like", "found", "files"]
QUEUES = ("next", "suspects", "skipped")


class Session:
    def __init__(self, advisor: Advisor, root: Path, decoding: Decoding) -> None:
        self.advisor, self.store, self.paths = advisor, advisor.store, advisor.paths
        self.root, self.decoding = root, decoding
        self.rows = {self._identifier(path): row for path, row in advisor.rows.items()}
        self.search, self.explainer = Search(advisor.start.fitter), Explainer(advisor.fitting)

    def state(self, shown: list[str]) -> dict[str, Any]:
        """Also gives the cards that a tab shows, since another tab may have labelled them."""
        table, advice = self.store.table, self.advisor.advice
        counts, labelled = self.store.counts(table), len(self.advisor.rows.keys() & self.store.labels(table))
        keys, trend, suspects = self.advisor.memory.keys_of(counts), self.advisor.memory.trend, self._queue("suspects")
        skipped = len(self._queue("skipped"))
        return {
            "classes": [{"name": name, "count": count, "key": keys[name]} for name, count in counts.items()],
            "labelled": labelled,
            "images": len(self.rows),
            "several": self.store.has_several(table),
            "may_have_several": self.store.several_labels is not False,
            "can_search": self.search.takes_phrases,
            "outlook": outlook(advice, trend, list(counts), len(self.rows) - labelled - skipped, len(suspects)),
            "trend": [point._asdict() for point in trend] if advice.estimate else [],
            "suspects": len(suspects),
            "skipped": skipped,
            "refitting": advice.fitted_to is not table,
            "failure": advice.failure,
            "cards": self._cards([self.rows[name] for name in shown if name in self.rows]),
        }

    def page(self, view: View, subject: str, file: str, count: int) -> dict[str, Any]:
        """The `subject` is a class, an image or a phrase, as the view needs. Only paths that hold `file` are shown."""
        rows = self._queue(view) if view in QUEUES else self._found(view, subject)
        if part := file.casefold():
            rows = [row for row in rows if part in self.paths[row].casefold()]
        return {"cards": self._cards(rows[:count]), "total": len(rows)}

    def decide(self, labels: dict[str, str | list[str]], seen: dict[str, str | None], view: View) -> dict[str, Any]:
        """A list names all of an image's classes, and empty text skips it. `seen` has the labels that the tab knew."""
        decisions, known = {}, {}
        for name, label in labels.items():
            path = self.paths[row := self._row(name)]
            # An image that the user has looked for is no random one.
            picked_by = CHANCE if view in QUEUES and self.advisor.suggester.by_chance[row] else MODEL
            decisions[path] = Decision(
                label if isinstance(label, str) else label_of(label), picked_by, view == "suspects"
            )
            known[path] = seen.get(name)
        token, disputed = self.store.decide(decisions, known)
        return {"undo": token, "disputed": self._cards([self.advisor.rows[path] for path in disputed])}

    def picture(self, name: str, side: int) -> bytes:
        """Encodes the picture anew, so that no file's own bytes reach the browser."""
        (image := self._decoded(name)).thumbnail((side, side))
        return _as_jpeg(image)

    def why(self, name: str) -> dict[str, Any]:
        """Gives the map for a card's guess, or else for its label, and the labelled images that are most like it."""
        [card], fit = self._cards([self._row(name)]), self.advisor.advice.fit
        if card["random"] and not card["label"]:
            raise ActuneError("A random image comes without the model's opinion, so that the estimate stays fair.")
        if not fit or not fit.fitter.can_guess(fit.learnt):
            raise ActuneError("The model has no opinion yet. Label images of two classes first.")
        names, picture = card["guessed"] or card["classes"], to_own_size(self._decoded(name))
        found, nearest = self.explainer.explain(fit, self.paths[self.rows[name]], picture, names)
        return {
            "map": f"data:image/jpeg;base64,{base64.b64encode(_as_jpeg(found.drawn_on(picture))).decode()}",
            "for": label_of(names) if names else found.label,
            "neighbours": [{"id": self._identifier(str(each.image)), "label": each.label} for each in nearest],
        }

    def _decoded(self, name: str) -> Image:
        file = read_bytes(self.root / (path := self.paths[self.rows[name]]))
        if not is_of_file(self.store.images.keys[path], file):  # or its label would go to a picture that was not shown
            raise UnreadableImage(path, "it has changed since the server started")
        return decode(file, self.decoding).rgb(self.decoding.window)

    def _row(self, name: str) -> int:
        if name not in self.rows:
            raise ActuneError(f"The dataset has no image {name!r}. Load the page again.")
        return self.rows[name]

    def _queue(self, view: str) -> list[int]:
        table, advice, rows = self.store.table, self.advisor.advice, self.advisor.rows
        labels, decisions, unseen = self.store.labels(table), table.decisions, Decision("")
        if view == "suspects":
            doubted = ((row, self.paths[row], guess) for row, guess in advice.suspects.items())
            return [
                row
                for row, path, guess in doubted
                if labels.get(path, guess) != guess and not decisions.get(path, unseen).checked
            ]
        if view == "skipped":
            return [rows[path] for path in decisions if path not in labels and path in rows]
        # The advice may be older than the labels, so the random images are put among the others anew.
        suggester = self.advisor.suggester
        order = pd.unique(np.concatenate([np.array(advice.order, int), suggester.shuffled]))

        def waiting(by_chance: bool) -> list[int]:
            of_that_kind = map(int, order[suggester.by_chance[order] == by_chance])
            left = (row for row in of_that_kind if self.paths[row] not in labels and self.paths[row] not in decisions)
            return list(islice(left, PAGE))

        return in_turn(waiting(False), waiting(True), PAGE)

    def _found(self, view: str, subject: str) -> list[int]:
        table, rows = self.store.table, self.advisor.rows
        labels = self.store.labels(table)
        if view == "labelled":  # the latest first
            return [
                rows[path]
                for path in dict.fromkeys([*reversed(table.decisions), *labels])
                if path in labels and path in rows
            ]
        if view == "class":
            members = [rows[path] for path, label in labels.items() if subject in classes_in(label) and path in rows]
            return self.search.least_typical_first(members)
        if view == "like":
            return self.search.like(self._row(subject))
        if view == "found":
            seen = labels.keys() | table.decisions.keys()
            return [row for row in self.search.by_phrase(subject) if self.paths[row] not in seen]
        return list(rows.values())

    def _cards(self, rows: list[int]) -> list[dict[str, Any]]:
        table, advice = self.store.table, self.advisor.advice
        labels, classes = self.store.labels(table), self.store.counts(table)
        cards = []
        for row in rows:
            path, guess = self.paths[row], advice.suspects.get(row) or advice.guesses.get(row)
            is_random = bool(self.advisor.suggester.by_chance[row])
            # The estimate rests on the random images, so their labels must not come from the model.
            is_known = guess is not None and classes.keys() >= set(classes_in(guess))
            is_shown = is_known and (not is_random or (path in labels and row in advice.suspects))
            card: dict[str, Any] = {"id": self._identifier(path), "name": printable(path), "label": labels.get(path)}
            card |= {"classes": classes_in(labels.get(path)), "random": is_random}
            cards.append(
                card | {"guess": guess if is_shown else None, "guessed": classes_in(guess) if is_shown else None}
            )
        return cards

    def _identifier(self, path: str) -> str:
        """A row or a path may mean another picture once the server has been started again."""
        return self.store.images.keys[path]


def _as_jpeg(image: Image) -> bytes:
    image.save(stream := io.BytesIO(), "JPEG", quality=92, subsampling=0)
    return stream.getvalue()
