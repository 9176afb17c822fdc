"""Shuffled labels give chance performance, and a fold's labels never affect its own predictions.

The AUC of so few images shows only a gross leak. The second check is exact, and shows any.
"""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

import mammocad
from mammocad import methods, phantom
from mammocad.datasets import Case, Lesion
from mammocad.methods._trainable import Trainer
from mammocad.model import Training
from mammocad.scoring import Split
from mammocad.training.published import METHODS

IMAGE_COUNT = 32
SPLIT = Split({f"own:{index}": str(1 + 2 * index // IMAGE_COUNT) for index in range(IMAGE_COUNT)})


def make_caching_method(name):
    method = type(methods.get(name))()
    method.extract, method.extract_lesion = cache(method.extract), cache(method.extract_lesion)
    return method


def shuffle_labels(cases, seed):
    """Permute the labels within each fold."""
    random = np.random.default_rng(seed)
    return [
        replace(case, lesions=fold[donor].lesions)
        for _, _, fold in SPLIT.rounds(cases)
        for case, donor in zip(fold, random.permutation(len(fold)), strict=True)
    ]


def invert_fold_1(cases):
    """Swap the normal and abnormal labels in fold 1."""
    fold = cases[: IMAGE_COUNT // 2]
    donors = [case.lesions for case in fold if case.lesions]
    return [replace(case, lesions=() if case.lesions else donors.pop()) for case in fold] + cases[len(fold) :]


def evaluate(method, cases):
    options = {"epochs": 200} if method.name.startswith("tophat") else None
    return mammocad.evaluate(method, cases, split=SPLIT, options=options, resamples=1)


def list_predictions(result, fold):
    [case_results] = result.case_results.values()
    return [
        (each.report.thresholds, each.report.score, [(m.row, m.col, m.score) for m in each.report.findings])
        for each in case_results
        if result.folds[each.case.name] == fold
    ]


@pytest.fixture(scope="module")
def cases():
    def case(seed):
        synthetic = phantom.simulate(seed, shape=(400, 300), clusters=seed % 2, masses=seed % 2, view="CC")
        # Wide, so that on another image they still hold candidates for a method to memorise.
        lesions = [Lesion.circle(each.kind, each.row, each.col, 90) for each in synthetic.lesions]
        return Case(str(seed), f"own:{seed}", lesions, reader=lambda: synthetic.image)

    return [case(seed) for seed in range(IMAGE_COUNT)]


@pytest.mark.parametrize("name", METHODS)
def test_shuffled_labels_give_chance_auc_without_leakage(cases, name):
    method = make_caching_method(name)
    permuted = [shuffle_labels(cases, seed) for seed in range(3)]
    results = [evaluate(method, each) for each in (invert_fold_1(permuted[0]), *permuted)]
    # One shuffle's AUC has a standard deviation of about 0.1.
    assert np.mean([each.figures[name]["any/image/auc"].value for each in results]) == pytest.approx(
        0.5, abs=0.15
    )

    # The first two differ only in the labels of fold 1, which must change the predictions for fold 2.
    assert list_predictions(results[0], "1") == list_predictions(results[1], "1")
    assert list_predictions(results[0], "2") != list_predictions(results[1], "2")


def test_leakage_check_detects_one_leaked_image(cases, monkeypatch):
    method, fit = make_caching_method("wavelet-pnn"), Trainer.fit

    def marks(permuted):
        def leaky(self, measured, data, seed):
            extra = permuted[0], self.extract_case(permuted[0], permuted[0].read())
            return replace(fit(self, [*measured, extra], data, seed), training=Training())

        monkeypatch.setattr(Trainer, "fit", leaky)
        return list_predictions(evaluate(method, permuted), "1")

    assert marks(cases) != marks(invert_fold_1(cases))
