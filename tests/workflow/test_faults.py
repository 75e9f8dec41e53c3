"""What happens to a run that takes days."""

import json
import os
import random
import re
import shutil
import signal
import subprocess
import sys
from collections import Counter
from contextlib import contextmanager

import psutil
import pytest
from mlflow import MlflowClient

from actune.workflow.results.workspace import Workspace
from actune.workflow.scaffold.create import create_workspace
from actune.workflow.scaffold.presets import preset_text

from helpers import (
    FINETUNE,
    ONE_CHAIN,
    PRETRAIN,
    SNAKEMAKE,
    build,
    command,
    edit_params,
    free_port,
    listening,
    mlflow,
    run_ids,
    started,
    wait_until,
)

pytestmark = pytest.mark.slow


@pytest.fixture
def root(tmp_path, monkeypatch):
    create_workspace(root := tmp_path / "work", preset_text("smoke"))
    edit_params(root, ONE_CHAIN | {"runtime.device": "cpu"})
    monkeypatch.chdir(root)
    return root


def output_hashes(root):
    """Of all but the two files that name MLflow's runs. The summary stands without its line of measured times."""
    paths = [*root.glob("data/*/*/manifest.json"), *root.glob("results/*/**/manifest.json")]
    manifests = [json.loads(path.read_text()) for path in paths]
    summaries = {
        path.relative_to(root): re.sub(r".*ms an image on one core.*", "", path.read_text())
        for path in root.glob("results/*/tables/summary.txt")
    }
    return summaries | {
        (manifest["job"], name): value
        for manifest in manifests
        for name, value in manifest["outputs"].items()
        if name not in ("cells.csv", "report.html", "summary.txt")
    }


@pytest.mark.parametrize(
    ("words", "number", "send"),
    [
        (SNAKEMAKE, signal.SIGTERM, os.kill),
        (SNAKEMAKE, signal.SIGINT, os.killpg),
        (("dvc", "repro"), signal.SIGTERM, os.kill),
    ],
)
def test_stopping_an_engine_saves_the_job_and_the_same_command_resumes(root, words, number, send):
    edit_params(root, {"pretrain.epochs": 10**6})
    build("cache/fashion-mini-s0")
    with started(root, *words) as engine:
        wait_until(lambda: "epoch 2/" in engine.printed(), engine)
        jobs = psutil.Process(engine.pid).children(recursive=True)
        send(engine.pid, number)
        engine.wait(timeout=120)
        assert not psutil.wait_procs(jobs, timeout=120)[1]
        saved = re.search(r"stopped and saved at step (\d+)", engine.printed())
        assert saved and "Traceback" not in engine.printed(), engine.printed()
    assert len(mlflow(root).search_runs(["1"], "status = 'KILLED'")) == 1
    with started(root, *words) as engine:
        wait_until(lambda: f"at step {saved[1]} of" in engine.printed(), engine)


KILLED_AT_WILL = """
import os, signal, sys, time
import mlflow, torch._dynamo, onnxscript, actune.workflow.stages.tables, actune.workflow.stages.select
from actune.workflow.execution.runner import run_job
from actune.workflow.results.workspace import Workspace

# Forking after the imports puts the kills into the jobs' work rather than into Python's start.
for line in sys.stdin:
    job, seconds = line.split()
    began = time.monotonic()
    if not (child := os.fork()):
        run_job(Workspace(), job)
        os._exit(0)
    while not (ended := os.waitpid(child, os.WNOHANG))[0]:
        if time.monotonic() - began > float(seconds):
            os.kill(child, signal.SIGKILL)
        time.sleep(0.002)
    print("ended", os.waitstatus_to_exitcode(ended[1]), time.monotonic() - began, flush=True)
"""


