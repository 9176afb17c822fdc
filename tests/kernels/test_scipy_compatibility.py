"""Every real dtype, the border modes, stacks of images and nearest-neighbour resizing."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from scipy import ndimage, signal

from mammocad import InputError, filters, greys, masks, morphology, regions, specks, texture
from mammocad.reference import filters as reference_filters
from mammocad.reference import morphology as reference_morphology
from strategies import DTYPES, LAYOUTS, assert_same_bits_for_any_thread_count, images, noise

CONVERTED_DTYPES = ("bool", "int8", "int32", "uint32", "int64", "uint64", "float16", "longdouble")
MODES = ("reflect", "mirror", "nearest", "wrap", "constant")
SCIPY_MORPHOLOGY = {
    "erode": ndimage.grey_erosion,
    "dilate": ndimage.grey_dilation,
    "opening": ndimage.grey_opening,
    "closing": ndimage.grey_closing,
    "white_tophat": ndimage.white_tophat,
    "black_tophat": ndimage.black_tophat,
}
STACK_CALLS = {
    "erode": lambda image: morphology.erode(image, morphology.disk(1)),
    "white_tophat": lambda image: morphology.white_tophat(image, morphology.disk(2), mode="mirror"),
    "median": lambda image: filters.median(image, 3),
    "gaussian": lambda image: filters.gaussian(image, 1, mode="wrap"),
    "local_mean_std": lambda image: np.stack(filters.local_mean_std(image, 3), axis=-1),
    "wiener": lambda image: filters.wiener(image, 3),
    "wiener_deconvolve": lambda image: filters.wiener_deconvolve(image, [[0.2, 0.6, 0.2]], 0.01),
    "resize": lambda image: filters.resize(image, (5, 20)),
    "resize_nearest": lambda image: filters.resize(image, (5, 20), interpolation="nearest"),
    "quantize": lambda image: texture.quantize(image, 4),
    "glcm": lambda image: texture.glcm(image, 8, offsets=iter([(0, 1), (2, 0)])),
}
SINGLE_IMAGE_CALLS = {
    "ranked": lambda image: greys.ranked(image, [0, 17, -1]),
    "rescale": lambda image: greys.rescale(image, 2, -1),
    "threshold": lambda image: masks.threshold(image, (20, 30), 0.4),
    "peaks": lambda image: specks.peaks(image, 0),
}

seeds = st.integers(0, 2**16)
modes = st.sampled_from(MODES)
sizes = st.sampled_from([1, 3, 5, 9, 21])


@st.composite
def real_images(draw):
    """Images of any dtype and layout, with ranges on both sides of each internal conversion's limit."""
    dtype = np.dtype(draw(st.sampled_from(DTYPES + CONVERTED_DTYPES)))
    shape = draw(st.integers(1, 9)), draw(st.integers(1, 70))
    if dtype.kind in "iu" and dtype.itemsize >= 4:
        limit = draw(st.sampled_from([255, 256, 32767, 32768, 65535, 65536, 2**24, 2**24 + 1, 2**53]))
        high = min(limit, np.iinfo(dtype).max)
        low = max(draw(st.sampled_from([0, -high])), np.iinfo(dtype).min)
        image = np.random.default_rng(draw(seeds)).integers(low, high, shape, dtype, endpoint=True)
        image.flat[0], image.flat[-1] = low, high
    else:
        image = noise(shape, dtype, draw(seeds))
    return LAYOUTS[draw(st.sampled_from(list(LAYOUTS)))](image)


@st.composite
def footprints(draw):
    rng = np.random.default_rng(draw(seeds))
    footprint = rng.random((draw(st.integers(1, 6)), draw(st.integers(1, 6)))) < 0.5
    footprint.flat[rng.integers(footprint.size)] = True
    return footprint


def assert_float_close(actual, expected, image):
    assert actual.dtype == np.result_type(image, np.float32) or image.dtype == np.longdouble
    scale = max(np.abs(image.astype(float)).max(), 1)
    assert_allclose(actual, expected, rtol=0, atol=scale * (1e-4 if actual.itemsize == 4 else 1e-10))


@pytest.mark.parametrize("name", SCIPY_MORPHOLOGY)
@given(image=real_images(), footprint=footprints(), mode=st.just("ignore") | modes)
def test_morphology_matches_reference_for_any_dtype_and_mode(name, image, footprint, mode):
    def compute_reference(name):
        return getattr(reference_morphology, name)(image, footprint, mode=mode, cval=1)

    expected = compute_reference(name)
    if "tophat" in name and image.dtype.kind != "f":
        pair = (
            (image, compute_reference("opening"))
            if "white" in name
            else (compute_reference("closing"), image)
        )
        if (pair[0].astype(object) - pair[1].astype(object) != expected.astype(object)).any():
            with pytest.raises(InputError, match="top-hat"):
                getattr(morphology, name)(image, footprint, mode=mode, cval=1)
            return
    actual = getattr(morphology, name)(image, footprint, mode=mode, cval=1)
    assert actual.dtype == image.dtype.newbyteorder("=")
    assert_array_equal(actual, expected)


