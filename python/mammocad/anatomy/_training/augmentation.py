"""Random augmentation for the segmentation network: other scanners, framings and artefacts."""

import numpy as np
import torch
from torch.nn import functional

from mammocad.anatomy._segmentation import INPUT_SIDE, build_input_planes
from mammocad.anatomy._training.samples import Sample


def augment_sample(sample: Sample, width: int, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
    """Return the input planes, targets and loss weights of one random ``INPUT_SIDE`` x ``width`` image."""
    planes = np.concatenate(
        [sample.pixels[None], sample.targets, sample.weights, np.ones_like(sample.pixels)[None]]
    )
    if sample.is_digital:
        _vary_digital_intensities(planes, sample, rng)
    else:
        planes[0] = _vary_film_intensities(sample, rng)
    cropped = rng.random() < 0.08
    planes = _warp_planes(planes, width, cropped, rng)
    pixels, targets, weights, coverage = planes[0], planes[1:4], planes[4:6], planes[6]
    weights += 1 - coverage
    if cropped:
        weights[1] *= 1 - targets[1]
        targets[2] = 0
    else:
        pixels += (1 - coverage) * rng.choice([0, pixels[coverage > 0.99].min()])
        _add_artefacts(pixels, targets, weights, 0.08 if sample.is_digital else 0.2, rng)
    pixels += 0.0015 * rng.random() ** 2 * rng.standard_normal(pixels.shape, np.float32)
    arrays = [build_input_planes(pixels), targets, weights]
    if width == INPUT_SIDE and rng.random() < 0.15:
        arrays = [array.transpose(0, 2, 1) for array in arrays]
    flips = tuple(axis for axis, probability in ((1, 0.08), (2, 0.5)) if rng.random() < probability)
    return tuple(np.flip(array, flips) for array in arrays)


def _vary_digital_intensities(planes: np.ndarray, sample: Sample, rng: np.random.Generator) -> None:
    """Apply another vendor's curve or the peripheral fall-off of film, and sometimes hide the nipple."""
    if rng.random() < 0.3:
        planes[:2] *= 1 - (2 * sample.protrusion).clip(0, 1)
    pixels, breast = planes[0], planes[1]
    style = rng.random()
    if style < 0.25:
        pixels += rng.uniform(0.2, 0.9) * breast
        pixels *= np.tanh(sample.skin_depth / rng.uniform(4, 16))
        planes[4] *= (sample.skin_depth > 4) | (breast < 0.1)
    elif style < 0.5:  # raw values, before the display window, have air far below tissue
        pixels += rng.uniform(0, 1.5) ** 2 * breast
    elif style < 0.7:
        pixels **= np.exp(rng.uniform(-0.4, 0.3))
    pixels /= pixels.max()


def _vary_film_intensities(sample: Sample, rng: np.random.Generator) -> np.ndarray:
    """Apply another film's response curve."""
    pixels, style = sample.pixels, rng.random()
    if style > 0.65:
        return pixels
    if style < 0.25:
        air = np.percentile(pixels[sample.targets[0] < 0.5], rng.uniform(30, 90))
        pixels = (pixels - air).clip(0)
    pixels = pixels ** np.exp(rng.uniform(-0.5, 0.3))
    if rng.random() < 0.5:
        pixels = np.tanh(pixels * rng.uniform(0.5, 2.2))
    return pixels / pixels.max() + rng.choice([0, rng.uniform(0, 0.15)])


def _warp_planes(planes: np.ndarray, width: int, cropped: bool, rng: np.random.Generator) -> np.ndarray:
    """Zoom, stretch and shear the planes, with the chest wall at the left edge of the result or inside it."""
    rows, cols = planes.shape[1:]
    row_zoom = INPUT_SIDE / rows * (rng.uniform(1.8, 5) if cropped else rng.uniform(0.75, 1.25))
    col_zoom = row_zoom * np.exp(rng.uniform(-0.25, 0.3))
    y, x = np.mgrid[:INPUT_SIDE, :width].astype(np.float32) + 0.5
    y = (y - INPUT_SIDE / 2) / row_zoom
    if cropped:
        centre = rng.choice(np.argwhere(planes[1] > 0.5))
        y += np.clip(centre[0], INPUT_SIDE / 2 / row_zoom, rows - INPUT_SIDE / 2 / row_zoom)
        x = x / col_zoom + max(centre[1] - width / 2 / col_zoom, 0)
    else:
        margin = rng.uniform(0, max(width - 0.8 * cols * col_zoom, 3)) * (rng.random() < 0.4)
        x = (x - margin) / col_zoom
        # Shifting the image under its chest-wall edge changes how much muscle is visible.
        hidden = x < 0
        x = x + rng.uniform(0, 0.04) * cols + rng.uniform(-0.12, 0.12) * y * (rng.random() < 0.4)
        x -= min(x[~hidden].min(), 0) - 0.5
        y += rows * rng.uniform(0.44, 0.56) + rng.uniform(-0.2, 0.2) * x
        if rng.random() < 0.7:
            y = y.clip(0.5, rows - 0.5)
        x[hidden] = -9
    grid = torch.from_numpy(np.stack([2 * x / cols - 1, 2 * y / rows - 1], -1).astype(np.float32))
    return functional.grid_sample(torch.from_numpy(planes)[None], grid[None], align_corners=False)[0].numpy()


def _add_artefacts(
    pixels: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
    edge_probability: float,
    rng: np.random.Generator,
) -> None:
    """Draw labels, lettering, tape and white scanner edges."""
    rows, cols = pixels.shape
    white = pixels.max() * rng.uniform(0.8, 1.5)
    for _ in range(rng.integers(4)):
        top, left = int(rows * rng.random() ** 2), rng.integers(cols)
        box = np.s_[top : top + rng.integers(3, 22), left : left + rng.integers(3, 18)]
        if targets[0][box].max() < 0.1:
            pattern = rng.random(pixels[box].shape) ** rng.choice([0.05, 0.3, 3])
            pixels[box] = np.maximum(pixels[box], white * rng.uniform(0.3, 1) * pattern)
    if rng.random() < 0.15:
        pixels[: rng.integers(2, 12), : rng.integers(cols)] += rng.uniform(0.03, 0.3)
    y, x = np.ogrid[:rows, :cols]
    sides = (y, x, 5), (rows - 1 - y, x, 5), (x, y, 3), (cols - 1 - x, y, cols / 4)
    for depth, offset, max_width in sides:
        if rng.random() < edge_probability:
            edge = (max_width * rng.random() ** 1.5 + rng.normal(0, 0.012) * offset - depth).clip(0, 1)
            pixels += edge * (white - pixels)
            targets *= 1 - edge
            np.maximum(weights, edge, out=weights)
