"""``wavelet-kmeans``: segmentation by adaptive k-means of a wavelet approximation.

resize → median and Wiener filters → DWT → adaptive k-means → threshold → edges → (added) regions, scored
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING, Literal

import numpy as np

from mammocad import cluster, filters, regions, texture
from mammocad._support import _validate
from mammocad._support.errors import InputError
from mammocad.findings import Finding, Kind
from mammocad.mammogram import Mammogram
from mammocad.methods._protocol import Detection, Example, Features, Stages
from mammocad.methods._steps import explain, learning, masses, wavelets
from mammocad.methods._steps.tables import Table
from mammocad.methods._steps.view import (
    MAX_MASS_SPACING_MM,
    WORKING_SPACING_MM,
    NormalisedImage,
    downsample_mask,
    grey_levels,
)
from mammocad.methods._trainable import TrainableMethod
from mammocad.model import Model

if TYPE_CHECKING:
    from matplotlib.figure import Figure

__all__ = ["WaveletKmeansOptions", "surface"]

KIND: Kind = "mass"


@dataclass(frozen=True)
class WaveletKmeansOptions:
    """The paper's parameters, and defaults for those that it omits.

    Attributes:
        size: The longer side, in pixels, after resizing; pixels are never made finer than 0.2 mm.
        median: The width of the median filter.
        blur, noise: The σ, in pixels, of the blur that the Wiener filter undoes; and its noise power.
        wavelet, level: The wavelet's name in PyWavelets, and the depth of the approximation.
        ks: The numbers of clusters to choose from.
        segmentation: ``"growing"``, from the brightest pixel, and ``"quantisation"`` are its comparisons.
        tolerance: How many grey levels below its seed the grown region may reach.
        grey_levels: How many levels the quantisation has.
    """

    size: int = 256
    median: int = 3
    blur: float = 1.0
    noise: float = 0.05
    wavelet: str = "haar"
    level: int = 1
    ks: tuple[int, ...] = (4, 5, 6, 7)
    segmentation: Literal["kmeans", "growing", "quantisation"] = "kmeans"
    tolerance: float = 25.0
    grey_levels: int = 6

    def __post_init__(self) -> None:
        _validate.integer(self.size, "size", 32, 1024)
        if _validate.integer(self.median, "median", 1, 31) % 2 == 0:
            raise InputError(f"median must be odd, not {self.median}")
        _validate.number(self.blur, "blur", high=8, above=0)
        _validate.number(self.noise, "noise", above=0)
        wavelets.check_options(self.wavelet, self.level)
        for k in self.ks or [0]:
            _validate.integer(k, "each of ks", 2, 64)
        _validate.number(self.tolerance, "tolerance", 0)
        _validate.integer(self.grey_levels, "grey_levels", 2, 256)


class WaveletKmeans(TrainableMethod[WaveletKmeansOptions]):
    """Finds masses as the regions of the brightest cluster."""

    name = "wavelet-kmeans"
    options_type = WaveletKmeansOptions
    requires_mammogram = True
    coarsest_mm = {KIND: MAX_MASS_SPACING_MM}  # noqa: RUF012
    malignancy_kinds = ()

    def extract(
        self, image: Mammogram, options: WaveletKmeansOptions, stages: Stages | None = None
    ) -> Features:
        normalised = NormalisedImage(image)
        pixel_mm = max(max(normalised.extent_mm) / options.size, WORKING_SPACING_MM)
        view = normalised.view(pixel_mm, multiple=2**options.level)
        restored = restore(view.intensity, options)
        bands = wavelets.decompose(restored, options.wavelet, options.level)
        intensity, grid = bands.approximation / 2**options.level, view.grid.coarsen(2**options.level)
        tissue = downsample_mask(view.tissue, 2**options.level)
        classes = segment(intensity, tissue, options)
        labels = masses.clean_regions(tissue & (classes == classes.max()), grid)
        if stages is not None:
            explain.add_stages(
                stages, view.grid, {"Resized": view.intensity, "Median and Wiener filters": restored}
            )
            explain.add_band_stages(stages, grid, "Wavelet bands", bands)
            renderings = {
                f"{classes.max()} classes by {options.segmentation}": classes,
                "Brightest class, cleaned": labels,
                "Edges": explain.draw_outline(intensity, labels > 0),
            }
            explain.add_stages(stages, grid, renderings)
        return masses.locate_regions(labels, grid) | masses.measure_appearance(
            labels, intensity, tissue, grid
        )

    def predict(
        self, features: Features, model: Model, options: WaveletKmeansOptions, stages: Stages | None = None
    ) -> Detection:
        table = _select_appearance(features)
        return Detection(
            masses.build_findings(features, learning.score_candidates(KIND, model, table), table)
        )

    def fit(self, examples: Sequence[Example], options: WaveletKmeansOptions, seed: int) -> Model:
        examples = learning.select_usable(self, examples)[KIND]
        arrays = learning.fit_scorer(
            KIND, examples, [(e.features["centres"], _select_appearance(e.features)) for e in examples]
        )
        return learning.fit_thresholds(self, Model(self.name, arrays), {KIND: examples}, options)


def restore(intensity: np.ndarray, options: WaveletKmeansOptions) -> np.ndarray:
    """The median filter, then the paper's equation 1 for a Gaussian blur, scaled to keep the mean level."""
    restored = filters.wiener_deconvolve(
        filters.median(intensity, options.median), _make_gaussian_kernel(options.blur), options.noise
    )
    restored *= 1 + options.noise
    return restored


