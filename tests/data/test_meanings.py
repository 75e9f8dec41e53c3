"""What folders and tables mean: which text is a class, which image a row is about, and which files are masks."""

from pathlib import Path

import numpy as np
import openpyxl
import pytest
from PIL import Image

from actune.data.given_labels import to_numbers
from actune.workflow.scaffold.own_images import audit_text, folder_settings, run_audit

from samples import picture, save_pictures


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def audit(*settings, tables=(), root="photos"):
    return run_audit(folder_settings(Path(root), list(map(Path, tables)), list(settings)))


def labels_of(survey):
    assert not survey.blockers
    return {entry.path: entry.label for entry in survey.entries if entry.label}


def audit_labels(labels, *settings):
    save_pictures(Path("photos"), [f"{number}.png" for number in range(len(labels))])
    rows = (f'{number}.png,"{label.replace(chr(34), 2 * chr(34))}"\n' for number, label in enumerate(labels))
    Path("labels.csv").write_text("file,label\n" + "".join(rows))
    return audit(*settings, tables=["labels.csv"])


NO_LABELS = [
    "no_label",
    "Unlabeled",
    '""',
    "-1",
    "-1.0",
    "−1",
    "-1.000e+00",
    "#N/A",
    "#DIV/0!",
    "#NV",
    "#¡VALOR!",
    "Err:502",
    "-nan",
    "NaN",
    "NA",
    "null",
    "<NA>",
    "?",
    "-",
]


@pytest.mark.parametrize("mark", [*NO_LABELS, "{}"])
def test_what_tools_write_for_no_label_is_no_class(mark):
    survey = audit_labels(["0", "1", mark, mark])
    assert labels_of(survey) == {"0.png": "0", "1.png": "1"}
    assert mark == "{}" or f"{mark!r} is read as no label, for 2 images" in audit_text(survey)
    values, classes = to_numbers(["cat", mark, "dog"], 3, "labels")
    assert (values.tolist(), classes.tolist()) == ([0, -1, 1], ["cat", "dog"])


def test_minus_one_among_a_programs_labels():
    assert to_numbers(np.array([2, -1, 0]), 3, "labels")[0].tolist() == [1, -1, 0]
    assert to_numbers(["cat", -1, "dog"], 3, "labels")[0].tolist() == [0, -1, 1]
    assert to_numbers([1, -1], 2, "labels")[1].tolist() == [-1, 1]
    assert to_numbers([1, -1], 2, "labels", known=[0, 1])[1].tolist() == [1]


@pytest.mark.parametrize(
    "classes",
    [
        ["-1", "1"],
        ["-2", "-1", "0"],
        ["+", "-"],
        ["Na", "K"],
        ["none", "mild"],
        ["007", "7"],
        ["1", "1,000"],
        ["-", "2+"],
        ["no_label", "label_ok"],
        ["A", "a"],
    ],
)
def test_classes_that_only_look_missing_or_alike_stay(classes):
    assert set(labels_of(audit_labels(classes)).values()) == set(classes)


def test_a_word_that_may_be_either_is_a_question_and_the_setting_answers_it():
    labels = ["cat", "dog", "None", "-1", "#N/A"]
    assert "`no_label`" in audit_labels(labels).blockers[0].reason
    assert audit_labels(labels, "no_label=[None, -1]").classes.keys() == {"cat", "dog"}
    assert audit_labels(labels, "no_label=[]").classes.keys() == {"cat", "dog", "None", "-1"}


def test_no_label_in_a_workbook_or_a_later_table_takes_no_label_away():
    audit_labels(["cat", "dog"])
    book = openpyxl.Workbook()
    for row in [("file", "label"), ("0.png", "#N/A"), ("1.png", "unlabeled")]:
        book.active.append(row)
    book.save("later.xlsx")
    assert labels_of(audit(tables=["labels.csv", "later.xlsx"])) == {"0.png": "cat", "1.png": "dog"}


def test_spellings_of_one_class_are_merged_and_the_audit_says_so():
    survey = audit_labels(["sea lion", "sea\xa0lion", "sea  lion", "1", "1.0", "2.0"])
    assert survey.classes == {"1": 2, "2.0": 1, "sea lion": 3} and "'1.0' is read as '1'" in audit_text(survey)
    assert to_numbers(["a b", "a\xa0b", "c"], 3, "labels")[0].tolist() == [0, 0, 1]


