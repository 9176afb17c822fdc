"""Argument handling that is common to the array functions."""

import numpy as np
import pytest
from numpy.testing import assert_equal

from mammocad import InputError, cluster, filters, morphology, regions, texture

LEVELS = np.random.default_rng(0).integers(0, 8, (6, 9), np.uint8)

MEASUREMENT_CALLS = {
    "grow": lambda image: regions.grow(image, (2, 2), 0.5),
    "partition": lambda image: regions.partition(image, 0.5, seeds="brightest"),
    "measure": lambda image: regions.measure(LEVELS, image, measures=["mean", "max"]),
    "quantize": lambda image: texture.quantize(image, 4),
    "tile_statistics": lambda image: texture.tile_statistics(image, 4, statistics=["median", "mode"]),
}
ARRAY_CALLS = MEASUREMENT_CALLS | {
    "erode": lambda image: morphology.erode(image, [[1]]),
    "footprint": lambda footprint: morphology.erode(LEVELS, footprint),
    "median": lambda image: filters.median(image, 3),
    "psf": lambda psf: filters.wiener_deconvolve(LEVELS, psf, 0.1),
    "label": regions.label,
    "outlines": regions.outlines,
    "glcm": lambda image: texture.glcm(image, 8),
    "features": texture.features,
    "kmeans": lambda X: cluster.kmeans(X, 2),
}


@pytest.mark.parametrize("name", MEASUREMENT_CALLS)
def test_measurements_accept_any_dtype(name):
    call = MEASUREMENT_CALLS[name]
    for image in (LEVELS.tolist(), *map(LEVELS.astype, ["int8", ">i4", "uint64", "float16"])):
        assert_equal(call(image), call(LEVELS))
    assert_equal(call(LEVELS > 3), call((LEVELS > 3).astype(np.uint8)))
    with pytest.raises(InputError, match="beyond"):
        call(LEVELS.astype(np.int64) + 2**60)


@pytest.mark.parametrize("name", ARRAY_CALLS)
@pytest.mark.parametrize(
    ("array", "cause"),
    [([[1, 0], [1]], "rectangular"), ([["a"]], "real numbers"), (np.ma.masked_equal(LEVELS, 3), "masked")],
)
def test_ragged_text_and_masked_arrays_are_rejected(name, array, cause):
    with pytest.raises(InputError, match=cause):
        ARRAY_CALLS[name](array)


def test_numpy_scalars_are_accepted_as_parameters():
    assert_equal(filters.gaussian(LEVELS, np.array(1.5)), filters.gaussian(LEVELS, 1.5))
    assert_equal(filters.median(LEVELS, np.uint8(255)), filters.median(LEVELS, 255))
    assert_equal(regions.label(LEVELS, connectivity=np.int64(4)), regions.label(LEVELS, connectivity=4))


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: regions.label([[0, np.nan]]), "NaN"),
        (lambda: regions.label(LEVELS, connectivity=np.array([4, 8])), "4 or 8"),
        (lambda: morphology.erode(LEVELS, 3), "footprint must be a 2-D array"),
        (lambda: cluster.adaptive_kmeans(LEVELS, np.array(4)), "ks must list"),
        (lambda: cluster.kmeans(LEVELS, 2, init=LEVELS[:2], max_iter=np.array([1, 2])), "max_iter"),
    ],
)
def test_invalid_input_raises_descriptive_error(call, cause):
    with pytest.raises(InputError, match=cause):
        call()
