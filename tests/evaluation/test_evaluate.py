import csv
import gc
import json
import os
import shutil
import signal
import weakref
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

import mammocad
from mammocad import InputError, Mammogram, datasets
from mammocad.datasets import Case, Lesion, Unlocated
from mammocad.methods import Detection
from stub_methods import StubMethod, brightest, write_dataset
from tools import local_cluster


def evaluate(*arguments, **settings):
    return mammocad.evaluate(*arguments, **{"resamples": 20, **settings})


def list_estimates(metrics):
    return {
        name: (each.value, each.low, each.high) for name, each in metrics.items() if "seconds" not in name
    }


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    return write_dataset(tmp_path_factory.mktemp("stub"))


@pytest.fixture(scope="module")
def cases(directory):
    return datasets.load(directory)


@pytest.fixture(scope="module")
def saved(directory, tmp_path_factory):
    result = evaluate([StubMethod, brightest], directory, folds=3, threshold=0.42)
    result.save(output := tmp_path_factory.mktemp("results"))
    return result, output


def read_rows(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def test_evaluate_metrics_match_manual_count(tmp_path):
    def case(name, lesions=(), unlocated=(), density="fatty"):
        image = Mammogram(np.eye(200, dtype=np.uint8), 1)
        return Case(
            name, f"own:{name[0]}", lesions, unlocated, density=density, side="left", reader=lambda: image
        )

    here, there = (Lesion.circle("mass", at, at, 10) for at in (50, 150))
    ground_truth = [
        case("a-cc", [here, there]),
        case("a-mlo", [here]),
        case("b-cc", [here, replace(there, kind="distortion")], density="dense"),
        case("c-cc", unlocated=[Unlocated("mass")]),
        case("d-cc"),
        case("d-mlo"),
        case("e-cc", density="dense"),
    ]
    (tmp_path / "external.csv").write_text(
        "image,kind,row,col,score,radius_mm\n"
        "a-cc,mass,50,50,90,10\na-cc,mass,52,50,80,10\na-cc,mass,100,100,95,10\n"
        "b-cc,mass,50,50,30,10\nb-cc,mass,150,150,70,10\n"
        "c-cc,mass,1,1,60,10\n"
        "d-cc,mass,9,9,60,10\nd-cc,mass,99,9,-5,10\ne-cc,mass,9,9,20,10\n"
    )
    metrics = evaluate(tmp_path / "external.csv", ground_truth, threshold=50).figures["external"]
    expected = {
        "mass/sensitivity": 1 / 4,
        "mass/false_marks_per_image": 1 / 3,
        "mass/sensitivity_at_0.25": 1 / 4,
        "mass/sensitivity_at_0.5": 2 / 4,
        "mass/dice": 1,
        "distortion/sensitivity": 1,
        "mass/density/fatty/sensitivity": 1 / 3,
        "mass/density/fatty/false_marks_per_image": 1 / 2,
        "mass/density/dense/sensitivity_at_0.25": 1,
        # Images 95, none, 70 and 60 against 60, none and 20; breasts 95, 70 and 60 against 60 and 20.
        "mass/image/auc": (3 + 0.5 + 3 + 2.5) / 12,
        "mass/breast/auc": 5.5 / 6,
        "any/image/accuracy": 5 / 7,
        "any/breast/specificity": 1 / 2,
    }
    assert {name: metrics[name].value for name in expected} == pytest.approx(expected)
    assert metrics["mass/image/kappa"].counts == {"tp": 3, "fn": 1, "tn": 2, "fp": 1}
    assert not [
        name for name in metrics if name.startswith(("calcifications", "seconds")) or "malignancy" in name
    ]


def test_cross_validation_detects_and_classifies_discs(saved):
    metrics = saved[0].figures["stub"]
    assert metrics["mass/sensitivity"].counts == {"count": 16, "of": 16}
    assert metrics["mass/false_marks_per_image"].counts == {"count": 0, "of": 8}
    assert metrics["mass/malignancy/auc"].value == 1
    assert metrics["mass/malignancy/calibration_error"].value == pytest.approx((0.15 + 0.25) / 2)
    assert metrics["mass/malignancy/brier"].value == pytest.approx((0.15**2 + 0.25**2) / 2)
    assert metrics["seconds_per_image"].value > 0


def test_evaluate_reports_paired_differences(saved):
    # At 0.42 the plain function misses the faint, benign half.
    difference = saved[0].differences["stub", "brightest"]["mass/sensitivity"]
    assert difference.low < difference.value == -0.5 < difference.high


def test_save_writes_all_outputs(saved):
    result, output = saved
    content = json.loads((output / "results.json").read_text())
    assert (content["version"], content["images"], content["patients"]) == (1, 24, 12)
    assert content["methods"]["brightest"]["figures"]["mass/sensitivity"]["count"] == 8
    marks, misses = read_rows(output / "marks.csv"), read_rows(output / "misses.csv")
    assert (len(marks), sum(row["hit"] == row["kept"] == "1" for row in marks)) == (2 * 24 * 16, 16 + 8)
    assert [(row["method"], row["pathology"]) for row in misses] == [("brightest", "benign")] * 8
    assert (output / "misses.html").read_text().count('<img src="data:image/jpeg') == 16
    for name in ("froc", "roc", "malignancy"):
        with Image.open(output / f"{name}.png") as plot:
            assert np.ptp(plot.convert("L")) > 200
    assert not [
        path
        for path in output.iterdir()
        if b"doe" in path.read_bytes().lower() and path.suffix in (".csv", ".json")
    ]
    assert result.folds == {row["image"]: row["fold"] for row in read_rows(output / "folds.csv")}


def test_saved_folds_and_marks_reproduce_metrics(saved, directory):
    result, output = saved
    again = evaluate(StubMethod, directory, split=output / "folds.csv", threshold=0.42)
    assert list_estimates(again.figures["stub"]) == list_estimates(result.figures["stub"])
    from_marks = evaluate(output / "marks.csv", directory, threshold=0.42)
    expected = {
        name: each for name, each in list_estimates(result.figures["brightest"]).items() if "calc" not in name
    }
    assert list_estimates(from_marks.figures["brightest"]) == expected
    with pytest.raises(InputError, match="would replace the input"):
        from_marks.save(output)


def test_evaluate_loads_each_image_once_and_frees_it(cases):
    images, measured = [], []

    class Counting(StubMethod):
        def extract(self, image, options, stages=None):
            measured.append(image.name)
            gc.collect(0)
            assert sum(each() is not None for each in images) <= 2
            return super().extract(image, options)

    def read(case):
        image = case.read()
        images.append(weakref.ref(image))
        return image

    evaluate([Counting, brightest], [replace(c, reader=lambda c=c: read(c)) for c in cases], folds=4)
    assert len(images) == len(measured) == len(set(measured)) == 24


def test_shuffled_labels_give_chance_auc(cases):
    aucs = []
    for seed in range(12):
        order = np.random.default_rng(seed).permutation(len(cases))
        shuffled = [
            replace(case, lesions=cases[other].lesions) for case, other in zip(cases, order, strict=True)
        ]
        aucs.append(
            evaluate(StubMethod, shuffled, folds=3, resamples=1).figures["stub"]["any/image/auc"].value
        )
    assert np.mean(aucs) == pytest.approx(0.5, abs=0.1)


def test_train_is_reproducible_and_records_provenance(directory, tmp_path):
    steps = []
    for name, threads in (("a", 1), ("b", 3)):
        model = mammocad.train(
            StubMethod,
            directory,
            options=["gain=2"],
            seed=5,
            threads=threads,
            progress=lambda *s: steps.append(s),
        )
        model.save(tmp_path / name)
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()
    assert (model.options["gain"], model.training.seed) == (2, 5)
    assert model.training.data.endswith("24 images of 12 patients")
    assert steps == [(done, 25) for done in range(26)] * 2


def test_evaluate_rejects_training_patients(cases, tmp_path):
    model = mammocad.train(StubMethod, cases[:12:2])  # one view each of six patients
    with pytest.raises(InputError, match=r"trained on 6 of the 12 patients.*--folds"):
        evaluate(StubMethod, cases[1::2], model=model)
    result = evaluate(StubMethod, cases, model=model, unseen=True)
    assert [case_result.case for case_result in result.case_results["stub"]] == list(cases[12:])
    assert "trained on 6 of the 12 patients; they are left out" in result.notes[0]
    assert list(result.folds) == [case.name for case in cases[12:]]


def test_evaluate_scores_fixed_model_on_test_patients(cases, tmp_path):
    split = tmp_path / "split.csv"
    split.write_text(
        "patient,fold\n" + "".join(f"Doe{n},{'train' if n < 8 else 'test'}\n" for n in range(11))
    )
    model = mammocad.train(StubMethod, cases, split=split)

    class Shipped(StubMethod):
        def load_default_model(self):
            return model

    trained, shipped = (
        evaluate(StubMethod, cases, split=split),
        evaluate(Shipped, cases, split=split, model="shipped"),
    )
    assert [case_result.case for case_result in shipped.case_results["stub"]] == list(cases[16:22])
    assert shipped.methods["stub"]["model"] == model.fingerprint
    assert list_estimates(shipped.figures["stub"]) == list_estimates(trained.figures["stub"])
    assert "2 images that the split does not list" in shipped.notes[0]
    with pytest.raises(InputError, match="trained on 8 of the 12"):
        evaluate(Shipped, cases)


def test_evaluate_rejects_duplicate_image_across_folds(cases):
    copies = [replace(case, name=f"copy {case.name}", patient=f"own:copy {case.name}") for case in cases]
    with pytest.raises(InputError, match="listed under two patients"):
        evaluate(StubMethod, [*cases, *copies], folds=3)


def test_unusable_image_raises_or_is_reported(directory, tmp_path):
    cases = datasets.load(shutil.copytree(directory, tmp_path / "copy"))
    cases[3].path.write_bytes(cases[3].path.read_bytes()[:200])
    with pytest.raises(InputError, match=r"01-mlo\.png.*--skip-unusable"):
        evaluate(brightest, cases)
    cases[0].path.unlink()
    with pytest.raises(InputError, match=r"00-cc\.png: the image file is missing"):
        mammocad.train(StubMethod, cases)
    result = evaluate([StubMethod, brightest], cases, folds=2, skip_unusable=True)
    assert (list(result.left_out), len(result.case_results["stub"])) == (["00-cc.png", "01-mlo.png"], 22)
    assert mammocad.train(StubMethod, cases, skip_unusable=True).training.left_out == tuple(
        result.left_out.values()
    )


def test_method_exception_propagates_despite_skip_unusable(cases):
    with pytest.raises(ZeroDivisionError, match=r"while analysing 00-cc\.png"):
        evaluate(lambda image: 1 / 0, cases, skip_unusable=True)
    with pytest.raises(InputError, match=r"00-cc\.png.*must return a list"):
        evaluate(lambda image: None, cases, skip_unusable=True)


def test_evaluate_omits_and_reports_coarse_images(cases):
    coarse = [replace(case, spacing_mm=(2, 2)) for case in cases]
    result = evaluate(StubMethod, [*coarse[:4], *cases[4:]], folds=2)
    assert result.figures["stub"]["mass/sensitivity"].counts["of"] == 14
    assert "4 of 24 images were not analysed" in result.notes[0]
    with pytest.raises(InputError, match="can analyse no image"):
        evaluate(StubMethod, coarse[12:], model=mammocad.train(StubMethod, cases[:12]))


def test_evaluate_notes_ddsm_overlap_with_cbis_ddsm(cases):
    model = mammocad.train(
        StubMethod, [replace(case, patient=f"cbis-ddsm:{case.name}") for case in cases[:12]]
    )
    result = evaluate(
        StubMethod, [replace(case, patient=f"ddsm:{case.name}") for case in cases[12:]], model=model
    )
    assert "under other ids" in result.notes[0]


def test_save_escapes_names(cases, tmp_path):
    def blind(image):
        return []

    blind.name = "=_$\\x$<script>"
    named = [replace(cases[2], name="=1+1.png"), replace(cases[3], name="<script>.png"), cases[0]]
    evaluate(blind, datasets.Dataset("$\\x$", named)).save(tmp_path)
    assert [row["image"] for row in read_rows(tmp_path / "misses.csv")] == ["'=1+1.png", "<script>.png"]
    assert "<script>" not in (tmp_path / "misses.html").read_text()
    assert len(evaluate(blind, named, split=tmp_path / "folds.csv").case_results[blind.name]) == 3


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("nothing.png,mass,1,1,0.5", r"line 2: the data set has no image nothing\.png"),
        ("00-cc.png,lump,1,1,0.5", "kind is 'lump'"),
        ("00-cc.png,,,,,failed", "not the same as finding nothing"),
        ("00-cc.png,mass,1,1,nan", "score is blank"),
        ("00-cc.png,mass,1,900,0.5", "outside its 64 rows and 64 columns"),
    ],
)
def test_evaluate_rejects_invalid_mark(cases, tmp_path, row, message):
    (tmp_path / "marks.csv").write_text(f"image,kind,row,col,score,status\n{row}\n")
    with pytest.raises(InputError, match=message):
        evaluate(str(tmp_path / "marks.csv"), cases)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"folds": 2, "split": "official"}, "neither a split nor a model"),
        ({"folds": 2, "options": {"gian": 2}}, "no option 'gian'"),
        ({"model": mammocad.Model("other")}, "belongs to the method other"),
        ({}, "no model is shipped"),
    ],
)
def test_evaluate_rejects_invalid_arguments(cases, settings, message):
    with pytest.raises(InputError, match=message):
        evaluate(StubMethod, cases, **settings)


