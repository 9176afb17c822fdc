"""The public layouts. No real DDSM image or CBIS-DDSM download is at hand, so those are encoded here."""

import imagecodecs
import numpy as np
import pytest
from PIL import Image
from pydicom import Dataset
from pydicom.uid import SecondaryCaptureImageStorage, generate_uid

from annotation_files import CBIS_TABLE, ICS, INFO, OVERLAY
from mammocad import InputError, datasets
from mammocad.datasets import Lesion, Unlocated
from mammocad.datasets.ddsm import optical_density

INFO_AS_SAVED = {
    "clean": INFO,
    "header": "REFNUM BG CLASS SEVERITY X Y RADIUS\n" + INFO,
    "readme": f"The table:\n=====\n{INFO}=====\nNOTES\nmdb001 and its partner are one patient.\n",
    "windows": "\ufeff" + INFO.replace("\n", " \r\n\r\n"),
    "spreadsheet": INFO.replace(" ", ";").replace("NORM", "NORM;;;;"),
    "tabs and case": INFO.replace(" ", "\t").swapcase(),
    "pandas": "".join(f'{n},"{line}"\n'.replace(" ", '","') for n, line in enumerate(INFO.splitlines())),
    "other columns": "checked,REFNUM,BG,CLASS,SEVERITY,X,Y,RADIUS\n"
    + INFO.replace(" ", ",").replace("mdb", "yes,mdb"),
    "table twice": INFO + INFO,
}


@pytest.mark.parametrize("text", INFO_AS_SAVED.values(), ids=INFO_AS_SAVED)
def test_mini_mias_accepts_file_variant(tmp_path, text):
    (tmp_path / ("README" if "NOTES" in text else "Info.txt")).write_bytes(text.encode())
    (tmp_path / "all-mias").mkdir()
    for name in ("mdb001.pgm", "mdb001.jpg", "mdb009.pgm"):
        Image.fromarray(np.eye(8, dtype=np.uint8)).save(tmp_path / "all-mias" / name)
    mass, distortion = (
        Lesion.circle("mass", 923, 500, 40, False),
        Lesion.circle("distortion", 23, 20, 9, True),
    )
    cases = datasets.load(tmp_path)
    assert [(case.name, case.patient, case.density, case.ground_truth) for case in cases] == [
        ("mdb001", "mini-mias:001", "glandular", (mass, distortion)),
        ("mdb002", "mini-mias:001", "fatty", ()),
        ("mdb003", "mini-mias:002", "dense", (Unlocated("calcifications", True),)),
        ("mdb004", "mini-mias:002", "dense", (Unlocated("mass", False),)),
        ("mdb212", "mini-mias:106", "glandular", (Unlocated("calcifications", False),)),
    ]  # fmt: skip
    assert (cases[0].path.name, cases[0].read().spacing_mm) == ("mdb001.pgm", (0.2, 0.2))
    assert {"mdb002: the image file is missing", "mdb003: a lesion has no usable position"} < set(cases.notes)
    assert [note for note in cases.notes if note.startswith("mdb009: left out")]


@pytest.mark.parametrize(
    "row",
    [
        "mdb005 F LUMP B 1 2 3",
        "mdb005 X NORM",
        "mdb05 F NORM",
        "mdb005 NORM",
        "mdb005 F CIRC B 10 20",
        "mdb005 F CIRC B 10 2000 3",
        "mdb005 F",
    ],
)
def test_mini_mias_rejects_invalid_row(tmp_path, row):
    (tmp_path / "Info.txt").write_text(f"mdb001 F NORM\n{row}")
    with pytest.raises(InputError, match=r"Info\.txt: line 2"):
        datasets.load(tmp_path)


def test_mini_mias_matches_known_counts(data):
    cases = datasets.load(data / "mini-mias")
    kinds = [lesion.kind for case in cases for lesion in case.lesions]
    assert (len(cases), sum(case.normal for case in cases)) == (206, 135)
    assert (kinds.count("mass"), kinds.count("calcifications")) == (38, 15)


def test_format_samples_load(data):
    mias, ddsm, cbis = (datasets.load(data / "formats" / name) for name in ("mini-mias", "ddsm", "cbis-ddsm"))
    assert (mias[0].lesions[0].row, mias[0].lesions[0].col, mias[1].normal) == (520, 647, True)
    assert mias[0].read().shape == (1024, 1024)

    assert [(case.name[9:], case.normal) for case in ddsm] == [
        ("LEFT_CC", False), ("LEFT_MLO", False), ("RIGHT_CC", True), ("RIGHT_MLO", True)
    ]  # fmt: skip
    [mass] = ddsm[0].lesions
    assert (mass.kind, mass.malignant, ddsm[0].density, ddsm[0].spacing_mm) == (
        "mass",
        False,
        "4",
        (0.0435, 0.0435),
    )
    assert mass.box[0] < 3765 < mass.box[0] + mass.box[2]
    assert 0.65 < mass.shape.mean() < 0.85  # a round mass fills about π/4 of its box

    assert {lesion.kind for case in cbis for lesion in case.ground_truth} == {"mass", "calcifications"}
    assert sum(len(case.ground_truth) for case in cbis) == 80
    assert all(case.missing and case.density for case in cbis)
    assert cbis[0].patient == datasets.load(data / "cbis-ddsm-masses")[0].patient


