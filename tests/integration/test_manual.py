import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image

import dicom_files
from mammocad import phantom
from mammocad._cli import app

ROOT = Path(__file__).parents[2]
PAGES = {
    str(page.relative_to(ROOT)): page.read_text("utf-8")
    for page in [ROOT / "README.md", *ROOT.glob("docs/**/*.md")]
}
TUTORIAL = "docs/tutorial.md"


def parse_examples(text):
    return re.findall(r"(?ms)^```python\n(.*?)^```", text)


EXAMPLES = {name: parse_examples(text) for name, text in PAGES.items()}
# The examples of the last release must also run, unless they are identical to a current page's.
for section in (ROOT / "tests/integration/release_0_1/examples.txt").read_text("utf-8").split("\n## ")[1:]:
    if (examples := parse_examples(section)) not in EXAMPLES.values():
        EXAMPLES[f"0.1 {section.split()[0]}"] = examples


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """The files that the examples call case.dcm, film.png and my-data."""
    directory = tmp_path_factory.mktemp("manual")
    pixels = phantom.simulate().image.pixels
    (directory / "case.dcm").write_bytes(dicom_files.make_file_bytes(pixels, ImagerPixelSpacing=[0.2, 0.2]))
    Image.fromarray((pixels // 16).astype(np.uint8)).save(directory / "film.png")
    (directory / "my-data").mkdir()
    rows = ["image,patient,spacing_mm,kind,pathology,row,col,radius"]
    for seed in range(15):
        case = phantom.simulate(seed, shape=(450, 340), spacing_mm=0.4, clusters=0, masses=int(seed % 3 > 0))
        Image.fromarray(case.image.pixels).save(directory / "my-data" / f"{seed}.png")
        pathology = "benign" if seed % 2 else "malignant"
        lesion_rows = [f"mass,{pathology},{f.row},{f.col},{f.radius_mm / 0.4}" for f in case.lesions] or [
            ",,,,"
        ]
        rows += [f"{seed}.png,{seed},0.4,{lesion}" for lesion in lesion_rows]
    (directory / "my-data" / "lesions.csv").write_text("\n".join(rows))
    return directory


@pytest.mark.parametrize("name", sorted(name for name in EXAMPLES if EXAMPLES[name] and name != TUTORIAL))
def test_page_examples_run(name, files, tmp_path, monkeypatch):
    shutil.copytree(files, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    exec(compile("\n".join(EXAMPLES[name]), name, "exec"), {"__name__": "__main__"})


def test_tutorial_runs(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    namespace = {}
    for language, code in re.findall(r"(?ms)^```(python|sh)\n(.*?)^```", PAGES[TUTORIAL]):
        if language == "python":
            exec(code, namespace)
        elif code.startswith("mammocad "):
            result = CliRunner().invoke(app, code.split()[1:])
            assert result.exit_code == 0, result.output
    assert re.search(r"wavelet-kmeans: [1-4] of 4 masses", capsys.readouterr().out)


@pytest.mark.parametrize("name", sorted(PAGES))
def test_page_links_resolve(name):
    prose = re.sub(r"(?ms)^```.*?^```|`[^`\n]*`", "", PAGES[name])
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        target = (ROOT / name).parent / path if path else ROOT / name
        assert target.exists()
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text("utf-8"))
            assert anchor in [
                re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings
            ]
