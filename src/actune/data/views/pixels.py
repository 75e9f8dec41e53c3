"""Changes float batches of images (N, 3, H, W) in [0, 1], each image with its own parameters."""

import torch
from torch import Tensor


def resampling_matrix(start: Tensor, length: Tensor, size_in: int, size_out: int, cubic: bool = False) -> Tensor:
    """Gives (N, out, in), which crops one axis to [start, start + length) and resizes it, antialiased as by Pillow."""
    source = torch.arange(size_in, device=start.device) + 0.5
    target = torch.arange(size_out, device=start.device) + 0.5
    start, length = start[:, None, None], length[:, None, None]
    scale = length / size_out
    distance = (source - (start + target[:, None] * scale)).abs_()
    if cubic:  # Keys' kernel, with a = -1/2
        x = distance / scale.clamp(min=1)
        weights = torch.where(x < 1, (1.5 * x - 2.5) * x * x + 1, (((2.5 - 0.5 * x) * x - 4) * x + 2) * (x < 2))
    else:
        weights = (scale.clamp(min=1) - distance).clamp_(min=0)
    weights.mul_((source > start) & (source < start + length))
    return weights.div_(weights.sum(-1, keepdim=True))


def to_side(images: Tensor, side: int) -> Tensor:
    """Resizes to squares by two matrix products, which every ONNX runtime computes alike."""

    def matrix(line: Tensor) -> Tensor:
        length = torch.ones_like(line, dtype=torch.float32).sum()[None]  # so that an exported graph takes any size
        return resampling_matrix(length * 0, length, line.shape[0], side)[0]

    return matrix(images[0, 0, :, 0]) @ images @ matrix(images[0, 0, 0]).T


def blur_matrix(sigma: Tensor, size: int) -> Tensor:
    """Gives (N, size, size), a Gaussian blur of one axis, with reflected edges and a kernel a tenth of `size`."""
    radius = max(1, size // 20)
    offsets = torch.arange(-radius, radius + 1, device=sigma.device)
    kernel = (-0.5 * (offsets / sigma[:, None]).square()).softmax(-1)
    kernel = torch.where(kernel < 1e-12, 0, kernel)  # denormal floats slow matrix products badly
    taps = (torch.arange(size, device=sigma.device)[:, None] + offsets).abs()
    taps = size - 1 - (size - 1 - taps).abs()
    matrix = kernel.new_zeros(len(sigma), size, size)
    return matrix.scatter_add_(2, taps.expand(len(sigma), -1, -1), kernel[:, None].expand(-1, size, -1))


def apply_matrices(images: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
    count, channels, height, width = images.shape
    narrowed = images.reshape(count, channels * height, width) @ columns.mT
    return rows[:, None] @ narrowed.view(count, channels, height, -1)


def grey(images: Tensor) -> Tensor:
    red, green, blue = images.split(1, dim=1)
    return (red * 0.299).add_(green, alpha=0.587).add_(blue, alpha=0.114)


def blend(images: Tensor, factor: Tensor, to_mean: Tensor, to_grey: Tensor) -> Tensor:
    """Scales each image's distance from black (brightness), its mean grey (contrast) or its grey (saturation)."""
    factor, to_mean, to_grey = (value.view(-1, 1, 1, 1) for value in (factor, to_mean, to_grey))
    anchor = grey(images)
    mean = anchor.mean((2, 3), keepdim=True)
    anchor.mul_((1 - factor) * to_grey).add_((1 - factor) * to_mean * mean)
    return torch.addcmul(anchor, images, factor).clamp_(0, 1)


def shift_hue(images: Tensor, turns: Tensor) -> Tensor:
    """Rotates the hue in HSV space, which keeps each pixel's largest and smallest channel."""
    red, green, blue = images.split(1, dim=1)
    value = images.amax(1, keepdim=True)
    chroma = value - images.amin(1, keepdim=True)
    # By the largest channel. With weights of 0 and 1, lerp chooses as torch.where does, and much faster on a CPU.
    not_red = (blue - red).add_(chroma, alpha=2).lerp_((red - green).add_(chroma, alpha=4), (value - green).sign_())
    sixths = (green - blue).lerp_(not_red, (value - red).sign_())
    sixths.div_(chroma.clamp(min=1e-12)).add_(6 * turns.view(-1, 1, 1, 1))
    # A channel is at its largest within one sixth of its own hue, and at its smallest beyond two.
    distance = sixths - torch.arange(0, 6, 2, device=images.device).view(1, 3, 1, 1)
    distance.sub_((distance / 6).round_(), alpha=6).abs_()
    return torch.addcmul(value, chroma, distance.sub_(1).clamp_(0, 1), value=-1)
