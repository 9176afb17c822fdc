"""Conversion of a DICOM image's stored values to pixels in which brighter is denser.

Every step maps one value to another, so the steps operate on the table of possible values, and the image is
mapped through the result at most once.
"""

import numpy as np
from pydicom import Dataset

from mammocad import morphology
from mammocad._support._logistic import logistic
from mammocad._support.errors import InputError
from mammocad.findings import Note
from mammocad.io._decoded import DecodedImage
from mammocad.io._dicom import header
from mammocad.io._dicom.samples import Encoding, decode_samples
from mammocad.io._dicom.shutters import build_outside_mask
from mammocad.io._levels import compute_unsigned_offset
from mammocad.io._source import annotate_errors

_LEVELS_PER_E_FOLD = 65535 / np.log(65535)
_SAMPLE_SIDE = 64
_MAX_UNEXPOSED_RANGE = 0.2  # of the range of the whole image
_MIN_WINDOW_CONTRAST = 0.25  # of the contrast without a window
_SHUTTER_NOTE = Note("shutter", "a display shutter hides part of the image, which was not analysed")


def decode_image(dataset: Dataset) -> DecodedImage:
    """Decode the pixels, the padding mask and the display table."""
    image, encoding = decode_samples(dataset)
    codes, is_raw = image.pixels, header.is_raw(dataset)
    stored = np.arange(1 << encoding.bit_count)
    if encoding.is_signed:
        stored[len(stored) // 2 :] -= len(stored)
    image.padding = _find_padding(dataset, codes, stored)
    _add_shutters(dataset, image, stored)
    display = None if is_raw else _build_display_table(dataset, stored)

    if is_raw or encoding.is_signed or dataset.get("ModalityLUTSequence") or _is_inverted(dataset):
        is_used = np.zeros(len(stored), bool)
        is_used[codes if image.padding is None or image.padding.all() else codes[~image.padding]] = True
        convert = _convert_to_attenuation if is_raw else _convert_to_positive
        values = convert(dataset, stored[is_used], encoding)
        values = values + compute_unsigned_offset(int(values.min()))
        is_8_bit = encoding.bit_count <= 8 and values.max() < 256
        table: np.ndarray = np.zeros(len(stored), np.uint8 if is_8_bit else np.uint16)
        table[is_used] = values.clip(max=65535)
        image.pixels = table[codes]
        if display is not None:
            order = np.argsort(table[is_used])
            levels = np.arange(int(table.max()) + 1)
            display = (
                np.interp(levels, table[is_used][order], display[is_used][order]).round().astype(np.uint8)
            )
    _darken_padding(image.pixels, image.padding)

    image.polarity = "contradictory" if _contradicts_polarity(dataset, display) else "stated"
    if is_raw:
        image.display = _build_tissue_window(image.pixels)
    elif display is not None and _shows_tissue(display, image.pixels):
        image.display = display
    return image


def _subsample_pixels(pixels: np.ndarray) -> np.ndarray:
    step = max(min(pixels.shape) // _SAMPLE_SIDE, 1)
    return pixels[step // 2 :: step, step // 2 :: step]


def _find_padding(dataset: Dataset, codes: np.ndarray, stored: np.ndarray) -> np.ndarray | None:
    if not (limits := header.get_numbers(dataset, "PixelPaddingValue")):
        return None
    limits += header.get_numbers(dataset, "PixelPaddingRangeLimit")
    if stored[-1] < 0:  # a signed value is often written as unsigned
        limits = [limit - 65536 if limit > 32767 else limit for limit in limits]
        mask = ((stored >= min(limits)) & (stored <= max(limits)))[codes]
    else:
        mask = codes <= int(max(limits))
        if min(limits) > 0:
            mask &= codes >= int(min(limits))
    return mask if mask.any() else None


def _add_shutters(dataset: Dataset, image: DecodedImage, stored: np.ndarray) -> None:
    """Add the pixels outside the collimator and the display shutter to ``image.padding``.

    Their coordinates are stale if the image was later flipped, cropped or resized. A collimator therefore
    applies only if the pixels outside it are uniform. A shutter always applies, as in a viewer.
    """
    for device in ("Collimator", "Shutter"):
        if (outside := build_outside_mask(dataset, device, image.pixels.shape[:2])) is None:
            continue
        values = stored[_subsample_pixels(image.pixels)]
        is_hidden = _subsample_pixels(outside if image.padding is None else outside > image.padding)
        hidden = values[morphology.erode(is_hidden, morphology.disk(1)) > 0]  # without the penumbra
        if hidden.size and np.ptp(np.percentile(hidden, [2, 98])) > _MAX_UNEXPOSED_RANGE * np.ptp(values):
            if device == "Collimator":
                continue
            image.notes.append(_SHUTTER_NOTE)
        image.padding = outside if image.padding is None else outside | image.padding


def _darken_padding(pixels: np.ndarray, padding: np.ndarray | None) -> None:
    """Set padding to 0, or to the minimum if the step to 0 would far exceed the image's range."""
    if padding is None:
        return
    level = 0
    for step in (16, 1):  # a subsample is nearly always sufficient
        values = pixels[::step, ::step][~padding[::step, ::step]]
        level = values.min() if values.size and values.min() / 4 > np.ptp(values) else 0
        if values.size and not level:
            break
    np.copyto(pixels, level, where=padding)


def _is_inverted(dataset: Dataset) -> bool:
    """Return whether higher values are darker. Presentation LUT Shape only restates the polarity."""
    return header.is_monochrome1(dataset) != (header.get_number(dataset, "RescaleSlope", 1) < 0)


def _contradicts_polarity(dataset: Dataset, display: np.ndarray | None) -> bool:
    """Return whether another attribute implies the opposite of the Photometric Interpretation."""
    if header.get_text(dataset, "PresentationLUTShape") == "INVERSE" and not header.is_monochrome1(dataset):
        return True
    sign = header.get_text(dataset, "PixelIntensityRelationshipSign")
    has_bright_air = sign == ("-1" if _is_inverted(dataset) else "1") and not header.is_raw(dataset)
    return has_bright_air or (display is not None and display[0] > display[-1])


def _convert_to_positive(dataset: Dataset, stored: np.ndarray, encoding: Encoding) -> np.ndarray:
    """Return values that increase with brightness. Of a rescale, only the sign matters."""
    bit_count = encoding.bit_count
    if items := header.get_items(dataset, "ModalityLUTSequence"):
        stored, bit_count = _apply_lut(dataset, items[0], stored), int(items[0].LUTDescriptor[2])
    if not _is_inverted(dataset):
        return stored
    return ~stored if encoding.is_signed else (1 << bit_count) - 1 - stored


def _convert_to_attenuation(dataset: Dataset, stored: np.ndarray, encoding: Encoding) -> np.ndarray:
    """Return ``log(max intensity / intensity)`` for a FOR PROCESSING image (PS3.3, C.8.11.3.1.2)."""
    is_linear = header.get_text(dataset, "PixelIntensityRelationship") != "LOG"
    default_sign = 1 if is_linear or _is_inverted(dataset) else -1
    max_value = (1 << encoding.bit_count) - 1
    is_increasing = header.get_number(dataset, "PixelIntensityRelationshipSign", default_sign) > 0
    intensity = stored if is_increasing else max_value - stored
    if not is_linear:
        return max_value - intensity
    intensity = np.maximum(intensity, 1)
    return np.rint(_LEVELS_PER_E_FOLD * np.log(intensity.max() / intensity)).astype(int)


def _apply_lut(dataset: Dataset, item: Dataset, values: np.ndarray) -> np.ndarray:
    """Map ``values`` through an item of a LUT sequence. Those beyond its ends take the end entries."""
    entries = header.read_lut_entries(dataset, item)
    indices = np.rint(values - header.get_numbers(item, "LUTDescriptor")[1]).clip(0, len(entries) - 1)
    return entries[indices.astype(int)]


def _build_tissue_window(pixels: np.ndarray) -> np.ndarray:
    """Return a display table for attenuation, most of whose range is the step from air to skin."""
    sample = pixels[::8, ::8]
    low, high = np.percentile(sample[sample >= 0.4 * np.percentile(sample, 99)], [2, 99.9])
    brightness = (np.arange(int(pixels.max()) + 1) - low) / max(high - low, 1)
    return np.rint(255 * (0.1 + 0.9 * brightness).clip(0, 1)).astype(np.uint8)


def _build_display_table(dataset: Dataset, stored: np.ndarray) -> np.ndarray | None:
    """Return the brightness of each stored value under the first VOI LUT or window (PS3.3, C.11.2)."""
    try:
        with annotate_errors(dataset), np.errstate(all="ignore"):
            if items := header.get_items(dataset, "ModalityLUTSequence"):
                values = _apply_lut(dataset, items[0], stored)
            else:
                slope = header.get_number(dataset, "RescaleSlope", 1)
                values = stored * slope + header.get_number(dataset, "RescaleIntercept", 0)
            if items := header.get_items(dataset, "VOILUTSequence"):
                brightness = _apply_lut(dataset, items[0], values).astype(float)
                brightness /= brightness.max()
            elif window := header.get_window(dataset):
                centre, width, function = window
                if function == "SIGMOID":
                    brightness = logistic(4 * (values - centre) / width)
                elif function == "LINEAR_EXACT":
                    brightness = (values - centre) / width + 0.5
                else:
                    brightness = (values - centre + 0.5) / max(width - 1, 1e-9) + 0.5
            else:
                return None
    except InputError:  # an invalid display preference does not prevent the analysis
        return None
    brightness = brightness.clip(0, 1)
    if not np.ptp(brightness) > 0:
        return None
    return np.rint(255 * (1 - brightness if header.is_monochrome1(dataset) else brightness)).astype(np.uint8)


def _shows_tissue(display: np.ndarray, pixels: np.ndarray) -> bool:
    """Return whether ``display`` leaves contrast in the brighter pixels, which a stale window does not."""
    sample = _subsample_pixels(pixels)
    low, high = np.percentile(sample[sample >= sample.mean()], [20, 95], method="nearest")
    contrast = abs(int(display[high]) - int(display[low])) / 255
    return contrast >= _MIN_WINDOW_CONTRAST * (int(high) - int(low)) / max(int(np.ptp(sample)), 1)
