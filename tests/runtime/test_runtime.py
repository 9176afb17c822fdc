import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import mammocad
from mammocad import _core, filters, morphology
from strategies import noise
from tools import run_python

INFO = mammocad.build_info()
needs_openmp = pytest.mark.skipif(not INFO["openmp"], reason="built without OpenMP")


@pytest.mark.parametrize("name", [n for n in INFO["instruction_sets"] if n != INFO["instruction_set"]])
def test_the_kernel_tests_pass_on_the_other_instruction_sets(name):
    code = """
        import sys, mammocad, pytest
        assert mammocad.build_info()["instruction_set"] == sys.argv[1]
        sys.exit(pytest.main(["-qx", "-p", "no:cacheprovider", sys.argv[2]]))
    """
    run_python(code, name, Path(__file__).parents[1] / "kernels", timeout=600, MAMMOCAD_ISA=name)


def test_import_rejects_unknown_instruction_set():
    with pytest.raises(AssertionError, match="MAMMOCAD_ISA must be baseline, avx2 or avx512, not sse9"):
        run_python("import mammocad.morphology", MAMMOCAD_ISA="sse9")


def test_a_kernel_module_loads_no_other_library():
    code = """
        import sys, numpy
        before = set(sys.modules)
        import mammocad.morphology
        print(*{name.split(".")[0] for name in set(sys.modules) - before} - sys.stdlib_module_names)
    """
    assert set(run_python(code).stdout.split()) - {"numpy"} == {"mammocad"}


@needs_openmp
@pytest.mark.parametrize("count", [1, 3])
def test_omp_num_threads_is_respected(count):
    printed = run_python(
        "import mammocad; print(mammocad.get_num_threads())", OMP_NUM_THREADS=str(count)
    ).stdout
    assert int(printed) == min(count, _core.cpu_quota(""))


@needs_openmp
def test_threadpoolctl_is_respected():
    for count in (1, 3):
        with threadpool_limits(count, "openmp"):
            assert mammocad.get_num_threads() == min(count, _core.cpu_quota(""))


@needs_openmp
def test_set_num_threads_preserves_host_thread_count():
    def counts():
        return {pool["filepath"]: pool["num_threads"] for pool in threadpool_info()}

    before = counts()
    mammocad.set_num_threads(5)
    try:
        filters.gaussian(noise((500, 500), "uint8"), 2)
        assert mammocad.get_num_threads() == 5
        assert counts() == before
    finally:
        mammocad.set_num_threads(None)


@pytest.mark.parametrize(
    ("groups", "files", "expected"),
    [
        ("0::/", {"cpu.max": "100000 100000"}, 1),
        ("0::/pod/app", {"pod/cpu.max": "250000 100000", "pod/app/cpu.max": "max 100000"}, 3),
        (
            "3:cpuset:/\n2:cpu,cpuacct:/docker/1f",
            {"cpu/cpu.cfs_quota_us": "50000", "cpu/cpu.cfs_period_us": "100000"},
            1,
        ),
        ("2:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 2**20),
        ("0::/", {"cpu.max": "max 100000"}, 2**20),
    ],
)
def test_a_containers_cpu_quota_is_read(tmp_path, groups, files, expected):
    for name, text in {
        "proc/self/cgroup": groups,
        **{f"sys/fs/cgroup/{k}": v for k, v in files.items()},
    }.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert _core.cpu_quota(str(tmp_path)) == expected


@pytest.mark.skipif(not hasattr(os, "fork"), reason="no fork")
def test_a_forked_child_does_not_hang():
    code = """
        import multiprocessing, numpy as np, mammocad
        mammocad.set_num_threads(3)
        image = np.random.default_rng(0).random((700, 700))
        def work(_):
            return mammocad.filters.gaussian(image, 2).sum()
        expected = work(0)
        with multiprocessing.get_context("fork").Pool(2) as pool:
            assert pool.map_async(work, range(4)).get(30) == [expected] * 4
        assert work(0) == expected
    """
    run_python(code)


@needs_openmp
@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="no affinity")
def test_a_worker_that_leaves_the_callers_core_keeps_its_affinity():
    code = """
        import os, time, numpy as np, mammocad
        mammocad.set_num_threads(2)
        image, allowed = np.ones((300, 300)), os.sched_getaffinity(0)
        for cores in [{min(allowed)}, allowed] * 10:  # The first gathers all threads on one core.
            for thread in os.listdir("/proc/self/task"):
                os.sched_setaffinity(int(thread), cores)
            mammocad.filters.gaussian(image, 2)
            assert all(os.sched_getaffinity(int(t)) == cores for t in os.listdir("/proc/self/task"))
            time.sleep(0.02)  # After a stall, the caller works alone for a while.
    """
    run_python(code, OMP_WAIT_POLICY="passive")


def test_kernels_support_concurrent_python_threads():
    images = [noise((400, 500), "uint16", seed) for seed in range(8)]

    def work(image):
        return filters.wiener(morphology.white_tophat(image, morphology.disk(3)), 5)

    expected = [work(image) for image in images]
    with ThreadPoolExecutor(8) as pool:
        np.testing.assert_array_equal(list(pool.map(work, images * 5)), expected * 5)


def test_kernel_releases_gil():
    image, ticks = noise((1000, 1000), "uint16"), 0
    worker = threading.Thread(target=filters.median, args=(image, 101))
    worker.start()
    while worker.is_alive():
        ticks += 1
        time.sleep(0.001)
    assert ticks > 3


@pytest.mark.skipif(not hasattr(os, "fork"), reason="no count of page faults")
def test_pool_does_not_evict_large_block_for_small_result():
    code = """
        import resource, numpy as np
        from mammocad import morphology
        image = np.ones((4000, 4000))
        for rows in (4000, 400, 4000, 400, 4000):
            before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
            morphology.erode(image[:rows], [[1]])
        print(resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before)
    """
    # Fresh memory would take 61 faults even in huge pages.
    assert int(run_python(code, OMP_NUM_THREADS="1").stdout) < 30


def test_recycled_memory_is_never_shared_with_a_live_view():
    image = noise((600, 600), "uint8")
    view = filters.median(image, 3)[100:]
    expected = view.copy()
    for _ in range(3):
        assert not np.shares_memory(view, filters.median(255 - image, 3))
    np.testing.assert_array_equal(view, expected)