def test_labels_that_differ_only_in_style_are_a_question():
    labels = ["sea lion", "sea lion", "Sea_Lion", "cat"]
    assert "`similar_labels`" in audit_labels(labels).blockers[0].reason
    assert audit_labels(labels, "similar_labels=merge").classes == {"cat": 1, "sea lion": 3}
    assert len(set(labels_of(audit_labels(labels, "similar_labels=keep")).values())) == 3


def in_cameras(*cameras):
    save_pictures(Path("photos"), [f"{camera}/card/{number}.jpg" for camera in cameras for number in (1, 2)])


TIMELAPSE = "File,{},Species\n1.jpg,A{},\n2.jpg,A{},owl\n1.jpg,B{},deer\n2.jpg,B{},fox\n"


@pytest.mark.parametrize(("heading", "rest"), [("RelativePath", "\\card"), ("folder", ""), ("camera", "")])
def test_a_column_of_folders_tells_namesakes_apart(heading, rest):
    Path("labels.csv").write_text(TIMELAPSE.format(heading, *[rest] * 4))
    in_cameras("A")
    assert (
        audit(tables=["labels.csv"]).classes == audit(tables=["labels.csv"], root="photos/A/card").classes == {"owl": 1}
    )
    in_cameras("A", "B")
    assert labels_of(audit(tables=["labels.csv"])) == {
        "A/card/2.jpg": "owl",
        "B/card/1.jpg": "deer",
        "B/card/2.jpg": "fox",
    }


def test_images_that_have_left_the_tables_folders_are_a_question():
    in_cameras("moved")
    Path("labels.csv").write_text("File,RelativePath,Species\n1.jpg,A,deer\n2.jpg,A,fox")
    assert "`folder_column`" in audit(tables=["labels.csv"]).blockers[0].reason
    assert len(labels_of(audit("folder_column=false", tables=["labels.csv"]))) == 2


def test_long_names_that_lead_to_another_camera_label_nothing_here():
    in_cameras("A")
    Path("labels.csv").write_text("file,label\nA/card/1.jpg,\nA/card/2.jpg,owl\nB/card/1.jpg,deer")
    assert audit(tables=["labels.csv"], root="photos/A/card").classes == {"owl": 1}
    Path("photos/A/card").rename("renamed")
    assert "in a/card or in b/card" in audit_text(audit(tables=["labels.csv"], root="renamed"))


def test_a_name_is_relative_to_its_own_table():
    in_cameras("A", "B")
    Path("photos/B/card/2.jpg").unlink()
    Path("photos/A/labels.csv").write_text("file,label\ncard/1.jpg,owl")
    Path("photos/B/card/labels.csv").write_text("file,label\n1.jpg,deer\n2.jpg,fox")
    survey = audit(tables=["photos/A/labels.csv", "photos/B/card/labels.csv"])
    assert labels_of(survey) == {"A/card/1.jpg": "owl", "B/card/1.jpg": "deer"}


@pytest.mark.parametrize(
    ("folders", "places"),
    [
        ("site1/deer site2/fox", {("deer", None), ("fox", None)}),
        ("2026-05-01/cam_a/deer 2026-05-02/cam_b/fox", {("deer", None), ("fox", None)}),
        ("train/site1/deer train/site2/fox test/site3/fox", {("deer", "train"), ("fox", "train"), ("fox", "test")}),
        ("train/site1/deer train/site2/fox test/deer", {("deer", "train"), ("fox", "train"), ("deer", "test")}),
        ("train/deer train/fox test/cam1/fox", {("deer", "train"), ("fox", "train"), ("fox", "test")}),
        ("deer/site1 deer/site2 fox/site1 fox/site2", {("deer", None), ("fox", None)}),
        ("deer/01 deer/02 fox/01 fox/02", {("deer", None), ("fox", None)}),
        ("site1/images site2/images", {("site1", None), ("site2", None)}),
        ("deer/train deer/test fox/train", {("deer", "train"), ("deer", "test"), ("fox", "train")}),
        ("SiteA/2026-05-01/deer SiteB/fox", {("deer", None), ("fox", None)}),
        ("day3/embryoA day3/embryoB day5/embryoC", {("day3", None), ("day5", None)}),
        ("deer fox no_label", {("deer", None), ("fox", None), (None, None)}),
        ("-1 0 nan", {("-1", None), ("0", None), ("nan", None)}),
    ],
)
def test_the_level_of_folders_that_holds_the_classes_is_found(folders, places):
    save_pictures(Path("photos"), [f"{folder}/1.png" for folder in folders.split()])
    assert audit().pictures.keys() == places


