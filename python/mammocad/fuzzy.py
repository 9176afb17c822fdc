"""Mamdani inference, and fuzzy rules extracted from a decision tree.

Examples:
    >>> rules = RuleBase.from_rules(
    ...     features=["contrast"],
    ...     outputs={"low": triangle(0, 1, 2), "high": triangle(2, 3, 4)},
    ...     rules=[({"contrast": gaussian(0, 5)}, "low"), ({"contrast": triangle(5, 20, 35)}, "high")],
    ... )
    >>> print(rules)
    If contrast is about 0, then low.
    If contrast is about 20, then high.
"""

import json
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from mammocad import _core
from mammocad._support import _samples, _validate
from mammocad._support.errors import InputError

__all__ = ["FuzzySet", "RuleBase", "gaussian", "rules_from_tree", "triangle"]

_ARRAYS = ("conditions", "conclusions", "output_sets")
# A Gaussian is at half its height this many σ from its peak.
_HALF_HEIGHT = math.sqrt(2 * math.log(2))


class FuzzySet(NamedTuple):
    """A fuzzy set with a plateau of membership 1 and two falling sides. The default contains every number.

    At z widths outside the plateau, membership is ``exp(−z² / 2)`` or ``max(1 − z, 0)``.

    Attributes:
        low: The start of the plateau.
        high: The end of the plateau.
        left: The width of the left side.
        right: The width of the right side.
        gaussian: Whether the sides are Gaussian rather than linear.
    """

    low: float = -math.inf
    high: float = math.inf
    left: float = 1
    right: float = 1
    gaussian: bool = True


def gaussian(mean: float, sigma: float) -> FuzzySet:
    """Make the set with membership ``exp(−(x − mean)² / 2σ²)``.

    Args:
        mean: The position of the peak.
        sigma: The width, above 0.

    Returns:
        The set.

    Raises:
        InputError: An argument is not finite, or ``sigma`` is not positive.

    Examples:
        >>> gaussian(5, 2)
        FuzzySet(low=5.0, high=5.0, left=2.0, right=2.0, gaussian=True)
    """
    mean, sigma = _validate.number(mean, "mean"), _validate.number(sigma, "sigma", above=0)
    return FuzzySet(mean, mean, sigma, sigma)


def triangle(start: float, peak: float, end: float) -> FuzzySet:
    """Make a triangular set.

    Args:
        start: Where membership rises from 0.
        peak: Where it is 1.
        end: Where it returns to 0.

    Returns:
        The set.

    Raises:
        InputError: The arguments are not finite and in ascending order.

    Examples:
        >>> triangle(0, 1, 4)
        FuzzySet(low=1.0, high=1.0, left=1.0, right=3.0, gaussian=False)
    """
    start = _validate.number(start, "start")
    peak = _validate.number(peak, "peak", start)
    return FuzzySet(peak, peak, peak - start, _validate.number(end, "end", peak) - peak, gaussian=False)


