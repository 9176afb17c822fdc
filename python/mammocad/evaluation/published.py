"""Scores each published method under its own paper's protocol. Most of these protocols are optimistic.

python -m mammocad.evaluation.published MINI_MIAS CBIS_DDSM_MASSES [METHOD...]
"""

import argparse
from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mammocad import datasets, methods
from mammocad.datasets import Case
from mammocad.evaluation._matching import CaseResult, Matcher
from mammocad.evaluation._reading import CaseReader
from mammocad.methods import _tophat, texture_fuzzy
from mammocad.methods._steps import learning
from mammocad.methods._trainable import CaseFeatures, Trainer
from mammocad.scoring import Confusion, HitRule, auc

__all__ = ["main"]

CaseResults = Sequence[CaseResult]

REGIONS, REGION_SIDE, TRAINING_FRACTION, SEED = 10, 256, 0.8, 0
WAVELET_KMEANS_SPECIFICITY, TEXTURE_FUZZY_SPECIFICITY = 74 / 79, 0.907


def score_tophat_pixels(name: str, cases: Sequence[Case]) -> Iterator[str]:
    """Ten regions around clusters; the MLP against the clustering's labels, on pixels split at random.

    As in the paper, every pixel takes part, with the image's original intensity.
    """
    trainer = _get_trainer(name)
    method, options = trainer.method, trainer.options
    assert isinstance(method, _tophat.Tophat)
    marked, normal = [], []
    for pixels in _crop_clusters(cases):
        mask = method.segment_pixels(
            _tophat.compute_tophats(pixels, options), np.ones(pixels.shape, bool), options
        )[1]
        windows = np.stack(_tophat.compute_window_features(pixels, options), axis=-1)
        marked.append(windows[mask])
        normal.append(windows[~mask])
    counts = [len(each) for each in marked]
    yield f"{sum(counts):,} of {sum(map(len, marked + normal)):,} pixels marked; by region {counts}"
    samples, labels = _tophat.balance_samples(np.concatenate(marked), np.concatenate(normal), options, SEED)
    train = _split_randomly(len(labels))
    arrays = _tophat.train_mlp(samples[train], labels[train], options, SEED)
    scores = learning.predict_probability("mlp", arrays, samples[~train])
    yield _format_metrics("test pixels", labels[~train], scores >= 0.5, scores)


def score_region_pnn(mias: Sequence[Case], masses: Sequence[Case]) -> Iterator[str]:
    """Malignant against benign at the paper's σ. It states no split, so the training images are scored."""
    runs = (
        ("calcifications", mias, "growing", 0.5),
        ("calcifications", mias, "wavelet", 0.3),
        ("mass", masses, "growing", 0.5),
    )
    for kind, cases, segmentation, sigma in runs:
        results = _fit_resubstitution(
            _get_trainer("region-pnn", segmentation=segmentation, sigma=sigma), cases
        )(None)
        labels, probabilities = np.transpose(
            [
                (result.case.lesions[index].malignant, probability)
                for result in results
                for index, probability in result.malignancies.items()
                if probability is not None and result.case.lesions[index].kind == kind
            ]
        )
        yield _format_metrics(
            f"malignancy of {kind}, {segmentation}", labels, probabilities >= 0.5, probabilities
        )


def score_wavelet_kmeans(cases: Sequence[Case]) -> Iterator[str]:
    """Images with a mass against healthy ones, without a split, at the paper's specificity.

    A true positive has the mass's position right.
    """
    cases = [case for case in cases if case.normal or any(lesion.kind == "mass" for lesion in case.lesions)]
    for segmentation in ("kmeans", "growing", "quantisation"):
        predict = _fit_resubstitution(_get_trainer("wavelet-kmeans", segmentation=segmentation), cases)
        results = predict(_find_threshold(WAVELET_KMEANS_SPECIFICITY, predict(None)))
        predicted = [o.is_marked if o.case.normal else np.isfinite(o.overlaps).any() for o in results]
        overlap = np.nanmean(np.concatenate([each.overlaps for each in results]))
        yield f"{_format_image_metrics(segmentation, results, predicted)}, mean Dice {overlap:.2f}"
        reached = sum(np.isfinite(each.overlaps).any() for each in predict(0))
        yield f"{segmentation}: {reached} images have a region on their mass, whatever its score"


def score_texture_tiles(cases: Sequence[Case]) -> Iterator[str]:
    """The paper's 18,000 tiles, split at random; each tissue against the rest."""
    trainer = _get_trainer("texture-fuzzy")
    examples = [measured.make_example(case) for case, measured in _extract_features(trainer, cases)]
    tiles, labels = texture_fuzzy.sample_training_tiles(
        learning.select_usable(trainer.method, examples), trainer.options, SEED
    )
    train = _split_randomly(len(labels))
    rules = texture_fuzzy.rules(texture_fuzzy.learn_rules(tiles[train], labels[train], trainer.options, SEED))
    strengths = rules.strengths(tiles[~train])
    for index, tissue in enumerate(rules.outputs):
        is_tissue = labels[~train] == texture_fuzzy.TISSUES.index(tissue)
        yield _format_metrics(
            f"{tissue} tiles", is_tissue, strengths.argmax(axis=1) == index, strengths[:, index]
        )


