"""The stages `features` and `adapt`, on tiny backbones."""

import csv
import re
import shutil
from pathlib import Path

import onnxruntime
import pandas as pd
import pytest

import actune
from actune.classifier.fitter import NO_NAMES, PROBE, VARIANTS
from actune.data.features import open_stores
from actune.data.folders import pictures
from actune.errors import ActuneError
from actune.serving.outputs import write_outputs
from actune.workflow.results.workspace import Workspace
from actune.workflow.scaffold.for_images import create_for_images, params_for
from actune.workflow.scaffold.own_images import folder_settings

from backbones import save_timm_file, save_transformer
from helpers import (
    DVC,
    SNAKEMAKE,
    Fork,
    build,
    command,
    edit_params,
    mlflow,
    recomputed,
    run_ids,
    stale,
    started,
    wait_until,
)
from samples import CLASSES, picture, write_photos

MODEL, FEATURES = Path("results/images/model"), Path("data/features/images")


@pytest.fixture
def workspace(tmp_path, monkeypatch):
    def make(labelled=21):
        write_photos(tmp_path, labelled=labelled)
        folder = folder_settings(tmp_path / "photos", [tmp_path / "labels.csv"] if labelled else [], None)
        create_for_images(tmp_path / "work", folder, None, [str(save_transformer(tmp_path / "tiny"))], None)
        monkeypatch.chdir(tmp_path / "work")
        edit_params(Path(), {"runtime.threads": 1})
        return tmp_path / "work"

    return make


def passes():
    return list(map(int, re.findall(r"(\d+) passes", Path("logs/images/features/images.log").read_text())))


def accuracy_on_fresh_photos(model):
    Path("fresh").mkdir()
    for number in range(30):
        picture(100 + number, (70, 90), tint=number % 3).save(f"fresh/{number:02}.png")
    write_outputs(model, [Path("fresh")], Path("fresh.csv"), classify=True)
    return (pd.read_csv("fresh.csv", dtype=str)["label"].str.lstrip("'") == CLASSES * 10).mean()


def test_both_engines_run_it_with_two_backbones_two_tables_and_a_student(tmp_path):
    write_photos(tmp_path, labelled=30)
    (tmp_path / "more.csv").write_text("path,label\n@32 $(x) <i>.jpg,007\n")
    save_transformer(tmp_path / "tiny")
    save_timm_file(tmp_path)
    options = "--labels labels.csv --labels more.csv --backbone tiny --backbone test_resnet.safetensors"
    assert "11  007" in command(tmp_path, "actune", "init", "work", "--images", "photos", *options.split())
    root = tmp_path / "work"
    command(root, *DVC)
    before = run_ids(root)
    assert "starting" not in command(root, *SNAKEMAKE)
    metrics = mlflow(root).get_run(before["adapt/images"]).data.metrics
    assert mlflow(root).get_run(before["features/images"]).data.metrics and any("no_act" in name for name in metrics)

    edit_params(root, {"adapt.images.student": {"name": "../test_resnet.safetensors", "size": 16, "epochs": 1}})
    printed = command(root, *SNAKEMAKE)
    assert "Teacher and student" in printed and not {"features/images", "adapt/images"} & recomputed(root, before)
    rows = pd.read_csv(root / "results/images/tables/results.csv")
    assert set(rows["protocol"]) >= {*VARIANTS, PROBE} - {NO_NAMES}
    before = run_ids(root)
    command(root, *DVC)
    assert not recomputed(root, before)
    assert len(actune.load(root / MODEL).others) == 1

    save_transformer(tmp_path / "tiny", dropout=0.1)
    assert set(stale(command(root, "actune", "status"))) == {"features/images"}


