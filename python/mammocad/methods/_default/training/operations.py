"""The filters of ``channels.Operations`` for batches of tensors."""

from collections.abc import Sequence
from functools import cache

import torch
from torch.nn import functional

from mammocad.methods._default.channels import Operations


def apply_gaussian(images: torch.Tensor, sigma: float) -> torch.Tensor:
    """Blur by two matrix products, which on a GPU are faster than a convolution with one channel."""
    vertical, horizontal = (_build_blur_matrix(side, sigma, images.device) for side in images.shape[-2:])
    mean = images.mean((-2, -1), keepdim=True)  # subtracted, because TensorFloat-32 has 10 bits of precision
    return vertical @ (images - mean) @ horizontal.T + mean


def resize(images: torch.Tensor, shape: Sequence[int]) -> torch.Tensor:
    """Shrink by an integer factor with area means, or enlarge by linear interpolation."""
    if shape[0] < images.shape[-2]:
        return functional.avg_pool2d(images, images.shape[-2] // shape[0])
    return functional.interpolate(images, tuple(shape), mode="bilinear")


@cache
def _build_blur_matrix(side: int, sigma: float, device: torch.device) -> torch.Tensor:
    positions = torch.arange(side, device=device)
    distances = (positions[:, None] - positions).abs() / sigma
    weights = torch.exp(-0.5 * distances.clamp(max=5) ** 2) * (distances <= 4)
    return weights / weights.sum(1, keepdim=True)


TENSOR_OPERATIONS = Operations(apply_gaussian, resize, torch.maximum)
