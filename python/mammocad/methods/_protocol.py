"""The protocol that every method implements."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from operator import attrgetter
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import numpy as np

from mammocad._support.errors import InputError
from mammocad.findings import KINDS, Box, Finding, Kind
from mammocad.mammogram import Mammogram
from mammocad.methods._cache_key import hash_implementation
from mammocad.model import Model

if TYPE_CHECKING:
    from mammocad.datasets import Case

Options = TypeVar("Options")

_SCORE = attrgetter("score")
_RENAMED_MEMBERS = {
    "describe": "extract_lesion",
    "rate": "predict_malignancy",
    "rated_kinds": "malignancy_kinds",
    "shipped_model": "load_default_model",
}

Features = dict[str, np.ndarray]
"""The features of one image. Keep them small: evaluation holds those of every image in memory."""

Stages = dict[str, np.ndarray]
"""Renderings of the intermediate steps, by title and in order."""


@dataclass(frozen=True)
class Detection:
    """Every candidate in one image, before any threshold. ``score`` defaults to the best finding's."""

    findings: Sequence[Finding]
    score: float | None = None
    density_percent: float | None = None

    def select_kinds(self, kinds: Container[Kind]) -> "Detection":
        """Return the candidates of ``kinds`` by descending score, with the image's score filled in."""
        # A NaN fails every threshold, so it would be mistaken for an absence of findings.
        for score in [self.score or 0, *map(_SCORE, self.findings)]:
            if not 0 <= score <= 1 + 1e-6:
                raise InputError(f"a method's scores must lie in 0..1, not {score}")
        findings = sorted(
            [finding for finding in self.findings if finding.kind in kinds], key=_SCORE, reverse=True
        )
        best = findings[0].score if findings else 0.0
        return Detection(findings, best if self.score is None else self.score, self.density_percent)


@dataclass(frozen=True)
class Example:
    """One training image: its ground truth, and the features of the image and of each lesion."""

    case: "Case"
    spacing_mm: tuple[float, float]
    features: Features
    lesion_features: Sequence[Features] = field(default_factory=tuple)


@dataclass(frozen=True)
class TrainingContext:
    """The settings and services of one call to ``mammocad.train``.

    Attributes:
        seed: The seed of every random choice.
        dataset_name: The name to record in the model's provenance.
        map_images: ``map_images(function, cases)`` loads each image on the run's executor and yields
            ``(case, function(case, image))``. It reports progress and applies ``skip_unusable``.
        threads: The thread limit, or ``None`` for all cores.
        progress: Called with the completed and total step counts, or ``None``.
        minutes: The time budget of iterative training, or ``None`` for the method's own.
        checkpoint_directory: Where an interrupted run leaves its state, or ``None``.
        calibrate_only: Whether to refit only the thresholds and probabilities of the shipped model.
    """

    seed: int
    dataset_name: str
    map_images: Callable[[Callable[["Case", Mammogram], Any], Sequence["Case"]], Iterator[tuple["Case", Any]]]
    threads: int | None = None
    progress: Callable[[int, int], object] | None = None
    minutes: float | None = None
    checkpoint_directory: Path | None = None
    calibrate_only: bool = False


class Method(ABC, Generic[Options]):
    """The base class of detection methods. Threads share one instance, so it must hold no mutable state.

    Attributes:
        name: The name in reports.
        options_type: A frozen dataclass of its parameters, all with defaults.
        coarsest_mm: The kinds that it detects, each with the maximum pixel spacing that it supports.
        malignancy_kinds: The kinds whose malignancy ``predict_malignancy`` may be asked for.
        requires_mammogram: Whether each image is checked, and corrected or rejected, before the method runs.
    """

    name: str
    options_type: type[Options]
    coarsest_mm: Mapping[Kind, float]
    malignancy_kinds: Sequence[Kind] = KINDS
    requires_mammogram: bool = False

    def __init_subclass__(cls, **keywords: Any) -> None:
        """Reject an override that would never be called, since the method would then give other results."""
        super().__init_subclass__(**keywords)
        replacements = dict(_RENAMED_MEMBERS)
        if cls.detect_above is not Method.detect_above:
            replacements["detect"] = "detect_above"
        members = vars(cls)
        for name, replacement in replacements.items():
            is_override = name in members and not isinstance(members[name], str | int | float)
            if is_override and replacement not in members:
                raise InputError(f"{cls.__name__}.{name} would be ignored; define {replacement} instead")

    def load_default_model(self) -> Model:
        """Return the model to use when the caller provides none."""
        return Model(self.name)

    @abstractmethod
    def detect(
        self, image: Mammogram, model: Model, options: Options, stages: Stages | None = None
    ) -> Detection:
        """Return every candidate in ``image``, whatever its score.

        Args:
            image: The image to analyse.
            model: The learned parameters.
            options: An instance of ``options_type``.
            stages: A dict to fill with renderings of the intermediate steps, or ``None``.
        """

    def detect_above(
        self,
        image: Mammogram,
        model: Model,
        options: Options,
        stages: Stages | None,
        thresholds: Mapping[Kind, float],
    ) -> Detection:
        """As ``detect``, for a caller that discards the candidates below ``thresholds``.

        Override it to skip outlining and classifying those candidates. The default calls ``detect``.

        Args:
            image: The image to analyse.
            model: The learned parameters.
            options: An instance of ``options_type``.
            stages: A dict to fill with renderings of the intermediate steps, or ``None``.
            thresholds: The minimum score of each kind that is analysed.
        """
        return self.detect(image, model, options, stages)

    def extract_lesion(self, image: Mammogram, box: Box, options: Options) -> Features:
        """Return the features of the lesion in ``box``, for ``predict_malignancy``.

        An entry named after a kind is passed on only if the lesion is of that kind, or of unknown kind.

        Args:
            image: The image to analyse.
            box: ``(top, left, height, width)`` in pixels.
            options: An instance of ``options_type``.
        """
        return {}

    def predict_malignancy(self, features: Features, model: Model, options: Options) -> float | None:
        """Return the probability that a lesion is malignant, or ``None`` if the model cannot predict it.

        Args:
            features: The result of ``extract_lesion``.
            model: The learned parameters.
            options: An instance of ``options_type``.
        """
        return None

    def train(self, cases: Sequence["Case"], options: Options, context: TrainingContext) -> Model:
        """Fit a model to ``cases`` and record them with ``Model.trained_on``.

        Args:
            cases: The training cases.
            options: An instance of ``options_type``.
            context: The seed, the image loader and the progress callback.

        Raises:
            InputError: The method does not support training, which is the default.
        """
        raise InputError(f"{self.name} cannot be trained; subclass TrainableMethod or override Method.train")

    def compute_cache_key(self) -> bytes:
        """Return bytes that change with the method's state, code or data files, or with the package.

        Data files are recognised by their names in the source or in attributes. Extend the key if the
        method computes a path while it runs.
        """
        return hash_implementation(self)
