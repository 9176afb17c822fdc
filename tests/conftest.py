import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=60,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.register_profile("thorough", settings.get_profile("seeded"), derandomize=False, max_examples=500)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def isolate_application_directory(tmp_path_factory):
    """Keep the patient records that ``Model.save`` writes out of the user's home directory."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CONFIG_HOME", str(tmp_path_factory.mktemp("config")))
        yield


@pytest.fixture(scope="session")
def data():
    """The directory of public data sets. If MAMMOCAD_DATA is set, missing data fails a test."""
    if not os.environ.get("MAMMOCAD_DATA"):
        pytest.skip("MAMMOCAD_DATA is not set")
    directory = Path(os.environ["MAMMOCAD_DATA"]).resolve()
    if not directory.is_dir():
        pytest.fail(f"MAMMOCAD_DATA is {directory}, which is not a directory")
    return directory
