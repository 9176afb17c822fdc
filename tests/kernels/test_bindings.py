"""Fuzzes `_core` directly. The docstring examples supply valid calls, and Hypothesis mutates their arguments.

A binding must return or raise; a crash ends the run, and the sanitizers catch what would not crash.
"""

import contextlib
import doctest
import importlib
import inspect
from collections import defaultdict

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from mammocad import _core

TOPICS = dict(inspect.getmembers(_core, inspect.ismodule))
BINDINGS = [
    (topic, name) for topic in TOPICS for name, _ in inspect.getmembers(TOPICS[topic], inspect.isbuiltin)
]

integers = st.sampled_from([-(2**40), -(2**31), -7, -1, 0, 1, 2, 3, 4, 9, 64, 300])
numbers = st.sampled_from([np.nan, np.inf, -np.inf, -1.0, 0.0, 1e-300, 0.5, 1.0, 2.0, 1e300])


@pytest.fixture(scope="module")
def valid_calls():
    calls = defaultdict(list)

    def wrap_with_recorder(key, function):
        def record(*arguments, **keywords):
            calls[key].append((arguments, keywords))
            return function(*arguments, **keywords)

        return record

    with pytest.MonkeyPatch.context() as patch:
        for topic, name in BINDINGS:
            patch.setattr(
                TOPICS[topic], name, wrap_with_recorder((topic, name), getattr(TOPICS[topic], name))
            )
        for topic in [*TOPICS, "_support._segmentation", "_support._patches"]:
            doctest.testmod(importlib.import_module(f"mammocad.{topic}"))
    return calls


@st.composite
def mutated_arrays(draw, array):
    mutation = draw(st.sampled_from(["shape", "dtype", "value", "value", "strides"]))
    if mutation == "shape":
        near = st.tuples(*(st.integers(0, length + 2) for length in array.shape))
        return np.resize(array, draw(near | arrays.array_shapes(min_dims=0, max_dims=4, min_side=0)))
    if mutation == "strides":
        return (
            np.broadcast_to(array[..., :1], array.shape)
            if array.ndim and draw(st.booleans())
            else np.flip(array)
        )
    with np.errstate(all="ignore"):
        if mutation == "dtype":
            return array.real.astype(
                draw(st.sampled_from(["?", "u1", "i2", ">u2", "i4", "u8", "f2", "f4", "f8", "O"]))
            )
        array = array.copy()
        if array.size:
            value = draw(numbers if array.dtype.kind == "f" else integers | st.just(2**31 - 1))
            array.flat[draw(st.integers(0, array.size - 1))] = np.array(value).astype(array.dtype)
    return array


def mutated_values(value):
    if isinstance(value, np.ndarray):
        return mutated_arrays(value)
    if isinstance(value, list | tuple) and value:
        return st.lists(st.just(value[0]) | mutated_values(value[0]), max_size=len(value) + 2).map(
            type(value)
        )
    if isinstance(value, bool):
        return st.booleans()
    if isinstance(value, int | float):
        return integers if isinstance(value, int) else numbers
    return st.none() | numbers | mutated_arrays(np.ones(3)) | mutated_arrays(np.ones((2, 3), bool))


@pytest.mark.parametrize(("topic", "name"), BINDINGS)
@given(data=st.data())
def test_binding_returns_or_raises(valid_calls, topic, name, data):
    assert valid_calls[topic, name], "no docstring example reaches this binding"
    arguments, keywords = data.draw(st.sampled_from(valid_calls[topic, name]))
    values = dict(enumerate(arguments)) | keywords
    for key in data.draw(st.sets(st.sampled_from(list(values)), min_size=1, max_size=2)):
        values[key] = data.draw(mutated_values(values[key]))
    with contextlib.suppress(ValueError, TypeError, MemoryError):
        getattr(TOPICS[topic], name)(*(values.pop(i) for i in range(len(arguments))), **values)
