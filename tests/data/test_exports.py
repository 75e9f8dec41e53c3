"""Label tables as labelling tools export them, and tables that are long, sparse or doubtful."""

import csv
import io
import json
import subprocess
import sys

import numpy as np
import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from actune.classifier.findings import Suggestions
from actune.data.catalogue import Catalogue
from actune.data.folders.tables.labels import MOST_ROWS_NAMED, read_labels
from actune.data.folders.twins import doubtful_classes
from actune.data.settings import FolderSettings
from actune.errors import ActuneError
from actune.report.worklists import write_label_next

IMAGES = ["a.jpg", "deep/my b.png", "c.jpg", "0.jpg"]
RIGHT = {"a.jpg": "sea lion", "deep/my b.png": "label", "c.jpg": "sea lion"}


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("exports") / "table"

    def read_content(content, images=IMAGES, **settings):
        content = content if isinstance(content, str | bytes) else json.dumps(content, indent=1)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_labels(path, images, FolderSettings(images="photos", **settings))

    return read_content


def task(image, *annotations, **others):
    def annotation(choices):
        return {"result": [{"from_name": "animal", "value": {"choices": choices}}], "was_cancelled": choices == ["no"]}

    return {"id": 0, "data": {"image": image}, "annotations": list(map(annotation, annotations)), **others}


EXPORTS = {
    "roboflow": "filename, Unlabeled, label, sea lion\na, 0, 0, 1\nmy b.png, 0, 1, 0\nc.jpg, 0, 0, 1\n0.jpg, 1, 0, 0",
    "isic": "image,sea lion,label,UNK\na,1.0,0.0,0.0\nmy b,0.0,1.0,0.0\nc,1.0,0.0,0.0",
    "with notes": "image_id;age;is_new;sea lion;label\na;3;1;True;False\nmy b;4;1;False;True\nc;3;0;True;False",
    "label studio csv": (
        "annotation_id,annotator,created_at,id,image,lead_time,animal\n"
        "1,1,2026-01-01,0,/data/upload/7/0badf00d-a.jpg,3.5,sea lion\n"
        "2,1,2026-01-02,1,/data/upload/7/12345678-my_b.png,2.5,label\n"
        '3,2,2026-01-02,2,/data/local-files/?d=photos/c.jpg,2.5,"{""choices"": [""sea lion""]}"\n'
    ),
    "label studio json": [
        task("/data/upload/7/0badf00d-a.jpg", ["sea lion"], ["sea lion"]),
        task("/data/local-files/?d=photos/deep/my%20b.png", ["no"], ["label"]),
        task("s3://bucket/photos/c.jpg?signature=x/y", ["sea lion"]),
        task("0.jpg", predictions=task("", ["label"])["annotations"]),
    ],
    "json-min": [{"id": 0, "image": name, "annotator": 1, "choice": label} for name, label in RIGHT.items()],
    "json lines": "".join(json.dumps({"file_name": name, "labels": [label]}) + "\r\n" for name, label in RIGHT.items()),
    "json object": RIGHT,
    "with paths": "filename,path,label\na.jpg,a.jpg,sea lion\nmy b.png,deep/my b.png,label\nc.jpg,c.jpg,sea lion",
    "label studio, with imported labels": [
        task("a.jpg", ["sea lion"]) | {"data": {"image": "a.jpg", "label": "label"}},
        task("my b.png", ["label"]) | {"data": {"image": "my b.png", "label": "sea lion"}},
        task("c.jpg") | {"data": {"image": "c.jpg", "label": "sea lion"}},
    ],
    "label studio csv, with imported labels": (
        "annotation_id,choice,image,label\n1,sea lion,a.jpg,label\n2,label,my b.png,sea lion\n3,sea lion,c.jpg,label"
    ),
    "fiftyone": {"classes": ["label", "sea lion"], "labels": {"a": 1, "deep/my b": 0, "c": 1, "0": None}},
    "fiftyone without classes": {
        "classes": None,
        "labels": {"a": "sea lion", "my b": {"label": "label", "confidence": 0.5}, "c": ["sea lion"]},
    },
    "cvat": (
        '<?xml version="1.0" encoding="utf-8"?><annotations><meta><label><name>x</name></label></meta>'
        + "".join(f'<image name="{name}" subset="default"><tag label="{y}"/></image>' for name, y in RIGHT.items())
        + '<image name="0.jpg"><box label="x"/></image></annotations>'
    ),
    "via": 'file,label\na,"{""k"": ""sea lion""}"\nmy b,"{""k"": {""label"": true}}"\nc,"{""k"": ""sea lion""}"\n0,{}',
    "list with splits": "a.jpg sea lion train\nmy b.png label test\nc.jpg sea lion train",
    "list": "a.jpg sea lion\ndeep/my b.png   label\n\nc sea lion\n",
    "list with a header": "path label\na.jpg sea lion\nmy b.png label\nc.jpg sea lion",
    "list, label first": 'sea lion a.jpg\nlabel "my b.png"\nsea lion c.jpg',
    "columns apart by spaces": 'file label split\na "sea lion" train\n"my b" label train\nc "sea lion" train',
    "lists from pandas": "file,tags\na,['sea lion']\nmy b,['label']\nc,['sea lion']\n0,[]",
}


