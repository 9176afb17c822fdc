import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from mammocad.methods._steps.tables import select_top


@given(st.lists(st.integers(0, 5), max_size=30).map(np.array), st.integers(1, 12))
def test_select_top_matches_stable_sort(values, max_count):
    assert select_top(values, max_count).tolist() == np.argsort(-values, kind="stable")[:max_count].tolist()
