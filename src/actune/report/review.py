"""The part of the report about the winner: the comparison, its errors, and the map."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from pydantic import TypeAdapter
from sklearn.metrics import confusion_matrix

from actune.classifier.calibration import leaving_to_a_person
from actune.classifier.estimates import Estimate, HeldOutPredictions
from actune.classifier.findings import Findings
from actune.data.catalogue import Catalogue
from actune.data.imageset import UNLABELLED
from actune.data.several import NO_CLASS
from actune.models.decisions import confidence, decide
from actune.models.description import read_description
from actune.report import findings
from actune.report.figures import Picture, finish
from actune.report.reasons import EXPLAINED, Reasons
from actune.report.sections import Section, thumbnails
from actune.report.table import Cell, Table
from actune.report.verdict import BASES

MISTAKES_SHOWN = 24
PROBLEMS_SHOWN = 200
SHARES_LEFT = (0, 0.05, 0.1, 0.2, 0.3, 0.5)
MOST_CLASSES_IN_A_TABLE = 30
WITHOUT_CLASS = "#000000"


@dataclass(frozen=True)
class Review:
    verdict: str
    details: list[str]
    sections: list[Section]
    candidates: Table | None

    @property
    def tables(self) -> list[Table]:
        return [*filter(None, [self.candidates]), *(section.table for section in self.sections if section.table)]

    @property
    def pictures(self) -> list[Picture]:
        return [section.picture for section in self.sections if section.picture]


def make_review(contest: dict[str, Any], found: Findings, catalogue: Catalogue, reasons: Reasons) -> Review:
    classes, judged, sections = catalogue.classes, found.judged, findings.about_more_labels(found.validated)
    if judged and judged.estimate():
        sections += [Section.of(_per_class(judged, classes)), Section.of(_leaving_to_a_person(judged))]
        sections += [] if judged.several else [Section.of(_confusion(judged, classes))]
        if judged.method != "cross-validation":  # whose mistakes are the suspect labels
            sections += _mistakes(judged, catalogue, reasons)
    sections += [*findings.about_labels(found.validated, catalogue, reasons), *findings.about_papers(found.validated)]
    count = len(classes)
    palette = colormaps["tab10"](np.arange(count)) if count <= 10 else colormaps["turbo"](np.linspace(0, 1, count))
    colours = [to_hex(colour) for colour in palette]
    picture = _map(found.map.points, catalogue.strata[found.map.rows], [*colours, WITHOUT_CLASS])
    legend, text = dict(zip(classes, colours, strict=True)), ""
    if catalogue.about.several:
        legend, text = legend | {NO_CLASS: WITHOUT_CLASS}, "An image with several classes has the colour of its rarest."
    sections.append(Section(picture.title, text, picture=picture, legend=legend))
    candidates = _comparison(contest, judged.title) if judged and contest["candidates"] else None
    return Review(contest["verdict"], contest["details"], sections, candidates)


def _comparison(contest: dict[str, Any], score: str) -> Table:
    rows = [
        [
            Cell(candidate["name"]),
            Cell("{:.1f} ({:.0f} to {:.0f})".format(*candidate["accuracy"])),
            Cell(str(candidate["images"])),
            Cell(candidate["standing"], bold=candidate["standing"] == "winner"),
        ]
        for candidate in contest["candidates"]
    ]
    caption = (
        "No test image was used to choose. Classifiers on frozen features are cross-validated, and a student "
        "is judged on labels that it has not learnt. Standing is by McNemar's test against the winner on the "
        "images of both, at 5%, with every class counting alike. Only a model that is better beyond doubt replaces the "
        "default."
    )
    header = ["candidate", f"{score}, % (95% interval)", "images", "standing"]
    return Table("contest", "The candidates", caption, header, rows)


def teacher_and_student(models: dict[str, tuple[Path, float]]) -> Table:
    """Takes each one's folder, and its seconds for an image as ONNX if it was exported."""
    rows = []
    for name, (folder, seconds) in models.items():
        score = "too few images to tell"
        if estimate := TypeAdapter(Estimate | None).validate_python(read_description(folder).get("estimate")):
            basis = BASES[estimate.method].format(estimate.images)
            score = f"{estimate.score:.1f} ({estimate.low:.0f} to {estimate.high:.0f}), {basis}"
        files = [folder / "model.onnx"] if seconds else folder.glob("*.safetensors")
        size = f"{sum(file.stat().st_size for file in files) / 1e6:,.1f}"
        size += "".join(f"; {file.stat().st_size / 1e6:,.1f} as int8" for file in folder.glob("*.int8.onnx"))
        rows.append([Cell(name), Cell(score), Cell(size), Cell(f"{1000 * seconds:,.1f}" if seconds else "–")])
    caption = (
        "The student has learnt from the labels, and from the teacher's guesses for the other images. The times are "
        "of ONNX on this machine's CPU."
    )
    return Table("student", "Teacher and student", caption, ["model", "score, %", "MB", "ms an image"], rows, 2)


