"""What earlier releases stored must open, and stay current. Never remake a fixture: add one, with the scripts."""

import json
import re
import shutil
from collections import Counter
from contextlib import chdir
from pathlib import Path

import pandas as pd
import pytest

import actune
from actune.data.catalogue import open_catalogue
from actune.data.folders.survey import survey_folder
from actune.data.imageset import open_split
from actune.data.settings import FolderSettings
from actune.data.views.cache import open_cache
from actune.errors import ActuneError
from actune.serving.outputs import write_outputs
from actune.workflow.results.comparing import differences
from actune.workflow.results.workspace import Workspace

from helpers import DVC, PRETRAIN, REPOSITORY, SNAKEMAKE, Fork, build, command, edit_params, recomputed, run_ids, stale

FIXTURES = REPOSITORY / "tests/fixtures"
MODEL = Path("results/fixture/model")
RELEASES = sorted(path.name for path in FIXTURES.glob("release-*.tar.xz"))
FINISHED = [(release, name) for release in RELEASES for name in ("smoke", "own", "adapted")]
FINISHED.remove(("release-1.tar.xz", "adapted"))  # it had no classifier on backbones


def corrected(jobs):
    """Those of a workspace with a user's images that run again after releases 1 and 2. None trains a network."""
    return {
        job for job in jobs if job.partition("/")[0] in ("prepare", "features", "adapt", "select", "export", "tables")
    }


