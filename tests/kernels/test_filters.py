import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage, signal

from mammocad import InputError, filters
from mammocad.reference import filters as reference
from strategies import DTYPES, assert_same_bits_for_any_thread_count, images, noise

sizes = st.sampled_from([1, 3, 3, 5, 5, 7, 7, 9, 11, 15, 19, 21, 35])

CALLS = {
    "median 3": lambda image: filters.median(image, 3),
    "median 5": lambda image: filters.median(image, 5),
    "median 11": lambda image: filters.median(image, 11),
    "gaussian": lambda image: filters.gaussian(image, 2),
    "local_mean_std": lambda image: filters.local_mean_std(image, 9),
    "wiener": lambda image: filters.wiener(image, 5),
    "wiener_deconvolve": lambda image: filters.wiener_deconvolve(image, [[0.2, 0.6, 0.2]], 0.01),
    "shrink": lambda image: filters.resize(image, (171, 200)),
    "halve": lambda image: filters.resize(image.repeat(2, axis=0).repeat(2, axis=1), image.shape),
    "grow": lambda image: filters.resize(image, (700, 600)),
}


def assert_close(result, expected, image, tolerance_factor=1):
    double = image.dtype.itemsize == 8
    assert result.dtype == (np.float64 if double else np.float32)
    tolerance = tolerance_factor * (1e-12 if double else 3e-6) * np.abs(image.astype(float)).max()
    np.testing.assert_allclose(result, expected, rtol=0, atol=tolerance)


