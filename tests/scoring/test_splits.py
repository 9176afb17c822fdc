from collections import Counter

import pytest

from mammocad import InputError
from mammocad.datasets import Case, Unlocated
from mammocad.scoring import Split

CASES = [
    Case(f"images/{patient}-{view}.png", f"own:P{patient}", unlocated=[Unlocated("mass")] * (patient < 5))
    for patient in range(20)
    for view in "ab"
]


def load(tmp_path, text):
    (tmp_path / "split.csv").write_text(text)
    return Split.load(tmp_path / "split.csv", CASES)


def test_into_folds_groups_patients_and_stratifies_lesions():
    rounds = list(Split.into_folds(CASES, 5).rounds(CASES))
    assert Counter(case for *_, test in rounds for case in test) == Counter(CASES)
    for _, train, test in rounds:
        assert not {case.patient for case in train} & {case.patient for case in test}
        assert (len(train), len(test), sum(not case.normal for case in test)) == (32, 8, 2)


def test_into_folds_depends_on_seed_not_row_order():
    assert Split.into_folds(CASES, 5, seed=1) == Split.into_folds(CASES[::-1], 5, seed=1)
    assert Split.into_folds(CASES, 5, seed=1) != Split.into_folds(CASES, 5, seed=2)


@pytest.mark.parametrize("folds", [1, 21, 2.5])
def test_into_folds_rejects_invalid_count(folds):
    with pytest.raises(InputError, match="folds of 20 patients"):
        Split.into_folds(CASES, folds)


@pytest.mark.parametrize(
    "text",
    [
        "patient,fold\nP0,train\nown:P1,tune\nP2,test\nddsm:P3,test",
        "Patient ID;Split\np0;Training\nP1;validation\nP2;TEST",
        "image,fold\nimages/0-a.png,train\n1-b.png,tune\nC:\\data\\films\\2-a.png,test\n2-b,test",
    ],
)
def test_load_accepts_patients_or_images(tmp_path, text):
    assert load(tmp_path, text) == Split({"own:P0": "train", "own:P1": "train", "own:P2": "test"}, {"own:P1"})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("image,fold\n0-a.png,1\n0-b.png,2", r"one patient is in two folds; see images/0-b\.png"),
        ("patient,fold\nnobody,test\nP0,train", "no image or patient of this data set"),
        ("patient,fold\nP0,1\nP1,2\nP2,test", "would train on its 'test' patients"),
        ("patient,fold\nP0,tset", "line 2: fold is 'tset', not train, tune, test or a number"),
    ],
)
def test_load_rejects_invalid_split_file(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        load(tmp_path, text)


def test_official_split_assigns_divided_patient_to_test():
    cases = [Case(name, f"own:{name[0]}", split=name[2:]) for name in ("a test", "a train", "b train")]
    assert Split.official(cases).fold_of == {"own:a": "test", "own:b": "train"}
    with pytest.raises(InputError, match="no official test images"):
        Split.official(CASES)
