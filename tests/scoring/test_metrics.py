import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy import stats
from sklearn import metrics as peer

from mammocad.scoring import Bootstrap, Confusion, auc, calibration_error, roc


@pytest.mark.parametrize(
    ("counts", "f1", "accuracy"),
    [
        ((13, 1, 36, 2), 0.8965, 0.9423),
        ((7, 0, 10, 1), 0.9333, 0.9444),
        ((12, 2, 23, 2), 0.8571, 0.8974),
        ((5, 1, 5, 0), 0.9090, 0.9090),
    ],
)
def test_confusion_matches_paper_rows(counts, f1, accuracy):
    metrics = Confusion(*counts).figures()
    assert (metrics["f1"], metrics["accuracy"]) == pytest.approx((f1, accuracy), abs=1e-4)


def test_confusion_matches_paper_totals():
    """It prints 0.9233 for accuracy, and 0.8465 for kappa from a formula with a plus for a minus."""
    assert Confusion(tp=37, fn=4, tn=74, fp=5).figures() == pytest.approx(
        {
            "accuracy": 0.925,
            "sensitivity": 0.9024,
            "specificity": 0.9367,
            "ppv": 37 / 42,
            "npv": 74 / 78,
            "f1": 0.8915,
            "kappa": 0.8343,
        },
        abs=1e-4,
    )


def test_metric_without_denominator_is_nan():
    metrics = Confusion.of([True, False], [False, False]).figures()
    assert np.isnan(metrics["ppv"])
    assert metrics["kappa"] == 0
    assert np.isnan(auc([True, True], [0.1, 0.2]))


@given(st.lists(st.tuples(st.booleans(), st.integers(0, 4), st.integers(1, 3)), min_size=2, max_size=12))
def test_weighted_metrics_match_scikit_learn(samples):
    ground_truth, scores, weights = map(np.array, zip(*samples, strict=True))
    assume(0 < ground_truth.sum() < len(ground_truth))
    expected = peer.roc_curve(ground_truth, scores, sample_weight=weights, drop_intermediate=False)[:2]
    np.testing.assert_allclose(roc(ground_truth, scores, weights), expected)
    both = [peer.roc_auc_score(ground_truth, scores, sample_weight=each) for each in (None, weights)]
    np.testing.assert_allclose(auc(ground_truth, scores, np.array([weights * 0 + 1, weights])), both)
    kappa = peer.cohen_kappa_score(ground_truth, scores > 1, sample_weight=weights)
    assert Confusion.of(ground_truth, scores > 1, weights).figures()["kappa"] == pytest.approx(kappa)


def test_calibration_error_weights_bins_by_size():
    ground_truth, stated = [1, 1, 1, 0, 0, 0], [1.0, 0.95, 0.92, 0.93, 0.0, 0.08]
    assert calibration_error(ground_truth, stated) == pytest.approx((abs(3.8 - 3) + 0.08) / 6)


def test_bootstrap_resamples_patients():
    detected = np.arange(100) < 70
    single = Bootstrap([str(n) for n in range(100)], 4000).share(detected, np.ones(100))
    assert (single.low, single.value, single.high) == pytest.approx((0.604, 0.7, 0.79), abs=0.011)
    # Four copies of each image are no more evidence.
    copied = Bootstrap([str(n) for n in range(100)] * 4, 4000).share(np.tile(detected, 4), np.ones(400))
    assert (copied.low, copied.high) == pytest.approx((single.low, single.high), abs=0.003)
    assert copied.counts == {"count": 280, "of": 400}


def patients(count, images_each=1):
    return Bootstrap([str(n) for n in range(count)] * images_each, 400)


@pytest.mark.parametrize("total", [1, 2, 15, 38])
def test_proportion_interval_covers_wilson_interval(total):
    for count in range(total + 1):
        proportion = patients(total).share(np.arange(total) < count, np.ones(total))
        wilson = stats.binomtest(count, total).proportion_ci(method="wilson")
        assert 0 <= proportion.low <= wilson.low + 1e-6
        assert 1 >= proportion.high >= wilson.high - 1e-6


def coverage(chances, estimates, ground_truth):
    return sum(p for p, each in zip(chances, estimates, strict=True) if each.low <= ground_truth <= each.high)


@pytest.mark.parametrize("images_each", [1, 3])
def test_intervals_reach_nominal_coverage(images_each):
    bootstrap, ones, counts = patients(15, images_each), np.ones(15 * images_each), np.arange(16)
    hits = [np.tile(np.arange(15) < count, images_each) for count in counts]
    proportions, rates = (
        [estimate(each, ones) for each in hits] for estimate in (bootstrap.share, bootstrap.rate)
    )
    for estimates in (proportions, rates):
        covered = [coverage(stats.binom.pmf(counts, 15, p), estimates, p) for p in np.arange(0.01, 1, 0.02)]
        assert min(covered) > 0.9  # counts are integers, so it fluctuates; resampling alone falls to 0.14
        assert np.mean(covered) > 0.95


def test_perfect_score_has_nonzero_interval():
    bootstrap, ground_truth = patients(10), np.arange(10) < 5
    metrics = bootstrap.confusion(np.arange(10), ground_truth, ground_truth)
    assert metrics["kappa"].low == pytest.approx(2 * 0.7225 - 1, abs=1e-3)  # Wilson's bound for 10 of 10
    assert metrics["f1"].low == pytest.approx(2 * 0.5655 / 1.5655, abs=1e-3)  # and for 5 of 5
    assert 0.6 < bootstrap.auc(np.arange(10), ground_truth, ground_truth * 1.0).low < 0.7
    assert bootstrap.rate(np.zeros(10), np.ones(10)).high == pytest.approx(1.96**2 / 10, abs=1e-3)
    one_lesion = bootstrap.mean(np.eye(10)[0] * 0.8, np.eye(10)[0])
    assert one_lesion.high - one_lesion.low > 0.8


def test_identical_methods_have_nonzero_difference_interval():
    for count in (8, 15):
        proportion = patients(15).share(np.arange(15) < count, np.ones(15))
        assert (proportion - proportion).low < -0.1 < 0.1 < (proportion - proportion).high


def test_paired_difference_is_narrower_than_intervals():
    bootstrap = patients(100)
    worse, better = (bootstrap.share(np.arange(100) < count, np.ones(100)) for count in (60, 68))
    assert worse.high > better.low
    assert (better - worse).value == pytest.approx(0.08)
    assert (better - worse).low > 0