@pytest.mark.parametrize("dtype", DTYPES)
@given(data=st.data(), size=sizes)
def test_median_matches_reference(dtype, data, size):
    image = data.draw(images([dtype], max_rows=40 if size <= 7 else 12))
    result = filters.median(image, size)
    assert result.dtype == dtype
    np.testing.assert_array_equal(result, reference.median(image, size))


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "float32"])
@pytest.mark.parametrize("size", [7, 31, 255, 257])
def test_median_of_large_windows_matches_numpy(dtype, size):
    image = noise((270, 281), dtype)
    result, padded = filters.median(image, size), np.pad(image, size // 2, "symmetric")
    for row, col in [(0, 0), (269, 280), *np.random.default_rng(0).integers(0, 270, (20, 2))]:
        assert result[row, col] == np.median(padded[row : row + size, col : col + size])


def test_median_of_an_image_larger_than_the_caches_matches_its_halves():
    image = noise((4000, 3301), "uint16")
    actual = filters.median(image, 5)
    np.testing.assert_array_equal(actual[:2000], filters.median(image[:2010], 5)[:2000])
    np.testing.assert_array_equal(actual[2000:], filters.median(image[1990:], 5)[10:])


@pytest.mark.parametrize("patch", [0.0, -0.0, -5.0])
def test_median_handles_non_positive_patch_in_float_image(patch):
    image = np.abs(noise((41, 70), "float32"))
    image[19:22, 30:33] = patch
    np.testing.assert_array_equal(filters.median(image, 3), reference.median(image, 3))


@given(images(), st.just(1) | st.floats(0, 9), st.just(1) | st.floats(0, 9))
def test_gaussian_matches_reference(image, row_sigma, col_sigma):
    sigma = row_sigma, col_sigma
    assert_close(filters.gaussian(image, sigma), reference.gaussian(image, sigma), image)


@pytest.mark.parametrize("dtype", DTYPES)
@given(data=st.data(), size=sizes)
def test_local_mean_std_matches_reference(dtype, data, size):
    image = data.draw(images([dtype], max_rows=12))
    for result, expected in zip(
        filters.local_mean_std(image, size), reference.local_mean_std(image, size), strict=True
    ):
        assert_close(result, expected, image, tolerance_factor=10)


@given(images(max_rows=12), sizes, st.none() | st.floats(0, 1e5))
def test_wiener_matches_reference(image, size, power):
    assert_close(
        filters.wiener(image, size, power), reference.wiener(image, size, power), image, tolerance_factor=30
    )


@given(
    images(),
    st.integers(1, 5),
    st.integers(1, 5),
    st.sampled_from([(), 0, 1, (0, 1), "both"]),
    st.floats(0.01, 1),
)
def test_wiener_deconvolve_matches_reference(image, rows, cols, symmetry, power):
    psf = np.random.default_rng(0).random((rows, cols))
    for axis in (0, 1) if symmetry == "both" else [symmetry]:
        psf = psf + np.flip(psf, axis)
    psf /= psf.sum()
    expected = reference.wiener_deconvolve(image, psf, power)
    assert_close(filters.wiener_deconvolve(image, psf, power), expected, image, tolerance_factor=10)


@given(images(), st.integers(1, 40), st.integers(1, 400))
def test_resize_matches_reference(image, rows, cols):
    assert_close(filters.resize(image, (rows, cols)), reference.resize(image, (rows, cols)), image)


@given(images(), st.sampled_from([(2, 2), (1, 2), (2, 1), (4, 4), (3, 1)]))
def test_resize_by_integer_factors_matches_reference(image, factors):
    larger = np.tile(image, factors)
    assert_close(filters.resize(larger, image.shape), reference.resize(larger, image.shape), image)


@pytest.mark.parametrize("dtype", ["uint8", "float32", "float64"])
@pytest.mark.parametrize("shape", [(540, 540), (31, 47)])
def test_enlarged_flat_image_is_exactly_flat(dtype, shape):
    np.testing.assert_array_equal(filters.resize(np.full((20, 20), 250, dtype), shape), 250)


def test_filters_match_scipy():
    image = noise((40, 50), "float64")
    np.testing.assert_array_equal(filters.median(image, 5), ndimage.median_filter(image, 5))
    assert_close(filters.gaussian(image, 1.7), ndimage.gaussian_filter(image, 1.7), image)
    assert_close(filters.local_mean_std(image, 7)[0], ndimage.uniform_filter(image, 7), image)
    # SciPy pads with zeros, so only the inside can agree.
    assert_close(filters.wiener(image, 5, 7e4)[2:-2, 2:-2], signal.wiener(image, 5, 7e4)[2:-2, 2:-2], image)


def test_deconvolution_inverts_blur_including_edges():
    image, psf = noise((40, 50), "float64"), np.outer([1, 4, 1], [1, 6, 1]) / 48
    np.testing.assert_allclose(
        filters.wiener_deconvolve(ndimage.convolve(image, psf), psf, 0), image, atol=1e-8
    )


@pytest.mark.parametrize("size", [3, 19, 41, 257])
@pytest.mark.parametrize("value", [np.uint8(255), np.uint16(65521), np.float32(0.1), np.float64(1e9 + 0.1)])
def test_constant_image_has_zero_std_and_unchanged_borders(size, value):
    image = np.full((30, 37), value)
    mean, std = filters.local_mean_std(image, size)
    assert not std.any()
    np.testing.assert_array_equal(mean, image)
    np.testing.assert_array_equal(filters.wiener(image, size), image)


@pytest.mark.parametrize(("dtype", "level"), [("uint16", 60000), ("float32", 60000), ("float64", 1e12)])
@pytest.mark.parametrize("size", [5, 41])
def test_std_is_accurate_far_from_zero(dtype, level, size):
    ripple = np.random.default_rng(0).integers(-1, 2, (45, 50))
    std = filters.local_mean_std((level + ripple).astype(dtype), size)[1]
    np.testing.assert_allclose(std, reference.local_mean_std(ripple, size)[1], rtol=1e-5)


@pytest.mark.parametrize("size", [5, 31, 101])
def test_std_is_accurate_around_and_after_an_outlier(size):
    image = np.full((2 * size + 9, 2 * size + 9), 0.1, np.float32)
    image[size - 1 - size // 2 + size, size] = 7e5  # On a row where two blocks meet.
    image = np.pad(image, [(0, size), (0, 0)], "edge")
    covered = ndimage.maximum_filter(image, size) > 1
    std = filters.local_mean_std(image, size)[1]
    np.testing.assert_allclose(std, covered * (7e5 - 0.1) * np.sqrt(size**2 - 1) / size**2, rtol=1e-5)


@pytest.mark.parametrize(
    ("dtype", "low", "high", "size"),
    [
        ("uint8", 0, 255, 19),
        ("uint8", 0, 255, 21),
        ("uint16", 0, 4228, 31),
        ("uint16", 0, 4300, 31),
        ("uint16", 60000, 65242, 5),
        ("uint16", 0, 5300, 5),
        ("int16", -4000, 1242, 5),
        ("int16", -32768, -32000, 13),
    ],
)
def test_std_of_maximum_range_does_not_overflow(dtype, low, high, size):
    board = np.where(np.indices((50, 50)).sum(axis=0) % 2, low, high).astype(dtype)
    np.testing.assert_allclose(
        filters.local_mean_std(board, size), reference.local_mean_std(board, size), rtol=1e-6
    )


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.parametrize("dtype", ["uint8", "uint16", "float32"])
def test_results_are_independent_of_thread_count(name, dtype):
    image = noise((301, 517), dtype)
    assert_same_bits_for_any_thread_count(lambda: CALLS[name](image))


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.parametrize("position", [(0, 0), (150, 3), (300, 516)])
def test_single_nan_is_rejected(name, position):
    image = noise((301, 517), "float32")
    image[position] = np.nan
    with pytest.raises(InputError, match="NaN"):
        CALLS[name](image)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda image: filters.median(image, 4), "odd"),
        (lambda image: filters.median(image, 3.0), "an integer"),
        (lambda image: filters.wiener(image, 10**6 + 1), "between 1 and 1023"),
        (lambda image: filters.gaussian(image, -1), "at least 0"),
        (lambda image: filters.gaussian(image, (1, 2, 3)), "pair"),
        (lambda image: filters.local_mean_std(image * 1e30, 3), "too large"),
        (lambda image: filters.resize(image, (0, 3)), r"shape\[0\]"),
        (lambda image: filters.wiener(np.tile(np.float32([0, 3e18]), (1, 5000)), 3), "too large"),
    ],
)
def test_invalid_input_raises_descriptive_error(call, cause):
    with pytest.raises(InputError, match=cause):
        call(noise((8, 8), "float32"))


@pytest.mark.parametrize(
    ("shape", "blur"),
    [((1, 30), (9, 6)), ((2, 1), (9, 6)), ((3, 4), (9, 6)), ((3, 4), (6, 8)), ((70, 37), (121, 40))],
)
def test_deconvolution_accepts_psf_larger_than_image(shape, blur):
    image, psf = noise(shape, "float64"), np.random.default_rng(0).random(blur)
    expected = reference.wiener_deconvolve(image, psf, 0.1)
    np.testing.assert_allclose(filters.wiener_deconvolve(image, psf, 0.1), expected, atol=1e-9)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_deconvolution_leaves_zeros_of_the_blur_spectrum_zero(dtype):
    # A box of 3 has zeros in its spectrum where the period is a multiple of 3.
    image, box = np.random.default_rng(0).random((21, 30)).astype(dtype), np.ones((3, 3)) / 9
    restored = filters.wiener_deconvolve(image, box, 0)
    np.testing.assert_allclose(restored, reference.wiener_deconvolve(image, box, 1e-14), atol=0.05)
