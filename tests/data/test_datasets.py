import shutil

import numpy as np
import pytest

from actune.data.datasets.archives import read_members
from actune.data.datasets.published import choose_splits, write_dataset
from actune.data.datasets.readers import tiny_imagenet
from actune.data.datasets.registry import DATASETS
from actune.data.imageset import open_split
from actune.data.settings import DataSettings
from actune.errors import ActuneError
from actune.workflow.planning.params import read_params
from actune.workflow.planning.resolve import Cell, section

import miniatures
from helpers import REPOSITORY, build

FIRST_CLASSES = {
    "fashion-mnist": ["T-shirt/top", "Trouser"],
    "cifar10": ["airplane", "automobile"],
    "cifar100": ["apple", "aquarium_fish"],
    "tiny-imagenet": ["n01", "n02"],
    "svhn": ["0", "1"],
    "food101": ["apple_pie", "waffles"],
    "dtd": ["banded", "woven"],
    "pets": ["Abyssinian", "american_bulldog"],
    "stl10": ["airplane", "bird"],
    "aircraft": ["707-320", "Cessna 172"],
}


def test_every_reader_from_download_to_prepared_images(configure, server, subtests):
    names = [name for name, dataset in DATASETS.items() if dataset.files]
    download = miniatures.publish(server, *names)
    configure({"datasets": names, "download": download, "data": {"val_size": 2, "image_size": 16}})
    for name in names:
        with subtests.test(name):
            folder = build(f"prepare/{name}")
            train, val, test = (open_split(folder, split) for split in ("train", "val", "test"))
            counts = len(train.labelled), len(val), len(test)
            assert counts == ((12, 12, 12) if name in ("dtd", "aircraft") else (10, 2, 12))
            assert train.classes[:2] == FIRST_CLASSES[name]
            assert isinstance(train.images, np.memmap) and train.images.dtype == np.uint8
            for split in (train, val, test):
                green = split.images[split.labelled][..., 1].astype(float)
                shades = np.array(miniatures.SHADES)[split.labels[split.labelled]]
                assert green[:, :4].mean((1, 2)) == pytest.approx(shades + 20, abs=8)
                assert green[:, -4:].mean((1, 2)) == pytest.approx(shades, abs=8)  # so no banner is left
            if name != "fashion-mnist":
                assert test.images[..., 0].mean() - test.images[..., 2].mean() == pytest.approx(50, abs=5)


def test_real_tiny_imagenet(real_images, tmp_path):
    shutil.make_archive(tmp_path / "tiny-imagenet-200", "zip", real_images("tiny-imagenet-mini.zip"))
    published = tiny_imagenet(tmp_path)
    write_dataset(published, choose_splits(published.splits, DataSettings()), published.side, tmp_path, threads=2)
    assert open_split(tmp_path, "train").images.shape == (300, 64, 64, 3)
    assert np.bincount(open_split(tmp_path, "test").labels).tolist() == [20] * 5


@pytest.mark.parametrize(
    ("dataset", "official", "classes", "train", "val"),
    [
        ("food101", 75750, 101, 68175, 7575),
        ("svhn", 73257, 10, 65937, 7320),
        ("cifar10", 50000, 10, 45000, 5000),
        ("cifar100", 50000, 100, 45000, 5000),
        ("pets", 3680, 37, 3312, 368),
    ],
)
def test_the_preset_gives_the_counts_of_ubgeans_table_4(dataset, official, classes, train, val):
    settings = section(read_params(REPOSITORY / "pipeline/presets/ubgean-paper.yaml"), "data", Cell(dataset))
    splits = choose_splits({"train": [(i, i % classes) for i in range(official)], "test": []}, settings)
    assert (len(splits["train"]), len(splits["val"])) == (train, val)
    assert not set(splits["train"]) & set(splits["val"])
    assert np.ptp(np.bincount([label for _, label in splits["val"]])) <= 1


def test_archive_members_land_nowhere(tmp_path):
    (tmp_path / "inner").mkdir()
    archive = tmp_path / "inner" / "a.tar.gz"
    archive.write_bytes(miniatures.tar({"../escaped": "x", str(tmp_path / "absolute"): "x", "wanted": "y"}))
    assert read_members(archive, "wanted") == [b"y"]
    assert set(tmp_path.rglob("*")) == {archive.parent, archive}
    with pytest.raises(ActuneError, match="lacks other"):
        read_members(archive, "other")


def test_the_embedded_sample_is_stratified(configure):
    configure({"data": {}})
    folder = build("prepare/fashion-mini")
    assert np.bincount(open_split(folder, "train").labels).tolist() == [600] * 10
    assert np.bincount(open_split(folder, "test").labels).tolist() == [200] * 10
