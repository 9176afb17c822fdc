"""The executor: maps a function over items, on this machine's threads or on a Dask cluster."""

import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import islice
from typing import Any, TypeVar

from mammocad import _core
from mammocad._support import _validate, runtime
from mammocad._support.errors import InputError

Item = TypeVar("Item")
Result = TypeVar("Result")

_PREFETCH = 4  # items submitted for each worker, so that one slow item does not idle the others
_CLUSTER_POLL_SECONDS = 0.5


def ordered_map(
    function: Callable[[Item], Result],
    items: Sequence[Item],
    *,
    threads: int | None = None,
    scheduler: str | None = None,
    on_lost: Callable[[Item], Result] | None = None,
) -> Generator[Result, None, None]:
    """Yield ``function(item)`` for each item, in order, working only a few items ahead of the caller.

    Args:
        threads: The cores to use here, shared between the items and their kernels. The default is
            ``mammocad.get_num_threads()``.
        scheduler: The address of a Dask scheduler to run on instead. The function and the items must then
            pickle, and paths must mean the same on the workers. The work of a worker that dies is redone.
        on_lost: Returns the result for an item that Dask abandoned because it kept killing workers.
            Without it that is an error, like any exception from ``function``.

    >>> list(ordered_map(abs, [-1, 2, -3], threads=2))
    [1, 2, 3]
    """
    if scheduler is not None:
        return _map_on_dask(function, items, scheduler, on_lost)
    default = runtime.get_num_threads()
    threads = default if threads is None else _validate.integer(threads, "threads", 1, runtime.MAX_THREADS)
    workers = min(threads, len(items))
    if workers == 0 or (workers == 1 and threads >= default):
        return (function(item) for item in items)
    return _map_on_threads(function, items, workers, threads // workers)


def _submit_ahead(submit: Callable[[Item], Any], items: Iterable[Item], prefetch_count: int) -> Iterator[Any]:
    """Yield each item's future, with at most ``prefetch_count`` more already started."""
    futures: deque[Any] = deque()
    for item in items:
        futures.append(submit(item))
        if len(futures) > prefetch_count:
            yield futures.popleft()
    while futures:
        yield futures.popleft()


def _map_on_threads(
    function: Callable[[Item], Result], items: Sequence[Item], workers: int, threads_each: int
) -> Generator[Result, None, None]:
    pool = ThreadPoolExecutor(workers, "mammocad", _core.limit_this_thread, (threads_each,))
    try:
        for future in _submit_ahead(lambda item: pool.submit(function, item), items, _PREFETCH * workers):
            yield future.result()
    finally:
        pool.shutdown(cancel_futures=True)


def _map_on_dask(
    function: Callable[[Item], Result],
    items: Sequence[Item],
    address: str,
    on_lost: Callable[[Item], Result] | None,
) -> Generator[Result, None, None]:
    try:
        from distributed import Client, KilledWorker
    except ImportError:
        raise InputError("a scheduler needs Dask: pip install 'mammocad[dask]'") from None
    try:
        client = Client(address, set_as_default=False, timeout=10)
    except (OSError, ValueError) as error:
        raise InputError(f"no Dask scheduler answers at {address}: {error}") from None
    try:
        # A task, unlike scattered data, outlives its worker; and a model then crosses the network once.
        # Inside a partial, Dask does not search a value for futures.
        shared = client.submit(partial(_return_value, function), key=f"mammocad-{client.id}")

        def submit(item: Item) -> Any:
            return client.submit(partial(_run_on_worker, item=item), shared, pure=False)

        for item, future in zip(items, _submit_to_cluster(client, submit, items), strict=True):
            # Dask counts a worker's death against every item queued on it, so each is retried once.
            attempt = submit(item) if isinstance(future.exception(), KilledWorker) else future
            try:
                yield attempt.result()
            except KilledWorker:
                if on_lost is None:
                    raise
                yield on_lost(item)
    finally:
        client.close()


def _submit_to_cluster(client: Any, submit: Callable[[Item], Any], items: Sequence[Item]) -> Iterator[Any]:
    """Yield each item's finished future, with a submission window that follows the cluster's size."""
    from distributed import wait

    futures: deque[Any] = deque()
    remaining, window, next_poll = iter(items), 0, 0.0
    while True:
        if time.monotonic() >= next_poll:
            window = _PREFETCH * max(sum(client.nthreads().values()), 4)
            next_poll = time.monotonic() + _CLUSTER_POLL_SECONDS
        futures.extend(map(submit, islice(remaining, max(window - len(futures), 0))))
        if not futures:
            return
        try:
            with client.as_current():
                wait(futures[0], timeout=_CLUSTER_POLL_SECONDS)
        except TimeoutError:
            continue
        yield futures.popleft()


def _return_value(value: Item) -> Item:
    return value


def _run_on_worker(function: Callable[[Item], Result], item: Item) -> Result:
    _core.limit_this_thread(1)  # Dask already runs a task on each core
    return function(item)
