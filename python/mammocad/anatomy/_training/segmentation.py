"""Trains the network that finds the breast, the muscle and the nipple."""

from collections.abc import Sequence

import numpy as np
import torch
from torch.nn import functional

from mammocad.anatomy._training.augmentation import augment_sample
from mammocad.anatomy._training.networks import UNet, load_exported_weights, minimize_loss
from mammocad.anatomy._training.samples import Sample

_NIPPLE_LOSS_WEIGHT = 0.015
_MIN_NIPPLE_AREA = 2  # pixels; less than this remains when a warp moves the nipple out of the image


def fit_segmentation(
    groups: Sequence[tuple[Sequence[Sample], int]], steps: int, seed: int, initial_weights: np.ndarray | None
) -> UNet:
    """Train on batches that take from each group of samples the count paired with it.

    ``initial_weights`` are those of an exported segmentation network. Only its two masks are carried over.
    """
    rng = np.random.default_rng(seed)
    torch.manual_seed(seed)
    network = UNet((16, 32, 48, 64), 3)
    if initial_weights is not None:
        load_exported_weights(network, initial_weights)
        for parameter in network.head.parameters():
            parameter.data[8:] = 0

    def compute_loss() -> torch.Tensor:
        width = int(rng.choice([64, 80, 96, 128], p=[0.35, 0.3, 0.2, 0.15]))
        samples = [group[index] for group, count in groups for index in rng.choice(len(group), count)]
        batch = zip(*(augment_sample(sample, width, rng) for sample in samples), strict=True)
        inputs, targets, weights = (torch.from_numpy(np.stack(planes)) for planes in batch)
        logits = network(inputs.contiguous(memory_format=torch.channels_last)).contiguous()
        mask_loss = functional.binary_cross_entropy_with_logits(logits[:, :2], targets[:, :2], weights)
        # The nipple plane is a softmax over positions, and its target a region that holds the nipple.
        region = targets[:, 2].flatten(1)
        probability = (logits[:, 2].flatten(1).softmax(1) * region).sum(1)
        nipple_loss = -(torch.log(probability + 1e-4) * (region.sum(1) > _MIN_NIPPLE_AREA)).mean()
        return mask_loss + _NIPPLE_LOSS_WEIGHT * nipple_loss

    minimize_loss(network, compute_loss, steps, 8e-3 if initial_weights is None else 2.5e-3)
    return network
