"""A finished row is never trained again, under either engine, and a plan says what it costs before it runs."""

import json
import re
import shutil
from pathlib import Path

import pytest

from actune.errors import ActuneError
from actune.workflow.commands import prune_command, status_lines
from actune.workflow.estimating.endless import refuse_endless
from actune.workflow.results.unplanned import set_aside_for_dvc
from actune.workflow.results.workspace import Workspace
from actune.workflow.scaffold.create import create_workspace
from actune.workflow.scaffold.presets import preset_text

from helpers import DVC, PRETRAIN, REPOSITORY, SNAKEMAKE, build, command, edit_params, mlflow, run_ids
from samples import write_photos

FROZEN = {"finetune.objectives": [], "pretrain.epochs": 1}
SIMCLR = PRETRAIN.replace("act", "simclr")
ENGINES = pytest.mark.parametrize("engine", [SNAKEMAKE, DVC], ids=["snakemake", "dvc"])
shares_a_workspace = pytest.mark.xdist_group("a row at a time")


def trained(root):
    logs = sorted(root.glob("logs/*/pretrain/*.log"))
    return [f"pretrain/{log.stem}" for log in logs for _ in range(log.read_text().count("epoch 1/"))]


def share(root):
    command(root, "git", "add", "--all")
    command(root, "git", "commit", "--allow-empty", "--message", "Record the run")
    command(root, "dvc", "push")


def clone(root, place):
    command(root, "git", "clone", root, place)
    return place


def new_workspace(place, changes):
    create_workspace(root := place / "work", preset_text("smoke"))
    edit_params(root, FROZEN | changes)
    command(root, "dvc", "remote", "add", "--default", "store", place / "remote")
    return root


@pytest.fixture(scope="module")
def one_after_the_other(tmp_path_factory):
    root = new_workspace(tmp_path_factory.mktemp("rows"), {"methods": ["act"]})
    command(root, *DVC)
    edit_params(root, {"methods": ["simclr"]})
    command(root, *DVC)
    share(root)
    command(root, "dvc", "checkout")
    return root


@pytest.fixture
def root(one_after_the_other, tmp_path):
    return shutil.copytree(one_after_the_other, tmp_path / "copy")


@shares_a_workspace
@ENGINES
def test_a_dropped_row_comes_back_and_a_clone_is_current(root, tmp_path, engine):
    edit_params(root, {"methods": ["act", "simclr"]})
    assert re.search(rf"{PRETRAIN} .*will come back", command(root, "actune", "status"))
    command(root, *engine)
    command(root, *DVC)
    share(root)
    assert trained(root) == [PRETRAIN, SIMCLR] and not list(root.glob("data/set-aside/**/*.dvc"))
    command(other := clone(root, tmp_path / "clone"), "dvc", "pull")
    assert "up to date" in command(other, "dvc", "status") and "Nothing to be done" in command(other, *SNAKEMAKE)


@shares_a_workspace
def test_a_clone_gets_the_dropped_row_and_the_same_tables(root, tmp_path):
    command(other := clone(root, tmp_path / "clone"), "dvc", "pull")
    assert "up to date" in command(other, "dvc", "status")
    shutil.rmtree(other / ".dvc/cache")
    edit_params(other, {"methods": ["act", "simclr"]})
    command(other, "dvc", "pull")
    assert run_ids(other)[PRETRAIN] == run_ids(root)[PRETRAIN] and (other / "results/smoke" / PRETRAIN).exists()


@shares_a_workspace
@pytest.mark.parametrize("store", ["cache", "remote", "damaged cache"])
def test_a_result_is_found_in_dvcs_store(root, monkeypatch, store):
    shutil.rmtree(root / "data/set-aside")
    if store == "remote":
        shutil.rmtree(root / ".dvc/cache")
    for file in root.glob(".dvc/cache/files/md5/*/*") if store == "damaged cache" else []:
        if b"running_mean" in file.read_bytes()[:3000]:
            file.unlink()
            file.write_bytes(b"rust")
    edit_params(root, {"methods": ["act"]})
    monkeypatch.chdir(root)
    build(PRETRAIN)
    log = Path(f"logs/smoke/{PRETRAIN}.log").read_text()
    assert trained(root) == [PRETRAIN, SIMCLR] and ("DVC's remote" in log) == (store != "cache")
    assert not Workspace().status()[PRETRAIN] and ("cannot be used" in log) == (store == "damaged cache")


@shares_a_workspace
def test_status_lists_unplanned_results_and_prune_removes_them(root, monkeypatch):
    monkeypatch.chdir(root)
    edit_params(root, {"methods": ["random"]})
    (notes := root / "results/smoke" / SIMCLR / "notes.txt").write_text("mine")
    listed = [line.split()[0] for line in status_lines() if line.startswith("  ")]
    assert len(listed) == 4 and {f"results/smoke/{PRETRAIN}", f"results/smoke/{SIMCLR}"} <= set(listed)
    assert prune_command(lambda question: False) == "Nothing was removed." and notes.exists()
    assert "Removed 4" in command(root, "actune", "prune", "--yes")
    assert not [*root.glob("results/smoke/pretrain/*"), *root.glob("data/set-aside/**/*-s0*")]
    assert [file.read_text() for file in root.glob("rescued/*")] == ["mine"]
    assert (root / "data/prepared/fashion-mini").exists() and "Every result" in prune_command(lambda question: True)


@shares_a_workspace
def test_the_manuals_table_of_experiments_fits_a_screen(root):
    [line] = re.findall(r"^dvc exp show .*", (REPOSITORY / "docs/research.md").read_text(), re.MULTILINE)
    printed = command(root, *line.replace("'", "").split(), "--md")
    assert "val_linear" in printed and "pretrain.lr" in printed and max(map(len, printed.splitlines())) <= 120


