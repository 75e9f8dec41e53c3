"""What cross-validation of the classifier on frozen backbones has found, as sections of the report."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from actune.classifier.findings import Validated
from actune.data.catalogue import Catalogue
from actune.data.imageset import UNLABELLED
from actune.report.figures import finish
from actune.report.reasons import EXPLAINED, Reasons
from actune.report.sections import Section, thumbnails
from actune.report.table import Cell, Table

SUSPECTS_SHOWN, GROUPS_SHOWN, SHOWN_OF_A_GROUP = 30, 8, 6
PARTS = {  # by the control that lacks it
    "no_act": "ACT, which fits the features to your images",
    "no_consistency": "UBGEAN's consistency term, which learns from unlabelled images",
    "no_names": "The classes' names, which are our addition to the papers",
}
WORTHWHILE = 2  # points
YES, PERHAPS, UNKNOWN, HARDLY = "Most likely.", "Perhaps.", "It cannot be told yet.", "Hardly."


def would_more_labels_help(found: Validated) -> str:
    if not found.last_step:
        return UNKNOWN
    gain, low, high = found.last_step
    if low > 0:
        return YES
    if high < WORTHWHILE or list(found.curve.values())[-1].low > 100 - WORTHWHILE:
        return HARDLY
    return PERHAPS if gain > 0 else UNKNOWN


def about_more_labels(found: Validated) -> list[Section]:
    if not found.last_step or not found.estimate:
        return []
    counts, (scores, lows, highs) = list(found.curve), np.array(list(found.curve.values())).T
    (before, now), (_, low, high) = scores[-2:].round(1), found.last_step
    text = (
        f"{would_more_labels_help(found)} In cross-validation, the {found.estimate.title} went from {before:.1f}% with "
        f"{counts[-2]:,} labels to {now:.1f}% with {counts[-1]:,}. That is a change of {now - before:+.1f} points "
        f"(95% interval {low:+.1f} to {high:+.1f}). Each fold learns from only a part of your labels."
    )
    figure = Figure(figsize=(5, 2.6), layout="constrained")
    axes = figure.add_subplot(
        xlabel="labels that a fold learns from", ylabel=f"{found.estimate.title}, %", xticks=counts
    )
    axes.plot(counts, scores, marker="o")
    axes.fill_between(counts, lows, highs, alpha=0.15, linewidth=0)
    for count, score in zip(counts, scores, strict=True):
        axes.annotate(f"{score:.1f}", (count, score), (0, -13), textcoords="offset points", ha="center")
    axes.margins(0.08, 0.15)
    return [Section("Would more labels help?", text, picture=finish(figure, "learning_curve", "The learning curve"))]


def about_papers(found: Validated) -> list[Section]:
    if not found.gains or not found.estimate:
        return []
    rows = [
        [Cell(PARTS[name]), Cell(f"{gain:+.1f}", bold=low > 0 or high < 0), Cell(f"{low:+.1f} to {high:+.1f}")]
        for name, (gain, low, high) in found.gains.items()
    ]
    caption = (
        "Each figure is the classifier's score, less its score without that part, on the same images. Where the "
        "interval holds 0, these images cannot tell whether the part helps."
    )
    header = ["part", f"points of {found.estimate.title}", "95% interval"]
    return [Section.of(Table("gains", "What each paper added on these images", caption, header, rows))]


def about_suspects(found: Validated, catalogue: Catalogue, reasons: Reasons) -> list[Section]:
    if not found.suspects or not len(rows := found.suspects.rows):
        return []
    titles = (
        f"{catalogue.label(row)}, but looks like {catalogue.spell(guess)} ({probability:.0%})"
        for row, guess, probability in zip(*found.suspects, strict=True)
    )
    galleries = [thumbnails(catalogue, rows[:SUSPECTS_SHOWN], titles), *reasons.galleries(rows, found.suspects.guesses)]
    text = (
        f"A classifier that had not seen them disagrees with {len(rows):,} of your labels, and most with the first. "
        "Some of these are its own mistakes. `suspect_labels.csv` lists them all, and `actune label` lets you "
        "correct them."
    )
    return [Section("Labels that may be wrong", f"{text} {EXPLAINED}", galleries=galleries)]


def near_duplicate_groups(found: Validated, catalogue: Catalogue) -> list[np.ndarray]:
    """Gives each group's rows. The groups with the most labels come first, and then the largest."""
    if found.near_duplicates is None:
        return []
    rows, numbers = found.near_duplicates
    rows = rows[order := np.argsort(catalogue.labels[rows] == UNLABELLED, kind="stable")]
    groups = [rows[places] for places in pd.Series(rows).groupby(numbers[order]).indices.values()]
    return sorted(groups, key=lambda group: (-(catalogue.labels[group] != UNLABELLED).sum(), -len(group)))


def about_near_duplicates(groups: list[np.ndarray], catalogue: Catalogue) -> list[Section]:
    if not groups:
        return []
    galleries = [
        thumbnails(
            catalogue,
            rows[:SHOWN_OF_A_GROUP],
            (f"Group {number}: {catalogue.label(row) or 'no label'}" for row in rows),
        )
        for number, rows in enumerate(groups[:GROUPS_SHOWN], 1)
    ]
    text = (
        f"{sum(map(len, groups)):,} images, in {len(groups):,} groups, look so alike that they may be near-duplicates."
        " `near_duplicates.csv` lists them all, and the first groups are below. A group is never "
        "split between learning and judging. If you know the real groups, such as patients, set `group_column` or "
        "`group_pattern`, because different pictures of one patient need not look alike."
    )
    return [Section("Near-duplicates", text, galleries=galleries)]
