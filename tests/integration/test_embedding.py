"""mammocad inside a host application."""

import importlib.util
import os
import pickle
import re
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import dicom_files
import mammocad
from mammocad import phantom
from mammocad.methods import METHODS
from tools import program, run_python

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")


@pytest.fixture(scope="module")
def case(tmp_path_factory):
    pixels = phantom.simulate(shape=(600, 450)).image.pixels
    path = tmp_path_factory.mktemp("embedding") / "case.dcm"
    path.write_bytes(dicom_files.make_file_bytes(pixels, ImagerPixelSpacing=[0.2, 0.2]))
    return path


def list_findings(report):
    return [(f.kind, f.row, f.col, f.score, f.malignancy) for f in report.findings]


@pytest.mark.parametrize("method", METHODS)
def test_concurrent_and_pickled_reports_match_serial_report(case, method):
    def analyse(_):
        return mammocad.detect(mammocad.read(case), method, threshold=0)

    with ThreadPoolExecutor(6) as pool:
        reports = list(pool.map(analyse, range(12)))
    expected = analyse(0)
    for report in [*reports, pickle.loads(pickle.dumps(expected))]:
        assert (list_findings(report), report.score) == (list_findings(expected), expected.score)


@linux_only
@pytest.mark.parametrize("start_method", ["fork", "spawn"])
def test_detect_works_in_child_processes(case, start_method):
    code = """
        import multiprocessing, sys, mammocad
        mammocad.set_num_threads(2)
        image = mammocad.read(sys.argv[1])
        expected = mammocad.detect(image).score
        with multiprocessing.get_context(sys.argv[2]).Pool(2) as pool:
            assert [r.score for r in pool.map_async(mammocad.detect, [image] * 4).get(60)] == [expected] * 4
    """
    run_python(code, case, start_method)


@linux_only
def test_fork_during_mask_computation_does_not_deadlock(case):
    code = """
        import os, signal, sys, threading, mammocad
        from mammocad import anatomy, masks
        image, threshold = mammocad.read(sys.argv[1]), masks.threshold
        inside = threading.Event()
        def block_forever(*arguments):
            inside.set()
            threading.Event().wait()
        segmented, masks.threshold = anatomy.segment(image), block_forever
        threading.Thread(target=lambda: segmented.breast, daemon=True).start()
        assert inside.wait(30)
        masks.threshold = threshold
        if not os.fork():
            signal.alarm(10)
            os._exit(not anatomy.segment(image).breast.any())
        assert os.wait()[1] == 0
    """
    run_python(code, case)


LIBRARY_CALLS = {
    "mammocad": "import mammocad; score = mammocad.detect(mammocad.read(sys.argv[1])).score",
    "torch": "import torch; torch.ones(600, 600).exp().matmul(torch.ones(600, 600))",
    "sklearn": "from sklearn.cluster import KMeans; KMeans(2).fit(np.arange(9000.0).reshape(-1, 3))",
    "cv2": "import cv2; cv2.GaussianBlur(np.ones((900, 900), 'f4'), (9, 9), 2)",
}


INSTALLED = [name for name in LIBRARY_CALLS if importlib.util.find_spec(name)]


@linux_only
@pytest.mark.parametrize("first", INSTALLED)
def test_detect_works_beside_other_threaded_libraries(case, first):
    """Over the rotations, each library is loaded both before and after each other one."""
    start = INSTALLED.index(first)
    steps = [LIBRARY_CALLS[name] for name in INSTALLED[start:] + INSTALLED[:start]] * 2
    fork = """
import multiprocessing
with multiprocessing.get_context("fork").Pool(1) as pool:
    assert pool.apply_async(mammocad.detect, [mammocad.read(sys.argv[1])]).get(60).score == score
print(repr(score))
"""
    process = run_python("\n".join(["import sys, numpy as np", *steps, fork]), case, OMP_NUM_THREADS="2")
    assert float(process.stdout) == mammocad.detect(mammocad.read(case)).score


ALL_METHODS_SCRIPT = """
    import mammocad
    image = mammocad.read(sys.argv[1])
    for method in mammocad.methods.METHODS:
        mammocad.detect(image, method)
        mammocad.malignancy(image, (250, 100, 80, 80), method)
"""


def test_calls_print_nothing_and_change_no_global_state(case):
    state = """
    import locale, logging, os, random, signal, sys, threading, numpy as np
    def state():
        return (
            random.getstate(), np.random.get_state()[1].tolist(), np.geterr(), np.get_printoptions(),
            dict(os.environ), os.getcwd(), os.listdir(), list(sys.path), sys.excepthook, locale.getlocale(),
            list(logging.root.handlers), logging.root.level, signal.getsignal(signal.SIGINT),
            threading.active_count(), sys.float_info.min / 2 > 0,  # Denormals are not flushed.
        )
    os.chdir(os.path.dirname(sys.argv[1]))
    before = state()
    """
    check = """
    assert [(a, b) for a, b in zip(before, state()) if a != b] == []
    assert not {"sklearn", "matplotlib", "torch"} & set(sys.modules)
    """
    process = run_python(state + ALL_METHODS_SCRIPT + check, case)
    assert process.stdout + process.stderr == ""


@linux_only
def test_no_network_connection_is_opened(case, tmp_path):
    log = tmp_path / "calls"
    isolated = ["unshare", "--net"] if os.geteuid() == 0 else ["unshare", "--map-root-user", "--net"]
    tracer = [
        *isolated,
        program("strace"),
        "--follow-forks",
        "--seccomp-bpf",
        "--trace=%network",
        "--output",
        log,
    ]
    # The closing pair of local sockets shows that the trace would have seen a call.
    run_python(
        "\n    import socket, sys" + ALL_METHODS_SCRIPT + "    socket.socketpair()", case, prefix=tracer
    )
    calls = re.findall(r"(?m)^\d+ +(\w+\(.*)", log.read_text())
    assert any(call.startswith("socketpair") for call in calls)
    # pydicom imports urllib3, which asks whether IPv6 exists by binding a socket to ::1 and closing it.
    allowed = r'socketpair|get(sock|peer)name|socket\(AF_INET6, SOCK_STREAM|bind\(.*"::1"'
    assert [call for call in calls if not re.match(allowed, call)] == []


@linux_only
def test_memory_is_bounded_over_a_thousand_analyses(case):
    code = """
        import itertools, os, sys, mammocad
        def resident():
            return int(open("/proc/self/statm").read().split()[1]) * os.sysconf("SC_PAGE_SIZE")
        methods = itertools.cycle(mammocad.methods.METHODS)
        for index in range(1100):
            if index == 100:
                start = resident()
            mammocad.detect(mammocad.read(sys.argv[1]), next(methods))
        print(resident() - start)
    """
    assert int(run_python(code, case, timeout=400).stdout) < 5e6


@linux_only
def test_large_image_uses_under_400_megabytes(tmp_path):
    image = phantom.simulate(shape=(4096, 3328), spacing_mm=0.07).image
    np.save(tmp_path / "large.npy", image.pixels)
    code = """
        import re, sys, numpy as np, mammocad
        mammocad.set_num_threads(2)
        image = mammocad.Mammogram(np.load(sys.argv[1]), 0.07)
        for _ in range(4):
            mammocad.detect(image)
        # Unlike ru_maxrss, this is not inherited from the parent.
        print(re.search(r"VmHWM:\\s*(\\d+) kB", open("/proc/self/status").read())[1])
    """
    peak = 1024 * int(run_python(code, tmp_path / "large.npy").stdout)
    assert image.pixels.nbytes < peak < 400e6
