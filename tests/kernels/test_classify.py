import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from mammocad import InputError, classify
from mammocad.reference import classify as reference
from strategies import assert_same_bits_for_any_thread_count


def make_labelled_samples(count=120, features=3, classes=2, seed=0):
    """Only the first feature separates the classes."""
    random = np.random.default_rng(seed)
    X, labels = random.normal(size=(count, features)), random.permutation(count) % classes
    X[:, 0] += 2 * labels
    return X, labels


@st.composite
def problems(draw):
    features, classes = draw(st.integers(1, 9)), draw(st.integers(1, 4))
    X, labels = make_labelled_samples(draw(st.integers(9, 130)), features, classes, draw(st.integers(0, 99)))
    X = (X + draw(st.sampled_from([0, 1e4]))).astype(draw(st.sampled_from(["f4", "f8"])))
    sigma = draw(st.sampled_from([0.2, 1, 30, np.linspace(0.5, 3, features)]))
    priors = draw(st.sampled_from([None, "frequency", np.arange(1, classes + 1)]))
    return X, labels, sigma, priors, 1e-4 if X.dtype == np.float32 else 1e-10


@given(problems())
def test_probabilities_match_reference(problem):
    X, labels, sigma, priors, tolerance = problem
    queries = (X + X.dtype.type(0.25))[::-1]
    actual = classify.pnn_proba(X, labels, queries, sigma, priors=priors)
    assert actual.dtype == X.dtype
    assert_allclose(actual, reference.pnn_proba(X, labels, queries, sigma, priors=priors), atol=tolerance)


@given(problems(), st.sampled_from([None, 5, 7]))
def test_loss_matches_reference(problem, patients):
    X, labels, sigma, priors, tolerance = problem
    settings = {"priors": priors, "groups": patients and np.arange(len(X)) % patients}
    expected = reference.pnn_loss(X, labels, sigma, **settings)
    assert classify.pnn_loss(X, labels, sigma, **settings) == pytest.approx(expected, tolerance, tolerance)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("sigma", "scale"), [(1e-3, 1), (1e-300, 1), (1, 1000), ([1e-200] * 3, 1)])
def test_extreme_sigma_or_query_predicts_nearest_class(dtype, sigma, scale):
    (X, labels), queries = make_labelled_samples(classes=3), scale * make_labelled_samples(50, seed=1)[0]
    actual = classify.pnn_proba(X.astype(dtype), labels, queries.astype(dtype), sigma)
    assert_allclose(actual.sum(axis=1), 1, rtol=1e-6)
    assert_array_equal(
        actual.argmax(axis=1), labels[((queries[:, None] - X) ** 2).sum(axis=2).argmin(axis=1)]
    )


def test_huge_sigma_gives_the_priors():
    X, labels = make_labelled_samples()
    assert_allclose(classify.pnn_proba(X, labels, X[:1], 1e300, priors=[1, 3]), [[0.25, 0.75]])
    assert classify.pnn_loss(X.astype(np.float32), labels, 1e300) == pytest.approx(np.log(2))


def test_loss_stays_exact_where_probabilities_underflow():
    X, labels = make_labelled_samples()
    assert classify.pnn_loss(X, labels, 1e-3) == pytest.approx(reference.pnn_loss(X, labels, 1e-3))


def test_loss_ignores_duplicates_within_a_group():
    X, labels = make_labelled_samples()
    patients = np.tile([f"p{i}" for i in range(len(X))], 2)
    twice = classify.pnn_loss(np.r_[X, X], np.r_[labels, labels], 0.3, groups=patients)
    assert twice == pytest.approx(classify.pnn_loss(X, labels, 0.3))


def test_loss_excludes_class_with_one_group():
    problem = [0, 1, 2, 3, 4, 5], [0, 0, 1, 1, 2, 2], 1
    groups = [0, 1, 2, 3, 4, 4]
    assert classify.pnn_loss(*problem, groups=groups) == pytest.approx(
        reference.pnn_loss(*problem, groups=groups)
    )


def test_results_are_independent_of_thread_count():
    X, labels = make_labelled_samples(700)
    assert_same_bits_for_any_thread_count(
        lambda: (
            classify.pnn_proba(X, labels, X, 1),
            classify.pnn_loss(X, labels, 1),
            classify.tune_pnn(X, labels, iterations=3).history,
        )
    )


def test_no_queries_give_no_rows():
    X, labels = make_labelled_samples()
    assert classify.pnn_proba(X, labels, X[:0], 1).shape == (0, 2)


