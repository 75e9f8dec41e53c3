import hashlib
import pickle
import re
from pathlib import Path

import pytest

from actune.data.datasets.archives import unpickle_arrays
from actune.errors import ActuneError
from actune.workflow.estimating.downloads import download_lines

import miniatures
from helpers import build


def listed():
    return "\n".join(download_lines())


def test_every_file_of_a_plan_is_listed(configure):
    configure(preset="ubgean-paper")
    printed = listed()
    assert re.search(r"food-101.tar.gz +no +5.0 GB +MD5 85eeb15f\w+ +http://data.vision.ee.ethz.ch/", printed)
    assert re.search(r"resnet50-0676ba61.pth +no +102.5 MB +SHA-256 0676ba61", printed)
    assert "11 of the 11 files are not here, which is over" in printed and not Path("data").exists()
    configure()
    assert listed() == "This plan needs no download."


@pytest.mark.parametrize(("name", "place"), [("cifar10", "data/archives"), ("cifar100", "torchvision")])
def test_torchvisions_archive_gives_the_same_dataset_once_its_checksum_holds(configure, server, name, place):
    plan = {"datasets": [name], "data": {"val_size": 2}}
    configure(plan | {"download": miniatures.publish(server, name)})
    expected = {file.name: file.read_bytes() for file in build(f"prepare/{name}").glob("*.npy")}
    assert re.search(r"binary.tar.gz +yes", listed())
    next(Path("data/archives").glob("cifar*")).unlink()

    [(file, content)] = miniatures.torchvisions_cifar(name).items()
    Path(place).mkdir(exist_ok=True)
    Path(place, file).write_bytes(content)
    configure(plan | {"download": {"mirror": "torchvision"}})
    assert re.search(rf"{file} +damaged", listed())
    with pytest.raises(ActuneError, match="its MD5 is"):
        build(f"prepare/{name}")

    configure(plan | {"download": {"mirror": "torchvision", "checksums": {file: hashlib.md5(content).hexdigest()}}})
    Path(f"data/downloads/{name}/manifest.json").unlink()
    assert {each.name: each.read_bytes() for each in build(f"prepare/{name}").glob("*.npy")} == expected
    assert Path(f"data/downloads/{name}/{file}").exists()


def test_a_pickle_cannot_run_code():
    with pytest.raises(ActuneError, match=r"asks to run builtins\.print"):
        unpickle_arrays(pickle.dumps(print))
