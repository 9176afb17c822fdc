"""The training of the default method, on simulated images and without pretrained weights."""

from dataclasses import replace

import numpy as np
import pytest

import mammocad
from mammocad import InputError, Mammogram, Model, filters, phantom
from mammocad._support import _patches
from mammocad.anatomy import segment
from mammocad.datasets import Case, Lesion, Unlocated
from mammocad.methods import TrainingContext

for package in ("torch", "pnnx", "sklearn", "safetensors", "huggingface_hub"):
    pytest.importorskip(package)

import torch  # noqa: E402

from mammocad.methods._default import channels, maps, microcalcifications, scans, strips  # noqa: E402
from mammocad.methods._default.training import (  # noqa: E402
    bags,
    fitting,
    images,
    losses,
    networks,
    patch_network,
    recipe,
    simulation,
    tuning,
)
from mammocad.methods._default.training.cases import load_images  # noqa: E402
from mammocad.methods._default.training.operations import TENSOR_OPERATIONS  # noqa: E402
from mammocad.methods._default.training.partition import divide_cases, remove_overlap  # noqa: E402
from mammocad.methods._default.training.samplers import ContextSampler  # noqa: E402

CPU = torch.device("cpu")


def make_case(seed, kind=None, malignant=None, mirrored=False):
    image = phantom.simulate(seed, shape=(700, 500), view="CC", density=0.1, clusters=0, masses=0).image
    if kind == "mass":
        image = phantom.add_mass(image, (350, 180), 2500, radius_mm=5, spicules=0)[0]
    elif kind:
        image = phantom.add_cluster(image, (350, 180), 900, radius_mm=4)[0]
    if mirrored:
        image = Mammogram(image.pixels[:, ::-1], image.spacing_mm)
    lesions = [Lesion.circle(kind, 350, 319 if mirrored else 180, 25, malignant)] if kind else []
    return Case(f"{seed}", f"own:{seed}", lesions, reader=lambda: image)


@pytest.fixture(autouse=True)
def small_backbone(monkeypatch):
    monkeypatch.setitem(networks.BACKBONES, "small", ((8, 16, 24, 32), (1, 1, 1, 1)))


@pytest.fixture(scope="module")
def cases():
    return [
        make_case(0, "mass", True),
        make_case(1, "mass", False),
        make_case(2, "calcifications", True),
        make_case(3),
    ]


@pytest.fixture(scope="module")
def training_images(cases):
    return load_images([cases])


def test_channels_of_tensors_equal_those_of_arrays():
    rng = np.random.default_rng(0)
    intensity = filters.gaussian(rng.random((512, 512), np.float32), 1.5)
    mask = np.pad(np.ones((16, 16), np.float32), 24)
    expected = channels.build_channels(intensity, mask, scans.OPERATIONS)
    actual = channels.build_channels(
        *(torch.from_numpy(x)[None, None] for x in (intensity, mask)), TENSOR_OPERATIONS
    )
    np.testing.assert_allclose(torch.cat(actual, 1)[0], expected, atol=2e-3)


@pytest.mark.parametrize("mirrored", [False, True])
def test_window_positions_follow_the_lesion_through_any_warp(mirrored):
    (image,) = load_images([[make_case(0, "mass", True, mirrored)]])
    sampler = ContextSampler([image], 256, 0, CPU)
    windows = [sampler.plan_window(image, [images.SOFT_TISSUE_LESION], 1) for _ in range(6)]
    intensity, _, positions = sampler.cut_windows(windows, 2.5)
    for plane, window_positions in zip(intensity[:, 0], positions, strict=True):
        centre = window_positions[:, plane > 0.85 * plane.max()].mean(1)
        np.testing.assert_allclose(centre, image.lesions[0, :2], atol=1.5)


