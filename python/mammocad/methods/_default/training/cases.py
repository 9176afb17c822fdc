"""Turns the cases of data sets, and some simulated mammograms, into training images."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import compress

import numpy as np

from mammocad import morphology, phantom
from mammocad._image_check import check_image
from mammocad._support.parallel import ordered_map
from mammocad.datasets import Case, Lesion
from mammocad.mammogram import Mammogram
from mammocad.methods._default.tissue import BLOCK_MM, extract_tissue
from mammocad.methods._default.training.images import (
    CALCIFICATION_LESION,
    OTHER_LESION,
    SOFT_TISSUE_LESION,
    TrainingImage,
    balance_pathology,
)
from mammocad.methods._steps.view import MIN_SIDE_MM, NormalisedImage

_KIND_INDICES = {"calcifications": CALCIFICATION_LESION, "other": OTHER_LESION}
_UNLISTED_WEIGHT = 0.3  # of the negatives in a data set that lists no calcifications at all


def select_large_enough(cases: Sequence[Case]) -> list[Case]:
    """Read every image, so that a bad file fails early, and omit the crops that are too small to analyse."""

    def is_large_enough(case: Case) -> bool:
        image = case.read()
        return bool(np.multiply(image.shape, image.spacing_mm).min() >= MIN_SIDE_MM)

    return list(compress(cases, ordered_map(is_large_enough, cases)))


def load_images(collections: Sequence[Sequence[Case]]) -> list[TrainingImage]:
    """Read every whole mammogram of every collection. Crops lack the context, and are omitted."""
    images: list[TrainingImage] = []
    for index, cases in enumerate(collections):
        has_calcifications = any(
            lesion.kind == "calcifications" for case in cases for lesion in case.ground_truth
        )
        load = partial(load_image, collection=index, lists_calcifications=has_calcifications)
        images += filter(None, ordered_map(load, cases))
    balance_pathology(images)
    return images


def orient_case(case: Case, image: Mammogram) -> tuple[Case, NormalisedImage]:
    """Return the image as detection sees it, and the case with its boxes in that orientation."""
    checked = check_image(image)
    normalised = NormalisedImage(checked.image)
    lesions = [
        replace(each, box=normalised.mirror_box(checked.to_upright_box(each.box))) for each in case.lesions
    ]
    return replace(case, lesions=lesions), normalised


def load_image(case: Case, collection: int, lists_calcifications: bool) -> TrainingImage | None:
    """Crop and scale one image as detection does. An unlocated lesion suspends its kind's negatives."""
    case, normalised = orient_case(case, case.read())
    if normalised.anatomy.cropped:
        return None
    tissue = extract_tissue(normalised.image, normalised.anatomy)
    lesions = []
    for lesion in case.lesions:
        centre, sides = tissue.locate_box(lesion.box)
        kind = _KIND_INDICES.get(lesion.kind, SOFT_TISSUE_LESION)
        lesions.append([*centre, *sides / 2, kind, bool(lesion.malignant), lesion.malignant is not None])
    unlocated = {_KIND_INDICES.get(lesion.kind, SOFT_TISSUE_LESION) for lesion in case.unlocated}
    negative_weights = (
        (CALCIFICATION_LESION not in unlocated)
        * (1 if lists_calcifications or case.normal else _UNLISTED_WEIGHT),
        float(SOFT_TISSUE_LESION not in unlocated),
        float(all(lesion.malignant is False for lesion in case.unlocated)),
    )
    intensity = tissue.compute_intensity().astype(np.float16)
    extent_mm = tissue.mask.shape[0] * BLOCK_MM, tissue.mask.shape[1] * BLOCK_MM
    table = np.array(lesions, float).reshape(-1, 7)
    return TrainingImage(collection, intensity, tissue.mask, extent_mm, table, negative_weights)


def simulate_cases(count: int, rng: np.random.Generator) -> list[Case]:
    """Return simulated mammograms with masses of 5 to 60 mm, and clusters, of unknown pathology."""
    cases = []
    for index in range(count):
        simulated = phantom.simulate(
            int(rng.integers(1000, 1 << 31)),
            shape=(900, 700),
            view="CC" if index % 2 else "MLO",
            density=rng.uniform(0.1, 0.7),
            clusters=int(index % 3 == 1),
            masses=0,
        )
        image, findings = simulated.image, list(simulated.lesions)
        if index % 4 != 3:
            interior = morphology.erode(simulated.breast & ~simulated.pectoral, np.ones((151, 151), bool))
            radius_mm = 2.5 * 12 ** rng.random()
            image, mass = phantom.add_mass(
                image,
                tuple(rng.choice(np.argwhere(interior[:, 75:])) + np.array([0, 75])),
                (500 + 60 * radius_mm) * rng.uniform(0.7, 1.3),
                radius_mm=radius_mm,
                spicules=int(rng.choice([0, 20])),
            )
            findings.append(mass)
        lesions = [Lesion.circle(f.kind, f.row, f.col, f.radius_mm / image.spacing_mm[0]) for f in findings]
        cases.append(
            Case(f"simulated-{index}", f"simulated:{index}", lesions, reader=partial(_identity, image))
        )
    return cases


def _identity(value: Mammogram) -> Mammogram:
    return value
