"""pyfuzzylite joins the peers if FUZZYLITE_PYTHON names the interpreter of an environment that has it."""

import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from sklearn.tree import DecisionTreeClassifier

from bench.row import Call, Row, check_close
from bench.samples import describe, mixture
from mammocad import estimators, fuzzy

FEATURES, OUTPUTS, RESOLUTION = 7, 4, 100


def gaussian_rules(count: int) -> fuzzy.RuleBase:
    means, classes = mixture(count, FEATURES, OUTPUTS, "float64")
    names = [f"x{f}" for f in range(FEATURES)]
    premises = [
        {name: fuzzy.gaussian(mean, 1 + f / 7) for f, (name, mean) in enumerate(zip(names, row, strict=True))}
        for row in means
    ]
    outputs = {str(o): fuzzy.triangle(o - 1, o, o + 1) for o in range(OUTPUTS)}
    return fuzzy.RuleBase.from_rules(names, outputs, zip(premises, map(str, classes), strict=True))


def numpy_strengths(rules: fuzzy.RuleBase, X: np.ndarray) -> np.ndarray:
    """For Gaussian rules of weight 1, which need only one exponential per output."""
    means, slopes = rules.conditions[..., :1].astype(X.dtype), 1 / rules.conditions[..., 2:3].astype(X.dtype)
    columns, minimum = np.ascontiguousarray(X.T), np.full((OUTPUTS, len(X)), np.inf, X.dtype)
    z = np.empty_like(columns)
    for mean, slope, output in zip(means, slopes, rules.conclusions.argmax(axis=1), strict=True):
        np.subtract(columns, mean, out=z)
        z *= slope
        np.minimum(minimum[output], np.abs(z, out=z).max(axis=0), out=minimum[output])
    return np.exp(-0.5 * minimum**2).T


def numpy_centroid(rules: fuzzy.RuleBase, X: np.ndarray) -> np.ndarray:
    strengths = numpy_strengths(rules, X).T
    points = ((np.arange(RESOLUTION) + 0.5) * (OUTPUTS + 1) / RESOLUTION - 1).astype(X.dtype)
    union = np.zeros((RESOLUTION, len(X)), X.dtype)
    for output, strength in enumerate(strengths):
        cells = slice(*points.searchsorted([output - 1, output + 1]))
        np.maximum(
            union[cells], np.minimum(strength, 1 - abs(points[cells, None] - output)), out=union[cells]
        )
    return points @ union / union.sum(axis=0)


def numpy_tree_rules(rules: fuzzy.RuleBase, X: np.ndarray) -> np.ndarray:
    """Class fractions from the weighted rules of a tree, skipping open sides and zero weights."""
    columns, strengths = np.ascontiguousarray(X.T), np.zeros((OUTPUTS, len(X)), X.dtype)
    for premise, weights in zip(rules.conditions.tolist(), rules.conclusions.tolist(), strict=True):
        z = np.zeros(len(X), X.dtype)
        for column, (low, high, left, right, _) in zip(columns, premise, strict=True):
            for edge, slope in ((low, -1 / left), (high, 1 / right)):
                if abs(edge) < np.inf:
                    np.maximum(z, (column - edge) * slope, out=z)
        firing = np.exp(-0.5 * np.minimum(z, 10, out=z) ** 2)
        for strength, weight in zip(strengths, weights, strict=True):
            if weight:
                np.maximum(strength, weight * firing, out=strength)
    return (strengths / strengths.sum(axis=0)).T


@contextmanager
def fuzzylite(rules: fuzzy.RuleBase, X: np.ndarray) -> Iterator[dict[str, Call]]:
    if not (python := os.environ.get("FUZZYLITE_PYTHON")):
        yield {}
        return
    command = [python, "-I", str(Path(__file__).parents[1] / "fuzzylite_peer.py")]
    with (
        TemporaryDirectory() as directory,
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as peer,
    ):
        path = Path(directory, "job.npz")
        np.savez(path, X=X, resolution=RESOLUTION, **vars(rules))

        def call() -> np.ndarray:
            assert peer.stdout
            print(path, file=peer.stdin, flush=True)
            peer.stdout.readline()
            return np.load(f"{path}.npy")

        yield {"pyfuzzylite": call}


def rows() -> Iterator[Row]:
    rules, check = gaussian_rules(100), check_close(atol=1e-4)
    for dtype in ("float32", "float64"):
        for count in (64, 16_384):
            X, labels = mixture(count, FEATURES, OUTPUTS, dtype)
            case, target = f"{describe(X)}, 100 rules", 2 if count == 16_384 else None
            peers: dict[str, Call] = {"NumPy": lambda: numpy_strengths(rules, X)}
            yield Row("fuzzy.RuleBase.strengths", case, X, lambda: rules.strengths(X), peers, check, target)
            peers = {"NumPy": lambda: numpy_strengths(rules, X).argmax(axis=1)}
            yield Row("fuzzy.RuleBase.classify", case, X, lambda: rules.classify(X), peers)
            with fuzzylite(rules, X) as peers:
                peers["NumPy"] = lambda: numpy_centroid(rules, X)
                yield Row(
                    "fuzzy.RuleBase.centroid",
                    case,
                    X,
                    lambda: rules.centroid(X, resolution=RESOLUTION),
                    peers,
                    check,
                    target,
                )

        model = estimators.FuzzyRuleClassifier(100).fit(X, labels)
        peers = {"NumPy": lambda: numpy_tree_rules(model.rules_, X)}
        yield Row("estimators.FuzzyRuleClassifier", case, X, lambda: model.predict_proba(X), peers, check)
        # No peer extracts fuzzy rules from a tree, so the baseline is fitting the tree.
        tree = DecisionTreeClassifier(criterion="entropy", max_leaf_nodes=100).fit(X, labels)
        peers = {"growing the tree": lambda: tree.fit(X, labels)}
        yield Row("fuzzy.rules_from_tree", case, X, lambda: fuzzy.rules_from_tree(tree, X), peers, None)