@pytest.mark.parametrize(
    ("kind", "kind_maps"),
    [
        (images.SOFT_TISSUE_LESION, maps.MASS),
        (images.CALCIFICATION_LESION, maps.CALCIFICATIONS),
    ],
)
def test_maps_that_minimise_the_loss_decode_to_the_lesion(training_images, kind, kind_maps):
    image = next(image for image in training_images if kind in image.lesions[:, images.KIND])
    sampler = ContextSampler([image], 384, 1, CPU)
    window = sampler.plan_window(image, [kind], 1)
    targets = sampler.build_targets([window], *sampler.cut_windows([window], 0)[1:])
    output = torch.zeros(1, 11, *targets.positions.shape[2:], requires_grad=True)
    optimizer = torch.optim.Adam([output], 0.05)
    for _ in range(100):
        optimizer.zero_grad()
        losses.compute_supervised_loss(output, targets).backward()
        optimizer.step()
    planes = output.detach().numpy()[0, kind_maps]
    best = maps.find_peaks(planes, np.ones(planes.shape[1:], bool))[0]
    np.testing.assert_allclose(best.centre, window.offset + 192 * channels.PIXEL_MM, atol=0.5)
    assert best.size_mm == pytest.approx(10 / abs(np.linalg.det(window.linear)) ** 0.5, rel=0.1)
    assert maps.average_over_lesion(planes[maps.MALIGNANCY], best.centre, best.size_mm) > 1


def test_distillation_loss_is_zero_only_for_equal_maps():
    expected = torch.randn(2, 11, 6, 6, generator=torch.Generator().manual_seed(0))
    assert losses.compute_distillation_loss(expected, expected) == 0
    for index in range(11):
        output = expected.clone()
        output[:, index] += 1
        assert losses.compute_distillation_loss(output, expected) > 0


def test_pathology_is_balanced_within_each_collection(cases):
    malignant, benign = cases[:2]
    loaded = load_images([[malignant] * 4 + [benign], [malignant, benign]])
    weights = [image.lesions[0, images.CLASS_WEIGHT] for image in loaded]
    assert weights == pytest.approx([0.7] * 4 + [1.75, 1, 1])


def test_unlocated_lesion_is_not_trained_as_a_negative(cases):
    (image,) = load_images([[replace(cases[3], unlocated=[Unlocated("calcifications", True)])]])
    assert image.negative_weights == (0, 1, 0)
    assert not image.is_normal


def test_interrupted_training_resumes_from_its_checkpoint(training_images, tmp_path, monkeypatch):
    monkeypatch.setattr(fitting, "_CHECKPOINT_SECONDS", -1)
    sampler, batch_sizes = ContextSampler(training_images, 64, 0, CPU), []
    sample_batch = sampler.sample_batch

    def fail_at_fourth_batch(count):
        batch_sizes.append(count)
        if len(batch_sizes) == 4:
            raise KeyboardInterrupt
        return sample_batch(count)

    def fit_network():
        return fitting.fit_network(
            networks.ContextNetwork("small"), sampler, fitting.Schedule(5, 2, 1e-3), tmp_path / "a.pt"
        )

    monkeypatch.setattr(sampler, "sample_batch", fail_at_fourth_batch)
    with pytest.raises(KeyboardInterrupt):
        fit_network()
    resumed, repeated = fit_network().state_dict(), fit_network().state_dict()
    assert len(batch_sizes) == 3 + 1 + 2
    assert all(torch.equal(resumed[name], repeated[name]) for name in resumed)


def test_bag_training_raises_the_boxed_cluster_and_lowers_the_other(cases):
    image = phantom.add_cluster(cases[3].read(), (350, 180), 300, radius_mm=4)[0]
    image = phantom.add_cluster(image, (480, 120), 300, radius_mm=4, seed=1)[0]
    layers = microcalcifications.get_layers(Model.shipped("default"), microcalcifications.SIMULATED)
    bag = bags.collect_bag(replace(cases[2], reader=lambda: image), layers)
    logits = _patches.convolve_patches(
        bag.patches.astype(np.float32), bags.fit_bags(layers, [bag], 50, 0, 1e-3)
    ).ravel()
    changes, is_clear = logits - bag.logits, bag.logits > 0
    assert changes[is_clear & bag.is_in_lesion[0]].mean() > changes[is_clear & bag.is_negative].mean() + 0.5