@dataclass(frozen=True, eq=False)
class RuleBase:
    """Rules of the form "if each feature is in its set, then these outputs", stored in arrays.

    Attributes:
        features: The names of the features.
        outputs: The names of the outputs.
        conditions: The fields of each `FuzzySet`, (rules, features, 5).
        conclusions: The weight from 0 to 1 of each rule for each output, (rules, outputs).
        output_sets: The fields of each output's `FuzzySet`, (outputs, 5).
    """

    features: tuple[str, ...]
    outputs: tuple[str, ...]
    conditions: np.ndarray
    conclusions: np.ndarray
    output_sets: np.ndarray

    def __post_init__(self) -> None:
        for name in ("features", "outputs"):
            object.__setattr__(self, name, tuple(map(str, getattr(self, name))))
        rules = np.shape(self.conclusions)[:1]
        shapes = (*rules, len(self.features), 5), (*rules, len(self.outputs)), (len(self.outputs), 5)
        for name, shape in zip(_ARRAYS, shapes, strict=True):
            array = _validate.numbers(getattr(self, name), name).astype(np.float64, order="C")
            if not array.size:
                raise InputError("a rule base needs at least one rule, one feature and one output")
            if array.shape != shape:
                raise InputError(f"{name} must have shape {shape}, not {array.shape}")
            array.flags.writeable = False
            object.__setattr__(self, name, array)
        if not ((self.conclusions >= 0) & (self.conclusions <= 1)).all():
            raise InputError("the weights of conclusions must be between 0 and 1")
        low, high, left, right, _ = np.vstack([self.conditions.reshape(-1, 5), self.output_sets]).T
        if not (
            (low < np.inf) & (high > -np.inf) & (left >= 0) & (right >= 0) & (left + right < np.inf)
        ).all():
            raise InputError("a fuzzy set has a NaN, or a width that is negative or infinite")

    @classmethod
    def from_rules(
        cls,
        features: Sequence[str],
        outputs: Mapping[str, FuzzySet],
        rules: Iterable[tuple[Mapping[str, FuzzySet], str | Mapping[str, float]]],
    ) -> Self:
        """Build a rule base from named sets.

        Args:
            features: The names of the features, in column order.
            outputs: The set of each output, by name.
            rules: Pairs of ``{feature: set}`` and either an output's name or ``{output: weight}``.

        Returns:
            The rule base.

        Raises:
            InputError: A rule is malformed, or names an unknown feature or output.
        """
        outputs, conditions, conclusions = _check_named_sets(outputs, "outputs"), [], []
        for rule in rules:
            premise, conclusion = _validate.pair(rule, "each rule", "({feature: set}, output)")
            premise = _check_named_sets(premise, "a rule's conditions")
            weights = conclusion if isinstance(conclusion, Mapping) else {conclusion: 1.0}
            for used, known in ((premise, list(features)), (weights, list(outputs))):
                if unknown := [name for name in used if name not in known]:
                    raise InputError(f"a rule names {unknown[0]!r}, which is not among {known}")
            conditions.append([premise.get(name, FuzzySet()) for name in features])
            conclusions.append([weights.get(name, 0) for name in outputs])
        sets = np.array(list(outputs.values()))
        return cls(tuple(features), tuple(outputs), np.array(conditions), np.array(conclusions), sets)

    def to_arrays(self) -> dict[str, np.ndarray]:
        """Serialise the rules, for a model file or ``np.savez``.

        Returns:
            Numeric arrays whose names start with ``rule_``.
        """
        names = json.dumps([self.features, self.outputs]).encode()
        arrays = {f"rule_{name}": getattr(self, name) for name in _ARRAYS}
        return arrays | {"rule_names": np.frombuffer(names, np.uint8)}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        """Load rules that `to_arrays` serialised.

        Args:
            arrays: The arrays by name. Unrelated ones are ignored.

        Returns:
            The rule base.

        Raises:
            InputError: An array is missing or invalid.
        """
        try:
            features, outputs = map(tuple, json.loads(arrays["rule_names"].tobytes()))
            tables = [arrays[f"rule_{name}"] for name in _ARRAYS]
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(f"these arrays contain no fuzzy rules, or damaged ones: {error!r}") from None
        return cls(features, outputs, *tables)

    def strengths(self, X: ArrayLike) -> np.ndarray:
        """Compute each output's strength, ``max over rules of weight · min over features of μ(x)``.

        Args:
            X: The samples, (samples, features).

        Returns:
            An array (samples, outputs).

        Raises:
            InputError: ``X`` is not finite or has the wrong number of features.

        Examples:
            >>> rules = RuleBase.from_rules(["x"], {"y": gaussian(0, 1)}, [({"x": triangle(0, 4, 8)}, "y")])
            >>> rules.strengths([1, 4, 9]).tolist()
            [[0.25], [1.0], [0.0]]
        """
        rows = _samples.to_floats(_samples.to_table(X, "X", features=len(self.features)))
        return _core.fuzzy.strengths(rows, self.conditions, self.conclusions).T

    def classify(self, X: ArrayLike) -> np.ndarray:
        """Select each sample's strongest output.

        Args:
            X: The samples, (samples, features).

        Returns:
            The index of the output, or -1 where no rule fires.

        Raises:
            InputError: ``X`` is not finite or has the wrong number of features.

        Examples:
            >>> rules = RuleBase.from_rules(["x"], {"y": gaussian(0, 1)}, [({"x": triangle(0, 4, 8)}, "y")])
            >>> rules.classify([1, 9]).tolist()
            [0, -1]
        """
        strengths = self.strengths(X)
        return np.where(strengths.any(axis=1), strengths.argmax(axis=1), -1)

    def centroid(
        self, X: ArrayLike, *, universe: tuple[float, float] | None = None, resolution: int = 1000
    ) -> np.ndarray:
        """Defuzzify to ``∫ y μ dy / ∫ μ dy``, where ``μ = max over outputs of min(strength, set(y))``.

        Args:
            X: The samples, (samples, features).
            universe: The ``(start, end)`` of the integrals. The default spans the output sets, Gaussians to
                4σ.
            resolution: The number of cells of the midpoint rule.

        Returns:
            One value per sample; NaN where no rule fires.

        Raises:
            InputError: ``X`` is not finite, or an argument is invalid.

        Examples:
            >>> rules = RuleBase.from_rules(["x"], {"y": triangle(0, 0, 3)}, [({"x": gaussian(0, 1)}, "y")])
            >>> rules.centroid([0]).round(3).tolist()
            [1.0]
        """
        if universe is None:
            low, high, left, right, is_gaussian = self.output_sets.T
            extent = np.where(is_gaussian, 4, 1)
            universe = (low - extent * left).min(), (high + extent * right).max()
        start, end = _validate.pair(universe, "universe", "(start, end)")
        start = _validate.number(start, "universe[0]", -1e30)
        end = _validate.number(end, "universe[1]", high=1e30, above=start)
        cells = _validate.integer(resolution, "resolution", 1, 100_000)
        return _core.fuzzy.centroids(self.strengths(X), self.output_sets, start, end, cells)

    def sentences(self) -> list[str]:
        """Return one English sentence per rule. A range is printed as the interval where its membership
        exceeds 0.5.
        """
        sentences = []
        for premise, weights in zip(self.conditions.tolist(), self.conclusions.tolist(), strict=True):
            phrases = zip(self.features, (_describe_set(FuzzySet(*row)) for row in premise), strict=True)
            tests = " and ".join(f"{name} is {phrase}" for name, phrase in phrases if phrase)
            ranked = sorted(zip(weights, self.outputs, strict=True), reverse=True)
            results = (
                " or ".join(name if w == 1 else f"{name} ({w:.2g})" for w, name in ranked if w) or "nothing"
            )
            sentences.append(f"If {tests}, then {results}." if tests else f"Always {results}.")
        return sentences

    def __str__(self) -> str:
        return "\n".join(self.sentences())


