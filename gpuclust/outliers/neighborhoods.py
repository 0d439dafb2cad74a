"""Each row's nearest other rows, for the detectors that score by those.

The fitted rows are distinct, and each counts as often as it occurs. A query that equals a fitted row is taken
for that row, so one copy of it is no neighbour, and a fitted row gets the same score when it is asked again.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from gpuclust.backend import jobs
from gpuclust.backend.arrays import free_host_memory, require_memory
from gpuclust.cluster.by_distance import MetricEstimator
from gpuclust.data.checks import check_count
from gpuclust.errors import InputError, RowCount
from gpuclust.measures.effort import require_neighbor_time
from gpuclust.outliers.base import Detector
from gpuclust.space import Neighbors, Pairs, Space
from gpuclust.space.density import radii_holding, searches
from gpuclust.space.ranks import Collapsed, collapse


class Neighborhoods:
    """The k nearest of each query, and all rows that tie with the k-th. There are more than k fitted rows."""

    def __init__(self, fitted: Space, counts: np.ndarray, queries: Space, k: int) -> None:
        self._fitted, self._counts, self._queries, self._k = fitted, counts, queries, k
        # One for the query itself, and one more to show whether the k-th has a tie.
        self._batches = list(searches(fitted, queries, np.arange(queries.n), k + 2))
        #: The fitted row that each query is, or -1.
        self._selves = self._by_query(
            lambda _, lists: np.where(lists.distances[:, 0], -1, lists.indices[:, 0])
        )
        #: The distance to the k-th nearest.
        self.radii = self._by_query(
            lambda some, lists: radii_holding(lists, counts, k + (self._selves[some] >= 0))
        )

    def mean_distances(self) -> np.ndarray:
        """To exactly k nearest. Which of the tied rows those are makes no difference."""

        def means(some: np.ndarray, lists: Neighbors) -> np.ndarray:
            counted = np.minimum(self._weights(some[:, None], lists.indices).cumsum(axis=1), self._k)
            return (np.diff(counted, prepend=0) * lists.distances).sum(axis=1) / self._k

        return self._by_query(means)

    def skip_copies(self) -> None:
        """Where k or more rows equal the query, reach as far as the k-th nearest row that does not.

        The copies of those count. Otherwise the commonest values would reach furthest, and seem the rarest.
        If there are not k such rows, the copies are taken to be spread evenly up to the nearest.
        """
        crowded = np.flatnonzero(self.radii == 0)
        if not len(crowded):
            return
        equal = self._fitted.backend.to_host(self._fitted.count_within(self._queries.subset(crowded), 0.0))
        for some, lists in searches(self._fitted, self._queries, crowded, int(equal.max()) + self._k):
            is_copy = lists.distances == 0
            n_copies = (self._counts[lists.indices] * is_copy).sum(axis=1)
            radii = radii_holding(lists, self._counts, n_copies + self._k)
            nearest = np.where(is_copy, np.inf, lists.distances).min(axis=1)
            spacings = np.where(nearest < np.inf, nearest / n_copies, 0.0)
            self.radii[some] = np.where(radii < np.inf, radii, spacings)

    def means(self, term: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> np.ndarray:
        """Over each neighbourhood, the mean of `term(neighbours, distances)`, added in a fixed order."""
        means, tied = np.empty(self._queries.n), []
        for numbers, lists in self._batches:
            for piece in self._fitted.backend.pieces(len(numbers), 32 * self._k):  # These stay in the cache.
                some, indices, distances = numbers[piece], lists.indices[piece], lists.distances[piece]
                inside = distances <= self.radii[some, None]
                weights = self._weights(some[:, None], indices) * inside
                means[some] = (weights * term(indices, distances)).sum(axis=1) / weights.sum(axis=1)
                tied.append(some[inside[:, -1] & (indices.shape[1] < self._fitted.n)])
        for askers, indices, distances in self._all_within(np.concatenate(tied)):
            starts = np.flatnonzero(np.diff(askers, prepend=-1))
            weights = self._weights(askers, indices)
            sums = np.add.reduceat(weights * term(indices, distances), starts)
            means[askers[starts]] = sums / np.add.reduceat(weights, starts)
        return means

    def _all_within(self, some: np.ndarray) -> Iterator[Pairs]:
        """The neighbourhoods that run past their lists, in batches sorted by query and row."""
        fitted = self._fitted
        for batch in fitted.within(self._queries.subset(some), self.radii[some]) if len(some) else ():
            askers, indices, distances = map(fitted.backend.to_host, batch)
            order = np.argsort(askers * fitted.n + indices)
            yield Pairs(some[askers[order]], indices[order], distances[order])

    def _weights(self, askers: np.ndarray, indices: np.ndarray) -> np.ndarray:
        return self._counts[indices] - (indices == self._selves[askers])

    def _by_query(self, fn: Callable[[np.ndarray, Neighbors], np.ndarray]) -> np.ndarray:
        return np.concatenate([fn(*batch) for batch in self._batches])


class NeighborDetector(MetricEstimator, Detector):
    """A detector that scores by neighbours. It keeps the distinct rows, as `prepared_centers_`."""

    n_neighbors: int
    n_neighbors_: int
    prepared_centers_: np.ndarray
    row_counts_: np.ndarray

    def _job(self, rows: jobs.Rows, fitting: bool) -> jobs.Job:
        if fitting:
            return jobs.neighbor_searches(rows, self.metric)
        return jobs.distances(rows, len(self.prepared_centers_), self.metric)

    def _read(self, X: Any) -> Collapsed:
        """The distinct rows of X. `n_neighbors_` is cut to the other rows that there are."""
        k = check_count("n_neighbors", self.n_neighbors)
        self._share()
        space = self._space(X)
        if space.n < 2:
            raise InputError("A row has no neighbours (", RowCount(space.n), ").")
        self.n_neighbors_ = min(k, space.n - 1)
        rows = collapse(space)
        what = f"Finding the {self.n_neighbors_:,} nearest for each of {rows.space.n:,} distinct rows"
        require_memory(
            16 * rows.space.n * min(k + 2, rows.space.n), free_host_memory(), what, "Ask for fewer."
        )
        require_neighbor_time(rows.space, rows.space, self.n_neighbors_, what)
        return rows

    def _keep_rows(self, rows: Collapsed) -> None:
        self.prepared_centers_, self.row_counts_ = rows.space.backend.to_host(rows.space.rows), rows.counts
