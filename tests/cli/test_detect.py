import json
import signal
import sys

import pytest
from PIL import Image

from dicom_files import make_file_bytes, make_pixels
from tools import mammocad, start

SPOTS = "--method", "spots:Spots"


@pytest.fixture
def directory(tmp_path):
    (tmp_path / "case.dcm").write_bytes(make_file_bytes(make_pixels(spots=[(10, 20)])))
    Image.fromarray(make_pixels()).save(tmp_path / "film.png")
    return tmp_path


def test_detect_prints_a_table_and_writes_files(directory):
    status, out, err = mammocad(
        "detect", "case.dcm", *SPOTS, "--explain", "--set", "radius_mm=3", cwd=directory
    )
    assert status == 0, err
    assert "L CC, 0.1 mm pixels (Imager Pixel Spacing)" in out
    assert ["1", "mass", "10", "20", "6.0", "0.90", "0.25"] in map(str.split, out.splitlines())
    written = sorted(path.name.partition(".")[2] for path in (directory / "mammocad-results").glob("*-*.*"))
    assert written == ["html", "json", "overlay.png", "stages.png"]
    assert (directory / err.rpartition("open ")[2].strip()).is_file()


def test_json_option_prints_only_json_lines(directory):
    status, out, err = mammocad(
        "detect", "case.dcm", "film.png", *SPOTS, "--json", "--threshold", 0.8, cwd=directory
    )
    success, failure = map(json.loads, out.splitlines())
    assert status == 1
    assert (success["file"], [finding["kind"] for finding in success["findings"]]) == ("case.dcm", ["mass"])
    assert failure["file"] == "film.png" and "--spacing" in failure["error"] and "findings" not in failure
    assert "2/2" in err and "1 analysed, 1 failed" in err
    assert len(list(directory.iterdir())) == 2


@pytest.mark.skipif(sys.platform == "win32", reason="sends a signal")
def test_sigint_exits_with_status_130(directory):
    def restore_sigint():  # a shell's background job would ignore it
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    slow = "--set", "pause=2", "--threads", 1, "--spacing", 0.1, "--json"
    with start("detect", ".", *SPOTS, *slow, cwd=directory, preexec_fn=restore_sigint) as process:
        assert process.stdout.readline()
        process.send_signal(signal.SIGINT)
        assert "Traceback" not in process.communicate()[1]
    assert process.returncode in (130, -signal.SIGINT)  # alike to a shell


def test_detect_accepts_two_spacings_and_a_local_method(directory):
    (directory / "custom.py").write_text(
        "import sys\ndef find(image):\n    assert 'pydicom' not in sys.modules\n    return []\n"
    )
    status, out, _ = mammocad(
        "detect", "film.png", "--method", "custom:find", "--spacing", "0.1,0.2", cwd=directory
    )
    assert status == 0
    assert "0.1 x 0.2 mm" in out and "no findings" in out


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--spacing", "0,07"], "with a point"),
        (["--spacing", "70"], "70 mm is impossible"),
        (["--threshold", "50"], "at most 1"),
        (["--threshold", "lump=0.5"], "lump"),
        (["--threshold", "mass=high"], "KIND=NUMBER"),
        (["--set", "colour=red"], "no option 'colour'"),
        (["--model", "film.png"], "not a usable mammocad model"),
        (["-o", "film.png/out"], "cannot write"),
    ],
)
def test_invalid_setting_prints_a_message_and_writes_nothing(directory, arguments, cause):
    status, out, err = mammocad("detect", "case.dcm", *SPOTS, *arguments, cwd=directory)
    assert status != 0 and out == ""
    assert cause in " ".join(err.split()) and "Traceback" not in err
    assert len(list(directory.iterdir())) == 2


@pytest.mark.skipif(sys.platform != "linux", reason="needs file names of any bytes, and a file size limit")
def test_detect_escapes_file_names_and_reports_a_full_disk(directory):
    import resource

    (directory / "case.dcm").rename(directory / "[red]\x1b[2J\udcff.dcm")
    status, out, _ = mammocad("detect", ".", *SPOTS, "--spacing", 0.1, cwd=directory)
    assert status == 0
    assert r"[red]\x1b[2J\udcff.dcm" in out

    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    status, _, err = mammocad(
        "detect", ".", *SPOTS, "--spacing", 0.1, "-o", "full", cwd=directory, preexec_fn=limit_file_size
    )
    assert status == 1
    assert "error: cannot write" in err and "Traceback" not in err
    assert not list((directory / "full").rglob("*partial")) + list((directory / "full").glob("*.json"))


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (["Mass=0.95"], {"mass": 0.95, "calcifications": 0.5}),
        (["mass=0.2", "0.8"], {"mass": 0.2, "calcifications": 0.8}),
    ],
)
def test_threshold_option_accepts_a_kind(directory, values, expected):
    options = [part for value in values for part in ("--threshold", value)]
    _, out, _ = mammocad("detect", "case.dcm", *SPOTS, "--json", *options, cwd=directory)
    assert json.loads(out)["thresholds"] == expected
