import numpy as np

from mammocad.methods._steps import learning


def fit_xor(**settings):
    samples = np.random.default_rng(0).normal(50, 10, (200, 2))
    labels = (samples[:, 0] > 50) ^ (samples[:, 1] > 50)
    arrays = learning.fit_mlp("net", samples, labels, hidden=6, learning_rate=1, seed=0, **settings)
    return np.mean((learning.predict_probability("net", arrays, samples) - labels) ** 2)


def test_fit_mlp_solves_xor():
    assert fit_xor(epochs=600, goal=0) < 0.03


def test_fit_mlp_stops_at_goal():
    assert 0.03 < fit_xor(epochs=100_000, goal=0.3) <= 0.3


def test_standardise_handles_constant_feature_and_outlier():
    arrays = learning.fit_scaler("x", np.array([[1.0, 7], [3, 7]]))
    assert learning.standardise("x", arrays, np.array([[3, 7], [1e9, 7]])).tolist() == [[1, 0], [5, 0]]
