"""A thread pool for kernels that release the GIL.

Numba's own `prange` hangs after a fork and aborts under concurrent calls; plain threads do neither.
"""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from contextvars import ContextVar
from functools import cache

import joblib

#: The most operations in one call of a kernel, which Ctrl-C has to wait for: under a second.
LONGEST_CALL = 4e9
_ALONE = ContextVar("alone", default=False)


@cache
def _cores() -> int:
    return joblib.cpu_count()  # Honours the affinity mask and a container's quota.


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(max(_cores(), 4), thread_name_prefix="gpuclust")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)  # A child inherits the pool but not its threads.


def thread_count() -> int:
    """`OMP_NUM_THREADS` where it is set, else the cores that this process may use. 1 within `each_alone`."""
    if _ALONE.get():
        return 1
    asked = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return int(asked) if asked.isdigit() and int(asked) > 0 else _cores()


def grain_for(n: int, cost: float, multiple: int = 1) -> int:
    """Items per piece, when each of `n` items takes about `cost` arithmetic operations.

    A piece is large enough to repay waking a thread, and small enough to balance the load and to let
    Ctrl-C through. It depends on the thread count, so no result may depend on where pieces end.
    """
    cost = max(cost, 1.0)
    items = 2e6 / cost
    if items < n:
        items = min(max(n / (4 * thread_count()), items), LONGEST_CALL / cost)
    return max(1, -int(-items // multiple)) * multiple


def workers_for(n: int, grain: int) -> range:
    """The workers that `run` can keep busy."""
    return range(1 if n <= grain else min(thread_count(), -(-n // grain)))


def run(work: Callable[[int, int, int], object], n: int, grain: int, workers: int | None = None) -> None:
    """Call `work(worker, start, stop)` for each piece of `range(n)`.

    `worker` is below `workers` (default `thread_count()`) and no two calls at one time share it, so it
    can index scratch space. The calling thread is worker 0.
    """
    if 0 < n <= grain:  # On a small table, the rest of this function would take longer than the work.
        work(0, 0, n)
        return
    starts = iter(range(0, n, grain))

    def drain(worker: int) -> None:
        try:
            for start in starts:
                work(worker, start, min(start + grain, n))
        finally:
            for _ in starts:  # After an error or Ctrl-C, leave the others nothing to start.
                pass

    count = min(workers or thread_count(), -(-n // grain))
    others = [_pool().submit(drain, worker) for worker in range(1, count)]
    try:
        drain(0)
    finally:
        running = [other for other in others if not other.cancel()]
        if running:
            wait(running)
    for other in running:
        other.result()


def each_alone(job: Callable[[int], object], n: int, cost: float) -> None:
    """Call `job(number)` for each of `range(n)`. If they are many and short, each runs on one thread."""

    def work(_worker: int, number: int, _stop: int) -> None:
        token = _ALONE.set(True)
        try:
            job(number)
        finally:
            _ALONE.reset(token)

    if n >= 2 * thread_count() and cost <= LONGEST_CALL:
        run(work, n, 1)
    else:
        for number in range(n):
            job(number)
