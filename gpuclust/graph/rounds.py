"""Every linkage but single: rounds of merges on the backend, then what is left on the host.

Under most linkages a union is never nearer to a third cluster than both of its parts were. Two clusters
that are each other's nearest will then merge sooner or later, whatever else happens, so all such pairs can
merge at once. When a round finds few, the host's nearest-neighbour chain takes over. Centroid and median
linkage lack the property: the backend finds the first neighbours, and the host merges pair by pair.

The switch depends on the data alone, so every backend does the same arithmetic.
"""

import numpy as np

from gpuclust.backend.arrays import Array
from gpuclust.backend.condensed import place
from gpuclust.backend.metrics import SQEUCLIDEAN
from gpuclust.backend.portable import Backend
from gpuclust.backend.portable.centroids import squared_lengths
from gpuclust.backend.portable.hierarchy import Unions
from gpuclust.graph.greedy import merge_greedily
from gpuclust.graph.merges import Merges
from gpuclust.progress import task
from gpuclust.space import Cost, Space
from gpuclust_cpu.sequential import boxsearch, boxtree
from gpuclust_cpu.sequential.means import IndexedMeans, Means
from gpuclust_cpu.sequential.merging import Chain, Queue
from gpuclust_cpu.sequential.triangle import Rule, Triangle


def reducible(rule: Rule) -> bool:
    """Whether rounds and the chain are valid. Heights then never fall."""
    return rule.ward or not rule.centered


def _softness(sizes: np.ndarray, rule: Rule) -> np.ndarray:
    """A merge costs a squared distance over the sum of two of these: Ward's factor 2nm / (n + m), or 1."""
    return 0.5 / sizes if rule.ward else np.full(len(sizes), 0.5)


def _shares(sizes: np.ndarray, lower: np.ndarray, upper: np.ndarray, rule: Rule) -> np.ndarray:
    """How much the upper part counts in each union."""
    return np.full(len(lower), 0.5) if rule.halves else sizes[upper] / (sizes[lower] + sizes[upper])


class ByMeans:
    """The clusters of Euclidean rows, in memory that is linear in the rows.

    A mean is its cluster's first row plus an offset, as in `Means`. Both stay on the backend through the
    rounds, and only a few numbers for each cluster cross to the host.
    """

    #: A round pays if it merges at least one pair in this many clusters.
    patience = 256

    def __init__(self, backend: Backend, rows: Array, sizes: np.ndarray, rule: Rule) -> None:
        m, self.width = rows.shape
        self.backend = backend
        self.rule = rule
        self.rows = rows
        #: For each cluster that is left: its first row, and its mean's offset from that.
        self.firsts = np.arange(m)
        self.offsets = backend.xp.zeros_like(rows)
        self.sizes = sizes.astype(np.float64)
        #: The mean squared distance of its rows from their mean, where the linkage counts that.
        self.spreads = np.zeros(m)
        #: Its nearest; -1 where that has to be found anew.
        self.near = np.full(m, -1)
        self.costs = np.empty(m)
        self.indexed: IndexedMeans | None = None

    def neighbors(self) -> tuple[np.ndarray, np.ndarray]:
        """Each cluster's nearest, and the cost of that merge."""
        backend = self.backend
        means = self._take(self.rows, self.firsts)
        means += self.offsets
        cost = Cost(_softness(self.sizes, self.rule), self.spreads)
        askers = np.flatnonzero(self.near < 0)
        found = Space(backend, means, SQEUCLIDEAN).cheapest_other(
            backend.arange(len(self.near)), cost, askers
        )
        self.near[askers], self.costs[askers] = map(backend.to_host, found)
        return self.near, self.costs

    def merge(self, lower: np.ndarray, upper: np.ndarray) -> np.ndarray:
        """Merge each upper cluster into its lower one, and return the costs."""
        m = len(self.firsts)
        kept = np.delete(np.arange(m), upper)
        shares = _shares(self.sizes, lower, upper, self.rule)
        squares = self._move_means(lower, upper, shares, kept)

        softness = _softness(self.sizes, self.rule)
        own, other = self.spreads[lower], self.spreads[upper]
        costs = squares / (softness[lower] + softness[upper]) + (own + other)
        self.sizes[lower] += self.sizes[upper]
        if not self.rule.centered:
            self.spreads[lower] = own + (other - own) * shares + shares * (1 - shares) * squares

        # A cluster keeps its nearest unless that has merged.
        numbers = np.full(m, -1)
        numbers[kept] = np.arange(len(kept))
        numbers[lower] = -1
        self.near = numbers[self.near[kept]]
        self.costs = self.costs[kept]
        self.firsts = self.firsts[kept]
        self.sizes = self.sizes[kept]
        self.spreads = self.spreads[kept]
        return costs

    def on_host(self, left: int) -> IndexedMeans:
        """The state for the host's kernels, indexed anew whenever a fifth of the clusters have gone."""
        if self.indexed is not None and left >= 0.8 * len(self.indexed.tree.members):
            return self.indexed
        if self.indexed is None:
            rows = _writable(self.backend, self._take(self.rows, self.firsts))
            offsets = _writable(self.backend, self.offsets)
            records = boxtree.records_of(rows + offsets, _softness(self.sizes, self.rule), self.spreads)
            means = Means(records, rows, offsets, self.sizes, self.rule)
        else:
            means = self.indexed.means
        live = np.flatnonzero(~np.isnan(means.records[:, 0]))
        self.indexed = IndexedMeans(means, boxtree.build(means.records, live), boxsearch.scratch())
        return self.indexed

    def _move_means(
        self, lower: np.ndarray, upper: np.ndarray, shares: np.ndarray, kept: np.ndarray
    ) -> Array:
        """Leave the offsets of the `kept` clusters. Returns each pair's squared distance, on the host."""
        backend = self.backend
        own = self._take(self.offsets, lower)
        gaps = self._take(self.rows, self.firsts[upper]) - self._take(self.rows, self.firsts[lower])
        gaps += self._take(self.offsets, upper) - own
        moved = own + gaps * backend.asarray(shares)[:, None]
        # The array API cannot write to chosen rows, so the moved ones are appended and then picked.
        sources = np.arange(len(self.firsts))
        sources[lower] = len(sources) + np.arange(len(lower))
        self.offsets = self._take(backend.xp.concat([self.offsets, moved]), sources[kept])
        return backend.to_host(squared_lengths(backend, gaps))

    def _take(self, table: Array, rows: np.ndarray) -> Array:
        return self.backend.xp.take(table, self.backend.asarray(rows), axis=0)


