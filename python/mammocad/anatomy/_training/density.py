"""Trains the density network from radiologists' BI-RADS categories.

The network labels pixels, and the mean of its labels is the dense percentage. Three losses shape it: the
percentage lies in its category's range, the views of one breast agree, and dense pixels are the brightest.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch.nn import functional

from mammocad.anatomy._density import build_density_planes
from mammocad.anatomy._training.networks import UNet, minimize_loss

_TARGET_LIMITS = (25, 50, 75)  # where categories B, C and D begin in the fourth edition of BI-RADS
_ORDINAL_SCALE = 0.055  # of the logistic disagreement between the network and a radiologist, as a fraction
_AGREEMENT_WEIGHT = 25
_PIXEL_WEIGHT = 0.7


class BreastSample(NamedTuple):
    """The ``(2, rows, cols)`` intensities and tissue fractions of each view of a breast, and its category."""

    views: Sequence[np.ndarray]
    category_index: int


def fit_density(groups: Sequence[tuple[Sequence[BreastSample], int]], steps: int, seed: int) -> UNet:
    """Train on batches that take from each group of breasts the count paired with it."""
    rng = np.random.default_rng(seed)
    torch.manual_seed(seed)
    network = UNet((8, 16, 32, 48), 1)
    limits = torch.tensor([-np.inf, *_TARGET_LIMITS, np.inf]) / 100

    def compute_loss() -> torch.Tensor:
        breasts = [group[index] for group, count in groups for index in rng.choice(len(group), count)]
        inputs = _augment_views([view for breast in breasts for view in breast.views], rng)
        view_counts = torch.tensor([len(breast.views) for breast in breasts])
        categories = torch.tensor([breast.category_index for breast in breasts]).repeat_interleave(
            view_counts
        )
        logits = network(inputs.contiguous(memory_format=torch.channels_last))[:, 0]
        tissue = inputs[:, 2]
        fractions = (logits.sigmoid() * tissue).sum((1, 2)) / tissue.sum((1, 2))
        lower, upper = (
            torch.sigmoid((limits[categories + offset] - fractions) / _ORDINAL_SCALE) for offset in (0, 1)
        )
        disagreement = torch.cat([views - views.mean() for views in fractions.split(view_counts.tolist())])
        targets = _select_brightest(inputs[:, 0], tissue, fractions.detach())
        return (
            -torch.log(upper - lower + 0.003).mean()
            + _AGREEMENT_WEIGHT * disagreement.square().mean()
            + _PIXEL_WEIGHT * functional.binary_cross_entropy_with_logits(logits, targets, tissue)
        )

    minimize_loss(network, compute_loss, steps, 6e-3)
    return network


def _select_brightest(pixels: torch.Tensor, tissue: torch.Tensor, fractions: torch.Tensor) -> torch.Tensor:
    """Return, for each image, the mask of the brightest ``fractions`` of its tissue."""
    values, inside = pixels.numpy(), tissue.numpy() > 0.5
    levels = [
        np.quantile(image[mask][::7], 1 - fraction)
        for image, mask, fraction in zip(values, inside, fractions.tolist(), strict=True)
    ]
    return (pixels > torch.tensor(levels)[:, None, None]).float()


def _augment_views(views: Sequence[np.ndarray], rng: np.random.Generator) -> torch.Tensor:
    """Return the input planes of each view after a random affine warp, mirroring and intensity curve."""
    batch = torch.from_numpy(np.stack(views))
    matrices = np.eye(2, 3) + rng.normal(0, [0.06, 0.06, 0.04], (len(views), 2, 3))
    matrices[:, 0] *= rng.choice([-1, 1], (len(views), 1))
    grid = functional.affine_grid(torch.from_numpy(matrices).float(), list(batch.shape), align_corners=False)
    planes = []
    for pixels, tissue in functional.grid_sample(batch, grid, align_corners=False).numpy():
        curved = (pixels / pixels.max()).clip(0) ** float(np.exp(rng.normal(0, 0.2)))
        planes.append(build_density_planes(curved, tissue))
    return torch.from_numpy(np.stack(planes))
