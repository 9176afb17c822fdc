import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

from mammocad import InputError, _core, morphology, regions
from mammocad.reference import regions as reference
from strategies import LAYOUTS, assert_same_bits_for_any_thread_count, images, noise

connectivities = st.sampled_from([4, 8])
comparisons = st.sampled_from(["seed", "mean"])
small_images = images(max_rows=8, max_cols=140)


@st.composite
def masks(draw):
    """From single pixels to runs longer than a word, at widths near multiples of 64."""
    rows, cols = draw(st.integers(1, 8)), draw(st.integers(1, 200) | st.sampled_from([63, 64, 65, 128]))
    rng = np.random.default_rng(draw(st.integers(0, 2**16)))
    run_length = draw(st.sampled_from([1, 1, 5, 70]))
    mask = (rng.random((rows, cols)) < rng.random()).repeat(run_length, axis=1)[:, :cols]
    return LAYOUTS[draw(st.sampled_from(list(LAYOUTS)))](mask ^ (rng.random(mask.shape) < 0.005))


@st.composite
def labelled_images(draw):
    """An image and labels that touch, have gaps in their numbers, and have several connected components."""
    image = draw(small_images)
    rng = np.random.default_rng(draw(st.integers(0, 2**16)))
    labels = rng.choice([0, 1, 2, 7], image.shape).repeat(draw(st.sampled_from([1, 3, 70])), axis=1)
    labels[0, 0] = 2
    return labels[:, : image.shape[1]].astype(
        draw(st.sampled_from(["int32", "uint8", "int64", ">i4"]))
    ), image


def choose_tolerance(image, fraction):
    """A difference that occurs, so that some pixel lies exactly on the limit."""
    return float(np.quantile(abs(image.astype(float) - float(image[0, 0])), fraction, method="lower"))


def make_blobs(shape):
    return ndimage.uniform_filter(noise(shape, "float32"), 5)


@given(small_images, st.floats(0, 1), comparisons, connectivities, st.integers(0, 2**16))
def test_grow_matches_reference(image, fraction, compare, connectivity, seed_index):
    arguments = image, divmod(seed_index % image.size, image.shape[1]), choose_tolerance(image, fraction)
    options = {"compare": compare, "connectivity": connectivity}
    assert_array_equal(
        regions.grow(*arguments, **options), reference.grow(*arguments, **options), strict=True
    )


@given(
    small_images,
    st.floats(0, 1),
    comparisons,
    connectivities,
    st.sampled_from(["raster", "brightest"]),
    st.booleans(),
)
def test_partition_matches_reference(image, fraction, compare, connectivity, seeds, masked):
    mask = noise(image.shape, bool) if masked else None
    options = {"compare": compare, "connectivity": connectivity, "seeds": seeds, "mask": mask}
    labels, count = regions.partition(image, choose_tolerance(image, fraction), **options)
    expected, expected_count = reference.partition(image, choose_tolerance(image, fraction), **options)
    assert_array_equal(labels, expected, strict=True)
    assert count == expected_count


@given(masks(), connectivities)
def test_components_match_reference(mask, connectivity):
    labels, count = regions.label(mask, connectivity=connectivity)
    expected, expected_count = reference.label(mask, connectivity=connectivity)
    assert_array_equal(labels, expected, strict=True)
    assert count == expected_count
    largest = regions.largest(mask, connectivity=connectivity)
    assert_array_equal(largest, reference.largest(mask, connectivity=connectivity), strict=True)
    assert_array_equal(regions.fill_holes(mask), reference.fill_holes(mask), strict=True)


@given(labelled_images())
def test_measures_match_reference(case):
    actual, expected = regions.measure(*case), reference.measure(*case)
    assert tuple(actual) == regions.MEASURES
    for name in actual:
        assert_allclose(actual[name], expected[name], rtol=1e-9, atol=1e-9, err_msg=name)
        assert_array_equal(regions.measure(*case, measures=name)[name], actual[name])


@given(labelled_images())
def test_outlines_match_reference(case):
    for actual, expected in zip(regions.outlines(case[0]), reference.outlines(case[0]), strict=True):
        assert_array_equal(actual, expected, strict=True)


def test_outline_is_every_pixel_that_borders_the_outside():
    region = regions.fill_holes(regions.largest(make_blobs((90, 130)) > 0))
    drawn = np.zeros_like(region)
    drawn[*regions.outlines(region)[0].T] = True
    assert_array_equal(drawn, region & ~ndimage.binary_erosion(region))


