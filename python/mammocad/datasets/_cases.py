"""The elements of a data set: cases, each one image with its ground truth."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, overload

import numpy as np

from mammocad._support._cached import cached_property
from mammocad._support.errors import InputError
from mammocad.findings import Box, Kind
from mammocad.io import read, read_pixels
from mammocad.mammogram import Mammogram

LesionKind = Literal["calcifications", "mass", "distortion", "asymmetry", "other"]

MARKED_AS: dict[LesionKind, Kind] = {
    "calcifications": "calcifications",
    "mass": "mass",
    "distortion": "mass",
    "asymmetry": "mass",
    "other": "mass",
}
"""The kind of mark that can hit each kind of lesion."""

_DENSITY_INDICES = {name: index % 4 for index, name in enumerate("abcd1234")}


@dataclass(frozen=True)
class Lesion:
    """A lesion whose position is known.

    Attributes:
        kind: Architectural distortions, asymmetries and other lesions are scored apart from masses.
        box: ``(top, left, height, width)``: the pixels ``[top : top + height, left : left + width]``.
        malignant: ``None`` where the pathology is unknown.
        round: Whether the annotation is the circle inscribed in the box.
        shape: For an outline or mask annotation, a small mask that spans the box.
        mask_shape: The size of the mask file that it came from, which its image must share.
    """

    kind: LesionKind
    box: Box
    malignant: bool | None = None
    round: bool = False
    shape: np.ndarray | None = field(default=None, repr=False, compare=False)
    mask_shape: tuple[int, ...] | None = field(default=None, repr=False, compare=False)

    @staticmethod
    def circle(
        kind: LesionKind, row: float, col: float, radius: float, malignant: bool | None = None
    ) -> "Lesion":
        """Create a circular lesion.

        Args:
            kind: The kind of lesion.
            row: The row of its centre.
            col: The column of its centre.
            radius: Its radius in pixels.
            malignant: Its pathology, or ``None`` if unknown.
        """
        return Lesion(kind, (row + 0.5 - radius, col + 0.5 - radius, 2 * radius, 2 * radius), malignant, True)

    @property
    def pathology(self) -> str:
        """``"malignant"``, ``"benign"`` or ``"unknown"``."""
        return {True: "malignant", False: "benign", None: "unknown"}[self.malignant]

    @property
    def row(self) -> float:
        """The row of the centre; pixel centres are at integers."""
        return self.box[0] + (self.box[2] - 1) / 2

    @property
    def col(self) -> float:
        """The column of the centre."""
        return self.box[1] + (self.box[3] - 1) / 2


@dataclass(frozen=True)
class Unlocated:
    """A lesion with no usable position. Its image is abnormal, but it counts in no localisation metric."""

    kind: LesionKind
    malignant: bool | None = None


@dataclass(frozen=True, eq=False)
class Case:
    """One image and its ground truth. ``read`` loads the pixels, which are never cached.

    Attributes:
        name: Unique in its data set.
        patient: ``source:id``, such as ``cbis-ddsm:P_00001``, so that ids of different origins never meet.
        lesions, unlocated: The lesions with and without a position.
        path: The image file.
        spacing_mm: The pixel spacing, if the data set rather than the file states it.
        density: The data set's class of tissue density.
        side: ``"left"`` or ``"right"``.
        split: ``"train"``, ``"validation"`` or ``"test"``, where the data set has an official split.
        view: The projection in upper case, such as ``"CC"`` or ``"MLO"``.
        birads: The BI-RADS assessment category, 0 to 6; the highest if the image's lesions differ.
        listed_as: The patient as a manifest has it, where ``patient`` is a public data set's id for them.
        public_id: The image's patient in a public data set, which a manifest may merge with others.
        fallback_spacing_mm: The pixel spacing if neither the data set nor the file states one.
        reader: A function that loads the image, in place of ``mammocad.read(path)``.
    """

    name: str
    patient: str
    lesions: Sequence[Lesion] = ()
    unlocated: Sequence[Unlocated] = ()
    path: Path | None = None
    spacing_mm: tuple[float, float] | None = None
    density: str | None = None
    side: str | None = None
    split: str | None = None
    reader: Callable[[], Mammogram] | None = field(default=None, repr=False)
    listed_as: str | None = None
    public_id: str | None = None
    fallback_spacing_mm: tuple[float, float] | None = None
    view: str | None = None
    birads: int | None = None

    @property
    def ground_truth(self) -> tuple[Lesion | Unlocated, ...]:
        """Every lesion, located or not."""
        return (*self.lesions, *self.unlocated)

    @property
    def normal(self) -> bool:
        """Whether the image has no lesion of any kind."""
        return not self.lesions and not self.unlocated

    @property
    def density_index(self) -> int | None:
        """The BI-RADS density category as 0 to 3, if ``density`` is a letter A to D or a number 1 to 4."""
        if self.source == "mini-mias":  # its D is one of three other classes
            return None
        return _DENSITY_INDICES.get((self.density or "").casefold())

    @property
    def source(self) -> str:
        """The collection that the patient belongs to."""
        source, colon, _ = self.patient.partition(":")
        return source if colon else "own"

    @property
    def missing(self) -> bool:
        """Whether the data set lists this image but its file is not there."""
        return self.reader is None if self.path is None else not self.path.is_file()

    def read(self) -> Mammogram:
        """Load the image.

        Raises:
            InputError: The file is missing or cannot be read as a mammogram.
        """
        if self.reader is not None:
            return self.reader()
        if self.path is None:
            raise InputError(f"{self.name}: the image file is missing")
        return read(self.path, self.spacing_mm or self.fallback_spacing_mm, override=bool(self.spacing_mm))

    def check_ground_truth(self, image: Mammogram) -> None:
        """Raise InputError if a lesion lies outside ``image`` or its mask has another size."""
        rows, cols = image.shape
        for lesion in self.lesions:
            if lesion.mask_shape not in (None, image.shape):
                raise InputError(
                    f"{self.name}: its size is {image.shape}, but its mask's is {lesion.mask_shape}"
                )
            if not (-1 < lesion.row < rows and -1 < lesion.col < cols):
                raise InputError(
                    f"{self.name}: a lesion at row {lesion.row:g}, column {lesion.col:g} "
                    f"is outside its {rows} rows and {cols} columns"
                )

    @cached_property
    def pixel_digest(self) -> str | None:
        """The SHA-256 of the pixel values, which lossless conversion preserves; ``None`` if unreadable."""
        try:
            pixels = read_pixels(self.path) if self.path else self.read().pixels
        except InputError:
            return None
        return hashlib.sha256(np.ascontiguousarray(pixels, "<f4").data).hexdigest()

    @cached_property
    def file_digest(self) -> str | None:
        """The SHA-256 of the image file, or ``None`` if there is no file."""
        if self.path is None or self.missing:
            return None
        try:
            with self.path.open("rb") as stream:
                return hashlib.file_digest(stream, "sha256").hexdigest()
        except OSError as error:
            raise InputError(f"{self.path}: {error.strerror}") from error


@dataclass(frozen=True, eq=False)
class Dataset(Sequence[Case]):
    """A sequence of cases.

    Attributes:
        name: The name in reports.
        notes: The entries that the loader could not use as listed.
    """

    name: str
    cases: Sequence[Case] = field(repr=False)
    notes: Sequence[str] = ()

    def __len__(self) -> int:
        return len(self.cases)

    @overload
    def __getitem__(self, index: int) -> Case: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[Case]: ...
    def __getitem__(self, index: Any) -> Any:
        return self.cases[index]
