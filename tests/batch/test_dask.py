import os
import shutil
import signal
from pathlib import Path

from batches import encode_with_pixel, hash_files, run_batch, write_export
from spots import CRASH
from tools import local_cluster


def test_dask_run_survives_killed_workers(tmp_path):
    directory, slow = write_export(tmp_path / "in", 30), {"pause": 0.02}
    run_batch(directory, tmp_path / "local", options=slow)
    with local_cluster(tmp_path, allowed_failures=1) as cluster:
        worker_pid = cluster.workers[0].pid

        def kill_worker(_, summary):
            if summary.done == 2:
                os.kill(worker_pid, signal.SIGKILL)

        run_batch(
            directory,
            tmp_path / "dask",
            options=slow,
            scheduler=cluster.scheduler_address,
            on_result=kill_worker,
        )
        assert cluster.workers[0].pid != worker_pid
        assert hash_files(tmp_path / "dask") == hash_files(tmp_path / "local")

        shutil.rmtree(directory)
        (write_export(directory, 3) / "crash").write_bytes(encode_with_pixel(CRASH))
        summary, results = run_batch(directory, None, scheduler=cluster.scheduler_address)
    assert (summary.analysed, summary.failed) == (3, 1)
    assert results[0].error_code == "worker_died"


def test_worker_killed_while_writing_leaves_no_partial_file(tmp_path):
    from distributed import Client

    def die_before_each_rename():
        Path.replace = lambda *_: os._exit(1)

    directory = write_export(tmp_path / "in", 3)
    run_batch(directory, tmp_path / "local")
    with local_cluster(tmp_path, allowed_failures=3) as cluster:
        before = {worker.pid for worker in cluster.workers.values()}
        with Client(cluster, set_as_default=False) as client:
            client.run(die_before_each_rename)
        run_batch(directory, tmp_path / "dask", scheduler=cluster.scheduler_address)
        assert {worker.pid for worker in cluster.workers.values()} != before
    assert hash_files(tmp_path / "dask") == hash_files(tmp_path / "local")