@pytest.mark.parametrize("connectivity", [4, 8])
@pytest.mark.parametrize("make", [make_blobs, lambda shape: noise(shape, "float32")])
def test_large_images_agree_with_scipy(make, connectivity):
    image = make((301, 515))
    labels, count = regions.label(image > 0, connectivity=connectivity)
    structure = ndimage.generate_binary_structure(2, connectivity // 4)
    expected, expected_count = ndimage.label(image > 0, structure)
    assert_array_equal(labels, expected)
    assert count == expected_count
    assert_array_equal(regions.fill_holes(image > 0), ndimage.binary_fill_holes(image > 0))
    seed, tolerance = np.unravel_index(abs(image).argmin(), image.shape), float(image.std())
    grown = regions.grow(image, seed, tolerance, connectivity=connectivity)
    near, _ = ndimage.label(abs(image.astype(float) - image[seed]) <= tolerance, structure)
    assert_array_equal(grown, near == near[seed])


def test_measures_agree_with_scikit_image():
    regionprops_table = pytest.importorskip("skimage.measure").regionprops_table
    image = make_blobs((400, 500)).astype(float)
    labels, _ = regions.label(image > 0)
    pairs = {
        "area": "area",
        "top": "bbox-0",
        "col": "centroid-1",
        "perimeter": "perimeter_crofton",
        "mean": "intensity_mean",
        "max": "intensity_max",
    }
    expected = regionprops_table(labels, image, [name.split("-")[0] for name in pairs.values()])
    actual = regions.measure(labels, image)
    for name, peer_name in pairs.items():
        assert_allclose(actual[name], expected[peer_name], err_msg=name)


def test_disk_has_compactness_one():
    assert regions.measure(morphology.disk(60))["compactness"] == pytest.approx([1], abs=0.02)


def test_moments_are_exact_for_equal_values_and_accurate_far_from_zero():
    actual = regions.measure([[1, 1, 1, 2, 2]], [[0.1, 0.1, 0.1, 1e9 - 1, 1e9 + 1]])
    assert actual["mean"].tolist() == [0.1, 1e9]
    assert actual["variance"].tolist() == [0, 1]
    assert actual["kurtosis"].tolist() == [0, -2]


def test_nan_is_confined_or_rejected():
    image = np.array([[1, np.nan, 1]])
    assert regions.grow(image, (0, 0), 5).tolist() == [[True, False, False]]
    assert regions.grow(image, (0, 0), 5, compare="mean").tolist() == [[True, False, False]]
    assert_array_equal(regions.measure([[1, 1, 2]], image)["max"], [np.nan, 1])
    with pytest.raises(InputError, match="NaN"):
        regions.grow(image, (0, 1), 5)
    with pytest.raises(InputError, match="NaN"):
        regions.partition(image, 5)


def test_tolerance_does_not_overflow_the_dtype():
    assert regions.grow(np.uint8([[0, 255]]), (0, 0), 3).tolist() == [[True, False]]
    assert regions.grow(np.int16([[-32768, 32767]]), (0, 1), 1e30).all()


@pytest.mark.parametrize("seed", [1.0, -1.0, 0.0, 0.1, 3e38])
@pytest.mark.parametrize("tolerance", [0, 1e-46, 0.1, 1, 1e39])
def test_float32_limit_is_exact_to_the_last_bit(seed, tolerance):
    seed, largest = np.float32(seed), np.finfo("float32").max
    limits = np.float32(np.clip([float(seed) - tolerance, float(seed) + tolerance], -largest, largest))
    values = np.r_[limits, np.nextafter(limits, largest), np.nextafter(limits, -largest)]
    values = np.r_[values, np.float32([1e-16, -1e-16, 2e-16, -2e-16, np.inf, -np.inf])]
    grown = regions.grow(np.stack([np.full_like(values, seed), values]), (0, 0), tolerance)
    assert_array_equal(grown[1], abs(values.astype(float) - float(seed)) <= tolerance)


def test_grow_clears_pooled_memory():
    image = np.zeros((3000, 3001), np.uint8)
    image[5:8, 9] = image[2000, 1500:1510] = 1
    for seed, area in [((5, 9), 3), ((0, 0), image.size - 13), ((2000, 1500), 10), ((7, 9), 3)]:
        mask = regions.grow(image, seed, 0)
        assert mask[seed]
        assert np.count_nonzero(mask) == area
        mask[:] = True
        del mask


def test_labels_too_large_for_the_caches_agree_with_scipy():
    mask = np.tile(make_blobs((250, 253)) > 0, (10, 11))
    assert_array_equal(regions.label(mask, connectivity=4)[0], ndimage.label(mask)[0])


def test_brightest_seeds_treat_signed_zeros_as_equal():
    assert regions.partition([[-0.0, -1, 0.0]], 0, seeds="brightest")[0].tolist() == [[1, 3, 2]]


def test_outlines_of_interleaved_labels_start_at_first_pixels():
    labels = np.random.default_rng(0).integers(0, 3000, (90, 100), np.int32)
    numbers, firsts = np.unique(labels, return_index=True)
    starts = [row * 100 + col for (row, col), *_ in regions.outlines(labels)]
    assert starts == firsts[numbers > 0].tolist()


def test_sparse_large_labels_are_measured():
    actual = regions.measure(np.array([[2**40, 2**40, 3]]))
    assert (actual["label"].tolist(), actual["area"].tolist()) == ([3, 2**40], [1, 2])
    assert len(regions.outlines(np.int32([[2**31 - 1, 0]]))) == 1


def test_no_regions_give_empty_results():
    labels, count = regions.label(np.zeros((3, 3)))
    assert count == 0
    assert {column.shape for column in regions.measure(labels, np.ones((3, 3))).values()} == {(0,)}
    assert regions.outlines(labels) == []


def test_any_non_zero_value_is_foreground():
    for dtype in ("uint8", "int64", "float32"):
        assert regions.label(np.array([[255, 2, 0, 128]], dtype))[0].tolist() == [[1, 1, 0, 2]]


def test_results_are_independent_of_thread_count():
    image = make_blobs((600, 700))

    def compute():
        labels, _ = regions.label(image > 0)
        outlines = np.concatenate(regions.outlines(labels))
        return labels, outlines, regions.fill_holes(image > 0), *regions.measure(labels, image).values()

    assert_same_bits_for_any_thread_count(compute)


ONES = np.ones((3, 3), np.uint8)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: regions.grow(ONES, (3, 0), 1), "seed's row"),
        (lambda: regions.grow(ONES, (0, -1), 1), "seed's column"),
        (lambda: regions.grow(ONES, 4, 1), "seed must be"),
        (lambda: regions.grow(ONES, (0, 0), -1), "tolerance"),
        (lambda: regions.grow(ONES, (0, 0), 1, compare="median"), "compare"),
        (lambda: regions.partition(ONES, 1, mask=ONES[1:]), "shape"),
        (lambda: regions.partition(ONES, 1, seeds="random"), "seeds"),
        (lambda: regions.label(ONES, connectivity=2), "4 or 8"),
        (lambda: regions.label(np.broadcast_to(np.ones(2**16, bool), (2**16, 2**16))), "at most"),
        (lambda: regions.measure(-ONES.astype(np.int32)), "negative"),
        (lambda: regions.measure(-ONES.astype(np.int64)), "negative"),
        (lambda: regions.measure(ONES * 0.5), "integers"),
        (lambda: regions.measure(ONES, ONES[1:]), "shape"),
        (lambda: regions.measure(ONES, measures=["mean"]), "needs an image"),
        (lambda: regions.measure(ONES, measures=["size"]), "no measure 'size'"),
        (lambda: _core.regions.measure(ONES.astype(np.int32), 0, ONES, b"\1"), "above its maximum"),
        (lambda: regions.outlines(np.int32([[1, 0, -1]])), "negative"),
        (lambda: regions.outlines(np.int64([[1, -(2**32)]])), "negative"),
    ],
)
def test_invalid_input_raises_descriptive_error(call, cause):
    with pytest.raises(InputError, match=cause):
        call()


def test_fractional_seed_is_rounded():
    image = np.arange(6, dtype=np.uint8).reshape(2, 3)
    for seed, value in [((1.0, 2.0), 5), ((0.4, 1.6), 2), ((-0.5, 2.5), 2), (np.float32([0.7, 0.2]), 3)]:
        assert image[regions.grow(image, seed, 0)].tolist() == [value]


def test_nan_outside_the_mask_is_not_read():
    assert regions.partition([[1, np.nan, 1]], 5, mask=[[1, 0, 1]])[0].tolist() == [[1, 0, 2]]
    with pytest.raises(InputError, match="NaN"):
        regions.partition([[1, np.nan, 1]], 5, mask=[[1, 1, 0]])
