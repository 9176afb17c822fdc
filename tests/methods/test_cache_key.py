import shutil
import sys
from pathlib import Path

import pytest

import mammocad


def test_key_changes_with_package_code_and_weights(tmp_path, monkeypatch):
    from mammocad.methods import _cache_key

    package = tmp_path / "mammocad"
    shutil.copytree(
        Path(mammocad.__file__).parent, package, ignore=shutil.ignore_patterns("*.so", "default*")
    )
    monkeypatch.setattr(_cache_key, "_PACKAGE_DIRECTORY", package)
    monkeypatch.setattr(_cache_key, "_hash_package", _cache_key._hash_package.__wrapped__)
    method = mammocad.methods.get("tophat-kmeans")
    keys = {method.compute_cache_key(), method.compute_cache_key()}
    assert len(keys) == 1
    for name in ("weights/anatomy.npz", "filters.py"):
        (package / name).write_bytes((package / name).read_bytes()[::-1])
        keys.add(method.compute_cache_key())
    assert len(keys) == 3


@pytest.mark.parametrize("name", ["custom.py", "helper.py", "lazy/inner.py", "weights.txt", "table.txt"])
def test_key_changes_with_custom_method_dependencies(tmp_path, monkeypatch, name):
    files = {
        "custom.py": "import helper\ndef find(image):\n    from lazy import inner\n    open('weights.txt')\n",
        "helper.py": "from pathlib import Path\nTABLE = Path(__file__).with_name('tab' + 'le.txt')\n",
        "lazy/inner.py": "",
        "weights.txt": "1",
        "table.txt": "1",
        "unrelated.txt": "1",
    }
    (tmp_path / "lazy").mkdir()
    for file_name, text in files.items():
        (tmp_path / file_name).write_text(text)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    method = mammocad.methods.get("custom:find")
    try:
        first_key = method.compute_cache_key()
        (tmp_path / "unrelated.txt").write_text("2")
        assert method.compute_cache_key() == first_key
        (tmp_path / name).write_text(files[name] + "2")
        assert method.compute_cache_key() != first_key
    finally:
        del sys.modules["custom"], sys.modules["helper"]
