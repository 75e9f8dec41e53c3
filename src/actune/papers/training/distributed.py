"""Lets several processes share one batch. With one process, every function here does nothing.

Each process encodes its shard of the images. The features are then gathered, and every process computes the head
and the loss on the whole batch, so that whitening slices, C, G and negatives are those of a single process.
"""

import importlib
from contextlib import AbstractContextManager, nullcontext

import numpy as np
import torch
from torch import Tensor, distributed, nn


def size() -> int:
    return distributed.get_world_size() if distributed.is_initialized() else 1


def rank() -> int:
    return distributed.get_rank() if distributed.is_initialized() else 0


def shard(indices: np.ndarray) -> np.ndarray:
    return indices[_rows(len(indices))]


def _rows(count: int) -> slice:
    return slice(count * rank() // size(), count * (rank() + 1) // size())


def gather(local: Tensor, count: int) -> Tensor:
    """Joins each process's (views, shard, dim) into everyone's (views, count, dim)."""
    if size() == 1:
        return local
    return torch.compiler.disable(_gather)(local, count)  # processes must not wait for each other inside a CUDA graph


def _gather(local: Tensor, count: int) -> Tensor:
    local, rows = local.to(torch.promote_types(local.dtype, torch.float32)), _rows(count)
    whole = local.new_zeros(len(local), count, local.shape[-1])  # a sum, since shards may differ in length
    whole[:, rows] = local.detach()
    distributed.all_reduce(whole)
    # The shards' gradients should add up, and DDP will average them.
    own = local.detach() + (local - local.detach()) * size()
    return torch.cat([whole[:, : rows.start], own, whole[:, rows.stop :]], dim=1)


def anyone(flag: bool) -> bool:
    """Says whether any process has the flag. The hosts agree on it, so that no GPU is waited for."""
    if size() == 1:
        return flag
    votes = torch.tensor(int(flag))
    distributed.all_reduce(votes)
    return bool(votes)


def together(objective: nn.Module, encoders: list[nn.Module]) -> nn.Module:
    """Gives what to call in place of `objective`."""
    if size() == 1:
        return objective
    for encoder in encoders:
        share_batch_norm(encoder)
    return nn.parallel.DistributedDataParallel(objective, broadcast_buffers=False, gradient_as_bucket_view=True)


def sharing_gradients(forward: nn.Module, now: bool) -> AbstractContextManager[object]:
    """Takes what `together` gave. Gradients that accumulate need to be averaged only once."""
    return forward.no_sync() if isinstance(forward, nn.parallel.DistributedDataParallel) and not now else nullcontext()


def share_batch_norm(encoder: nn.Module) -> None:
    """Makes each BatchNorm use the statistics of the whole batch."""
    has_timms = any(type(layer).__name__ == "BatchNormAct2d" for layer in encoder.modules())
    if next(encoder.parameters()).is_cuda:
        # Both replace the layers inside, and keep their tensors. torch's would drop the activation of timm's layer.
        convert = (
            importlib.import_module("timm.layers").convert_sync_batchnorm
            if has_timms
            else nn.SyncBatchNorm.convert_sync_batchnorm
        )
        convert(encoder)
        return
    for norm in encoder.modules():
        if type(norm) in (nn.BatchNorm1d, nn.BatchNorm2d):
            norm.__class__ = _SharedBatchNorm
        elif type(norm).__name__ == "BatchNormAct2d":
            norm.__class__ = _SharedBatchNormAct


class _Sum(torch.autograd.Function):
    @staticmethod
    def forward(context: object, values: Tensor) -> Tensor:
        total = values.clone(memory_format=torch.contiguous_format)
        distributed.all_reduce(total)
        return total

    @staticmethod
    def backward(context: object, gradient: Tensor) -> Tensor:
        return _Sum.forward(context, gradient)


class _SharedBatchNorm(nn.BatchNorm2d):
    """Shares its statistics between processes on CPUs, where torch's SyncBatchNorm does not run."""

    running_mean: Tensor
    running_var: Tensor
    num_batches_tracked: Tensor

    def forward(self, values: Tensor) -> Tensor:
        if values.ndim < 4:  # it stands in for a BatchNorm1d
            return _SharedBatchNorm.forward(self, values.reshape(*values.shape[:2], -1, 1)).view_as(values)
        if not self.training:
            return super().forward(values)
        exact = values.to(self.running_mean.dtype)
        own_mean = exact.mean((0, 2, 3))
        centred = exact - own_mean[:, None, None]
        own_variance, own_mean = centred.square().mean((0, 2, 3)).double(), own_mean.double()
        moments = torch.stack([torch.ones_like(own_mean), own_mean, own_variance + own_mean.square()])
        count, total, squares = _Sum.apply(moments * (values.numel() // values.shape[1]))
        mean = total / count
        variance = squares / count - mean.square()
        with torch.no_grad():
            self.running_mean.lerp_(mean.to(exact.dtype), self.momentum or 0)
            self.running_var.lerp_((variance * count / (count - 1)).to(exact.dtype), self.momentum or 0)
            self.num_batches_tracked.add_(1)
        weight, bias = (self.weight, self.bias) if self.affine else (1, 0)
        scale = weight * (variance + self.eps).rsqrt().to(exact.dtype)
        shift = bias + (own_mean - mean).to(exact.dtype) * scale
        return torch.addcmul(shift[:, None, None], centred, scale[:, None, None]).to(values.dtype)


class _SharedBatchNormAct(_SharedBatchNorm):
    """Stands in for timm's layer, which has dropout and an activation inside."""

    drop: nn.Module
    act: nn.Module

    def forward(self, values: Tensor) -> Tensor:
        return self.act(self.drop(super().forward(values)))
