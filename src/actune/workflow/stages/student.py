"""Distils the classifier into a small network, and exports that beside it."""

import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from scipy.special import expit, softmax

from actune.classifier.distil import distil, new_student
from actune.classifier.findings import load_findings, save_findings
from actune.classifier.settings import FeatureSettings, HeadSettings, StudentSettings
from actune.classifier.student import Student
from actune.classifier.teacher import teacher_of
from actune.papers.evaluation.rows import Row
from actune.papers.training import distributed
from actune.progress import log
from actune.serving.quantising import INT8, logits_of, quantise
from actune.workflow.execution.task import Task
from actune.workflow.results.scores import save_curves, save_scores
from actune.workflow.stages.adapt import fit_for
from actune.workflow.stages.export import export

MOST_COST_OF_INT8 = 1  # point


def run(task: Task, student: StudentSettings, head: HeadSettings, features: FeatureSettings, **fitting: Any) -> None:
    fit = fit_for(task, head, features, fitting["refit"], fitting["tests"], keeps=False)
    if not fit.catalogue.classes:
        log.warning("a student learns a classifier's classes, and this model has none, so no student is made")
        return
    teacher, network = teacher_of(fit), new_student(student, task.backbones[0]).place(fit.fitter.device)
    arguments = (network, fit.learnt, teacher, student, features.augmentation)
    history = distil(*arguments, checkpoint=task.checkpoint, on_epoch=task.on_epoch)
    if distributed.rank():
        return

    made = Student(network, fit.learnt, teacher)
    compared = judged = made.judged if made.has_held_labels else None
    if len(test := fit.fair_test):
        judged = fit.held_out(test, made.logits(test), made.calibration, "test")
    estimate = judged.estimate() if judged else made.estimate
    with tempfile.TemporaryDirectory(dir=task.out.parent) as draft:
        made.save(Path(draft), head.false_alarms, estimate)
        rows = export(task, Path(draft), fit.catalogue)
    of_teacher = load_findings(task.input("teacher"))
    save_findings(replace(of_teacher, judged=judged, compared=compared, refit_labels=0, ways={}, names=None), task.out)
    save_scores([*rows, *_keep_int8_if_as_good(made, task.out)], task.out)
    save_curves(history, task.out)


def _keep_int8_if_as_good(student: Student, folder: Path) -> list[Row]:
    if not len(student.judged.credits.classes):  # nothing could show what it costs
        return []
    quantise(folder / "model.onnx", small := folder / INT8)
    squares = (student.catalogue.images[row][0] for row in student.teacher.plan.held[:, None])
    logits = logits_of(small, np.stack([student.network.as_input(Image.fromarray(each)) for each in squares]))
    thresholds = student.network.thresholds
    cost = (
        student.judged.score
        - student.on_held(softmax(logits, 1) if thresholds is None else expit(logits), thresholds).score
    )
    if cost >= MOST_COST_OF_INT8:
        log.info("weights of 8 bits would cost %.1f points, so there is no %s", cost, INT8)
        small.unlink()
    return [Row("student", "int8_cost", cost)]
