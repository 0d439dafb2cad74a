"""Keeps the parts of a Dask collection between passes, and runs a job on each of them."""

import asyncio
import functools
import math
import pickle
import threading
import weakref
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any
from uuid import uuid4

import cloudpickle
import dask.array
import dask.threaded
from dask.highlevelgraph import HighLevelGraph

from gpuclust.backend.dispatch import get_backend
from gpuclust.data.dask_parts import Part, adds_in_any_order, spilled
from gpuclust.data.source import add
from gpuclust.data.spill import Spill

#: `job(part, number)` gives a list of results. A bad input is a result too, so that the first can be raised.
Job = Callable[[Part, int], list[Any]]

#: The number of a part and its results, or those of a batch added up.
Report = tuple[int, list[Any]]

#: A task needs all its parts in memory at once, so a worker that spills to disk gets batches of this size.
_BATCH_BYTES = 256 << 20
#: The time between two signs of life to the scheduler: well under any idle timeout in use.
_AWAKE_SECONDS = 0.5


def key_names() -> Callable[[int], str]:
    """Keys for the parts of a new source."""
    return f"gpuclust-{uuid4().hex}-{{}}".format


def shared(frozen: bytes) -> Any:
    """A pickle as a node of its own, so that a worker gets it once. It also keeps the tasks that use it from
    being fused with those that make the parts, which can then be taken from memory.
    """
    return dask.delayed(frozen, name=f"gpuclust-job-{uuid4().hex}")


def hold(parts: list[Any]) -> "Workers | Here":
    """Compute delayed parts: on the cluster of the current `distributed.Client`, if there is one."""
    client = getattr(dask.base.get_scheduler(), "__self__", None)  # A client's `get`, or a local function.
    return Workers(client, parts) if hasattr(client, "who_has") else Here(parts)


def _optimized(parts: list[Any]) -> tuple[Any, list[str]]:
    """A graph and its keys, fused as the labels' graph will be: a scheduler warns of a key with two forms."""
    keys = [part.key for part in parts]
    return dask.array.optimize(HighLevelGraph.merge(*(part.dask for part in parts)), keys), keys


class Here:
    """With no cluster: Dask's threads compute each part once, into temporary files."""

    def __init__(self, parts: list[Any]) -> None:
        spill = Spill()
        stores = [dask.delayed(lambda part: spilled(part, spill))(part) for part in parts]
        self.handles = dask.threaded.get(*_optimized(stores))

    def run(self, job: Job, adding: bool = False) -> Iterator[Any]:
        return (result for number, part in enumerate(self.handles) for result in job(part, number))

    def fetch(self, number: int) -> Part:
        return self.handles[number]


class Workers:
    """Parts that stay in the memory of a cluster's workers.

    A task costs the scheduler as much as a pass over many thousands of rows, and its result has to travel.
    So a pass has a task for each *batch*, some parts that lie on one worker, and not for each part. Dask runs
    a task where its parts lie, and makes again what a dead worker held.
    """

    def __init__(self, client: Any, parts: list[Any]) -> None:
        self._client = client
        finished = threading.Event()
        weakref.finalize(self, finished.set)
        threading.Thread(target=_keep_awake, args=(client, finished), daemon=True).start()
        client.run(_warm_up, on_error="ignore")
        self.handles = client.get(*_optimized(parts), sync=False)
        self._sizes: dict[str, int] = {}
        self._threads: dict[str, int] = {}

    def run(self, job: Job, adding: bool = False) -> Iterator[Any]:
        """The results in order. With `adding`, a batch adds up those whose sum does not depend on order."""
        batches = self._batches()
        parts = [[self.handles[number] for number in batch] for batch in batches]
        # Not as a keyword, of which Dask makes a task under one key for all passes.
        jobs = [cloudpickle.dumps(job)] * len(batches)
        tasks = self._client.map(_do_batch, parts, batches, jobs, adding=adding, pure=False)
        reports = [report for answer in self._client.gather(tasks) for report in pickle.loads(answer)]
        for _, results in sorted(reports, key=lambda report: report[0]):
            for result in results:
                if isinstance(result, ValueError):
                    raise result
                yield result

    def fetch(self, number: int) -> Part:
        return self.handles[number].result()

    def _batches(self) -> list[list[int]]:
        """The numbers of the parts, in batches. A part that no worker holds yet is a batch by itself."""
        holders = self._client.who_has(self.handles)
        shares, batches = defaultdict[str, list[int]](list), []
        for number, handle in enumerate(self.handles):
            if holders.get(handle.key):
                shares[min(holders[handle.key])].append(number)  # Two workers may hold copies.
            else:
                batches.append([number])
        if shares.keys() - self._threads.keys() or (shares and len(self._sizes) < len(self.handles)):
            held = [self.handles[number].key for share in shares.values() for number in share]
            self._sizes |= self._client.nbytes(held, summary=False)
            self._threads = self._client.nthreads()
        for worker, share in shares.items():
            size = sum(self._sizes.get(self.handles[number].key, 0) for number in share)
            count = min(max(self._threads.get(worker, 1), math.ceil(size / _BATCH_BYTES)), len(share))
            batches += [share[first::count] for first in range(count)]
        return batches


def _keep_awake(client: Any, finished: threading.Event) -> None:
    """Send empty tasks until `finished`. A cluster with an idle timeout would take the work that the client
    does between two passes, such as merging a sample, for the end of the job.
    """
    while not finished.wait(_AWAKE_SECONDS) and client.status == "running":
        with suppress(Exception):  # The client may close at any time. The fit itself reports what matters.
            client.submit(bool, pure=False).result(timeout=_AWAKE_SECONDS)


async def _warm_up() -> None:
    """Import the kernels. Otherwise the worker that is first to do so takes more than its share of parts."""
    await asyncio.to_thread(get_backend, "cpu")


def _do_batch(parts: list[Part], numbers: list[int], job: bytes, adding: bool) -> bytes:
    """The pickled reports on these parts."""
    reports: list[Report] = []
    total: list[Any] = []
    for part, number in zip(parts, numbers, strict=True):
        try:
            results = pickle.loads(job)(part, number)
        except ValueError as error:
            results = [error]
        if adding and all(map(adds_in_any_order, results)):
            total = [functools.reduce(add, total + results)] if results else total
        else:
            reports.append((number, results))
    return cloudpickle.dumps([*reports, (numbers[0], total)])