def test_simulated_patches_are_brighter_at_the_centre_of_a_positive(cases):
    image = cases[3].read()
    (strip,) = strips.resample_breast(image, segment(image), strips.COARSE_MM)
    patches, is_positive = simulation.simulate_patches(strip, np.random.default_rng(0))
    assert 100 < is_positive.sum() < len(patches) - 100
    assert patches[is_positive, 9, 9].mean() > patches[~is_positive, 9, 9].mean()


def test_calibration_does_not_learn_malignancy_from_the_collection():
    model = Model("default", tuning.UNCALIBRATED)
    # The same logits in two collections, of which the first is nine tenths malignant.
    samples = (
        [([1.0], True, "a")] * 90 + [([-1.0], False, "a")] * 10 + [([1.0], True, "b"), ([-1.0], False, "b")]
    )
    slope, intercept = tuning._fit_regression(model, "mass.malignancy", samples).arrays["mass.malignancy"]
    assert slope > 1
    assert intercept == pytest.approx(0, abs=0.01)


def test_partitions_keep_patients_apart_across_data_sets():
    def make_cases(*splits):
        return [Case(f"{index}", f"own:{index}", split=split) for index, split in enumerate(splits)]

    partitions = [
        divide_cases(make_cases("train", "train", "train", "validation"), None, 0),
        divide_cases(make_cases("train", "test", "validation", "test"), None, 0),
    ]
    training, validation = remove_overlap(partitions)
    assert [[case.patient for case in cases] for cases in training] == [["own:0"], ["own:0"]]
    assert [case.patient for case in validation] == ["own:2"]


def test_data_set_without_split_validates_on_a_sixth_of_its_patients():
    partition = divide_cases([Case(f"{index}", f"own:{index // 2}") for index in range(24)], None, 0)
    assert [len(cases) for cases in partition] == [20, 4, 0]
    assert not {case.patient for case in partition.training} & {case.patient for case in partition.validation}


def test_training_requires_both_pathologies(cases, tmp_path):
    with pytest.raises(InputError, match="validation patients need both"):
        recipe.train_model([cases], cases[:1], tmp_path, 0)


def test_fine_tuning_starts_from_the_shipped_networks(cases, monkeypatch):
    def return_unchanged(network, *arguments):
        return network.eval()

    monkeypatch.setattr(recipe, "fit_network", return_unchanged)
    monkeypatch.setattr(recipe, "_REHEARSAL_COUNT", 1)
    monkeypatch.setattr(bags, "STEP_COUNT", 0)
    shipped = Model.shipped("default")
    arrays = recipe.fine_tune_networks(shipped, cases, TrainingContext(0, "cases", map))
    assert {name.split(".")[0] for name in arrays} == {scans.CONTEXT, "patch"}
    restored = replace(shipped, arrays={**shipped.arrays, **arrays})
    expected, actual = (mammocad.detect(cases[2].read(), model=m, threshold=0) for m in (shipped, restored))
    assert [f.score for f in actual.findings] == pytest.approx(
        [f.score for f in expected.findings], abs=0.005
    )


def test_trained_model_detects_and_records_its_patients(cases, tmp_path, monkeypatch):
    monkeypatch.setattr(networks.ContextNetwork, "load_pretrained", lambda *arguments: None)
    monkeypatch.setattr(recipe, "load_file", str)
    monkeypatch.setattr(recipe, "hf_hub_download", lambda *arguments: None)
    monkeypatch.setattr(patch_network, "_COPY_COUNT", 1)
    stages = [recipe.Stage("small", zoom, 0.1, 128, fitting.Schedule(2, 6, 1e-3)) for zoom in (1.5, 1)]
    for name, value in (("CPU_STAGES", stages), ("GPU_STAGES", stages), ("SIMULATED_COUNT", 2)):
        monkeypatch.setattr(recipe, name, value)
    validation = [make_case(4, "mass", True), make_case(5, "mass", False), make_case(6)]
    recipe.train_model([cases], validation, tmp_path, 0, 30).save(tmp_path / "model.npz")
    model = Model.load(tmp_path / "model.npz")
    assert all(map(model.training.includes, [*cases, *validation]))
    assert not model.training.includes(make_case(7))
    findings = mammocad.detect(cases[0].read(), model=model, threshold=0).findings
    assert {finding.kind for finding in findings} == set(model.thresholds) == {"mass", "calcifications"}
