"""From labels to a head: a classifier on each branch, the names beside them, and one last layer from all of those."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from actune.classifier import last_layer
from actune.classifier.act import IMAGES_PER_NEIGHBOUR, branches_of
from actune.classifier.cases import Case
from actune.classifier.embedded_rows import EmbeddedRows
from actune.classifier.examples import examples_of
from actune.classifier.last_layer import LOGIT_SCALE, Evidence, Layer
from actune.classifier.names import Names, read_names, weigh_names
from actune.classifier.ubgean import Classifier, Lesson, fit_branch
from actune.classifier.weighing import weigh_branches
from actune.data.features import ROWS_AT_ONCE, Features, runs
from actune.models.head import Branches, Head

MOST_LABELS_FOR_BRANCHES = 4000  # the last layer takes all
PARTNERS = 3  # neighbours that stand in for an image's views, where it has none
STAND_INS = 8  # images that stand in for the labels of a class that has only a name


class _Start(NamedTuple):
    names: Names | None  # at their weight, if they have any
    weight_of_names: float
    learnt: Tensor  # whether the branches learn each class
    lessons: list[Lesson]  # one for each branch, or none if there are no two sides to tell apart
    shares: Tensor  # of the branches


class Learner:
    """Fits heads on one embedding, for any choice of labels."""

    def __init__(self, features: Features, branches: Branches, pool: np.ndarray, beta: float) -> None:
        """`pool` are the rows that it may learn from without their labels. `beta` weighs the consistency term."""
        self.features, self.branches, self.pool, self.beta = features, branches, pool, beta
        self.kinds, self.device = branches_of(features), branches.bias.device
        self.clean = EmbeddedRows(features.clean, len(features), branches)
        self.views = EmbeddedRows(lambda rows: features.with_views(rows).swapaxes(0, 1), len(features), branches)

    def fit(self, cases: list[Case], classifier: Classifier = "ubgean") -> Iterator[Head]:
        """Fits a head for even classes to each case. Together they take much less time than one by one.

        A class that it can learn nothing about gets a logit of minus infinity.
        """
        starts = [self._start(case) for case in cases]
        weights = self.branches.bias.new_zeros(len(cases), *self.branches.bias.shape, cases[0].classes)
        biases = weights.new_zeros(len(cases), cases[0].classes)
        for branch, pool in enumerate(self._pool):
            if users := [number for number, start in enumerate(starts) if start.lessons and start.shares[branch]]:
                layers = fit_branch([starts[number].lessons[branch] for number in users], pool, classifier, self.beta)
                for number, (weight, bias) in zip(users, layers, strict=True):
                    share, learnt = starts[number].shares[branch], starts[number].learnt
                    weights[number, branch, :, learnt] = LOGIT_SCALE * share.sqrt() * weight
                    biases[number, learnt] += LOGIT_SCALE * share * bias
        for case, start, weight, bias in zip(cases, starts, weights, biases, strict=True):
            yield self._finish(case, start, weight, bias, learns_from_guesses=classifier != "templates")

    def embed(self, rows: np.ndarray) -> Tensor:
        """Gives the embedding of those clean images, before any label has weighed the branches."""
        return self.branches.joined(self.clean[rows])

    def logits(self, head: Head, rows: np.ndarray) -> np.ndarray:
        def of(run: np.ndarray) -> Tensor:
            passed = [] if head.branches.passed is None else [self._beside_texts(run)]
            return head.fc(torch.cat([head.branches.joined(self.clean[run]), *passed], 1))

        return torch.cat(list(map(of, runs(rows)))).cpu().numpy()

    def names(self, case: Case) -> Names:
        judging = case.some(MOST_LABELS_FOR_BRANCHES)
        pool = self.pool[~np.isin(self.pool, case.unseen)]
        return read_names(judging, self._beside_texts(judging.rows), self._beside_texts(np.union1d(pool, judging.rows)))

    def _beside_texts(self, rows: np.ndarray) -> Tensor:
        return torch.from_numpy(self.features.beside_texts(rows)).to(self.device).float()

    @cached_property
    def _partners(self) -> Tensor:
        """Gives each pool image's own place, and then those of the neighbours that stand in for its views."""
        own = torch.arange(len(self.pool), device=self.device)[None]
        if self.features.is_viewed:
            return own
        embedded, count = self.embed(self.pool), min(PARTNERS, len(self.pool) // IMAGES_PER_NEIGHBOUR)
        nearest = [(embedded[run] @ embedded.T).topk(1 + count).indices[:, 1:] for run in own[0].split(ROWS_AT_ONCE)]
        return torch.cat([own, torch.cat(nearest).T])

    @cached_property
    def _pool(self) -> list[Tensor]:
        pools = self._by_branch(self.views[self.pool])
        return pools if self.features.is_viewed else [pool[0, self._partners] for pool in pools]

    def _by_branch(self, embedded: Tensor) -> list[Tensor]:
        """Gives each branch its own views of (images, 1 + views, branches, dim)."""
        return [
            embedded[:, :, number].transpose(0, 1)[kind.views].contiguous() for number, kind in enumerate(self.kinds)
        ]

    def _start(self, case: Case) -> _Start:
        names, weight, priors = None, 0.0, self.branches.lengths.square()
        if case.templates is not None and (weight := weigh_names(case, found := self.names(case))):
            names = Names(weight * found.weight, weight * found.bias, found.explained)
            case = self._with_stand_ins(case, found)
        case = case.some(MOST_LABELS_FOR_BRANCHES)
        examples, learnt = examples_of(case, self.device)
        if not examples:
            return _Start(names, weight, learnt, [], priors)
        is_seen = torch.from_numpy(~np.isin(self.pool, case.unseen)).to(self.device)
        seen, paired = is_seen.nonzero()[:, 0], is_seen[self._partners].all(0).nonzero()[:, 0]
        embedded = self._by_branch(self.views[case.rows])
        lessons = [Lesson(case.rows, examples, views, seen, paired) for views in embedded]
        return _Start(names, weight, learnt, lessons, weigh_branches(embedded, self.kinds, examples, case.groups))

    def _with_stand_ins(self, case: Case, names: Names) -> Case:
        """Labels the images that the names are surest of, for the classes that have no labels."""
        lacking = np.flatnonzero(~case.has_labels)
        if not len(lacking) or (case.several and len(case.rows)):  # whose labels already say what is not that class
            return case
        rows = self.pool[~np.isin(self.pool, np.union1d(case.rows, case.unseen))]
        logits = names(self._beside_texts(rows)).cpu()
        guesses = logits.sigmoid() if case.several else logits.log_softmax(1).exp()
        best = (logits if case.several else logits.double().log_softmax(1))[:, lacking].topk(
            min(STAND_INS, len(rows)), 0
        )
        places = np.unique(best.indices[guesses[best.indices, lacking] > 0.5].numpy())
        truth = (guesses[places] > 0.5 if case.several else guesses[places].argmax(1)).numpy()
        return case.joined(rows[places], truth)

    def _finish(self, case: Case, start: _Start, weight: Tensor, bias: Tensor, learns_from_guesses: bool) -> Head:
        """Takes the branches' classifiers, as `weight` (branches, dim, classes) and `bias`."""
        lengths, used, names = start.shares.sqrt(), start.shares.nonzero()[:, 0], start.names
        known = np.flatnonzero(case.has_labels | bool(names))
        layer = Layer(weight[used].flatten(0, 1)[:, known], bias[known], torch.ones_like(bias[known]))
        if learns_from_guesses and len(known):
            rows = np.concatenate([self.pool, case.further])
            evidence = Evidence(
                rows[~np.isin(rows, case.rows) & ~np.isin(rows, case.unseen)],
                lambda rows: self.clean[rows].index_select(1, used).mul_(lengths[used, None]).flatten(1),
                *layer[:2],
                start.learnt[known],
                (lambda rows: names(self._beside_texts(rows))) if names else None,
                start.weight_of_names,
            )
            fit = last_layer.for_any_classes if case.several else last_layer.for_one_class
            layer = fit(case.of_classes(known), evidence)
        whole, bias = torch.zeros_like(weight), torch.full_like(bias, -torch.inf)
        whole[used] = whole[used].index_copy(
            2, torch.from_numpy(known).to(self.device), layer.weight.unflatten(0, (len(used), -1))
        )
        weight, bias[known], passed = whole.flatten(0, 1), layer.bias, None
        if names:
            weight, bias = torch.cat([weight, names.weight * layer.of_names]), bias + names.bias * layer.of_names
            passed = torch.from_numpy(self.features.columns_beside_texts).to(self.device)
        head = Head(
            Branches(self.branches.weight, self.branches.bias, lengths, passed), list(map(str, range(len(bias))))
        )
        head.fc.load_state_dict({"weight": weight.T, "bias": bias})
        return head.requires_grad_(False)
