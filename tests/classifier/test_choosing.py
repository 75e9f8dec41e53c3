import numpy as np
import pytest

from actune.classifier.choosing import Candidate, choose, lead
from actune.classifier.estimates import HeldOutPredictions
from actune.classifier.findings import Findings
from actune.report.verdict import describe


def judged_as(name, correct, truth, groups=None, first_row=0):
    rows, predicted = first_row + np.arange(len(truth)), np.eye(2)[np.where(correct, truth, 1 - truth)]
    judged = HeldOutPredictions(rows, predicted[None], truth, rows if groups is None else groups, "test images")
    return Candidate(name, judged)


def candidate(name, right, total, **others):
    return judged_as(name, np.arange(total) < right, np.arange(total) % 2, **others)


def uneven(name, common, rare, groups=None):
    return judged_as(name, np.r_[np.arange(190) < common, np.arange(10) < rare], np.repeat([0, 1], [190, 10]), groups)


def test_a_lead_needs_six_unanswered_wins():
    best = candidate("a/frozen", 20, 20)
    assert [lead(best, candidate("b/frozen", right, 20)) for right in (20, 15, 14)] == [0, 0, 1]


def test_only_the_images_of_both_count():
    early, late = candidate("a/frozen", 50, 100), candidate("student", 20, 20, first_row=30)
    assert lead(late, early) == 0 and lead(candidate("student", 20, 20, first_row=60), early) == 1


@pytest.mark.parametrize("total", [20, 200])
def test_a_student_needs_a_clear_lead_however_many_images_there_are(total):
    frozen = candidate("adapt", total - 8, total)
    assert choose([frozen, candidate("student", total - 3, total)], frozen) is frozen
    assert choose([frozen, candidate("student", total - 2, total)], frozen).name == "student"


def test_between_frozen_encoders_a_lead_of_one_image_is_a_tie():
    first = candidate("a/frozen", 150, 200)
    assert [choose([first, candidate("b/frozen", right, 200)]).name[0] for right in (151, 152)] == ["a", "b"]


def test_a_candidate_that_ignores_the_rare_class_loses():
    assert (
        choose([uneven("a/frozen", 190, 0), uneven("b/frozen", 160, 9), uneven("c/frozen", 190, 1)]).name == "b/frozen"
    )


def test_the_default_stays_unless_another_is_clearly_better():
    frozen = uneven("adapt", 150, 7)
    for common, rare in [(150, 7), (151, 7), (150, 8), (190, 4)]:
        assert choose([frozen, uneven("student", common, rare), uneven("a/frozen", common, rare)], frozen) is frozen
    assert choose([frozen, uneven("student", 170, 7)], frozen).name == "student"
    assert lead(uneven("student", 170, 7, groups=np.arange(200) // 10), frozen) == 0  # all of it is in two groups


@pytest.mark.parametrize(("act", "words"), [(100, "helped"), (82, "made no measurable difference"), (50, "hurt")])
def test_the_verdict_says_whether_pretraining_helped(act, words):
    candidates = [candidate("random/frozen", 80, 100), candidate("act/frozen", act, 100)]
    findings = Findings(None, None, candidate("test", 8, 10).judged)
    outcome = describe(candidates, choose(candidates), {"act": "random"}, findings, 2)
    assert "80% on 10 test images (95% interval 49% to 94%)" in outcome["verdict"]
    assert any(f"Pretraining on your images {words}" in detail for detail in outcome["details"])
    assert any("cannot tell" in detail for detail in outcome["details"]) == (act == 82)
