import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import mammocad
from mammocad._support.parallel import ordered_map


def test_ordered_map_preserves_order_and_bounds_prefetch():
    started = []

    def work(item):
        started.append(item)
        time.sleep(0.002 * (item % 3 == 0))
        return item

    for expected, result in enumerate(ordered_map(work, range(100), threads=3)):
        assert result == expected
        assert len(started) <= expected + 14
    assert len(started) == 100


def test_ordered_map_divides_threads_among_concurrent_items():
    both = threading.Barrier(2, timeout=20)

    def work(_):
        both.wait()
        return mammocad.get_num_threads()

    mammocad.set_num_threads(4)
    try:
        assert list(ordered_map(work, range(2))) == [2, 2]
        assert list(ordered_map(lambda _: mammocad.get_num_threads(), [0], threads=1)) == [1]
        assert mammocad.get_num_threads() == 4
    finally:
        mammocad.set_num_threads(None)


def test_ordered_map_propagates_exception_and_cancels_work():
    started = []
    with pytest.raises(ZeroDivisionError):
        list(ordered_map(lambda item: started.append(item) or 1 / (item - 3), range(1000), threads=2))
    assert len(started) < 20


def test_dask_window_grows_with_the_cluster(tmp_path):
    import dask
    from distributed import LocalCluster

    def wait_for_all_items(item):
        (tmp_path / f"item-{item}").touch()
        deadline = time.monotonic() + 30
        while len(list(tmp_path.glob("item-*"))) < 24 and time.monotonic() < deadline:
            time.sleep(0.2)
        return len(list(tmp_path.glob("item-*")))

    settings = {"n_workers": 0, "threads_per_worker": 24, "processes": False, "dashboard_address": None}
    with (
        dask.config.set({"temporary-directory": str(tmp_path / "dask")}),
        LocalCluster(host="127.0.0.1", protocol="tcp://", **settings) as cluster,
        ThreadPoolExecutor(1) as pool,
    ):
        results = pool.submit(
            list, ordered_map(wait_for_all_items, range(24), scheduler=cluster.scheduler_address)
        )
        while len(cluster.scheduler.tasks) < 16:  # the window of an empty cluster
            assert not results.done()
            time.sleep(0.05)
        cluster.scale(1)
        assert results.result() == [24] * 24
