"""Runs both searches on one image: the context network, and the search for microcalcifications."""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from mammocad import filters
from mammocad._inference.network import Network
from mammocad._support.parallel import ordered_map
from mammocad.methods._default import channels
from mammocad.methods._default.maps import LARGE_SCALE, MASS
from mammocad.methods._default.microcalcifications import Spots, find_spots
from mammocad.methods._default.tissue import Tissue, extract_tissue
from mammocad.methods._steps.view import NormalisedImage
from mammocad.model import Model

CONTEXT = "context"
"""The context network's name in a model."""

CELL_SIDE = 8
"""A cell's side in the pixels of that network's input."""

OPERATIONS = channels.Operations(filters.gaussian, filters.resize, np.maximum)

_LAST_STRIDE = 32


@dataclass(frozen=True, eq=False)
class Scan:
    """What both searches found.

    Attributes:
        planes, maps: The context network's input and output, which span the tissue.
        large_maps: Its soft-tissue maps of the tissue at half the scale, where large masses fit its view.
        spots: ``None`` if calcifications were not searched for.
    """

    tissue: Tissue
    planes: np.ndarray
    maps: np.ndarray
    large_maps: np.ndarray
    spots: Spots | None

    @property
    def is_searched(self) -> np.ndarray:
        """Which cells lie in the breast."""
        return filters.resize(self.tissue.mask.view(np.uint8), self.maps.shape[1:]) > 0.6


def scan_image(normalised: NormalisedImage, model: Model, with_calcifications: bool) -> Scan:
    """Run the searches. A network has one thread, so they run side by side to use a second core."""

    tissue = extract_tissue(normalised.image, normalised.anatomy)

    def scan_context() -> tuple[np.ndarray, np.ndarray]:
        planes = build_planes(tissue)
        return planes, run_context_network(planes, model)

    def scan_others() -> tuple[np.ndarray, Spots | None]:
        large_maps = run_context_network(build_planes(tissue, LARGE_SCALE), model)[MASS]
        return large_maps, find_spots(
            normalised.image, normalised.anatomy, model
        ) if with_calcifications else None

    searches: list[Callable[[], Any]] = [scan_context, scan_others]
    (planes, maps), (large_maps, spots) = ordered_map(operator.call, searches)
    return Scan(tissue, planes, maps, large_maps, spots)


def build_planes(tissue: Tissue, scale: int = 1) -> np.ndarray:
    """Return the context network's ``(3, rows, cols)`` input, with the tissue shrunk ``scale`` times."""
    mask = filters.resize(tissue.mask.view(np.uint8), [side // (2 * scale) for side in tissue.mask.shape])
    return np.stack(channels.build_channels(tissue.compute_intensity(scale), mask, OPERATIONS))


def run_context_network(planes: np.ndarray, model: Model) -> np.ndarray:
    """Return the maps of both kinds, and of cancer."""
    rows, cols = planes.shape[1:]
    padded = np.empty((len(planes), rows + -rows % _LAST_STRIDE, cols + -cols % _LAST_STRIDE), np.float32)
    padded[:] = np.reshape(channels.BACKGROUND, (-1, 1, 1))
    padded[:, :rows, :cols] = planes
    return Network.load(model.arrays, CONTEXT)(padded)[:, : rows // CELL_SIDE, : cols // CELL_SIDE]
