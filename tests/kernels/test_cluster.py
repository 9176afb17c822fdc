import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from mammocad import InputError, cluster
from mammocad.reference import cluster as reference
from strategies import LAYOUTS, assert_same_bits_for_any_thread_count

FUNCTIONS = [cluster.kmeans, cluster.fcm, cluster.pfcm]


def make_blobs(count=300, features=2, k=3, seed=0):
    random = np.random.default_rng(seed)
    return random.normal(size=(count, features)) + 6 * random.normal(size=(k, features))[np.arange(count) % k]


@st.composite
def problems(draw):
    """Samples in any layout, with initial centres and perhaps weights, some of them 0."""
    count = draw(st.integers(12, 140) | st.just(4500))
    features, k, seed = draw(st.integers(1, 9)), draw(st.integers(1, 5)), draw(st.integers(0, 999))
    X = make_blobs(count, features, k, seed) + draw(st.sampled_from([0, 1e4]))
    X = LAYOUTS[draw(st.sampled_from(list(LAYOUTS)))](X)
    weights = draw(st.sampled_from([None, np.arange(count) % 4 * 0.7]))
    return X, k, {"init": X[:k] + 0.3, "sample_weight": weights, "max_iter": draw(st.integers(0, 6))}


def assert_same(actual, expected, tolerance=1e-7):
    for name, value in vars(expected).items():
        assert_allclose(getattr(actual, name), value, rtol=tolerance, atol=tolerance, err_msg=name)


@given(problems(), st.sampled_from([0, 0.05]))
def test_kmeans_matches_reference(problem, tol):
    X, k, settings = problem
    assert_same(cluster.kmeans(X, k, tol=tol, **settings), reference.kmeans(X, k, tol=tol, **settings))


@given(problems(), st.sampled_from([1.2, 1.5, 2, 3]), st.sampled_from([0, 0.05]))
def test_fcm_matches_reference(problem, m, tol):
    X, k, settings = problem
    expected = reference.fcm(X, k, m=m, tol=tol, **settings)
    del expected.typicality, expected.gamma
    assert_same(cluster.fcm(X, k, m=m, tol=tol, **settings), expected)


@given(problems(), st.sampled_from([1.5, 2, 2.7]), st.sampled_from([1.5, 2, 4]), st.sampled_from([None, 3.0]))
def test_pfcm_matches_reference(problem, m, eta, gamma):
    X, k, settings = problem
    settings |= {"a": 0.8, "b": 3, "m": m, "eta": eta, "gamma": gamma}
    assert_same(cluster.pfcm(X, k, **settings), reference.pfcm(X, k, **settings))


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize(("a", "shift"), [(1, 0), (0, 0.3)])
def test_gamma_of_zero_leaves_only_samples_on_centers_typical(dtype, a, shift):
    X = make_blobs().astype(dtype)
    settings = {"a": a, "gamma": 0, "init": X[:3] + shift, "max_iter": 1}
    with np.errstate(invalid="ignore"):
        expected = reference.pfcm(X, 3, **settings).centers
    assert_allclose(cluster.pfcm(X, 3, **settings).centers, expected, atol=1e-4)


@given(
    st.sampled_from(["?", "u1", "i1", "u2", "i2", ">u2", "i4", "f4"]),
    st.integers(1, 9),
    st.integers(1, 3000),
    st.sampled_from([2, 40, 2**16]),
)
def test_distinct_rows_match_reference(dtype, features, count, spread):
    X = np.random.default_rng(count).integers(-spread, spread, (count, features)).astype(dtype)
    for view in (X, np.asfortranarray(X)[::-1], X[:, 0]):
        for actual, expected in zip(cluster.distinct_rows(view), reference.distinct_rows(view), strict=True):
            assert_array_equal(actual, expected)


def test_distinct_rows_merges_chunks():
    X = np.random.default_rng(0).geometric(0.2, (600_000, 2)).astype(np.uint8)
    rows, counts, inverse = cluster.distinct_rows(X)
    assert_array_equal(rows[inverse], X)
    assert_array_equal(counts, np.bincount(inverse))
    assert_array_equal(rows, np.unique(rows, axis=0))


def test_fcm_reproduces_iris():
    """The values are those of the R package ppclust."""
    fit = cluster.fcm(pytest.importorskip("sklearn.datasets").load_iris().data, 3)
    centers = [
        [5.003966, 3.414089, 1.482816, 0.2535463],
        [5.888932, 2.761069, 4.363952, 1.397315],
        [6.775011, 3.052382, 5.646782, 2.0535467],
    ]
    assert_allclose(fit.centers[fit.centers[:, 0].argsort()], centers, atol=3e-6)
    assert fit.objective == pytest.approx(60.50571, abs=1e-5)


