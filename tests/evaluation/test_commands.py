import json
import sys

import pytest

from mammocad import Model, _cli
from stub_methods import write_dataset


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs a command line in a directory that holds the data set ``data``; gives its status and output."""
    write_dataset(tmp_path / "data", patients=6)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])

    def run(line):
        monkeypatch.setattr(sys, "argv", ["mammocad", *line.split()])
        with pytest.raises(SystemExit) as stop:
            _cli.main()
        return stop.value.code, *capsys.readouterr()

    return run


def test_trained_model_evaluates_on_new_patients(run, tmp_path):
    status, out, err = run("train stub_methods:StubMethod data -o models/stub.npz --set gain=2 --seed 3")
    assert (status, out) == (0, "")
    assert "13/13" in err
    assert (
        run("train stub_methods:StubMethod data -o models/stub.npz --set gain=2 --seed 3")[0] == 0
    )  # a model may be replaced
    model = Model.load("models/stub.npz")
    assert (model.options["gain"], model.training.seed) == (2, 3)

    status, out, err = run("evaluate stub_methods:StubMethod data --model models/stub.npz")
    assert (status, out) == (1, "")
    assert "trained on 6 of the 6 patients" in err
    assert "--folds" in err

    manifest = write_dataset(tmp_path / "other", patients=6, seed=1) / "lesions.csv"
    manifest.write_text(manifest.read_text().replace("Doe", "Roe"))
    status, out, err = run("evaluate stub_methods:StubMethod other --model models/stub.npz -o results")
    assert status == 0
    assert "1.00 (0.51, 1.00) 8/8" in out
    assert (
        json.loads((tmp_path / "results/results.json").read_text())["methods"]["stub"]["model"]
        == model.fingerprint
    )


def test_evaluate_compares_local_method_and_marks_file(run, tmp_path):
    (tmp_path / "blind_method.py").write_text("def blind(image):\n    return []\n")
    (tmp_path / "external.csv").write_text("image;kind;row;col;score;radius_mm\n00-cc;mass;1;1;0,5;4\n")
    status, out, _ = run(
        "evaluate stub_methods:StubMethod,blind_method:blind external.csv data --folds 2 --hit iou:0.5"
    )
    assert status == 0
    assert "hit rule iou:0.5" in out
    for label in ("blind - stub", "external - stub"):
        assert "-1.00 (-1.00, -0.31)" in next(line for line in out.splitlines() if label in line)

    folds = tmp_path / "mammocad-evaluation/folds.csv"
    folds.write_text(text := folds.read_text() + "another-data-set.png,1\n")
    assert run("evaluate external.csv data --split mammocad-evaluation/folds.csv")[0] == 0
    assert folds.read_text() == text


@pytest.mark.parametrize("name", ["results.json", "marks.csv", "folds.csv", "roc.png"])
def test_evaluate_preserves_foreign_file_with_output_name(run, tmp_path, name):
    (tmp_path / name).write_text("mine")
    status, out, err = run("evaluate stub_methods:brightest data -o .")
    assert (status, out, (tmp_path / name).read_text()) == (1, "", "mine")
    assert f"{name} is not mammocad's" in err


def test_evaluate_moves_earlier_run_unless_overwriting(run, tmp_path):
    def read_files(directory):
        return {path.name: path.read_bytes() for path in directory.iterdir() if path.is_file()}

    assert run("evaluate stub_methods:brightest data -o out")[0] == 0
    first_run = read_files(tmp_path / "out")
    assert "Moved the earlier run" in run("evaluate stub_methods:brightest data -o out --threshold 0.9")[2]
    assert run("evaluate stub_methods:brightest data -o out --threshold 0.5 --overwrite")[0] == 0
    assert [read_files(path) for path in (tmp_path / "out/earlier").iterdir()] == [first_run]
    assert json.loads((tmp_path / "out/results.json").read_text())["settings"]["threshold"] == 0.5


@pytest.mark.parametrize("private_input", ["data", "data/01-cc.png"])
def test_evaluate_outputs_are_private_if_an_input_is(run, tmp_path, private_input):
    (tmp_path / private_input).chmod(0o700)
    assert run("evaluate stub_methods:brightest data -o out")[0] == 0
    assert {path.stat().st_mode & 0o777 for path in (tmp_path / "out").iterdir()} == {0o600}


def test_evaluate_scores_findings_table_of_detect(run):
    method = "stub_methods:brightest"
    assert run(f"detect data --method {method} --spacing 1 --threshold 0 --no-html -o detections")[0] == 0
    status, out, _ = run(f"evaluate {method} detections/findings.csv data")
    assert status == 0
    assert "+0.00" in next(line for line in out.splitlines() if "findings.csv - brightest" in line)


def test_evaluate_preserves_split_file_in_output_directory(run, tmp_path):
    (tmp_path / "folds.csv").write_text("patient,fold\nDoe1,test")
    assert run("evaluate stub_methods:brightest data --split folds.csv -o .")[0] == 0
    assert "Doe1" in (tmp_path / "folds.csv").read_text()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("train stub_methods:brightest data -o model.npz", "cannot be trained"),
        ("train stub_methods:StubMethod data -o data/lesions.csv", "not a model and would be replaced"),
        ("train stub_methods:StubMethod data -o data/00-cc.png", "not a model and would be replaced"),
        ("evaluate stub_methods:StubMethod nowhere", "no such file or directory"),
        ("evaluate stub_methods:StubMethod data --split official", "no official test images"),
        ("evaluate stub_methods:StubMethod data --folds 7", "between 2 and 6"),
        ("evaluate stub_methods:StubMethod data --spacing 0.5", "states every image's spacing"),
        ("evaluate absent.csv data", "No such file"),
    ],
)
def test_command_reports_invalid_arguments(run, line, message):
    status, out, err = run(line)
    assert (status != 0, out) == (True, "")
    assert message in err
