"""Whatever is done to a table, its parser gives sound values or an InputError."""

import re
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from annotation_files import CBIS_TABLE, ICS, INFO, OVERLAY
from mammocad import InputError, datasets
from mammocad.datasets import Case
from mammocad.datasets.ddsm import read_overlay
from mammocad.evaluation._marks import read_marks
from mammocad.scoring import Split

CASES = [Case("a.png", "own:1"), Case("b/a.png", "own:2")]
AWKWARD = [
    *' \n\r,;\t"#/\\.\0²\u0663\u0130\ufeff',
    *("", "..", "-1", "0", "1,5", "1.000", "1e308", "1e-320", "nan", "inf", "=1", "mdb\u0660\u0660\u0661"),
    *("9" * 5000, "x" * 200_000),
]


def load_lesions(path):
    return [lesion for case in datasets.load(path) for lesion in case.lesions]


def check_lesions(lesions):
    assert all(np.isfinite(lesion.box).all() and min(lesion.box[2:]) > 0 for lesion in lesions)


def check_marks(path):
    for program in read_marks(path, CASES):
        for marks in program.by_case.values():
            assert all(np.isfinite([mark.row, mark.col, mark.score]).all() for mark in marks)


def check_split(path):
    assert list(Split.load(path, CASES).rounds(CASES))


TARGETS = {
    "lesions.csv": (
        "image,patient,spacing_mm,kind,pathology,top,left,height,width,row,col,radius,split\n"
        "a.png,1,0.1,mass,benign,1,2,3,4,,,,test\na.png,1,0.1,calc,,,,,,5,6,7,\n",
        lambda path: check_lesions(load_lesions(path)),
    ),
    "Info.txt": (INFO, lambda path: check_lesions(load_lesions(path))),
    "B-0001-1.ics": (ICS, lambda path: check_lesions(load_lesions(path))),
    "other.OVERLAY": (OVERLAY, lambda path: check_lesions(read_overlay(path, (40, 30)))),
    "mass_case_description.csv": (CBIS_TABLE, lambda path: check_lesions(load_lesions(path))),
    "marks.csv": ("image,kind,row,col,score,radius_mm\na.png,mass,1,2,0.5,3\nb/a,,,,,\n", check_marks),
    "split.csv": ("image,patient,fold\na.png,,train\n,2,1\n", check_split),
}


@st.composite
def damaged(draw, text):
    """The text with a few of its words and separators replaced, and perhaps truncated."""
    parts = [part.encode() for part in re.split(r"([,\s])", text)]
    replacements = st.sampled_from(AWKWARD).map(str.encode) | st.sampled_from(parts) | st.binary(max_size=3)
    for _ in range(draw(st.integers(1, 3))):
        parts[draw(st.integers(0, len(parts) - 1))] = draw(replacements)
    return b"".join(parts)[: draw(st.none() | st.integers(0, len(text)))]


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("fuzz")
    (directory / "a.png").touch()
    (directory / "B_0001_1.LEFT_CC.OVERLAY").write_text(OVERLAY)
    return directory


@pytest.mark.parametrize("name", TARGETS)
def test_parser_accepts_intact_file(directory, name):
    text, check = TARGETS[name]
    (directory / name).write_text(text)
    check(directory / name)


@pytest.mark.parametrize("name", TARGETS)
@settings(max_examples=150)
@given(data=st.data())
def test_parser_returns_valid_values_or_input_error(directory, name, data):
    text, check = TARGETS[name]
    (directory / name).write_bytes(data.draw(damaged(text)))
    with suppress(InputError):
        check(directory / name)
