"""The labelling page's table: its labels follow their pictures, and nothing that a user adds to it is lost."""

import csv
from pathlib import Path

import pytest
from data.prepared_folders import paths_by_split
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from actune.data.folders.page_table import MODEL, Decision, PageTable, read_page_table, write_page_table
from actune.data.folders.prepare import prepare_folder
from actune.data.folders.survey import survey_folder
from actune.data.imageset import open_splits
from actune.data.settings import DataSettings, FolderSettings
from actune.errors import ActuneError
from actune.labelling.label_store import LabelStore

from samples import picture, save_pictures

PAGE, FOLDER = Path("page.csv"), FolderSettings(images="photos", labels=["labels.csv"])
BROUGHT = {f"{number}.png": ["cat", "dog"][number % 2] for number in range(10)}


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_pictures(Path("photos"), [*BROUGHT, *(f"{letter}.png" for letter in "abcdef")])
    bring({})
    write_page_table(PageTable({}), PAGE)


def bring(changes):
    Path("labels.csv").write_text("file,label\n" + "".join(f"{name},{y}\n" for name, y in (BROUGHT | changes).items()))


def survey():
    return survey_folder(FOLDER, 1, page=PAGE)


def store():
    return LabelStore(PAGE, Path("lock"), survey().page_images())


def changes():
    """The labels that training gets, where they are not those that were brought at first."""
    return {each.path: each.label for each in survey().entries if each.label != BROUGHT.get(each.path)}


def prepared():
    (out := Path(f"out{len(list(Path().glob('out*')))}")).mkdir()
    prepare_folder(FOLDER, DataSettings(val_size=0.2), Path("splits.json"), out, 1, page=PAGE)
    return open_splits(out), paths_by_split(out)


def swap(one, other):
    Path("photos", one).rename("between")
    Path("photos", other).rename(Path("photos", one))
    Path("between").rename(Path("photos", other))


def test_labels_follow_their_pictures():
    store().decide({"a.png": Decision("cat"), "b.png": Decision("dog"), "c.png": Decision("cat")})
    swap("a.png", "b.png")
    Image.open("photos/c.png").save("photos/renamed.bmp")
    Path("photos/c.png").unlink()
    assert changes() == {"a.png": "dog", "b.png": "cat", "renamed.bmp": "cat"}
    store().decide({"d.png": Decision("dog")})
    assert list(read_page_table(PAGE).decisions) == ["b.png", "a.png", "renamed.bmp", "d.png"]


def test_a_replaced_picture_is_a_question_and_one_that_comes_back_has_its_label():
    store().decide({"a.png": Decision("cat")})
    Path("photos/a.png").rename("away.png")
    picture(99).save("photos/a.png")
    assert changes() == {} and "has changed since it was labelled" in survey().blockers[0].reason
    store().decide({"a.png": Decision("dog")})
    Path("away.png").rename("photos/back.png")
    assert changes() == {"a.png": "dog", "back.png": "cat"} and not survey().blockers


def test_a_table_of_format_1_is_read_by_its_paths_until_the_page_opens_it():
    PAGE.write_text("path,label,picked by,checked,format\na.png,cat,model,,1\n0.png,dog,,yes,1\n,owl,,,1\n")
    assert changes() == {"a.png": "cat", "0.png": "dog"}
    store().pin()
    swap("a.png", "b.png")
    assert changes() == {"b.png": "cat", "0.png": "dog"} and read_page_table(PAGE).classes == ("owl",)
    PAGE.write_text("path,label,picked by,checked,format\na.png,cat,,,3\n")
    with pytest.raises(ActuneError, match="format version 3"):
        survey()


def test_later_corrections_in_the_users_table_count_also_after_a_renaming():
    store().rename_class("cat", "lynx")
    store().decide({"3.png": Decision("lynx"), "a.png": Decision("lynx")})
    bring({"0.png": "dog", "1.png": "cat", "3.png": "owl", "a.png": "dog"})
    renamed = {f"{number}.png": "lynx" for number in (1, 2, 4, 6, 8)}
    assert changes() == renamed | {"0.png": "dog", "3.png": "owl", "a.png": "dog"}


