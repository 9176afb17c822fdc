"""scikit-learn estimators over `cluster`, `classify` and `fuzzy`, for pipelines and cross-validation.

Each ``fit`` raises `InputError`, a ``ValueError``, for an invalid parameter or sample.
"""

from dataclasses import replace
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from mammocad import classify, cluster, fuzzy
from mammocad._support.errors import InputError

try:
    from sklearn.base import BaseEstimator, ClassifierMixin, ClusterMixin
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.validation import check_is_fitted, check_random_state, validate_data
except ModuleNotFoundError as error:
    raise ModuleNotFoundError("the estimators need scikit-learn: pip install 'mammocad[research]'") from error

__all__ = ["PFCM", "FuzzyCMeans", "FuzzyRuleClassifier", "KMeans", "PNNClassifier"]


def _to_seed(random_state: Any) -> Any:
    if isinstance(random_state, Integral):
        return random_state
    return check_random_state(random_state).randint(2**31 - 1)


def _check_queries(estimator: BaseEstimator, X: ArrayLike) -> np.ndarray:
    """Validate samples for a fitted estimator. The core rejects NaN as it reads them, which saves a pass."""
    check_is_fitted(estimator)
    return validate_data(estimator, X, reset=False, ensure_all_finite=False)


def _choose_scaling(samples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each feature's origin and unit for a tree, which uses float32 and ignores differences below
    1e-7.

    They are 0 and 1, unless the feature is tiny, or lies far from 0 relative to its spread.
    """
    low, high = samples.min(axis=0).astype(float), samples.max(axis=0).astype(float)
    spread = high - low
    return np.where(spread < abs(low) / 1000, low, 0), np.where((spread > 0) & (spread < 1e-3), spread, 1)


class _Clusterer(ClusterMixin, BaseEstimator):
    def _fit_clusters(self, function: Any, X: ArrayLike, sample_weight: ArrayLike | None) -> Any:
        """Call a function of `cluster`, whose arguments have the names of the estimator's parameters."""
        X = validate_data(self, X, ensure_all_finite=False)
        settings = self.get_params()
        k, seed = settings.pop("n_clusters"), _to_seed(settings.pop("random_state"))
        if isinstance(settings["init"], str) and settings["init"] == "k-means++":
            settings["init"] = None
        fit = function(X, k, seed=seed, sample_weight=sample_weight, **settings)
        self.cluster_centers_, self.labels_, self.n_iter_ = fit.centers, fit.labels, fit.iterations
        return fit

    def _assign_clusters(self, function: Any, X: ArrayLike, **settings: Any) -> Any:
        X = _check_queries(self, X)
        return function(X, len(self.cluster_centers_), init=self.cluster_centers_, max_iter=0, **settings)

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Assign each sample to its nearest centre.

        Args:
            X: The samples, (samples, features).

        Returns:
            The index of each sample's cluster.
        """
        return self._assign_clusters(cluster.kmeans, X).labels


class KMeans(_Clusterer):
    """An estimator for `cluster.kmeans`.

    ``fit`` sets ``cluster_centers_``, ``labels_``, ``inertia_`` and ``n_iter_``.

    Args:
        n_clusters: The number of clusters.
        init: ``"k-means++"``, or the initial centres.
        n_init: The number of random initialisations.
        max_iter: The maximum number of centre updates.
        tol: The convergence tolerance, relative to the clusters' radius.
        random_state: A seed, a ``RandomState`` or None.

    Examples:
        >>> KMeans(2, init=[[0], [5]]).fit([[0], [1], [10], [12]]).predict([[2], [9]]).tolist()
        [0, 1]
    """

    def __init__(
        self,
        n_clusters: int = 2,
        *,
        init: Any = "k-means++",
        n_init: int = 1,
        max_iter: int = 300,
        tol: float = 1e-3,
        random_state: Any = 0,
    ) -> None:
        self.n_clusters, self.init, self.n_init = n_clusters, init, n_init
        self.max_iter, self.tol, self.random_state = max_iter, tol, random_state

    def fit(self, X: ArrayLike, y: None = None, sample_weight: ArrayLike | None = None) -> Self:
        """Cluster ``X``.

        Args:
            X: The samples, (samples, features).
            y: Ignored.
            sample_weight: A sample of weight w counts as w copies.

        Returns:
            The estimator.
        """
        self.inertia_ = self._fit_clusters(cluster.kmeans, X, sample_weight).inertia
        return self

    def score(self, X: ArrayLike, y: None = None, sample_weight: ArrayLike | None = None) -> float:
        """Score the fitted centres on ``X``.

        Args:
            X: The samples, (samples, features).
            y: Ignored.
            sample_weight: A sample of weight w counts as w copies.

        Returns:
            The negative inertia.
        """
        return -self._assign_clusters(cluster.kmeans, X, sample_weight=sample_weight).inertia


class FuzzyCMeans(_Clusterer):
    """An estimator for `cluster.fcm`.

    ``fit`` sets ``cluster_centers_``, ``labels_``, ``membership_``, ``objective_`` and ``n_iter_``.

    Args:
        n_clusters: The number of clusters.
        m: The fuzzifier, above 1.
        init: ``"k-means++"``, or the initial centres.
        max_iter: The maximum number of centre updates.
        tol: The convergence tolerance, relative to the clusters' radius.
        random_state: A seed, a ``RandomState`` or None.

    Examples:
        >>> FuzzyCMeans(2).fit([[0], [0], [4], [4]]).predict_proba([[2]]).tolist()
        [[0.5, 0.5]]
    """

    def __init__(
        self,
        n_clusters: int = 2,
        *,
        m: float = 2,
        init: Any = "k-means++",
        max_iter: int = 300,
        tol: float = 1e-6,
        random_state: Any = 0,
    ) -> None:
        self.n_clusters, self.m, self.init = n_clusters, m, init
        self.max_iter, self.tol, self.random_state = max_iter, tol, random_state

    def fit(self, X: ArrayLike, y: None = None, sample_weight: ArrayLike | None = None) -> Self:
        """Cluster ``X``.

        Args:
            X: The samples, (samples, features).
            y: Ignored.
            sample_weight: A sample of weight w counts as w copies.

        Returns:
            The estimator.
        """
        fit = self._fit_clusters(cluster.fcm, X, sample_weight)
        self.membership_, self.objective_ = fit.membership, fit.objective
        return self

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Compute the memberships of ``X``.

        Args:
            X: The samples, (samples, features).

        Returns:
            An array (samples, clusters).
        """
        return self._assign_clusters(cluster.fcm, X, m=self.m).membership


class PFCM(FuzzyCMeans):
    """An estimator for `cluster.pfcm`.

    ``fit`` sets the attributes of `FuzzyCMeans`, ``typicality_`` and ``gamma_``.

    Args:
        n_clusters: The number of clusters.
        a: The weight of the memberships.
        b: The weight of the typicalities.
        m: The fuzzifier, above 1.
        eta: The exponent of the typicalities, above 1.
        gamma: The scale of each cluster. By default it is estimated by FCM.
        init: ``"k-means++"``, or the initial centres.
        max_iter: The maximum number of centre updates.
        tol: The convergence tolerance, relative to the clusters' radius.
        random_state: A seed, a ``RandomState`` or None.

    Examples:
        >>> model = PFCM(2).fit([[0], [1], [2], [10], [11], [12]])
        >>> model.typicality([[1], [100]]).max(axis=1).round(2).tolist()
        [1.0, 0.0]
    """

    def __init__(
        self,
        n_clusters: int = 2,
        *,
        a: float = 1,
        b: float = 2,
        m: float = 2,
        eta: float = 2,
        gamma: ArrayLike | None = None,
        init: Any = "k-means++",
        max_iter: int = 300,
        tol: float = 1e-6,
        random_state: Any = 0,
    ) -> None:
        super().__init__(n_clusters, m=m, init=init, max_iter=max_iter, tol=tol, random_state=random_state)
        self.a, self.b, self.eta, self.gamma = a, b, eta, gamma

    def fit(self, X: ArrayLike, y: None = None, sample_weight: ArrayLike | None = None) -> Self:
        """Cluster ``X``.

        Args:
            X: The samples, (samples, features).
            y: Ignored.
            sample_weight: A sample of weight w counts as w copies.

        Returns:
            The estimator.
        """
        fit = self._fit_clusters(cluster.pfcm, X, sample_weight)
        self.membership_, self.objective_ = fit.membership, fit.objective
        self.typicality_, self.gamma_ = fit.typicality, fit.gamma
        return self

    def typicality(self, X: ArrayLike) -> np.ndarray:
        """Compute the typicalities of ``X``.

        Args:
            X: The samples, (samples, features).

        Returns:
            An array (samples, clusters).
        """
        check_is_fitted(self)
        return self._assign_clusters(cluster.pfcm, X, b=self.b, eta=self.eta, gamma=self.gamma_).typicality


class _Classifier(ClassifierMixin, BaseEstimator):
    def _check_training_set(self, X: ArrayLike, y: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        samples, labels = validate_data(self, X, y)
        check_classification_targets(labels)
        self.classes_, classes = np.unique(labels, return_inverse=True)
        return samples, classes

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Classify ``X``.

        Args:
            X: The samples, (samples, features).

        Returns:
            Each sample's most probable class.
        """
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]


class PNNClassifier(_Classifier):
    """An estimator for `classify.pnn_proba`.

    ``fit`` sets ``classes_`` and ``sigma_``. Standardise the features first, or tune with ``per_feature``.

    Args:
        sigma: A number, one per feature, or ``"pso"`` to call `classify.tune_pnn`.
        priors: None for equal priors, ``"frequency"``, or one number per class.
        per_feature: Whether tuning finds a separate σ for each feature.
        random_state: A seed, a ``RandomState`` or None.

    Examples:
        >>> model = PNNClassifier("pso").fit([[0], [1], [5], [6]], ["benign"] * 2 + ["malignant"] * 2)
        >>> model.predict([[2], [4]]).tolist()
        ['benign', 'malignant']
    """

    def __init__(
        self,
        sigma: Any = 1.0,
        *,
        priors: ArrayLike | None = None,
        per_feature: bool = False,
        random_state: Any = 0,
    ) -> None:
        self.sigma, self.priors = sigma, priors
        self.per_feature, self.random_state = per_feature, random_state

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Store a copy of the samples, and tune σ if requested.

        Args:
            X: The samples, (samples, features).
            y: The class of each sample.
            groups: The patient of each sample. Tuning leaves out one group at a time.

        Returns:
            The estimator.
        """
        samples, self.labels_ = self._check_training_set(X, y)
        self.samples_, sigma = samples.copy(), self.sigma
        if isinstance(sigma, str):
            if sigma != "pso":
                raise InputError(f'sigma must be a number, one per feature, or "pso", not {sigma!r}')
            if len(samples) == 1:
                raise InputError("σ cannot be tuned on one sample")
            sigma = classify.tune_pnn(
                samples,
                self.labels_,
                groups=groups,
                priors=self.priors,
                per_feature=self.per_feature,
                seed=_to_seed(self.random_state),
            ).sigma
        # No queries: this rejects an invalid σ or priors now, not at the first prediction.
        classify.pnn_proba(samples, self.labels_, samples[:0], sigma, priors=self.priors)
        self.sigma_ = sigma
        return self

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Compute the posteriors of ``X``.

        Args:
            X: The samples, (samples, features).

        Returns:
            An array (samples, classes), in the order of ``classes_``.
        """
        queries = _check_queries(self, X)
        return classify.pnn_proba(self.samples_, self.labels_, queries, self.sigma_, priors=self.priors)


class FuzzyRuleClassifier(_Classifier):
    """A classifier that fits a decision tree and predicts with `fuzzy.rules_from_tree`.

    ``fit`` sets ``classes_`` and ``rules_``.

    Args:
        max_rules: The maximum number of leaves.
        max_depth: As in ``DecisionTreeClassifier``.
        min_samples_leaf: As in ``DecisionTreeClassifier``.
        min_weight_fraction_leaf: As in ``DecisionTreeClassifier``.
        softness: The width of a rule's sides, in standard deviations of the feature.
        class_weight: As in ``DecisionTreeClassifier``.
        random_state: A seed, a ``RandomState`` or None.

    Examples:
        >>> print(FuzzyRuleClassifier().fit([[0], [1], [5], [6]], ["fat", "fat", "dense", "dense"]).rules_)
        If x0 is below 3, then fat.
        If x0 is above 3, then dense.
    """

    def __init__(
        self,
        max_rules: int | None = 128,
        *,
        max_depth: int | None = None,
        min_samples_leaf: int = 1,
        min_weight_fraction_leaf: float = 0,
        softness: float = 0.1,
        class_weight: Any = None,
        random_state: Any = 0,
    ) -> None:
        self.max_rules, self.max_depth, self.min_samples_leaf = max_rules, max_depth, min_samples_leaf
        self.min_weight_fraction_leaf = min_weight_fraction_leaf
        self.softness, self.class_weight, self.random_state = softness, class_weight, random_state

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Fit the tree and extract its rules.

        Args:
            X: The samples, (samples, features).
            y: The class of each sample.

        Returns:
            The estimator.
        """
        from sklearn.tree import DecisionTreeClassifier

        samples, classes = self._check_training_set(X, y)
        settings = self.get_params()
        max_rules, softness = settings.pop("max_rules"), settings.pop("softness")
        tree = DecisionTreeClassifier(criterion="entropy", max_leaf_nodes=max_rules, **settings)
        origin, unit = _choose_scaling(samples)
        samples = (samples - origin) / unit
        tree.fit(samples, self.classes_[classes])
        names = getattr(self, "feature_names_in_", None)
        rules = fuzzy.rules_from_tree(tree, samples, features=names, softness=softness)
        conditions = rules.conditions.copy()
        conditions[..., :4] *= unit[:, None]
        conditions[..., :2] += origin[:, None]
        self.rules_ = replace(rules, conditions=conditions)
        return self

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Compute the strength of each class, normalised to sum to 1.

        Args:
            X: The samples, (samples, features).

        Returns:
            An array (samples, classes), in the order of ``classes_``.
        """
        queries = _check_queries(self, X)
        strengths = self.rules_.strengths(queries)
        return strengths / strengths.sum(axis=1, keepdims=True)
