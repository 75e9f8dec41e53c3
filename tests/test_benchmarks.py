"""That the benchmarks compare like with like, and run. No speed is asserted."""

import re
import sys
from functools import partial

import pytest
import torch

import actune
from actune.workflow.planning.stages import STAGES
from benchmarks.conventional import act_loss
from benchmarks.figures import FIGURES, GENERATED, PAGE, fill_in, read_tables
from benchmarks.gpu.__main__ import PARTS

from backbones import save_transformer
from helpers import REPOSITORY, command
from samples import picture


def test_the_conventional_baseline_computes_our_loss():
    embeddings = torch.randn(4, 256, 16, dtype=torch.float64)
    torch.manual_seed(1)
    theirs = act_loss(list(embeddings))
    torch.manual_seed(1)
    assert actune.make_loss("act")(embeddings).item() == pytest.approx(theirs.item())


@pytest.mark.slow
def test_the_gpu_command_rehearses_and_resumes_without_the_engines(tmp_path):
    for number in range(600):
        (folder := tmp_path / "images" / ("test" if number < 40 else "train") / str(number % 2)).mkdir(
            parents=True, exist_ok=True
        )
        picture(number, (32, 32), tint=number % 2).save(folder / f"{number}.png")
    save_transformer(tmp_path / "transformer")
    for engine in ("snakemake", "dvc", "mlflow"):
        (tmp_path / f"{engine}.py").write_text("raise ImportError")
    env = {"PYTHONPATH": f"{tmp_path}:{REPOSITORY}"}
    run = partial(command, tmp_path, sys.executable, "-m", "benchmarks.gpu", "--rehearse", "--compile", "none", env=env)
    figures = tmp_path / ".actune/gpu/rehearsal/figures.json"

    printed = run("--data", "missing", "--parts", "training", "speed", ok=False)
    assert (
        "training failed: " in printed and "is not a folder" in printed and list(read_tables(figures)) == ["gpu-speed"]
    )

    printed = run("--data", "images", "--parts", "training", "--epochs", "100000", "--minutes", "0.5")
    assert "stopped and saved" in printed and "Not finished: training" in printed
    plan, epochs_done = figures.with_name("plan.json"), printed.count("/100000: loss")
    plan.write_text(plan.read_text().replace("100000", str(epochs_done + 2)))

    printed = run(
        "--data", "images", "--parts", "agreement", "training", "speed", "few-labels", "--backbone", "./transformer"
    )
    assert "resuming" in printed and "Linear probe, test" in printed and "Conventional" not in printed
    assert set(read_tables(figures)) == {"gpu-agreement", "gpu-training", "gpu-speed", "gpu-few-labels"}

    printed = run("--data", "images", "--parts", "stages")
    assert set(re.findall(r"^\| `(\w+)`", printed, re.MULTILINE)) == {name for name in STAGES if STAGES[name].gpu}


def test_the_manuals_tables_are_those_of_the_file_of_figures():
    page, tables = PAGE.read_text(encoding="utf-8"), read_tables(FIGURES)
    assert fill_in(page, tables) == page
    places = [place[2] for place in GENERATED.finditer(page) if place[2] != "gpu-*"]
    assert sorted(places) == sorted(name for name in tables if not name.startswith("gpu-"))


def test_the_manual_has_a_place_for_every_table_from_a_gpu():
    measured = {f"gpu-{part}": {"hardware": f"a GPU, for {part}", "header": ["x"], "rows": []} for part in PARTS}
    page = fill_in(PAGE.read_text(encoding="utf-8"), read_tables(FIGURES) | measured)
    assert all(f"Measured on a GPU, for {part}." in page for part in PARTS)