def test_training_error_names_fold(cases):
    with pytest.raises(InputError, match=r"both normal and abnormal.*all but fold 1: 8 images of 4 patients"):
        evaluate("wavelet-pnn", [case for case in cases if not case.normal], folds=2)


def test_evaluate_disambiguates_duplicate_labels(saved, cases):
    labels = evaluate([brightest, saved[1] / "marks.csv"], cases).figures
    assert list(labels) == ["brightest", "stub", "brightest in marks.csv"]


def test_differences_require_same_images(cases):
    coarse = [replace(case, spacing_mm=(2, 2)) for case in cases[:4]]
    result = evaluate([StubMethod, brightest], [*coarse, *cases[4:]], folds=2)
    assert result.differences["stub", "brightest"] == {}
    assert "brightest - stub" not in str(result)


def test_unknown_side_omits_breast_metrics(cases):
    result = evaluate(brightest, [replace(case, side=None) for case in cases])
    assert not [name for name in result.figures["brightest"] if "breast" in name]
    assert "no metrics by breast" in result.notes[0]


def test_official_split_notes_divided_patient(cases):
    divided = [replace(case, split="train" if index < 13 else "test") for index, case in enumerate(cases)]
    assert evaluate(brightest, divided, split="official").notes[0].endswith("test images: 06-cc.png")