def _per_class(judged: HeldOutPredictions, classes: list[str]) -> Table:
    def percent(share: float | None) -> Cell:
        return Cell("–" if share is None else f"{share:.0f}")

    rows = [
        [Cell(name), Cell(str(count)), *map(percent, shares)]
        for name, (count, *shares) in zip(classes, judged.by_class(), strict=True)
    ]
    caption = "Recall is the share of a class that is found; precision is the share of its predictions that are right."
    counted = "labels" if judged.method == "cross-validation" else "test images"
    header = ["class", counted, "recall, %", "precision, %"]
    if judged.thresholds is not None:
        caption += " An image gets each class whose probability reaches its threshold. Average precision needs none."
        header += ["threshold", "average precision, %"]
        for row, threshold, precision in zip(rows, judged.thresholds, judged.by_class_score(), strict=True):
            row += [Cell(f"{threshold:.2f}"), percent(precision)]
    return Table("per_class", "The winner, by class", caption, header, rows)


def _leaving_to_a_person(judged: HeldOutPredictions) -> Table:
    rows, sureness = [], confidence(judged.probabilities, judged.thresholds)
    for share in SHARES_LEFT:
        limit, accuracy = leaving_to_a_person(sureness, judged.correct, share)
        rows.append([Cell(f"{share:.0%}"), Cell(f"{limit:.3f}" if share else "–"), Cell(f"{accuracy:.0f}")])
    caption = (
        f"From the {len(judged.rows):,} images behind the score, each counting alike; with few, expect less than 100. "
        "`actune predict` gives each image's probability."
    )
    caption += " An answer is right only if it is right about every class." if judged.several else ""
    header = ["left to a person", "those with a probability below", "accuracy on the others, %"]
    return Table("left_to_a_person", "If a person takes the least certain images", caption, header, rows)


def _confusion(judged: HeldOutPredictions, classes: list[str]) -> Table | Picture:
    confusion = confusion_matrix(judged.truth, judged.probabilities.mean(0).argmax(1), labels=range(len(classes)))
    is_small = len(classes) <= MOST_CLASSES_IN_A_TABLE
    return _confusion_table(confusion, classes) if is_small else _confusion_picture(confusion)


def _confusion_table(confusion: np.ndarray, classes: list[str]) -> Table:
    rows = [
        [Cell(name), *(Cell(str(count or "–"), bold=bool(count) and i == j) for j, count in enumerate(confusion[i]))]
        for i, name in enumerate(classes)
    ]
    return Table(
        "confusion",
        "Confusion matrix",
        "The images behind the score, by label (rows) and prediction (columns).",
        ["label", *classes],
        rows,
    )


def _confusion_picture(confusion: np.ndarray) -> Picture:
    figure = Figure(figsize=(7, 6), layout="constrained")
    axes = figure.add_subplot(xlabel="prediction", ylabel="label")
    figure.colorbar(axes.imshow(confusion, cmap="Blues"), label="images")
    return finish(figure, "confusion", "Confusion matrix, with classes in the order of the table above")


def _mistakes(judged: HeldOutPredictions, catalogue: Catalogue, reasons: Reasons) -> list[Section]:
    rows, probabilities = judged.rows, judged.probabilities.mean(0)
    predicted, sureness = decide(probabilities, judged.thresholds), confidence(probabilities, judged.thresholds)
    wrong = np.flatnonzero(~judged.correct.all(0))
    if not len(wrong := wrong[np.argsort(-sureness[wrong], kind="stable")][:MISTAKES_SHOWN]):
        return []
    titles = (
        f"{catalogue.label(rows[place])}, taken for {catalogue.spell(predicted[place])} ({sureness[place]:.0%})"
        for place in wrong
    )
    galleries = [thumbnails(catalogue, rows[wrong], titles), *reasons.galleries(rows[wrong], predicted[wrong])]
    return [Section("The most confident mistakes", EXPLAINED, galleries=galleries)]


def _map(points: np.ndarray, labels: np.ndarray, colours: list[str]) -> Picture:
    figure = Figure(figsize=(7, 5), layout="constrained")
    axes, known = figure.add_subplot(), labels != UNLABELLED
    axes.scatter(points[~known, 0], points[~known, 1], s=9, color="#c8cdd4", linewidths=0)
    axes.scatter(
        points[known, 0], points[known, 1], s=26, color=[colours[label] for label in labels[known]], linewidths=0
    )
    axes.axis("off")
    return finish(
        figure, "embedding_map", "Training images, mapped by their features (t-SNE); unlabelled ones are grey"
    )


def problem_table(dataset: str, audit: dict[str, Any]) -> Table:
    problems = audit["problems"]
    rows = [[Cell(problem["path"]), Cell(problem["reason"])] for problem in problems[:PROBLEMS_SHOWN]]
    caption = f"{len(rows)} of {len(problems)} findings; `actune inspect` lists them all."
    return Table(f"files_{dataset}", f"Findings in {dataset}", caption, ["file", "finding"], rows, labels=2)