class ByTriangle:
    """Clusters under any distances, in a condensed matrix, which is overwritten. Methods are `ByMeans`'s."""

    #: A round reads the whole triangle, so it has to merge more than one of means does.
    patience = 64
    #: A search reads a cache line for each cluster.
    width = 16

    def __init__(self, backend: Backend, triangle: Array, sizes: np.ndarray, rule: Rule) -> None:
        self.backend = backend
        self.rule = rule
        self.triangle = triangle
        self.sizes = sizes.astype(np.float64)
        self.firsts = np.arange(len(sizes))
        self.state: Triangle | None = None

    def neighbors(self) -> tuple[np.ndarray, np.ndarray]:
        backend = self.backend
        softness = backend.asarray(_softness(self.sizes, self.rule))
        near, costs = backend.closest_in_triangle(self.triangle, softness, backend.arange(len(self.sizes)))
        return backend.to_host(near), backend.to_host(costs)

    def merge(self, lower: np.ndarray, upper: np.ndarray) -> np.ndarray:
        backend, rule = self.backend, self.rule
        m = len(self.sizes)
        between = backend.to_host(backend.xp.take(self.triangle, backend.asarray(place(lower, upper, m))))
        softness = _softness(self.sizes, rule)

        # Lance and Williams's update. A cluster that does not merge is its own partner.
        partners = np.arange(m)
        partners[lower] = upper
        shares, shifts = np.zeros((2, m))
        shares[lower] = _shares(self.sizes, lower, upper, rule)
        if rule.centered:
            shifts[lower] = shares[lower] * (1 - shares[lower]) * between
        kept = np.delete(np.arange(m), upper)
        unions = Unions(*map(backend.asarray, (kept, partners[kept], shares[kept], shifts[kept])))
        self.triangle = backend.merge_triangle(self.triangle, m, unions, rule.greatest)

        self.sizes[lower] += self.sizes[upper]
        self.sizes = self.sizes[kept]
        self.firsts = self.firsts[kept]
        return between / (softness[lower] + softness[upper])

    def on_host(self, left: int) -> Triangle:
        if self.state is None:
            values = _writable(self.backend, self.triangle)
            softness = _softness(self.sizes, self.rule)
            self.state = Triangle(values, self.sizes, softness, np.arange(left), np.array([left]), self.rule)
        return self.state


def _writable(backend: Backend, array: Array) -> np.ndarray:
    return np.require(backend.to_host(array), requirements=["C", "W"])


def agglomerate(clusters: ByMeans | ByTriangle, rule: Rule) -> Merges:
    """Merge until one cluster is left. The merges are in order of time, which is not yet that of height."""
    done = []
    with task("Merges", len(clusters.firsts) - 1) as advance:
        while reducible(rule) and (m := len(clusters.firsts)) > 1:
            near, _ = clusters.neighbors()
            own = np.arange(m)
            lower = np.flatnonzero((near[near] == own) & (own < near))
            if len(lower) < 2 + m // clusters.patience:
                break
            upper = near[lower]
            pairs = clusters.firsts[np.column_stack([lower, upper])]
            done.append(Merges(pairs, clusters.merge(lower, upper)))
            advance(len(lower))
        if (m := len(clusters.firsts)) > 1:
            search = Chain.of(m) if reducible(rule) else Queue.of(*clusters.neighbors())
            rest = merge_greedily(clusters.on_host, search, m - 1, clusters.width, advance)
            done.append(rest.renamed(clusters.firsts))
    pairs, costs = Merges.chained(*done)
    return Merges(pairs, np.sqrt(costs) if rule.squared else costs)
