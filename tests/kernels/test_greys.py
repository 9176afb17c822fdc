import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from mammocad import InputError, greys
from mammocad._support import _segmentation
from mammocad.reference import greys as reference
from strategies import assert_same_bits_for_any_thread_count, images, noise


@given(images(max_rows=100), st.none() | st.integers(0, 99), st.data())
def test_ranked_matches_reference(image, seed, data):
    mask = None if seed is None else noise(image.shape, "bool", seed) | (image == image[0, 0])
    count = image.size if mask is None else int(mask.sum())
    ranks = [0, -1, count // 2, *data.draw(st.lists(st.integers(-count, count - 1), max_size=3))]
    assert greys.ranked(image, ranks, mask=mask) == reference.ranked(image, ranks, mask=mask)


@pytest.mark.parametrize("period", range(35, 50, 2))
def test_ranked_handles_unrepresentative_sample(period):
    image = np.arange(10_000, dtype=np.float32).reshape(2, -1)
    image.ravel()[::period] *= -1
    assert greys.ranked(image, [5000]) == reference.ranked(image, [5000])


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_ranked_handles_any_magnitude_and_sign(dtype):
    random = np.random.default_rng(0)
    image = (random.integers(-1, 2, (50, 70)) * 10 ** random.uniform(-45, 38, (50, 70))).astype(dtype)
    ranks = range(0, image.size, 99)
    assert greys.ranked(image, ranks) == reference.ranked(image, ranks)


@given(images(), st.floats(-3, 3), st.floats(-500, 500))
def test_rescale_matches_reference(image, gain, offset):
    actual = greys.rescale(image, gain, offset)
    assert actual.dtype == np.float32
    assert_allclose(actual, reference.rescale(image, gain, offset), rtol=1e-6, atol=2e-4)


def test_rescale_keeps_float64_precision_far_from_zero():
    image = np.array([[1e12, 1e12 + 1]])
    assert greys.rescale(image, 1, -1e12).tolist() == [[0, 1]]
    assert _segmentation.compute_tone_planes(image, 1e12, 1e12 + 1)[0].tolist() == [[-1, 2]]


@given(images(), st.integers(-100, 100), st.integers(0, 60_000))
def test_tone_planes_match_reference(image, low, span):
    expected = reference.compute_tone_planes(image, low, low + span)
    assert_allclose(_segmentation.compute_tone_planes(image, low, low + span), expected, atol=3e-4)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: greys.ranked(np.eye(2), [2], mask=np.eye(2)), "rank"),
        (lambda: greys.ranked(np.eye(2), 0), "ranks"),
        (lambda: greys.ranked([[np.nan, 0]], [0]), "NaN"),
        (lambda: greys.rescale([[np.inf, 0]], 1, 0), "NaN"),
        (lambda: _segmentation.compute_tone_planes([[np.nan, 0]], 0, 1), "NaN"),
        (lambda: greys.rescale(np.uint8([[0, 1]]), 1e300, 0), "too large"),
        (lambda: greys.rescale([[1e300]], 1, 0), "too large"),
        (lambda: _segmentation.compute_tone_planes(np.uint8([[0, 1]]), 0, 1e-60), "too close"),
        (lambda: _segmentation.compute_tone_planes([[0.0]], -1e308, 1e308), "too large"),
    ],
)
def test_invalid_input_raises_descriptive_error(call, cause):
    with pytest.raises(InputError, match=cause):
        call()


def test_results_are_independent_of_thread_count():
    image = noise((900, 1100), "float32")
    assert_same_bits_for_any_thread_count(
        lambda: (
            greys.ranked(image, [9, 500_000]),
            greys.rescale(image, 2, 1),
            _segmentation.compute_tone_planes(image, 0, 99),
        )
    )
