"""Where the model errs. Every figure here comes from the predictions behind its estimate, with all their repeats."""

import numpy as np

from actune.classifier.calibration import leaving_to_a_person
from actune.classifier.estimates import HeldOutPredictions
from actune.data.catalogue import Catalogue
from actune.models.decisions import confidence, decide
from actune.report.reasons import EXPLAINED, Reasons
from actune.report.sections import Section, thumbnails
from actune.report.table import Cell, Table

MISTAKES_SHOWN = 24
SHARES_LEFT = (0, 0.05, 0.1, 0.2, 0.3, 0.5)
MOST_CLASSES_AT_A_GLANCE, MOST_CLASSES_IN_A_MATRIX = 12, 30
PAIRS_LISTED, PAIRS_SHOWN, SHOWN_OF_A_SIDE = 20, 6, 3


def about_mistakes(judged: HeldOutPredictions, catalogue: Catalogue, reasons: Reasons) -> list[Section]:
    sections = [Section.of(_per_class(judged, catalogue.classes))]
    if not judged.several:
        if len(catalogue.classes) <= MOST_CLASSES_IN_A_MATRIX:
            sections.append(Section.of(_matrix(judged, catalogue.classes)))
        if len(catalogue.classes) > MOST_CLASSES_AT_A_GLANCE:
            sections += _pairs(judged, catalogue)
    sections.append(Section.of(_leaving_to_a_person(judged)))
    # The mistakes of cross-validation are the suspect labels, which have a section of their own.
    return sections + (_mistakes(judged, catalogue, reasons) if judged.method != "cross-validation" else [])


def _per_class(judged: HeldOutPredictions, classes: list[str]) -> Table:
    def percent(share: float | None) -> Cell:
        return Cell("–" if share is None else f"{share:.0f}")

    rows = [
        [Cell(name), Cell(str(count)), *map(percent, shares)]
        for name, (count, *shares) in zip(classes, judged.by_class(), strict=True)
    ]
    caption = "Recall is the share of a class that is found. Precision is the share of such answers that are right."
    header = ["class", "images judged", "recall, %", "precision, %"]
    if judged.thresholds is not None:
        caption += " An image gets each class whose probability reaches its threshold. Average precision needs none."
        header += ["threshold", "average precision, %"]
        for row, threshold, precision in zip(rows, judged.thresholds, judged.by_class_score(), strict=True):
            row += [Cell(f"{threshold:.2f}"), percent(precision)]
    if len(classes) > MOST_CLASSES_IN_A_MATRIX:
        caption += " The weakest classes come first."
        rows = [rows[place] for place in np.argsort(np.array(judged.by_class_score(), float), kind="stable")]
    return Table("per_class", "The score by class", caption, header, rows)


def _leaving_to_a_person(judged: HeldOutPredictions) -> Table:
    rows, sureness = [], confidence(judged.probabilities, judged.thresholds)
    for share in SHARES_LEFT:
        limit, accuracy = leaving_to_a_person(sureness, judged.correct, share)
        rows.append([Cell(f"{share:.0%}"), Cell(f"{limit:.6f}" if share else "–"), Cell(f"{accuracy:.0f}")])
    caption = (
        f"These figures come from the {len(judged.rows):,} images behind the score, and each image counts alike. An "
        "accuracy of 100% on few images will not hold on many. `actune predict` gives each image's probability."
    )
    caption += " An answer is right only if it is right about every class." if judged.several else ""
    header = ["left to a person", "those with a probability below", "accuracy on the others, %"]
    return Table("left_to_a_person", "If a person takes the least certain images", caption, header, rows)


def _matrix(judged: HeldOutPredictions, classes: list[str]) -> Table:
    rows = [
        [Cell(name), *(Cell(str(count or "–"), bold=bool(count) and i == j) for j, count in enumerate(counts))]
        for i, (name, counts) in enumerate(zip(classes, judged.confusion(), strict=True))
    ]
    caption = f"A row is a label, and a column is what the model answered.{_about_repeats(judged)}"
    return Table("confusion", "Confusion matrix", caption, ["label", *classes], rows)


def _pairs(judged: HeldOutPredictions, catalogue: Catalogue) -> list[Section]:
    confusion, classes = judged.confusion(), catalogue.classes
    wrong = confusion * ~np.eye(len(classes), dtype=bool)
    pairs = sorted(zip(*wrong.nonzero(), strict=True), key=lambda pair: -wrong[pair])[:PAIRS_LISTED]
    rows = [
        [
            Cell(classes[i]),
            Cell(classes[j]),
            Cell(str(wrong[i, j])),
            Cell(f"{100 * wrong[i, j] / confusion[i].sum():.0f}"),
        ]
        for i, j in pairs
    ]
    galleries = []
    for i, j in pairs[:PAIRS_SHOWN]:
        mistaken = judged.rows[(judged.truth == i) & (judged.predicted == j).any(0)]
        sides = {f"{classes[i]}, taken for {classes[j]}": mistaken, classes[j]: np.flatnonzero(catalogue.labels == j)}
        galleries.append(
            [each for title, own in sides.items() for each in thumbnails(catalogue, own, [title] * SHOWN_OF_A_SIDE)]
        )
    caption = f"Each row of pictures shows a pair's mistakes, and then the other class.{_about_repeats(judged)}"
    header = ["label", "taken for", "times", "share of that label, %"]
    table = Table("confused_pairs", "The most confused pairs", caption, header, rows, labels=2)
    return [Section(table.title, table=table, galleries=galleries)] if pairs else []


def _about_repeats(judged: HeldOutPredictions) -> str:
    repeats = len(judged.probabilities)
    return f" Cross-validation ran {repeats} times, so each label is counted {repeats} times." if repeats > 1 else ""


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