@pytest.mark.parametrize("function", FUNCTIONS)
@pytest.mark.parametrize("offset", [0, 1e5])
def test_float32_is_accurate_at_any_offset(function, offset):
    X = (make_blobs(20_000) + offset).astype(np.float32)
    single, double = function(X, 3), function(X.astype(float), 3)
    assert_allclose(single.centers, double.centers, rtol=0, atol=1e-4)
    assert_array_equal(single.labels, double.labels)


@pytest.mark.parametrize("m", [1.3, 3])
def test_float32_pfcm_with_other_exponents_matches_reference(m):
    X, settings = make_blobs().astype(np.float32), {"m": m, "eta": m, "init": make_blobs()[:3], "max_iter": 3}
    actual = cluster.pfcm(X, 3, **settings)
    assert actual.membership.dtype == actual.typicality.dtype == np.float32
    assert_same(actual, reference.pfcm(X, 3, **settings), 1e-4)


@pytest.mark.parametrize("function", FUNCTIONS)
def test_order_weights_and_dtype_do_not_change_the_clusters(function):
    X = np.random.default_rng(0).geometric(0.3, (5000, 2)).astype(np.uint8)
    rows, counts, _ = cluster.distinct_rows(X)
    plain = function(X.astype(float), 4, seed=3)
    assert_same(function(X, 4, seed=3), plain)
    assert_allclose(function(X[::-1].astype(float), 4, seed=3).centers, plain.centers)
    assert_allclose(function(rows, 4, seed=3, sample_weight=counts).centers, plain.centers)
    weights = np.arange(len(X)) % 3
    assert_allclose(function(X, 4, sample_weight=weights).centers, function(X.repeat(weights, 0), 4).centers)


@pytest.mark.parametrize("function", FUNCTIONS)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_results_are_independent_of_thread_count(function, dtype):
    X = make_blobs(40_000, 3, 9).astype(dtype)
    assert_same_bits_for_any_thread_count(lambda: tuple(vars(function(X, 5, max_iter=4)).values()))


@pytest.mark.parametrize("dtype", ["?", "u1", "i1", "u2", ">i2"])
@pytest.mark.parametrize("weighted", [False, True])
def test_histogram_path_matches_per_pixel_clustering(dtype, weighted):
    levels = np.random.default_rng(0).integers(-120, 120, 140_002).astype(dtype)[::-2]
    settings = {
        "sample_weight": np.abs(levels.astype(int)) % 3 + (dtype == "?") if weighted else None,
        "max_iter": 3,
    }
    assert_same(cluster.pfcm(levels, 2, **settings), cluster.pfcm(levels.astype(float), 2, **settings))


def test_first_center_is_drawn_in_proportion_to_weight():
    draws = [
        cluster.kmeans([0, 1, 2], 1, max_iter=0, seed=s, sample_weight=[1, 0, 3]).centers for s in range(800)
    ]
    assert set(np.ravel(draws)) == {0, 2}
    assert np.mean(np.equal(draws, 2)) == pytest.approx(0.75, abs=0.05)


def test_seeding_finds_a_few_bright_samples():
    X = np.r_[np.random.default_rng(0).normal(size=20_000), 900, 901]
    assert all(cluster.kmeans(X, 2, seed=seed).centers.max() == 900.5 for seed in range(10))


def test_more_restarts_lower_the_inertia():
    X = make_blobs(500, 2, 30)
    once, best = cluster.kmeans(X, 20), cluster.kmeans(X, 20, n_init=20)
    assert best.inertia < once.inertia
    assert_same(best, reference.kmeans(X, 20, init=best.centers, max_iter=0))


def test_empty_clusters_are_refilled():
    X, init = make_blobs(), [[0, 0], [0, 0], [1e3, 1e3], [0, 0]]
    fit = cluster.kmeans(X, 4, init=init)
    assert set(fit.labels) == {0, 1, 2, 3}
    assert_same(fit, reference.kmeans(X, 4, init=init))


def test_cluster_that_loses_a_huge_weight_keeps_its_small_ones():
    X, settings = [0.1, 0.7, 10, 11], {"init": [0, 21], "sample_weight": [1, 1, 1e18, 1e18], "tol": 0}
    assert_same(cluster.kmeans(X, 2, **settings), reference.kmeans(X, 2, **settings))
    X, settings = [0.1, 0.7, 6, 7, 7.5], {"init": [3, 10], "sample_weight": [1e15, 1, 1e6, 1e15, 1], "tol": 0}
    assert_same(cluster.kmeans(X, 2, **settings), reference.kmeans(X, 2, **settings))


@given(st.integers(3, 6), st.integers(0, 99), st.sampled_from(["u1", "i2", "f8"]))
def test_adaptive_kmeans_matches_reference(k, seed, dtype):
    levels = (40 * np.arange(k).repeat(400) + np.random.default_rng(seed).integers(0, 3, 400 * k)).astype(
        dtype
    )
    actual, expected = cluster.adaptive_kmeans(levels, range(2, 8)), reference.adaptive_kmeans(levels, [k])
    assert actual.k == k
    assert list(actual.validity) == list(range(2, 8))
    assert actual.validity[k] == pytest.approx(expected.validity[k])
    assert_allclose(actual.centers[actual.labels], expected.centers[expected.labels])


