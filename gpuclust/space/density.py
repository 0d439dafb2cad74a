"""Core distances, and searches in which a row's core distance is the least that it can cost to reach it.

A row's *core distance* is the least radius that holds `min_samples` rows, itself included. Spaces here hold
distinct rows, each of which counts as many as its weight. Results are on the host.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gpuclust.backend.portable.search import Groups, Neighbors
from gpuclust.data.sampling import even_rows
from gpuclust.space.base import Space

#: A search of all rows at once has shortcuts of its own. It is cut up only past so many neighbours (256 MB).
_MOST_NEIGHBORS = 1 << 24
#: A search that found too few rows asks again for this many times as many.
_GROWTH = 4
#: A least gap that so many rows share is no accident: by chance only two do, which are each other's nearest.
_SHARED_GAPS = 10
#: Equal steps differ by up to this share once float32 has scaled them.
_ROUNDING = 1e-3
#: A column with fewer values may hold categories or groups. With so many, evenly spaced, it is a measure.
_LEVELS = 8
#: The rows that show the columns' steps; and the most columns among which one step sets rows apart.
_GRID_ROWS, _GRID_COLUMNS = 10_000, 16


class Cores(NamedTuple):
    distances: np.ndarray
    #: Each query's first few neighbours. A row of the space is among its own.
    lists: Neighbors


def nearest_on_host(space: Space, queries: Space, k: int, groups: Groups | None = None) -> Neighbors:
    groups = None if groups is None else (space.backend.asarray(groups[0]), space.backend.asarray(groups[1]))
    return Neighbors(*map(space.backend.to_host, space.index.nearest(queries.rows, k, groups)))


def find_cores(space: Space, weights: np.ndarray, queries: Space, min_samples: int, listed: int = 1) -> Cores:
    """The queries' core distances, and their `listed` nearest rows. If too few rows exist, it is inf."""
    listed = min(listed, space.n)
    distances = np.full(queries.n, np.inf)
    batches = []
    left = np.arange(queries.n)
    k = first_k = max(min_samples, listed)
    while len(left):
        for some, found in searches(space, queries, left, k):
            distances[some] = radii_holding(found, weights, min_samples)
            if k == first_k:
                batches.append([np.ascontiguousarray(each[:, :listed]) for each in found])
        left = np.flatnonzero((distances == np.inf) & (k < space.n) & (weights.sum() >= min_samples))
        k *= _GROWTH  # Only weights under 1 leave any.
    lists = batches[0] if len(batches) == 1 else map(np.vstack, zip(*batches, strict=True))
    return Cores(distances, Neighbors(*lists))


