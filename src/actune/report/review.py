"""The part of the report about the winner: its sections in order, its rivals, and the map."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import to_hex
from matplotlib.figure import Figure

from actune.classifier.estimates import estimate_in
from actune.classifier.findings import Findings
from actune.data.catalogue import Catalogue
from actune.data.imageset import UNLABELLED
from actune.data.several import NO_CLASS
from actune.models.description import read_description
from actune.report import findings
from actune.report.figures import Picture, finish
from actune.report.mistakes import about_mistakes
from actune.report.opening import about_the_run, next_steps
from actune.report.reasons import Reasons
from actune.report.sections import Section
from actune.report.table import Cell, Table
from actune.report.verdict import BASES

PROBLEMS_SHOWN = 200
WITHOUT_CLASS = "#000000"


@dataclass(frozen=True)
class Review:
    about: str  # the folder and the counts
    verdict: str
    steps: list[str]  # what to do next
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
    classes, judged, validated = catalogue.classes, found.judged, found.validated
    sections = [
        *findings.about_more_labels(validated),
        *(about_mistakes(judged, catalogue, reasons) if judged and judged.estimate() else []),
        *findings.about_suspects(validated, catalogue, reasons),
        *findings.about_near_duplicates(findings.near_duplicate_groups(validated, catalogue), catalogue),
        *findings.about_papers(validated),
    ]
    count = len(classes)
    palette = colormaps["tab10"](np.arange(count)) if count <= 10 else colormaps["turbo"](np.linspace(0, 1, count))
    colours = [to_hex(colour) for colour in palette]
    picture = _map(found.map.points, catalogue.strata[found.map.rows], [*colours, WITHOUT_CLASS])
    legend, text = (
        dict(zip(classes, colours, strict=True)),
        "Similar images lie close together, and unlabelled ones are grey.",
    )
    if catalogue.about.several:
        legend, text = legend | {NO_CLASS: WITHOUT_CLASS}, f"{text} An image has the colour of its rarest class."
    sections.append(Section(picture.title, text, picture=picture, legend=legend))
    candidates = _comparison(contest, judged.title) if judged and contest["candidates"] else None
    return Review(
        about_the_run(catalogue),
        contest["verdict"],
        next_steps(found, catalogue, reasons.folder),
        contest["details"],
        sections,
        candidates,
    )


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
        if estimate := estimate_in(read_description(folder)):
            basis = BASES[estimate.method].format(estimate.images)
            score = f"{estimate.score:.1f} ({estimate.low:.1f} to {estimate.high:.1f}), {basis}"
        files = [folder / "model.onnx"] if seconds else folder.glob("*.safetensors")
        size = f"{sum(file.stat().st_size for file in files) / 1e6:,.1f}"
        size += "".join(f"; {file.stat().st_size / 1e6:,.1f} as int8" for file in folder.glob("*.int8.onnx"))
        rows.append([Cell(name), Cell(score), Cell(size), Cell(f"{1000 * seconds:,.1f}" if seconds else "–")])
    caption = (
        "The student has learnt from the labels, and from the teacher's guesses for the other images. The times are "
        "those of ONNX on one core of this machine."
    )
    return Table("student", "Teacher and student", caption, ["model", "score, %", "MB", "ms an image"], rows, 2)


def _map(points: np.ndarray, labels: np.ndarray, colours: list[str]) -> Picture:
    figure = Figure(figsize=(7, 5), layout="constrained")
    axes, known = figure.add_subplot(), labels != UNLABELLED
    axes.scatter(points[~known, 0], points[~known, 1], s=9, color="#c8cdd4", linewidths=0)
    axes.scatter(
        points[known, 0], points[known, 1], s=26, color=[colours[label] for label in labels[known]], linewidths=0
    )
    axes.axis("off")
    return finish(figure, "embedding_map", "Your images, mapped by their features")


def problem_table(dataset: str, audit: dict[str, Any]) -> Table:
    problems = audit["problems"]
    rows = [[Cell(problem["path"]), Cell(problem["reason"])] for problem in problems[:PROBLEMS_SHOWN]]
    caption = f"These are {len(rows)} of {len(problems)} findings. `actune inspect` lists them all."
    return Table(f"files_{dataset}", f"Findings in {dataset}", caption, ["file", "finding"], rows, labels=2)
