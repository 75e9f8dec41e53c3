"""Maps for the page, from the classifier of the latest labels."""

import threading
from pathlib import Path

import numpy as np

from actune.classifier.encode import build_for_encoding
from actune.classifier.explain import Explanation, explain
from actune.classifier.fit import Fit
from actune.models.backbones.base import Backbone
from actune.models.labelled import Neighbour
from actune.models.looks.stored import StoredLook
from actune.models.model import Model


class Explainer:
    """It builds the backbones when the first map is asked for, since most labelling needs none."""

    def __init__(self, fitting: threading.Lock) -> None:
        """Whoever uses the fitter holds the lock `fitting`."""
        self._backbones: dict[Path, Backbone] = {}
        self._fitting = fitting

    def explain(
        self, fit: Fit, path: str, picture: np.ndarray, names: list[str]
    ) -> tuple[Explanation, list[Neighbour]]:
        """The map is for the classes with those `names`, or else for the model's answer."""
        with self._fitting:
            model, labelled = self._model(fit), fit.labelled
        found = explain(model, picture, np.flatnonzero(np.isin(model.classes, names)))
        return found, labelled.nearest(found.features, but=path) if labelled else []

    def _model(self, fit: Fit) -> Model:
        stores, device = fit.fitter.target.features.stores, fit.fitter.device
        self._backbones = self._backbones or {
            store.folder: build_for_encoding(store.folder, device) for store in stores if not store.ways
        }
        looks = []
        for stored in (StoredLook.open(store.folder) for store in stores if store.ways):
            looks.append(look := stored.build().to(device))
            look.backbone = list(self._backbones).index(stored.backbone)
        return Model(list(self._backbones.values()), fit.catalogue.about.side, fit.head, looks).eval()
