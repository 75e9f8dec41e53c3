"""The default student against its teacher and against plain distillation, and its ONNX file against release 2's."""

import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime
import torch

from actune.classifier.distil import distil, new_student
from actune.classifier.fit import Fit
from actune.classifier.fitter import DEFAULT
from actune.classifier.settings import FeatureSettings, StudentSettings
from actune.classifier.student import Student
from actune.classifier.teacher import teacher_of
from actune.data.decode import read_square
from actune.devices import tune_process
from actune.models.backbones.fetching import fetch_backbone
from actune.serving.onnx_export import export_onnx
from actune.serving.quantising import INT8, logits_of, quantise
from benchmarks.few_labels.datasets import APART, Dataset, device, find_datasets, remembered
from benchmarks.few_labels.public import signs
from benchmarks.figures import Table
from benchmarks.measuring import CORES, table

SHOTS, TIMED = 5, 30
DRAWS = 2  # for the intervals. The other figures are of the first
STUDENT, PLAIN = StudentSettings(), StudentSettings(beta=0)
EPOCHS, TRAINED_LONGER = (2, STUDENT.epochs, 24), ("blood-cells", "eurosat")
HEADER = ["Test accuracy, %", "Teacher", "Student", "As int8", "Plain distillation", "Its estimate", "Core-minutes"]


def trained(fit: Fit, settings: StudentSettings) -> tuple[Student, float]:
    teacher, network = teacher_of(fit), new_student(settings, fetch_backbone(settings.name).file).place(device())
    started = time.process_time()
    distil(network, fit.learnt, teacher, settings, FeatureSettings().augmentation)
    return Student(network, fit.learnt, teacher), (time.process_time() - started) / 60


def exported(save: partial[None], folder: Path, side: int) -> Path:
    save(folder)
    export_onnx(folder, torch.rand(2, 3, side, side), folder / "model.onnx")
    return folder / "model.onnx"


def figures_of(dataset: Dataset, labels: np.ndarray, settings: StudentSettings) -> np.ndarray:
    """Gives the accuracies of the teacher and of the student's two ONNX files, its estimate, and its minutes."""
    fit = Fit(labelled := dataset.labelled(labels), dataset.default_for(labelled))
    student, minutes = trained(fit, settings)
    squares = np.stack([read_square(dataset.files[row], settings.size) for row in dataset.test])
    with tempfile.TemporaryDirectory() as folder:
        save = partial(student.save, false_alarms=0.05, estimate=(estimate := student.estimate))
        quantise(file := exported(save, Path(folder), settings.size), small := Path(folder, INT8))
        found = [fit.fitter.predict(DEFAULT, labelled, dataset.test)]
        found += [logits_of(each, squares).argmax(1) for each in (file, small)]
    assert estimate
    return np.array([*map(dataset.accuracy, found), estimate.score, estimate.low, estimate.high, minutes])


def measure(dataset: Dataset, labels: np.ndarray, settings: StudentSettings) -> np.ndarray:
    key = ["student", dataset.digest, labels.tolist(), settings.model_dump(mode="json")]
    figures = remembered(key, partial(figures_of, dataset, labels, settings))
    print(dataset.name, settings.beta, figures.round(1), flush=True)
    return figures


def files(dataset: Dataset) -> Table:
    """Release 2's model is the classifier on DINOv2-small and ResNet-18. The weights do not change a file's speed."""
    fit, options = Fit(dataset.labelled(dataset.draw(SHOTS, 0)), dataset.fitter()), onnxruntime.SessionOptions()
    student, _ = trained(fit, StudentSettings(epochs=1, beta=0))
    options.intra_op_num_threads = 1
    with tempfile.TemporaryDirectory() as large, tempfile.TemporaryDirectory() as small:
        made = {"The classifier without SigLIP": exported(partial(fit.save), Path(large), fit.catalogue.about.side)}
        made["Student"] = exported(partial(student.save, false_alarms=0.05, estimate=None), Path(small), STUDENT.size)
        quantise(made["Student"], made.setdefault("As int8", Path(small, INT8)))
        sessions = [onnxruntime.InferenceSession(file, options) for file in made.values()]
        seconds = np.median([list(map(seconds_for_an_image, sessions)) for _ in range(TIMED)], axis=0)
        rows = [
            [name, f"{file.stat().st_size / 1e6:.1f}", f"{1000 * own:.1f}", f"{seconds[0] / own:.0f}×"]
            for (name, file), own in zip(made.items(), seconds, strict=True)
        ]
    return table(["ONNX, one thread", "MB", "ms an image", "Speed"], rows)


def seconds_for_an_image(session: onnxruntime.InferenceSession) -> float:
    image = np.zeros((1, *session.get_inputs()[0].shape[1:]), np.float32)
    started = time.perf_counter()
    session.run(None, {"images": image})
    return time.perf_counter() - started


def intervals(measured: list[np.ndarray]) -> Table:
    _, scores, _, estimates, lows, highs, _ = np.transpose(measured)
    held, errors = np.sum((lows <= scores) & (scores <= highs)), estimates - scores
    row = [
        f"{held} of {len(scores)}",
        f"{np.mean(highs - lows):.0f}",
        f"{errors.mean():+.1f} ± {errors.std(ddof=1):.1f}",
    ]
    return table(["Intervals that hold", "Their width, points", "The estimate less the test score"], [row])


def by_epochs(datasets: list[Dataset]) -> Table:
    rows = [
        [
            each.name,
            *(f"{measure(each, each.draw(SHOTS, 0), StudentSettings(epochs=count))[1]:.1f}" for count in EPOCHS),
        ]
        for each in datasets
        if each.name in TRAINED_LONGER
    ]
    return table(["Test accuracy, %", *(f"{count} epochs" for count in EPOCHS)], rows)


def run() -> dict[str, Table]:
    tune_process(CORES)
    datasets, rows, counted, measured = find_datasets(), [], [], []
    for dataset in sorted([*datasets, signs()], key=lambda each: each.name == APART or each not in datasets):
        is_counted = dataset in datasets and dataset.name != APART
        draws = [measure(dataset, dataset.draw(SHOTS, draw), STUDENT) for draw in range(DRAWS if is_counted else 1)]
        *scores, estimate, low, high, minutes = draws[0]
        if is_counted:
            counted.append(scores := [*scores, measure(dataset, dataset.draw(SHOTS, 0), PLAIN)[1]])
        cells = [f"{score:.1f}" for score in scores] + ["–"] * (not is_counted)
        rows.append([dataset.name, *cells, f"{estimate:.0f} ({low:.0f} to {high:.0f})", f"{minutes:.1f}"])
        measured += draws
    rows.insert(len(counted), ["Mean", *(f"{score:.1f}" for score in np.mean(counted, 0)), "", ""])
    return {
        "student": table(HEADER, rows),
        "student-intervals": intervals(measured),
        "student-epochs": by_epochs(datasets),
        "student-files": files(datasets[0]),
    }
