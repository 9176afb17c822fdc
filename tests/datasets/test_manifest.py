import pickle

import numpy as np
import pytest
from PIL import Image

from dicom_files import make_file_bytes
from mammocad import InputError, datasets
from mammocad.datasets import Lesion, Unlocated
from mammocad.scoring import Split

CLEAN = """\
image,patient,spacing_mm,kind,pathology,top,left,height,width,row,col,radius
images/a.png,1,0.085,mass,malignant,1200.5,20,30,40,,,
images/a.png,1,0.085,calcifications,benign,,,,,10,20,5
images/b.png,2,0.085,,,,,,,,,
"""
EXPECTED = [
    (
        "images/a.png",
        "own:1",
        (0.085, 0.085),
        (Lesion("mass", (1200.5, 20, 30, 40), True), Lesion.circle("calcifications", 10, 20, 5, False)),
    ),
    ("images/b.png", "own:2", (0.085, 0.085), ()),
]


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("manifest")
    (directory / "images").mkdir()
    pixels = np.zeros((300, 200), np.uint8)
    Image.fromarray(pixels).save(directory / "blank.png")
    pixels[20:280, 50:60] = 1
    pixels[20:150, 60:70] = 1
    for name in ("images/a", "images/b", "mask", "mdb003", "mdb004", "mdb005", "mdb009", "00001_LEFT_CC"):
        Image.fromarray(pixels).save(directory / f"{name}.png")
    Image.fromarray(pixels[:290]).save(directory / "short.png")
    return directory


def load(directory, text, **settings):
    (directory / "lesions.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    return datasets.load(directory, **settings)


FILE_VARIANTS = {
    "clean": CLEAN,
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n").replace("/", "\\"),
    "old mac": CLEAN.replace("\n", "\r"),
    "german": CLEAN.replace(",", ";").replace("0.085", "0,085").replace("1200.5", "1.200,5"),
    "tabs": CLEAN.replace(",", "\t"),
    "spaces": CLEAN.replace(",", " , "),
    "quoted thousands": CLEAN.replace("1200.5", '"1,200.50"'),
    "title and blank rows": "Our study, 2024\n\n" + CLEAN.replace("\n", "\n,,,\n\n"),
    "excel hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "headings": CLEAN.replace("image,patient,spacing_mm,kind", "File name,Patient ID,Spacing (mm),KIND"),
    "words": CLEAN.replace("mass", "Mass")
    .replace("calcifications", "CALC")
    .replace("0.085,,", "0.085,normal,N/A"),
    "index column": "".join(f"{n or ''},{line}" for n, line in enumerate(CLEAN.splitlines(keepends=True))),
    "short rows": CLEAN.replace(",,,\n", "\n"),
    "joined twice": CLEAN + CLEAN,
    "patient as a float": CLEAN.replace("png,1,", "png,1.0,", 1),
    "leading zeros": CLEAN.replace("png,1,", "png,001,", 1),
    "units": CLEAN.replace("0.085", "0.085 mm").replace(",30,", ",30px,").replace("top", "Top (px)"),
    "latin-1 comments": CLEAN.replace("radius", "radius,note")
    .replace("20,5", "20,5,étoilé")
    .encode("latin-1"),
}


@pytest.mark.parametrize("text", FILE_VARIANTS.values(), ids=FILE_VARIANTS)
def test_load_accepts_file_variant(directory, text):
    assert [(c.name, c.patient, c.spacing_mm, c.ground_truth) for c in load(directory, text)] == EXPECTED


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("b.png", "gone.png"), r"line 4: there is no file images/gone\.png"),
        (
            CLEAN.replace("mass", "lump").replace(",5\n", ",five\n"),
            "line 2: kind is 'lump'.*line 3: radius is 'five'",
        ),
        (CLEAN.replace("30,40", "30,"), "line 2: width is blank"),
        (CLEAN.replace("30,40", "0,40"), "greater than 0"),
        (CLEAN.replace("mass", ""), "its kind is blank"),
        (CLEAN.replace("png,2", "png,"), "patient is blank"),
        (CLEAN.replace("png,2", "png,1.23457E+11"), "rounded"),
        (CLEAN.replace("png,1", "png,3", 1), "disagree on its patient"),
        (CLEAN.replace("b.png,2", "a.png,1"), "both a lesion and a row with no kind"),
        (CLEAN.replace("0.085", "85"), "85 mm is impossible"),
        (CLEAN.replace("0.085", "0,085"), "more cells than headings"),
        (CLEAN.replace("patient", "person"), "no column 'patient'"),
        (CLEAN.replace("width", "height"), "two columns mean 'height'"),
        (CLEAN.replace("radius", "radius,note").replace(",20,5", ',20,5,"2 cm'), "never closed"),
        (CLEAN.replace(",", ";").replace("0.085", "1").replace("1200.5", "1.200"), "a fraction or thousands"),
        (CLEAN.encode("utf-16"), "UTF-8"),
        (CLEAN.splitlines()[0], "no rows"),
        ("image,patient,kind,x,y,r\nimages/a.png,1,mass,1,2,3", "needs the columns"),
    ],
)
def test_load_rejects_invalid_manifest(directory, text, message):
    with pytest.raises(InputError, match=message):
        load(directory, text)


