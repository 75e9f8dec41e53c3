"""Which images to label next.

Each pick is the image that best stands for others that no label stands for yet, counting those more that the classifier
is unsure of. Without labels, these are the most typical images.
"""

from functools import cached_property

import numpy as np
import torch
from scipy.special import expit, softmax
from torch import Tensor

from actune.classifier.calibration import USUAL_SCALE, USUAL_THRESHOLD
from actune.classifier.cases import NO_ROWS
from actune.classifier.findings import Suggestions
from actune.classifier.fitter import DEFAULT, Fitter
from actune.data.catalogue import Catalogue
from actune.data.features import runs
from actune.data.imageset import UNLABELLED

ONE_BY_CHANCE_IN = 4
SAMPLED = 2000  # unlabelled images
RECKONED_AGAIN = 64
SHARPNESS = 3  # the power of the cosine that says how well one image stands for another


def is_by_chance(keys: np.ndarray) -> np.ndarray:
    """Marks the images that are never picked, and come in a shuffled order. So they are a fair sample of all."""
    drawn: np.ndarray = keys[:, 8] % ONE_BY_CHANCE_IN == 0
    return drawn


def in_turn(picked: list[int], drawn: list[int], count: int) -> list[int]:
    """Puts a drawn row after every few picked ones."""
    order: list[int] = []
    while len(order) < count and (drawn or picked):
        is_turn_of_chance = len(order) % ONE_BY_CHANCE_IN == ONE_BY_CHANCE_IN - 1
        order.append((drawn if drawn and (is_turn_of_chance or not picked) else picked).pop(0))
    return order


class Suggester:
    def __init__(self, fitter: Fitter, catalogue: Catalogue) -> None:
        self.fitter, self.catalogue = fitter, catalogue.only(fitter.target.rows)
        self.by_chance = is_by_chance(catalogue.keys)

    @cached_property
    def shuffled(self) -> np.ndarray:
        return self.catalogue.by_content(self.fitter.target.rows)

    def suggest(self, count: int, skipped: np.ndarray = NO_ROWS) -> Suggestions:
        """Picks among a sample, and among what a search of all images adds to it.

        That is the images that look like a class with few labels, and those that look like nothing in the sample.
        """
        labels, likeness = self.catalogue.labels, self.fitter.likeness
        is_waiting = labels == UNLABELLED
        is_waiting[skipped] = False
        waiting, first = self.shuffled[is_waiting[self.shuffled]], self.fitter.target.sample
        sample = np.concatenate([first[is_waiting[first]], waiting[~np.isin(waiting, first)]])[:SAMPLED]
        found = np.setdiff1d(np.union1d(likeness.strays, self.fitter.look_alikes(self.catalogue)[:SAMPLED]), sample)
        rows = np.concatenate([sample, found[is_waiting[found]]])
        doubts, several = np.ones(len(rows)), self.catalogue.about.several
        guesses = np.full((len(labels), len(self.catalogue.classes)) if several else len(labels), UNLABELLED, np.int16)
        if self.fitter.can_guess(self.catalogue):
            guessed = np.concatenate([rows, skipped])
            [logits] = self.fitter.logits_of_each([(self.fitter.case(self.catalogue), guessed)], DEFAULT)
            guesses[guessed] = expit(logits) >= USUAL_THRESHOLD if several else logits.argmax(1)
            doubts = 1 - _margins(logits[: len(rows)], several)
        picked = self._pick(rows, doubts, np.concatenate([self.catalogue.labelled, skipped]), count)
        order = np.array(in_turn(picked, waiting[self.by_chance[waiting]][:count].tolist(), count), int)
        return Suggestions(order, self.by_chance[order], guesses)

    def _pick(self, rows: np.ndarray, doubts: np.ndarray, seen: np.ndarray, count: int) -> list[int]:
        if not len(rows):
            return []
        embedded, candidates = self._embed(rows), rows[~self.by_chance[rows]].tolist()
        covered = embedded.new_zeros(len(rows))
        for run in filter(len, runs(seen)):
            covered = covered.maximum(_standing(self._embed(run), embedded).amax(0))
        standing, weights = _standing(embedded[~self.by_chance[rows]], embedded), torch.from_numpy(doubts).to(covered)
        # A gain only shrinks as others are picked, so only the best of the earlier gains need be found again.
        gains, places = (standing - covered).relu_() @ weights, list[int]()
        while len(places) < min(count, len(candidates)):
            best = gains.topk(min(RECKONED_AGAIN, len(candidates) - len(places))).indices
            gains[best] = (standing[best] - covered).relu_() @ weights
            if gains[place := int(best[gains[best].argmax()])] == gains.max():
                places.append(place)
                covered, gains[place] = covered.maximum(standing[place]), -1
        return [candidates[place] for place in places]

    def _embed(self, rows: np.ndarray) -> Tensor:
        return self.fitter.learner.embed(rows)


def _margins(logits: np.ndarray, several: bool) -> np.ndarray:
    """Gives the lead of the likeliest answer over the next; with several classes, in the least certain class."""
    if several:
        return np.asarray(np.abs(2 * expit(logits) - 1).min(1))
    second, first = np.sort(softmax(USUAL_SCALE * logits, 1))[:, -2:].T
    return np.asarray(first - second)


def _standing(images: Tensor, others: Tensor) -> Tensor:
    return (images @ others.T).relu_() ** SHARPNESS
