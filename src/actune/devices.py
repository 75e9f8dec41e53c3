"""Where, and in what precision, tensors are computed."""

import ctypes
import sys

import torch

from actune.errors import ActuneError


def choose_device(name: str) -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    if name == "cuda" and not torch.cuda.is_available():
        raise ActuneError("runtime.device is 'cuda', but torch finds no GPU. Set it to 'auto' or 'cpu'.")
    return torch.device(name)


def choose_dtype(precision: str, device: torch.device) -> torch.dtype:
    """The type of the network's matrix products. Losses are always computed in float32."""
    if precision != "auto":
        dtype: torch.dtype = getattr(torch, precision)
        return dtype
    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
    return torch.float32


def autocast(device: torch.device, dtype: torch.dtype) -> torch.autocast:
    return torch.autocast(device.type, dtype, enabled=dtype != torch.float32)


def full_precision(device: torch.device) -> torch.autocast:
    return torch.autocast(device.type, enabled=False)


def tune_process(threads: int) -> None:
    """Process-wide settings, for a process that exists to run jobs."""
    torch.set_num_threads(threads)
    torch.backends.cudnn.benchmark = True
    if sys.platform == "linux" and hasattr(libc := ctypes.CDLL(None), "mallopt"):
        # glibc hands each large tensor back to the kernel, so every step would fault its pages in anew.
        trim_threshold, mmap_threshold = -1, -3
        libc.mallopt(trim_threshold, 2**31 - 1)
        libc.mallopt(mmap_threshold, 2**30)
