"""The pipeline's classifier on frozen backbones, by scikit-learn's conventions."""

import inspect
import json
import os
import tempfile
from collections.abc import Callable
from functools import cache, wraps
from pathlib import Path
from typing import Any, Literal, Self, TypeVar

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin, clone
from sklearn.utils.validation import check_is_fitted

from actune.api.images import catalogue_of
from actune.api.parameters import check_name, nested, signature_of, with_nested
from actune.api.saving import save_model
from actune.api.teaching import lessons_for
from actune.classifier.distil import distil, new_student
from actune.classifier.explain import explain
from actune.classifier.fit import fit
from actune.classifier.settings import OnBackbones, StudentSettings
from actune.classifier.student import Student
from actune.classifier.trial import encode_with_chosen
from actune.data.class_names import plain_spelling
from actune.data.decode import to_own_size
from actune.data.decoding import Decoding
from actune.data.features import Features
from actune.data.given import as_picture, as_sequence
from actune.data.given_labels import given_labels, to_numbers
from actune.data.settings import Bands, Interval, NamedClasses, Side
from actune.data.several import why_not_one_of_several
from actune.devices import choose_device
from actune.errors import ActuneError
from actune.models.backbones.fetching import fetch_backbone
from actune.models.decisions import decide
from actune.models.description import read_description
from actune.models.head import Strangeness
from actune.models.labelled import NEIGHBOURS, Labelled, Neighbour
from actune.models.model import Model
from actune.models.store import load, save_in_one_file
from actune.schema import as_in_yaml, validate
from actune.serving.inference import Outputs, run_on_all

FOR_IMAGES = {"images": "X", "labels": "y"}
USUAL = "usual"  # the class of a detector whose images came without labels
Result = TypeVar("Result")


class ClassifierSettings(OnBackbones):
    """Each field is a parameter of `Classifier`."""

    classes: NamedClasses | None = None  # names that need no label, or a mapping from them to descriptions
    image_size: Side | None = None  # by default the images' own, up to 224
    intensity_window: Interval | None = None
    bands: Bands | None = None
    device: Literal["auto", "cpu", "cuda"] = "auto"


def _with_keywords_for_images(method: Callable[..., Result]) -> Callable[..., Result]:
    """Lets `images=` and `labels=` stand for scikit-learn's `X=` and `y=`."""

    @wraps(method)
    def renamed(*arguments: Any, **keywords: Any) -> Result:
        ours = {FOR_IMAGES[name]: keywords.pop(name) for name in FOR_IMAGES if name in keywords}
        return method(*arguments, **ours, **keywords)

    return renamed