@pytest.mark.parametrize("export", EXPORTS)
def test_what_labelling_tools_export(read, export):
    table = read(EXPORTS[export])
    assert (table.labels, table.without_file, table.ambiguous) == (RIGHT, [], [])


def test_annotations_that_disagree_are_not_several_classes(read):
    table = read([task("a.jpg", ["cat"], ["dog"]), task("c.jpg", ["dog"], ["dog"])])
    [(name, reason)] = table.ambiguous
    assert name == "a.jpg" and "annotations disagree (cat, dog)" in reason and table.labels == {"c.jpg": "dog"}


def test_a_one_hot_cell_that_is_neither_0_nor_1_is_named(read):
    table = read("file,label,logo\na,#N/A,0\n" + "c,1.0e+00,0\n0,0,1\n" * 5)
    assert table.labels == {"c.jpg": "label", "0.jpg": "logo"}
    assert table.ambiguous == [("a", "table, row 2: the column 'label' holds '#N/A', not 0 or 1")]


def test_what_only_looks_like_one_hot_or_several_classes(read):
    assert read('file,label\na,"tench, Tinca tinca"\nc,tench').labels["a.jpg"] == "tench, Tinca tinca"
    assert read("file,sick\na,1\nc,0").labels == {"a.jpg": "1", "c.jpg": "0"}
    assert read("file,label,blurred,dark\na,cat,1,0\nc,dog,0,1").labels == {"a.jpg": "cat", "c.jpg": "dog"}
    assert read('{"file": "a.jpg", "label": 1.0}\n{"file": "c", "label": 1}').labels == {"a.jpg": "1.0", "c.jpg": "1"}


@pytest.mark.parametrize(
    "content",
    [
        "file,animal,tags\na,cat,day\nc,cat,night\n0,dog,day",
        "file,target,blurred\na,1,1\nc,0,0\n0,1,0",
        "a.jpg 3 1\nc.jpg 2 1",
        "a.jpg  0.0   mono\nc.jpg  1.0   poly",
        "a.jpg 0.5 mono\nc.jpg 1.0 poly",
        "a.jpg cat 0\nc.jpg dog 1",
        "a.jpg cat 0.93\nc.jpg dog 0.71",
        "annotation_id,animal,image,label\n1,cat,a.jpg,dog\n2,dog,c.jpg,dog\n3,cat,0.jpg,cat",
    ],
)
def test_two_plausible_columns_are_a_question(read, content):
    with pytest.raises(ActuneError, match="`label_column`"):
        read(content)


def test_a_label_may_be_the_rest_of_its_line(read):
    assert read("a.jpg 7 Up\nc.jpg 5 Alive", label_column="rest").labels == {"a.jpg": "7 Up", "c.jpg": "5 Alive"}


def test_the_columns_that_were_taken_are_named(read):
    table = read("species,photo,habitat\ncat,a,house\ncat,c,barn\ndog,0,barn")
    assert table.columns == "names from the column 'photo', labels from the column 'species'"
    assert "if you meant 'habitat'" in table.doubts[0]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('{"file": "a.jpg", "label": "cat"}\n{"file": "c.jpg", "lab', "line 2: it is not valid JSON"),
        ('[{"file": "a.jpg", "label": "cat"},', "cut short"),
        ("\n", "it is empty"),
        ('{"file": "a.jpg", "label": "cat"}\n7', "line 2: this is no record"),
        ({"images": [{"file_name": "a.jpg"}], "annotations": []}, "not read: it is COCO"),
        ({"version": "5", "shapes": [], "imagePath": "a.jpg"}, "not read: it is LabelMe"),
        (
            {"labels": {"a": [{"label": "cat", "bounding_box": [0, 0, 1, 1]}]}},
            "not read: it is FiftyOne's export for d",
        ),
        ({"frames": {"1": {"tags": ["cat"]}}}, "not read: it is JSON without a record for each image"),
        ("<annotation><filename>a.jpg</filename></annotation>", "not read: it is XML other than"),
        ('<annotations><image name="a.jpg"><box label="cat"/></image></annotations>', "shapes are not read"),
        ([{"file": "elsewhere.jpg", "label": "cat"}], "Check the folder"),
    ],
)
def test_a_file_that_is_no_table_names_the_cause(read, content, cause):
    with pytest.raises(ActuneError, match=cause):
        read(content)


