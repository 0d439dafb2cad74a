"""What a benchmark is made of. Each family of algorithms lists its workloads in `workloads/`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from gpuclust.backend.portable import Backend


class NoDataError(Exception):
    """A workload's data cannot be had. The benchmark says why, and goes on."""


@dataclass(frozen=True)
class Job:
    """A workload with its data made."""

    #: The data and the parameters, in a few words.
    shape: str
    #: `ours(backend)` prepares a run of gpuclust, such as by moving the data to the card, and returns it.
    ours: Callable[[Backend], Callable[[], Any]]
    #: Each peer, by name: a function that imports and prepares it, and returns its run. One that raises
    #: ModuleNotFoundError is reported as not installed.
    peers: dict[str, Callable[[], Callable[[], Any]]]
    #: Figures that say how right a run's result is, such as {"wrong labels": 0}. It is not timed.
    check: Callable[[Any], dict[str, float]]
    #: As `peers`, for those that need a card.
    card_peers: dict[str, Callable[[], Callable[[], Any]]] | None = None
    #: As `ours`, but the run starts from the host's copy of the data.
    with_transfer: Callable[[Backend], Callable[[], Any]] | None = None
    #: For peers that spend their time in BLAS, the package that brings it. They get their best kernel.
    blas: dict[str, str] | None = None
    #: The least bytes read, and the arithmetic operations, of the plain algorithm; 0 where that says little.
    traffic: float = 0
    operations: float = 0


@dataclass(frozen=True)
class Workload:
    """A named job. `make(size)` makes its data, with `size` times the usual rows."""

    name: str
    make: Callable[[float], Job]
    #: If False, a contestant whose first full run takes 10 s or more is timed by that run alone.
    repeated: bool = True
