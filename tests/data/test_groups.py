"""Groups of images, and the labelling page's table, as `prepare` reads them."""

import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from actune.data.folders.page_table import MODEL, Decision, PageTable, read_page_table, write_page_table
from actune.data.folders.prepare import prepare_folder
from actune.data.folders.survey import survey_folder
from actune.data.imageset import open_splits
from actune.data.settings import DataSettings, FolderSettings
from actune.errors import ActuneError
from actune.schema import validate

from samples import save_pictures


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_patients(patients=range(20), heading="patient", labelled=4):
    rows = [
        (f"p{p:02}_{shot}.png", "ab"[p % 2] if shot < labelled else "", f"P{p}") for p in patients for shot in range(4)
    ]
    save_pictures(Path("photos"), [name for name, *_ in rows])
    Path("labels.csv").write_text("\n".join(map(",".join, [("file", "label", heading), *rows])))


def folder(**settings):
    return validate(FolderSettings, {"images": "photos", "labels": ["labels.csv"], **settings})


def prepared(settings, page=None):
    (out := Path(f"out{len(list(Path().glob('out*')))}")).mkdir()
    prepare_folder(settings, DataSettings(val_size=0.2), Path("splits.json"), out, 1, page=page)
    return open_splits(out), json.loads((out / "files.json").read_text())["paths"]


def patients_in(paths):
    return {split: {name[:3] for name in names} for split, names in paths.items()}


@pytest.mark.parametrize("setting", [{"group_column": "Patient"}, {"group_column": 3}, {"group_pattern": r"^p(\d+)_"}])
def test_a_group_stays_on_one_side_also_as_images_and_labels_come(setting):
    write_patients(labelled=3)
    splits, paths = prepared(folder(**setting))
    before = patients_in(paths)
    assert [len(before[split]) for split in ("train", "val", "test")] == [12, 4, 4]
    assert before["aside"] == before["val"] | before["test"] and sum(map(len, paths.values())) == 80
    assert np.bincount(splits["test"].labels).tolist() == [6, 6] and len(set(splits["train"].groups)) == 12

    write_patients(range(30))
    after = patients_in(prepared(folder(**setting))[1])
    assert all(before[split] < after[split] for split in after) and sum(map(len, after.values())) == 30


def test_a_class_of_one_group_stays_in_training():
    write_patients([0, 1, 3, 5, 7, 9])
    assert "p00" in patients_in(prepared(folder(group_column="patient"))[1])["train"]


def test_a_table_may_give_only_the_groups():
    save_pictures(Path("photos"), names := [f"{'ab'[number % 2]}/{number}.png" for number in range(12)])
    Path("labels.csv").write_text("file,site\n" + "".join(f"{name},s{n % 6}\n" for n, name in enumerate(names)))
    splits, _ = prepared(folder(group_column="site", folders_are_classes=True))
    assert splits["train"].classes == ["a", "b"] and len(set(splits["train"].groups)) == len(splits["train"]) / 2


@pytest.mark.parametrize("heading", ["patient_id", "roll"])
def test_a_column_that_looks_like_a_group_is_pointed_out(heading):
    write_patients(heading=heading)
    assert [f"'{heading}' looks like a group" in each.reason for each in survey_folder(folder(), 1).problems] == [True]
    assert not survey_folder(folder(group_column=heading), 1).problems


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ({"group_column": "patent"}, "no label table has"),
        ({"group_pattern": "^x"}, "matches no"),
        ({"group_pattern": "("}, "not a regular"),
    ],
)
def test_groups_that_cannot_be_found_stop_the_run(setting, cause):
    write_patients(range(4))
    with pytest.raises(ActuneError, match=cause):
        prepared(folder(**setting))


def test_a_group_in_the_users_train_and_test_folders_is_named_and_not_moved():
    save_pictures(
        Path("photos"),
        [f"{split}/{label}/{label}{n}.png" for split in ("train", "test") for label in "ab" for n in range(3)],
    )
    settings = folder(labels=[], group_pattern=r"[ab]\d")
    assert any("6 groups" in problem.reason for problem in survey_folder(settings, 1).problems)
    assert len(prepared(settings)[0]["test"]) == 6


@given(
    st.dictionaries(
        st.text(min_size=1) | st.just("caf\udce9.jpg"), st.sampled_from(["", "=1+1", "007", 'a,"b"', "猫"]), max_size=4
    )
)
def test_the_pages_table_gives_back_any_name(tmp_path_factory, labels):
    table = PageTable({path: Decision(label, MODEL, bool(label)) for path, label in labels.items()}, ("@new", "007"))
    write_page_table(table, file := tmp_path_factory.getbasetemp() / "page.csv")
    assert read_page_table(file) == table and ",=1+1" not in file.read_text(encoding="utf-8")


def test_the_page_has_the_last_word_even_on_a_held_out_image():
    write_patients(range(10), labelled=3)
    held_out = prepared(folder())[1]["test"][0]
    decisions = {held_out: Decision("new"), "p00_3.png": Decision("b", MODEL), "p01_3.png": Decision("")}
    write_page_table(PageTable(decisions), page := Path("page.csv"))
    splits, paths = prepared(folder(), page)
    assert splits["train"].labels[paths["train"].index(held_out)] == splits["train"].classes.index("new")
    assert np.array(paths["train"])[splits["train"].picked].tolist() == ["p00_3.png"]

    page.write_text(page.read_text(encoding="utf-8").replace(",1\n", ",2\n"), encoding="utf-8")
    with pytest.raises(ActuneError, match="format version 2"):
        prepared(folder(), page)