def test_load_derives_box_and_shape_from_mask(directory):
    [case] = load(directory, "image,patient,kind,mask\nimages/a.png,1,mass,mask.png", spacing_mm=0.2)
    [lesion] = pickle.loads(pickle.dumps(case)).lesions
    assert (lesion.box, lesion.row, lesion.col) == ((20, 50, 260, 20), 149.5, 59.5)
    assert lesion.shape.mean() == pytest.approx(0.75, abs=0.01)
    case.check_ground_truth(case.read())


@pytest.mark.parametrize(
    ("ground_truth", "message"),
    [
        ("short.png,,,", "its mask's is"),
        ("blank.png,,,", "mask is blank"),
        (",100,250,5", "outside its 300 rows"),
    ],
)
def test_check_ground_truth_rejects_mismatched_image(directory, ground_truth, message):
    [case] = load(
        directory,
        f"image,patient,kind,mask,row,col,radius\nimages/a.png,1,mass,{ground_truth}",
        spacing_mm=0.2,
    )
    with pytest.raises(InputError, match=message):
        case.check_ground_truth(case.read())


@pytest.mark.parametrize("levels", [(255, 255), (1, 2)])
def test_load_rejects_mass_mask_with_two_components(directory, levels):
    pixels = np.zeros((300, 200), np.uint8)
    pixels[10:30, 10:30], pixels[200:240, 100:140] = levels
    Image.fromarray(pixels).save(directory / "two.png")
    text = "image,patient,kind,mask\nimages/a.png,1,{},two.png"
    assert load(directory, text.format("calcifications"))[0].lesions[0].box == (10, 10, 230, 130)
    with pytest.raises(InputError, match="2 connected components"):
        len(load(directory, text.format("mass"))[0].lesions)


def test_load_retains_and_notes_unlocated_lesion(directory):
    dataset = load(directory, CLEAN.replace("2,0.085,,", "2,0.085,mass,"))
    assert (dataset[1].ground_truth, dataset[1].normal) == ((Unlocated("mass"),), False)
    assert dataset.notes == ["images/b.png: a lesion has no box, circle or mask"]


@pytest.mark.parametrize(
    ("row", "patient"),
    [
        ("mdb003.png,anyone,", "mini-mias:002"),
        ("00001_LEFT_CC.png,P_00001,", "cbis-ddsm:P_00001"),
        ("mdb003.png,anyone,MIAS", "mini-mias:002"),
        ("images/a.png,1,CBIS", "cbis-ddsm:P_00001"),
        ("00001_LEFT_CC.png,1,", "own:1"),
        ("images/a.png,P_00001,", "own:P_00001"),
        ("images/a.png,P_00001,CBIS-DDSM", "cbis-ddsm:P_00001"),
        ("00001_LEFT_CC.png,P_00001,St Mary", "st-mary:P_00001"),
    ],
)
def test_load_identifies_public_patients(directory, row, patient):
    assert load(directory, f"image,patient,source,kind\n{row},")[0].patient == patient


