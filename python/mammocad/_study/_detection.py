"""``detect_study``: analyses a study's images in parallel, and combines their results."""

from functools import partial
from typing import Any

from mammocad import methods
from mammocad._study._combination import combine_views
from mammocad._study._summary import summarize_view
from mammocad._study._views import ViewResult, split_candidates
from mammocad._support.errors import InputError
from mammocad._support.parallel import ordered_map
from mammocad.findings import Note, Threshold
from mammocad.mammogram import Mammogram
from mammocad.methods import Detector, ModelLike
from mammocad.study import Study, StudyResult


def detect_study(
    study: Study,
    method: Any = "default",
    model: ModelLike = None,
    threshold: Threshold = None,
    options: Any = None,
) -> StudyResult:
    """Find the lesions in a study, pair them across views, and score each breast.

    An image that cannot be analysed is listed in the result's ``excluded``, and raises nothing.

    Args:
        study: From ``mammocad.read_study`` or ``mammocad.Study``.
        method: As for ``mammocad.detect``.
        model: As for ``mammocad.detect``.
        threshold: As for ``mammocad.detect``. It applies to each report's findings and to ``Lesion.score``.
        options: As for ``mammocad.detect``.

    Returns:
        The same result for any order of the images, their indices aside.

    Raises:
        InputError: An argument is invalid.
    """
    if not isinstance(study, Study):
        raise InputError(
            f"study must be a Study, not {type(study).__name__}; "
            "use mammocad.read_study(directory) or mammocad.Study(images)"
        )
    analyse = partial(analyse_view, detector=methods.prepare(method, model, options), threshold=threshold)
    return combine_views(list(ordered_map(analyse, study.images)), study.excluded)


def analyse_view(image: Mammogram, detector: Detector, threshold: Threshold = None) -> ViewResult:
    """Detect and summarise one image. An image that the detector rejects gives a result with an error."""
    thresholds = detector.thresholds(image.spacing_mm, threshold)
    try:
        report, below_threshold = split_candidates(detector.detect(image, 0), thresholds)
        summary = summarize_view(image, (*report.findings, *below_threshold))
    except InputError as error:
        return ViewResult(image.name, image.laterality, image.view, None, error=Note(error.code, str(error)))
    return ViewResult(image.name, image.laterality, image.view, report, below_threshold, summary)
