"""The input of every method: one image and its pixel spacing."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from mammocad._support import _validate
from mammocad._support.errors import InputError
from mammocad.findings import Note

__all__ = ["Mammogram"]

MAX_PIXELS = 100_000_000
MIN_SPACING_MM, MAX_SPACING_MM = 0.005, 2.0
MAX_SIDE_MM = 1500.0

Spacing = float | tuple[float, float]
"""Millimetres per pixel: one number, or ``(row, col)``, the distances between rows and between columns."""

Polarity = Literal["stated", "contradictory"]


@dataclass(frozen=True, eq=False, init=False, repr=False)
class Mammogram:
    """Pixels and their spacing. It holds nothing that identifies a patient.

    Attributes:
        pixels: A 2-D uint8, uint16, int16, float32 or float64 array in which brighter is denser. Its scale
            and offset mean nothing. An array that is already in this form is not copied.
        spacing_mm: The distances between rows and between columns, at the breast.
        spacing_source: Where the spacing came from.
        name: The name of the image in messages.
        padding: True where a pixel is filler or lies outside a shutter or collimator, or ``None``.
        display: The file's display preference, as a uint8 table indexed by pixel value, or ``None``.
            Rendering uses it; analysis does not.
        laterality: ``"L"`` or ``"R"``, or ``None`` if unknown.
        view: The projection, such as ``"CC"`` or ``"MLO"``, or ``None`` if unknown.
        notes: Remarks from reading the image, which are copied to its report.
        quarter_turns: The ``k`` for which ``np.rot90(pixels, k)`` has the chest wall at the left or right and
            the head, or in CC the lateral side, at the top. ``None`` if the file does not state it.
        polarity: ``"stated"`` if a header states that brighter is denser, ``"contradictory"`` if its
            attributes disagree, and ``None`` without a header.

    Raises:
        InputError: An argument is invalid, or the image exceeds a limit.

    Examples:
        >>> Mammogram(np.eye(3, dtype=np.uint8), spacing_mm=0.1).spacing_mm
        (0.1, 0.1)
    """

    pixels: np.ndarray
    spacing_mm: tuple[float, float]
    spacing_source: str
    name: str
    padding: np.ndarray | None
    display: np.ndarray | None
    # Class-level defaults also apply to pickles that lack these fields.
    laterality: str | None = None
    view: str | None = None
    notes: tuple[Note, ...] = ()
    quarter_turns: int | None = None
    polarity: Polarity | None = None

    def __init__(
        self,
        pixels: ArrayLike,
        spacing_mm: Spacing,
        *,
        spacing_source: str = "given",
        name: str = "image",
        padding: ArrayLike | None = None,
        display: np.ndarray | None = None,
        laterality: str | None = None,
        view: str | None = None,
        notes: Iterable[Note] = (),
        quarter_turns: int | None = None,
        polarity: Polarity | None = None,
    ) -> None:
        array = _validate.image(pixels, "pixels")
        check_size(array.shape)
        if array.dtype.kind == "f" and not np.isfinite([array.min(), array.max()]).all():
            raise InputError("pixels hold NaN or infinity; replace those values first", "invalid_pixels")
        if view is not None and not isinstance(view, str):
            raise InputError(f'view must be a string such as "CC" or "MLO", not {view!r}')
        _check_choice("quarter_turns", quarter_turns, (0, 1, 2, 3))
        _check_choice("polarity", polarity, ("stated", "contradictory"))
        if isinstance(laterality, str):
            laterality = laterality.strip().upper() or None
            laterality = {"LEFT": "L", "RIGHT": "R"}.get(laterality or "", laterality)
        _check_choice("laterality", laterality, ("L", "R"))
        vars(self).update(
            pixels=array,
            spacing_mm=check_spacing(spacing_mm, shape=array.shape),
            spacing_source=spacing_source,
            name=name,
            padding=None if padding is None else _validate.mask(padding, "padding", array.shape),
            display=display,
            laterality=laterality,
            view=(view or "").strip().upper() or None,
            notes=tuple(notes),
            quarter_turns=quarter_turns,
            polarity=polarity,
        )

    @property
    def shape(self) -> tuple[int, int]:
        """``(rows, cols)``."""
        return self.pixels.shape[0], self.pixels.shape[1]

    @property
    def blank(self) -> bool:
        """Whether every pixel that is not padding has the same value."""
        for step in (16, 1):  # a subsample is nearly always sufficient
            values = self.pixels[::step, ::step]
            if self.padding is not None:
                values = values[~self.padding[::step, ::step]]
            if values.size and values.min() != values.max():
                return False
        return True

    def __repr__(self) -> str:
        (rows, cols), (row_mm, col_mm) = self.shape, self.spacing_mm
        return f"<Mammogram {self.name!r}: {rows} x {cols} {self.pixels.dtype}, {row_mm:g} x {col_mm:g} mm>"


def _check_choice(name: str, value: object, choices: tuple[object, ...]) -> None:
    if value is not None and value not in choices:
        raise InputError(f"{name} must be None or one of {choices}, not {value!r}")


def check_type(image: Any) -> None:
    """Reject an array or a path where a Mammogram is needed."""
    if not isinstance(image, Mammogram):
        raise InputError(
            f"image must be a Mammogram, not {type(image).__name__}; "
            "use mammocad.read(file) or mammocad.Mammogram(pixels, spacing_mm)"
        )


def check_size(shape: tuple[int, ...]) -> None:
    """Reject an image of more than ``MAX_PIXELS``. Readers call this before they allocate."""
    if shape[0] * shape[1] > MAX_PIXELS:
        raise InputError(
            f"{shape[0]} x {shape[1]} pixels is past the limit of {MAX_PIXELS:,}; crop or shrink the image",
            "limit_exceeded",
        )


def check_spacing(
    value: Any, name: str = "spacing_mm", shape: tuple[int, ...] = (1, 1)
) -> tuple[float, float]:
    """Return ``value`` as ``(row, col)`` spacing, if it is possible for a mammogram of ``shape``."""
    pair = list(value) if np.iterable(value) and not isinstance(value, str | bytes) else [value, value]
    if len(pair) != 2:
        raise InputError(f"{name} must be one number or two (row, col), not {len(pair)}", "invalid_spacing")
    row_mm, col_mm = (_validate.number(mm, name) for mm in pair)
    for mm, count in zip((row_mm, col_mm), shape, strict=True):
        if not MIN_SPACING_MM <= mm <= MAX_SPACING_MM:
            raise InputError(
                f"{name} of {mm:g} mm is impossible: pixels are {MIN_SPACING_MM} to {MAX_SPACING_MM:g} mm",
                "invalid_spacing",
            )
        if mm * count > MAX_SIDE_MM:
            raise InputError(
                f"{name} of {mm:g} mm is impossible: the image would span {mm * count:.0f} mm",
                "invalid_spacing",
            )
    return row_mm, col_mm
