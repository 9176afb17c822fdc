import errno
import signal

import pytest

from mammocad.io import atomic_write, escape_csv_cell


def test_atomic_write_keeps_old_file_on_failure(tmp_path):
    path = tmp_path / "new directory" / "result.txt"
    with atomic_write(path, "w") as file:
        file.write("first")
    with pytest.raises(KeyboardInterrupt), atomic_write(path, "w") as file:
        file.write("second")
        file.flush()
        raise KeyboardInterrupt
    assert [(entry, entry.read_text()) for entry in path.parent.iterdir()] == [(path, "first")]


def test_atomic_write_names_path_and_removes_partial_file_on_full_disk(tmp_path):
    resource = pytest.importorskip("resource")
    assert signal.getsignal(signal.SIGXFSZ) == signal.SIG_IGN
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    with pytest.raises(OSError, match=r"cannot write .*big\.png") as caught:
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
        try:
            with atomic_write(tmp_path / "big.png") as file:
                file.write(bytes(2000))
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert caught.value.errno == errno.EFBIG
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1", "@A1", "\t=1", "  =1"])
def test_escape_csv_cell_quotes_formulas(text):
    assert escape_csv_cell(text) == "'" + text
