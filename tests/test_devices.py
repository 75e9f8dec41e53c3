from types import SimpleNamespace

import pytest
import torch

from actune import devices

TRIM, MMAP = -1, -3


@pytest.mark.parametrize(
    ("most", "expected"),
    [(2**31, {MMAP: 2**30, TRIM: 2**31 - 1}), (2**25, {MMAP: 2**25, TRIM: 2**31 - 1}), (0, {})],
    ids=["glibc 2.35", "glibc 2.34", "refuses all"],
)
def test_the_allocator_is_tuned_only_as_far_as_it_agrees(monkeypatch, most, expected):
    settings = {}

    def mallopt(name, value):
        if name == MMAP and value > most:
            return 0
        settings[name] = value
        return 1

    monkeypatch.setattr(devices.ctypes, "CDLL", lambda _: SimpleNamespace(mallopt=mallopt))
    devices.keep_freed_memory(2**30)
    assert settings == expected


def test_a_gpus_batches_follow_its_free_memory(monkeypatch):
    sizes = []
    for free in (10**9, 2 * 10**9, 10**12):
        monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _, free=free: (free, 10**12))
        sizes.append(devices.pixels_at_once(torch.device("cuda"), on_cpu=1))
    assert sizes[1] == pytest.approx(2 * sizes[0], abs=1) and sizes[2] == devices.MOST_PIXELS_AT_ONCE


def test_a_job_does_not_round_float32_to_tf32(monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", True)
    devices.tune_process(1)
    assert not torch.backends.cudnn.allow_tf32
