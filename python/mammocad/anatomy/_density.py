"""Runs the density network on the breast's bounding box."""

from typing import NamedTuple

import numpy as np

from mammocad import filters, greys, masks
from mammocad._inference.network import Network
from mammocad._support._logistic import logistic
from mammocad.model import Model

INPUT_SHAPE = (112, 80)


class DensityInput(NamedTuple):
    """An image, and logits of its shape that are positive in the breast without its muscle."""

    pixels: np.ndarray
    tissue_logits: np.ndarray


def crop_tissue(source: DensityInput) -> tuple[np.ndarray, np.ndarray, tuple[slice, slice]]:
    """Return the intensities and the tissue fraction in the tissue's box at ``INPUT_SHAPE``, and that box."""
    box = masks.bounds(source.tissue_logits > 0)
    tissue = logistic(2 * source.tissue_logits[box])
    return filters.resize(source.pixels[box], INPUT_SHAPE), filters.resize(tissue, INPUT_SHAPE), box


def build_density_planes(pixels: np.ndarray, tissue: np.ndarray) -> np.ndarray:
    """Return the intensity standardised within ``tissue``, its fine detail, and ``tissue``."""
    inside = tissue >= tissue.max() / 2
    count = int(np.count_nonzero(inside))
    low, high = greys.ranked(pixels, [count // 20, -1 - count // 50], mask=inside)
    scaled = ((pixels - low) / (high - low or 1)).clip(-0.2, 1.4)
    return np.stack([(3 * scaled - 1) * tissue, 10 * (scaled - filters.gaussian(scaled, 2)) * tissue, tissue])


def predict_density(source: DensityInput, model: Model) -> tuple[np.ndarray, float | None]:
    """Return the logits of dense tissue at the source's shape, and the dense percentage of the tissue."""
    dense = source.tissue_logits.copy()
    if dense.max() <= 0:
        return dense, None
    pixels, tissue, box = crop_tissue(source)
    logits = run_mirrored(Network.load(model.arrays, "density"), build_density_planes(pixels, tissue))[0]
    fraction = float(np.average(logistic(logits), weights=tissue))
    # The mask is the most probably dense part of the tissue whose area is that fraction.
    logits = filters.resize(logits, dense[box].shape)
    inside = dense[box] > 0
    (level,) = greys.ranked(logits, [int((1 - fraction) * (np.count_nonzero(inside) - 1))], mask=inside)
    dense[box] = np.minimum(dense[box], logits - level)
    return dense, 100 * fraction


def run_mirrored(network: Network, planes: np.ndarray) -> np.ndarray:
    """Average the outputs for ``planes`` and their mirror image, so that mirroring the input mirrors it."""
    return (network(planes) + network(planes[..., ::-1])[..., ::-1]) / 2