def test_after_kill_9_at_random_moments_in_every_stage_the_results_are_the_same(root, tmp_path):
    edit_params(root, {"select.datasets": ["fashion-mini"], "pretrain.epochs": 10, "finetune.epochs": 6})
    shutil.copytree(root, broken := tmp_path / "broken")
    jobs, moments, kills = list(Workspace().jobs), random.Random(0), Counter()

    @contextmanager
    def runner(folder):
        arguments = [sys.executable, "-c", KILLED_AT_WILL]
        with subprocess.Popen(arguments, cwd=folder, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as child:

            def run(job, seconds=600):
                print(job, seconds, file=child.stdin, flush=True)
                _, status, took = next(line for line in child.stdout if line.startswith("ended")).split()
                assert int(status) in (0, -signal.SIGKILL)
                return int(status), float(took)

            yield run

    with runner(root) as run:
        seconds = {job: run(job)[1] for job in jobs}
    with runner(broken) as run:
        for job in jobs:
            longest = seconds[job]
            while kills[job] < 3:
                if run(job, moments.uniform(0, longest))[0]:
                    kills[job] += 1
                else:  # it finished first, so have it run again
                    shutil.rmtree(broken / Workspace().jobs[job].folder)
                    longest *= 0.7
            assert run(job)[0] == 0

    assert kills.total() == 27 and output_hashes(broken) == output_hashes(root)
    assert "stale" not in command(broken, "actune", "status")
    command(broken, "actune", "run", "tables")
    runs, client = run_ids(broken), mlflow(broken)
    assert {client.get_run(run).info.status for run in runs.values()} == {"FINISHED"}
    assert sorted(point.step for point in client.get_metric_history(runs[PRETRAIN], "loss")) == list(range(1, 11))


def test_two_engines_at_once_run_each_job_once(root):
    with (
        started(root, *SNAKEMAKE) as first,
        started(root, "dvc", "repro") as second,
        started(root, *SNAKEMAKE) as third,
    ):
        for engine in (first, second, third):
            assert engine.wait(timeout=900) == 0, engine.printed()
    assert sorted(run.info.run_name for run in mlflow(root).search_runs(["1"])) == sorted(Workspace().jobs)
    assert all(log.read_text().count("starting (") == 1 for log in root.glob("logs/**/*.log"))


@pytest.fixture
def small_disk(tmp_path):
    (disk := tmp_path / "disk").mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=24m", "tmpfs", disk], capture_output=True).returncode:
        pytest.skip("needs the right to mount a small disk")
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)


@pytest.mark.parametrize(
    ("changes", "job"), [({"data.train_size": 400}, "prepare"), ({"pretrain.lr": 1e-3}, "pretrain")]
)
def test_a_full_disk_is_a_clear_error_and_keeps_earlier_results(root, small_disk, monkeypatch, changes, job):
    monkeypatch.chdir(work := shutil.copytree(root, small_disk / "work"))
    build(PRETRAIN)
    before = output_hashes(work)
    edit_params(work, changes)
    (filler := small_disk / "filler").write_bytes(bytes(shutil.disk_usage(work).free - 150_000))
    assert f"The disk is full, so {job}/" in command(work, "actune", "run", PRETRAIN, ok=False)
    filler.unlink()
    assert output_hashes(work) == before and "damaged" not in command(work, "actune", "status")
    build(PRETRAIN)
    assert output_hashes(work) != before


@contextmanager
def tracking_server(folder, port):
    folder.mkdir(exist_ok=True)
    arguments = ("server", "--host", "127.0.0.1", "--port", str(port), "--workers", "1")
    with started(folder, "mlflow", *arguments, env={"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}) as server:
        wait_until(lambda: listening(port) and "startup complete" in server.printed(), server)
        yield server


def test_records_reach_a_server_that_was_down_and_went_down_once_each(root, tmp_path):
    edit_params(root, {"pretrain.epochs": 40, "select.datasets": ["fashion-mini"]})
    port = free_port()
    env = {"MLFLOW_TRACKING_URI": f"http://127.0.0.1:{port}", "MLFLOW_HTTP_REQUEST_TIMEOUT": "5"}
    assert "records wait" in command(root, "actune", "run", "cache/fashion-mini-s0", env=env)
    command(root, "actune", "run", "cache/fashion-mini-s0")  # without the server's address, they keep waiting
    assert "3 records wait" in command(root, "actune", "status")

    with tracking_server(tmp_path / "server", port) as server, started(root, "actune", "run", "tables", env=env) as job:
        wait_until(lambda: "epoch 3/" in job.printed(), job)
        os.killpg(server.pid, signal.SIGSTOP)  # worse than a refusal: it takes requests and never answers
        assert job.wait(timeout=600) == 0 and "records wait" in job.printed(), job.printed()
        assert run_ids(root)[FINETUNE] is None
        os.killpg(server.pid, signal.SIGCONT)

        assert "Nothing to be done" in command(root, *SNAKEMAKE, env=env | {"MLFLOW_HTTP_REQUEST_TIMEOUT": "60"})
        client, runs = MlflowClient(env["MLFLOW_TRACKING_URI"]), run_ids(root)
        found = client.search_runs([client.get_experiment_by_name("smoke").experiment_id])
        assert sorted((run.info.run_name, run.info.run_id) for run in found) == sorted(runs.items())
        assert {run.info.status for run in found} == {"FINISHED"}
        assert sorted(point.step for point in client.get_metric_history(runs[PRETRAIN], "loss")) == list(range(1, 41))
        assert client.get_run(runs[FINETUNE]).data.tags["upstream.encoder"] == runs[PRETRAIN]
        with_a_report = [file.parents[1].name for file in tmp_path.glob("server/mlartifacts/**/report.html")]
        assert sorted(with_a_report) == sorted([runs["tables"], runs["export/fashion-mini"]])
        assert len(list(tmp_path.glob("server/mlartifacts/**/MLmodel"))) == 1
    assert not (root / "mlflow.db").exists() and not list(root.glob(".actune/outbox/*"))
