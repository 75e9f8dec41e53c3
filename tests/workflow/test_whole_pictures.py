"""Training on pictures at their own size, which stay in their files."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

from actune.data.catalogue import open_catalogue
from actune.data.imageset import open_images, open_splits
from actune.data.settings import FolderSettings, ViewSettings
from actune.data.views.feeds import FreshViews
from actune.data.whole_pictures import WholePictures
from actune.errors import ActuneError
from actune.workflow.results.workspace import Workspace
from actune.workflow.scaffold.for_images import params_for

import miniatures
from helpers import REPOSITORY, build, edit_params
from samples import picture

CPU = torch.device("cpu")
PLAIN = ViewSettings(size=32, jitter=0.0, greyscale=0.0)


def whole(pictures, side=32):
    return WholePictures(pictures.__getitem__, range(len(pictures)), side)


@pytest.mark.parametrize("recipe", [PLAIN, ViewSettings(size=16, blur=0.5, solarise=0.0, interpolation="bicubic")])
def test_square_pictures_give_the_views_of_their_array(recipe):
    pictures, rows = [picture(seed, (40, 40)) for seed in range(12)], np.arange(12)
    ours, theirs = (FreshViews(each, recipe, 3, 0, CPU)(rows, 1) for each in (whole(pictures), np.stack(pictures)))
    assert (ours - theirs).abs().mean() < 0.004


def test_a_circle_in_a_wide_picture_stays_round():
    rows, columns = np.mgrid[:60, :240]
    dots = Image.fromarray((np.hypot(rows % 20 - 9.5, columns % 20 - 9.5) < 6).astype(np.uint8) * 255).convert("RGB")
    square = PLAIN.model_copy(update={"crop_ratio": [1.0, 1.0], "crop_area": [0.1, 0.2]})

    def stretch(images):
        views = FreshViews(images, square, 20, 0, CPU)(np.array([0]), 0)
        return float(views.diff(dim=-1).abs().mean() / views.diff(dim=-2).abs().mean())

    assert stretch(whole([dots])) == pytest.approx(1, abs=0.1) and stretch(whole([dots], 240)[np.array([0])]) > 2


def test_a_view_depends_on_neither_the_batch_nor_the_workers():
    feed = FreshViews(whole([picture(seed, (30 + seed, 50)) for seed in range(9)]), ViewSettings(blur=0.5), 2, 0, CPU)
    alone = feed(np.array([7]), 3)
    torch.set_num_threads(3)
    try:
        together = feed(np.arange(9), 3)
    finally:
        torch.set_num_threads(1)
    torch.testing.assert_close(together[:, 7:8], alone)
    assert not torch.allclose(feed(np.array([7]), 4), alone)
    with pytest.raises(ActuneError, match="colour_first"):
        FreshViews(feed.images, ViewSettings(colour_first=True), 2, 0, CPU)


def test_a_public_dataset_keeps_its_files_and_has_the_same_squares(configure, server):
    plan = {"datasets": ["aircraft"], "download": miniatures.publish(server, "aircraft"), "data": {"image_size": 16}}
    configure(plan)
    squares = np.array(open_images(folder := build("prepare/aircraft"), "train"))
    keys = open_catalogue(folder).keys
    configure(plan | {"data.keep_shape": True})
    splits = open_splits(build("prepare/aircraft"))
    assert not list(folder.glob("*-images.npy")) and (splits["train"].images[np.arange(12)] == squares).all()
    assert splits["train"].images.decode(0).size == (60, 48) and (open_catalogue(folder).keys == keys).all()


def test_the_first_stored_pack_opens(tmp_path):
    shutil.unpack_archive(REPOSITORY / "tests/fixtures/whole-pictures.tar.xz", tmp_path)
    train = open_splits(tmp_path / "aircraft")["train"]
    assert train.labels.tolist() == miniatures.LABELS and train.images.shape == (12, 16, 16, 3)
    assert np.abs(np.asarray(train.images.decode(1), int) - miniatures.pixels(1, 1, 48, 60)).mean() < 8


def test_the_preset_for_imagenet_trains_from_the_files_and_a_new_name_trains_nothing(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for number in range(48):
        (folder := Path("photos", "val" if number < 8 else "train", f"n0{number % 2}")).mkdir(
            parents=True, exist_ok=True
        )
        picture(number, (40 + number, 30), number % 2).save(folder / f"{number}.JPEG", "JPEG")
    Path("params.yaml").write_text(params_for(FolderSettings(images=str(tmp_path / "photos")), "imagenet100")[0])
    small = {"encoder": {"architecture": "small", "width": 4}, "epochs": 1, "batch_size": 20, "hidden_dim": 16}
    changes = {"seeds": [0], "data.image_size": 24, "pretrain": small, "evaluate.linear_epochs": 2}
    changes |= {"recipes": {"act": {"dim": 4, "loss": {"slice_size": 20}}, "dino": {"prototypes": 16}}}
    edit_params(
        tmp_path, changes | {"finetune": {"objectives": ["ubgean"], "epochs": 1}, "runtime.only": {"seeds": [0]}}
    )
    scores = pd.read_csv(build() / "results.csv").query("metric == 'val_top1'")
    assert len(scores) == 3 * 4 and not list(Path("data").rglob("*-images.npy"))

    Path("photos/train/n00/8.JPEG").rename("photos/train/n00/renamed.JPEG")
    build("prepare/imagenet100")
    assert [name for name, stale in Workspace().status().items() if stale] == ["tables"]
    picture(99, (48, 30)).save("photos/train/n00/renamed.JPEG", "JPEG")
    build("prepare/imagenet100")
    assert "inputs changed" in Workspace().status()["pretrain/imagenet100-act-s0"]


def test_the_preset_for_stl10_pretrains_on_the_unlabelled_images_too(configure, server):
    small = {"encoder": {"architecture": "small", "width": 4}, "epochs": 1, "hidden_dim": 16}
    changes = {"download": miniatures.publish(server, "stl10"), "seeds": [0], "methods": ["dino"], "pretrain": small}
    configure(changes | {"data.image_size": 24, "recipes.dino": {"prototypes": 16}, "evaluate.shots": []}, "stl10")
    scores = pd.read_csv(build() / "results.csv").set_index("metric")["value"]
    assert (scores["train_images"], scores["labelled_train_images"], len(scores["top1"])) == (16, 12, 2)
