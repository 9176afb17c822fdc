"""Corrections of pixel values. None modifies its input."""

from dataclasses import replace

import numpy as np

from mammocad.findings import Note
from mammocad.mammogram import Mammogram

_SAMPLES_PER_SIDE = 128
_MIN_FLOAT_RANGE, _MAX_FLOAT_MAGNITUDE = 1e-3, 1e6
_MAX_OFFSET = 100  # in units of the range; float32 then still resolves 1e-5 of it

_LABEL_RATIO = 2  # of a label's intensity to the brightest tissue's, both above the darkest pixel
_MAX_LABEL_FRACTION, _LABEL_EDGE_FRACTION = 0.25, 0.005
_MAX_LABEL_SPREAD = 0.05  # its interquartile range over its intensity
_MIN_TISSUE_LEVELS = 32
_MAX_JUMP_FRACTION = 0.02
_MAX_BORDER_LEVEL = 0.02  # of the range
_MIN_ATTENUATION = 3  # the intensity in air over that behind dense tissue


def add_note(image: Mammogram, code: str, message: str) -> Mammogram:
    """Return ``image`` with a note of ``code``, unless it has one."""
    is_noted = any(note.code == code for note in image.notes)
    return image if is_noted else replace(image, notes=(*image.notes, Note(code, message)))


def _sort_samples(image: Mammogram) -> np.ndarray:
    grid = tuple(slice(None, None, max(side // _SAMPLES_PER_SIDE, 1)) for side in image.shape)
    samples = image.pixels[grid]
    if image.padding is not None and not image.padding[grid].all():
        samples = samples[~image.padding[grid]]
    return np.sort(samples.astype(float), axis=None)


def _replace_pixels(image: Mammogram, pixels: np.ndarray) -> Mammogram:
    """Padding stays dark, and the display table no longer applies."""
    if image.padding is not None:
        pixels[image.padding] = pixels[~image.padding].min()
    return replace(image, pixels=pixels, display=None)


def normalise_float_range(image: Mammogram) -> Mammogram:
    """Rescale floats whose squares would underflow or overflow, or whose offset would round them away."""
    if image.pixels.dtype.kind != "f":
        return image
    low, high = float(image.pixels.min()), float(image.pixels.max())
    magnitude = max(-low, high)
    if magnitude > _MAX_OFFSET * (high - low):
        return _replace_pixels(image, ((image.pixels.astype(float) - low) / (high - low)).astype(np.float32))
    if high - low < _MIN_FLOAT_RANGE or magnitude > _MAX_FLOAT_MAGNITUDE:
        return _replace_pixels(image, (image.pixels / np.float64(magnitude)).astype(np.float32))
    return image


def clip_bright_labels(image: Mammogram) -> Mammogram:
    """Lower uniform areas that are far brighter than any tissue, such as 65,535 in 12-bit data."""
    samples = _sort_samples(image)
    low, levels = samples[0], samples - samples[0]
    # A gap in the histogram separates them. It may hold a few pixels of their antialiased edges.
    first, edge_count = int((1 - _MAX_LABEL_FRACTION) * len(levels)), int(_LABEL_EDGE_FRACTION * len(levels))
    extended = np.append(levels, np.full(edge_count + 1, float(image.pixels.max()) - low))
    gaps = first + np.flatnonzero(extended[first + edge_count + 1 :] > _LABEL_RATIO * levels[first:])
    for index in gaps[np.diff(gaps, prepend=-2) > 1]:
        label_levels = np.percentile(extended[index + edge_count + 1 :], [25, 75])
        is_uniform = np.ptp(label_levels) <= _MAX_LABEL_SPREAD * label_levels[1]
        if is_uniform and np.count_nonzero(np.diff(levels[:index])) >= _MIN_TISSUE_LEVELS:
            brightest = samples[samples <= low + 1.25 * levels[index]].max()
            is_label = image.pixels > low + _LABEL_RATIO * levels[index]
            pixels = np.where(is_label, image.pixels.dtype.type(brightest), image.pixels)
            message = f"pixels far brighter than any tissue, such as a label's, were lowered to {brightest:g}"
            return add_note(replace(image, pixels=pixels), "bright_label_clipped", message)
    return image


def _sample_rows(image: Mammogram) -> np.ndarray:
    return image.pixels[:: max(image.shape[0] // 32, 1)].astype(np.float32)


def is_binary(image: Mammogram) -> bool:
    """Return whether a subsample of the image has at most two values."""
    rows = _sample_rows(image)
    return bool(((rows == rows.min()) | (rows == rows.max())).all())


def has_overflow(image: Mammogram) -> bool:
    """Return whether many neighbouring pixels differ by over half of the range, which tissue never does."""
    rows = _sample_rows(image)
    return bool(np.sum(np.abs(np.diff(rows)) > np.ptp(rows) / 2) > _MAX_JUMP_FRACTION * rows.size)


def find_bright_interior(image: Mammogram) -> Mammogram | None:
    """Return the image without its black border, if it has one and two bright corners inside it."""
    step = max(min(image.shape) // _SAMPLES_PER_SIDE, 1)
    samples = image.pixels[::step, ::step].astype(np.float32)
    samples -= samples.min()
    is_content = samples > _MAX_BORDER_LEVEL * samples.max()
    if not is_content.any():
        return None
    rows, cols = (np.flatnonzero(is_content.any(axis)) for axis in (1, 0))
    interior = samples[rows[0] : rows[-1] + 1, cols[0] : cols[-1] + 1]
    height, width = interior.shape
    corners = interior[np.ix_([height // 20, -1 - height // 20], [width // 20, -1 - width // 20])]
    if interior.shape == samples.shape or np.count_nonzero(corners > 0.7 * samples.max()) < 2:
        return None
    window = np.s_[rows[0] * step : rows[-1] * step + 1, cols[0] * step : cols[-1] * step + 1]
    return Mammogram(image.pixels[window], image.spacing_mm)


def invert_intensity(image: Mammogram) -> Mammogram:
    """Return the positive of a negative."""
    pixels = -image.pixels if image.pixels.dtype.kind == "f" else ~image.pixels
    message = "the image is a negative, in which denser tissue is darker; it was inverted for analysis"
    return add_note(_replace_pixels(image, pixels), "polarity_corrected", message)


def _measure_intensity_range(image: Mammogram) -> tuple[float, float]:
    """Return the values in dense tissue and in air, for an image in which air is brightest."""
    samples = _sort_samples(image)
    return samples[len(samples) // 50], samples[-1]


def may_be_raw(image: Mammogram) -> bool:
    """Return whether a negative has the range of linear intensity, and no header that denies it."""
    floor, air = _measure_intensity_range(image)
    return image.polarity is None and 0 <= floor <= air / _MIN_ATTENUATION


def convert_raw_intensity(image: Mammogram) -> Mammogram | None:
    """Return the attenuation for linear intensity, or ``None`` if dense tissue has too few levels."""
    floor, air = _measure_intensity_range(image)
    if (
        image.pixels.itemsize == 1
        or floor <= air / 1000
        or (image.pixels.dtype.kind != "f" and floor < _MIN_TISSUE_LEVELS)
    ):
        return None
    pixels = -np.log(np.maximum(image.pixels, floor / 3, dtype=np.float32) / np.float32(air))
    message = "the pixels are raw, linear detector intensity; they were converted to attenuation for analysis"
    return add_note(_replace_pixels(image, pixels), "raw_intensity_corrected", message)
