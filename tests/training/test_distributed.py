import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch

HERE = Path(__file__).parent
TORCHRUN = ["-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1", "--nproc-per-node=2"]
ON_A_GPU = pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU"))


@pytest.mark.parametrize("device", ["cpu", ON_A_GPU])
def test_two_processes_give_the_gradients_and_statistics_of_one(tmp_path, device):
    """On a GPU the two share it, and talk through gloo."""
    env = os.environ | {"PYTHONPATH": os.pathsep.join([str(HERE.parent), os.environ.get("PYTHONPATH", "")])}
    for name, launcher in {"alone": [], "two": TORCHRUN}.items():
        subprocess.run(
            [sys.executable, *launcher, HERE / "two_processes.py", tmp_path / name, device], env=env, check=True
        )
    alone, first, second = (torch.load(tmp_path / f"{name}.pt") for name in ("alone-0", "two-0", "two-1"))
    assert len(alone) == 18
    torch.testing.assert_close(first, second, atol=0, rtol=0)
    for name, expected in alone.items():
        assert (first[name]["gradients"] - expected["gradients"]).norm() < 1e-6 * expected["gradients"].norm(), name
        torch.testing.assert_close(first[name]["buffers"], expected["buffers"])
