"""Keeps the parts of a Dask collection between passes, and runs a job on each of them."""

import asyncio
import pickle
from collections.abc import Callable, Iterator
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

#: The numbers of some parts, and their results.
Report = tuple[list[int], list[Any]]


def key_names() -> Callable[[int], str]:
    """Keys for the parts of a new source. A worker knows its share by them."""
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

    A round of tasks takes the scheduler as long as a pass over millions of rows. So a pass is one message
    to all workers, each of which does the parts that it has. Only the parts that no one reports on become
    tasks, and Dask then makes again what a dead worker held.
    """

    def __init__(self, client: Any, parts: list[Any]) -> None:
        self._client, self._prefix = client, parts[0].key.rpartition("-")[0]
        client.run(_warm_up, on_error="ignore")
        self.handles = client.get(*_optimized(parts), sync=False)
        self._ready = False

    def run(self, job: Job, adding: bool = False) -> Iterator[Any]:
        """The results in order. With `adding`, a worker adds up those whose sum does not depend on order."""
        frozen, reports, done = cloudpickle.dumps(job), [], set[int]()
        if self._ready:
            answers = self._client.run(_do_share, self._prefix, frozen, adding, on_error="ignore")
            for answer in answers.values():
                for report in pickle.loads(answer):
                    if done.isdisjoint(report[0]):  # Two workers may hold copies of a part.
                        reports.append(report)
                        done.update(report[0])
        if rest := [number for number in range(len(self.handles)) if number not in done]:
            task, once = dask.delayed(_do_part), shared(frozen)
            tasks = self._client.compute([task(self.handles[number], number, once) for number in rest])
            reports += [([n], results) for n, results in zip(rest, self._client.gather(tasks), strict=True)]
        self._ready = True
        for _, results in sorted(reports, key=lambda report: report[0][0]):
            for result in results:
                if isinstance(result, ValueError):
                    raise result
                yield result

    def fetch(self, number: int) -> Part:
        return self.handles[number].result()


async def _warm_up() -> None:
    """Import the kernels. Otherwise the worker that is first to do so takes more than its share of parts."""
    await asyncio.to_thread(get_backend, "cpu")


def _do_part(part: Part, number: int, job: bytes) -> list[Any]:
    try:
        return pickle.loads(job)(part, number)
    except ValueError as error:
        return [error]


async def _do_share(prefix: str, job: bytes, adding: bool, dask_worker: Any) -> bytes:
    """Reports on the parts that this worker has, made on its own threads."""
    keys = iter([key for key in dask_worker.data if isinstance(key, str) and key.startswith(prefix)])
    reports: list[Report] = []
    total: Report = [], []

    async def drain() -> None:  # One for each thread, so that spilled parts are read back only as needed.
        for key in keys:
            number, loop = int(key.rpartition("-")[2]), asyncio.get_running_loop()
            if (part := dask_worker.data.get(key)) is None:
                continue
            results = await loop.run_in_executor(dask_worker.executor, _do_part, part, number, job)
            if adding and all(map(adds_in_any_order, results)):
                total[0].append(number)
                for result in results:
                    total[1][:] = [add(total[1][0], result) if total[1] else result]
            else:
                reports.append(([number], results))

    await asyncio.gather(*(drain() for _ in range(dask_worker.state.nthreads)))
    return cloudpickle.dumps([*reports, total] if total[0] else reports)
