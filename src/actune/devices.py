"""Where, and in what precision, tensors are computed."""

import ctypes
import sys
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from actune.errors import ActuneError

MOST_PIXELS_AT_ONCE = 2**22
BYTES_PER_PIXEL = 3500  # of the hungriest encoder, ResNet-50 with the small stem
OLD_GLIBC_LARGEST = 2**25


def choose_device(name: str) -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    if name == "cuda" and not torch.cuda.is_available():
        raise ActuneError("runtime.device is 'cuda', but torch finds no GPU. Set it to 'auto' or 'cpu'.")
    return torch.device(name)


def describe_device(device: torch.device) -> str:
    return torch.cuda.get_device_name(device) if device.type == "cuda" else "the CPU"


def choose_dtype(precision: str, device: torch.device) -> torch.dtype:
    """The type of the network's matrix products. Losses are always computed in float32."""
    if precision != "auto":
        dtype: torch.dtype = getattr(torch, precision)
        return dtype
    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
    return torch.float32


def inference_dtype(precision: str, device: torch.device) -> torch.dtype:
    """For a frozen network, whose rounding errors do not add up: `auto` also takes a processor's bfloat16."""
    if precision == "auto" and device.type == "cpu" and has_fast_bfloat16():
        return torch.bfloat16
    return choose_dtype(precision, device)


@cache
def has_fast_bfloat16() -> bool:
    cpu = Path("/proc/cpuinfo")
    return cpu.exists() and any(flag in cpu.read_text() for flag in ("avx512_bf16", "amx_bf16"))


def autocast(device: torch.device, dtype: torch.dtype) -> AbstractContextManager[object]:
    return full_precision(device) if dtype == torch.float32 else torch.autocast(device.type, dtype)


def full_precision(device: torch.device) -> AbstractContextManager[object]:
    return nullcontext() if device.type == "meta" else torch.autocast(device.type, enabled=False)


def has_room_for(size: int, device: torch.device) -> bool:
    """Whether so many bytes of images may stay on a GPU. Most of its memory is left for training."""
    return device.type == "cuda" and size < torch.cuda.mem_get_info(device)[0] // 4


def pixels_at_once(device: torch.device, on_cpu: int) -> int:
    """How many pixels to pass through a network without gradients: on a GPU, what half its free memory holds."""
    if device.type != "cuda":
        return on_cpu
    return min(MOST_PIXELS_AT_ONCE, torch.cuda.mem_get_info(device)[0] // 2 // BYTES_PER_PIXEL)


def to_device(values: np.ndarray | Tensor, device: torch.device) -> Tensor:
    """The host runs ahead of a GPU, so a copy from pinned memory, on its own stream, is a prefetch."""
    tensor = torch.from_numpy(np.ascontiguousarray(values)) if isinstance(values, np.ndarray) else values
    if device.type != "cuda":
        return tensor.to(device)
    copying, computing = _copy_stream(device), torch.cuda.current_stream(device)
    with torch.cuda.stream(copying):
        tensor = tensor.pin_memory().to(device, non_blocking=True)
    computing.wait_stream(copying)
    tensor.record_stream(computing)
    return tensor


@cache
def _copy_stream(device: torch.device) -> torch.cuda.Stream:
    return torch.cuda.Stream(device)


def tune_process(threads: int) -> None:
    """Process-wide settings, for a process that exists to run jobs."""
    torch.set_num_threads(threads)
    torch.backends.cudnn.benchmark = True
    use_true_float32()
    keep_freed_memory(2**30)


def use_true_float32() -> None:
    """By default CUDA's float32 convolutions round their inputs to TF32, which has the 10 bits of float16."""
    torch.backends.cudnn.allow_tf32 = False


def keep_freed_memory(largest: int) -> None:
    """glibc hands large tensors back to the kernel, so that every step faults their pages in anew.

    Keeping those of up to `largest` bytes is faster, but the gaps between them raise the peak.
    """
    if sys.platform == "linux" and hasattr(libc := ctypes.CDLL(None), "mallopt"):
        trim_threshold, mmap_threshold = -1, -3
        # glibc before 2.35 refuses a large threshold. Setting the other alone would freeze this one at 128 KiB.
        if libc.mallopt(mmap_threshold, largest) or libc.mallopt(mmap_threshold, min(largest, OLD_GLIBC_LARGEST)):
            libc.mallopt(trim_threshold, 2**31 - 1)