@ENGINES
def test_some_rows_of_a_whole_plan(tmp_path, engine):
    root = new_workspace(tmp_path, {"methods": ["act", "simclr"], "runtime.only": {"methods": ["act"]}})
    table = root / "results/smoke/tables/frozen.md"
    printed = command(root, *engine)
    assert trained(root) == [PRETRAIN] and "simclr" not in table.read_text()
    assert (f"[{SIMCLR}]" in printed) == (engine == DVC)  # Snakemake would ask a cluster for a GPU
    assert re.search(rf"{SIMCLR} +put off", command(root, "actune", "status"))
    assert re.search("Nothing to be done|up to date", command(root, *engine))
    if engine == DVC:  # a colleague runs the other row
        share(root)
        command(root := clone(root, tmp_path / "clone"), "dvc", "pull")
        assert "up to date" in command(root, "dvc", "status")
    edit_params(root, {"runtime.only": {"methods": ["simclr"]}})
    command(root, *engine)
    assert trained(root) == [PRETRAIN] * (engine != DVC) + [SIMCLR]
    assert re.findall(r"^\| (\w+)", (root / table.relative_to(table.parents[3])).read_text(), re.M)[1:] == [
        "act",
        "simclr",
    ]


def test_a_chosen_row_gets_what_it_is_made_from_and_a_named_job_runs(configure):
    recipes = {"recipes.longer": {"method": "act", "continues": "act"}, "methods": ["random", "act", "longer"]}
    configure(FROZEN | recipes | {"runtime.only": {"methods": ["longer"]}})
    assert PRETRAIN not in (excluded := Workspace().excluded) and PRETRAIN.replace("pretrain", "evaluate") in excluded
    assert (build("pretrain/fashion-mini-random-s0") / "model.json").exists()
    edit_params(Path(), {"runtime.only": {"methods": ["longr"]}})
    with pytest.raises(ActuneError, match=r"runtime\.only\.methods.*Did you mean 'longer'"):
        Workspace()


def test_what_comes_from_a_dropped_folder_is_not_kept_for_a_push(tmp_path, monkeypatch):
    root = new_workspace(tmp_path, {"datasets": ["own", "fashion-mini"], "methods": ["random"], "seeds": [0, 1]})
    write_photos(root)
    edit_params(
        root,
        {
            "folders.own": {"images": "photos", "labels": "labels.csv"},
            "pretrain.source": "own",
            "data": {"image_size": 16},
        },
    )
    monkeypatch.chdir(root)
    borrowed = build("pretrain/fashion-mini-random-s1")

    def kept(changes):
        edit_params(root, changes)
        set_aside_for_dvc(Workspace())
        return {str(file.relative_to("data/set-aside").with_suffix("")) for file in Path().glob("data/set*/**/*.dvc")}

    assert kept({"seeds": [0]}) == {"data/pairs/own-s1", "results/smoke/pretrain/own-random-s1", str(borrowed)}
    shutil.rmtree(borrowed)  # as `dvc checkout` does
    assert not kept({"datasets": ["fashion-mini"], "pretrain.source": None}) and (borrowed / "model.json").exists()


def test_mlflow_names_the_commit_and_marks_what_was_replaced(tmp_path, monkeypatch):
    create_workspace(tmp_path, preset_text("smoke"))
    monkeypatch.chdir(tmp_path)
    runs = []
    for rate in (3e-3, 1e-3, 3e-3):
        edit_params(tmp_path, {"pretrain.lr": rate})
        runs.append(json.loads((build(PRETRAIN) / "manifest.json").read_text())["mlflow"]["run_id"])
        current, *others = (mlflow(tmp_path).get_run(run) for run in dict.fromkeys(reversed(runs)))
        assert (current.info.run_name, current.data.tags["folder"]) == (PRETRAIN, f"results/smoke/{PRETRAIN}")
        assert "replaced_by" not in current.data.tags
        for other in others:
            assert (other.info.run_name, other.data.tags["replaced_by"]) == (f"{PRETRAIN} (replaced)", runs[-1])
            assert "folder" not in other.data.tags
    assert runs[0] == runs[2] != runs[1] and current.data.tags["mlflow.source.git.dirty"] == "true"
    assert current.data.tags["mlflow.source.git.commit"] == command(tmp_path, "git", "rev-parse", "HEAD").strip()


@pytest.mark.parametrize(("engine", "preset"), [(SNAKEMAKE, "act-paper"), (DVC, "ubgean-paper")])
def test_a_plan_for_gpus_stops_on_a_cpu_before_it_downloads(tmp_path, server, engine, preset):
    create_workspace(tmp_path, preset_text(preset))
    edit_params(
        tmp_path, {"download.mirror": server.url, "seeds": [0], "datasets": ["cifar10"], "finetune.epochs": 9999}
    )
    printed = command(tmp_path, *engine, ok=False, env={"CUDA_VISIBLE_DEVICES": ""})
    assert "too long for a CPU" in printed and "runtime.device" in printed and not server.requests


def test_a_long_plan_runs_if_the_cpu_is_asked_for_or_its_network_is_small(configure, monkeypatch):
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    configure({"pretrain.epochs": 10**9})
    with pytest.raises(ActuneError, match=f"{PRETRAIN}|first 2"):
        refuse_endless(workspace := Workspace(), list(workspace.jobs.values()))
    for changes in ({"pretrain.epochs": 10**9, "runtime.device": "cpu"}, {"pretrain.epochs": 10_000}):
        configure(changes)
        refuse_endless(workspace := Workspace(), list(workspace.jobs.values()))
