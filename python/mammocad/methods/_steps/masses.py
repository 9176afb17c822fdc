"""Converts labelled regions into mass findings."""

from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from mammocad import filters, masks, morphology, regions, texture
from mammocad.findings import Finding
from mammocad.methods._protocol import Features
from mammocad.methods._steps.grid import Grid, disk
from mammocad.methods._steps.tables import Table, get_centroids, select_top, to_records

MAX_REGIONS = 20
MIN_DIAMETER_MM, TYPICAL_DIAMETER_MM = 4.0, 18.0
_SURROUND_MM = 5.0

_FLAT_TEXTURE = texture.features(np.ones((1, 1)))

APPEARANCE = ("log_diameter", "unusual_size", "log_compactness", "mean_grey", "contrast", "edge_slope")


def select_labels(labels: np.ndarray, count: int, chosen: np.ndarray) -> np.ndarray:
    """Only the ``chosen`` of ``count`` labels, renumbered from 1 in that order."""
    numbers = np.zeros(count + 1, np.int32)
    numbers[chosen] = np.arange(1, len(chosen) + 1)
    return masks.relabel(labels, numbers)


def clean_regions(mask: np.ndarray, grid: Grid) -> np.ndarray:
    """Labels for the largest regions of a mask, with holes filled and parts thinner than a mass removed."""
    opened = morphology.opening(regions.fill_holes(mask), grid.disk(MIN_DIAMETER_MM / 2))
    labels, count = regions.label(opened, connectivity=4)
    areas = regions.measure(labels, measures=["area"])["area"]
    return select_labels(labels, count, 1 + select_top(areas, MAX_REGIONS))


def locate_regions(labels: np.ndarray, grid: Grid) -> Features:
    """Each region's centre, radius and outline in the file, as ``build_findings`` takes them."""
    table = regions.measure(labels, measures=["area", "row", "col"])
    outlines = regions.outlines(labels)
    return {
        "centres": grid.to_file(get_centroids(table)),
        "radius_mm": np.sqrt(table["area"] / np.pi) * grid.pixel_mm,
        "outlines": grid.to_file(np.concatenate([np.zeros((0, 2)), *outlines])).astype(np.float32),
        "outline_ends": np.array([0, *accumulate(map(len, outlines))]),
    }


def measure_appearance(labels: np.ndarray, intensity: np.ndarray, tissue: np.ndarray, grid: Grid) -> Features:
    """The size, shape and contrast of regions numbered from 1, under the names in ``APPEARANCE``."""
    table = regions.measure(labels, intensity, measures=["area", "compactness", "mean"])
    size = np.log(2 * np.sqrt(table["area"] / np.pi) * grid.pixel_mm)

    outside, narrow = tissue & (labels == 0), labels.astype(np.uint8)

    def mean_around(image: np.ndarray, radius_mm: float, default: np.ndarray) -> np.ndarray:
        ring = morphology.dilate(narrow, grid.disk(radius_mm)) * outside
        around, means = regions.measure(ring, image, measures=["label", "mean"]), default.copy()
        means[around["label"] - 1] = around["mean"]
        return means

    cross = disk(1)
    smooth = filters.gaussian(intensity, 0.5)
    slope = (morphology.dilate(smooth, cross) - morphology.erode(smooth, cross)) / (2 * grid.pixel_mm)
    return {
        "log_diameter": size,
        "unusual_size": (size - np.log(TYPICAL_DIAMETER_MM)) ** 2,
        "log_compactness": np.log(table["compactness"]),
        "mean_grey": table["mean"],
        "contrast": table["mean"] - mean_around(intensity, _SURROUND_MM, table["mean"]),
        "edge_slope": mean_around(slope, 0, np.zeros(len(size))),
    }


def measure_texture(levels: np.ndarray, count: int, labels: np.ndarray, names: Sequence[str]) -> Features:
    """Each region's GLCM features. A region with no two neighbours has those of a flat one."""
    table = texture.region_features(levels, count, labels, features=names)
    for name, values in table.items():
        values[np.isnan(values)] = _FLAT_TEXTURE[name]
    return table


def build_findings(
    located: Features, scores: np.ndarray, features: Table, malignancy: np.ndarray | None = None
) -> list[Finding]:
    """A finding for each located region. Every other argument has one value per region."""
    ends, measured = located["outline_ends"].tolist(), to_records(features)
    malignancies = [None] * len(scores) if malignancy is None else malignancy.tolist()
    rows = zip(
        located["centres"].tolist(), located["radius_mm"].tolist(), scores.tolist(), malignancies, strict=True
    )
    return [
        Finding(
            "mass",
            row,
            col,
            radius_mm,
            score,
            probability,
            located["outlines"][ends[i] : ends[i + 1]],
            features=measured[i],
        )
        for i, ((row, col), radius_mm, score, probability) in enumerate(rows)
    ]