def rules_from_tree(
    tree: Any,
    X: ArrayLike,
    *,
    features: Sequence[str] | None = None,
    outputs: Sequence[str] | None = None,
    softness: float = 0.1,
) -> RuleBase:
    """Convert each leaf of a decision tree to a rule.

    Each threshold becomes a Gaussian side with membership 0.5 at the threshold. A rule's weights are its
    leaf's class fractions. Output i is a triangle from i − 1 to i + 1.

    Args:
        tree: A fitted scikit-learn ``DecisionTreeClassifier``.
        X: The samples that it was fitted on.
        features: The names of the features. The default is the tree's, or ``x0``, ``x1`` and so on.
        outputs: Names for the tree's classes.
        softness: The σ of each side, in standard deviations of its feature in ``X``.

    Returns:
        The rule base.

    Raises:
        InputError: ``tree`` is not fitted, or an argument does not match it.

    Examples:
        >>> from sklearn.tree import DecisionTreeClassifier
        >>> X = [[10], [20], [80], [90]]
        >>> tree = DecisionTreeClassifier().fit(X, ["fat", "fat", "dense", "dense"])
        >>> print(rules_from_tree(tree, X, features=["mean"]))
        If mean is below 50, then fat.
        If mean is above 50, then dense.
    """
    if not (hasattr(tree, "tree_") and hasattr(tree, "classes_")) or tree.n_outputs_ != 1:
        raise InputError("tree must be a fitted scikit-learn DecisionTreeClassifier with one output")
    nodes = tree.tree_
    rows = _samples.subtract_mean(_samples.to_table(X, "X", features=nodes.n_features), "X")
    sigma = _validate.number(softness, "softness", 0) * rows.std(axis=0)
    if features is None:
        features = getattr(tree, "feature_names_in_", [f"x{i}" for i in range(nodes.n_features)])
    outputs = tree.classes_ if outputs is None else outputs
    if (len(features), len(outputs)) != (nodes.n_features, len(tree.classes_)):
        raise InputError(
            f"the tree has {nodes.n_features} features and {len(tree.classes_)} classes; name each"
        )

    # A parent is numbered before its children, so one pass narrows every node's box.
    low, high = (np.full((nodes.node_count, nodes.n_features), edge) for edge in (-np.inf, np.inf))
    is_leaf = nodes.children_left < 0
    splits = np.flatnonzero(~is_leaf)
    columns = nodes.children_left, nodes.children_right, nodes.feature, nodes.threshold
    for node, below, above, feature, threshold in zip(splits, *(c[splits] for c in columns), strict=True):
        low[below] = low[above] = low[node]
        high[below] = high[above] = high[node]
        high[below, feature] = low[above, feature] = threshold

    inset = _HALF_HEIGHT * sigma
    sides = np.broadcast_arrays(low[is_leaf] + inset, high[is_leaf] - inset, sigma, sigma, 1)
    fractions = nodes.value[is_leaf, 0]
    triangles = np.array([triangle(i - 1, i, i + 1) for i in range(len(outputs))])
    conclusions = fractions / fractions.sum(axis=1, keepdims=True)
    return RuleBase(tuple(features), tuple(outputs), np.stack(sides, axis=-1), conclusions, triangles)


def _check_named_sets(sets: Any, name: str) -> Mapping[str, FuzzySet]:
    if not (isinstance(sets, Mapping) and all(isinstance(value, FuzzySet) for value in sets.values())):
        raise InputError(
            f"{name} must map names to sets made by gaussian, triangle or FuzzySet, not {sets!r}"
        )
    return sets


def _format_edge(edge: float, width: float) -> str:
    """Format with five digits, or more if those would not resolve ``edge`` to within ``width``."""
    widths = abs(edge) / width if width else 0
    return f"{edge:.{int(math.log10(min(max(widths, 100), 1e12))) + 3}g}"


def _describe_set(fuzzy_set: FuzzySet) -> str:
    """Describe a set in words; the set of all numbers has an empty description."""
    low, high, left, right, is_gaussian = fuzzy_set
    if low == high:
        return f"about {_format_edge(low, max(left, right))}"
    extent = _HALF_HEIGHT if is_gaussian else 0.5
    start, end = _format_edge(low - extent * left, left), _format_edge(high + extent * right, right)
    if low == -math.inf:
        return "" if high == math.inf else f"below {end}"
    return f"above {start}" if high == math.inf else f"between {start} and {end}"
