import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from mammocad import InputError, Model, fuzzy
from mammocad.fuzzy import FuzzySet, RuleBase, gaussian, triangle
from mammocad.reference import fuzzy as reference

OUTPUTS = {"low": triangle(0, 1, 2), "high": triangle(2, 3, 4)}


def make_random_sets(random, *shape):
    """Gaussian and straight, with open ends and vertical sides."""
    low = random.integers(-4, 4, shape) / 2
    high = low + random.choice([0, 1, np.inf], shape)
    low[random.random(shape) < 0.3] = -np.inf
    return np.stack([low, high, *random.choice([0, 0.75, 3], (2, *shape)), random.integers(0, 2, shape)], -1)


@given(
    st.integers(1, 5),
    st.integers(1, 12),
    st.integers(1, 4),
    st.integers(0, 150),
    st.sampled_from(["f4", "f8"]),
)
def test_inference_matches_reference(features, count, outputs, samples, dtype):
    random = np.random.default_rng(samples)
    conditions, sets = make_random_sets(random, count, features), make_random_sets(random, outputs)
    conclusions = random.choice([0, 0.4, 1], (count, outputs))
    rules = RuleBase("abcde"[:features], "wxyz"[:outputs], conditions, conclusions, sets)
    X = (random.integers(-12, 12, (samples, features)) / 4).astype(dtype)
    tolerance = 1e-5 if dtype == "f4" else 1e-12

    strengths = reference.strengths(conditions, conclusions, X)
    assert_allclose(rules.strengths(X), strengths, atol=tolerance)
    centroids = reference.centroid(sets, strengths, np.arange(-4 + 1 / 16, 4, 1 / 8))
    assert_allclose(rules.centroid(X, universe=(-4, 4), resolution=64), centroids, atol=10 * tolerance)


def test_centroid_of_two_clipped_triangles_is_area_weighted():
    rules = RuleBase.from_rules("x", OUTPUTS, [({"x": triangle(0, 1, 2)}, {"low": 1, "high": 0.5})])
    areas = [1, 0.75]
    assert_allclose(rules.centroid([1, 5]), [np.average([1, 3], weights=areas), np.nan], rtol=1e-5)
    assert rules.classify([1, 5]).tolist() == [0, -1]


@pytest.fixture(scope="module")
def iris():
    X, y = pytest.importorskip("sklearn.datasets").load_iris(return_X_y=True)
    return X, pytest.importorskip("sklearn.tree").DecisionTreeClassifier(random_state=0).fit(X, y)


@pytest.mark.parametrize("softness", [0, 0.1, 2])
def test_rules_from_pure_tree_match_its_predictions(iris, softness):
    X, tree = iris
    rules = fuzzy.rules_from_tree(tree, X, softness=softness)
    queries = np.random.default_rng(0).uniform(-1, 9, (2000, 4))
    assert len(rules.sentences()) == tree.get_n_leaves()
    assert_array_equal(rules.classify(queries), tree.predict(queries))
    assert rules.strengths(queries).max(axis=1).min() >= 0.5


def test_rules_round_trip_through_model_file(iris, tmp_path):
    X, tree = iris
    rules = fuzzy.rules_from_tree(tree, X, outputs=["setosa", "versicolor", "σ"])
    Model("texture-fuzzy", arrays=rules.to_arrays()).save(tmp_path / "model.npz")
    loaded = RuleBase.from_arrays(Model.load(tmp_path / "model.npz").arrays)
    assert str(loaded) == str(rules)
    assert_array_equal(loaded.strengths(X), rules.strengths(X))


def test_sentences_describe_conditions_and_weights():
    premise = {"mean": FuzzySet(10, 20, 2, 4, False), "contrast": gaussian(3, 1)}
    rules = RuleBase.from_rules(
        ["mean", "contrast"], OUTPUTS, [(premise, {"low": 0.25, "high": 0.75}), ({}, "low")]
    )
    assert rules.sentences() == [
        "If mean is between 9 and 22 and contrast is about 3, then high (0.75) or low (0.25).",
        "Always low.",
    ]


def make_single_rule(premise, conclusion="low"):
    return RuleBase.from_rules("x", OUTPUTS, [(premise, conclusion)])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: triangle(2, 1, 3), "peak"),
        (lambda: gaussian(0, 0), "sigma"),
        (lambda: make_single_rule({"y": gaussian(0, 1)}), "'y'"),
        (lambda: make_single_rule({"x": (0, 1, 2)}), "sets made by"),
        (lambda: RuleBase.from_rules("x", ["low"], []), "outputs must map"),
        (lambda: RuleBase.from_rules("x", OUTPUTS, ["if x then low"]), "each rule"),
        (lambda: make_single_rule({}, "middle"), "'middle'"),
        (lambda: make_single_rule({}, {"low": 2}), "between 0 and 1"),
        (lambda: make_single_rule({"x": FuzzySet(left=-1)}), "negative"),
        (lambda: make_single_rule({}).strengths([np.nan]), "NaN"),
        (lambda: make_single_rule({}).strengths([[1, 2]]), "shape"),
        (lambda: make_single_rule({}).centroid([1], universe=(1, 1)), "universe"),
        (lambda: RuleBase.from_rules("x", OUTPUTS, []), "at least one rule"),
        (lambda: RuleBase.from_arrays({}), "no fuzzy rules"),
        (
            lambda: RuleBase.from_arrays(
                make_single_rule({}).to_arrays() | {"rule_conclusions": np.ones((1, 3))}
            ),
            "shape",
        ),
        (lambda: fuzzy.rules_from_tree(None, [[1]]), "fitted"),
    ],
)
def test_invalid_input_raises_descriptive_error(call, message):
    with pytest.raises(InputError, match=message):
        call()