@given(real_images(), sizes, modes)
def test_median_matches_reference_for_any_dtype_and_mode(image, size, mode):
    actual = filters.median(image, size, mode=mode, cval=1)
    assert actual.dtype == image.dtype.newbyteorder("=")
    assert_array_equal(actual, reference_filters.median(image, size, mode=mode, cval=1))


@given(real_images(), sizes, modes, st.sampled_from([0, 1, -0.5]), st.none() | st.floats(0, 1e4))
def test_window_filters_match_reference_for_any_dtype_and_mode(image, size, mode, cval, variance):
    for name, arguments in [("gaussian", [(size / 4, 0.7)]), ("wiener", [size, variance])]:
        actual, expected = (
            getattr(module, name)(image, *arguments, mode=mode, cval=cval)
            for module in (filters, reference_filters)
        )
        assert_float_close(actual, expected, image)
    actual = np.stack(filters.local_mean_std(image, size, mode=mode, cval=cval))
    assert_float_close(actual, reference_filters.local_mean_std(image, size, mode=mode, cval=cval), image)


@pytest.mark.parametrize("mode", MODES)
def test_modes_match_scipy(mode):
    image, border = noise((23, 31), "float64"), {"mode": mode, "cval": 40}
    assert_array_equal(filters.median(image, 5, **border), ndimage.median_filter(image, 5, **border))
    for sigma in (1.3, 6):
        assert_allclose(
            filters.gaussian(image, sigma, **border), ndimage.gaussian_filter(image, sigma, **border)
        )
    assert_allclose(filters.local_mean_std(image, 7, **border)[0], ndimage.uniform_filter(image, 7, **border))
    for footprint in (morphology.disk(2), np.tri(4, 3, dtype=bool), np.ones((2, 2), bool)):
        for name, peer in SCIPY_MORPHOLOGY.items():
            actual = getattr(morphology, name)(image, footprint, **border)
            assert_array_equal(actual, peer(image, footprint=footprint, **border))


def test_wiener_with_zero_border_matches_scipy():
    image = noise((23, 31), "float64")
    assert_allclose(filters.wiener(image, 5, mode="constant"), signal.wiener(image, 5))


def test_dilate_preserves_large_labels():
    mask = np.zeros((600, 600), bool)
    mask[::2, ::2] = True
    labels, label_count = regions.label(mask)
    expected = ndimage.grey_dilation(labels, footprint=morphology.disk(1))
    assert label_count == expected.max() == 90_000
    assert_array_equal(morphology.dilate(labels, morphology.disk(1)), expected, strict=True)
    assert morphology.dilate(labels, morphology.disk(1), out=labels) is labels
    assert_array_equal(labels, expected)


@pytest.mark.parametrize("name", [name for name in STACK_CALLS | SINGLE_IMAGE_CALLS if name != "glcm"])
def test_kernels_accept_every_real_dtype(name):
    call, image = (STACK_CALLS | SINGLE_IMAGE_CALLS)[name], noise((9, 12), "uint8") > 127
    expected = call(image.astype(np.uint8))
    for converted in (image.astype(int).tolist(), *map(image.astype, [*CONVERTED_DTYPES, ">i4"])):
        assert_allclose(np.asarray(call(converted), float), expected, atol=1e-5)


@pytest.mark.parametrize("name", ["erode", "median", "gaussian", "resize", "ranked"])
@pytest.mark.parametrize("value", [np.int64(-(2**53) - 1), np.uint64(2**63)])
def test_integers_that_float64_would_round_are_rejected(name, value):
    with pytest.raises(InputError, match=r"beyond 2\*\*53"):
        (STACK_CALLS | SINGLE_IMAGE_CALLS)[name](np.full((9, 12), value))


@pytest.mark.parametrize("label_dtype", ["bool", "uint8", "int16", "uint32", "uint64", ">i4"])
@pytest.mark.parametrize("table", [np.array([5, 2**60]), np.float32([0.5, np.inf]), np.uint16([9, 300])])
def test_relabel_accepts_any_dtypes(label_dtype, table):
    labels = np.eye(3, 40, dtype=int)
    assert_array_equal(masks.relabel(labels.astype(label_dtype), table), table[labels], strict=True)


@pytest.mark.parametrize("name", STACK_CALLS)
@given(seeds, st.integers(1, 3), st.sampled_from(["uint8", "int64"]), st.booleans())
def test_stack_matches_separate_calls(name, seed, count, dtype, as_list):
    stack = np.random.default_rng(seed).integers(0, 8, (count, 6, 11)).astype(dtype)
    expected = np.stack([STACK_CALLS[name](image) for image in stack])
    assert_array_equal(STACK_CALLS[name](list(stack) if as_list else stack), expected, strict=True)


