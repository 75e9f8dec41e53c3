"""Refits the classifier in the background whenever the labels have changed, and keeps its latest advice."""

import threading
import time
from dataclasses import dataclass, field, replace

import numpy as np

from actune.classifier.estimates import Estimate
from actune.classifier.fit import Fit
from actune.data.catalogue import Catalogue
from actune.data.folders.page_table import MODEL, PageTable
from actune.data.several import all_classes_in, classes_in
from actune.errors import ActuneError
from actune.labelling.label_store import LabelStore
from actune.labelling.memory import Memory, Point
from actune.progress import log

SECONDS_BETWEEN_LOOKS = 0.05
SUGGESTED = 36  # more than a page, for those that are labelled before the next advice is there


@dataclass(frozen=True)
class Advice:
    order: list[int] = field(default_factory=list)  # rows, the most useful first
    guesses: dict[int, str] = field(default_factory=dict)
    estimate: Estimate | None = None
    # The likeliest first, each with the class that it looks like.
    suspects: dict[int, str] = field(default_factory=dict)
    fitted_to: PageTable | None = None
    failure: str = ""
    fit: Fit | None = None
    recalls: dict[str, float] = field(default_factory=dict)  # of the classes that the estimate covers, in percent
    picked: int = 0  # labels that the model chose, which the estimate leaves out


class Advisor:
    def __init__(self, start: Fit, store: LabelStore, memory: Memory) -> None:
        self.start, self.store, self.memory, self.advice = start, store, memory, Advice()
        self.paths, self.offered, self.suggester = start.catalogue.paths, start.fitter.target.rows, start.suggester
        self.rows = {self.paths[row]: row for row in self.offered.tolist()}
        self.fitting = threading.Lock()
        self._stopping, self._thread = threading.Event(), threading.Thread(target=self._keep_up, daemon=True)

    def __enter__(self) -> "Advisor":
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopping.set()
        self._thread.join()  # torch aborts a process that ends while it computes

    def refit(self, table: PageTable) -> None:
        """Renews the order first, since the user may be waiting for it."""
        started = time.monotonic()
        catalogue, skipped = self._catalogue(table)
        fit = self.start.relabelled(catalogue, repeats=1)
        found = fit.suggester.suggest(SUGGESTED, skipped)
        guesses = {row: catalogue.spell(found.guesses[row]) for row in found.guessed.tolist()}
        self.advice = replace(self.advice, order=found.rows.tolist(), guesses=guesses, failure="")
        suspects = {int(row): catalogue.spell(guess) for row, guess, _ in zip(*fit.validation.suspects(), strict=True)}
        estimate = (judged := fit.validation.judged()).estimate()
        scores = zip(catalogue.classes, judged.by_class_score(), strict=True) if estimate else ()
        recalls = {name: score for name, score in scores if score is not None}
        if estimate:
            interval = estimate.score, estimate.low, estimate.high
            self.memory.note(Point(len(catalogue.labelled), *interval, len(recalls), judged.several))
        picked = int(catalogue.picked[catalogue.labelled].sum())
        self.advice = replace(
            self.advice, estimate=estimate, suspects=suspects, fitted_to=table, fit=fit, recalls=recalls, picked=picked
        )
        log.debug("refitted in %.2f s", time.monotonic() - started)

    def _keep_up(self) -> None:
        table = None
        while not self._stopping.wait(SECONDS_BETWEEN_LOOKS):
            try:
                if (table := self.store.table) is not self.advice.fitted_to:
                    with self.fitting:
                        self.refit(table)
            except Exception as error:  # labelling goes on, and the page says why the advice is old
                if str(error) != self.advice.failure:
                    log.warning("the refit failed: %s", error, exc_info=not isinstance(error, ActuneError))
                self.advice = replace(self.advice, failure=str(error), fitted_to=table)

    def _catalogue(self, table: PageTable) -> tuple[Catalogue, np.ndarray]:
        """Gives the catalogue with the page's labels, and the rows that were skipped."""
        labels, named = self.store.labels(table), self.store.named(table)
        given = {self.rows[path]: label for path, label in labels.items() if path in self.rows}
        # Without an image-text backbone, a name alone is nothing to learn from.
        classes = sorted({*all_classes_in(given.values()), *(named if self.start.fitter.texts else ())})
        start = replace(self.start.catalogue, about=self.start.catalogue.about._replace(named=named, usual=None))
        members = {row: classes_in(label) for row, label in given.items()}
        catalogue = start.with_classes(members, classes, self.store.has_several(table))
        decided = {self.rows[path]: each for path, each in table.decisions.items() if path in self.rows}
        picked = self.start.catalogue.picked.copy()
        picked[[row for row, each in decided.items() if each.label and each.picked_by == MODEL]] = True
        skipped = np.array(sorted(row for row, each in decided.items() if not each.label), int)
        return replace(catalogue, picked=picked), skipped
