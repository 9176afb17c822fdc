"""The two networks of the image check, and their training loop."""

from collections.abc import Callable

import torch
from torch import nn
from torch.nn import functional

Batch = tuple[torch.Tensor, torch.Tensor]
"""Input planes, and a target for each output. A target of NaN is excluded from the loss."""


def _build_convolution(input_count: int, output_count: int, size: int = 3, stride: int = 1) -> nn.Module:
    convolution = nn.Conv2d(input_count, output_count, size, stride, (size - 1) // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(output_count), nn.ReLU())


def build_layout_network(output_count: int) -> nn.Module:
    """Return a network from the planes of a thumbnail to ``output_count`` logits."""
    return nn.Sequential(
        _build_convolution(2, 16, 4, 2),
        _build_convolution(16, 24, stride=2),
        _build_convolution(24, 48, stride=2),
        _build_convolution(48, 48),
        _build_convolution(48, 64, stride=2),
        _build_convolution(64, 64),
        _build_convolution(64, 96, stride=2),
        nn.Conv2d(96, 96, 3),
        nn.ReLU(),
        nn.Conv2d(96, output_count, 1),
    )


def build_texture_network(output_count: int) -> nn.Module:
    """Return a network from a texture plane of any size to a map, whose mean is the logit of a negative."""
    return nn.Sequential(
        _build_convolution(1, 16, 4, 2),
        _build_convolution(16, 24, stride=2),
        _build_convolution(24, 32),
        _build_convolution(32, 48, stride=2),
        nn.Conv2d(48, output_count, 1),
    )


def fit_network(
    network: nn.Module, draw_batch: Callable[[], Batch], step_count: int, output_weights: list[float]
) -> nn.Module:
    """Minimise the weighted binary cross-entropy of each output's spatial mean."""
    network = network.to(memory_format=torch.channels_last)
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=0.05, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 5e-3, total_steps=step_count, pct_start=0.1)
    for _ in range(step_count):
        planes, targets = draw_batch()
        logits = network(planes.contiguous(memory_format=torch.channels_last)).mean((2, 3))
        weights = targets.isfinite() * torch.tensor(output_weights)
        loss = functional.binary_cross_entropy_with_logits(logits, targets.nan_to_num(), weights)
        optimizer.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(network.parameters(), 1)
        optimizer.step()
        schedule.step()
    return network.eval()
