"""From a finished model and a notebook's images to what a student learns from."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from actune.api.images import catalogue_of
from actune.classifier.estimates import estimate_in
from actune.classifier.teacher import Teacher, plan_lessons
from actune.data.catalogue import Catalogue
from actune.data.class_names import plain_spelling
from actune.data.given_labels import GivenLabels, given_labels
from actune.errors import ActuneError, unknown
from actune.models.model import Model
from actune.serving.inference import run_on_all


def lessons_for(
    model: Model, description: dict[str, Any], images: Sequence[Any], y: Any, groups: np.ndarray | None
) -> tuple[Catalogue, Teacher]:
    """The model may have learnt any of these labels, so none of them can judge its student."""
    classes = {plain_spelling(name): name for name in model.classes}
    given = [None] * len(images) if y is None else given_labels(y, len(images), known=model.classes).members
    if strangers := {plain_spelling(name) for each in given for name in each or ()} - classes.keys():
        raise ActuneError(f"The model has not learnt this label: {unknown('class', min(strangers), model.classes)}")
    if model.thresholds is None and any(each is not None and len(each) != 1 for each in given):
        raise ActuneError("The model gives each image one class, so each label must be one class.")
    members = [each and frozenset(classes[plain_spelling(name)] for name in each) for each in given]
    labels = GivenLabels(np.array(model.classes), members, model.thresholds is not None)
    catalogue = catalogue_of(images, labels, dict.fromkeys(model.classes, ""), groups, None, model.decoding)

    rows = np.arange(len(catalogue))
    plan = plan_lessons(catalogue, rows, rows if catalogue.groups is None else catalogue.groups, may_hold_labels=False)
    probabilities = np.zeros((len(rows), len(classes)), np.float32)
    for part in np.array_split(asked := np.union1d(plan.learnt, plan.held), 1 + len(asked) // 64):
        probabilities[part] = run_on_all(model, list(map(catalogue.picture, part))).probabilities
    shares, safe = np.zeros(len(classes), np.float32), description.get("safe_changes", [])
    return catalogue, Teacher(plan, probabilities, model.thresholds, shares, estimate_in(description), safe)