@pytest.fixture(params=sorted(FIXTURES.glob("format-*.tar.xz")), ids=lambda path: path.name)
def stored(request, tmp_path, monkeypatch):
    shutil.unpack_archive(request.param, tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_a_stored_workspace_gives_its_tables_without_recomputing(stored):
    before, version = run_ids(stored), json.loads((MODEL / "model.json").read_text())["format"]
    assert set(pd.read_csv(build() / "results.csv")["protocol"]) >= {"linear", "finetune", "select"}
    fitted = {job for job in before if job.partition("/")[0] in ("features", "adapt", "select", "export")}
    assert recomputed(stored, before) == {"tables"} | (corrected(before) if version < 5 else fitted)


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


def unpack(release, name, folder):
    """One of the workspaces that the release's own code made: smoke, own, adapted or killed."""
    shutil.unpack_archive(FIXTURES / release, folder, filter="data")
    root = folder / name
    if (downloads := root / "data/downloads/fashion-mini").exists():
        for file in (REPOSITORY / "data/fashion-mini").glob("*.gz"):
            shutil.copy(file, downloads)
    command(root, "git", "init")
    return root


def upgrades_and_engines(test):
    """Every pairing. The quick tests take each engine and each state of the workspace once."""
    cases = [
        pytest.param(False, SNAKEMAKE, id="untouched-snakemake"),
        pytest.param(False, DVC, id="untouched-dvc", marks=pytest.mark.slow),
        pytest.param(True, SNAKEMAKE, id="upgraded-snakemake", marks=pytest.mark.slow),
        pytest.param(True, DVC, id="upgraded-dvc"),
    ]
    return pytest.mark.parametrize(("upgraded", "engine"), cases)(test)


@pytest.mark.parametrize(
    ("upgraded", "engine"), [(False, SNAKEMAKE), (True, DVC)], ids=["untouched-snakemake", "upgraded-dvc"]
)
@pytest.mark.parametrize(("release", "name"), FINISHED)
def test_a_releases_model_predicts_as_before_and_nothing_is_trained_or_encoded_again(
    tmp_path, release, name, upgraded, engine
):
    root = unpack(release, name, tmp_path)
    env, before = Fork(root, installed=True).env, run_ids(root)
    if upgraded:
        command(root, "actune", "upgrade", env=env)
    if name != "smoke":
        assert_predicts_as_before(root)
        assert "prepare/images" in stale(command(root, "actune", "status", env=env))
    printed = command(root, *engine, env=env)
    assert name != "adapted" or "; 0 passes through a backbone" in printed
    assert len(before) >= (9 if name == "adapted" else 10)
    unneeded = {"cache/images-s0"} if name == "adapted" else set()  # which is now skipped
    assert recomputed(root, before) == (set() if name == "smoke" else corrected(before) | unneeded)


def test_release_2s_tuned_model_still_loads_and_stays_on_disk(tmp_path):
    """The fixture is release 2's `adapted`, which that release ran again with tuning."""
    shutil.unpack_archive(FIXTURES / "release-2.tar.xz", tmp_path, filter="data")
    shutil.rmtree(tmp_path / "adapted")
    fork = Fork(root := unpack("tuned-2.tar.xz", "adapted", tmp_path), installed=True)
    before = actune.load(root / "results/images/tune/images").backbone.state_dict()
    printed = fork.run("run", "tables") + fork.run("status")
    assert "; 0 passes" in printed and "tune has no effect" in printed and "results/images/tune/images" in printed
    after = actune.load(root / "results/images/tune/images").backbone.state_dict()
    assert all(before[name].equal(after[name]) for name in before)


def test_a_public_dataset_that_release_2_prepared_has_a_catalogue(tmp_path):
    prepared = unpack("release-2.tar.xz", "smoke", tmp_path) / "data/prepared/fashion-mini"
    catalogue, test = open_catalogue(prepared), open_split(prepared, "test")
    assert (catalogue.labels[rows := catalogue.rows("test")] == test.labels).all()
    assert (catalogue.images[rows] == test.images).all() and catalogue.about.own_test


def assert_predicts_as_before(root, details=False):
    [model] = root.glob("results/*/model")
    with chdir(root):
        write_outputs(model, [Path("../photos")], Path("now.csv"), classify=True, details=details)
    now, then = pd.read_csv(root / "now.csv"), pd.read_csv(root / "predictions.csv")
    pd.testing.assert_frame_equal(now.drop(columns="novelty", errors="ignore"), then, atol=1e-4)


def test_a_model_keeps_its_decoder_and_its_workspace_is_corrected(tmp_path, monkeypatch):
    root = unpack("decoder-1.tar.xz", "adapted", tmp_path)
    assert_predicts_as_before(root, details=True)
    monkeypatch.chdir(root)
    model, paths = (
        Path("results/images/model"),
        json.loads(Path("data/prepared/images/files.json").read_text())["paths"],
    )
    actune.Classifier.load(model).save("saved")
    assert actune.load("saved").decoding == actune.load(model).decoding == ((0, 4095), None, 1)

    edit_params(root, {"select.refit": "never"})  # which holds test images out, as that release always did
    renewed = actune.load(build("select/images"))
    assert (renewed.classes, renewed.decoding.decoder) == (["green", "red"], 2)
    now = pd.read_parquet("data/prepared/images/catalogue.parquet").query("split == 'test'")
    assert set(now["path"]) == {path for path in paths["test"] if not path.startswith("no_label")}


@upgrades_and_engines
@pytest.mark.parametrize("release", RELEASES)
def test_a_releases_killed_job_resumes(tmp_path, release, upgraded, engine):
    root = unpack(release, "killed", tmp_path)
    env, before = Fork(root, installed=True).env, run_ids(root)
    if upgraded:
        command(root, "actune", "upgrade", env=env)
    printed = command(root, *engine, env=env)
    assert int(re.search(r"resuming after epoch (\d+)", printed)[1]) >= 1 and "epoch 1/30" not in printed
    assert pd.read_csv(root / f"results/smoke/{PRETRAIN}/curves.csv")["epoch"].tolist() == list(range(1, 31))
    assert recomputed(root, before) == {PRETRAIN, "evaluate/fashion-mini-act-s0", "tables"}


def test_the_pages_table_of_format_2_is_read_again(tmp_path):
    shutil.unpack_archive(FIXTURES / "format-5.tar.xz", tmp_path, filter="data")
    (tmp_path / "photos/red/0.png").rename(tmp_path / "photos/red/moved.png")
    survey = survey_folder(FolderSettings(images=str(tmp_path / "photos")), 1, page=tmp_path / "data/labels/tints.csv")
    assert survey.classes == {"crimson": 9, "green": 11}


def test_release_2s_labels_from_the_page_are_read_again(tmp_path):
    root = unpack("release-2.tar.xz", "adapted", tmp_path)
    command(root, "actune", "run", "prepare/images", "--force")
    labels = Counter(pd.read_parquet(root / "data/prepared/images/catalogue.parquet")["labels"].explode().dropna())
    assert labels == {"red": 15, "green": 15, "blue": 8}


def test_in_a_checkout_release_1s_results_are_current_until_their_code_is_edited(tmp_path):
    fork = Fork(unpack("release-1.tar.xz", "smoke", tmp_path))
    assert fork.stale() == {}
    fork.replace("papers/losses/act.py", "distance + self.weight", "2 * distance + self.weight")
    assert fork.stale() == {PRETRAIN: "code changed: papers/losses/act.py"}


def test_in_a_checkout_release_1s_checkpoint_does_not_resume_under_an_edited_loss(tmp_path):
    fork = Fork(unpack("release-1.tar.xz", "killed", tmp_path))
    fork.run("status")
    fork.replace("papers/losses/act.py", "distance + self.weight", "2 * distance + self.weight")
    printed = fork.run("run", PRETRAIN)
    assert "epoch 1/30" in printed and "`actune accept` would resume" in printed


def test_a_checkpoint_that_is_not_recognised_is_named_and_kept(tmp_path):
    root = unpack("release-1.tar.xz", "killed", tmp_path)
    [attempt] = root.glob(f".actune/scratch/results/smoke/{PRETRAIN}/*")
    foreign = attempt.rename(attempt.with_name("0" * 16))
    assert f"{foreign.name}/checkpoint.pt was trained with other settings" in command(root, "actune", "run", PRETRAIN)
    assert (foreign / "checkpoint.pt").exists()


def test_release_1s_saved_splits_count_as_an_input(tmp_path):
    root = unpack("release-1.tar.xz", "own", tmp_path)
    splits, expected = root / "data/splits/images.json", ["data/splits/images.json"]
    text = splits.read_text()

    def reason():
        with chdir(root):
            job = (workspace := Workspace()).jobs["prepare/images"]
            return differences(workspace.manifest(job), workspace.identity(job), job).get("records")

    splits.unlink()
    assert reason() == expected
    splits.write_text(text)
    assert reason() is None
    splits.write_text(text.replace('"train"', '"test"', 1))
    assert reason() == expected


def test_upgrade_keeps_a_copy_of_each_file_that_the_user_edited(tmp_path):
    root = unpack("release-1.tar.xz", "smoke", tmp_path)
    params = (root / "params.yaml").read_bytes()
    for name in ("profiles/slurm/config.yaml", "pipeline/presets/smoke.yaml"):
        (root / name).write_text((root / name).read_text() + "# mine\n")
    assert "`actune upgrade`" in command(root, "actune", "status")

    assert "kept as profiles/slurm/config.yaml.1.bak" in command(root, "actune", "upgrade")
    [copy] = root.rglob("*.bak")
    assert copy.read_text().endswith("# mine\n") and (root / "params.yaml").read_bytes() == params
    assert (root / "pipeline/presets/smoke.yaml").read_text().endswith("# mine\n")  # of which there is no newer one
    for name in ("profiles/slurm/config.yaml", "pipeline/rules/models.smk"):
        assert (root / name).read_bytes() == (REPOSITORY / name).read_bytes()
    assert "code: pipeline/code.txt" in (root / "dvc.yaml").read_text()
    assert "Nothing to upgrade" in command(root, "actune", "upgrade")
    assert "upgrade" not in command(root, "actune", "status")
    assert "not a workspace" in command(tmp_path, "actune", "upgrade", ok=False)


NEW_STAGE = """
STAGES.register(
    "count", Stage(code="actune.workflow.stages.count:run", axes=("dataset",), inputs=(), folder="data/counts/{cell}")
)
"""
NEW_RULE = """
rule count:
    output:
        pipeline.stamp("count/{cell}"),
    shell:
        "{pipeline.command} count/{wildcards.cell} && touch {output}"
"""


@pytest.mark.slow
@pytest.mark.parametrize("engine", [SNAKEMAKE, DVC], ids=["snakemake", "dvc"])
def test_an_old_workspace_asks_for_an_upgrade_and_gains_a_new_stages_rule(tmp_path, engine):
    root = unpack("release-1.tar.xz", "smoke", tmp_path)
    fork, before = Fork(root, installed=True), run_ids(root)
    fork.append("workflow/planning/stages.py", NEW_STAGE)
    fork.append("workflow/stages/count.py", "def run(task): (task.out / 'count').write_text('1')")
    added = 'jobs.append(make_job(params, "count", Cell(params.datasets[0])))'
    fork.replace("workflow/planning/plan.py", "jobs.append(_tables(", f"{added}; jobs.append(_tables(")
    fork.append("_workspace/pipeline/rules/data.smk", NEW_RULE)

    assert "lack these stages: count. Run `actune upgrade`" in command(root, *engine, env=fork.env, ok=False)
    assert recomputed(root, before) == set()
    fork.run("upgrade")
    assert "upgrade" not in command(root, *SNAKEMAKE, env=fork.env)
    assert recomputed(root, before) == {"count/fashion-mini", "tables"}