def test_a_file_is_audited_once_and_an_image_is_encoded_once(workspace, monkeypatch):
    decoded, decode = [], pictures.decode
    monkeypatch.setattr(pictures, "decode", lambda file, how: decoded.append(file) or decode(file, how))
    root = workspace()
    build("adapt/images")
    assert len(decoded) == 45 and passes() == [45 * 4]

    with (root.parent / "labels.csv").open("a", newline="") as stream:
        csv.writer(stream).writerows((f"@{n} $(x) <i>.jpg", CLASSES[n % 3]) for n in range(21, 40))
    before = run_ids(root)
    build("adapt/images")
    assert "adapt/images" in recomputed(root, before) and len(decoded) == 45 and sum(passes()) == 45 * 4

    picture(999).save(root.parent / "photos/new.png")
    build("adapt/images")
    assert len(decoded) == 46 and passes()[-1] == 4

    shutil.rmtree(".actune/cache")  # as after `dvc pull`
    picture(1000).save(root.parent / "photos/newer.png")
    build("adapt/images")
    assert passes()[-1] == 4

    shard = min(FEATURES.glob("*/clean/" + "?" * 16 + ".npy"), key=lambda file: file.stat().st_size)
    whole = shard.read_bytes()
    shard.chmod(0o644)
    shard.write_bytes(whole[:-2] + b"no")
    build("adapt/images")
    assert passes()[-1] == 1 and shard.read_bytes() == whole

    branches = Path("results/images/adapt/images/branches.safetensors")
    whole = branches.read_bytes()
    branches.chmod(0o644)
    branches.write_bytes(whole[:-2] + b"no")
    assert (build("adapt/images") / branches.name).read_bytes() == whole


def test_a_result_from_another_machine_brings_its_precision(workspace, monkeypatch):
    root = workspace()
    for is_fast, place in [(False, "local"), (True, "theirs")]:
        monkeypatch.setattr("actune.devices.has_fast_bfloat16", lambda is_fast=is_fast: is_fast)
        shutil.rmtree(FEATURES, ignore_errors=True)
        build("features/images")
        shutil.move(".actune/cache/features", place)
    shutil.move("local", ".actune/cache/features")
    picture(999).save(root.parent / "photos/new.png")
    [store] = open_stores(build("features/images"))
    assert store.precision == "bfloat16" and passes()[-1] == 4


def test_a_new_label_changes_the_catalogue_and_the_head_and_copies_no_weights(workspace, monkeypatch):
    def large_files():
        names = ("backbone*.safetensors", "branches.safetensors", "novelty.safetensors", "*.npy")
        files = (path for name in names for path in Path().rglob(name))
        return {path.stat().st_ino for path in files}

    edit_params(root := workspace(), {"adapt.images.features.looks": []})  # a newly chosen look needs a new embedding
    build()
    before, table = large_files(), pd.read_parquet("data/prepared/images/catalogue.parquet")
    assert set(table["split"]) == {"train"} and table["labels"].notna().sum() == 21 and table["width"].min() > 0
    assert not [*Path("data/prepared").rglob("*.npy"), *Path("data/splits").glob("*")]

    with (root.parent / "labels.csv").open("a", newline="") as stream:
        csv.writer(stream).writerows([("@30 $(x) <i>.jpg", CLASSES[0]), ("@31 $(x) <i>.jpg", "new")])
    for costly in ("torch.onnx.export", "actune.classifier.fitter.principal_components"):
        monkeypatch.setattr(costly, None)
    build()
    assert pd.read_parquet("data/prepared/images/catalogue.parquet")["labels"].notna().sum() == 23
    assert large_files() == before and passes()[-1] == 0
    assert onnxruntime.InferenceSession(MODEL / "model.onnx").get_outputs()[0].shape == ["batch", 4]
    assert {path.name for path in MODEL.glob("*.safetensors")} == {"model.safetensors"}
    logged = [actune.load(file.parent) for file in Path("mlruns").rglob("MLmodel")]
    assert sorted(len(model.classes) for model in logged) == [3, 4]


def test_an_accepted_edit_encodes_nothing_again(workspace):
    fork = Fork(root := workspace())
    fork.run("run", "features/images")
    fork.append("classifier/encode.py", "HARMLESS = 1")
    assert "features/images: accepted" in fork.run("accept")
    picture(999).save(root.parent / "photos/new.png")
    assert "; 4 passes" in fork.run("run", "features/images")


