import io
import json
import pickle
import zipfile
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from mammocad import InputError, Mammogram, Model
from mammocad import model as model_module
from mammocad.datasets import Case

MODEL = Model(
    "stub",
    {
        "net/weights": np.arange(6, dtype=np.float16).reshape(2, 3).T,
        "none": np.zeros((0, 2)),
        "one": np.array(True),
    },
    {"sizes": [1, 2], "sigma": np.float32(0.5)},
    {"mass": 0.25},
    {"radii": (1, 2)},
).trained_on([Case("a", "own:JANE DOE")], data="two images", seed=7)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "stub.npz"
    MODEL.save(path)
    return path


def rewrite_members(saved, changes, compression=zipfile.ZIP_STORED):
    path = saved.with_name("changed.npz")
    with zipfile.ZipFile(saved) as source, zipfile.ZipFile(path, "w", compression) as target:
        for name, content in ({name: source.read(name) for name in source.namelist()} | changes).items():
            target.writestr(name, content)
    return path


def rewrite_header(saved, **changes):
    with zipfile.ZipFile(saved) as archive:
        header = json.loads(archive.read("model.json"))
    return rewrite_members(saved, {"model.json": json.dumps(header | changes)})


def test_save_and_load_round_trip(saved, tmp_path):
    loaded = Model.load(saved)
    for name, array in MODEL.arrays.items():
        np.testing.assert_array_equal(loaded.arrays[name], array, strict=True)
    assert (loaded.meta, loaded.thresholds) == ({"sizes": [1, 2], "sigma": 0.5}, {"mass": 0.25})
    assert (loaded.training, loaded.fingerprint) == (MODEL.training, MODEL.fingerprint)
    loaded.save(tmp_path / "again.npz")
    assert (tmp_path / "again.npz").read_bytes() == saved.read_bytes()
    assert pickle.loads(pickle.dumps(loaded)).fingerprint == MODEL.fingerprint


def test_numpy_loads_model_file(saved):
    with np.load(saved, allow_pickle=False) as file:
        assert file["net/weights"].shape == (3, 2)


@pytest.mark.parametrize(
    "change",
    [
        {"thresholds": {"mass": 0.3}},
        {"meta": {}},
        {"options": {}},
        {"arrays": {**MODEL.arrays, "one": np.array(False)}},
        {"arrays": {**MODEL.arrays, "none": np.zeros((0, 3))}},
    ],
)
def test_fingerprint_changes_with_each_field(change):
    assert replace(MODEL, **change).fingerprint != MODEL.fingerprint


def test_saved_model_recognises_private_patient_for_its_owner(saved):
    training = Model.load(saved).training
    assert training.includes(Case("other view", "own:JANE DOE"))
    assert not training.includes(Case("a", "st-mary:JANE DOE"))


def test_model_file_does_not_depend_on_private_patient_ids(tmp_path, monkeypatch):
    image = Mammogram(np.eye(8), 0.1)
    for patient in ("JANE DOE", "JOHN ROE"):
        case = Case("a", f"own:{patient}", reader=lambda: image)
        Model("stub").trained_on([case], data="", seed=0).save(tmp_path / patient)
    assert (tmp_path / "JANE DOE").read_bytes() == (tmp_path / "JOHN ROE").read_bytes()

    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "another user"))
    training = Model.load(tmp_path / "JANE DOE").training
    assert not training.includes(Case("guess", "own:JANE DOE"))
    assert training.includes(Case("copy", "own:7", reader=lambda: image))


def test_save_warns_and_writes_model_if_application_directory_is_unwritable(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "file"))
    with pytest.warns(UserWarning, match="by image only"):
        MODEL.save(tmp_path / "model.npz")
    assert Model.load(tmp_path / "model.npz").fingerprint == MODEL.fingerprint


def test_includes_recognises_losslessly_converted_image(tmp_path):
    pixels = np.arange(64, dtype=np.uint8).reshape(8, 8)
    for name, values in {"a.png": pixels, "b.tif": pixels, "c.png": pixels.T}.items():
        Image.fromarray(values).save(tmp_path / name)
    a, b, c = (Case(name, f"own:{name}", path=tmp_path / name) for name in ("a.png", "b.tif", "c.png"))
    training = Model("stub").trained_on([a], data="", seed=0).training
    assert (training.includes(b), training.includes(c)) == (True, False)