def test_a_correction_outlasts_the_renaming_of_its_class_in_the_users_table():
    store().decide({"0.png": Decision("dog")})
    bring({name: "lynx" for name, label in BROUGHT.items() if label == "cat"})
    assert changes()["0.png"] == "dog"


def test_a_users_columns_outlast_the_pages_writing():
    store().add_class("owl")
    store().decide({"a.png": Decision("cat"), "b.png": Decision("dog")})
    rows = list(csv.reader(PAGE.read_text("utf-8-sig").splitlines()))
    with PAGE.open("w", newline="") as stream:
        csv.writer(stream, delimiter=";").writerows([row[0], f"on {row[0] or row[1]}", *row[1:]] for row in rows)
    store().decide({"a.png": Decision("dog"), "c.png": Decision("owl")})
    store().rename_class("owl", "hawk")
    notes = {
        row["path"] or row["label"]: row["on path"] for row in csv.DictReader(PAGE.read_text("utf-8-sig").splitlines())
    }
    assert notes == {
        "a.png": "on a.png",
        "b.png": "on b.png",
        "c.png": "",
        "cat": "on cat",
        "dog": "on dog",
        "hawk": "on owl",
    }


def test_an_image_whose_row_was_deleted_is_still_in_the_dataset():
    store().add_class("owl")
    store().decide({f"{letter}.png": Decision("owl") for letter in "abcdef"})
    assert set(prepared()[1]["test"]) - BROUGHT.keys()
    write_page_table(PageTable({}), PAGE)
    assert sum(map(len, prepared()[1].values())) == 16


def test_the_page_corrects_even_a_held_out_image():
    held_out = prepared()[1]["test"][0]
    store().add_class("new")
    store().decide({held_out: Decision("new"), "a.png": Decision("dog", MODEL), "b.png": Decision("")})
    splits, paths = prepared()
    assert splits["train"].labels[paths["train"].index(held_out)] == splits["train"].classes.index("new")
    assert [path for path, picked in zip(paths["train"], splits["train"].picked, strict=True) if picked] == ["a.png"]


def test_two_servers_share_the_table_and_an_undo_keeps_the_others_change():
    ours, theirs = store(), store()
    ours.add_class(" owl ")
    step, _ = ours.decide({"a.png": Decision("owl"), "b.png": Decision("owl")})
    theirs.decide({"b.png": Decision("cat"), "0.png": Decision("")})
    ours.undo(step)
    assert theirs.labels(theirs.table) == BROUGHT | {"b.png": "cat"}
    merged = theirs.rename_class("cat", "dog")
    assert ours.counts(ours.table) == {"dog": 11, "owl": 0}
    with pytest.raises(ActuneError, match="no class 'cat'"):
        ours.decide({"a.png": Decision("cat")})
    with pytest.raises(ActuneError, match="one line"):
        ours.add_class("a\nb")
    theirs.undo(merged)
    assert ours.counts(ours.table) == {"cat": 6, "dog": 5, "owl": 0}


@given(
    st.dictionaries(
        st.text(min_size=1) | st.just("caf\udce9.jpg"), st.sampled_from(["", "=1+1", "007", 'a,"b"', "猫"]), max_size=4
    )
)
def test_the_pages_table_gives_back_any_name(tmp_path_factory, labels):
    decisions = {path: Decision(label, MODEL, bool(label), was=label) for path, label in labels.items()}
    table = PageTable(decisions, ("@new", "007"), {"=old": "@new"})
    write_page_table(table, file := tmp_path_factory.getbasetemp() / "page.csv")
    assert read_page_table(file) == table and ",=1+1" not in file.read_text(encoding="utf-8")
