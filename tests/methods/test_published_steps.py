"""The steps and options that are particular to one paper."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

import mammocad
from mammocad import InputError, Mammogram, Model, datasets, phantom
from mammocad.datasets import Case, Lesion
from mammocad.methods import Example, _region_pnn, _tophat, _wavelet_pnn, texture_fuzzy, wavelet_kmeans
from mammocad.methods._steps.grid import Grid
from mammocad.methods._steps.view import NormalisedImage
from mammocad.reference import cluster
from mammocad.training.published import METHODS

SIDE = 200


@cache
def cases():
    """40 mm regions of simulated breasts: for each patient a mass, a cluster and normal tissue."""
    synthetic = []
    for seed in range(5):
        abnormal, normal = (
            phantom.simulate(seed, shape=(700, 500), density=0.1, clusters=n, masses=n) for n in (1, 0)
        )
        for name, full, lesion in zip(
            "abc", (abnormal, abnormal, normal), abnormal.lesions * 2, strict=False
        ):
            top, left = (max(int(at) - SIDE // 2, 0) for at in (lesion.row, lesion.col))
            image = Mammogram(full.image.pixels[top : top + SIDE, left : left + SIDE], 0.2)
            ground_truth = Lesion.circle(
                lesion.kind, lesion.row - top, lesion.col - left, lesion.radius_mm / 0.2, seed % 2 == 1
            )
            synthetic.append(
                Case(
                    f"{seed}{name}",
                    f"own:{seed}",
                    [ground_truth] if full is abnormal else [],
                    reader=lambda image=image: image,
                )
            )
    return synthetic


def make_two_discs():
    rows, cols = np.indices((60, 60))
    return (40 * (np.hypot(rows - 15, cols - 15) < 6) + 100 * (np.hypot(rows - 40, cols - 40) < 9)).astype(
        np.float32
    )


@pytest.mark.parametrize(
    ("method", "options", "case"),
    [
        ("tophat-pfcm", {"alpha": 0.04, "epochs": 200, "windows_mm": (0.6, 1.8)}, -2),
        ("tophat-kmeans", {"k": 3, "epochs": 200, "disks_mm": (1.0,)}, -2),
        ("region-pnn", {"per_feature": True, "swarm": "constriction"}, -3),
        ("region-pnn", {"sigma": 0.5, "features": ("area", "mean")}, -3),
        ("region-pnn", {"segmentation": "wavelet"}, -3),
    ],
)
def test_model_with_custom_options_detects_new_lesion(method, options, case, tmp_path):
    mammocad.train(method, cases()[:-3], options=options).save(tmp_path / "model.npz")
    case = cases()[case]
    (lesion,) = case.lesions
    findings = mammocad.detect(case.read(), method, tmp_path / "model.npz", threshold=0).findings
    best = next(detected for detected in findings if detected.kind == lesion.kind)
    assert np.hypot(best.row - lesion.row, best.col - lesion.col) < 25


@pytest.mark.parametrize("method", METHODS)
def test_train_rejects_data_without_lesions(method):
    with pytest.raises(InputError, match=method):
        mammocad.train(method, [case for case in cases() if case.normal])


def test_segment_matches_clustering_of_all_pixels():
    random = np.random.default_rng(0)
    tophats = list(
        np.floor(random.exponential(2, (3, 40, 40)) + 12 * (random.random((40, 40)) < 0.01)).astype(
            np.float32
        )
    )
    breast = np.indices((40, 40))[1] < 30
    classes, marked = _tophat.TophatPfcm().segment_pixels(tophats, breast, _tophat.PfcmOptions())
    fit = cluster.pfcm(np.stack(tophats, axis=-1)[breast], 2)
    expected = (fit.typicality.max(axis=1) < 0.03) & (fit.labels == fit.centers.sum(axis=1).argmax())
    assert expected.any()
    np.testing.assert_array_equal(marked[breast], expected)
    assert set(np.unique(classes)) <= {1, 2, 3, 4}
    assert not marked[~breast].any()


def test_segment_marks_bright_outliers():
    random = np.random.default_rng(0)
    points = random.random((40, 40)) < 0.01
    tophats = list((random.random((3, 40, 40)) + 60 * points).astype(np.float32))
    marked = _tophat.TophatPfcm().segment_pixels(tophats, np.ones_like(points), _tophat.PfcmOptions())[1]
    np.testing.assert_array_equal(marked, points)


def test_region_stops_at_half_seed_height():
    tophat = (100 - 4 * np.hypot(*(np.indices((61, 61)) - 30))).clip(0).astype(np.float32)
    scale = _region_pnn.SCALES["mass"]
    labels, count = _region_pnn.segment_regions(tophat, tophat > 0, scale, _region_pnn.RegionPnnOptions())
    peaks = _region_pnn.select_peaks(labels, count, tophat, 1, 99)
    assert count > 1
    assert peaks.max() == 1
    assert tophat[peaks == 1].min() == pytest.approx(50, abs=1.5)
    values = dict(
        zip(_region_pnn.FEATURES, _region_pnn.measure_features(peaks, tophat, scale)[0][0], strict=True)
    )
    assert values["area"] == pytest.approx(np.pi * (12.5 * 0.8) ** 2, rel=0.05)
    assert values["compactness"] == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("malignant", [None, False])
def test_malignancy_requires_both_pathologies(malignant):
    uniform = [
        replace(c, lesions=[replace(each, malignant=malignant) for each in c.lesions]) for c in cases()
    ]
    model, case = mammocad.train("region-pnn", uniform), cases()[0]
    findings = mammocad.detect(case.read(), "region-pnn", model, threshold=0).findings
    assert {detected.malignancy for detected in findings} == {None}
    assert mammocad.malignancy(case.read(), case.lesions[0].box, "region-pnn", model) is None


def test_priors_scale_malignancy_odds():
    case = cases()[0]

    def odds(priors):
        findings = mammocad.detect(
            case.read(), "region-pnn", threshold=0, options={"priors": priors}
        ).findings
        probability = max((f for f in findings if f.kind == "mass"), key=lambda f: f.radius_mm).malignancy
        return probability / (1 - probability)

    assert odds((1, 1, 3)) == pytest.approx(3 * odds((1, 1, 1)), rel=1e-3)


@pytest.mark.parametrize("segmentation", ["kmeans", "growing", "quantisation"])
def test_highest_class_is_brightest_disc(segmentation):
    intensity, options = make_two_discs(), wavelet_kmeans.WaveletKmeansOptions(segmentation=segmentation)
    classes = wavelet_kmeans.segment(intensity, np.ones(intensity.shape, bool), options)
    np.testing.assert_array_equal(classes == classes.max(), intensity == 100)


def test_surface_is_centred_on_finding():
    image = cases()[0].read()
    finding = mammocad.detect(image, "wavelet-kmeans", threshold=0).findings[0]
    (axes,) = wavelet_kmeans.surface(image, finding).axes
    assert axes.get_xlim()[0] < -finding.radius_mm < finding.radius_mm < axes.get_xlim()[1]
    assert axes.get_zlim()[0] < image.pixels[round(finding.row), round(finding.col)] < axes.get_zlim()[1]


@pytest.mark.parametrize(
    ("segmentation", "minimum"),
    # The largest coefficient is 398: 2 ** 8, 2 ** ln 398 = 63.4, the middle, and the top quarter.
    [("log2", 256), ("ln", 64), ("mean", 200), ("kmeans", 300)],
)
def test_threshold_band_matches_ramp_values(segmentation, minimum):
    coarse = 2 * np.arange(200, dtype=np.float32)[None]
    options = _wavelet_pnn.WaveletPnnOptions(segmentation=segmentation)
    passed = _wavelet_pnn.threshold_band(coarse, np.ones(coarse.shape, bool), options)
    assert coarse[passed].min() == pytest.approx(minimum, abs=2)


def test_shipped_rules_format_as_sentences():
    sentences = texture_fuzzy.rules(Model.shipped("texture-fuzzy")).sentences()
    assert len(sentences) > 100
    assert all(any(tissue in sentence for sentence in sentences) for tissue in texture_fuzzy.TISSUES)


def test_select_chooses_from_all_features():
    options = {"features": ("all",), "select": 5, "muscle": "anatomy", "rules": 20}
    model, case = mammocad.train("texture-fuzzy", cases(), options=options), cases()[0]
    rules = texture_fuzzy.rules(model)
    assert (len(texture_fuzzy.ALL_FEATURES), len(rules.features), len(rules.sentences())) == (20, 5, 20)
    assert set(rules.features) - set(texture_fuzzy.PAPER_FEATURES)
    best = mammocad.detect(case.read(), "texture-fuzzy", model, threshold=0).findings[0]
    assert np.hypot(best.row - case.lesions[0].row, best.col - case.lesions[0].col) < 25


def test_centroid_defuzzification_differs_from_strongest():
    method, model = texture_fuzzy.TextureFuzzy(), Model.shipped("texture-fuzzy")
    options = texture_fuzzy.TextureFuzzyOptions()
    features = method.extract(cases()[0].read(), options)
    strongest, centroid = (
        texture_fuzzy.TissueMap(features, model, replace(options, defuzzify=way)).tissues
        for way in ("strongest", "centroid")
    )
    assert 0.3 < np.mean(strongest == centroid) < 1


def test_grow_muscle_stops_at_margin():
    intensity, detected = np.full((40, 40), 100, np.float32), np.zeros((40, 40), bool)
    intensity[:12, :12] = intensity[5:7] = 200
    detected[:11, :11] = True
    muscle = texture_fuzzy.grow_muscle(
        intensity, detected, Grid(*np.array([(0, 0), (8, 8), (0.2, 0.2), (320, 320)]))
    )
    assert muscle[:12, :12].all()
    assert not muscle[12:].any()
    assert not muscle[:, 15:].any()


def test_label_tiles_retains_overlapping_lesions():
    case = cases()[0]
    (mass,) = case.lesions
    features = texture_fuzzy.TextureFuzzy().extract(case.read(), texture_fuzzy.TextureFuzzyOptions())
    both = replace(case, lesions=[mass, Lesion("calcifications", mass.box)])
    labels = texture_fuzzy.label_tiles(Example(both, (0.2, 0.2), features), ["mass", "calcifications"])
    assert {2, 3} <= set(labels.tolist())


def test_kmeans_segmentation_is_stable_across_seeding(data):
    """The order of the top-hats changes the draws of k-means++, and should change little else."""
    options, method, changes = _tophat.KmeansOptions(), _tophat.TophatKmeans(), []
    for case in datasets.load(data / "mini-mias")[:10]:
        view = NormalisedImage(case.read()).view(0.2)
        tophats = _tophat.compute_tophats(view.intensity, options)
        first, second = (
            method.segment_pixels(t, view.breast, options)[1].sum() for t in (tophats, tophats[::-1])
        )
        changes.append(abs(np.log(first / second)))
    assert np.mean(changes) < 0.12