def test_merged_record_includes_patients_of_every_part(tmp_path):
    cases = [Case("a", patient) for patient in ("cmmd:D1", "own:2", "ddsm:A_3", "cmmd:D4")]
    first = Model("first").trained_on(cases[:1], data="", seed=0)
    second = Model("second").trained_on(cases[1:2], data="", seed=0)
    combined = Model("combined", training=first.training.merge(second.training))
    combined.trained_on(cases[2:3], data="", seed=0).save(tmp_path / "model.npz")
    training = Model.load(tmp_path / "model.npz").training
    assert [training.includes(case) for case in cases] == [True, True, True, False]
    assert training.sources == ("cmmd", "ddsm", "own")


def test_includes_recognises_renamed_file(tmp_path):
    for name, content in {"a": b"one", "b": b"one", "c": b"two"}.items():
        (tmp_path / name).write_bytes(content)
    a, b, c = (Case(name, f"own:{name}", path=tmp_path / name) for name in "abc")
    training = Model("stub").trained_on([a], data="", seed=0).training
    assert training.includes(b)
    assert not training.includes(c)


def test_save_and_load_reject_object_arrays(saved, tmp_path):
    objects = np.array([print], object)
    with pytest.raises(InputError, match="only numbers"):
        Model("stub", {"code": objects}).save(tmp_path / "bad.npz")
    assert not list(tmp_path.iterdir())
    np.save(buffer := io.BytesIO(), objects)
    with pytest.raises(InputError, match="not a complete numeric array"):
        Model.load(rewrite_members(saved, {"code.npy": buffer.getvalue()}))


def test_load_rejects_oversized_array_header(saved):
    header = {"descr": "<f8", "fortran_order": False, "shape": (10**12,)}
    np.lib.format.write_array_header_1_0(buffer := io.BytesIO(), header)
    with pytest.raises(InputError, match="not a complete numeric array"):
        Model.load(rewrite_members(saved, {"huge.npy": buffer.getvalue()}))


def test_load_rejects_archive_past_size_limit(saved, monkeypatch):
    monkeypatch.setattr(model_module, "MAX_BYTES", 100_000)
    with pytest.raises(InputError, match="unpacks to more than"):
        Model.load(rewrite_members(saved, {"zeros.npy": bytes(200_000)}, zipfile.ZIP_DEFLATED))


def test_load_rejects_corrupted_weights(saved, tmp_path):
    content = bytearray(saved.read_bytes())
    content[content.index(np.ascontiguousarray(MODEL.arrays["net/weights"]).tobytes())] ^= 1
    (tmp_path / "flipped.npz").write_bytes(content)
    with pytest.raises(InputError, match="CRC"):
        Model.load(tmp_path / "flipped.npz")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 2}, "upgrade mammocad"),
        ({"thresholds": {"mass": 2}}, "thresholds"),
        ({"meta": {"sigma": float("nan")}}, "not a usable"),
        ({"training": None}, "training"),
    ],
)
def test_load_rejects_invalid_header(saved, change, message):
    with pytest.raises(InputError, match=message):
        Model.load(rewrite_header(saved, **change))


def test_missing_array_raises_input_error(saved):
    with pytest.raises(InputError, match="has no 'bias'; train it again"):
        Model.load(saved).arrays["bias"]


def test_load_reports_missing_file(tmp_path):
    with pytest.raises(InputError, match=r"nothing\.npz.*No such file"):
        Model.load(tmp_path / "nothing.npz")
    with pytest.raises(InputError, match="no model is shipped"):
        Model.shipped("nothing")


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=4),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["mass", "hashes", "x"]), inner)
    ),
    max_leaves=5,
)


@given(st.sampled_from(["format", "version", "method", "meta", "thresholds", "options", "training"]), JSON)
def test_load_accepts_or_rejects_fuzzed_header(saved, name, value):
    try:
        model = Model.load(rewrite_header(saved, **{name: value}))
    except InputError:
        return
    assert len(model.fingerprint) == 16
    assert model.training.includes(Case("a", "own:JANE DOE"))


@given(st.data())
def test_load_preserves_or_rejects_fuzzed_bytes(saved, data):
    content = bytearray(saved.read_bytes())
    at = data.draw(st.integers(0, len(content)))
    content[at : at + data.draw(st.integers(0, 8))] = data.draw(st.binary(max_size=8))
    saved.with_name("fuzzed.npz").write_bytes(content)
    try:
        model = Model.load(saved.with_name("fuzzed.npz"))
    except InputError:
        return
    assert model.fingerprint == MODEL.fingerprint
