"""Reading, simulating, training and the commands. Most have no peer, and are timed for ``--compare``."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
import pydicom
from PIL import Image

import mammocad
from bench import inputs
from bench.processes import make_command
from bench.row import Call, Row
from mammocad import fuzzy, morphology, phantom

PATIENTS = 10


def make_timed_row(function: str, case: str, call: Call) -> Row:
    return Row(function, case, np.empty(0), call)


def write_dicom(pixels: np.ndarray, path: Path, **attributes: object) -> None:
    file = pydicom.Dataset()
    for keyword, value in attributes.items():
        setattr(file, keyword, value)
    file.SOPClassUID = pydicom.uid.DigitalMammographyXRayImageStorageForPresentation
    file.Modality = "MG"
    file.set_pixel_data(pixels, "MONOCHROME2", 12)
    file.save_as(path, enforce_file_format=True)


def make_read_rows(directory: Path) -> Iterator[Row]:
    standard, large = inputs.tissue(inputs.STANDARD, "uint8"), inputs.tissue(inputs.LARGE, "uint16")
    for suffix, pixels in (("png", standard), ("pgm", standard), ("tif", large), ("dcm", large)):
        path = directory / f"image.{suffix}"
        peers: dict[str, Call]
        if suffix == "dcm":
            write_dicom(pixels, path)
            peers = {"pydicom": lambda: pydicom.dcmread(path).pixel_array}
        else:
            Image.fromarray(pixels).save(path)
            peers = {
                "OpenCV": lambda: cv2.imread(str(path), cv2.IMREAD_UNCHANGED),
                "Pillow": lambda: np.asarray(Image.open(path)),
            }
        yield Row(
            "read", inputs.describe(pixels, suffix), pixels, lambda: mammocad.read(path, 0.07).pixels, peers
        )
    model = mammocad.Model.shipped("default")
    yield make_timed_row("Model.save", "default", lambda: model.save(directory / "model.npz"))
    model.save(directory / "saved.npz")
    yield make_timed_row("Model.load", "default", lambda: mammocad.Model.load(directory / "saved.npz"))


def make_phantom_rows() -> Iterator[Row]:
    standard = inputs.make_mammogram()
    yield make_timed_row("phantom.simulate", "1200x900", phantom.simulate)
    yield make_timed_row(
        "phantom.add_cluster", "1024x1024", lambda: phantom.add_cluster(standard, (500, 600), 30)
    )
    yield make_timed_row("phantom.add_mass", "1024x1024", lambda: phantom.add_mass(standard, (500, 600), 30))
    yield make_timed_row("morphology.disk", "radius 7", lambda: morphology.disk(7))
    yield make_timed_row("fuzzy.gaussian", "one set", lambda: fuzzy.gaussian(0, 1))
    yield make_timed_row("fuzzy.triangle", "one set", lambda: fuzzy.triangle(0, 1, 2))


def make_study_rows(directory: Path) -> Iterator[Row]:
    directory.mkdir()
    case = "4 of 1200x900"
    yield make_timed_row("phantom.simulate_study", case, phantom.simulate_study)
    for image in (view.image for view in phantom.simulate_study()):
        write_dicom(
            image.pixels,
            directory / f"{image.laterality}-{image.view}.dcm",
            ImageLaterality=image.laterality,
            ViewPosition=image.view,
            ImagerPixelSpacing=list(image.spacing_mm),
        )
    yield make_timed_row("read_study", case, lambda: mammocad.read_study(directory))
    study = mammocad.read_study(directory)
    yield make_timed_row("detect_study", case, lambda: mammocad.detect_study(study))


def write_dataset(directory: Path) -> Path:
    """Simulated images, of which every other one has a mass."""
    directory.mkdir()
    lines = ["image,patient,spacing_mm,kind,row,col,radius"]
    for seed in range(PATIENTS):
        simulated = phantom.simulate(seed, shape=(600, 450), spacing_mm=0.4, clusters=0, masses=seed % 2)
        Image.fromarray(simulated.image.pixels).save(directory / f"{seed}.tif")
        lesions = [f"mass,{mass.row},{mass.col},{mass.radius_mm / 0.4}" for mass in simulated.lesions] or [
            ",,,"
        ]
        lines.append(f"{seed}.tif,{seed},0.4,{lesions[0]}")
    (directory / "lesions.csv").write_text("\n".join(lines), encoding="utf-8")
    return directory


def make_command_rows(data: Path) -> Iterator[Row]:
    method, case = "wavelet-kmeans", f"wavelet-kmeans, {PATIENTS} images"
    yield make_timed_row("train", case, lambda: mammocad.train(method, data))
    yield make_timed_row("evaluate", f"{case}, 2 folds", lambda: mammocad.evaluate(method, data, folds=2))
    yield make_timed_row("mammocad train", case, make_command("train", method, data))
    yield make_timed_row(
        "mammocad evaluate", f"{case}, 2 folds", make_command("evaluate", method, data, "--folds", "2")
    )
    yield make_timed_row(
        "mammocad detect", "600x450 uint16", make_command("detect", data / "1.tif", "--spacing", "0.4")
    )
    yield make_timed_row("mammocad demo", "", make_command("demo"))


def rows() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as directory:
        yield from make_read_rows(Path(directory))
        yield from make_phantom_rows()
        yield from make_study_rows(Path(directory, "study"))
        yield from make_command_rows(write_dataset(Path(directory, "data")))
