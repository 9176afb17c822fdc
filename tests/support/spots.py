"""A method for tests of what surrounds the methods: each bright square is a mass, and a cluster below it."""

import os
import time
from dataclasses import dataclass

import numpy as np

from mammocad import Finding, Model, regions
from mammocad.methods import Detection, Method

FAULT, CRASH = 4001, 4002  # pixel values that make it raise, or end its process


@dataclass(frozen=True)
class Options:
    radius_mm: float = 1.0
    pause: float = 0.0


class Spots(Method):
    name = "spots"
    options_type = Options
    coarsest_mm = {"mass": 1.0, "calcifications": 0.25}  # noqa: RUF012

    def load_default_model(self):
        return Model("spots", thresholds={"mass": 0.5, "calcifications": 0.5})

    def detect(self, image, model, options, stages=None):
        time.sleep(options.pause)
        if image.pixels.max() == FAULT:
            raise ZeroDivisionError("a fault in the method")
        if image.pixels.max() == CRASH:
            os._exit(1)
        labels, _ = regions.label(image.pixels > 3000)
        if stages is not None:
            stages.update({"Bright": labels > 0, "Spots": labels, "Halved": image.pixels[::2, ::2] / 2})
        table, findings = regions.measure(labels), []
        for row, col in zip(table["row"], table["col"], strict=True):
            score = 1 - row / image.shape[0]  # the higher up, the more suspicious
            around = np.array([row, col]) + np.array([(-9, -9), (-9, 9), (9, 9), (9, -9)])
            features = {"height": row, "undefined": np.nan}
            findings.append(Finding("mass", row, col, options.radius_mm, score, 0.25, around, None, features))
            findings.append(Finding("calcifications", row + 30, col, 1.0, max(score - 0.2, 0), specks=around))
        return Detection(findings)


@dataclass
class Fixed:
    """A plain object with state, as a user might write one."""

    score: float

    def detect(self, image):
        return [{"kind": "mass", "row": 9, "col": 9, "score": self.score}]
