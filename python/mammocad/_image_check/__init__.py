"""Decides whether an image is one upright positive mammogram, and corrects it where that is certain.

The thresholds are logits of the networks in ``_classifier``. Each leaves a margin above the largest value
of any ordinary image of the training and validation patients.
"""

from dataclasses import replace
from typing import NoReturn

import numpy as np

from mammocad._image_check import _intensity
from mammocad._image_check._classifier import (
    MODEL_NAME,
    LayoutLogits,
    predict_layout,
    predict_texture_polarity,
)
from mammocad._image_check._intensity import add_note
from mammocad._image_check._rotation import CheckedImage, rotate_image
from mammocad._support.errors import InputError
from mammocad.mammogram import Mammogram, check_type
from mammocad.model import Model

__all__ = ["REJECTION_CODES", "CheckedImage", "check_for_method", "check_image"]

REJECTION_CODES = (
    "blank_image",
    "no_breast",
    "multiple_breasts",
    "implausible_spacing",
    "uncertain_polarity",
    "invalid_pixels",
)

_MIN_JUDGED_MM = 30  # a smaller region of tissue can resemble noise or a gradient
_MAX_REGION_MM = 120  # as in anatomy: the smallest films and detectors are 180 x 230 mm
_LARGE_FIELD_MM = 170
_MIN_BREAST_MM, _MAX_USUAL_MM, _MAX_BREAST_MM = 80, 360, 500

_LIKELY, _CERTAIN = 2.5, 5.0
_MAX_RAW_OF_NEGATIVE, _MIN_RAW = -3.5, -1.5
_MIN_POSSIBLE_RAW = -6.0  # below the logit of every simulated raw image of the validation patients
_MIN_POSSIBLE_MULTIPLE = -3.0
_MIN_TWO_BREASTS_MM = 180  # each half of a smaller region of tissue can resemble an entire breast
_REGION_POSITIVE, _REGION_DOUBTFUL, _REGION_NEGATIVE, _REGION_CERTAIN = -6.0, 2.0, 6.0, 12.0

_MULTIPLE_CAUSE = "it shows more than one breast or view; save each separately"


def check_image(image: Mammogram, model: Model | None = None) -> CheckedImage:
    """Return ``image`` as an upright positive mammogram, with a note for each correction.

    Args:
        image: A mammogram, or a region of one.
        model: A model of the image check in place of the shipped one.

    Raises:
        InputError: The image is rejected, with one of ``REJECTION_CODES``.
    """
    _check_not_blank(image)
    model = model or Model.shipped(MODEL_NAME)
    image = _intensity.normalise_float_range(image)
    if _get_length_mm(image) >= _MAX_REGION_MM:
        image = _intensity.clip_bright_labels(image)
    stated_turns = image.quarter_turns or 0
    image = rotate_image(image, stated_turns)
    image, logits = _correct_polarity(image, predict_layout(image, model), model)
    _check_content(image, logits)
    _check_grey_levels(image)
    _check_halves(image, logits, model)
    _check_padded_negative(image, model)
    image, predicted_turns = _correct_rotation(_check_size(image, logits), logits, model)
    if turns := (stated_turns + predicted_turns) % 4:
        message = (
            f"the image is not stored upright; it was rotated {90 * turns} degrees anticlockwise for analysis"
        )
        image = add_note(image, "rotation_corrected", message)
    if image.quarter_turns is not None:  # a header that the pixels contradict states nothing
        image = replace(image, quarter_turns=None if predicted_turns else 0)
    return CheckedImage(image, turns)


def check_for_method(image: Mammogram, requires_mammogram: bool) -> CheckedImage:
    """Apply ``check_image`` if the method requires it; otherwise only correct an entire breast's polarity.

    A custom method may be given any array, so nothing else is rejected or changed for it.
    """
    if requires_mammogram:
        return check_image(image)
    _check_not_blank(image)
    if _get_length_mm(image) >= _MAX_REGION_MM:
        model = Model.shipped(MODEL_NAME)
        logits = predict_layout(_intensity.normalise_float_range(image), model)
        if min(logits.complete, -logits.no_breast) > _LIKELY:
            image = _correct_polarity(image, logits, model)[0]
    return CheckedImage(image)


def _get_length_mm(image: Mammogram) -> float:
    return float(np.multiply(image.shape, image.spacing_mm).max())


def _reject_image(image: Mammogram, code: str, cause: str) -> NoReturn:
    raise InputError(f"{image.name}: {cause}", code)


def _check_not_blank(image: Mammogram) -> None:
    check_type(image)
    if image.blank:
        _reject_image(image, "blank_image", "the image is blank: every pixel has the same value")


def _check_content(image: Mammogram, logits: LayoutLogits) -> None:
    length_mm = _get_length_mm(image)
    if length_mm < _MIN_JUDGED_MM:
        return
    if logits.multiple > max(1 if length_mm >= _MAX_REGION_MM else _CERTAIN, logits.no_breast):
        _reject_image(image, "multiple_breasts", _MULTIPLE_CAUSE)
    # A header that names a mammographic view outweighs anything short of certainty.
    is_large = length_mm >= _LARGE_FIELD_MM and not (image.view and image.polarity)
    if logits.no_breast > (_LIKELY if is_large else _CERTAIN) or (is_large and logits.large_field < -_LIKELY):
        _reject_image(
            image,
            "no_breast",
            f"no breast was recognised in this image, {length_mm:.0f} mm long: it resembles other anatomy, "
            "a phantom, a test pattern, text or noise; if it is a region of a mammogram, check its spacing",
        )


