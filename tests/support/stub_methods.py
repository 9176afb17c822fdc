"""A tiny data set of bright discs in noise, and methods that find them, for tests of the machinery."""

import csv
from dataclasses import dataclass, field

import numpy as np
from PIL import Image

from mammocad import Finding, Model
from mammocad.methods import Detection, TrainableMethod
from mammocad.scoring import Froc, count_matches

SPACING_MM = 1.0
BLOCK = 16


def write_dataset(directory, patients=12, seed=0):
    """Two views of each patient. Two in three have a mass, which is brighter if it is malignant."""
    directory.mkdir(exist_ok=True)
    rng = np.random.default_rng(seed)
    rows = [
        ["image", "patient", "spacing_mm", "side", "density", "kind", "pathology", "row", "col", "radius"]
    ]
    for patient in range(patients):
        for view in ("cc", "mlo"):
            pixels, ground_truth = rng.normal(80, 10, (64, 64)), [""] * 5
            if patient % 3:
                row, col = rng.integers(4, size=2) * BLOCK + 7.5
                pixels += (np.hypot(*np.ogrid[-row : 64 - row, -col : 64 - col]) < 6) * 40 * (patient % 3)
                ground_truth = ["mass", "benign" if patient % 3 == 1 else "malignant", row, col, 6]
            name = f"{patient:02}-{view}.png"
            Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(directory / name)
            rows.append([name, f"Doe{patient}", SPACING_MM, "left", "ab"[patient % 2], *ground_truth])
    with (directory / "lesions.csv").open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    return directory


def compute_block_means(image):
    return image.pixels.reshape(4, BLOCK, 4, BLOCK).mean(axis=(1, 3))


def make_findings(scores):
    return [
        Finding("mass", row * BLOCK + 7.5, col * BLOCK + 7.5, 6, float(score))
        for (row, col), score in np.ndenumerate(scores)
    ]


def brightest(image):
    """A user's plain function."""
    return make_findings(compute_block_means(image) / 255)


@dataclass(frozen=True)
class StubOptions:
    gain: float = field(default=1.0, metadata={"training": True})
    radius_mm: float = 6.0


class StubMethod(TrainableMethod):
    """Scores each block by the nearest of the blocks that it was trained on, so it would show a leak."""

    name = "stub"
    options_type = StubOptions
    coarsest_mm = {"mass": 1.5}  # noqa: RUF012

    def extract(self, image, options, stages=None):
        return {"means": compute_block_means(image) * options.gain + image.pixels.std() * 1e-6}

    def extract_lesion(self, image, box, options):
        top, left, height, width = map(round, box)
        return {"mean": image.pixels[top : top + height, left : left + width].mean()}

    def fit(self, examples, options, seed):
        labels = np.zeros((len(examples), 4, 4))
        for index, example in enumerate(examples):
            for lesion in example.case.lesions:
                labels[index, int(lesion.row // BLOCK), int(lesion.col // BLOCK)] = 1
        arrays = {"means": np.ravel([each.features["means"] for each in examples]), "labels": labels.ravel()}
        middle = np.mean([lesion["mean"] for each in examples for lesion in each.lesion_features])
        model = Model(self.name, arrays, {"middle": middle})
        tallies = [
            count_matches(
                each.case, self.predict(each.features, model, options).findings, each.spacing_mm, "mass"
            )
            for each in examples
        ]
        return Model(self.name, arrays, model.meta, {"mass": Froc(tallies).threshold_at(0)})

    def predict(self, features, model, options, stages=None):
        nearest = np.abs(features["means"][..., None] - model.arrays["means"]).argmin(axis=-1)
        return Detection(make_findings(0.1 + 0.8 * model.arrays["labels"][nearest]))

    def predict_malignancy(self, features, model, options):
        return 0.85 if features["mean"] > model.meta["middle"] else 0.25
