import numpy as np
import pytest

from mammocad import anatomy, datasets, phantom
from mammocad._inference.network import Network
from mammocad.anatomy._training import data as training_data
from mammocad.anatomy._training import labels
from mammocad.model import Model
from mammocad.training.studies import fit_weights

torch = pytest.importorskip("torch")


def test_rules_label_a_simulated_breast():
    expected = phantom.simulate(shape=(300, 225), spacing_mm=labels.LABEL_SPACING_MM)
    pixels = (expected.image.pixels / 4095 - 0.04).clip(0)
    breast = labels.label_digital_breast(pixels)
    assert np.mean(breast != expected.breast) < 0.01
    assert np.mean(labels.label_muscle(pixels, breast) != expected.pectoral) < 0.01
    assert np.argwhere(labels.label_nipple(breast)).mean(0) == pytest.approx(expected.nipple, abs=5)


def test_loaded_weights_reproduce_the_exported_network():
    from mammocad.anatomy._training.networks import UNet, load_exported_weights

    arrays, network = Model.shipped("anatomy").arrays, UNet((16, 32, 48, 64), 3)
    load_exported_weights(network, arrays["segmentation.weights"])
    planes = np.random.default_rng(0).standard_normal((3, 32, 48), np.float32)
    actual = network(torch.from_numpy(planes)[None])[0].detach().numpy()
    assert actual == pytest.approx(Network.load(arrays, "segmentation")(planes), abs=0.01)


def test_train_anatomy_returns_a_usable_model(data, monkeypatch):
    from mammocad.anatomy._training import pipeline

    cases = [case for case in datasets.load(data / "cmmd") if case.split == "train"][:2]
    names = "cmmd", "cdd-cesm", "cbis-ddsm", "mini-mias"
    films = training_data.load_labelled_films(data / "ddsm-anatomy")[0][:1]
    monkeypatch.setattr(training_data, "load_training_cases", lambda *_: dict.fromkeys(names, cases))
    monkeypatch.setattr(training_data, "load_labelled_films", lambda _: (films, []))
    for name in ("_FINE_TUNING_STEPS", "_DENSITY_STEPS"):
        monkeypatch.setattr(pipeline, name, 2)
    model = pipeline.train_anatomy(data, data, 0, Model.shipped("anatomy"))
    expected = phantom.simulate(shape=(300, 225), spacing_mm=0.8)
    result = anatomy.segment(expected.image, model)
    assert model.fingerprint != Model.shipped("anatomy").fingerprint
    assert np.mean(result.breast != expected.breast) < 0.1
    assert 0 < result.density_percent < 100


def test_fit_weights_recovers_a_logistic_model():
    rng = np.random.default_rng(0)
    values, offsets = rng.normal(size=(2, 5000))
    outcomes = rng.logistic(size=5000) < 2 * values - 1 + offsets
    examples = [({"x": x, "bias": 1}, *rest) for x, *rest in zip(values, offsets, outcomes, strict=True)]
    assert fit_weights(examples, ["x", "bias"]) == pytest.approx({"x": 2, "bias": -1}, abs=0.15)
