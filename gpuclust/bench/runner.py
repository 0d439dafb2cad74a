"""Runs a workload on each backend and beside each peer, interleaved and after a warm-up."""

import gc
import pkgutil
import statistics
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from importlib import import_module
from typing import Any, NamedTuple

from gpuclust.backend.portable import Backend
from gpuclust.bench import workloads
from gpuclust.bench.machine import Limits, peak_memory, timed
from gpuclust.bench.workload import Job, Workload
from gpuclust.progress import task

#: Ends the name of a contestant whose time includes moving the data to the card.
TRANSFER = " + transfer"
_WARM_UP_SIZE = 0.02
_LONG_RUN = 10  # Seconds.
_SHORTEST_SAMPLE = 0.1  # Seconds. A quicker job is run over and over for this long.


@dataclass
class Entry:
    """One contestant's figures."""

    name: str
    #: The backend's name, or None for a peer.
    backend: str | None
    #: The median of `samples`.
    seconds: float | None = None
    samples: list[float] = field(default_factory=list)
    #: The time of the fastest peer over this one's.
    speedup: float | None = None
    peak_bytes: int | None = None
    #: The plain algorithm's least traffic and operations per second, as shares of the measured limits.
    #: Pruning can take them past 1.
    bandwidth_share: float | None = None
    arithmetic_share: float | None = None
    checks: dict[str, float] = field(default_factory=dict)
    #: Why there are no figures.
    absent: str | None = None


class Result(NamedTuple):
    workload: str
    shape: str
    entries: list[Entry]


class _Contestant(NamedTuple):
    entry: Entry
    prepare: Callable[[], Callable[[], Any]]
    card: Backend | None


def families() -> dict[str, list[Workload]]:
    names = [module.name for module in pkgutil.iter_modules(workloads.__path__)]
    return {name: import_module(f"{workloads.__name__}.{name}").WORKLOADS for name in names}


def select(names: list[str]) -> list[Workload]:
    """The workloads with these names, or of these families, or "all"."""
    known = families()
    every = [workload for family in known.values() for workload in family]
    choices = {"all": every, **known, **{workload.name: [workload] for workload in every}}
    if unknown := [name for name in names if name not in choices]:
        raise ValueError(f"No workload is named {unknown[0]!r}. `gpuclust bench --list` names them.")
    return list(dict.fromkeys(workload for name in names for workload in choices[name]))


def _contestants(job: Job, backends: list[Backend], peers: bool) -> list[_Contestant]:
    card = next((backend for backend in backends if backend.name == "cuda"), None)
    found = []
    for backend in backends:
        name, on = f"gpuclust {backend.name}", card if backend is card else None
        found.append(_Contestant(Entry(name, backend.name), partial(job.ours, backend), on))
        if on and job.with_transfer:
            found.append(
                _Contestant(Entry(name + TRANSFER, backend.name), partial(job.with_transfer, on), on)
            )
    if peers:
        found += [_Contestant(Entry(name, None), prepare, None) for name, prepare in job.peers.items()]
    if peers and card:
        found += [
            _Contestant(Entry(name, None), prepare, card) for name, prepare in (job.card_peers or {}).items()
        ]
    return found


def _attempt(entry: Entry, action: Callable[[], Any]) -> Any:
    """A peer may fail in any way without ending the benchmark; the report says how. We may only refuse."""
    if entry.absent:
        return None
    try:
        return action()
    except ModuleNotFoundError as error:
        entry.absent = f"{error.name} is not installed"
    except Exception as error:
        if entry.backend and not isinstance(error, ValueError | ImportError):
            raise
        entry.absent = f"{type(error).__name__}: {error}"
    return None


def _sample(job: Callable[[], Any], card: Backend | None) -> float:
    gc.collect()
    time.sleep(0.15)  # The last contestant's OpenMP or BLAS threads spin for a while.
    times = [timed(job, card)[0]]
    while sum(times) < _SHORTEST_SAMPLE:
        times.append(timed(job, card)[0])
    return statistics.median(times)


def _first_run(job: Job, contestant: _Contestant) -> tuple[Callable[[], Any], float]:
    """Run once at full size, for the memory and the checks."""
    run = contestant.prepare()
    gc.collect()
    with peak_memory(contestant.card) as peak:
        seconds, result = timed(run, contestant.card)
    contestant.entry.peak_bytes, contestant.entry.checks = (
        peak[0],
        {k: float(v) for k, v in job.check(result).items()},
    )
    return run, seconds


def run_workload(
    workload: Workload,
    size: float,
    backends: list[Backend],
    limits: dict[str, Limits],
    *,
    peers: bool = True,
    repeats: int = 3,
) -> Result:
    """Measure one workload. `limits` are by backend name; a peer is held to those of where it runs."""
    with warnings.catch_warnings(), task(workload.name) as advance:
        warnings.simplefilter("ignore")
        for small in _contestants(workload.make(size * _WARM_UP_SIZE), backends, peers):
            _attempt(small.entry, lambda small=small: small.prepare()())  # type: ignore[misc]
        job = workload.make(size)
        contestants = _contestants(job, backends, peers)
        firsts = [_attempt(each.entry, partial(_first_run, job, each)) for each in contestants]
        running = [
            (each, first[0], first[1]) for each, first in zip(contestants, firsts, strict=True) if first
        ]
        for _ in range(repeats):
            for each, run, first in running:
                if workload.repeated or first < _LONG_RUN:
                    each.entry.samples.append(_sample(run, each.card))
                advance()
    for each, _, first in running:
        each.entry.samples = each.entry.samples or [first]
        each.entry.seconds = seconds = statistics.median(each.entry.samples)
        if job.traffic and (limit := limits.get("cuda" if each.card else "cpu")):
            each.entry.bandwidth_share = job.traffic / seconds / limit.bandwidth
            each.entry.arithmetic_share = job.operations / seconds / limit.arithmetic
    entries = [each.entry for each in contestants]
    fastest = min((entry.seconds for entry in entries if entry.seconds and not entry.backend), default=None)
    for entry in entries:
        entry.speedup = fastest / entry.seconds if fastest and entry.seconds else None
    return Result(workload.name, job.shape, entries)


def crossover(workload: Workload, size: float, cpu: Backend, card: Backend) -> str:
    """From what size the card, transfer included, beats the CPU. `size` is halved until it loses."""
    verdict = "the CPU is faster at this size"
    for halvings in range(16):
        job = workload.make(size / 2**halvings)
        runs = [(job.ours(cpu), None), ((job.with_transfer or job.ours)(card), card)]
        on_cpu, on_card = (min(_sample(*run) for _ in range(2)) for run in runs)
        if on_cpu <= on_card:
            return verdict
        verdict = f"the card is faster from {job.shape}"
    return f"{verdict}, the smallest tried"
