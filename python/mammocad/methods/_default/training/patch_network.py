"""Trains the patch network from scratch, on simulated calcifications in normal images."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import nn
from torch.nn.utils import fuse_conv_bn_eval

from mammocad._support._patches import Layer
from mammocad.anatomy import segment
from mammocad.datasets import Case
from mammocad.methods._default.microcalcifications import STRIDES
from mammocad.methods._default.strips import COARSE_MM, resample_breast
from mammocad.methods._default.training.simulation import simulate_patches

STEP_COUNT = 24_000

_SHAPES = ((1, 16, 5), (16, 16, 3), (16, 48, 6), (48, 32, 1))  # input width, output width, kernel size
_COPY_COUNT = 12  # of each image, each with other calcifications
_BATCH_SIZE = 256


def pretrain_layers(normal_cases: Sequence[Case], step_count: int, seed: int) -> list[Layer]:
    """Train on patches in all eight orientations, and merge each batch norm into its convolution."""
    rng = np.random.default_rng(seed)
    images = (case.read() for case in normal_cases)
    strips = (strip for image in images for strip in resample_breast(image, segment(image), COARSE_MM))
    drawn = (simulate_patches(strip, rng) for strip in strips for _ in range(_COPY_COUNT))
    patches, labels = map(np.concatenate, zip(*((x.astype(np.float16), y) for x, y in drawn), strict=True))
    inputs, targets = torch.from_numpy(patches)[:, None], torch.from_numpy(labels).float()

    torch.manual_seed(seed)
    blocks = [
        nn.Sequential(nn.Conv2d(*shape, stride, bias=False), nn.BatchNorm2d(shape[1]), nn.ReLU())
        for shape, stride in zip(_SHAPES, STRIDES, strict=False)
    ]
    network = nn.Sequential(*blocks, nn.Conv2d(_SHAPES[-1][1], 1, 1)).to(memory_format=torch.channels_last)
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=0.05, fused=True)
    scheduler = torch.optim.lr_scheduler.OneCycleLR(optimizer, 1e-2, step_count + 1, pct_start=0.1)
    for step in range(step_count):
        batch = torch.randint(len(inputs), (_BATCH_SIZE,))
        x = inputs[batch].rot90(step, (2, 3))
        logits = network((x.mT if step & 4 else x).float().contiguous(memory_format=torch.channels_last))
        optimizer.zero_grad()
        nn.functional.binary_cross_entropy_with_logits(logits.ravel(), targets[batch]).backward()
        optimizer.step()
        scheduler.step()
    network.eval()
    convolutions = [*(fuse_conv_bn_eval(block[0], block[1]) for block in blocks), network[-1]]
    return [
        Layer(layer.weight.detach().contiguous().numpy(), layer.bias.detach().numpy(), stride)
        for layer, stride in zip(convolutions, STRIDES, strict=True)
    ]


def store_layers(layers: Sequence[Layer], name: str) -> dict[str, np.ndarray]:
    """Return the arrays from which ``get_layers`` reads these layers."""
    return {
        f"{name}.{index}.{part}": array
        for index, layer in enumerate(layers)
        for part, array in (("weights", layer.weights), ("bias", layer.bias))
    }