@pytest.mark.parametrize("scale", [1e-6, 1, 1e6])
def test_tuning_is_no_worse_than_grid_search(scale):
    X, labels = make_labelled_samples()
    X, groups = (X + 100) * scale, np.arange(len(X)) // 3
    tuned = classify.tune_pnn(X, labels, groups=groups)
    grid = [
        classify.pnn_loss(X, labels, sigma * scale, groups=groups) for sigma in np.geomspace(0.05, 20, 100)
    ]
    assert tuned.loss == pytest.approx(reference.pnn_loss(X, labels, tuned.sigma, groups=groups), abs=1e-5)
    assert tuned.loss <= min(grid) + 1e-5


@given(problems(), st.floats(-4, 4), st.sampled_from([1, 1e-3, 1e-30]))
def test_tuning_loss_matches_reference(problem, log_sigma, scale):
    X, labels, _, priors, _ = problem
    sigma, settings = np.exp(log_sigma), {"priors": priors, "groups": np.arange(len(X)) // 3}
    tuned = classify.tune_pnn(
        X, labels, bounds=(sigma * scale, 100), start=sigma, particles=1, iterations=1, **settings
    )
    assert tuned.loss == pytest.approx(reference.pnn_loss(X, labels, sigma, **settings), 2e-5, 2e-5)


def test_per_feature_tuning_suppresses_noise_features():
    X, labels = make_labelled_samples(300)
    X = np.c_[X, np.full(len(X), 0.1)]
    tuned = classify.tune_pnn(X, labels, per_feature=True)
    assert tuned.sigma[0] < tuned.sigma[1:3].min() / 2
    assert tuned.loss == pytest.approx(classify.pnn_loss(X, labels, tuned.sigma), abs=1e-5)
    assert tuned.loss < classify.tune_pnn(X, labels).loss


def test_tuning_respects_bounds_and_reports_sigma():
    seen = []
    tuned = classify.tune_pnn(
        *make_labelled_samples(), bounds=(3, 9), start=4, particles=70, callback=lambda *s: seen.append(s)
    )
    assert tuned.sigma == pytest.approx(3)
    assert seen[-1] == (len(tuned.history), tuned.sigma, tuned.loss)


def test_tuning_makes_no_python_calls_per_iteration():
    def count_python_calls(iterations):
        events = []
        sys.setprofile(lambda *event: events.append(event[1]))
        classify.tune_pnn(*make_labelled_samples(), iterations=iterations, patience=None)
        sys.setprofile(None)
        return len(events)

    assert count_python_calls(2) >= count_python_calls(40)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"sigma": 0}, "greater than 0"),
        ({"sigma": np.nan}, "finite"),
        ({"sigma": [1, 2]}, "one per feature"),
        ({"labels": [0, 1]}, "one per sample"),
        ({"labels": [0, 1, np.nan]}, "missing"),
        ({"labels": ["a", None, "b"]}, "missing"),
        ({"train": [0, np.inf, 2]}, "train contains"),
        ({"queries": [np.nan]}, "queries contains"),
        ({"queries": [[1, 2]]}, "queries must have shape"),
        ({"priors": [1, 2, 3]}, "one per class"),
        ({"priors": "equalish"}, "frequency"),
    ],
)
def test_invalid_input_raises_descriptive_error(changes, message):
    with pytest.raises(InputError, match=message):
        classify.pnn_proba(**{"train": [0, 1, 2], "labels": [0, 1, 1], "queries": [1], "sigma": 1} | changes)


def test_tuning_rejects_single_group():
    with pytest.raises(InputError, match="two groups"):
        classify.tune_pnn([0, 1, 2], [0, 1, 1], groups=["a"] * 3)


@pytest.mark.parametrize("scale", [[1e-25] * 3, [1e-25, 1, 1]])
def test_pnn_is_invariant_to_feature_scale(scale):
    X, labels = make_labelled_samples()
    scaled = (X * scale).astype(np.float32)
    actual = classify.pnn_proba(scaled, labels, scaled, scale)
    assert actual.dtype == np.float32
    assert_allclose(actual, reference.pnn_proba(X, labels, X, 1), atol=1e-5)
    assert classify.pnn_loss(scaled, labels, scale) == pytest.approx(classify.pnn_loss(X, labels, 1), 1e-5)


def test_features_too_small_for_float64_are_rejected():
    X, labels = make_labelled_samples()
    with pytest.raises(InputError, match="scale it up"):
        classify.pnn_proba(X * 1e-170, labels, X * 1e-170, 1e-170)
    with pytest.raises(InputError, match="scale it up"):
        classify.tune_pnn(X * 1e-170, labels)