@pytest.mark.parametrize(("name", "start"), [("validation", 8), ("test", 16), ("official", 16)])
def test_split_name_selects_patients_of_split_column(cases, name, start):
    roles = ["train"] * 8 + ["validation"] * 8 + ["test"] * 8
    result = evaluate(
        StubMethod, labelled := [replace(c, split=r) for c, r in zip(cases, roles, strict=True)], split=name
    )
    assert (result.cases, result.notes) == (labelled[start : start + 8], [])
    assert len(result.folds) == start + 8


def test_evaluate_takes_missing_side_from_image(cases):
    def read_left(case):
        return replace(case.read(), laterality="L")

    unsided = [replace(case, side=None, reader=lambda case=case: read_left(case)) for case in cases]
    actual, expected = (
        list_estimates(evaluate(brightest, each).figures["brightest"]) for each in (unsided, cases)
    )
    assert "any/breast/auc" in actual
    assert actual == expected


def test_screening_metrics_match_manual_count(tmp_path):
    image = Mammogram(np.eye(100, dtype=np.uint8), 1)
    rows = [  # patient, lesion pathology, BI-RADS, and the score of each view
        ("a", [True], 5, (0.9, 0.1)),
        ("b", [False], 3, (0.6, 0.6)),
        ("c", [], 1, (0.7, 0.1)),
        ("d", [], 2, (0.2, 0.2)),
        ("e", [None], 4, (0.9, 0.9)),
    ]
    cases, lines = [], ["image,kind,row,col,score"]
    for patient, pathologies, birads, scores in rows:
        lesions = [Lesion.circle("mass", 50, 50, 5, malignant) for malignant in pathologies]
        for index, score in enumerate(scores):
            attributes = {"side": "left", "birads": birads, "density": "c", "reader": lambda: image}
            cases.append(Case(f"{patient}{index}", f"own:{patient}", lesions, **attributes))
            lines.append(f"{patient}{index},mass,50,50,{score}")
    (tmp_path / "marks.csv").write_text("\n".join(lines))
    result = evaluate(tmp_path / "marks.csv", cases, threshold=0.5)
    metrics = result.figures["marks"]
    for group in ("", "density/c/"):
        assert metrics[f"any/{group}birads_1_unmarked"].counts == {"count": 1, "of": 2}
        assert metrics[f"any/{group}normal_unmarked"].counts == {"count": 3, "of": 4}
        assert metrics[f"cancer/{group}breast/auc"].value == pytest.approx(2 / 3)  # 0.5 against 0.6, 0.4, 0.2
    assert "marks, density c" in str(result)