def segment(intensity: np.ndarray, tissue: np.ndarray, options: WaveletKmeansOptions) -> np.ndarray:
    """Classes of tissue, from 1 for the darkest. The highest is suspicious."""
    classes = tissue.astype(np.int32)
    values = grey_levels(intensity)[tissue]
    distinct = np.count_nonzero(np.bincount(values))
    if distinct < 2:
        return classes
    if options.segmentation == "growing":
        seed = divmod(int(np.where(tissue, intensity, -np.inf).argmax()), intensity.shape[1])
        return classes + (regions.grow(np.where(tissue, intensity, -1e9), seed, options.tolerance) & tissue)
    if options.segmentation == "quantisation":
        return classes + texture.quantize(intensity, options.grey_levels, mask=tissue)
    ks = {min(k, int(distinct)) for k in options.ks}
    fit = cluster.adaptive_kmeans(values, ks, n_init=learning.KMEANS_STARTS)
    classes[tissue] += fit.centers.ravel().argsort().argsort()[fit.labels]
    return classes


def surface(image: Mammogram, finding: Finding) -> "Figure":
    """Plot the intensities around a finding as a surface, as in figure 7 of the paper. It needs matplotlib.

    Args:
        image: The analysed image.
        finding: A finding in ``image``.

    Returns:
        The matplotlib figure.
    """
    from matplotlib.figure import Figure

    centre = np.array([finding.row, finding.col])
    radius = max(2 * finding.radius_mm, 5) / np.array(image.spacing_mm)
    corners = np.rint([centre - radius, centre + radius + 1]).astype(int)
    (top, left), (bottom, right) = corners.clip(0, image.shape)
    heights = filters.resize(image.pixels[top:bottom, left:right], (64, 64))
    vertical = (np.linspace(top, bottom, 64) - finding.row) * image.spacing_mm[0]
    horizontal = (np.linspace(left, right, 64) - finding.col) * image.spacing_mm[1]
    figure = Figure()
    axes = figure.add_subplot(
        projection="3d", xlabel="horizontal (mm)", ylabel="vertical (mm)", zlabel="grey level"
    )
    axes.plot_surface(*np.meshgrid(horizontal, vertical), heights, cmap="viridis", rcount=64, ccount=64)
    axes.invert_yaxis()
    return figure


@lru_cache(maxsize=4)
def _make_gaussian_kernel(sigma: float) -> np.ndarray:
    radius = math.ceil(3 * sigma)
    line = np.exp(-0.5 * (np.arange(-radius, radius + 1) / sigma) ** 2)
    return np.outer(line, line) / line.sum() ** 2


def _select_appearance(features: Features) -> Table:
    return {name: features[name] for name in masses.APPEARANCE}
