"""What cross-validation of the classifier on frozen backbones has found, as sections of the report."""

import numpy as np
from matplotlib.figure import Figure

from actune.classifier.findings import Validated
from actune.data.catalogue import Catalogue
from actune.report.figures import finish
from actune.report.reasons import EXPLAINED, Reasons
from actune.report.sections import Section, thumbnails
from actune.report.table import Cell, Table

SUSPECTS_SHOWN, GROUPS_SHOWN, SHOWN_OF_A_GROUP = 30, 4, 6
PARTS = {
    "no_act": "ACT",
    "no_consistency": "UBGEAN's consistency term",
    "no_names": "The classes' names",
}  # by the control that lacks it
WORTHWHILE = 2  # points


def about_more_labels(found: Validated) -> list[Section]:
    if not found.last_step or not found.estimate:
        return []
    counts, (scores, lows, highs) = list(found.curve), np.array(list(found.curve.values())).T
    gain, low, high = found.last_step
    if low > 0:
        answer = "Yes, most likely"
    elif high < WORTHWHILE or lows[-1] > 100 - WORTHWHILE:
        answer = "Hardly"
    else:
        answer = "Perhaps" if gain > 0 else "It cannot be told yet"
    text = (
        f"{answer}: from {counts[-2]:,.0f} to {counts[-1]:,.0f} labels, the {found.estimate.title} on frozen backbones "
        f"changed by {gain:+.1f} points (95% interval {low:+.1f} to {high:+.1f})."
    )
    figure = Figure(figsize=(5, 2.6), layout="constrained")
    axes = figure.add_subplot(
        xlabel="labels that a fold learns from", ylabel=f"{found.estimate.title}, %", xticks=counts
    )
    axes.plot(counts, scores, marker="o")
    axes.fill_between(counts, lows, highs, alpha=0.15, linewidth=0)
    return [Section("Would more labels help?", text, picture=finish(figure, "learning_curve", "The learning curve"))]


def about_papers(found: Validated) -> list[Section]:
    if not found.gains or not found.estimate:
        return []
    rows = [
        [Cell(PARTS[name]), Cell(f"{gain:+.1f}", bold=low > 0 or high < 0), Cell(f"{low:+.1f} to {high:+.1f}")]
        for name, (gain, low, high) in found.gains.items()
    ]
    caption = (
        "The classifier on frozen backbones, less the same without that part, on the same folds. "
        "Where the interval holds 0, these labels cannot tell."
    )
    header = ["part", f"points of {found.estimate.title}", "95% interval"]
    return [Section.of(Table("gains", "What each paper added on these images", caption, header, rows))]


def about_labels(found: Validated, catalogue: Catalogue, reasons: Reasons) -> list[Section]:
    sections = []
    if found.suspects and len(rows := found.suspects.rows):
        titles = (
            f"{catalogue.label(row)}, but looks like {catalogue.spell(guess)} ({probability:.0%})"
            for row, guess, probability in zip(*found.suspects, strict=True)
        )
        galleries = [
            thumbnails(catalogue, rows[:SUSPECTS_SHOWN], titles),
            *reasons.galleries(rows, found.suspects.guesses),
        ]
        text = (
            f"A classifier that had not seen them disagrees with {len(rows):,} labels, and most with the first. Some "
            "are its own mistakes. suspect_labels.csv lists them all, and `actune label` lets you correct them."
        )
        sections.append(Section("Labels that may be wrong", f"{text} {EXPLAINED}", galleries=galleries))
    if found.near_duplicates is not None and found.near_duplicates.size:
        rows, groups = found.near_duplicates
        numbers, sizes = np.unique(groups, return_counts=True)
        largest = [rows[groups == number] for number in numbers[np.argsort(-sizes, kind="stable")][:GROUPS_SHOWN]]
        galleries = [thumbnails(catalogue, each[:SHOWN_OF_A_GROUP], map(catalogue.label, each)) for each in largest]
        text = (
            f"{len(rows):,} labelled images are near-duplicates, in {len(numbers):,} groups; the largest are below. "
            "Each group stayed in one fold. If you know the real groups, such as patients, set `group_column` or "
            "`group_pattern`: looks alone cannot find them all."
        )
        sections.append(Section("Near-duplicates", text, galleries=galleries))
    return sections