@pytest.fixture
def ddsm(tmp_path):
    case = tmp_path / "cancers" / "cancer_01" / "case0001"
    case.mkdir(parents=True)
    (case / "B-0001-1.ics").write_text(ICS)
    (case / "B_0001_1.LEFT_CC.OVERLAY").write_text(OVERLAY)
    return case


def write_ljpeg(case, grey, bits=12):
    (case / "B_0001_1.LEFT_CC.LJPEG").write_bytes(
        imagecodecs.jpeg8_encode(grey, lossless=True, bitspersample=bits)
    )


def test_ddsm_outline_is_clipped_to_image(ddsm, tmp_path):
    marked, clear = datasets.load(tmp_path)
    assert (marked.patient, marked.side, clear.side, clear.normal) == ("ddsm:B_0001", "left", "right", True)
    assert marked.ground_truth == (
        Lesion("calcifications", (10, 5, 3, 5), True),
        Lesion("mass", (10, 5, 3, 5), True),
        Lesion("mass", (0, 28, 3, 2), False),
    )


@pytest.mark.parametrize("stated_shape", [(40, 30), (30, 40)])
def test_ddsm_pixels_decrease_with_optical_density(ddsm, stated_shape):
    grey = np.random.default_rng(0).integers(0, 4096, (40, 30), np.uint16)
    write_ljpeg(ddsm, grey.reshape(stated_shape))
    image = datasets.load(ddsm)[0].read()
    density = ((4096.99 - grey) / 1009.01).clip(0.05, 3)
    np.testing.assert_allclose(image.pixels, (3 - density) / 2.95 * 65535, atol=0.51)
    assert image.spacing_mm == (0.05, 0.05)


@pytest.mark.parametrize(
    ("site", "scanner", "grey", "density"),
    [
        ("A", "DBA", 1000, 1.6797),
        ("A", "HOWTEK", 1000, 2.8433),
        ("C", "LUMISYS", 1000, 3.0693),
        ("D", "HOWTEK", 1000, 2.9755),
    ],
)
def test_optical_density_matches_calibration(site, scanner, grey, density):
    assert optical_density(grey, site, scanner) == pytest.approx(density, abs=1e-4)


@pytest.mark.parametrize(
    ("grey", "message"),
    [(np.full((40, 30), 5000, np.uint16), "beyond the 12 bits"), (np.ones((20, 60), np.uint16), "20 x 60")],
)
def test_ddsm_rejects_invalid_image(ddsm, grey, message):
    write_ljpeg(ddsm, grey, bits=16)
    with pytest.raises(InputError, match=rf"LEFT_CC\.LJPEG.*{message}"):
        datasets.load(ddsm)[0].read()


@pytest.mark.parametrize(
    "text", [None, OVERLAY[:-4], OVERLAY.split("ABNORMALITY 2")[0], OVERLAY.replace("4 4", "4 8")]
)
def test_ddsm_rejects_missing_or_damaged_overlay(ddsm, text):
    overlay = ddsm / "B_0001_1.LEFT_CC.OVERLAY"
    overlay.unlink() if text is None else overlay.write_text(text)
    with pytest.raises(InputError, match=r"LEFT_CC\.OVERLAY"):
        assert not datasets.load(ddsm)[0].normal


def write_dicom(path, series, pixels):
    dicom = Dataset()
    dicom.SOPClassUID, dicom.SOPInstanceUID = SecondaryCaptureImageStorage, generate_uid()
    dicom.SeriesInstanceUID, dicom.Modality = series, "MG"
    dicom.set_pixel_data(pixels, "MONOCHROME2", 8 * pixels.itemsize)
    path.parent.mkdir(parents=True, exist_ok=True)
    dicom.save_as(path, enforce_file_format=True)


def test_cbis_ddsm_matches_files_by_series_and_masks_by_size(tmp_path):
    (tmp_path / "mass_case_description_train_set.csv").write_text(CBIS_TABLE)
    film, mask = np.arange(1200, dtype=np.uint16).reshape(40, 30), np.zeros((40, 30), np.uint8)
    mask[10:20, 5:9] = 255
    files = [
        ("1.1", film),
        ("1.2", film[:10, :4].copy()),
        ("1.2", mask),
        ("1.3", mask),
        ("2.1", film),
        ("2.2", mask[:35]),
    ]
    for number, (series, pixels) in enumerate(files):
        write_dicom(tmp_path / "CBIS-DDSM" / f"07-20-2016-DDSM-{number}" / "1-1.dcm", series, pixels)
    (tmp_path / "CBIS-DDSM" / "broken.dcm").write_text("not DICOM")

    both, mismatched, absent = cases = datasets.load(tmp_path)
    assert both.ground_truth == (
        Lesion("mass", (10, 5, 10, 4), True),
        Lesion("calcifications", (10, 5, 10, 4), False),
    )
    assert (both.patient, both.density, both.split, mismatched.split) == (
        "cbis-ddsm:P_00001",
        "3",
        "test",
        "train",
    )
    np.testing.assert_array_equal(both.read().pixels, film)
    assert (mismatched.ground_truth, absent.missing) == ((Unlocated("mass", False),), True)
    for words in (
        "broken.dcm",
        "P_00002_RIGHT_MLO: a lesion has no position",
        "P_00003_LEFT_CC: the image file",
    ):
        assert [note for note in cases.notes if words in note]
