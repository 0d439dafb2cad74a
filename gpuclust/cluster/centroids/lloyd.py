"""Lloyd's iteration (Lloyd, 1982): the one loop behind every K-means, and its step for plain means."""

import math
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from gpuclust.backend.arrays import Array
from gpuclust.backend.portable import Backend
from gpuclust.backend.portable.centroids import squared_lengths
from gpuclust.backend.sums import Sums
from gpuclust.cluster.centroids.checkpoint import Checkpoint
from gpuclust.cluster.centroids.passes import (
    Assignment,
    Picks,
    costs_by_label,
    furthest_rows,
    mean_variance,
    tally,
)
from gpuclust.data.source import Block, Source
from gpuclust.data.sparse import SparseSource
from gpuclust.data.wild import wild_beyond
from gpuclust.progress import task
from gpuclust.stats.means import exact_means

#: A sample of so many rows seldom misses a variance by the factor `_INFLATED`, unless it misses wild rows.
_SAMPLE_ROWS = 251
_INFLATED = 4
#: The most centres whose gaps to their nearest are measured.
_SAMPLE_CENTERS = 32


class Partition(Protocol):
    """A rule that labels rows, such as an `Assignment`."""

    @property
    def centers(self) -> Array: ...

    def labels(self, block: Block) -> Array: ...

    def measure(self, block: Block) -> tuple[Array, Array]: ...


class Step(NamedTuple):
    """The rows assigned once, and what follows from that."""

    partition: Partition
    #: The weight of each cluster, on the host.
    sizes: np.ndarray
    #: The next state: for plain means, the centres.
    next: Array
    #: The summed squared move of the centres to the next state; inf if an empty cluster has taken a row.
    shift: float


class Model(Protocol):
    """What a cluster is."""

    @property
    def source(self) -> Source: ...

    def step(self, state: Array, last: Step | None) -> Step: ...


class Fit(NamedTuple):
    """The last assignment of a run."""

    partition: Partition
    sizes: np.ndarray
    n_iter: int

    def costs(self, source: Source) -> np.ndarray:
        """Each cluster's share of the objective. It takes a pass."""
        return costs_by_label(source, self.partition.measure, len(self.sizes))


def lloyd(
    model: Model, start: Array, max_iter: int, tolerance: float, checkpoint: Checkpoint | None = None
) -> Fit:
    """Iterate until the centres' summed squared move is at most `tolerance`; then assign once more."""
    stage = (checkpoint or Checkpoint()).stage()
    n_iter = int(stage.saved.get("n_iter", 0))
    settled = bool(stage.saved.get("settled", False))
    state = model.source.backend.asarray(stage.saved.get("state", start))
    with task("K-means", max_iter) as advance:
        advance(n_iter)
        step = model.step(state, None)
        # A run does not end on an assignment that left a cluster empty, if a row can fill it.
        while n_iter < max_iter and (not settled or step.shift == math.inf):
            n_iter += 1
            settled = step.shift <= tolerance
            stage.save(n_iter=n_iter, settled=settled, state=step.next)
            if step.shift > 0:
                step = model.step(step.next, step)
            advance()
    return Fit(step.partition, step.sizes, n_iter)


def tolerance_for(source: Source, tol: float, start: Array) -> float:
    """`tol` times the mean variance of the features, as in scikit-learn.

    Far rows can make that so large that the run would end early. If they are a few, such as fill values,
    the variance of the others takes its place. If they are many, the usual squared gap between neighbouring
    centres does. That is 0 if most centres are repeats, as those of a random start on a fill value are.
    """
    if not tol:
        return 0.0
    variance = _tame_variance(source)
    gap = _usual_squared_gap(source.backend, start)
    inflated = variance > 1000 * start.shape[0] * gap
    return tol * (gap if inflated else variance)


