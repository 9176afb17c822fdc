import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from mammocad import InputError, morphology
from mammocad.reference import morphology as reference
from strategies import DTYPES, assert_same_bits_for_any_thread_count, images, noise

OPERATIONS = ("erode", "dilate", "opening", "closing", "white_tophat", "black_tophat")


@st.composite
def footprints(draw):
    kind = draw(st.sampled_from(["disk", "box", "sparse", "dense"]))
    if kind == "disk":
        return morphology.disk(draw(st.floats(0, 17)))
    shape = draw(st.integers(1, 36)), draw(st.integers(1, 36))
    rng = np.random.default_rng(draw(st.integers(0, 2**16)))
    footprint = rng.random(shape) < {"box": 1, "sparse": 0.15, "dense": 0.95}[kind]
    footprint.flat[rng.integers(footprint.size)] = True
    return footprint


@pytest.mark.parametrize("name", OPERATIONS)
@given(image=images((*DTYPES, "bool")), footprint=footprints())
def test_operation_matches_reference(name, image, footprint):
    expected = getattr(reference, name)(image, footprint)
    if "tophat" in name and image.dtype.kind == "i" and (expected < 0).any():
        with pytest.raises(InputError, match="int16"):
            getattr(morphology, name)(image, footprint)
        return
    result = getattr(morphology, name)(image, footprint)
    assert result.dtype == image.dtype.newbyteorder("=")
    assert result.tobytes() == expected.astype(result.dtype).tobytes()


@pytest.mark.parametrize("name", ["erode", "dilate"])
@given(image=images((*DTYPES, "bool")))
def test_3x3_box_matches_reference(name, image):
    box = np.ones((3, 3), bool)
    np.testing.assert_array_equal(getattr(morphology, name)(image, box), getattr(reference, name)(image, box))


@pytest.mark.parametrize("shape", [(1, 131), (131, 1), (120, 140)])
def test_long_lines_match_scipy(shape):
    image = noise((150, 170), "uint16")
    expected = ndimage.minimum_filter(image, shape, mode="nearest")
    np.testing.assert_array_equal(morphology.erode(image, np.ones(shape)), expected)


def test_image_larger_than_the_caches_matches_its_halves():
    image, footprint = noise((4000, 3301), "uint16"), morphology.disk(2)
    actual = morphology.white_tophat(image, footprint)
    np.testing.assert_array_equal(actual[:2000], morphology.white_tophat(image[:2010], footprint)[:2000])
    np.testing.assert_array_equal(actual[2000:], morphology.white_tophat(image[1990:], footprint)[10:])


def test_int16_tophat_within_range_matches_reference():
    image = noise((20, 90), "int16") // 4
    footprint = morphology.disk(2)
    np.testing.assert_array_equal(
        morphology.white_tophat(image, footprint), reference.white_tophat(image, footprint)
    )


@given(image=images(), footprint=footprints())
def test_opening_is_idempotent_and_never_above_the_input(image, footprint):
    opened = morphology.opening(image, footprint)
    assert (opened <= image).all()
    if np.isfinite(opened).all():
        np.testing.assert_array_equal(morphology.opening(opened, footprint), opened)


def test_opening_with_an_even_asymmetric_footprint_does_not_shift():
    footprint = np.array([[1, 1, 1, 1], [1, 0, 0, 0]])
    image = np.pad(footprint, 6).astype(np.uint8)
    np.testing.assert_array_equal(morphology.opening(image, footprint), image)


def test_out_may_be_the_image_or_a_strided_view():
    image, footprint = noise((200, 300), "uint8"), morphology.disk(3)
    expected = reference.opening(image, footprint)
    for out in (np.empty_like(image), np.empty((300, 200), np.uint8).T, image):
        assert morphology.opening(image, footprint, out=out) is out
        np.testing.assert_array_equal(out, expected)


@pytest.mark.parametrize("footprint", [morphology.disk(1), morphology.disk(20), np.tri(12)])
def test_results_are_independent_of_thread_count(footprint):
    image = noise((301, 517), "float32")
    assert_same_bits_for_any_thread_count(lambda: morphology.white_tophat(image, footprint))


@pytest.mark.parametrize(
    ("image", "footprint", "out", "cause"),
    [
        (np.zeros(3), [[1]], None, "2-D"),
        (np.zeros((0, 3)), [[1]], None, "at least one pixel"),
        (np.float32([[1, np.nan]]), [[1]], None, "NaN"),
        (np.zeros((3, 3)), [[0]], None, "no set pixel"),
        (np.zeros((3, 3)), [[2]], None, "only 0 and 1"),
        (np.zeros((3, 3)), np.ones((1, 3000)), None, "limit"),
        (np.zeros((3, 3)), [[1]], np.zeros((3, 3), np.uint8), "out is uint8"),
    ],
)
def test_invalid_input_raises_descriptive_error(image, footprint, out, cause):
    with pytest.raises(InputError, match=cause):
        morphology.erode(image, footprint, out=out)


def test_call_with_interrupt_checks_matches_short_calls():
    random = np.random.default_rng(0)
    image, footprint = random.random((3000, 200)), random.random((81, 81)) < 0.5
    actual = morphology.white_tophat(image, footprint)
    for top in range(0, 2500, 300):
        part = morphology.white_tophat(image[top : top + 460], footprint)
        np.testing.assert_array_equal(actual[top + 80 : top + 380], part[80:380])