def test_labels_are_found_wherever_they_stand_in_a_long_table(read):
    missing = [f"{number},gone{number}.jpg,cat\n" for number in range(30_000)]
    table = read("".join(["id,photo,kind\n", *missing, "x,a.jpg,dog\n", ",,\n" * 30_000]))
    assert table.labels == {"a.jpg": "dog"} and len(table.without_file) == MOST_ROWS_NAMED
    assert table.doubts == ["29,000 further labels have no file"]

    images = [f"{number}.jpg" for number in range(8000)]
    assert read("file,kind\n" + ",\n".join(images) + ",owl", images).labels == {"7999.jpg": "owl"}


def test_a_formatted_cell_in_a_workbooks_last_row(read):
    book, stream = openpyxl.Workbook(), io.BytesIO()
    for row in [("file", "label"), *RIGHT.items()]:
        book.active.append(row)
    book.active["C1048576"].number_format = "0.00"
    book.save(stream)
    assert read(stream.getvalue()).labels == RIGHT


@pytest.mark.parametrize(
    "line", ["some/long/path/to/{0}.jpg,class {0},{0}\n", '{{"file": "{0}.jpg", "label": "x{0}"}}\n']
)
def test_memory_stays_within_a_few_times_the_tables_size(tmp_path, line):
    header = "" if line.startswith("{") else "file,label,id\n"
    (table := tmp_path / "table").write_text(header + "".join(map(line.format, range(100_000))))
    script = f"""
import pathlib, re
from actune.data.folders.tables.labels import read_labels, FolderSettings
def peak(): return 1024 * int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
before = peak()
assert read_labels(pathlib.Path({str(table)!r}), ["99999.jpg"], FolderSettings(images=".")).labels
print(peak() - before)
"""
    assert int(subprocess.check_output([sys.executable, "-c", script])) < 4 * table.stat().st_size


NAME = st.lists(st.sampled_from("aA1 .,;|%20'\"=@-\\\n\r\té\xa0\u200b\udce9"), max_size=4).map("".join)


@given(
    st.lists(st.tuples(st.sampled_from(["", "file:", " x/", "x/"]), NAME, st.sampled_from([".jpg", "x"])), min_size=1)
)
def test_every_name_in_label_next_is_read_back(read, tmp_path_factory, parts):
    names, file = sorted({"".join(each) for each in parts}), tmp_path_factory.getbasetemp() / "label_next.csv"
    rows, none = np.arange(len(names)), np.zeros(len(names), int)
    catalogue = Catalogue.of(np.zeros((len(names), 1, 1, 3), np.uint8), none, ["guess"], paths=names)
    write_label_next(file, Suggestions(rows, none > 0, none), catalogue)
    header, *rows = csv.reader(io.StringIO(file.read_text("utf-8-sig"), newline=""))
    text = io.StringIO()
    csv.writer(text).writerows([header, *([name, f"class{n}", guess] for n, (name, _, guess) in enumerate(rows))])
    assert read(text.getvalue(), names).labels == {name: f"class{n}" for n, name in enumerate(names)}


@pytest.mark.parametrize(
    ("slip", "meant"),
    [
        ("plastc", "plastic"),
        ("dgo", "dog"),
        ("metel", "metal"),
    ],
)
def test_a_likely_twin_is_named_with_a_suggestion(slip, meant):
    [(name, doubt)] = doubtful_classes({slip: 1, meant: 9, "other": 9})
    assert name == slip and f"Did you mean {meant!r}?" in doubt


def test_real_classes_are_not_taken_for_slips():
    real = ["cat", "car", "mouse", "moose", "male", "female", "grade A", "grade B", "type1", "type2", "1", "-1", "10"]
    assert list(doubtful_classes(dict.fromkeys([*real, "class_a", "class_b", "stage I", "stage II"], 5))) == []
