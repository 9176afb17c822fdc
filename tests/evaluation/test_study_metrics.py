from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import spearmanr
from sklearn.metrics import cohen_kappa_score

import mammocad
from mammocad import phantom
from mammocad.datasets import Case, Lesion
from mammocad.evaluation._studies import _compute_quadratic_kappa, _compute_rank_correlation


def test_agreement_statistics_match_their_peers():
    rng = np.random.default_rng(0)
    expected = rng.integers(4, size=80)
    actual = (expected + rng.integers(-1, 3, size=80)).clip(0, 3)
    kappa = cohen_kappa_score(expected, actual, weights="quadratic")
    assert _compute_quadratic_kappa(expected, actual) == pytest.approx(kappa)
    assert _compute_rank_correlation(expected, actual) == pytest.approx(spearmanr(expected, actual)[0])


def test_evaluate_scores_breasts_studies_pairs_and_density():
    cases, findings = [], {}
    for patient, (density, category, malignant) in enumerate([(0.0, "b", True), (1.0, "d", False)]):
        for view in phantom.simulate_study(
            patient, shape=(240, 180), spacing_mm=1, clusters=0, density=density
        ):
            image = replace(view.image, name=f"{patient} {view.image.name}")
            findings[image.name] = [replace(each, score=0.9 if malignant else 0.6) for each in view.lesions]
            lesions = [Lesion.circle("mass", each.row, each.col, 9, malignant) for each in view.lesions]
            cases.append(
                Case(image.name, str(patient), lesions, density=category, reader=lambda image=image: image)
            )
    (metrics,) = mammocad.evaluate(lambda image: findings[image.name], cases, resamples=20).figures.values()
    assert (metrics["study/breast/auc"].value, metrics["study/breast/auc"].counts["negatives"]) == (1, 3)
    assert (metrics["study/study/auc"].value, metrics["study/study/auc"].counts["negatives"]) == (1, 1)
    assert metrics["study/mass/paired"].counts == {"count": 2, "of": 2}
    assert metrics["study/mass/sensitivity_at_0.25"].counts == {"count": 4, "of": 4}
    assert metrics["density/rank_correlation"].value > 0.8
    assert (metrics["density/kappa"].counts["of"], metrics["density/view_gap"].counts["of"]) == (4, 4)
