"""One training image, as the window sampler takes it."""

from dataclasses import dataclass

import numpy as np

ROW, COL, HALF_HEIGHT, HALF_WIDTH, KIND, MALIGNANT, CLASS_WEIGHT = range(7)
"""The columns of a table of lesions. Lengths are in millimetres; unknown pathology has a weight of 0."""

NO_LESION, CALCIFICATION_LESION, SOFT_TISSUE_LESION, OTHER_LESION = -1, 0, 1, 2


@dataclass(frozen=True, eq=False)
class TrainingImage:
    """Pixels and ground truth, with positions in millimetres from the top left corner.

    Attributes:
        collection: The index of its data set. Sampling and pathology are balanced by collection.
        intensity: float16, about 0 to 1 within the breast.
        mask: The breast and its margin, on pixels of about 1 mm.
        extent_mm: The height and the width that both arrays span.
        lesions: One row for each located lesion.
        negative_weights: The certainty that there is no further calcification, soft-tissue lesion or cancer.
    """

    collection: int
    intensity: np.ndarray
    mask: np.ndarray
    extent_mm: tuple[float, float]
    lesions: np.ndarray
    negative_weights: tuple[float, float, float]

    @property
    def is_normal(self) -> bool:
        return not len(self.lesions) and min(self.negative_weights) == 1


def balance_pathology(images: list[TrainingImage]) -> None:
    """Set the class weights so that no collection, and thus no scanner, implies malignancy."""
    for collection in {image.collection for image in images}:
        tables = [image.lesions for image in images if image.collection == collection]
        lesions = np.concatenate(tables)
        for kind in (CALCIFICATION_LESION, SOFT_TISSUE_LESION):
            labels = lesions[(lesions[:, KIND] == kind) & (lesions[:, CLASS_WEIGHT] > 0), MALIGNANT]
            fraction = (labels.sum() + 1) / (len(labels) + 2)
            for table in tables:
                rows = (table[:, KIND] == kind) & (table[:, CLASS_WEIGHT] > 0)
                frequencies = np.where(table[rows, MALIGNANT] > 0, fraction, 1 - fraction)
                table[rows, CLASS_WEIGHT] = np.minimum(0.5 / frequencies, 4)
