import pickle
import subprocess
import sys
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pytest

import mammocad
from mammocad import Finding, InputError, Mammogram, datasets, methods
from mammocad.methods._options import build
from stub_methods import StubMethod, StubOptions, brightest, write_dataset

IMAGE = Mammogram(np.arange(64 * 64, dtype=np.uint16).reshape(64, 64) // 16, 1)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    cases = datasets.load(write_dataset(tmp_path_factory.mktemp("stub"), patients=6))
    return mammocad.train(StubMethod, cases, options={"gain": 2}), cases[4]


class ThirdPartyMethod:
    name, kinds = "third-party", ("mass",)

    def detect(self, image):
        return [{"kind": "mass", "row": 1, "col": 2, "score": np.float32(s)} for s in (0.25, 0.75)]

    def malignancy(self, image, box):
        return box[2] / 100


def test_import_loads_no_method_or_large_library():
    code = "import sys, mammocad.methods; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert not loaded & {
        "sklearn",
        "matplotlib",
        "scipy",
        "pydicom",
        "ncnn",
        "PIL",
        "mammocad.datasets",
        "mammocad.methods._tophat",
    }


@pytest.mark.parametrize("method", [ThirdPartyMethod, ThirdPartyMethod(), ThirdPartyMethod().detect])
def test_detect_accepts_class_object_or_function(method):
    assert [detected.score for detected in mammocad.detect(IMAGE, method).findings] == [0.75, 0.25]
    report = mammocad.detect(IMAGE, method, threshold=0.75)
    assert (len(report.findings), report.score, report.model) == (1, 0.75, None)


def test_detect_imports_method_by_reference():
    assert len(mammocad.detect(IMAGE, "stub_methods:brightest").findings) == 16
    assert pickle.loads(pickle.dumps(methods.prepare(brightest))).detect(IMAGE).method == "brightest"


@pytest.mark.parametrize(
    ("method", "message"),
    [
        ("tophat", "no method 'tophat'; use default, tophat-pfcm"),
        ("stub_methods:nothing", "cannot load the method stub_methods:nothing"),
        ("no_such_module:f", "No module named"),
        (3, "a method is a name"),
        (lambda image: [(1, 2)], "neither a Finding nor a dict"),
        (lambda image: [Finding("mass", 1, 2, 3, 87)], "score must be at most 1"),
        (lambda image: [Finding("mass", np.nan, 2, 3, 1)], "row must be a finite"),
        (lambda image: [Finding("lump", 1, 2, 3, 1)], "kind must be"),
    ],
)
def test_detect_rejects_invalid_method(method, message):
    with pytest.raises(InputError, match=message):
        mammocad.detect(IMAGE, method)


def test_detect_defaults_to_model_threshold_and_options(trained, tmp_path):
    model, case = trained
    model.save(tmp_path / "stub.npz")
    report = mammocad.detect(case.read(), StubMethod, tmp_path / "stub.npz", options="radius-mm=3")
    assert [(detected.row, detected.col) for detected in report.findings] == [
        (case.lesions[0].row, case.lesions[0].col)
    ]
    assert (report.options, report.thresholds) == ({"gain": 2, "radius_mm": 3}, {"mass": 0.5})
    assert (report.model, list(report.not_analysed)) == (model.fingerprint, ["calcifications"])
    assert len(mammocad.detect(case.read(), StubMethod, model, threshold=0).findings) == 16
    with pytest.raises(InputError, match=r"trained with gain=2\.0"):
        mammocad.detect(case.read(), StubMethod, model, options=StubOptions(gain=3))
    with pytest.raises(InputError, match="belongs to the method stub"):
        mammocad.detect(case.read(), brightest, model)


