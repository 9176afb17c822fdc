import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from mammocad import InputError, masks
from mammocad._support import _segmentation
from mammocad.reference import masks as reference
from strategies import DTYPES, LAYOUTS, assert_same_bits_for_any_thread_count, images, noise


@given(images((*DTYPES, "bool")), st.integers(1, 150), st.integers(1, 150), st.floats(0, 1))
def test_threshold_matches_reference(image, rows, cols, fraction):
    level, rounding = (
        float(np.quantile(image.astype(float), fraction)),
        1e-5 * (1 + abs(image.astype(float)).max()),
    )
    actual = masks.threshold(image, (rows, cols), level)
    assert actual.dtype == bool
    assert (actual >= reference.threshold(image, (rows, cols), level + rounding)).all()
    assert (actual <= reference.threshold(image, (rows, cols), level - rounding)).all()


@given(images(["float32"], max_cols=70))
def test_main_component_matches_reference(logits):
    (actual, area), (expected, expected_area) = (
        _segmentation.keep_main_component(logits),
        reference.keep_main_component(logits),
    )
    assert_array_equal(actual, expected)
    assert area == expected_area


def test_threshold_is_strict():
    assert masks.threshold(np.uint8([[1, 2, 3]]), (1, 3), 2).tolist() == [[False, False, True]]


@given(images(["uint8"]), st.integers(1, 256))
def test_bounds_match_reference(image, level):
    assert masks.bounds(image >= level) == reference.bounds(image >= level)


@given(
    images(["uint8"]),
    st.sampled_from(["int32", "int64"]),
    st.sampled_from([1, 50]),
    st.sampled_from(["bool", "uint8", "int32"]),
    st.sampled_from(list(LAYOUTS)),
)
def test_relabel_matches_reference(image, label_dtype, run, dtype, layout):
    labels, table = LAYOUTS[layout](image.astype(label_dtype).repeat(run, axis=1)), noise(512, dtype)[::2]
    assert_array_equal(masks.relabel(labels, table), reference.relabel(labels, table), strict=True)


@pytest.mark.parametrize("label", [-1, 3])
def test_label_outside_the_table_is_rejected(label):
    with pytest.raises(InputError, match="past the end"):
        masks.relabel(np.int32([[0, label]]), np.uint8([1, 2, 3]))


def test_results_are_independent_of_thread_count():
    image = noise((700, 900), "uint8")
    assert_same_bits_for_any_thread_count(
        lambda: (masks.threshold(image, (1500, 1100), 99), masks.relabel(image.astype(np.int32), image[0]))
    )
