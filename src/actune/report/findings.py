"""What cross-validation of the classifier on frozen backbones has found, as sections of the report."""

from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure

from actune.report.figures import finish
from actune.report.sections import Dataset, Section
from actune.report.table import Cell, Table

Arrays = Mapping[str, np.ndarray]
SUSPECTS_SHOWN, GROUPS_SHOWN, SHOWN_OF_A_GROUP = 30, 4, 6
PAPERS = ("ACT", "UBGEAN's consistency term")  # in the order of the controls
WORTHWHILE = 2  # points


def about_more_labels(arrays: Arrays) -> list[Section]:
    if "found_last_step" not in arrays:
        return []
    counts, scores, lows, highs = arrays["found_curve"].T
    gain, low, high = arrays["found_last_step"]
    if low > 0:
        answer = "Yes, most likely"
    elif high < WORTHWHILE or lows[-1] > 100 - WORTHWHILE:
        answer = "Hardly"
    else:
        answer = "Perhaps" if gain > 0 else "It cannot be told yet"
    text = (
        f"{answer}: from {counts[-2]:,.0f} to {counts[-1]:,.0f} labels, the balanced accuracy on frozen backbones "
        f"changed by {gain:+.1f} points (95% interval {low:+.1f} to {high:+.1f})."
    )
    figure = Figure(figsize=(5, 2.6), layout="constrained")
    axes = figure.add_subplot(xlabel="labels that a fold learns from", ylabel="balanced accuracy, %", xticks=counts)
    axes.plot(counts, scores, marker="o")
    axes.fill_between(counts, lows, highs, alpha=0.15, linewidth=0)
    return [Section("Would more labels help?", text, picture=finish(figure, "learning_curve", "The learning curve"))]


def about_papers(arrays: Arrays) -> list[Section]:
    if "found_gains" not in arrays:
        return []
    rows = [
        [Cell(name), Cell(f"{gain:+.1f}", bold=low > 0 or high < 0), Cell(f"{low:+.1f} to {high:+.1f}")]
        for name, (gain, low, high) in zip(PAPERS, arrays["found_gains"], strict=True)
    ]
    caption = (
        "The classifier on frozen backbones, less the same without that part, on the same folds. "
        "Where the interval holds 0, these labels cannot tell."
    )
    header = ["part", "points of balanced accuracy", "95% interval"]
    return [Section.of(Table("gains", "What each paper added on these images", caption, header, rows))]


def about_labels(arrays: Arrays, dataset: Dataset) -> list[Section]:
    sections = []
    if len(rows := arrays.get("found_suspects", np.zeros(0))):
        suspects = zip(
            rows[:SUSPECTS_SHOWN], arrays["found_suspect_guesses"], arrays["found_suspect_probabilities"], strict=False
        )
        gallery = [
            dataset.thumbnail(row, f"{dataset.label(row)}, but looks like {dataset.classes[guess]} ({probability:.0%})")
            for row, guess, probability in suspects
        ]
        text = (
            f"A classifier that had not seen them disagrees with {len(rows):,} labels, and most with the first. Some "
            "are its own mistakes. suspect_labels.csv lists them all, and `actune label` lets you correct them."
        )
        sections.append(Section("Labels that may be wrong", text, galleries=[gallery]))
    if len(rows := arrays.get("found_duplicates", np.zeros(0))):
        groups = arrays["found_duplicate_groups"]
        numbers, sizes = np.unique(groups, return_counts=True)
        galleries = [
            [dataset.thumbnail(row, dataset.label(row)) for row in rows[groups == number][:SHOWN_OF_A_GROUP]]
            for number in numbers[np.argsort(-sizes, kind="stable")][:GROUPS_SHOWN]
        ]
        text = (
            f"{len(rows):,} labelled images are near-duplicates, in {len(numbers):,} groups; the largest are below. "
            "Each group stayed in one fold. If you know the real groups, such as patients, set `group_column` or "
            "`group_pattern`: looks alone cannot find them all."
        )
        sections.append(Section("Near-duplicates", text, galleries=galleries))
    return sections