def searches(
    space: Space, queries: Space, numbers: np.ndarray, k: int, groups: Groups | None = None
) -> Iterator[tuple[np.ndarray, Neighbors]]:
    """The k nearest rows, or all, for the queries with these rising numbers, in batches."""
    k = min(k, space.n)
    step = max(_MOST_NEIGHBORS // k, 1)
    for start in range(0, len(numbers), step):
        some = numbers[start : start + step]
        asking = queries if len(some) == queries.n else queries.subset(some)
        their_groups = None if groups is None else (groups[0][some], groups[1])
        yield some, nearest_on_host(space, asking, k, their_groups)


def radii_holding(lists: Neighbors, weights: np.ndarray, wanted: int | np.ndarray) -> np.ndarray:
    """For each list, the distance at which its rows' weights add up to `wanted`; inf if they never do."""
    n, k = lists.indices.shape
    if weights.min() == weights.max() == 1:
        places = np.broadcast_to(np.subtract(wanted, 1), n)
    else:
        places = np.count_nonzero(wanted > weights[lists.indices].cumsum(axis=1).T, axis=0)
    return np.where(places < k, lists.distances[np.arange(n), np.minimum(places, k - 1)], np.inf)


def grid_step(space: Space, lists: Neighbors) -> float:
    """The step of the grid on which the rows lie, as integer pixels do; 0 if they show none.

    On a grid, equal rows are only rows within a step of each other, and no sign of an infinite density.
    """
    return max(_least_shared_gap(lists), _longest_column_step(space))


def _least_shared_gap(lists: Neighbors) -> float:
    """This needs only distances, so it serves every metric."""
    gaps = lists.distances[:, 1:2]
    gaps = gaps[gaps > 0]
    shared = gaps[gaps <= gaps.min(initial=np.inf) * (1 + _ROUNDING)]
    return float(shared.max()) if len(shared) >= _SHARED_GAPS else 0.0


def _longest_column_step(space: Space) -> float:
    """This finds a grid whose columns have unlike steps, or which a few rows are off, as imputed ones are."""
    backend, d = space.backend, space.rows.shape[1]
    if space.metric.term not in ("square", "absolute", "peak", "power") or d > _GRID_COLUMNS:
        return 0.0
    sample = backend.to_host(space.take(even_rows(np.ones(space.n), _GRID_ROWS)))
    levels = [np.unique(column).astype(np.float64) for column in sample.T]
    steps = np.array([_even_step(each) for each in levels])
    if not steps.any():
        return 0.0
    origin = backend.asarray(np.zeros((1, d)))

    def lengths(moves: np.ndarray) -> np.ndarray:
        """The distance that a move along each column makes."""
        return backend.to_host(backend.pairwise(origin, backend.asarray(np.diag(moves)), space.metric))[0]

    # A step that spans the other columns' whole spread parts groups. The widest must not judge its own.
    quartiles = np.array([np.quantile(each, [0.25, 0.75]) for each in levels])
    spreads = np.sort(lengths(quartiles[:, 1] - quartiles[:, 0]))
    second_widest = spreads[-2] if np.count_nonzero(spreads) > 1 else spreads[-1]
    step_lengths = lengths(steps)
    return float(step_lengths[step_lengths <= second_widest / 2].max(initial=0))


def _even_step(levels: np.ndarray) -> float:
    """The gap that over half of a column's rising values have to the next; 0 if there is none."""
    if len(levels) < _LEVELS:
        return 0.0
    gaps = np.diff(levels)
    usual = np.quantile(gaps, 0.5, method="lower")
    even = gaps[np.abs(gaps - usual) <= _ROUNDING * usual]
    return float(even.max()) if 2 * len(even) > len(gaps) else 0.0


def most_reachable(
    space: Space,
    cores: np.ndarray,
    queries: Space,
    *,
    groups: Groups | None = None,
    enough: np.ndarray | None = None,
    limits: np.ndarray | None = None,
    k: int = 1,
) -> tuple[np.ndarray, np.ndarray]:
    """For each query, the row of least max(distance, that row's core distance), and that *reachability*.

    The lowest index wins a tie. A query may settle for any row within its `enough`, and if no row is within
    its limit, it may get any, or -1 and inf.

    No row is more reachable than it is near. So the k nearest rows hold the answer as soon as one of them is
    reached within the distance of the k-th, and only the queries for which none is ask for more.
    """
    rows, least = np.empty(queries.n, np.int64), np.empty(queries.n)
    left = np.arange(queries.n)
    while len(left):
        unsettled = []
        for some, found in searches(space, queries, left, k, groups):
            rows[some], least[some], settled = _best_of(found, cores)
            if enough is not None:
                settled |= least[some] <= enough[some]
            if limits is not None:
                settled |= found.distances[:, -1] > limits[some]
            unsettled.append(some[~settled])
        left = np.concatenate(unsettled) if k < space.n else left[:0]
        k *= _GROWTH
    return rows, least


def _best_of(lists: Neighbors, cores: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each list's most reachable row, its reachability, and whether no row beyond the list can beat it."""
    reachabilities = np.maximum(lists.distances, cores[lists.indices])
    least = reachabilities.min(axis=1)
    rows = np.where(reachabilities == least[:, None], lists.indices, len(cores)).min(axis=1)
    last_distances, last_rows = lists.distances[:, -1], lists.indices[:, -1]
    settled = (least < last_distances) | ((least == last_distances) & (rows <= last_rows)) | (last_rows < 0)
    return rows, least, settled