class Classifier(ClassifierMixin, TransformerMixin, BaseEstimator, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """ACT and UBGEAN on pretrained backbones: the model that the pipeline makes of the same images and labels.

    The settings are `backbones`, `features` and `head`, as under `adapt` in params.yaml, and `classes`,
    `image_size`, `intensity_window`, `bands` and `device`. Images are paths, PIL images or arrays. `images=` and
    `labels=` are other names for `X=` and `y=`.

    Once fitted or loaded, it has `classes_`, and `estimate_` and `thresholds_` as in model.json.
    """

    def __init__(self, **settings: Any) -> None:
        defaults = {name: parameter.default for name, parameter in inspect.signature(Classifier).parameters.items()}
        self.set_params(**defaults | settings)

    __init__.__signature__ = signature_of(ClassifierSettings)  # type: ignore[attr-defined]  # scikit-learn reads it

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """With `deep`, each setting within `features` and `head` is also there, under a name such as `head__beta`."""
        settings = {name: getattr(self, name) for name in ClassifierSettings.model_fields}
        return settings | nested(ClassifierSettings, settings) if deep else settings

    def set_params(self, **settings: Any) -> Self:
        """Names are checked here, and values by `fit`."""
        for name in sorted(settings):  # so a section comes before the settings within it
            check_name(ClassifierSettings, name)
            section, *path = name.split("__")
            setattr(self, section, with_nested(getattr(self, section, None), path, settings[name]))
        return self

    def __getstate__(self) -> dict[str, Any]:
        """Leaves out the network, whose hooks cannot be pickled. It is built again from the stored files."""
        return {name: value for name, value in super().__getstate__().items() if name != "_model"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        Classifier.__init__(self, **state.pop("_settings", {}))  # where release 2's pickles have them
        super().__setstate__(state)
        if "_files" in state:
            with tempfile.TemporaryDirectory() as folder:
                for name, content in state["_files"].items():
                    Path(folder, name).write_bytes(content)
                self._model = load(folder)

    @_with_keywords_for_images
    def fit(self, X: Any, y: Any = None, groups: Any = None) -> Self:
        """A label is a class, a list or set of any number of classes, or None for an image without a label.

        The `classes` need no labels. Images of one group, such as a patient, share a fold of the estimate.
        With one class, or with no `y` and no `classes`, it becomes a detector of images that are unlike these.
        """
        settings, images = self._checked(), as_sequence(X)
        named = {name: text or "" for name, text in (settings.classes or {}).items()}
        y = [None if named else USUAL] * len(images) if y is None else y
        if not len((labels := given_labels(y, len(images), list(self.classes) if named else [])).classes):
            raise ActuneError("No image has a class. Label some, or name the `classes`.")
        if labels.several and any(faults := [why_not_one_of_several(str(name)) for name in labels.classes]):
            raise ActuneError(next(filter(None, faults)))
        families = None if groups is None else to_numbers(groups, len(images), "groups")[0]
        device, decoding = choose_device(settings.device), Decoding.of(settings.intensity_window, settings.bands)
        catalogue = catalogue_of(images, labels, named, families, settings.image_size, decoding)
        stores = encode_with_chosen(catalogue, settings, device, Path(_home_of_features().name))
        with tempfile.TemporaryDirectory() as folder:
            fit(catalogue, Features(stores, catalogue), settings, device).save(Path(folder))
            self._adopt(Path(folder))
        self.classes_ = labels.classes
        if catalogue.about.usual:
            self.classes_ = np.array([*labels.classes.tolist(), self._model.classes[1]], object)
        return self

    @_with_keywords_for_images
    def predict(self, X: Any) -> Any:
        """An array with a class for each image; or, if it was fitted to lists, a list of lists of classes."""
        answers = decide(self.predict_proba(X), self._model.thresholds)
        return self.classes_[answers] if answers.ndim == 1 else [self.classes_[row].tolist() for row in answers]

    @_with_keywords_for_images
    def predict_proba(self, X: Any) -> np.ndarray:
        """A column for each of `classes_`."""
        check_is_fitted(self)
        if not len(self.classes_):
            raise ActuneError("This model is an encoder without classes, so it cannot predict. Use `transform`.")
        return self._apply(X).probabilities

    @_with_keywords_for_images
    def transform(self, X: Any) -> np.ndarray:
        """The features that `actune embed` writes."""
        check_is_fitted(self)
        return self._apply(X).features

    @_with_keywords_for_images
    def novelty(self, X: Any) -> np.ndarray:
        """A number for each image that is higher the stranger it is. Above 1, it counts as novel or unusual."""
        check_is_fitted(self)
        if self._model.novelty is None:
            raise ActuneError(
                "This model does not measure novelty. A classifier on backbones does, and so does a student."
            )
        return self._apply(X).novelty[:, 0]

    @_with_keywords_for_images
    def explain(self, X: Any) -> list[np.ndarray]:
        """A map for each image, with its proportions: the evidence for the answer, or a detector's strangeness."""
        check_is_fitted(self)
        model = self._placed()
        pictures = (as_picture(image, number, model.decoding) for number, image in enumerate(as_sequence(X)))
        return [explain(model, to_own_size(picture.rgb(model.window))).heat for picture in pictures]

    @_with_keywords_for_images
    def neighbours(self, X: Any, count: int = NEIGHBOURS) -> list[list[Neighbour]]:
        """For each image, so many of the labelled ones that are most like it, the nearest first."""
        check_is_fitted(self)
        if not (labelled := getattr(self, "_labelled", None)):
            raise ActuneError("This model has no list of labelled images. Fit it again, with labels.")
        if count < 1:
            raise ActuneError(f"count should be at least 1, not {count}.")
        return [labelled.nearest(features, count) for features in self._apply(X).features]

    @_with_keywords_for_images
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy, from 0 to 1, on the images that have a label. Of several classes, all must be right."""
        check_is_fitted(self)
        images = as_sequence(X)
        members = given_labels(y, len(images), known=self.classes_.tolist()).members
        if not (rows := [row for row, names in enumerate(members) if names is not None]):
            raise ActuneError("No image has a label.")
        predicted = self.predict([images[row] for row in rows])
        if isinstance(self._model.novelty, Strangeness):  # to a detector, every other class is unusual
            usual, unusual = self._model.classes
            is_usual = (_as_texts(list(each or ())) == _as_texts(usual) for each in members)
            members = [frozenset([usual if each else unusual]) for each in is_usual]
        correct = [
            _as_texts(answer) == _as_texts(list(members[row] or ()))
            for row, answer in zip(rows, predicted, strict=True)
        ]
        return float(np.average(correct, weights=None if sample_weight is None else np.asarray(sample_weight)[rows]))

    @_with_keywords_for_images
    def distil(self, X: Any, y: Any = None, groups: Any = None, student: Any = None, **settings: Any) -> "Classifier":
        """A new, small classifier that has learnt from this one's guesses for the images, and from any labels.

        `student` is a timm network's name or path, and the settings are those of `student` in params.yaml. Give it the
        images that `fit` got, or more like them. A tenth of those without a label is kept back for its estimate.
        """
        check_is_fitted(self)
        if not len(self.classes_) or isinstance(self._model.novelty, Strangeness):
            raise ActuneError("Only a model that tells classes apart can teach a student, and this one does not.")
        named = {} if student is None else {"name": _as_name(student)}
        chosen, own = validate(StudentSettings, as_in_yaml(settings | named)), self._checked()
        images = as_sequence(X)
        families = None if groups is None else to_numbers(groups, len(images), "groups")[0]
        catalogue, teacher = lessons_for(self._placed(), json.loads(self._files["model.json"]), images, y, families)
        network = new_student(chosen, chosen.network.path or fetch_backbone(chosen.name).file)
        distil(network.place(self._model.device), catalogue, teacher, chosen, own.features.augmentation)
        small, made = clone(self), Student(network, catalogue, teacher)
        with tempfile.TemporaryDirectory() as folder:
            made.save(Path(folder), own.head.false_alarms, made.estimate)
            small._adopt(Path(folder))
        small.classes_ = self.classes_
        return small

    def save(self, folder: str | os.PathLike[str]) -> None:
        """As the pipeline exports it: safetensors, ONNX and an MLflow model."""
        check_is_fitted(self)
        save_model(self._files, self._model.input_size, Path(folder))

    @classmethod
    def load(cls, folder: str | os.PathLike[str]) -> Self:
        """Any exported model. Its `classes_` are text."""
        classifier = cls()
        classifier._adopt(Path(folder))
        return classifier

    def _adopt(self, folder: Path) -> None:
        self._model, self._labelled = load(folder), Labelled.open(folder)
        with tempfile.TemporaryDirectory() as whole:
            save_in_one_file(folder, Path(whole))
            self._files = {file.name: file.read_bytes() for file in Path(whole).iterdir()}
        self.classes_, self.estimate_ = np.array(self._model.classes), read_description(folder).get("estimate")
        self.thresholds_ = self._model.thresholds

    def _apply(self, images: Any) -> Outputs:
        return run_on_all(self._placed(), as_sequence(images))

    def _placed(self) -> Model:
        return self._model.place(choose_device(self._checked().device))

    def _checked(self) -> ClassifierSettings:
        values = {name: value for name, value in self.get_params(deep=False).items() if value is not None}
        if (backbones := values.get("backbones")) is not None:
            listed = backbones if isinstance(backbones, list | tuple) else [backbones]
            values["backbones"] = [_as_name(each) for each in listed]
        return validate(ClassifierSettings, as_in_yaml(values))


def _as_texts(classes: Any) -> set[str]:
    """A loaded model's classes are text, and 1.0 is the class 1."""
    return {plain_spelling(str(name)) for name in np.atleast_1d(classes)}


def _as_name(backbone: Any) -> Any:
    is_path = isinstance(backbone, os.PathLike) or (isinstance(backbone, str) and Path(backbone).exists())
    return str(Path(backbone).resolve()) if is_path else backbone


@cache
def _home_of_features() -> tempfile.TemporaryDirectory[str]:
    """Lasts as long as the process, so that a fit with further labels encodes nothing again."""
    return tempfile.TemporaryDirectory(prefix="actune-")
