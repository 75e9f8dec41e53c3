"""The part of the report about the winner: the comparison, its errors, and the map."""

import csv
import io
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from PIL import Image

from actune.data.folders.tables import headings
from actune.data.folders.tables.cells import as_text
from actune.data.folders.tables.names import written_name
from actune.data.imageset import UNLABELLED, ImageSet
from actune.evaluation.contest import FOLDS
from actune.report.figures import Picture, finish
from actune.report.table import Cell, Table

MISTAKES_SHOWN = 24
PROBLEMS_SHOWN = 200
MOST_CLASSES_IN_A_TABLE = 30


@dataclass(frozen=True)
class Review:
    verdict: str
    details: list[str]
    tables: list[Table]
    mistakes: list[Picture]
    pictures: list[Picture]
    legend: dict[str, str]  # class: its colour on the map; as HTML, since a figure's font lacks many scripts


def make_review(contest: dict[str, Any], arrays: Mapping[str, np.ndarray], test: ImageSet, paths: list[str]) -> Review:
    tables, mistakes, pictures = [_comparison(contest)] if contest["candidates"] else [], [], []
    if len(test):
        probabilities = arrays["test_probabilities"]
        confusion = np.zeros((len(test.classes),) * 2, int)
        np.add.at(confusion, (test.labels, probabilities.argmax(1)), 1)
        tables.append(_per_class(confusion, test.classes))
        if len(confusion) <= MOST_CLASSES_IN_A_TABLE:
            tables.append(_confusion_table(confusion, test.classes))
        else:
            pictures.append(_confusion_picture(confusion))
        mistakes = _mistakes(probabilities, test, paths)
    count = len(test.classes)
    palette = colormaps["tab10"](np.arange(count)) if count <= 10 else colormaps["turbo"](np.linspace(0, 1, count))
    colours = [to_hex(colour) for colour in palette]
    pictures.append(_map(arrays["map"], arrays["map_labels"], colours))
    legend = dict(zip(test.classes, colours, strict=True))
    return Review(contest["verdict"], contest["details"], tables, mistakes, pictures, legend)


def _comparison(contest: dict[str, Any]) -> Table:
    rows = [
        [
            Cell(candidate["name"]),
            Cell("{:.1f} ({:.0f} to {:.0f})".format(*candidate["accuracy"])),
            Cell(str(candidate["images"])),
            Cell(candidate["standing"], bold=candidate["standing"] == "winner"),
        ]
        for candidate in contest["candidates"]
    ]
    caption = "No test image was used to choose. Standing is by McNemar's exact test against the winner, at 5%."
    if contest["few"]:
        caption += (
            f" With so few labels, probes are cross-validated in {FOLDS} folds over training and validation images, "
            "and a fine-tuned model wins only if it beats the best probe beyond doubt."
        )
    header = ["candidate", "validation accuracy, % (95% interval)", "images", "standing"]
    return Table("contest", "The candidates", caption, header, rows)


def _per_class(confusion: np.ndarray, classes: list[str]) -> Table:
    def percent(part: int, whole: int) -> Cell:
        return Cell(f"{100 * part / whole:.0f}" if whole else "–")

    rows = [
        [Cell(name), Cell(str(actual)), percent(right, actual), percent(right, predicted)]
        for name, right, actual, predicted in zip(
            classes, confusion.diagonal(), confusion.sum(1), confusion.sum(0), strict=True
        )
    ]
    caption = "Recall is the share of a class that is found; precision is the share of its predictions that are right."
    return Table(
        "per_class", "The winner, by class", caption, ["class", "test images", "recall, %", "precision, %"], rows
    )


def _confusion_table(confusion: np.ndarray, classes: list[str]) -> Table:
    rows = [
        [Cell(name), *(Cell(str(count or "–"), bold=bool(count) and i == j) for j, count in enumerate(confusion[i]))]
        for i, name in enumerate(classes)
    ]
    return Table(
        "confusion",
        "Confusion matrix",
        "Test images, by label (rows) and prediction (columns).",
        ["label", *classes],
        rows,
    )


def _confusion_picture(confusion: np.ndarray) -> Picture:
    figure = Figure(figsize=(7, 6), layout="constrained")
    axes = figure.add_subplot(xlabel="prediction", ylabel="label")
    figure.colorbar(axes.imshow(confusion, cmap="Blues"), label="test images")
    return finish(figure, "confusion", "Confusion matrix, with classes in the order of the table above")


def _mistakes(probabilities: np.ndarray, test: ImageSet, paths: list[str]) -> list[Picture]:
    predicted, confidence = probabilities.argmax(1), probabilities.max(1)
    wrong = np.flatnonzero(predicted != test.labels)
    thumbnails = []
    for row in wrong[np.argsort(-confidence[wrong], kind="stable")][:MISTAKES_SHOWN]:
        stream = io.BytesIO()
        Image.fromarray(test.images[row]).resize((112, 112)).save(stream, "PNG")
        title = f"{test.classes[test.labels[row]]}, taken for {test.classes[predicted[row]]} ({confidence[row]:.0%})"
        thumbnails.append(Picture(paths[row] if paths else f"test image {row}", title, stream.getvalue()))
    return thumbnails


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


def write_label_next(path: Path, files: list[str], guesses: list[str]) -> None:
    # Excel takes a file for UTF-8 only if it starts with the byte-order mark.
    with path.open("w", encoding="utf-8-sig", errors="backslashreplace", newline="") as stream:
        writer = csv.writer(stream)
        writer.writerow(["path", "label", headings.GUESS])
        writer.writerows([written_name(file), "", as_text(guess)] for file, guess in zip(files, guesses, strict=True))
