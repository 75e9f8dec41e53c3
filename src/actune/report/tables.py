"""Makes the tables that result rows give: those of both papers, and the ones that they lack."""

from itertools import combinations

import pandas as pd

from actune.report.pivot import label, pivot
from actune.report.settings import Question
from actune.report.statistics import by_seed, difference
from actune.report.table import Cell, Table

HEADLINES = ("adapted", "validation", "frozen", "finetune_scratch", "finetune_pretrained")
BOUND_TERMS = ["clean_to_label", "view_to_clean", "view_to_clean_spread", "ubgean_terms", "chord_risk", "chord_bound"]


def make_tables(rows: pd.DataFrame, questions: list[Question]) -> list[Table]:
    accuracy = rows[rows["metric"] == "top1"]
    frozen, tuned = accuracy[accuracy["protocol"] != "finetune"], accuracy[accuracy["protocol"] == "finetune"]
    full, few = frozen[frozen["shots"].isna()], frozen[frozen["shots"].notna()]
    limits = ", ".join(map(str, tuned["shots"].dropna().unique()))
    chosen = "Each score is of the epoch that is best on validation data, or of the last if there is none."
    chosen += f" Labels per class: at most {limits}." if limits else ""
    scores = pd.concat([full, tuned])
    is_sampled = "sampled" in full and full["sampled"].any()
    labels = "a sample of the dataset, so they do not compare with published ones" if is_sampled else "all labels"
    tables = [
        pivot(
            headline_scores(rows, "val_top1"),
            "validation",
            "Validation accuracy, %, to choose by",
            "Choose settings by these, and look at test scores last. Fine-tuning is scored at its best epoch.",
            ["method"],
            ["dataset", "score"],
            contest=True,
        ),
        *(compare(scores, f"question_{number}", question) for number, question in enumerate(questions, 1)),
        pivot(
            full,
            "frozen",
            "Frozen encoder: test accuracy, %",
            f"The scores are of the last checkpoint, with {labels}.",
            ["method"],
            ["dataset", "protocol"],
            contest=True,
        ),
        pivot(
            rows[(rows["metric"] == "top5") & rows["shots"].isna()],
            "frozen_top5",
            "Frozen encoder: top-5 test accuracy, %",
            "How often the class is among the five with the highest scores.",
            ["method"],
            ["dataset", "protocol"],
        ),
        *(
            pivot(
                tuned[(tuned["method"] == "random") == from_scratch],
                name,
                f"Fine-tuned from {start}: test accuracy, %",
                chosen,
                ["method", "objective"],
                ["dataset"],
                contest=True,
            )
            for from_scratch, name, start in [
                (True, "finetune_scratch", "random weights"),
                (False, "finetune_pretrained", "a pretrained encoder"),
            ]
        ),
        pivot(
            few,
            "few_shot",
            "Few-shot: test accuracy, %, by labels per class",
            "Each seed's score is the mean over its draws of labels, which are the same for all methods.",
            ["dataset", "protocol", "method"],
            ["shots"],
            contest=True,
        ),
        pivot(
            rows[rows["protocol"] == ""],
            "diagnostics",
            "ACT's theory, measured",
            "These come from two cached views of each training image, whose embeddings are scaled to length 1. "
            "Alignment is the mean squared distance between the views. Correlation gap is the squared Frobenius "
            "norm of their cross-correlation less the identity. Centre overlap is the largest inner product between "
            "class centres. Effective rank is that of the encoder's features.",
            ["dataset", "method"],
            ["metric"],
            spec=".3g",
        ),
        pivot(
            rows[rows["metric"].isin(BOUND_TERMS)],
            "bound",
            "UBGEAN's terms, measured",
            "This mirrors UBGEAN's Table 2, whose scale is unknown, so compare only the order. The terms are 1 - cos "
            "on test images, and “ubgean terms” is the sum of the first two. Spread is the standard deviation over "
            "draws of views. Chord risk is the distance from a view's answer to its label, and chord bound is the "
            "paper's upper bound on that.",
            ["dataset", "method", "objective"],
            ["metric"],
            spec=".3g",
        ),
        pivot(
            rows[(rows["protocol"] == "data") & (rows["value"] > 0)],
            "splits",
            "Splits",
            "These are the numbers of images and of classes.",
            ["dataset"],
            ["metric"],
        ),
    ]
    if not questions:
        tables.append(compare(scores, "comparisons", _default_question(scores)))
    return [table for table in tables if table.rows]


def headline_scores(rows: pd.DataFrame, metric: str) -> pd.DataFrame:
    """Picks the scores with all of their job's labels. `score` names the protocol, or the fine-tuning objective."""
    found = rows[(rows["metric"] == metric) & rows["draw"].isna()]
    names = zip(found["objective"], found["protocol"], strict=True)
    return found.assign(score=[objective or label("protocol", protocol) for objective, protocol in names])


def compare(scores: pd.DataFrame, name: str, question: Question) -> Table:
    sides = scores.assign(side=_sides(scores))
    body = []
    for first, second in question.pairs:
        for (dataset, protocol), group in sides.groupby(["dataset", "protocol"], sort=False):
            ours, theirs = group[group["side"] == first], group[group["side"] == second]
            gap = difference(by_seed(ours), by_seed(theirs))
            if gap.seeds:
                verdict = "ahead" if gap.above_zero else "behind" if gap.below_zero else "cannot be told apart"
                texts = [f"{first} against {second}", str(dataset), label("protocol", protocol)]
                cell = Cell.of(gap, "+.2f", gap.above_zero or gap.below_zero, [*ours["job"], *theirs["job"]])
                body.append([*map(Cell, texts), cell, Cell(verdict if gap.seeds > 1 else "needs more seeds")])
    caption = "The first less the second, in points of test accuracy, paired by seed. Each interval stands alone, "
    caption += "uncorrected for the number of comparisons."
    header = ["pair", "dataset", "protocol", "difference", "verdict on the first"]
    return Table(name, question.title, caption, header, body, 3)


def _sides(scores: pd.DataFrame) -> list[str]:
    return ["/".join(filter(None, pair)) for pair in zip(scores["method"], scores["objective"], strict=True)]


def _default_question(scores: pd.DataFrame) -> Question:
    """Pairs ACT, or else the last method, with the others; and the objectives of each method among themselves."""
    sides = list(dict.fromkeys(_sides(scores)))
    methods = [side for side in sides if "/" not in side]
    reference = "act" if "act" in methods else "".join(methods[-1:])
    pairs = [[reference, method] for method in methods if method != reference]
    tuned = [side for side in sides if "/" in side]
    pairs += [[b, a] for a, b in combinations(tuned, 2) if a.split("/")[0] == b.split("/")[0]]
    return Question(title="Paired comparisons", pairs=pairs)
