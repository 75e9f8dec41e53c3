"""What earlier versions stored must open. Never remake a fixture: add one, with scripts/make_fixture.py."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

import actune
from actune.data.cache import open_cache
from actune.data.imageset import open_split
from actune.errors import ActuneError
from actune.serving.outputs import write_outputs
from actune.workflow.workspace import Workspace

from helpers import REPOSITORY, build, recomputed, run_ids

MODEL = Path("results/fixture/model")


@pytest.fixture(params=sorted((REPOSITORY / "tests/fixtures").glob("*.tar.xz")), ids=lambda path: path.name)
def stored(request, tmp_path, monkeypatch):
    shutil.unpack_archive(request.param, tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_a_stored_workspace_gives_its_tables_without_recomputing(stored):
    before = run_ids(stored)
    Workspace().accept_code()
    assert set(pd.read_csv(build() / "results.csv")["protocol"]) >= {"linear", "finetune", "select"}
    assert recomputed(stored, before) == {"tables"}


def test_a_stored_model_predicts_as_it_did(stored):
    write_outputs(MODEL, [Path("photos")], Path("now.csv"), classify=True)
    pd.testing.assert_frame_equal(pd.read_csv("now.csv"), pd.read_csv("predictions.csv"), atol=1e-3)


@pytest.mark.parametrize(
    ("file", "opening"),
    [
        ("results/fixture/model/model.json", actune.load),
        ("data/pairs/tints-s0/cache.json", open_cache),
        ("data/prepared/tints/dataset.json", lambda folder: open_split(folder, "train")),
        ("data/prepared/tints/manifest.json", lambda _: build()),
    ],
)
def test_a_newer_format_is_refused_by_its_version(stored, file, opening):
    (stored / file).write_text(json.dumps({"format": 99}))
    with pytest.raises(ActuneError, match="format version 99"):
        opening((stored / file).parent)
    assert json.loads((stored / file).read_text()) == {"format": 99}