def _usual_squared_gap(backend: Backend, centers: Array) -> float:
    """The median, over some of the centres, of the squared distance to the nearest other."""
    k = centers.shape[0]
    if k == 1:
        return math.inf
    sample = backend.asarray(centers[:: math.ceil(k / _SAMPLE_CENTERS), :])
    squares = backend.to_host(backend.squared_distances(sample, centers))
    gaps = np.partition(squares, 1, axis=1)[:, 1]  # The least is a centre's distance to itself.
    return float(np.sort(gaps)[(len(gaps) - 1) // 2])


def _tame_variance(source: Source) -> float:
    """The mean variance of the features; that of a sample's tame rows, if wild ones make most of it."""
    variance = mean_variance(source)
    if isinstance(source, SparseSource):
        return _tame_sparse_variance(source, variance)
    rows = np.arange(0, source.n_rows, math.ceil(source.n_rows / _SAMPLE_ROWS))
    sample = source.backend.to_host(source.take(rows)).astype(np.float64)
    middle = np.sort(sample, axis=0)[len(rows) // 2]
    from_middle = np.linalg.norm(sample - middle, axis=1)
    usual_radius = np.sort(from_middle)[len(rows) // 2]
    if variance * source.n_features <= _INFLATED * usual_radius**2:
        return variance  # As on most data, with no need to look for a fence.
    tame = float(sample[from_middle <= wild_beyond(from_middle)].var(axis=0).mean())
    return tame if variance > _INFLATED * tame else variance


def _tame_sparse_variance(source: SparseSource, variance: float) -> float:
    """The middle of sparse rows is the origin."""
    squares = source.backend.to_host(source.rows.squares)
    tame = squares[np.sqrt(squares) <= wild_beyond(np.sqrt(squares))].mean() / source.n_features
    return float(tame) if variance > _INFLATED * tame else variance


@dataclass(frozen=True)
class Means:
    """A cluster is the mean of its rows; with `spherical`, that mean scaled to length 1."""

    source: Source
    spherical: bool = False

    def step(self, state: Array, last: Step | None) -> Step:
        """Assign each row to its nearest centre, and move each centre to the mean of its rows."""
        before = last and last.partition
        assignment = before.then(state) if isinstance(before, Assignment) else Assignment(state)
        sums = tally(self.source, assignment).sums
        means, report = move_centers(self.source, sums, state, self.spherical)
        sizes, moves = self.source.backend.to_host(report)  # The iteration's only read-back.
        if not sizes.all() and (refilled := self._refill(assignment, sums, np.flatnonzero(sizes == 0))):
            means, _ = move_centers(self.source, refilled, state, self.spherical)
            return Step(assignment, sizes, means, math.inf)
        return Step(assignment, sizes, means, float(moves.sum()))

    def _refill(self, assignment: Assignment, sums: Sums, empty: np.ndarray) -> Sums | None:
        """The sums once each empty cluster has taken one of the furthest rows; None if no row is apart."""
        backend = self.source.backend
        grid = self.source.grid
        k = assignment.centers.shape[0]
        picks = rows_apart(self.source, assignment, len(empty))
        count = picks.keys.shape[0]
        if not count:
            return None
        new_labels = backend.asarray(empty[:count], backend.xp.int32)
        joining = backend.sum_by_label(picks.rows, new_labels, k, picks.weights, grid)
        leaving = backend.sum_by_label(picks.rows, picks.labels, k, -picks.weights, grid)
        return sums + joining + leaving


def move_centers(source: Source, sums: Sums, centers: Array, unit: bool = False) -> tuple[Array, Array]:
    """As `Backend.move_centers`, but right also beside values as large as a fill value."""
    backend = source.backend
    means, report = backend.move_centers(sums, centers, unit)
    if source.extent.peak <= 2.0**53:
        return means, report
    # A second rounding at this size outweighs ordinary rows. Rows of length 1 never get here.
    sizes = backend.to_host(report)[0]
    means = backend.asarray(np.where(sizes[:, None] > 0, exact_means(sums), backend.to_host(centers)))
    own = backend.asarray(np.arange(len(sizes), dtype=np.int32))
    moves = backend.to_host(backend.squared_errors(means, centers, own))
    return means, np.stack([sizes, moves])


def rows_apart(source: Source, partition: Partition, most: int) -> Picks:
    """The rows furthest from their centres, for empty clusters to take."""

    def apart(block: Block) -> tuple[Array, Array]:
        # The mean of equal rows may miss them by a rounding. Taking one would start an endless swap.
        backend = block.backend
        xp = backend.xp
        labels, errors = partition.measure(block)
        # The square of a few last digits of each centre.
        rounding = 2.0**-100 * squared_lengths(backend, backend.asarray(partition.centers))
        differs = errors > xp.take(rounding, labels)
        return labels, errors * xp.astype(differs, xp.float64)

    return furthest_rows(source, apart, most)
