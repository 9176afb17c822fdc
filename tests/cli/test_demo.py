import json

from tools import mammocad


def test_demo_analyses_a_simulated_study_and_pairs_its_lesions(tmp_path):
    status, out, err = mammocad("demo", "-o", "here", cwd=tmp_path)
    assert status == 0, err
    assert "is simulated" in out
    assert (tmp_path / out.splitlines()[-1].removeprefix("Report: ")).read_text().count("<figure") == 4
    (path,) = tmp_path.glob("here/studies/*.json")
    record = json.loads(path.read_text())
    assert record["status"] == "complete"
    assert any(len(lesion["findings"]) == 2 for lesion in record["lesions"])
