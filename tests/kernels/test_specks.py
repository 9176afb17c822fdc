import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from mammocad import InputError, specks
from mammocad._support._patches import Layer, convolve_patches, extract_patches
from mammocad.reference import specks as reference
from strategies import assert_same_bits_for_any_thread_count, images, noise


@given(
    images(),
    st.integers(-400, 600).map(lambda half: half / 2),
    st.integers(1, 4),
    st.none() | images(["bool"], 5, 40),
)
def test_peaks_match_reference(image, least, margin, mask):
    expected = reference.peaks(image, least, margin=margin, mask=mask)
    assert_array_equal(specks.peaks(image, least, margin=margin, mask=mask), expected)


@given(
    images(),
    st.integers(0, 10),
    st.integers(0, 5),
    st.tuples(st.booleans(), st.booleans()),
)
def test_patches(image, reach, count, flip):
    random, reach = np.random.default_rng(count), min(reach, (min(image.shape) - 1) // 2)
    positions = random.integers(reach, np.subtract(image.shape, reach), (count, 2))
    arguments = image, positions, random.uniform(50, 500, count), 2 * reach + 1
    expected = reference.patches(*arguments, flip=flip)
    assert_allclose(extract_patches(*arguments, flip=flip), expected, atol=1e-3)


@given(
    st.integers(0, 999),
    st.integers(0, 150),
    st.integers(1, 4),
    st.integers(1, 8),
    st.integers(1, 200),
    st.integers(1, 20),
)
def test_group_matches_reference(seed, count, least, best, most_specks, most_groups):
    # Integer positions and weights give exact ties, and points exactly on a disk's edge.
    random = np.random.default_rng(seed)
    arguments = random.integers(0, 40, (count, 2)), random.integers(-1, 5, count), 5
    rule = {
        "spacing": (1, 0.5),
        "least": least,
        "best": best,
        "most_specks": most_specks,
        "most_groups": most_groups,
    }
    for actual, expected in zip(
        specks.group(*arguments, **rule), reference.group(*arguments, **rule), strict=True
    ):
        assert_allclose(actual, expected, atol=1e-9)


@pytest.mark.parametrize("extent", [(150, 150), (1, 900), (900, 1)])
def test_group_of_dense_points_matches_reference(extent):
    random = np.random.default_rng(0)
    arguments = random.integers(0, extent, (1000, 2)), random.integers(1, 5, 1000), 5
    rule = {"most_specks": 1000, "most_groups": 1000}
    for actual, expected in zip(
        specks.group(*arguments, **rule), reference.group(*arguments, **rule), strict=True
    ):
        assert_allclose(actual, expected, atol=1e-9)


def test_group_accepts_empty_list():
    assert specks.group([], [], 5).centres.shape == (0, 2)
    assert extract_patches(np.eye(3), [], [], 3).shape == (0, 3, 3)


def network(side, shapes, seed=0):
    """Random layers of these (outputs, size, stride), cut down to fit patches of this side."""
    random, layers, inputs = np.random.default_rng(seed), [], 1
    for outputs, size, stride in shapes:
        size = min(size, side)
        weights = random.normal(0, 1 / size / inputs**0.5, (outputs, inputs, size, size))
        layers.append(Layer(weights, random.normal(size=outputs), stride))
        inputs, side = outputs, (side - size) // stride + 1
    return layers


@given(
    st.integers(0, 40),
    st.integers(1, 12),
    st.lists(st.tuples(st.integers(1, 18), st.integers(1, 5), st.integers(1, 3)), min_size=1, max_size=3),
)
def test_convolve(count, side, shapes):
    arguments = noise((count, side, side), "float32") / 300, network(side, shapes)
    assert_allclose(convolve_patches(*arguments), reference.convolve(*arguments), atol=1e-4)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: specks.peaks(np.full((3, 3), np.nan), 0), "NaN"),
        (lambda: extract_patches(np.eye(3), [(0, 1)], [1], 3), "wholly in the image"),
        (lambda: extract_patches(np.eye(3), [(1.5, 1)], [1], 3), "whole pixels"),
        (lambda: extract_patches(np.eye(3), [(1, 1)], [0], 3), "greater than 0"),
        (lambda: convolve_patches(np.ones((1, 3, 3)), network(5, [(2, 5, 1)])), "does not fit"),
        (lambda: extract_patches(np.eye(3), [(np.nan, 1)], [1], 3), "whole pixels"),
        (lambda: convolve_patches([[[1]]], [Layer([[[[np.nan]]]], [0])]), "weights hold NaN"),
        (lambda: convolve_patches([[[1]]], [Layer([[[[1]]]], [np.inf])]), "bias holds NaN"),
        (lambda: convolve_patches([[[1]]], network(1, [(1, 1, 1)])[0]), "list of Layer"),
        (lambda: convolve_patches(np.ones((1, 400, 400)), network(1, [(1, 1, 1)])), "too large"),
        (lambda: specks.group([(0, 0)], [1, 2], 5), "shape"),
        (lambda: specks.group([(0, np.nan)], [1], 5), "finite"),
    ],
)
def test_invalid_input_raises_descriptive_error(call, cause):
    with pytest.raises(InputError, match=cause):
        call()


def test_results_are_independent_of_thread_count():
    image = noise((900, 1100), "uint8")

    def compute():
        actual = specks.peaks(image, 252, margin=9)
        cut = extract_patches(image, actual, np.ones(len(actual)), 19)
        return actual, cut, convolve_patches(cut, network(19, [(3, 5, 4)]))

    assert_same_bits_for_any_thread_count(compute)
