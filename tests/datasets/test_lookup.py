from pathlib import Path

import pytest

from mammocad import InputError
from mammocad.datasets import Case
from mammocad.datasets._lookup import CaseLookup

LOOKUP = CaseLookup(
    [
        *(
            Case(name, "own:1", path=Path("/data", name))
            for name in ("a/1.dcm", "b/1.dcm", "b/2.dcm", "=3.png")
        ),
        Case("mdb001", "mini-mias:001", path=Path("/data/all-mias/mdb001.pgm")),
    ]
)


@pytest.mark.parametrize(
    ("spelling", "name"),
    [
        ("./A/1.DCM", "a/1.dcm"),
        ("D:\\elsewhere\\b\\1.dcm", "b/1.dcm"),
        ("2", "b/2.dcm"),
        ("'=3.png", "=3.png"),
        ("../copies/mdb001.png", "mdb001"),
    ],
)
def test_find_matches_path_variants(spelling, name):
    assert LOOKUP.find(spelling).name == name


def test_find_ignores_same_name_in_other_directory():
    assert LOOKUP.find("c/2.dcm") is None
    with pytest.raises(InputError, match="any of 2 images"):
        LOOKUP.find("1.dcm")
