"""The images of one examination, and the result of analysing them together."""

from bisect import bisect_right
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Literal

from mammocad._support.errors import InputError
from mammocad.findings import Finding, Kind, Report
from mammocad.mammogram import Mammogram, check_type

__all__ = ["BreastResult", "DensityCategory", "ExcludedImage", "Lesion", "Study", "StudyResult"]

DensityCategory = Literal["A", "B", "C", "D"]
"""BI-RADS breast composition, from almost entirely fatty (A) to extremely dense (D)."""

DENSITY_CATEGORIES: tuple[DensityCategory, ...] = ("A", "B", "C", "D")
DENSITY_LIMITS = (30, 50, 70)
"""The percentages at which categories B, C and D begin, which give about the radiologists' frequencies."""

NOT_MAMMOGRAM_CODES = frozenset(
    {
        "high_energy_image",
        "other_anatomy",
        "other_modality",
        "phantom",
        "specimen",
        "subtraction_image",
        "tomosynthesis",
    }
)
"""The error codes of images that are excluded from a study without making it incomplete."""


def classify_density(density_percent: float | None) -> DensityCategory | None:
    """Return the BI-RADS category of a percentage, or ``None`` for ``None``."""
    if density_percent is None:
        return None
    return DENSITY_CATEGORIES[bisect_right(DENSITY_LIMITS, density_percent)]


@dataclass(frozen=True)
class ExcludedImage:
    """An image that is not part of a study's result.

    Attributes:
        name: The name of the image or its file.
        code: A stable lower_snake_case reason, such as ``"repeated_view"`` or the code of an error.
        message: The explanation for users.
        failed: Whether it should have been analysed, and could not be.
        index: Its position in ``Study.images``, or ``None`` for a file that could not be read.
    """

    name: str
    code: str
    message: str
    failed: bool = False
    index: int | None = None


@dataclass(frozen=True, eq=False, init=False)
class Study:
    """The images of one examination of one patient: any subset of the views, in any order.

    Args:
        images: Each image's ``laterality`` and ``view`` assign it to a breast and a projection.
        excluded: The study's files that could not be read.

    Raises:
        InputError: ``images`` is not a sequence of Mammograms, or the study is empty.
    """

    images: tuple[Mammogram, ...]
    excluded: tuple[ExcludedImage, ...]

    def __init__(self, images: Iterable[Mammogram], excluded: Iterable[ExcludedImage] = ()) -> None:
        if isinstance(images, str | bytes) or not isinstance(images, Iterable):
            raise InputError(
                f"images must be a list of Mammograms, not {type(images).__name__}; "
                "for files use mammocad.read_study"
            )
        vars(self).update(images=tuple(images), excluded=tuple(excluded))
        for image in self.images:
            check_type(image)
        if not self.images and not self.excluded:
            raise InputError("images is empty: a study needs at least one Mammogram", "empty_study")


@dataclass(frozen=True, eq=False)
class Lesion:
    """One lesion, detected in one view or in two.

    Attributes:
        number: Its rank in the study by ``cancer_score``, from 1.
        kind: ``"calcifications"`` or ``"mass"``.
        laterality: ``"L"`` or ``"R"``, or ``None`` if its image has no side.
        score: The probability that the lesion is real, given the other view and the other breast.
        malignancy: The probability that it is malignant if real; ``None`` if the method predicts none.
        cancer_score: ``score`` times ``malignancy``, or ``score`` where there is no malignancy.
        size_mm: The largest diameter among its findings.
        nipple_distance_mm: The mean over its views, or ``None`` where no nipple was located.
        quadrant: ``"upper outer"``, ``"upper inner"``, ``"lower outer"``, ``"lower inner"`` or ``"central"``.
            ``None`` unless it is detected in both CC and MLO, and both images state their orientation.
        findings: Its finding in each view, by the view's name; ``"unknown"`` for an image without a view.
        image_indices: The position in ``Study.images`` of each finding's image, with the same keys.
    """

    number: int
    kind: Kind
    laterality: str | None
    score: float
    malignancy: float | None
    cancer_score: float
    size_mm: float
    nipple_distance_mm: float | None
    quadrant: str | None
    findings: Mapping[str, Finding]
    image_indices: Mapping[str, int]


@dataclass(frozen=True, eq=False)
class BreastResult:
    """The result for one breast.

    Attributes:
        cancer_score: Suspicion of cancer in 0..1. It does not depend on the thresholds.
        density_category, density_percent: From the mean over its views; ``None`` if no view shows a whole
            breast.
        lesions: Those at or above the thresholds, most suspicious first.
    """

    cancer_score: float
    density_category: DensityCategory | None
    density_percent: float | None
    lesions: tuple[Lesion, ...]


@dataclass(frozen=True, eq=False)
class StudyResult:
    """The result of ``mammocad.detect_study``.

    Attributes:
        cancer_score: The highest score of a breast or of an image without a side, in 0..1. ``None`` if no
            image was analysed.
        density_category, density_percent: From the mean over the analysed images, or ``None``.
        breasts: The result for ``"L"`` and ``"R"``. A breast without an analysed image is absent.
        lesions: Every lesion by ``number``, including those in images without a side.
        reports: One for each analysed image, as ``mammocad.detect`` returns it, sorted by side and view.
        image_indices: The position in ``Study.images`` of each report's image.
        excluded: Every other image.
        missing_views: The standard views, such as ``"L CC"``, that have no report.
    """

    cancer_score: float | None
    density_category: DensityCategory | None
    density_percent: float | None
    breasts: Mapping[str, BreastResult]
    lesions: tuple[Lesion, ...]
    reports: tuple[Report, ...]
    image_indices: tuple[int, ...]
    excluded: tuple[ExcludedImage, ...]
    missing_views: tuple[str, ...]

    @property
    def is_complete(self) -> bool:
        """False if an image failed or none was analysed. See also ``missing_views``."""
        return bool(self.reports) and not any(image.failed for image in self.excluded)
