"""Features that are made up, so that the right answer is known."""

import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from sklearn.preprocessing import normalize

from actune.classifier.balanced import balanced_accuracy
from actune.classifier.fitter import DEFAULT, Fitter, Unlabelled
from actune.classifier.settings import HeadSettings
from actune.classifier.texts import NO_NAME, Texts, as_caption
from actune.data.catalogue import About, Catalogue
from actune.data.features import Features, Part, Store
from actune.data.imageset import UNLABELLED
from actune.data.splits import per_class_sample
from actune.data.views.kinds import KINDS

SCRATCH = tempfile.TemporaryDirectory()
WIDTH, TESTED = 48, 600
PARTS = [Part(WIDTH // 2), Part(WIDTH // 2, last=True, main=True)]


class World:
    """The class sets a few directions. Louder ones are nuisances, which each view draws anew.

    The views of the kinds that are `harmful` show a random class. Each run of so many `shots` is of one thing.
    """

    def __init__(self, counts, signal=1.5, nuisance=2.0, harmful=(), shots=1, sample=2000, **head):
        generator = np.random.default_rng(0)
        self.classes = list(map(str, range(len(counts))))
        train = np.repeat(range(len(counts)), counts)
        self.truth = np.concatenate([train, np.arange(TESTED) % len(counts)])
        self.train, self.test = np.split(np.arange(len(self.truth)), [len(train)])
        shape = (1 + len(KINDS), len(self.truth), WIDTH)
        own = generator.normal(size=shape[1:])[np.arange(len(self.truth)) // shots]
        values = 0.3 * own + 0.1 * generator.normal(size=shape)
        values[..., 8:24] += nuisance * generator.normal(size=(*shape[:2], 16))
        for view, kind in zip(values, [None, *KINDS], strict=True):
            view[np.arange(len(view)), generator.permutation(self.truth) if kind in harmful else self.truth] += signal
        values = (values @ np.linalg.qr(generator.normal(size=(WIDTH, WIDTH)))[0]).astype(np.float16)
        keys = generator.integers(256, size=(len(self.truth), 16), dtype=np.uint8)
        self.folder = Path(tempfile.mkdtemp(dir=SCRATCH.name))
        store = Store(self.folder, PARTS, "float32")
        store.add("clean", keys, values[0])
        store.add("views", keys, values[1:].swapaxes(0, 1))
        splits = np.repeat(["train", "test"], [len(train), TESTED])
        self.catalogue = Catalogue(About(self.classes, 0, 0), keys, self.truth, splits, np.zeros(len(keys), bool))
        self.features = Features([store], self.catalogue)
        target = Unlabelled.of(self.catalogue, self.features, self.train, sample)
        self.fitter = Fitter(target, HeadSettings(**head), torch.device("cpu"))

    def with_names(self, names, noise=0.15):
        """Adds an image-text backbone, for which the first word of `names` means the first class, and so on."""
        generator, count = np.random.default_rng(1), len(self.classes)
        directions = np.eye(count + 1, WIDTH) + 2 * np.eye(1, WIDTH, WIDTH - 1)
        values = 0.25 * directions[self.truth] + noise / 2 * generator.normal(size=(len(self.truth), WIDTH)) + 0.3
        store = Store(Path(tempfile.mkdtemp(dir=SCRATCH.name)), [Part(WIDTH, True, True)], "float32", True)
        store.add("clean", self.catalogue.keys, normalize(values).astype(np.float16))
        Texts(store, lambda _: normalize(directions)).keep([as_caption(name) for name in [*names, NO_NAME]])
        stores = [*self.features.stores, replace(store, for_names=True, viewed=False)]
        target = self.fitter.target._replace(features=Features(stores, self.catalogue))
        self.classes, self.fitter = list(names), Fitter(target, self.fitter.settings, self.fitter.device)
        return self

    def labels(self, shots=None, rows=None):
        rows = per_class_sample(self.truth[self.train], shots, 0) if rows is None else rows
        labels = np.full(len(self.truth), UNLABELLED)
        labels[rows] = self.truth[rows]
        return labels

    def labelled(self, labels):
        return self.catalogue.relabelled(labels, self.classes)

    def predict(self, labels, name=DEFAULT):
        return self.fitter.predict(name, self.labelled(labels), self.test)

    def score(self, labels, name=DEFAULT):
        return balanced_accuracy(self.predict(labels, name) == self.truth[self.test], self.truth[self.test])
