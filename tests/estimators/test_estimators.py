import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_iris
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from mammocad import InputError, classify
from mammocad.estimators import PFCM, FuzzyCMeans, FuzzyRuleClassifier, KMeans, PNNClassifier

X, y = load_iris(return_X_y=True)


@parametrize_with_checks(
    [KMeans(), FuzzyCMeans(), PFCM(), PNNClassifier(), PNNClassifier("pso"), FuzzyRuleClassifier()]
)
def test_estimator_passes_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    "classifier", [PNNClassifier("pso"), PNNClassifier("pso", per_feature=True), FuzzyRuleClassifier()]
)
def test_classifier_generalises_on_iris(classifier):
    assert cross_val_score(make_pipeline(StandardScaler(), classifier), X, y).mean() > 0.92


def test_predictions_match_fitted_attributes():
    model = PFCM(3, b=3, m=1.7, eta=2.5).fit(X)
    assert_array_equal(model.predict(X), model.labels_)
    assert_allclose(model.predict_proba(X), model.membership_)
    assert_allclose(model.typicality(X[:1]), model.typicality_[:1])
    means = KMeans(3).fit(X)
    assert means.score(X) == pytest.approx(-means.inertia_)


def test_tuning_leaves_out_groups():
    groups = np.arange(len(X)) // 10
    assert PNNClassifier("pso").fit(X, y, groups).sigma_ == classify.tune_pnn(X, y, groups=groups).sigma


@pytest.mark.parametrize("sigma", ["auto", -1, [1, 2]])
def test_bad_sigma_is_rejected_by_fit(sigma):
    with pytest.raises(InputError, match="sigma"):
        PNNClassifier(sigma).fit(X, y)


@pytest.mark.parametrize(("scale", "offset", "edge"), [(1e-9, 0, "3e-09"), (1, 1e9, "1000000003")])
def test_rules_are_invariant_to_scale_and_offset(scale, offset, edge):
    samples, labels = np.array([[0], [1], [5], [6]]) * scale + offset, ["fat", "fat", "dense", "dense"]
    model = FuzzyRuleClassifier().fit(samples, labels)
    assert model.predict(samples).tolist() == labels
    assert model.rules_.sentences()[0] == f"If x0 is below {edge}, then fat."