def test_mark_on_lesion_of_other_kind_is_no_false_positive():
    image = Mammogram(np.eye(100, dtype=np.uint8), 1)
    lesions = [Lesion.circle("mass", 20, 20, 5), Lesion.circle("calcifications", 80, 80, 5)]
    marks = [mammocad.Finding("mass", position, position, 5, 0.9) for position in (50, 80)]
    result = evaluate(lambda _: marks, [Case("a", "own:1", lesions, reader=lambda: image)])
    (metrics,) = result.figures.values()
    assert metrics["mass/false_marks_per_image"].value == 1
    assert metrics["mass/sensitivity"].value == metrics["calcifications/sensitivity"].value == 0


def test_evaluate_rejects_or_notes_unmatchable_marks(cases, tmp_path):
    (marks := tmp_path / "external.csv").write_text("image,kind,row,col,score\n00-cc,mass,1,1,1\n")
    assert "no row for 23 of 24 images" in evaluate(marks, cases).notes[0]
    with pytest.raises(InputError, match="no radius_mm or outline"):
        evaluate(marks, cases, hit="iou:0.2")
    with pytest.raises(InputError, match="outside its 64 rows"):
        evaluate(lambda image: [{"kind": "mass", "row": 1, "col": 90, "score": 1}], cases)