def test_snakemake_encodes_a_job_for_each_shard_and_a_killed_run_keeps_them(workspace):
    edit_params(root := workspace(), {"runtime.shard_images": 15, "runtime.threads": None})
    edit_params(root, {"adapt.images.features.looks": []})  # whose trial would encode so small a sample at once
    assert "-of-" not in command(root, *SNAKEMAKE, "--forceall", "--dry-run", "--quiet", "host")
    with started(root, *SNAKEMAKE) as run:
        wait_until(lambda: "passes through" in run.printed(), run)
    [first] = passes()
    printed = command(root, *SNAKEMAKE, "--until", "features")
    assert set(re.findall(r"features/images (\S+)\] 45 images", printed)) == {"1-of-3", "2-of-3", "3-of-3"}
    assert 0 < first < 45 * 4 == sum(passes()) and passes()[-1] == 0
    assert len(list(FEATURES.glob("*/clean/*.keys.npy"))) == 3

    picture(999).save(root.parent / "photos/new.png")
    assert "-of-" not in command(root, *SNAKEMAKE, "--dry-run", "--quiet", "host")


@pytest.mark.parametrize("labels_a_class", [1, 2])
def test_very_few_labels_give_a_good_model(workspace, labels_a_class):
    workspace(labelled=3 * labels_a_class)
    edit_params(Path(), {"adapt.images.backbones": [str(save_timm_file(Path("..")))]})
    assert "a classifier on pretrained networks" in (build() / "report.html").read_text()
    assert accuracy_on_fresh_photos(MODEL) > 0.9


def test_without_labels_acts_embedding_is_exported(workspace):
    workspace(labelled=0)
    assert len(pd.read_csv(build() / "label_next.csv")) and not actune.load(MODEL).classes
    assert onnxruntime.InferenceSession(MODEL / "model.onnx").get_outputs()[0].name == "features"


def test_a_public_dataset_learns_from_another_and_gets_rows_for_few_labels(configure, tmp_path):
    write_photos(tmp_path)
    tiny = {"backbones": [str(save_transformer(tmp_path / "tiny"))]}
    start = {"methods": [], "datasets": ["fashion-mini", "own"], "folders.own.images": "photos", "overrides": []}
    start |= {"tables": {}, "adapt": {"own": tiny, "fashion-mini": tiny | {"shots": [2], "draws": 3}}}
    scores = {}
    for source in ("fashion-mini", "own"):
        configure(start)
        edit_params(tmp_path, {"adapt.fashion-mini.source": source})
        rows = pd.read_csv(build() / "results.csv").query("dataset == 'fashion-mini' and metric == 'top1'")
        assert set(rows["source"]) == {source} and len(rows) == 4 * len({*VARIANTS, PROBE} - {NO_NAMES})
        scores[source] = rows.groupby("protocol")["value"].mean()
    assert scores["own"][PROBE] == scores["fashion-mini"][PROBE] and not scores["own"].equals(scores["fashion-mini"])
    assert "fashion-mini, 2 a class" in Path("results/smoke/tables/adapted.md").read_text()


def test_the_input_size_follows_the_images_and_never_their_number(tmp_path):
    backbones = [str(save_transformer(tmp_path / "tiny"))]
    for count in (3, 300):
        (folder := tmp_path / str(count)).mkdir()
        for number in range(count):
            picture(number, (300, 100)).save(folder / f"{number}.jpg")
        assert "image_size: 224" in params_for(folder_settings(folder, [], None), None, backbones)[0]


@pytest.mark.parametrize(
    ("adapt", "cause"),
    [
        ({"fashion-mnis": {}}, "fashion-mini"),
        ({"fashion-mini": {"backbones": []}}, "should start with a backbone"),
        ({"fashion-mini": {"backbones": ["./missing"]}}, "does not exist"),
        ({"fashion-mini": {"source": "cifar10"}}, "source"),
    ],
)
def test_impossible_settings_are_refused_before_any_work(configure, adapt, cause):
    configure({"adapt": adapt})
    with pytest.raises(ActuneError, match=cause):
        Workspace()
