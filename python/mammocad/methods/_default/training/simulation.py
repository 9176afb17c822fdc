"""Training patches for the patch network: simulated calcifications in real normal tissue."""

from dataclasses import replace

import numpy as np
from PIL import Image
from scipy import ndimage

from mammocad import filters, phantom
from mammocad.methods._default.microcalcifications import equalize_noise, extract_strip_candidates
from mammocad.methods._default.strips import COARSE_MM, Strip

_GROUP_COUNT, _BALL_COUNT, _VESSEL_COUNT = 130, 14, 6  # in each image
_MARGIN = 16  # pixels; the room that is left for drawing around each site


def simulate_patches(strip: Strip, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Add microcalcifications and benign look-alikes to a normal image, and search it as detection does.

    Returns the candidates' patches, and which of them are on a microcalcification.
    """
    is_fine = rng.random() < 0.25
    if is_fine:
        strip = _enlarge_strip(strip, rng)
    intensity, centres = _add_calcium(strip, rng)
    if not is_fine:
        intensity = _vary_detector(intensity, rng)
    peaks, patches = extract_strip_candidates(replace(strip, intensity=intensity))
    is_positive, is_adjacent = (ndimage.maximum_filter(centres, size)[*peaks.T] for size in (3, 5))
    is_certain = is_positive | ~is_adjacent
    return patches[is_certain], is_positive[is_certain]


def _enlarge_strip(strip: Strip, rng: np.random.Generator) -> Strip:
    """The middle of the tissue as the fine search sees it: with fine noise, or merely interpolated."""
    rows, cols = strip.intensity.shape
    zoom = rng.uniform(1.5, 2.2)
    top, left = np.argwhere(strip.is_searched).mean(0) / strip.is_searched.shape * (1 - 1 / zoom)
    box = np.array([left, top, left + 1 / zoom, top + 1 / zoom])
    resampling = [Image.Resampling.NEAREST, Image.Resampling.BILINEAR, Image.Resampling.BICUBIC][
        rng.integers(3)
    ]
    intensity = np.asarray(
        Image.fromarray(strip.intensity).resize(
            (cols, rows), resampling, tuple(box * (cols, rows, cols, rows))
        )
    )
    cells = strip.is_searched.shape[::-1]
    searched = np.asarray(
        Image.fromarray(strip.is_searched).resize(cells, box=tuple(box * np.tile(cells, 2)))
    )
    if rng.random() < 0.5:
        texture = filters.gaussian(rng.standard_normal(intensity.shape, np.float32), rng.uniform(0.2, 0.7))
        intensity = (
            intensity
            + draw_log_uniform(0.5, 4, rng) * _estimate_step(strip.intensity) * texture / texture.std()
        )
    return replace(
        strip, intensity=np.rint(intensity) if rng.random() < 0.5 else intensity, is_searched=searched
    )


def _add_calcium(strip: Strip, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """The image with calcium added, and a mask of the microcalcifications' centres."""
    calcium, centres = np.zeros_like(strip.intensity), np.zeros(strip.intensity.shape, bool)
    breast = filters.resize(strip.is_searched.view(np.uint8), centres.shape) > 0.5
    sites = np.argwhere(breast & (strip.intensity > np.percentile(strip.intensity[breast], 8)))
    for site in rng.choice(sites, _GROUP_COUNT):
        strength, size_mm = draw_log_uniform(40, 180, rng), draw_log_uniform(0.3, 0.7, rng)
        blur_mm = rng.uniform(0.08, 0.14)
        for centre in site + rng.normal(0, draw_log_uniform(3, 14, rng), (rng.integers(1, 9), 2)):
            window, y, x = _crop_around(calcium, centre, 6)
            window += strength * phantom._render_microcalcification(
                y, x, size_mm * np.exp(rng.normal(0, 0.22)), blur_mm, rng
            )
            _crop_around(centres, centre, 0)[0][:] = True
    for site in rng.choice(sites, _BALL_COUNT):
        window, y, x = _crop_around(calcium, site + rng.random(2), _MARGIN)
        distance_mm = np.hypot(y, x * np.exp(rng.normal(0, 0.12)))
        window += draw_log_uniform(15, 90, rng) * _project_shell(
            distance_mm, draw_log_uniform(0.65, 2, rng), 0.3, rng
        )
    for site in rng.choice(sites, _VESSEL_COUNT):
        window, y, x = _crop_around(calcium, site, 70)
        angle, bend = rng.uniform(0, np.pi), rng.normal(0, 0.03)
        along, across = y * np.cos(angle) + x * np.sin(angle), x * np.cos(angle) - y * np.sin(angle)
        tube = _project_shell(np.abs(across + bend * along**2), draw_log_uniform(0.15, 1.2, rng), 0.6, rng)
        window += draw_log_uniform(10, 50, rng) * tube * (1 - (along / 14) ** 4).clip(0)
    # Contrast follows the noise, as both follow the slope of the film's curve.
    noise = equalize_noise(strip)[1]
    typical = np.median(noise[breast])
    return strip.intensity + calcium * np.sqrt(typical * np.minimum(noise, 1.5 * typical)), centres


def _project_shell(
    distance_mm: np.ndarray, radius_mm: float, texture: float, rng: np.random.Generator
) -> np.ndarray:
    """The shadow of a hollow, unevenly calcified ball or tube: an oil cyst, or an artery's wall."""
    outer, inner = (
        np.sqrt((r**2 - (distance_mm / radius_mm) ** 2).clip(0)) for r in (1, rng.uniform(0, 0.9))
    )
    lumps = filters.gaussian(rng.standard_normal(distance_mm.shape), rng.uniform(0.7, 1.5))
    shadow = (outer - inner) * np.exp(rng.uniform(0.3, 1) * texture * lumps / lumps.std())
    return filters.gaussian(shadow, 0.55) * 1.5


def _crop_around(
    plane: np.ndarray, centre: np.ndarray, radius: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The part of a plane within ``radius`` pixels of ``centre``, and its offsets in millimetres."""
    middle = np.rint(centre).astype(int).clip(0, np.subtract(plane.shape, 1))
    spans = list(map(slice, np.maximum(middle - radius, 0), np.minimum(middle + radius + 1, plane.shape)))
    y, x = np.ogrid[*spans]
    return plane[*spans], (y - centre[0]) * COARSE_MM, (x - centre[1]) * COARSE_MM


def _vary_detector(intensity: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The image as it is, or as a softer, a sharpened or a noisier detector would give it."""
    style = rng.random()
    if style < 0.1:
        return filters.gaussian(intensity, rng.uniform(0.4, 0.7))
    if style < 0.25:
        between = np.rint(np.multiply(intensity.shape, draw_log_uniform(1.1, 3, rng))).astype(int)
        return filters.resize(filters.resize(intensity, tuple(between)), intensity.shape)
    if style < 0.35:
        return intensity + rng.uniform(0.5, 2) * (intensity - filters.gaussian(intensity, rng.uniform(1, 3)))
    if style < 0.5:
        return intensity + rng.uniform(0.5, 2) * _estimate_step(intensity) * rng.standard_normal(
            intensity.shape, np.float32
        )
    return intensity


def _estimate_step(intensity: np.ndarray) -> float:
    """The typical difference between neighbouring pixels of tissue."""
    return float(np.median(np.abs(np.diff(intensity, axis=0))[intensity[1:] > intensity.mean()]))


def draw_log_uniform(low: float, high: float, rng: np.random.Generator) -> float:
    return low * (high / low) ** rng.random()