@pytest.mark.parametrize("bad", [np.nan, -0.5, 7])
def test_evaluate_rejects_out_of_range_scores(cases, bad):
    class Scores(StubMethod):
        def predict(self, features, model, options, stages=None):
            return Detection([mammocad.Finding("mass", 1, 1, 1, bad if model.thresholds else 0)])

    class Ratings(StubMethod):
        def predict_malignancy(self, features, model, options):
            return bad

    for method in (Scores, Ratings):
        with pytest.raises(InputError, match=r"scores must lie|malignancy must"):
            evaluate(method, cases, folds=2)


def test_dask_reproduces_metrics_after_worker_death(saved, cases, tmp_path):

    def read(case):
        """The first worker to reach one image dies there, with its queue and its finished work."""
        if case.name == "05-cc.png" and not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return case.read()

    here = os.getpid()
    crashing = [replace(c, reader=lambda c=c: c.read() if os.getpid() == here else read(c)) for c in cases]
    with local_cluster(tmp_path, allowed_failures=0) as cluster:
        address = cluster.scheduler_address
        result = evaluate([StubMethod, brightest], crashing, folds=3, threshold=0.42, scheduler=address)
        assert (tmp_path / "died").exists()
        for label, metrics in saved[0].figures.items():
            assert list_estimates(result.figures[label]) == list_estimates(metrics)

        always = replace(cases[0], reader=lambda: os.getpid() == here or os._exit(1))
        with pytest.raises(InputError, match=r"00-cc\.png: every worker .* died"):
            evaluate(brightest, [always], scheduler=address, skip_unusable=True)
