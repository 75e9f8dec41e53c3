import pandas as pd
import pytest
from scipy import stats

from actune.report.page import Report
from actune.report.settings import Question
from actune.report.statistics import difference, estimate
from actune.report.table import Cell, Table
from actune.report.tables import make_tables


def tables(scores, dataset="mine", questions=(), **columns):
    place = {"dataset": dataset, "objective": "", "protocol": "linear", "metric": "top1", "source": ""}
    place |= {"shots": None, "draw": None}
    rows = [
        place | {"method": method, "seed": seed, "value": value, "job": f"{method}-s{seed}"} | columns
        for method, values in scores.items()
        for seed, value in enumerate(values)
    ]
    return {table.name: table for table in make_tables(pd.DataFrame(rows), list(questions))}


def test_intervals_are_students_and_pairing_is_by_seed():
    first, second = pd.Series({0: 50.0, 1: 61, 2: 70, 3: 99}), pd.Series({2: 68.0, 0: 49, 1: 59})
    gap = difference(first, second)
    expected = stats.ttest_rel([50, 61, 70], [49, 59, 68]).confidence_interval()
    assert (gap.mean - gap.margin, gap.mean + gap.margin, gap.seeds) == pytest.approx((*expected, 3))
    assert estimate(first[:1]).text() == "50.00 (1)"


@pytest.mark.parametrize(
    ("scores", "bold"),
    [
        ({"act": [51, 61.2, 71], "byol": [50, 60, 70]}, [True, False]),  # the intervals overlap, but the pairs agree
        ({"act": [60, 59, 71], "byol": [50, 60, 70]}, [False, False]),
        ({"act": [90], "byol": [10]}, [False, False]),
        ({"act": [51, 61.2, 71], "byol": [50, 60, 70], "simclr": [55, 50, 60]}, [False, False, False]),
    ],
)
def test_bold_only_where_the_lead_is_real(scores, bold):
    assert [row[1].bold for row in tables(scores)["frozen"].rows] == bold


def test_published_figures_stand_apart_and_only_beside_the_same_task():
    table = tables({"act": [50], "mine": [40]}, "cifar10")["frozen"]
    assert table.header == ["method", "linear", "linear, published"] and "ACT paper Table 1" in table.caption
    assert [row[2].text for row in table.rows] == ["92.11", "–"]
    assert tables({"act": [50]}, "cifar10-jpeg")["frozen"].header == ["method", "linear"]
    assert tables({"act": [50]}, "cifar10", source="cifar100")["frozen"].header == ["method", "linear"]
    few_labels = tables({"random": [50]}, "cifar10", protocol="finetune", objective="ubgean", shots=200)
    assert few_labels["finetune_scratch"].header == ["method", "objective", "cifar10"]


def test_questions_are_answered_in_words():
    scores = {"act": [51, 61.2, 71], "byol": [50, 60, 70], "simclr": [55, 50, 60]}
    question = Question(title="Which?", pairs=[["act", "byol"], ["byol", "act"], ["act", "simclr"], ["act", "absent"]])
    table = tables(scores, questions=[question])["question_1"]
    assert [row[-1].text for row in table.rows] == ["ahead", "behind", "cannot be told apart"]


def test_text_stays_text_in_every_form(tmp_path):
    table = Table("t", "Title", "Caption", ["name", "x"], [[Cell(r"<b>a|b_c & 5% \input"), Cell("1")]])
    Report("n", "", [table], [], {}).write(tmp_path)
    assert "&lt;b&gt;a|b_c &amp; 5%" in (tmp_path / "report.html").read_text()
    assert r"\<b\>a\|b_c \& 5% \\input" in (tmp_path / "t.md").read_text()
    assert r"b\_c \& 5\% \textbackslash{}input" in (tmp_path / "t.tex").read_text()
