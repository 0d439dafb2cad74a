"""The one search: an index of some rows, which answers questions about the rows near a query.

This is its definition, by looking at every distance. A tuned backend derives from `Index`, prunes or screens,
and returns the same bits. An index costs nothing to make: what speeds a search is built when a question first
repays it, and is kept. Queries are prepared rows, at least one. Indices and groups are int64.
"""

import math
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from gpuclust.backend.arrays import Array
from gpuclust.backend.metrics import Metric

if TYPE_CHECKING:
    from gpuclust.backend.portable.distances import Distances

#: `measure(queries, rows)`: their float64 distances, where those are looked up and not computed.
Measure = Callable[[Array, Array], Array]
#: The group of each query, and of each row. A pair whose groups are equal is left out.
Groups = tuple[Array, Array]


class Neighbors(NamedTuple):
    """Per query, its k nearest by (distance, index). Where there are fewer, the rest are -1 and inf."""

    #: (n, k) int64.
    indices: Array
    #: (n, k) float64.
    distances: Array


class Pairs(NamedTuple):
    """Queries and rows that are near each other, as three arrays of one length."""

    queries: Array
    indices: Array
    distances: Array


class Cost(NamedTuple):
    """What it costs to merge rows i and j, which are the means of clusters under SQEUCLIDEAN.

    That is distance / (softness[i] + softness[j]) + (spreads[i] + spreads[j]), in float64 and in that order.
    Softness is positive, and no spread is negative.
    """

    softness: Array
    spreads: Array


class Index:
    """Prepared rows under a metric, ready to be searched. They must not change while it is in use."""

    def __init__(
        self, backend: "Distances", rows: Array, metric: Metric, measure: Measure | None = None
    ) -> None:
        self.backend = backend
        self.rows = rows
        self.metric = metric
        self.measure = measure

    def nearest(self, queries: Array, k: int = 1, groups: Groups | None = None) -> Neighbors:
        """The k rows nearest to each query."""
        backend, xp = self.backend, self.backend.xp
        indices = backend.full((queries.shape[0], k), -1, xp.int64)
        distances = backend.full((queries.shape[0], k), math.inf, xp.float64)
        found = min(k, self.rows.shape[0])
        for piece, block in self.blocks(queries):
            if groups is not None:
                block = xp.where(groups[0][piece][:, None] == groups[1], math.inf, block)
            if k == 1:
                order = xp.argmin(block, axis=1, keepdims=True)
            else:
                order = xp.argsort(block, axis=1, stable=True)[:, :found]
            least = xp.take_along_axis(block, order, axis=1)
            distances[piece, :found] = least
            indices[piece, :found] = xp.where(least < math.inf, xp.astype(order, xp.int64), -1)
        return Neighbors(indices, distances)

    def count_within(self, queries: Array, radii: Array) -> Array:
        """For each query, how many rows are no further than its float64 radius."""
        xp = self.backend.xp
        counts = self.backend.zeros(queries.shape[0], xp.int64)
        for piece, block in self.blocks(queries):
            counts[piece] = xp.astype(xp.count_nonzero(block <= radii[piece][:, None], axis=1), xp.int64)
        return counts

    def within(self, queries: Array, radii: Array) -> Iterator[Pairs]:
        """The pairs that `count_within` counts, in batches and in any order.

        All of a query's pairs come in one batch. A batch has at most `block_elements` pairs, or one query's.
        """
        xp = self.backend.xp
        for piece, block in self.blocks(queries):
            near = block <= radii[piece][:, None]
            askers, indices = (xp.astype(each, xp.int64) for each in xp.nonzero(near))
            yield Pairs(askers + piece.start, indices, block[near])

    def sum_within(self, queries: Array, radius: float, values: Array, enough: int | None = None) -> Array:
        """For each query, the sums of the (rows, c) int64 values of the rows within the radius, wrapping.

        With `enough` there is one column, none of it negative, and a sum stops at that. So can the search.
        """
        xp = self.backend.xp
        sums = self.backend.zeros((queries.shape[0], values.shape[1]), xp.int64)
        for piece, block in self.blocks(queries):
            sums[piece, :] = self.sum_near(block, radius, values)
        return sums if enough is None else xp.clip(sums, max=enough)

    def sum_near(self, block: Array, radius: float, values: Array) -> Array:
        """The step of `sum_within` for one block of distances."""
        xp = self.backend.xp
        near = xp.astype(block <= radius, xp.int64)
        return xp.stack([xp.vecdot(near, values[:, column]) for column in range(values.shape[1])], axis=1)

    def components_within(self, radius: float, among: np.ndarray) -> np.ndarray | None:
        """`gpuclust.graph.components.components_within`, if this index has a quicker way. Otherwise None."""
        return None

    def cheapest_other(
        self, askers: Array, groups: Array, cost: Cost | None = None, limits: Array | None = None
    ) -> tuple[Array, Array]:
        """For each own row that `askers` names: the cheapest row of another group, and its cost.

        Without `cost`, that is the distance. The lowest index wins a tie. An asker gets -1 and inf if no row
        costs at most its float64 limit, which lets a search stop early.
        """
        xp = self.backend.xp
        if cost is None:
            own_groups = xp.take(groups, askers)
            found = self.nearest(xp.take(self.rows, askers, axis=0), 1, (own_groups, groups))
            indices, costs = found.indices[:, 0], found.distances[:, 0]
        else:
            indices, costs = self.cheapest_merges(askers, groups, cost)
        allowed = costs < math.inf if limits is None else (costs < math.inf) & (costs <= limits)
        return xp.where(allowed, indices, -1), xp.where(allowed, costs, math.inf)

    def cheapest_merges(self, askers: Array, groups: Array, cost: Cost) -> tuple[Array, Array]:
        """The step of `cheapest_other` that has a cost. With a cost of inf, the index means nothing."""
        xp = self.backend.xp
        indices, costs = [], []
        for piece, block in self.blocks(xp.take(self.rows, askers, axis=0)):
            softness, spread, group = (xp.take(each, askers[piece])[:, None] for each in (*cost, groups))
            block = block / (softness + cost.softness) + (spread + cost.spreads)
            block = xp.where(group == groups, math.inf, block)
            indices.append(xp.astype(xp.argmin(block, axis=1), xp.int64))
            costs.append(xp.min(block, axis=1))
        return xp.concat(indices), xp.concat(costs)

    def blocks(self, queries: Array) -> Iterator[tuple[slice, Array]]:
        """Each run of the queries, with its distances to all rows."""
        for piece in self.backend.pieces(queries.shape[0], self.rows.shape[0]):
            if self.measure is None:
                yield piece, self.backend.pairwise(queries[piece, :], self.rows, self.metric)
            else:
                yield piece, self.measure(queries[piece, :], self.rows)