@pytest.mark.parametrize(
    "folders", ["north/deer north/fox south/deer south/hare", "CT01/deer CT02/fox", "anna/0 anna/1 bob/0 bob/1"]
)
def test_two_levels_that_could_be_the_classes_are_a_question(folders):
    save_pictures(Path("photos"), [f"{folder}/1.png" for folder in folders.split()])
    assert "`class_level`" in audit().blockers[0].reason
    for level in (1, 2):
        assert audit(f"class_level={level}").classes.keys() == {
            folder.split("/")[level - 1] for folder in folders.split()
        }


def test_a_copy_in_an_unlabelled_test_folder_makes_no_test_set():
    save_pictures(Path("photos"), ["train/cat/1.png", "train/dog/2.png", "test/3.png"])
    save_pictures(Path("photos"), ["test/copy.png"])
    assert audit().pictures == {("cat", "train"): 1, ("dog", "train"): 1, (None, "test"): 1}


def save_mask(path, size):
    Path("photos", path).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(np.pad(np.full((size, size), 255, np.uint8), (0, 64 - size))).save(Path("photos", path))


@pytest.mark.parametrize(
    "mask",
    [
        "{y}/{n}.png",
        "{y}/{n}_mask.png",
        "{y}/mask_{n}.bmp",
        "{y}/masks/{n}.png",
        "{y}/{n}_cp_masks.png",
        "{y}/{n}.jpg.png",
        "ground_truth/{y}/{n}.png",
    ],
)
def test_masks_are_left_out(mask):
    images = {f"{y}/{y}{number}.jpg": y for y in ("deer", "fox") for number in range(2)}
    save_pictures(Path("photos"), images)
    for path in images:
        Image.open(Path("photos", path)).resize((48, 48)).save(Path("photos", path), "PNG")
    for number, (path, label) in enumerate(images.items()):
        save_mask(mask.format(y=label, n=Path(path).stem), 8 * number)
    survey = audit()
    assert labels_of(survey) == images and survey.files.total() == 4 and "masks of other images" in audit_text(survey)


def test_photographs_of_masks_and_drawings_are_no_masks():
    for seed, path in enumerate(["mask/1.png", "bare/1.png", "bare/2.png", "bare/2_mask.png", "bare/2.bmp"]):
        (file := Path("photos", path)).parent.mkdir(parents=True, exist_ok=True)
        product = Image.new("RGB", (64, 64), "white")
        product.paste(picture(seed, (16, 16) if "mask" in path else (64, 64)))
        product.save(file)
    save_mask("drawn/3.png", 8), save_mask("drawn/3.bmp", 16), save_mask("drawn/1.png", 24)
    assert audit().classes == {"bare": 4, "drawn": 3, "mask": 1}


def test_a_table_about_the_folder_next_door_is_a_question():
    in_cameras("A", "B")
    Path("labels.csv").write_text("File,RelativePath,Species\n1.jpg,A/card,deer\n2.jpg,A/card,fox")
    Path("photos/A/card/labels.csv").write_text("file,label\n1.jpg,deer\n2.jpg,fox")
    for table, root in [("labels.csv", "photos/B"), ("photos/A/card/labels.csv", "photos/B/card")]:
        assert "`folder_column`" in audit(tables=[table], root=root).blockers[0].reason


def test_an_empty_relative_path_is_the_folder_on_top():
    save_pictures(Path("photos"), ["1.jpg", "sub/1.jpg", "sub/2.jpg"])
    Path("labels.csv").write_text("File,RelativePath,Species\n1.jpg,,deer\n1.jpg,sub,fox\n2.jpg,,owl")
    assert labels_of(audit(tables=["labels.csv"])) == {"1.jpg": "deer", "sub/1.jpg": "fox"}