def test_load_merges_patients_linked_by_file_names(directory):
    rows = "mdb003.png,1", "mdb004.png,2", "mdb005.png,2", "images/a.png,1", "mdb009.png,3"
    rows += "00001_LEFT_CC.png,P_00001", "images/b.png,P_00001"
    cases = load(directory, "image,patient,kind\n" + "\n".join(rows))
    expected = ["mini-mias:002"] * 4 + ["mini-mias:005"] + ["cbis-ddsm:P_00001"] * 2
    assert [case.patient for case in cases] == expected
    assert cases[2].public_id == "mini-mias:003"


def test_split_file_uses_manifest_ids(directory, tmp_path):
    cases = load(directory, "image,patient,kind\nmdb003.png,3\nmdb005.png,2")
    (tmp_path / "split.csv").write_text("patient,fold\n3,train\n2,test")
    fold_of = Split.load(tmp_path / "split.csv", cases).fold_of
    assert [fold_of[case.patient] for case in cases] == ["train", "test"]


def test_fallback_spacing_yields_to_rows_and_headers(directory):
    (directory / "c.dcm").write_bytes(make_file_bytes(np.eye(64, dtype=np.uint16), PixelSpacing=[0.1, 0.1]))
    text = "image,patient,spacing_mm,kind\nimages/a.png,1\nimages/b.png,2,0.3\nc.dcm,3"
    assert [case.read().spacing_mm[0] for case in load(directory, text, spacing_mm=0.2)] == [0.2, 0.3, 0.1]
    assert load(directory, text + ",0.3")[2].read().spacing_mm[0] == 0.3


@pytest.mark.parametrize("extra_column", ["", ",comment", ",row,col,radius", ",x,y"])
def test_load_accepts_image_level_labels(directory, extra_column):
    cases = load(
        directory, f"image,patient,kind,pathology{extra_column}\nimages/a.png,1,mass,M\nimages/b.png,2"
    )
    assert [case.ground_truth for case in cases] == [(Unlocated("mass", True),), ()]


@pytest.mark.parametrize(
    ("text", "expected"),
    [("1", 1), ("4.0", 4), ("4B", 4), ("BI-RADS 0", 0), ("iv", 4), ("", None), ("14", None), ("high", None)],
)
def test_load_parses_birads(directory, text, expected):
    cases = load(directory, f"image,patient,kind,BI-RADS\nimages/a.png,1,,{text}")
    assert cases[0].birads == expected
    assert bool(cases.notes) == (expected is None and text != "")


def test_load_fills_blank_cells_from_views_table(tmp_path):
    for name in "ab":
        (tmp_path / f"{name}.png").touch()
    (tmp_path / "views.csv").write_text("image;Side;view;density\na.png;L;cc;3.0\nb.png;L;MLO;2")
    cases = load(tmp_path, "image,patient,kind,side,split\na.png,1,,,Validation\nb.png,2,,right,test")
    expected = [("left", "CC", "3", "validation"), ("right", "MLO", "2", "test")]
    assert [(case.side, case.view, case.density, case.split) for case in cases] == expected


def test_load_requires_exactly_one_data_set(tmp_path):
    with pytest.raises(InputError, match="no such file or directory"):
        datasets.load(tmp_path / "nothing")
    with pytest.raises(InputError, match="found no data set"):
        datasets.load(tmp_path)
    (tmp_path / "a.png").touch()
    (tmp_path / "study.csv").write_text("image,patient,kind\na.png,1,")
    (tmp_path / "marks.csv").write_text("image,kind,row,col,score\n")
    assert len(datasets.load(tmp_path)) == 1
    (tmp_path / "Info.txt").write_text("mdb003 D NORM")
    with pytest.raises(InputError, match=r"several data sets \(mini-MIAS, study\.csv\)"):
        datasets.load(tmp_path)


def test_load_reads_cbis_ddsm_manifest(data):
    cases = datasets.load(data / "cbis-ddsm-masses")
    assert (len(cases), sum(len(case.lesions) for case in cases)) == (1166, 1253)
    assert (len({case.patient for case in cases}), {case.source for case in cases}) == (657, {"cbis-ddsm"})
    assert (cases[0].read().spacing_mm, cases[0].side) == ((0.2765, 0.1739), "left")
