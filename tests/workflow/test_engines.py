"""The real Snakemake, DVC and MLflow, called as users call them."""

import json
import os
import re
import shutil
import sys

import pandas as pd
import pytest

from actune.workflow.scaffold.create import create_workspace
from actune.workflow.scaffold.presets import preset_text

from helpers import (
    DVC,
    FINETUNE,
    ONE_CHAIN,
    PRETRAIN,
    REPOSITORY,
    SNAKEMAKE,
    build,
    command,
    edit_params,
    free_port,
    listening,
    mlflow,
    recomputed,
    run_ids,
    started,
    wait_until,
)

ENGINES = pytest.mark.parametrize("engine", [SNAKEMAKE, DVC], ids=["snakemake", "dvc"])
NOTE_IMPORTS = """
import sys

class Finder:
    def find_spec(name, *_):
        if name in ("torch", "mlflow"):
            print(name, file=open({file!r}, "a"))

sys.meta_path.insert(0, Finder)
"""
shares_a_workspace = pytest.mark.xdist_group("built by dvc")


@pytest.fixture(scope="module")
def built_by_dvc(tmp_path_factory):
    root = tmp_path_factory.mktemp("built")
    create_workspace(root, preset_text("smoke"))
    edit_params(root, ONE_CHAIN)
    command(root, *DVC)
    command(root, "git", "add", "--all")
    command(root, "git", "commit", "--message", "Run")
    return root


@pytest.fixture
def root(built_by_dvc, tmp_path):
    return shutil.copytree(built_by_dvc, tmp_path / "copy")


def test_a_wheel_runs_everything_in_a_path_with_a_space_and_dvc_accepts_it(tmp_path):
    site, root = tmp_path / "site packages", tmp_path / "my work"
    command(REPOSITORY, sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", tmp_path)
    shutil.unpack_archive(next(tmp_path.glob("*.whl")), site, "zip")
    env = {"PYTHONPATH": str(site)}
    assert str(site) in command(tmp_path, sys.executable, "-c", "import actune; print(actune.__file__)", env=env)
    command(tmp_path, "actune", "init", root, "--preset", "smoke", env=env)
    printed = command(root, *SNAKEMAKE, env=env)
    assert re.search(r"method +linear +5-NN +template", printed) and "results/smoke/tables/report.html" in printed
    assert ".actune/stamps" not in printed and "[tables] finished" in printed
    assert "\x1b[" not in printed and "epoch 2/2" in (root / f"logs/smoke/{PRETRAIN}.log").read_text()

    tables, runs, client = root / "results/smoke/tables", run_ids(root), mlflow(root)
    scores = pd.read_csv(tables / "results.csv").query("metric == 'top1'")
    assert len(scores) == 10 and scores["shots"].isna().all()
    page = (tables / "report.html").read_text()
    assert page.count('src="data:image/png') == page.count("src=") >= 4
    assert len(runs) == 12 and {client.get_run(run).info.status for run in runs.values()} == {"FINISHED"}
    for row in scores.itertuples():
        assert client.get_run(runs[row.job]).data.metrics[f"{row.protocol}/top1"] == row.value
    finetune = client.get_run(runs[FINETUNE])
    assert finetune.info.run_name == FINETUNE and finetune.data.params["finetune.beta"] == "0.3"
    assert finetune.data.tags["upstream.encoder"] == runs[PRETRAIN]
    assert {"report.html", "frozen.tex", "pretraining_loss.png"} <= {
        a.path for a in client.list_artifacts(runs["tables"])
    }
    assert all(
        runs[cell.jobs] == cell.mlflow_runs
        for cell in pd.read_csv(tables / "cells.csv").query("table == 'frozen'").itertuples()
    )

    command(root, *DVC, env=env)
    assert not recomputed(root, runs) and "up to date" in command(root, "dvc", "status")


@shares_a_workspace
def test_nothing_recomputes_after_dvc_or_after_touch(root):
    before = run_ids(root)
    assert "Nothing to be done" in command(root, *SNAKEMAKE)
    for path in [root / "params.yaml", root / "Snakefile", *root.glob("data/**/*"), *root.glob("results/**/*")]:
        path.touch()
    assert "Nothing to be done" in command(root, *SNAKEMAKE)
    assert "up to date" in command(root, *DVC)
    assert "stale" not in command(root, "actune", "status") and not recomputed(root, before)


@pytest.fixture
def s3(tmp_path, monkeypatch):
    """The address of an S3 server on loopback, with a bucket `team`."""
    import boto3

    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "test")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "test")
    monkeypatch.setenv("AWS_DEFAULT_REGION", "us-east-1")
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    port = free_port()
    with started(tmp_path, "moto_server", "--host", "127.0.0.1", "--port", str(port)) as server:
        wait_until(lambda: listening(port), server)
        boto3.client("s3", endpoint_url=f"http://127.0.0.1:{port}").create_bucket(Bucket="team")
        yield f"http://127.0.0.1:{port}"


@shares_a_workspace
@pytest.mark.parametrize("remote", ["folder", "s3"])
def test_nothing_recomputes_after_a_clone_and_a_pull(root, tmp_path, remote, request):
    command(
        root, "dvc", "remote", "add", "--default", "store", "s3://team/x" if remote == "s3" else tmp_path / "remote"
    )
    if remote == "s3":
        command(root, "dvc", "remote", "modify", "store", "endpointurl", request.getfixturevalue("s3"))
    command(root, "dvc", "push")
    command(root, "git", "commit", "--all", "--message", "Add a remote")
    assert not re.search(r"\.npy|\.safetensors|\.db", command(root, "git", "ls-files"))
    command(tmp_path, "git", "clone", root, "clone")
    command(tmp_path / "clone", "dvc", "pull")
    assert "Nothing to be done" in command(tmp_path / "clone", *SNAKEMAKE)
    assert "up to date" in command(tmp_path / "clone", *DVC)
    assert run_ids(tmp_path / "clone") == run_ids(root)


