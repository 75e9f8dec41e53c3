"""Tables that give an image several classes or none, and classes that have only a name."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest

from actune.data.catalogue import open_catalogue
from actune.data.folders.page_labels import page_images
from actune.data.folders.page_table import Decision, PageTable, read_page_table, write_page_table
from actune.data.folders.prepare import prepare_folder
from actune.data.folders.survey import survey_folder
from actune.data.given_labels import given_labels
from actune.data.settings import DataSettings, FolderSettings
from actune.data.several import Several, classes_in
from actune.errors import ActuneError
from actune.labelling.label_store import LabelStore

from samples import save_pictures

NAMES = [f"{letter}.png" for letter in "abcde"]
RIGHT = {"a.png": ("cat", "dog"), "b.png": ("cat",), "c.png": ("dog",), "d.png": (), "e.png": None}


@pytest.fixture
def folder(tmp_path):
    save_pictures(tmp_path / "photos", NAMES)

    def with_table(content, **settings):
        (tmp_path / "table").write_text(content if isinstance(content, str) else json.dumps(content))
        return FolderSettings(images=str(tmp_path / "photos"), labels=[str(tmp_path / "table")], **settings)

    return with_table


def found(survey):
    return {entry.path: entry.label and classes_in(entry.label) for entry in survey.entries}


def task(image, *answers):
    result = [[{"from_name": "choice", "value": {"choices": list(names)}}] * bool(names) for names in answers]
    return {"data": {"image": image}, "annotations": [{"result": each} for each in result]}


@pytest.mark.parametrize(
    ("content", "settings"),
    [
        ("file,cat,dog\na,1,1\nb,1,0\nc,0,1\nd,0,0\ne,,", {}),
        ("file,by,cat,dog\na,Al,1,1\nb,Al,1,0\nc,Bo,0,1\nd,Bo,0,0", {"several_labels": True}),
        ("file,label\na,dog;cat\nb,cat\nc,dog\nd,[]\ne,", {}),
        ("file,label\na,cat | dog\nb,cat\nc,dog\nd,(none)", {}),
        ("file,label\na,\"['cat', 'dog']\"\nb,['cat']\nc,dog\nd,[]", {}),
        ("file,tags\na,cat dog\nb,cat\nc,dog\nd,[]", {"label_separator": " "}),
        ("file,label\na,cat\na,dog\nb,cat\nc,dog\nd,[]", {"several_labels": True}),
        ('file,label\na,"cat;dog;#N/A"\nb,cat\nc,dog\nd,[]\ne,#N/A', {"label_separator": ";"}),
        ([{"file": name, "label": names} for name, names in RIGHT.items()], {}),
        ([task(name, *([] if names is None else [names])) for name, names in RIGHT.items()], {}),
    ],
    ids=range(10),
)
def test_every_form_gives_the_same_labels_and_no_class_differs_from_no_label(folder, content, settings):
    survey = survey_folder(folder(content, **settings), 1)
    assert found(survey) == RIGHT and survey.several and not survey.blockers
    assert survey.classes == {"cat": 2, "dog": 2}


def test_a_row_of_zeros_has_no_label_while_no_image_has_several(folder):
    survey = survey_folder(folder("file,cat,dog\na,1,0\nb,0,1\nc,0,0"), 1)
    assert not survey.several and found(survey)["c.png"] is None
    assert any("1 rows name no class" in problem.reason for problem in survey.problems)


@pytest.mark.parametrize(
    ("content", "settings", "cause"),
    [
        ('file,label\na,"cat,dog"\nb,cat\nc,dog', {}, "label_separator"),
        ("file,label\na,cat\na,dog\nb,cat\nc,dog", {}, "several_labels"),
        ("file,cat,dog\na,1,1\nb,1,0\nc,0,1", {"several_labels": False}, "several classes (cat;dog)"),
        ("file,label\na,cat;dog\nb,cat\nc,dog", {"several_labels": False}, "joins several classes"),
        ('file,"x;y",dog\na,1,1\nb,1,0\nc,0,1', {"label_separator": False}, "needs another name"),
    ],
    ids=range(5),
)
def test_what_is_ambiguous_stops_the_run_and_names_the_cause(folder, content, settings, cause):
    [blocker] = survey_folder(folder(content, **settings), 1).blockers
    assert cause in blocker.reason


def test_a_semicolon_stays_in_a_name_whose_parts_do_not_occur_alone(folder):
    survey = survey_folder(folder('file,label\na,"cat;old"\nb,cat\nc,dog'), 1)
    assert not survey.several and "cat;old" in survey.classes
    assert any("label_separator" in problem.reason for problem in survey.problems)


def test_the_catalogue_and_the_page_keep_several_classes_through_a_rename(folder, tmp_path):
    settings = folder("file,cat,dog\na,1,1\nb,1,0\nc,0,1\nd,0,0", classes={"owl": "a bird at night"})
    page = tmp_path / "page.csv"

    def prepared(name):
        (out := tmp_path / name).mkdir()
        prepare_folder(settings, DataSettings(), None, out, 1, page=page, holds_out=False)
        catalogue = open_catalogue(out)
        return catalogue, {catalogue.name(row): classes_in(catalogue.label(row)) for row in catalogue.labelled}

    write_page_table(PageTable({}), page)
    catalogue, labels = prepared("first")
    assert labels | {"e.png": None} == RIGHT and catalogue.counts.tolist() == [2, 2, 0]
    assert json.loads((tmp_path / "first/dataset.json").read_text())["classes"] == []  # no network learns from these

    store = LabelStore(page, tmp_path / "lock", page_images(tmp_path / "first"), settings)
    store.decide({"e.png": Decision(Several(["owl", "dog"])), "b.png": Decision(Several([]))})
    store.rename_class("dog", '["hound"]')
    store.rename_class("owl", "bird")
    catalogue, labels = prepared("second")
    hound = '["hound"]'
    assert labels == {"a.png": (hound, "cat"), "b.png": (), "c.png": (hound,), "d.png": (), "e.png": (hound, "bird")}
    assert catalogue.about.named == {"bird": "a bird at night"} and read_page_table(page) == store.table


def test_a_label_of_several_classes_can_be_copied():
    assert pickle.loads(pickle.dumps(Several(["b", "a"]))).classes == ("a", "b")


@pytest.mark.parametrize(
    ("labels", "named"),
    [([["cat", "dog"], {"cat"}, "dog", (), None], []), ([[1, 1], [1, 0], [0, 1], [0, 0]], ["cat", "dog"])],
    ids=["lists", "indicators"],
)
def test_a_program_gives_lists_or_scikit_learns_table(labels, named):
    classes, members, several = given_labels(labels, len(labels), named)
    assert several and classes.tolist() == ["cat", "dog"]
    assert members == [names if names is None else set(names) for names in RIGHT.values()][: len(labels)]


def test_names_do_not_silently_join_numbered_labels():
    with pytest.raises(ActuneError, match="all text, or all numbers"):
        given_labels([0, 1], 2, ["cat", "dog"])


def test_a_table_of_indicators_keeps_its_columns_order_and_its_unlabelled_rows():
    table = pd.DataFrame({"dog": [1, 0, None], "cat": [1, 0, None]})
    classes, members, _ = given_labels(table, 3, ["owl"])
    assert classes.tolist() == ["dog", "cat", "owl"] and members == [{"cat", "dog"}, set(), None]
    assert not given_labels(pd.DataFrame({"label": ["cat", "dog"]}), 2).several
    for labels, named, cause in [
        (table.fillna({"dog": 1}), [], "partly"),
        (table.to_numpy(), list("abc"), "2 columns"),
    ]:
        with pytest.raises(ActuneError, match=cause):
            given_labels(labels, 3, named)


def test_the_pages_label_outlasts_a_row_of_zeros_that_comes_to_mean_no_class(folder, tmp_path):
    settings, page = folder("file,cat,dog\na,1,0\nb,0,1\nc,0,0\nd,0,0"), tmp_path / "page.csv"
    write_page_table(PageTable({}), page)
    store = LabelStore(page, tmp_path / "lock", survey_folder(settings, 1, page=page).page_images(), settings)
    store.decide({"c.png": Decision(Several(["cat", "dog"]))})
    with pytest.raises(ActuneError, match="needs another name"):
        store.rename_class("cat", "cat; tabby")
    labels = found(survey_folder(settings, 1, page=page))
    assert (labels["c.png"], labels["d.png"]) == (("cat", "dog"), ())


def test_an_empty_cell_among_zeros_is_pointed_out(folder):
    [problem, *_] = survey_folder(folder("file,cat,dog\na,1,1\nb,1,\nc,0,1"), 1).problems
    assert "such as row 3, leave a class's cell empty" in problem.reason


def test_a_folders_name_is_one_class(tmp_path):
    survey = survey_folder(FolderSettings(images=str(save_pictures(tmp_path, ["a/1.png", "b/1.png", "a|b/1.png"]))), 1)
    assert not survey.several and list(survey.classes) == ["a", "a|b", "b"]


def test_held_out_images_have_as_many_classes_as_the_others(tmp_path):
    marks = np.random.default_rng(0).random((100, 10)) < 0.25
    save_pictures(tmp_path / "photos", names := [f"{number}.png" for number in range(100)])
    pd.DataFrame(marks.astype(int), names, list("abcdefghij")).to_csv(tmp_path / "table.csv", index_label="file")
    settings = FolderSettings(images=str(tmp_path / "photos"), labels=[str(tmp_path / "table.csv")])
    prepare_folder(settings, DataSettings(), tmp_path / "splits.json", tmp_path, 1, arrays=False)
    tested = (catalogue := open_catalogue(tmp_path)).truth(catalogue.rows("test"))
    assert 17 <= len(tested) <= 24 and tested.any(0).all() and abs(tested.sum(1).mean() - marks.sum(1).mean()) < 0.5