def score_texture_images(cases: Sequence[Case]) -> Iterator[str]:
    """Abnormal images against normal ones, without a split, at the paper's specificity."""
    results = _fit_resubstitution(_get_trainer("texture-fuzzy"), cases)(None)
    yield _format_abnormal_images(results, _find_threshold(TEXTURE_FUZZY_SPECIFICITY, results))


def score_wavelet_pnn(cases: Sequence[Case]) -> Iterator[str]:
    """The paper's "training performance": the PNN, with a narrow kernel, on its own training images."""
    yield _format_abnormal_images(
        _fit_resubstitution(_get_trainer("wavelet-pnn", sigma=0.1), cases)(None), 0.5
    )


def _get_trainer(name: str, **options: Any) -> Trainer:
    method = methods.get(name)
    assert isinstance(method, methods.TrainableMethod)
    return Trainer(method, method.options_type(**options))


def _extract_features(trainer: Trainer, cases: Sequence[Case]) -> list[tuple[Case, CaseFeatures]]:
    return list(CaseReader(False, None, None, None).map_images(trainer.extract_case, cases, fit_count=0))


def _fit_resubstitution(trainer: Trainer, cases: Sequence[Case]) -> Callable[[float | None], CaseResults]:
    """Train on ``cases``; return a function from a threshold to the results on those same cases."""
    measured = _extract_features(trainer, cases)
    model = trainer.fit(measured, "the scored images", SEED)
    detector = methods.Detector(trainer.method, model, trainer.options)
    return lambda threshold: [
        Matcher(HitRule(), threshold).predict_from_features(detector, p) for p in measured
    ]


def _crop_clusters(cases: Sequence[Case]) -> Iterator[np.ndarray]:
    """The regions around the first cluster of each of the first images that have one."""
    firsts = [
        (case, next((each for each in case.lesions if each.kind == _tophat.KIND), None)) for case in cases
    ]
    for case, lesion in [(case, lesion) for case, lesion in firsts if lesion][:REGIONS]:
        image = case.read()
        corner = np.rint([lesion.row, lesion.col]).astype(int) - REGION_SIDE // 2
        top, left = corner.clip(0, np.subtract(image.shape, REGION_SIDE))
        yield image.pixels[top : top + REGION_SIDE, left : left + REGION_SIDE]


def _split_randomly(count: int) -> np.ndarray:
    return np.random.default_rng(SEED).permutation(count) < TRAINING_FRACTION * count


def _find_threshold(specificity: float, results: CaseResults) -> float:
    return float(np.quantile([a.report.score for a in results if a.case.normal], specificity))


def _format_abnormal_images(results: CaseResults, threshold: float) -> str:
    predicted = [result.report.score >= threshold for result in results]
    return _format_image_metrics("abnormal images", results, predicted)


def _format_image_metrics(title: str, results: CaseResults, predicted: ArrayLike) -> str:
    scores = [result.report.score for result in results]
    return _format_metrics(title, [not result.case.normal for result in results], predicted, scores)


def _format_metrics(title: str, labels: ArrayLike, predicted: ArrayLike, scores: ArrayLike) -> str:
    counts = Confusion.of(labels, predicted)
    metrics = ", ".join(f"{name} {value:.3f}" for name, value in counts.figures().items())
    cells = f"TP {counts.tp:.0f}, FN {counts.fn:.0f}, TN {counts.tn:.0f}, FP {counts.fp:.0f}"
    return f"{title}: {cells}; {metrics}, AUC {auc(labels, scores):.3f}"


def main() -> None:
    """Print the metrics of the methods named on the command line."""
    parser = argparse.ArgumentParser(description="Score the published methods under their papers' protocols.")
    parser.add_argument("mini_mias", type=Path)
    parser.add_argument("cbis_ddsm", type=Path, help="its masses, for region-pnn")
    parser.add_argument("methods", nargs="*", default=[], help="default: all")
    arguments = parser.parse_args()
    cases, masses = datasets.load(arguments.mini_mias), datasets.load(arguments.cbis_ddsm)
    protocols = {
        "tophat-pfcm": score_tophat_pixels("tophat-pfcm", cases),
        "tophat-kmeans": score_tophat_pixels("tophat-kmeans", cases),
        "region-pnn": score_region_pnn(cases, masses),
        "wavelet-kmeans": score_wavelet_kmeans(cases),
        "texture-fuzzy": chain(score_texture_images(cases), score_texture_tiles(cases)),
        "wavelet-pnn": score_wavelet_pnn(cases),
    }
    if unknown := set(arguments.methods) - set(protocols):
        parser.error(f"no protocol for {', '.join(unknown)}; choose from {', '.join(protocols)}")
    for name in arguments.methods or protocols:
        for line in protocols[name]:
            print(f"{name}: {line}", flush=True)


if __name__ == "__main__":
    main()