def test_stack_matches_scipy_over_the_last_two_axes():
    stack = noise((3, 10, 12), "uint16")
    assert_array_equal(filters.median(stack, 3), ndimage.median_filter(stack, (1, 3, 3)))


def test_glcm_of_stack_takes_one_mask_or_one_per_image():
    stack, mask = noise((2, 6, 7), "uint8") // 64, noise((2, 6, 7), "uint8", 1) > 60
    assert_equal(texture.glcm(stack, 4, mask=mask)[1], texture.glcm(stack[1], 4, mask=mask[1]))
    assert_equal(texture.glcm(stack, 4, mask=mask[0])[1], texture.glcm(stack[1], 4, mask=mask[0]))


@pytest.mark.parametrize("name", STACK_CALLS)
def test_colour_image_is_not_treated_as_stack(name):
    with pytest.raises(InputError, match="colour channels"):
        STACK_CALLS[name](np.zeros((20, 30, 3), np.uint8))


@given(real_images() | images(["uint64"]), st.integers(1, 30), st.integers(1, 200))
def test_resize_nearest_matches_reference(image, rows, cols):
    actual = filters.resize(image, (rows, cols), interpolation="nearest")
    assert actual.dtype == image.dtype.newbyteorder("=")
    assert_array_equal(actual, reference_filters.resize(image, (rows, cols), interpolation="nearest"))


@pytest.mark.parametrize("shape", [(7, 10), (46, 62), (100, 77)])
def test_resize_nearest_matches_scipy(shape):
    labels = noise((23, 31), "int32")
    expected = ndimage.zoom(labels, np.divide(shape, labels.shape), order=0, mode="nearest", grid_mode=True)
    assert_array_equal(filters.resize(labels, shape, interpolation="nearest"), expected)


def test_resize_nearest_is_independent_of_thread_count():
    labels = noise((301, 517), "int32")
    assert_same_bits_for_any_thread_count(lambda: filters.resize(labels, (700, 600), interpolation="nearest"))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda image: filters.median(image, 3, mode="symmetric"), "mode must be one of reflect"),
        (lambda image: filters.gaussian(image, 1, mode="ignore"), "not 'ignore'"),
        (lambda image: morphology.erode(image, [[1]], mode=None), "mode must be one of ignore"),
        (lambda image: filters.median(image, 3, mode="constant", cval=256), "cval .* uint8, not 256"),
        (lambda image: morphology.erode(image, [[1]], mode="constant", cval=0.5), "cval .* uint8, not 0.5"),
        (lambda image: filters.wiener(image, 3, mode="constant", cval=np.nan), "cval must be a finite"),
        (lambda image: filters.resize(image, (2, 2), interpolation="cubic"), "interpolation"),
        (lambda image: filters.median(image + 1j, 3), "real numbers"),
        (lambda image: filters.median(image[None, None], 3), r"not of shape \(1, 1, 8, 8\)"),
    ],
)
def test_invalid_options_are_rejected(call, message):
    with pytest.raises(InputError, match=message):
        call(noise((8, 8), "uint8"))


def test_documented_equivalents_match():
    ski = pytest.importorskip("skimage")
    x, disk, box = noise((23, 31), "float64"), morphology.disk(2), np.ones((5, 5))
    mask, smaller, larger = x > -200, (7, 10), (50, 77)
    for actual, expected in [
        (morphology.erode(mask, disk, mode="constant"), ndimage.binary_erosion(mask, disk)),
        (morphology.dilate(x > 500, disk, mode="constant"), ndimage.binary_dilation(x > 500, disk)),
        (morphology.erode(x, box, mode="reflect"), ndimage.minimum_filter(x, 5)),
        (morphology.opening(x, disk), ski.morphology.opening(x, ski.morphology.disk(2), mode="ignore")),
        (filters.median(x, 3, mode="nearest"), ski.filters.median(x)),
        (filters.gaussian(x, 2, mode="nearest"), ski.filters.gaussian(x, 2, preserve_range=True)),
        (filters.resize(x, larger, interpolation="nearest"), ski.transform.resize(x, larger, order=0)),
        (
            filters.resize(x, larger),
            ski.transform.resize(x, larger, order=1, mode="edge", preserve_range=True),
        ),
        (filters.resize(x, smaller), ski.transform.resize_local_mean(x, smaller, preserve_range=True)),
        (regions.grow(x, (9, 9), 300), ski.segmentation.flood(x, (9, 9), tolerance=300)),
    ]:
        assert_allclose(actual, expected, atol=1e-9)
