import os
from pathlib import Path

import pytest
from bench.dicom_peers import Archive

from mammocad import phantom
from tools import program


@pytest.fixture(scope="module", autouse=True)
def prepare_environment():
    """Require DCMTK, and let the node import the tests' methods."""
    program("dcmdump")
    paths = [str(Path(__file__).parent.parent / "support"), os.environ.get("PYTHONPATH")]
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", os.pathsep.join(filter(None, paths)))
        yield


@pytest.fixture(scope="session")
def views():
    return [view.image for view in phantom.simulate_study(shape=(480, 360), spacing_mm=0.5, clusters=0)]


@pytest.fixture
def archive(tmp_path):
    with Archive(tmp_path / "archive") as archive:
        yield archive
