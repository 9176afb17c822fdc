"""The metrics and curves of one method, computed from its case results."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from mammocad.datasets import Case, LesionKind
from mammocad.datasets._cases import MARKED_AS
from mammocad.evaluation._matching import CaseResult
from mammocad.evaluation._studies import StudyMetrics
from mammocad.findings import KINDS
from mammocad.scoring import Bootstrap, Estimate, Froc, MatchCounts, _metrics

_QUOTED_RATES = (0.25, 0.5, 1, 2, 4)  # false positives per image
_RATES = np.outer(2.0 ** np.arange(-4, 4), 2 ** (np.arange(16) / 16)).ravel()[:-15]  # 1/16 to 8
_NOT_ANALYSED = MatchCounts(np.empty(0), None, normal=False)

Curve = dict[str, np.ndarray]
"""Points ``x`` and ``y``; for FROC also a 95% band, ``low`` and ``high``; for calibration, ``count``."""

_Sample = tuple[int, bool, float, bool]
"""One binary sample: the index of its image, the label, the score and the prediction."""


def list_unknown_sides(cases: Sequence[Case]) -> list[str]:
    """Return the images of unknown side whose patient has several. mini-MIAS has one per breast."""
    images = Counter(case.patient for case in cases if case.source != "mini-mias")
    return [case.name for case in cases if case.side is None and images[case.patient] > 1]


class Metrics(Mapping[str, Estimate]):
    """Estimates by names such as ``mass/sensitivity_at_1`` and ``any/image/auc``.

    A metric that these images cannot give, such as an AUC with no negatives, is absent.

    Attributes:
        curves: By names such as ``mass/froc``, ``mass/breast/roc`` and ``mass/malignancy/calibration``.
        densities: The density categories of the images.
        on_normals: For each kind, whether false positives were counted on normal images.
    """

    def __init__(self, results: Sequence[CaseResult], bootstrap: Bootstrap) -> None:
        self.curves: dict[str, Curve] = {}
        self.on_normals: dict[str, bool] = {}
        self._estimates: dict[str, Estimate] = {}
        self._results, self._bootstrap = results, bootstrap

        cases = [result.case for result in results]
        self.densities = sorted({case.density for case in cases if case.density})
        self._all_images = np.ones(len(cases), bool)
        self._has_unknown_sides = bool(list_unknown_sides(cases))
        present: set[str] = {lesion.kind for case in cases for lesion in case.ground_truth}
        if any(case.normal for case in cases):
            present.update(KINDS)  # false positives can be counted without a single lesion
        for kind in MARKED_AS:
            if kind in present and any(kind in result.match_counts for result in results):
                self._add_localisation(kind)
                self._add_overlap(kind)
                if kind in KINDS:
                    self._add_image_classification(kind)
                    self._add_malignancy(kind)
        self._add_abnormal_classification()
        self._add_unmarked_normals()
        self._add_cancer_ranking()
        for name, estimate in StudyMetrics(results, bootstrap):
            self._add_estimate(name, estimate)
        self._add_timing()

    def __getitem__(self, name: str) -> Estimate:
        return self._estimates[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._estimates)

    def __len__(self) -> int:
        return len(self._estimates)

    def subtract(self, other: "Metrics") -> dict[str, Estimate]:
        """Return the paired differences of the metrics that both methods have on the same images."""
        return {
            name: self[name] - other[name]
            for name in other
            if name in self and self._list_analysed(name) == other._list_analysed(name)
        }

    def _list_analysed(self, metric: str) -> list[bool]:
        kind = metric.partition("/")[0]
        return [
            kind in each.match_counts if kind in MARKED_AS else bool(each.match_counts)
            for each in self._results
        ]

    def _add_estimate(self, name: str, estimate: Estimate) -> None:
        if np.isfinite(estimate.value):
            self._estimates[name] = estimate

    def _group_by_density(self, prefix: str) -> Iterator[tuple[str, np.ndarray]]:
        """Yield a metric prefix and an image mask: for all images, then for each density category."""
        yield prefix, self._all_images
        for density in self.densities:
            members = np.array([each.case.density == density for each in self._results])
            yield f"{prefix}/density/{density}", members

    def _add_auc_by_density(self, prefix: str, suffix: str, rows: Sequence[_Sample]) -> None:
        for name, members in list(self._group_by_density(prefix))[1:]:
            selected = [row for row in rows if members[row[0]]]
            if len({row[1] for row in selected}) == 2:
                images, labels, scores, _ = map(np.array, zip(*selected, strict=True))
                self._add_estimate(f"{name}/{suffix}/auc", self._bootstrap.auc(images, labels, scores))

    def _add_unmarked_normals(self) -> None:
        """Add the fraction of normal images with no mark of any kind at the operating point."""
        results = self._results
        normal = np.array([each.case.normal and bool(each.report.thresholds) for each in results])
        birads_1 = normal & [each.case.birads == 1 for each in results]
        unmarked = np.array([not each.is_marked for each in results])
        for prefix, members in self._group_by_density("any"):
            for name, selected in (("normal", normal & members), ("birads_1", birads_1 & members)):
                self._add_estimate(
                    f"{prefix}/{name}_unmarked", self._bootstrap.share(unmarked & selected, selected)
                )

    def _add_cancer_ranking(self) -> None:
        """Add the AUC of breasts with a malignant lesion against the rest, by the mean ``Report.score``."""
        if self._has_unknown_sides:
            return
        breasts: dict[tuple[str, str], list[int]] = defaultdict(list)
        for index, each in enumerate(self._results):
            breasts[each.case.patient, each.case.side or each.case.name].append(index)
        rows = []
        for indices in breasts.values():
            results = [self._results[index] for index in indices]
            pathologies = {lesion.malignant for each in results for lesion in each.case.ground_truth}
            scores = [each.report.score for each in results if each.report.thresholds]
            if scores and (True in pathologies or None not in pathologies):
                marked = any(each.is_marked for each in results)
                rows.append((indices[0], True in pathologies, float(np.mean(scores)), marked))
        self._add_classification("cancer/breast", rows)
        self._add_auc_by_density("cancer", "breast", rows)

    def _add_localisation(self, kind: LesionKind) -> None:
        """FROC and the operating point: over all images, then for each class of density."""
        results, bootstrap = self._results, self._bootstrap
        match_counts = [result.match_counts.get(kind, _NOT_ANALYSED) for result in results]
        froc = Froc(match_counts)
        self.on_normals[kind] = froc.on_normals
        thresholds = [result.report.thresholds.get(MARKED_AS[kind], np.inf) for result in results]
        lesions = np.array([len(counts.lesion_scores) for counts in match_counts])
        detected, false = np.array(
            [counts.count(at) for counts, at in zip(match_counts, thresholds, strict=True)]
        ).T

        for name, members in self._group_by_density(kind) if kind in KINDS else [(kind, self._all_images)]:
            images, total = froc.counted * members, lesions * members
            self._add_estimate(f"{name}/sensitivity", bootstrap.share(detected * members, total))
            self._add_estimate(f"{name}/false_marks_per_image", bootstrap.rate(false * images, images))
            if not images.any() or not total.any():
                continue
            rates = _RATES if name == kind else np.array(_QUOTED_RATES)
            samples = np.array(
                [froc.sensitivities(rates, weights * members) for weights in bootstrap.weights]
            )
            at = {rate: bootstrap.share_of(each, total) for rate, each in zip(rates, samples.T, strict=True)}
            for rate in _QUOTED_RATES:
                self._add_estimate(f"{name}/sensitivity_at_{rate:g}", at[rate])
            if name == kind:
                value, low, high = np.array([(each.value, each.low, each.high) for each in at.values()]).T
                self.curves[f"{kind}/froc"] = {"x": _RATES, "y": value, "low": low, "high": high}

    def _add_overlap(self, kind: LesionKind) -> None:
        """The mean Dice of the detected lesions."""
        dices = np.zeros((2, len(self._results)))
        for index, result in enumerate(self._results):
            for lesion, dice in zip(result.case.lesions, result.overlaps, strict=True):
                if lesion.kind == kind and np.isfinite(dice):
                    dices[:, index] += dice, 1
        self._add_estimate(f"{kind}/dice", self._bootstrap.mean(*dices))

    def _add_image_classification(self, kind: LesionKind) -> None:
        """Images with this kind against normal ones or, if there are none, against all the others."""
        rows = []
        for index, result in enumerate(self._results):
            positive = any(lesion.kind == kind for lesion in result.case.ground_truth)
            if kind in result.match_counts and (positive or result.case.normal or not self.on_normals[kind]):
                best = next((mark for mark in result.report.findings if mark.kind == kind), None)
                rows.append(
                    (
                        index,
                        positive,
                        best.score if best else -np.inf,
                        bool(best and result.is_retained(best)),
                    )
                )
        self._add_by_image_and_breast(kind, rows)

    def _add_abnormal_classification(self) -> None:
        rows = [
            (index, not each.case.normal, each.report.score, each.is_marked)
            for index, each in enumerate(self._results)
            if each.report.thresholds
        ]
        self._add_by_image_and_breast("any", rows)

    def _add_by_image_and_breast(self, name: str, rows: Sequence[_Sample]) -> None:
        """A breast is positive, scored and marked as the highest of its images."""
        breasts: dict[tuple[str, str], _Sample] = {}
        for row in rows:
            case = self._results[row[0]].case
            key = case.patient, case.side or case.name
            other = breasts.get(key, row)
            breasts[key] = row[0], row[1] or other[1], max(row[2], other[2]), row[3] or other[3]
        self._add_classification(f"{name}/image", rows)
        if not self._has_unknown_sides:
            self._add_classification(f"{name}/breast", list(breasts.values()))

    def _add_malignancy(self, kind: LesionKind) -> None:
        rows = [
            (index, bool(result.case.lesions[at].malignant), probability, probability >= 0.5)
            for index, result in enumerate(self._results)
            for at, probability in result.malignancies.items()
            if probability is not None and result.case.lesions[at].kind == kind
        ]
        name = f"{kind}/malignancy"
        if not self._add_classification(name, rows):
            return
        self._add_auc_by_density(kind, "malignancy", rows)
        images, labels, probabilities, _ = map(np.array, zip(*rows, strict=True))
        bootstrap, size = self._bootstrap, len(self._results)
        classified = np.bincount(images, minlength=size)
        error = _metrics.calibration_error(labels, probabilities, bootstrap.weights[:, images])
        self._add_estimate(f"{name}/calibration_error", bootstrap.percentile(error, classified))
        self._add_estimate(
            f"{name}/brier",
            bootstrap.mean(np.bincount(images, (probabilities - labels) ** 2, size), classified),
        )
        counts, expected, observed = _metrics.calibration(labels, probabilities)
        used = counts > 0
        stated, true = expected[used] / counts[used], observed[used] / counts[used]
        self.curves[f"{name}/calibration"] = {"x": stated, "y": true, "count": counts[used]}

    def _add_classification(self, name: str, rows: Sequence[_Sample]) -> bool:
        """ROC and the confusion matrix, if both classes occur."""
        if len({row[1] for row in rows}) < 2:
            return False
        images, labels, scores, predicted = map(np.array, zip(*rows, strict=True))
        self._add_estimate(f"{name}/auc", self._bootstrap.auc(images, labels, scores))
        self.curves[f"{name}/roc"] = dict(zip("xy", _metrics.roc(labels, scores), strict=True))
        for metric, estimate in self._bootstrap.confusion(images, labels, predicted).items():
            self._add_estimate(f"{name}/{metric}", estimate)
        return True

    def _add_timing(self) -> None:
        """Add the median time, which is insensitive to warm-up."""
        seconds = np.array([result.seconds for result in self._results], float)
        order = np.argsort(seconds)[: np.isfinite(seconds).sum()]
        if order.size:
            passed = self._bootstrap.weights[:, order].cumsum(axis=1)
            medians = seconds[order][(passed >= passed[:, -1:] / 2).argmax(axis=1)]
            self._add_estimate("seconds_per_image", self._bootstrap.percentile(medians, np.isfinite(seconds)))
