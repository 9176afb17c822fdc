import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from mammocad import InputError
from mammocad.optimize import particle_swarm
from mammocad.reference import optimize as reference

BOX = [(-5, 5)] * 3


def sphere(x):
    return (x**2).sum(axis=1)


@given(
    st.integers(1, 11),
    st.integers(1, 30),
    st.integers(0, 2**64 - 1),
    st.sampled_from([0, 0.2, 1]),
    st.sampled_from([0.05, 2]),
)
def test_swarm_matches_reference(dimensions, particles, seed, scouts, max_velocity):
    bounds = [(-1 - axis, 2) for axis in range(dimensions)]
    settings = {"particles": particles, "seed": seed, "scouts": scouts, "max_velocity": max_velocity}
    actual = particle_swarm(sphere, bounds, iterations=12, **settings)
    expected = reference.particle_swarm(sphere, bounds, iterations=12, **settings)
    assert_allclose(actual.history, expected.history)
    assert_allclose(actual.x, expected.x)


def test_optimum_on_a_bound_is_reached_from_inside():
    seen = []
    best = particle_swarm(lambda x: seen.append(x) or sphere(x), [(1, 2), (-3, -0.1), (4, 4)])
    assert best.x.tolist() == [1, -0.1, 4]
    assert (np.min(seen, axis=(0, 1)) >= [1, -3, 4]).all()
    assert (np.max(seen, axis=(0, 1)) <= [2, -0.1, 4]).all()
    assert len(seen) == best.iterations == 200


def test_scouts_lower_the_final_cost():
    def rastrigin(x):
        return (x * x + 10 - 10 * np.cos(2 * np.pi * x)).sum(axis=1)

    for objective, bounds in ((sphere, BOX), (rastrigin, BOX * 3)):
        costs = [
            [particle_swarm(objective, bounds, seed=s, scouts=fraction).fun for s in range(9)]
            for fraction in (0.2, 0)
        ]
        assert np.median(costs[0]) < np.median(costs[1]) / 2


def test_nan_cost_is_never_best():
    best = particle_swarm(lambda x: np.where(x[:, 0] < 1, np.nan, sphere(x)), BOX)
    assert best.fun == pytest.approx(1, abs=1e-3)
    with pytest.raises(InputError, match="NaN"):
        particle_swarm(lambda x: sphere(x) * np.nan, BOX)


def test_exceptions_reach_the_caller():
    with pytest.raises(ZeroDivisionError):
        particle_swarm(lambda x: 1 / 0, BOX)
    with pytest.raises(KeyError):
        particle_swarm(sphere, BOX, callback=lambda *state: {}[0])


def test_result_depends_only_on_seed():
    state = np.random.get_state()  # noqa: NPY002
    first = particle_swarm(sphere, BOX, seed=1)
    np.testing.assert_equal(np.random.get_state(), state)  # noqa: NPY002
    mutating = particle_swarm(lambda x: np.square(x, out=x).sum(axis=1), BOX, seed=1)
    assert_array_equal(mutating.history, first.history)
    assert particle_swarm(sphere, BOX, seed=2).fun != first.fun


def test_patience_and_callback_stop_early():
    stalled = particle_swarm(sphere, BOX, tol=1e-3, patience=10)
    gains = stalled.history[:-10] - stalled.history[10:]
    assert gains[-1] <= 1e-3 < gains[:-1].min()
    assert particle_swarm(sphere, BOX, callback=lambda iteration, x, fun: iteration == 7).iterations == 7


def test_start_is_evaluated():
    assert particle_swarm(sphere, BOX, start=[0, 0, 0], iterations=1).fun == 0


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"bounds": [0, 1]}, "per dimension"),
        ({"bounds": [(1, 0)]}, "low above"),
        ({"bounds": [(0, np.inf)]}, "finite"),
        ({"objective": np.sum}, "cost per particle"),
        ({"objective": lambda x: x}, "cost per particle"),
        ({"objective": lambda x: 1j * sphere(x)}, "real cost"),
        ({"objective": 3}, "function"),
        ({"particles": 10**9}, "particles"),
        ({"iterations": 0}, "iterations"),
        ({"start": [9, 9, 9]}, "within the bounds"),
    ],
)
def test_invalid_input_raises_descriptive_error(changes, message):
    with pytest.raises(InputError, match=message):
        particle_swarm(**{"objective": sphere, "bounds": BOX} | changes)
