"""A contest on real networks: which images judge its candidates and its winner."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from actune.classifier.fit import fit
from actune.classifier.settings import OnBackbones
from actune.data.catalogue import Catalogue
from actune.data.imageset import open_splits
from actune.workflow.scaffold.for_images import params_for
from actune.workflow.scaffold.own_images import folder_settings

from backbones import CPU, features_of
from helpers import build, edit_params
from samples import CLASSES, fashion, tiny_network, write_photos

DATA = fashion(1400)
CATALOGUE = Catalogue.of(
    DATA.images, DATA.labels, DATA.classes, splits=np.repeat(["train", "val", "test"], [400, 400, 600])
)


@pytest.fixture(scope="module")
def blind():
    """Features that tell next to nothing."""
    backbone = tiny_network().backbone.eval()
    backbone.choose_parts()
    noise = np.random.default_rng(0).integers(256, size=DATA.images.shape, dtype=np.uint8)
    return features_of(replace(CATALOGUE, images=noise), backbone)


def test_candidates_are_judged_on_a_fair_sample(blind):
    frozen = fit(replace(CATALOGUE, picked=np.arange(1400) % 2 > 0), blind, OnBackbones(), CPU, role="challenger")
    assert sorted(frozen.compared.rows) == list(range(0, 800, 2))


@pytest.mark.parametrize("picked_every", [2, 1])
def test_the_winners_estimate_leaves_out_picked_images(tmp_path, monkeypatch, picked_every):
    monkeypatch.chdir(tmp_path)
    write_photos(tmp_path, count=80, labelled=60)
    Path("params.yaml").write_text(params_for(folder_settings(Path("photos"), [Path("labels.csv")], None), "smoke")[0])
    edit_params(tmp_path, {"methods": ["random"], "finetune.objectives": []})
    build("prepare/images")  # which holds images out before anyone knows that a model picked them
    Path("labels.csv").unlink()
    edit_params(tmp_path, {"folders.images.labels": []})
    rows = [
        f"'@{n} $(x) <i>.jpg,{CLASSES[n % 3][1:]},{'chance' if n % picked_every else 'model'},,1" for n in range(60)
    ]
    Path("data/labels").mkdir(parents=True)
    Path("data/labels/images.csv").write_text("\n".join(["path,label,picked by,checked,format", *rows]))

    estimate = json.loads((build("select/images") / "model.json").read_text())["estimate"]
    test = open_splits(Path("data/prepared/images"))["test"]
    assert test.picked.any() and (estimate["images"] if estimate else 0) == np.count_nonzero(~test.picked)
    assert (estimate is None) == (picked_every == 1) and (build() / "report.html").exists()
