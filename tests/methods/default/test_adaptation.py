"""``mammocad.train("default")`` as far as it needs no PyTorch."""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

import mammocad
from mammocad import InputError, Model, phantom
from mammocad._support._logistic import fit_logistic
from mammocad.datasets import Case, Lesion
from mammocad.methods._default.training import adaptation


def make_case(seed, split, is_labelled):
    """Every image has a mass; those of the unlabelled ones are therefore false positives."""
    image = phantom.simulate(seed, shape=(400, 300), spacing_mm=0.4, view="CC", clusters=0, masses=0).image
    image = phantom.add_mass(image, (200, 110), 1500 if is_labelled else 700, radius_mm=8)[0]
    lesions = [Lesion.circle("mass", 200, 110, 20)] if is_labelled else []
    return Case(str(seed), f"own:{seed}", lesions, reader=lambda: image, split=split)


def test_calibrate_only_refits_the_threshold_and_retains_the_networks():
    cases = [make_case(seed, "train" if seed < 12 else "validation", seed % 4 == 0) for seed in range(16)]
    shipped, model = Model.shipped("default"), mammocad.train("default", cases, calibrate_only=True)
    before, after = (
        model.meta["validation"][moment]["mass: false positives per image at the threshold"]
        for moment in ("before", "after")
    )
    assert after < before
    assert model.arrays["context.weights"] is shipped.arrays["context.weights"]
    assert model.thresholds["calcifications"] == shipped.thresholds["calcifications"]
    assert all(map(model.training.includes, cases))
    assert set(shipped.training.sources) < set(model.training.sources)


def test_fine_tuning_without_pytorch_gives_the_install_command(monkeypatch):
    monkeypatch.setattr(adaptation, "find_spec", lambda name: None)
    with pytest.raises(InputError, match=r"pip install 'mammocad\[train\]'"):
        mammocad.train("default", [make_case(0, "train", True)])


def test_fit_logistic_equals_scikit_learn():
    rng = np.random.default_rng(0)
    evidence, weights = rng.normal(size=(200, 2)), rng.uniform(0.5, 2, 200)
    labels = evidence @ (2, -1) + rng.logistic(1, size=200) > 0
    expected = LogisticRegression(tol=1e-8).fit(evidence, labels, weights)
    np.testing.assert_allclose(
        fit_logistic(evidence, labels, weights), [*expected.coef_[0], *expected.intercept_], atol=1e-4
    )
