"""What a fit has found, for the choice among models and for the report. Rows are those of the catalogue."""

from collections.abc import Iterator
from dataclasses import dataclass, field, is_dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from pydantic import ConfigDict, TypeAdapter, with_config

from actune.classifier.balanced import Interval
from actune.classifier.estimates import Estimate, HeldOutPredictions
from actune.data.imageset import UNLABELLED
from actune.errors import check_format

FORMAT, FILE = 1, "findings.npz"


class Suspects(NamedTuple):
    """Labels that a classifier which had not seen them disagrees with, the least believable first."""

    rows: np.ndarray
    guesses: np.ndarray  # the likeliest label, as `Catalogue.truth` gives one
    probabilities: np.ndarray  # of that


class Suggestions(NamedTuple):
    """The images to label next, in order."""

    rows: np.ndarray
    by_chance: np.ndarray  # whether each was drawn, and not picked
    # For every row of the catalogue: its likeliest label, or UNLABELLED if it was not looked at.
    guesses: np.ndarray  # (images,), or (images, classes) if an image may have several

    @property
    def guessed(self) -> np.ndarray:
        return np.flatnonzero(self.guesses.reshape(len(self.guesses), -1)[:, 0] != UNLABELLED)


class ImageMap(NamedTuple):
    rows: np.ndarray
    points: np.ndarray  # (rows, 2)


class NamesUsed(NamedTuple):
    """What a fit made of the classes' names."""

    weight: float  # from 0 for none to 1 for the usual
    unlabelled: int  # classes that only their names define


class Alarms(NamedTuple):
    """What is known of a detector."""

    rate: float  # the share of new usual images that it is expected to call unusual
    learnt: int  # usual images
    of_usual: np.ndarray  # the novelty of a test folder's usual images
    of_others: np.ndarray


@dataclass(frozen=True)
class Validated:
    """What cross-validation on frozen features has shown."""

    estimate: Estimate | None = None
    curve: dict[int, Interval] = field(default_factory=dict)  # by the number of labels that a fold learns from
    last_step: Interval | None = None  # of the curve, as a paired gain
    gains: dict[str, Interval] = field(default_factory=dict)  # over each control, on the images behind the estimate
    suspects: Suspects | None = None
    near_duplicates: np.ndarray | None = None  # (2, images): rows, and their sets. None with the user's groups


@with_config(ConfigDict(arbitrary_types_allowed=True))
@dataclass(frozen=True)
class Findings:
    label_next: Suggestions
    map: ImageMap
    # The others need labels.
    judged: HeldOutPredictions | None = None  # what the model's estimate rests on
    compared: HeldOutPredictions | None = None  # what it is chosen by, among other models
    validated: Validated = Validated()
    picked: int = 0  # labels that a model chose, which are learnt but not judged
    test_twins: int = 0  # test images that are not judged, because they have a labelled relative outside
    refit_labels: int = 0  # that the model learnt from, if it was fitted again after it was judged
    names: NamesUsed | None = None
    ways: dict[str, float] = field(default_factory=dict)  # each way to look, with its share in the model
    alarms: Alarms | None = None

    @property
    def estimate(self) -> Estimate | None:
        return self.judged.estimate() if self.judged else None


def save_findings(findings: Findings, folder: Path) -> None:
    np.savez_compressed(folder / FILE, format=FORMAT, **dict(_leaves(findings)))


def load_findings(folder: Path) -> Findings:
    nested: dict[str, Any] = {}
    for name, array in np.load(folder / FILE).items():
        *path, last = name.split("/")
        place = nested
        for part in path:
            place = place.setdefault(part, {})
        place[last] = array if array.ndim else array.item()
    check_format(nested.pop("format"), FORMAT, folder / FILE)
    return TypeAdapter(Findings).validate_python(nested)


def _leaves(value: Any, name: str = "") -> Iterator[tuple[str, Any]]:
    members = vars(value) if is_dataclass(value) else value._asdict() if hasattr(value, "_asdict") else value
    if isinstance(members, dict):
        for key, member in members.items():
            yield from _leaves(member, f"{name}/{key}".lstrip("/"))
    elif value is not None:
        yield name, value
