import sys

import torch

from helpers import REPOSITORY, command


def test_two_processes_give_the_gradients_and_statistics_of_one(tmp_path):
    script, env = REPOSITORY / "tests/training/two_processes.py", {"PYTHONPATH": str(REPOSITORY / "tests")}
    command(tmp_path, sys.executable, script, "alone", env=env)
    command(
        tmp_path, "torchrun", "--standalone", "--local-addr=127.0.0.1", "--nproc-per-node=2", script, "two", env=env
    )
    alone, first, second = (torch.load(tmp_path / f"{name}.pt") for name in ("alone-0", "two-0", "two-1"))
    assert len(alone) == 16
    torch.testing.assert_close(first, second, atol=0, rtol=0)
    for name, expected in alone.items():
        assert (first[name]["gradients"] - expected["gradients"]).norm() < 1e-6 * expected["gradients"].norm(), name
        torch.testing.assert_close(first[name]["buffers"], expected["buffers"])
