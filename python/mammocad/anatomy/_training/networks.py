"""The U-Net that both anatomy networks use, and their optimiser loop."""

import io
from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np
import torch
from torch import nn
from torch.nn import functional


def _build_convolution(inputs: int, outputs: int, size: int = 3, stride: int = 1) -> nn.Module:
    padding = (size - 1) // 2
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, size, stride, padding, bias=False), nn.BatchNorm2d(outputs), nn.ReLU()
    )


class UNet(nn.Module):
    """Maps three input planes to ``outputs`` planes of logits, at the same size."""

    def __init__(self, widths: Sequence[int], outputs: int) -> None:
        super().__init__()
        steps = list(pairwise(widths))
        self.stem = _build_convolution(3, widths[0], 4, 2)
        self.down = nn.ModuleList(
            nn.Sequential(_build_convolution(fine, coarse, 3, 2), _build_convolution(coarse, coarse))
            for fine, coarse in steps
        )
        self.bottom = nn.Sequential(*(_build_convolution(widths[-1], widths[-1]) for _ in range(2)))
        self.narrow = nn.ModuleList(nn.Conv2d(coarse, fine, 1) for fine, coarse in steps[::-1])
        self.up = nn.ModuleList(_build_convolution(fine, fine) for fine, _ in steps[::-1])
        self.head = nn.Conv2d(widths[0], outputs * 4, 1)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x, skips = self.stem(x), []
        for down in self.down:
            skips.append(x)
            x = down(x)
        x = x + self.bottom(x)
        for narrow, up in zip(self.narrow, self.up, strict=True):
            x = up(functional.interpolate(narrow(x), scale_factor=2.0, mode="bilinear") + skips.pop())
        return functional.pixel_shuffle(self.head(x), 2)


def load_exported_weights(network: UNet, weights: np.ndarray) -> None:
    """Load ncnn's float16 weight file of the same U-Net, with its batch norms folded in."""
    for block in list(network.modules()):
        if isinstance(block, nn.Sequential) and isinstance(block[0], nn.Conv2d):
            block[0].bias, block[1] = nn.Parameter(torch.empty(block[0].out_channels)), nn.Identity()
    decoder = [layer for pair in zip(network.narrow, network.up, strict=True) for layer in pair]
    stream = io.BytesIO(weights.tobytes())
    for layer in nn.Sequential(network.stem, network.down, network.bottom, *decoder, network.head).modules():
        if isinstance(layer, nn.Conv2d):
            stream.read(4)  # the data type's tag
            for parameter, dtype in zip(layer.parameters(), map(np.dtype, ("<f2", "<f4")), strict=True):
                values = np.frombuffer(stream.read(parameter.numel() * dtype.itemsize), dtype)
                parameter.data = torch.from_numpy(values.astype(np.float32)).view_as(parameter)


def minimize_loss(
    network: nn.Module, compute_loss: Callable[[], torch.Tensor], steps: int, learning_rate: float
) -> None:
    """Run AdamW on a one-cycle schedule, and leave ``network`` in evaluation mode."""
    network.to(memory_format=torch.channels_last)
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=0.05, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, learning_rate, total_steps=steps, pct_start=0.1)
    for _ in range(steps):
        optimizer.zero_grad()
        compute_loss().backward()
        nn.utils.clip_grad_norm_(network.parameters(), 0.5)
        optimizer.step()
        schedule.step()
    network.eval()
