"""That the benchmarks compare like with like, and run. No speed is asserted."""

import sys

import pytest
import torch

import actune
from benchmarks.conventional import act_loss

from helpers import REPOSITORY, command, picture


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
    for engine in ("snakemake", "dvc", "mlflow"):
        (tmp_path / f"{engine}.py").write_text("raise ImportError")
    arguments = ["-m", "benchmarks.gpu", "--rehearse", "--data", "images", "--compile", "none", "--minutes", "0.1"]
    env = {"PYTHONPATH": f"{tmp_path}:{REPOSITORY}"}
    printed = command(tmp_path, sys.executable, *arguments, "--epochs", "100000", env=env)
    assert "conventional" in printed and "stopped and saved" in printed and "5-NN test accuracy" in printed
    assert "resuming" in command(tmp_path, sys.executable, *arguments, env=env)