def test_adaptive_kmeans_skips_impossible_counts():
    assert list(cluster.adaptive_kmeans([1, 2, 3, 4, 5, 5]).validity) == [4, 5]
    with pytest.raises(InputError, match="only 3 distinct"):
        cluster.adaptive_kmeans([1, 2, 3, 3, 3])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("m", [1.0001, 2, 60])
def test_memberships_are_finite_with_samples_on_centers(dtype, m):
    X = make_blobs().astype(dtype)
    for fit in (cluster.fcm(X, 3, m=m), cluster.pfcm(X, 3, m=m, eta=m, init=X[[0, 0, 1]], max_iter=0)):
        assert_allclose(fit.membership.sum(axis=1), 1, rtol=1e-6)
        assert np.isfinite([*fit.centers.ravel(), fit.objective]).all()
    assert fit.membership[:2].tolist() == [[0.5, 0.5, 0], [0, 0, 1]]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("level", [0.1, 0.7, 5, 1234.56])
def test_samples_of_clusters_without_spread_are_typical(dtype, level):
    fit = cluster.pfcm(
        np.repeat([0, level, 3 * level], [50, 333, 7]).astype(dtype),
        3,
        sample_weight=np.arange(390) % 7 + 0.1,
    )
    assert_allclose(fit.typicality, np.eye(3)[fit.labels], atol=1e-3)


@pytest.mark.parametrize("function", FUNCTIONS)
@pytest.mark.parametrize(
    ("X", "settings", "message"),
    [
        ([1, 1, 1], {}, "only 1 distinct sample"),
        ([0.0, -0.0], {"init": [0, 1]}, "only 1 distinct sample"),
        ([1, 2, 3], {"sample_weight": [0, 1, 0]}, "weight above 0"),
        ([1, np.nan, 3], {}, "NaN"),
        (np.float32([1, 2e30]), {}, "1e15"),
        ([0, 1e-200], {}, "too close"),
        ([], {}, "at least one"),
        (np.zeros((2, 2, 2)), {}, "samples, features"),
        ([[1, 2], [3]], {}, "rectangular"),
        (["a", "b"], {}, "real numbers"),
        (np.ma.masked_equal([1, 2, 3], 2), {}, "masked"),
        ([1, 2], {"init": [1, 2, 3]}, "init must have shape"),
        ([1, 2], {"init": [1, np.inf]}, "init contains"),
        ([1, 2], {"sample_weight": [1, -1]}, "not negative"),
        ([1, 2], {"sample_weight": [0, 0]}, "zero for every"),
        ([1, 2], {"sample_weight": [1, 2, 3]}, "one per sample"),
        ([1, 2], {"seed": -1}, "seed"),
    ],
)
def test_invalid_input_raises_descriptive_error(function, X, settings, message):
    with pytest.raises(InputError, match=message):
        function(X, 2, **settings)


@pytest.mark.parametrize("function", FUNCTIONS)
def test_more_clusters_than_samples_allocates_nothing(function):
    with pytest.raises(InputError, match="too few"):
        function(np.arange(1e5), 10**7)


@pytest.mark.parametrize(
    "settings", [{"m": 1}, {"eta": 0.5}, {"a": 0, "b": 0}, {"gamma": [1, 2, 3]}, {"b": -1}]
)
def test_pfcm_rejects_invalid_parameters(settings):
    with pytest.raises(InputError, match=next(iter(settings))):
        cluster.pfcm([1, 2, 3], 2, **settings)


@pytest.mark.parametrize("function", FUNCTIONS)
@pytest.mark.parametrize(("dtype", "scale"), [("float32", 1e-25), ("float64", 1e-170)])
def test_samples_whose_squares_underflow_are_rejected(function, dtype, scale):
    X = (make_blobs() * scale).astype(dtype)
    for init in (None, X[:3]):
        with pytest.raises(InputError, match="too close"):
            function(X, 3, init=init)
    assert cluster.kmeans(X, 2, init=[[5, 5], [1, 1]], max_iter=0).labels.all()


def test_far_cluster_does_not_widen_gamma():
    near, far = np.random.default_rng(0).normal(size=(2, 500))
    X = np.concatenate([near, far + 1e6]).astype(np.float32)
    assert_allclose(cluster.pfcm(X, 2, init=[0, 1e6]).gamma, [near.var(), far.var()], rtol=0.01)


def test_nan_is_reported_before_too_few_distinct_samples():
    with pytest.raises(InputError, match="NaN"):
        cluster.kmeans([np.nan] * 5, 2)
