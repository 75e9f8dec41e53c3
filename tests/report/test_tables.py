from collections import defaultdict

import pandas as pd
import pytest
from scipy import stats

from actune.report.latex import as_latex
from actune.report.page import Report
from actune.report.settings import Question, TableSettings
from actune.report.statistics import difference, estimate
from actune.report.table import Cell, Table
from actune.report.tables import make_tables

from helpers import typeset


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
    assert Cell.of(estimate(first[:1]), ".2f", False, []).text == "50.00 (1)"
    assert estimate(first).deviation == pytest.approx(first.std())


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
    Report("n", TableSettings(), [table], [], {}).write(tmp_path)
    assert "&lt;b&gt;a|b_c &amp; 5%" in (tmp_path / "report.html").read_text()
    assert r"\<b\>a\|b_c \& 5% \\input" in (tmp_path / "t.md").read_text()
    assert r"b\_c \& 5\% \textbackslash{}input" in (tmp_path / "t.tex").read_text()


def test_latex_has_published_names_and_says_what_follows_the_sign():
    made = tables({"act": [51, 53, 55], "my_own": [40, 41, 42]}, "cifar10")
    text = as_latex(made["frozen"], TableSettings(), "my_run")
    assert r"ACT & \textbf{53.00}{\scriptsize\,$\pm$\,4.97} \\" in text and r"my\_own & 41.00" in text
    assert "half-width of its 95\\% t interval, over 3 seeds" in text and r"\label{tab:my-run-frozen}" in text
    assert text.index("Published}") < text.index(r"ACT & 92.11 \\") and "(CIFAR-10)" in text

    settings = TableSettings(spread="deviation", digits=1, names={"my_own": "Ours & more"})
    text = as_latex(made["frozen"], settings, "n")
    assert r"Ours \& more & 41.0{\scriptsize\,$\pm$\,1.0}" in text and "its standard deviation, over 3" in text
    assert made["frozen"].styled(settings).rows[0][1].text == "53.0 ± 2.0 (3)"
    assert made["comparisons"].styled(settings).rows[0][3].text == "+12.0 ± 2.5 (3)"  # which is still an interval
    uneven = as_latex(tables({"act": [51, 53, 55], "byol": [40]})["frozen"], settings, "n")
    assert "number of seeds in brackets" in uneven and r"BYOL & 40.0{\scriptsize (1)}" in uneven


@pytest.mark.parametrize("packages", ["booktabs", "booktabs,graphicx"])
def test_long_tables_and_odd_names_compile(tmp_path, packages):
    made = tables({f"m_{number}": [number, number + 1] for number in range(90)})
    settings = TableSettings(names={"m_0": r"[a] \bad{ 5% ~^#$ δ", "m_1": "*b"})
    (out := tmp_path / "tables").mkdir()
    Report("n", settings, list(made.values()), [], defaultdict(str)).write(out)
    assert (out / "frozen.tex").read_text().count(r"\begin{table}") == 3 and "too large" not in typeset(out, packages)
