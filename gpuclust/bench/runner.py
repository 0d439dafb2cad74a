"""Runs a workload on each backend and beside each peer, interleaved and after a warm-up."""

import gc
import pkgutil
import statistics
import time
import warnings
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from functools import partial
from importlib import import_module
from typing import Any, NamedTuple

from gpuclust.backend.portable import Backend
from gpuclust.bench import blas, workloads
from gpuclust.bench.machine import Limits, peak_memory, timed
from gpuclust.bench.workload import Job, NoDataError, Workload
from gpuclust.progress import task

#: Ends the name of a contestant whose time includes moving the data to the card.
TRANSFER = " + transfer"
_WARM_UP_SIZE = 0.02
_TRIAL_SIZE = 0.1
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
    #: The BLAS kernel with which a peer was fastest, as threadpoolctl names it.
    blas: str | None = None
    #: Why there are no figures.
    absent: str | None = None


class Result(NamedTuple):
    workload: str
    shape: str
    entries: list[Entry]


class _Contestant:
    """Runs in this process."""

    def __init__(self, entry: Entry, prepare: Callable[[], Callable[[], Any]], card: Backend | None) -> None:
        self.entry, self.prepare, self.card = entry, prepare, card

    def first_run(self, job: Job) -> float:
        """Run once, for the memory and the checks."""
        self._run = self.prepare()
        gc.collect()
        with peak_memory(self.card) as peak:
            seconds, result = timed(self._run, self.card)
        self.entry.peak_bytes = peak[0]
        self.entry.checks = {name: float(value) for name, value in job.check(result).items()}
        return seconds

    def sample(self) -> float:
        return _sample(self._run, self.card)


class _PeerInChild(_Contestant):
    """Runs in whichever child has the best BLAS kernel for it, as a small version of the job shows."""

    def __init__(self, entry: Entry, workload: Workload, size: float, children: list[blas.Child]) -> None:
        self.entry, self.card = entry, None
        self._workload, self._size, self._children = workload, size, children

    def first_run(self, job: Job) -> float:
        def trial(child: blas.Child) -> float:
            child.call(_first_run_here, self._workload, self._size * _TRIAL_SIZE, self.entry.name)
            return child.call(_sample_here, self.entry.name)

        self._child = min(self._children, key=trial)
        seconds, entry = self._child.call(_first_run_here, self._workload, self._size, self.entry.name)
        vars(self.entry).update(vars(entry))
        return seconds

    def sample(self) -> float:
        return self._child.call(_sample_here, self.entry.name)


#: In a child: the peers that it has run, by name.
_peers_here: dict[str, _Contestant] = {}


def _first_run_here(workload: Workload, size: float, name: str) -> tuple[float, Entry]:
    warnings.simplefilter("ignore")
    job = workload.make(size)
    peer = _peers_here[name] = _Contestant(Entry(name, None), job.peers[name], None)
    seconds = peer.first_run(job)
    peer.entry.blas = blas.kernel_of((job.blas or {})[name])
    return seconds, peer.entry


def _sample_here(name: str) -> float:
    return _peers_here[name].sample()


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
    with warnings.catch_warnings(), task(workload.name) as advance, ExitStack() as stack:
        warnings.simplefilter("ignore")
        try:
            small_job, job = workload.make(size * _WARM_UP_SIZE), workload.make(size)
        except NoDataError as error:
            return Result(workload.name, f"skipped. {error}", [])
        in_children = job.blas if peers and job.blas else {}
        for small in _contestants(small_job, backends, peers):
            if small.entry.name not in in_children:
                _attempt(small.entry, lambda small=small: small.prepare()())  # type: ignore[misc]
        children = [stack.enter_context(closing(blas.Child(each))) for each in blas.settings() if in_children]
        contestants = [
            _PeerInChild(each.entry, workload, size, children) if each.entry.name in in_children else each
            for each in _contestants(job, backends, peers)
        ]
        firsts = [(each, _attempt(each.entry, partial(each.first_run, job))) for each in contestants]
        running = [(each, first) for each, first in firsts if first]
        for _ in range(repeats):
            for each, first in running:
                if workload.repeated or first < _LONG_RUN:
                    each.entry.samples.append(each.sample())
                advance()
    for each, first in running:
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
