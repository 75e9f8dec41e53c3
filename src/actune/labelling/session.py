"""What the page shows and may do, apart from HTTP."""

import base64
import io
from dataclasses import asdict
from itertools import islice
from pathlib import Path
from typing import Any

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
from actune.labelling.search import Search
from actune.progress import printable

PAGE = 12


class Session:
    def __init__(self, advisor: Advisor, root: Path, decoding: Decoding) -> None:
        self.advisor, self.store, self.paths = advisor, advisor.store, advisor.paths
        self.root, self.decoding = root, decoding
        self.rows = {self._identifier(self.paths[row]): row for row in advisor.offered.tolist()}
        self.search, self.explainer = Search(advisor.start.fitter), Explainer(advisor.fitting)

    def state(self, shown: list[str]) -> dict[str, Any]:
        """With the cards that a tab shows, which another may have labelled."""
        table, advice = self.store.table, self.advisor.advice
        labels, estimate = self.store.labels(table), advice.estimate
        return {
            "classes": [{"name": name, "count": count} for name, count in self.store.counts(table).items()],
            "labelled": sum(self.paths[row] in labels for row in self.rows.values()),
            "images": len(self.rows),
            "several": self.store.has_several(table),
            "may_have_several": self.store.several_labels is not False,
            "can_search": self.search.is_possible,
            "estimate": estimate and asdict(estimate) | {"title": estimate.title, "score": estimate.score},
            "suspects": len(self._rows_of("suspects")),
            "skipped": len(self._rows_of("skipped")),
            "refitting": advice.fitted_to is not table,
            "failure": advice.failure,
            "cards": self._cards([self.rows[name] for name in shown if name in self.rows]),
        }

    def page(self, view: str) -> list[dict[str, Any]]:
        return self._cards(self._rows_of(view)[:PAGE])

    def found(self, phrase: str) -> list[dict[str, Any]]:
        """Gives the images without a label that suit the phrase best. The user chose them, so none is random."""
        table = self.store.table
        seen = self.store.labels(table).keys() | table.decisions.keys()
        rows = islice((row for row in self.search.ranked(phrase).tolist() if self.paths[row] not in seen), PAGE)
        return [card | {"random": False} for card in self._cards(list(rows))]

    def decide(self, labels: dict[str, str | list[str]], checked: bool, found: bool = False) -> str:
        """A list names all of an image's classes, and empty text skips it. A search's images were `found`."""
        if strangers := labels.keys() - self.rows.keys():
            raise ActuneError(f"The dataset has no image {min(strangers)!r}. Load the page again.")
        rows = {self.rows[name]: label if isinstance(label, str) else label_of(label) for name, label in labels.items()}
        by_chance = self.advisor.suggester.by_chance & (not found)
        return self.store.decide(
            {
                self.paths[row]: Decision(label, CHANCE if by_chance[row] else MODEL, checked)
                for row, label in rows.items()
            }
        )

    def picture(self, name: str, side: int) -> bytes:
        """Always encoded anew, so that no file's own bytes reach the browser."""
        (image := self._decoded(name)).thumbnail((side, side))
        return _as_jpeg(image)

    def why(self, name: str) -> dict[str, Any]:
        """Gives the map for a card's guess, or else for its label, and the labelled images that are most like it."""
        if name not in self.rows:
            raise ActuneError(f"The dataset has no image {name!r}. Load the page again.")
        [card], fit = self._cards([self.rows[name]]), self.advisor.advice.fit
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

    def _rows_of(self, view: str) -> list[int]:
        table, advice = self.store.table, self.advisor.advice
        labels, decisions, unseen = self.store.labels(table), table.decisions, Decision("")
        if view == "suspects":
            doubted = ((row, self.paths[row], guess) for row, guess in advice.suspects.items())
            return [
                row
                for row, path, guess in doubted
                if labels.get(path, guess) != guess and not decisions.get(path, unseen).checked
            ]
        if view == "skipped":
            skipped = (self._identifier(path) for path in decisions if path not in labels)
            return [self.rows[name] for name in skipped if name in self.rows]
        # The advice may be older than the labels, so the random images are put among the others anew.
        suggester = self.advisor.suggester
        rows = dict.fromkeys([*advice.order, *suggester.shuffled.tolist()])

        def waiting(by_chance: bool) -> list[int]:
            of_that_kind = (row for row in rows if suggester.by_chance[row] == by_chance)
            left = (row for row in of_that_kind if self.paths[row] not in labels and self.paths[row] not in decisions)
            return list(islice(left, PAGE))

        return in_turn(waiting(False), waiting(True), PAGE)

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