def _check_grey_levels(image: Mammogram) -> None:
    """Reject pixels that keep a breast's outline, which satisfies the network, but not its tissue."""
    if _get_length_mm(image) < _MAX_REGION_MM:
        return
    if _intensity.is_binary(image):
        _reject_image(image, "invalid_pixels", "it has only two grey levels, as a mask does")
    if _intensity.has_overflow(image):
        cause = "its grey levels wrap around, as after a cast to 8 bits or with the wrong byte order"
        _reject_image(image, "invalid_pixels", f"{cause}; convert it again")


def _check_halves(image: Mammogram, logits: LayoutLogits, model: Model) -> None:
    """Reject two breasts that touch, or lie one above the other: each half then shows an entire breast."""
    height_mm, width_mm = np.multiply(image.shape, image.spacing_mm)
    may_be_stacked = height_mm > _MAX_USUAL_MM and logits.simulated < 0
    may_touch = logits.multiple > _MIN_POSSIBLE_MULTIPLE and min(height_mm, width_mm) >= _MIN_TWO_BREASTS_MM
    for axis in np.flatnonzero([may_be_stacked, may_touch]):
        halves = (Mammogram(half, image.spacing_mm) for half in np.array_split(image.pixels, 2, axis))
        half_logits = (predict_layout(half, model) for half in halves)
        if all(min(each.complete, -each.no_breast, -each.transposed) > _LIKELY for each in half_logits):
            _reject_image(image, "multiple_breasts", _MULTIPLE_CAUSE)


def _check_padded_negative(image: Mammogram, model: Model) -> None:
    """Reject a negative in black padding, which the network takes for the air of a positive."""
    interior = _intensity.find_bright_interior(image)
    if interior and _get_length_mm(interior) >= _MAX_REGION_MM:
        logits = predict_layout(interior, model)
        if logits.negative > _LIKELY and logits.complete > 0:
            cause = "it is a negative inside a black border; remove the border, or invert what is inside it"
            _reject_image(image, "uncertain_polarity", cause)


def _check_size(image: Mammogram, logits: LayoutLogits) -> Mammogram:
    length_mm = _get_length_mm(image)
    is_real_breast = logits.complete > _LIKELY and logits.simulated < -1
    if is_real_breast and not _MIN_BREAST_MM <= length_mm <= _MAX_BREAST_MM:
        _reject_image(
            image,
            "implausible_spacing",
            f"it shows an entire breast, but a spacing of {max(image.spacing_mm):g} mm makes it "
            f"{length_mm:.0f} mm long, and a mammogram is about 240 mm long; correct the spacing",
        )
    if length_mm < _MAX_REGION_MM or logits.complete < -_CERTAIN:
        message = "the image is analysed as a cropped region of a breast; if it is not one, check its spacing"
        return add_note(image, "cropped_region", message)
    if length_mm > _MAX_USUAL_MM:
        message = f"the image is {length_mm:.0f} mm long, more than a mammography detector; check its spacing"
        return add_note(image, "unusual_size", message)
    return image


def _correct_polarity(image: Mammogram, logits: LayoutLogits, model: Model) -> tuple[Mammogram, LayoutLogits]:
    """Return the positive of ``image`` and its logits. A region without an outline is judged by texture."""
    if logits.negative < _REGION_POSITIVE:
        return image, logits
    if logits.complete > 0 and _get_length_mm(image) >= _MIN_BREAST_MM:
        if logits.negative < _LIKELY:
            return image, logits
        corrected = _convert_negative(image, logits)
    else:
        # The header of a region is more reliable than its texture, unless that is certain.
        evidence = predict_texture_polarity(image, model) + logits.negative
        if evidence < (_REGION_CERTAIN if image.polarity == "stated" else _REGION_DOUBTFUL):
            return image, logits
        if evidence < _REGION_NEGATIVE:
            message = "the region may be a negative; check that denser tissue is brighter"
            return add_note(image, "doubtful_polarity", message), logits
        corrected = _intensity.invert_intensity(image) if evidence >= _REGION_CERTAIN else image
    corrected_logits = predict_layout(corrected, model)
    _check_content(image, corrected_logits)
    if corrected is image or corrected_logits.negative > min(logits.negative, _LIKELY):
        cause = "it is probably a negative, in which denser tissue is darker; invert it, or crop less"
        _reject_image(image, "uncertain_polarity", cause)
    return corrected, corrected_logits


def _convert_negative(image: Mammogram, logits: LayoutLogits) -> Mammogram:
    if logits.raw < (_MIN_POSSIBLE_RAW if _intensity.may_be_raw(image) else _MAX_RAW_OF_NEGATIVE):
        return _intensity.invert_intensity(image)
    if logits.raw > _MIN_RAW and (attenuation := _intensity.convert_raw_intensity(image)):
        return attenuation
    _check_content(image, logits)
    cause = "it is a negative or raw detector intensity, and its grey levels cannot be restored for certain"
    _reject_image(image, "uncertain_polarity", f"{cause}; export it as it is displayed, with dark air")


def _correct_rotation(image: Mammogram, logits: LayoutLogits, model: Model) -> tuple[Mammogram, int]:
    """Return the upright image, and the number of quarter turns that it took."""
    if logits.complete < 0 or _get_length_mm(image) < _MAX_REGION_MM:
        return image, 0
    turns = int(logits.transposed > _CERTAIN)
    if turns:
        image = rotate_image(image, 1)
        logits = predict_layout(image, model)
    if logits.upside_down > (0 if turns else _CERTAIN):
        return rotate_image(image, 2), turns + 2
    return image, turns
