import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from mammocad import _core
from strategies import DTYPES, images

steps = st.sampled_from([-3, -2, -1, 1, 2, 3])


@given(images((*DTYPES, "bool"), max_rows=200), steps, steps, st.booleans())
def test_contiguous_copies_any_view(image, row_step, col_step, transposed):
    view = (image.T if transposed else image)[::row_step, ::col_step]
    copy = _core.contiguous(view)
    assert copy.flags.c_contiguous and copy.flags.aligned
    np.testing.assert_array_equal(copy, view, strict=True)