def test_detect_skips_kind_at_coarse_spacing():
    method = methods.get(
        lambda image: [Finding("calcifications", 1, 1, 1, 0.9), Finding("mass", 1, 1, 1, 0.2)]
    )
    method.coarsest_mm = {"calcifications": 0.2, "mass": 1}
    report = mammocad.detect(Mammogram(IMAGE.pixels, (0.1, 0.3)), method)
    assert ([detected.kind for detected in report.findings], report.score) == (["mass"], 0.2)
    assert "0.3 mm are too coarse" in report.not_analysed["calcifications"]
    with pytest.raises(InputError, match="nothing can be analysed"):
        mammocad.detect(Mammogram(IMAGE.pixels, 1.1), method)


@pytest.mark.parametrize(
    ("image", "threshold", "message"),
    [
        (IMAGE.pixels, None, "must be a Mammogram"),
        (Mammogram(IMAGE.pixels * 0, 1), None, "blank"),
        (IMAGE, 50, "threshold"),
    ],
)
def test_detect_rejects_invalid_input(image, threshold, message):
    with pytest.raises(InputError, match=message):
        mammocad.detect(image, brightest, threshold=threshold)


def test_malignancy_returns_probability_or_none():
    assert mammocad.malignancy(IMAGE, np.array([1, 2, 30.5, 4]), ThirdPartyMethod) == 0.305
    assert mammocad.malignancy(IMAGE, (1, 2, 30, 4), ThirdPartyMethod, kind="calcifications") is None
    assert mammocad.malignancy(IMAGE, (1, 2, 30, 4), brightest) is None


@pytest.mark.parametrize(
    "box", [(1, 2, 3), None, (1, 2, 0, 4), (70, 2, 3, 4), (1, 2, np.nan, 4), (-500, 2, 1010, 4)]
)
def test_malignancy_rejects_invalid_box(box):
    with pytest.raises(InputError, match="box"):
        mammocad.malignancy(IMAGE, box, ThirdPartyMethod)


@dataclass(frozen=True)
class Options:
    count: int = 1
    sigma: float | None = 0.5
    smooth: bool = False
    rule: Literal["floor", "log"] = "floor"
    radii: tuple[int, ...] = (1,)
    bounds: tuple[float, float] = (0, 1)


@pytest.mark.parametrize(
    "provided",
    [
        ["count=3", "sigma=None", "smooth=Yes", "rule = LOG", "radii=2, 3", "bounds=(1e-3,2)"],
        {
            "count": np.int8(3),
            "sigma": None,
            "smooth": True,
            "rule": "log",
            "radii": [2, 3.0],
            "bounds": np.array([1e-3, 2]),
        },
    ],
)
def test_build_coerces_options_to_declared_types(provided):
    assert repr(build(Options, provided, {})) == repr(Options(3, None, True, "log", (2, 3), (0.001, 2.0)))


@pytest.mark.parametrize(
    ("provided", "message"),
    [
        ("count=2.5", "option count cannot be .*valid integer"),
        ({"count": 2.5}, "option count cannot be .*valid integer"),
        ({"count": True}, "option count cannot be True"),
        ("sigma=nan", "finite number"),
        ("smooth=maybe", "valid boolean"),
        ("rule=ceil", "'floor' or 'log'"),
        ("bounds=1", "option bounds cannot be '1'"),
        ("cuont=1", "no option 'cuont'; this method has count, sigma"),
        ("count", "NAME=VALUE"),
    ],
)
def test_build_rejects_invalid_option(provided, message):
    with pytest.raises(InputError, match=message):
        build(Options, provided, {})


@pytest.mark.parametrize(
    ("base", "name", "expected"),
    [
        (methods.Method, "describe", "extract_lesion"),
        (methods.TrainableMethod, "rate", "predict_malignancy"),
        (StubMethod, "shipped_model", "load_default_model"),
        (StubMethod, "rated_kinds", "malignancy_kinds"),
        (type(methods.get("default")), "detect", "detect_above"),
    ],
)
def test_subclass_with_ignored_override_is_rejected(base, name, expected):
    with pytest.raises(InputError, match=f"Custom.{name} .* {expected}"):
        type("Custom", (base,), {name: brightest})
    type("Custom", (base,), {name: brightest, expected: brightest})
    assert type("Custom", (StubMethod,), {"rate": 0.01, "detect": brightest}).rate == 0.01
