"""Methods that separate feature extraction from fitting, so that cross-validation loads each image once."""

import time
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from mammocad._image_check import check_for_method
from mammocad._image_check._rotation import rotate_finding, rotate_image
from mammocad._support.errors import InputError
from mammocad.mammogram import Mammogram
from mammocad.methods._detector import is_too_coarse
from mammocad.methods._options import as_dict
from mammocad.methods._protocol import Detection, Example, Features, Method, Options, Stages, TrainingContext
from mammocad.model import Model

if TYPE_CHECKING:
    from mammocad.datasets import Case, Lesion


class TrainableMethod(Method[Options]):
    """A method whose features need no model, so that cross-validation extracts them once per image."""

    def load_default_model(self) -> Model:
        return Model.shipped(self.name)

    @abstractmethod
    def extract(self, image: Mammogram, options: Options, stages: Stages | None = None) -> Features:
        """Return the features of ``image``, as a dict of small arrays.

        Args:
            image: The image to analyse.
            options: An instance of ``options_type``.
            stages: A dict to fill with renderings of the intermediate steps, or ``None``.
        """

    @abstractmethod
    def fit(self, examples: Sequence[Example], options: Options, seed: int) -> Model:
        """Return a model, thresholds included, fitted to ``examples`` alone.

        Args:
            examples: The features and ground truth of each training image.
            options: An instance of ``options_type``.
            seed: The seed of every random choice.
        """

    @abstractmethod
    def predict(
        self, features: Features, model: Model, options: Options, stages: Stages | None = None
    ) -> Detection:
        """Return every candidate for the ``features`` of one image.

        Args:
            features: The result of ``extract``.
            model: The result of ``fit``.
            options: An instance of ``options_type``.
            stages: A dict to fill with renderings of the intermediate steps, or ``None``.
        """

    def detect(
        self, image: Mammogram, model: Model, options: Options, stages: Stages | None = None
    ) -> Detection:
        return self.predict(self.extract(image, options, stages), model, options, stages)

    def train(self, cases: Sequence["Case"], options: Options, context: TrainingContext) -> Model:
        trainer = Trainer(self, options)
        measured = list(context.map_images(trainer.extract_case, cases))
        model = trainer.fit(measured, context.dataset_name, context.seed)
        skipped = [
            f"{case.name}: the pixels are too coarse" for case, each in measured if each.features is None
        ]
        return replace(model, training=replace(model.training, left_out=tuple(skipped)))


@dataclass(frozen=True)
class CaseFeatures:
    """The features of one image and its lesions; ``features`` is ``None`` if the pixels were too coarse.

    ``shape`` and ``spacing_mm`` are the file's. The features and ``upright_lesions`` are those of the image
    after ``quarter_turns``, as detection sees it.
    """

    shape: tuple[int, int]
    spacing_mm: tuple[float, float]
    features: Features | None
    lesion_features: Sequence[Features]
    seconds: float
    quarter_turns: int = 0
    upright_lesions: Sequence["Lesion"] = ()

    def make_example(self, case: "Case") -> Example:
        """Return the training example, with ``case`` in the orientation of the features."""
        if turns := self.quarter_turns:
            case = replace(case, lesions=self.upright_lesions, reader=partial(_read_rotated, case, turns))
        spacing_mm = self.spacing_mm[::-1] if turns % 2 else self.spacing_mm
        return Example(case, spacing_mm, self.features or {}, self.lesion_features)

    def to_stored_detection(self, detection: Detection) -> Detection:
        """Map a prediction from the features to the file's rows and columns."""
        shape = self.shape[::-1] if self.quarter_turns % 2 else self.shape
        findings = [rotate_finding(finding, shape, -self.quarter_turns) for finding in detection.findings]
        return replace(detection, findings=findings)


def _read_rotated(case: "Case", quarter_turns: int) -> Mammogram:
    return rotate_image(case.read(), quarter_turns)


@dataclass(frozen=True, eq=False)
class Trainer:
    """A trainable method with its options."""

    method: TrainableMethod[Any]
    options: Any

    def extract_case(self, case: "Case", image: Mammogram) -> CaseFeatures:
        """Extract the features of ``image`` and of each lesion in ``case``."""
        if all(is_too_coarse(self.method, kind, image.spacing_mm) for kind in self.method.coarsest_mm):
            return CaseFeatures(image.shape, image.spacing_mm, None, (), 0)
        start = time.perf_counter()
        checked = check_for_method(image, self.method.requires_mammogram)
        features = self.method.extract(checked.image, self.options)
        seconds, turns = time.perf_counter() - start, checked.quarter_turns
        lesions = [
            replace(
                lesion,
                box=checked.to_upright_box(lesion.box),
                shape=None if lesion.shape is None else np.rot90(lesion.shape, turns),
            )
            for lesion in case.lesions
        ]
        lesion_features = [
            self.method.extract_lesion(checked.image, each.box, self.options) for each in lesions
        ]
        return CaseFeatures(image.shape, image.spacing_mm, features, lesion_features, seconds, turns, lesions)

    def fit(self, measured: Sequence[tuple["Case", CaseFeatures]], data: str, seed: int) -> Model:
        """Fit a model to these cases alone, and record its options and its patients."""
        examples = [each.make_example(case) for case, each in measured if each.features is not None]
        if not examples:
            limit = max(self.method.coarsest_mm.values())
            raise InputError(f"{self.method.name} needs training images with pixels of at most {limit:g} mm")
        cases = [case for case, each in measured if each.features is not None]
        data = f"{data}: {len(cases)} images of {len({case.patient for case in cases})} patients"
        try:
            model = self.method.fit(examples, self.options, seed)
        except InputError as error:
            raise InputError(f"{error} (training {self.method.name} on {data})") from error
        except ModuleNotFoundError as error:
            raise InputError(f"training needs {error.name}: pip install 'mammocad[research]'") from error
        model = replace(model, method=self.method.name, options=as_dict(self.options))
        return model.trained_on(cases, data=data, seed=seed)