@shares_a_workspace
@ENGINES
def test_a_finetuning_change_reruns_only_finetuning_and_the_tables(root, engine):
    before = run_ids(root)
    edit_params(root, {"finetune.beta": 1.0})
    assert "stale: settings changed: finetune.beta" in command(root, "actune", "status")
    command(root, *engine)
    assert recomputed(root, before) == {FINETUNE, "tables"}


@shares_a_workspace
@ENGINES
def test_a_damaged_output_is_rebuilt(root, engine):
    shutil.rmtree(root / ".dvc/cache")  # from which it would come back
    before, weights = run_ids(root), root / f"results/smoke/{PRETRAIN}/model.safetensors"
    whole, times = weights.read_bytes(), weights.stat()
    weights.write_bytes(whole[:-4] + b"rust")
    if engine == SNAKEMAKE:  # DVC itself trusts size and mtime
        os.utime(weights, ns=(times.st_atime_ns, times.st_mtime_ns))
    command(root, *engine)
    assert weights.read_bytes() == whole and recomputed(root, before) == {PRETRAIN}


@shares_a_workspace
@pytest.mark.parametrize("forced", [(*SNAKEMAKE, "-R", "pretrain"), (*DVC, "-f", "-s", "pretrain")], ids=["-R", "-f"])
def test_forcing_recomputes(root, forced):
    before = run_ids(root)
    command(root, *forced)
    assert recomputed(root, before) == {PRETRAIN}  # its bytes come out the same, so the rest stays current


@shares_a_workspace
def test_a_moved_workspace_recomputes_nothing_and_mlflow_finds_its_artifacts(root):
    before, moved = run_ids(root), root.rename(root.with_name("moved here"))
    assert "Nothing to be done" in command(moved, *SNAKEMAKE) and "up to date" in command(moved, *DVC)
    command(moved, "actune", "run", "tables", "--force")
    assert recomputed(moved, before) == {"tables"} and not root.exists()
    for run in (before["tables"], run_ids(moved)["tables"]):
        assert mlflow(moved).get_run(run).info.artifact_uri.startswith(str(moved))
        assert "report.html" in {artifact.path for artifact in mlflow(moved).list_artifacts(run)}


@shares_a_workspace
def test_dvc_shows_metrics_and_plots_and_runs_experiments(root):
    assert "fashion-mini.act.template" in command(root, "dvc", "metrics", "show")
    command(root, "dvc", "plots", "show")
    assert "pretrain-fashion-mini-act-s0.csv" in (root / "dvc_plots/index.html").read_text()
    command(root, "dvc", "exp", "run", "-S", "finetune.lr=1e-5")
    assert json.loads((root / f"results/smoke/{FINETUNE}/manifest.json").read_text())["settings"]["finetune.lr"] == 1e-5
    assert command(root, "dvc", "config", "core.analytics").strip() == "false"


@pytest.mark.parametrize("job", [PRETRAIN, FINETUNE])
def test_after_kill_9_the_same_command_resumes_to_the_same_bytes(tmp_path, monkeypatch, job):
    create_workspace(tmp_path, preset_text("smoke"))
    edit_params(tmp_path, ONE_CHAIN | {f"{job.split('/')[0]}.epochs": 20, "runtime.device": "cpu"})
    monkeypatch.chdir(tmp_path)
    folder = build(job)
    unbroken = {path.name: path.read_bytes() for path in folder.glob("*.safetensors")}
    shutil.rmtree(folder)

    arguments = ("--cores", "8", "--until", job.split("/")[0])
    with started(tmp_path, "snakemake", *arguments) as engine:  # leaving this block is a kill -9
        wait_until(lambda: list(tmp_path.glob(".actune/scratch/**/checkpoint.pt")), engine)
    assert not folder.exists()
    [killed_run] = [
        run.info.run_id
        for run in mlflow(tmp_path).search_runs(["1"], f"status = 'RUNNING' and attributes.run_name = '{job}'")
    ]

    assert "resuming after epoch" in command(tmp_path, "snakemake", *arguments)
    assert unbroken and {path.name: path.read_bytes() for path in folder.glob("*.safetensors")} == unbroken
    assert run_ids(tmp_path)[job] == killed_run and mlflow(tmp_path).get_run(killed_run).info.status == "FINISHED"
    assert sorted(point.step for point in mlflow(tmp_path).get_metric_history(killed_run, "loss")) == list(range(1, 21))


@shares_a_workspace
def test_status_leaves_mlflows_database_alone_even_after_a_move(root):
    before = (root / "mlflow.db").read_bytes()
    command(root, "actune", "status")
    assert (root / "mlflow.db").read_bytes() == before
    command(root, "actune", "run", "tables")
    assert (root / "mlflow.db").read_bytes() != before


@ENGINES
def test_an_engines_jobs_import_torch_once_between_them(tmp_path, engine):
    create_workspace(root := tmp_path / "work", preset_text("smoke"))
    edit_params(root, ONE_CHAIN | {"runtime.device": "cpu"})
    (tmp_path / "sitecustomize.py").write_text(NOTE_IMPORTS.format(file=str(tmp_path / "imports")))
    until = ("--until", "pretrain") if engine == SNAKEMAKE else ("pretrain",)
    assert f"[{PRETRAIN}] finished" in command(root, *engine, *until, env={"PYTHONPATH": str(tmp_path)})
    assert sorted((tmp_path / "imports").read_text().split()) == ["mlflow", "torch"]
