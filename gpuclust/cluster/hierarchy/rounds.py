"""Every linkage but single: rounds of merges on the backend, then what is left on the host.

Under most linkages a union is never nearer to a third cluster than both of its parts were. Two clusters
that are each other's nearest will then merge sooner or later, whatever else happens, so all such pairs can
merge at once. When a round finds few, the host's nearest-neighbour chain takes over. Centroid and median
linkage lack the property: the backend finds the first neighbours, and the host merges pair by pair.

The switch depends on the data alone, so every backend does the same arithmetic.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from gpuclust.backend.arrays import Array
from gpuclust.backend.condensed import place
from gpuclust.backend.metrics import SQEUCLIDEAN
from gpuclust.backend.portable import Backend
from gpuclust.backend.portable.hierarchy import Unions
from gpuclust.graph.merges import Merges
from gpuclust.progress import task
from gpuclust.space import Cost, Space
from gpuclust_cpu.sequential import boxsearch, boxtree
from gpuclust_cpu.sequential.means import IndexedMeans, Means, join_pairs
from gpuclust_cpu.sequential.merging import Chain, Queue, follow_chain, merge_least
from gpuclust_cpu.sequential.triangle import Rule, Triangle

#: The host's work between two chances for Ctrl-C, in numbers read.
EFFORT = 10**9


def reducible(rule: Rule) -> bool:
    """Whether rounds and the chain are valid. Heights then never fall."""
    return rule.ward or not rule.centered


def _softness(sizes: np.ndarray, rule: Rule) -> np.ndarray:
    return 0.5 / sizes if rule.ward else np.full(len(sizes), 0.5)


class ByMeans:
    """The clusters of Euclidean rows, in memory that is linear in the rows."""

    #: A round pays if it merges at least one pair in this many clusters.
    patience = 256

    def __init__(self, backend: Backend, rows: np.ndarray, sizes: np.ndarray, rule: Rule) -> None:
        m = len(rows)
        self.backend, self.width = backend, rows.shape[1]
        records = boxtree.records_of(rows, _softness(sizes, rule), np.zeros(m))
        self.means = Means(records, rows, np.zeros_like(rows), sizes.astype(np.float64), rule)
        #: The first row of each cluster that is left.
        self.firsts = np.arange(m)
        #: Each cluster's nearest; -1 where that has to be found anew.
        self.near, self.costs = np.full(m, -1), np.empty(m)
        self.indexed: IndexedMeans | None = None

    def neighbors(self) -> tuple[np.ndarray, np.ndarray]:
        backend, queries = self.backend, np.flatnonzero(self.near < 0)
        columns = slice(self.width), boxtree.SOFTNESS, boxtree.SPREAD
        means, *cost = (backend.asarray(self.means.records[self.firsts, each]) for each in columns)
        found = Space(backend, means, SQEUCLIDEAN).cheapest_other(
            np.arange(len(self.firsts)), Cost(*cost), queries
        )
        self.near[queries], self.costs[queries] = map(backend.to_host, found)
        return self.near, self.costs

    def merge(self, lower: np.ndarray, upper: np.ndarray) -> np.ndarray:
        costs, m = np.empty(len(lower)), len(self.firsts)
        join_pairs(self.means, self.firsts[lower], self.firsts[upper], costs)
        kept, renumbered = np.delete(np.arange(m), upper), np.full(m, -1)
        renumbered[kept] = np.arange(len(kept))
        renumbered[lower] = -1
        self.firsts, self.near, self.costs = self.firsts[kept], renumbered[self.near[kept]], self.costs[kept]
        return costs

    def on_host(self, left: int) -> IndexedMeans:
        """The state for the host's kernels, indexed anew whenever a fifth of the clusters have gone."""
        if self.indexed is None:
            records, rows, offsets, sizes = (values[self.firsts] for values in self.means[:4])
            self.means = Means(records, rows, offsets, sizes, self.means.rule)
        if self.indexed is None or left < 0.8 * len(self.indexed.tree.members):
            live = np.flatnonzero(~np.isnan(self.means.records[:, 0]))
            self.indexed = IndexedMeans(
                self.means, boxtree.build(self.means.records, live), boxsearch.scratch()
            )
        return self.indexed


class ByTriangle:
    """Clusters under any distances. The triangle is overwritten."""

    #: A round reads the whole triangle, so it has to merge more than one of means does.
    patience = 64
    #: A search reads a cache line for each cluster.
    width = 16

    def __init__(self, backend: Backend, triangle: Array, sizes: np.ndarray, rule: Rule) -> None:
        self.backend, self.triangle, self.sizes, self.rule = backend, triangle, sizes.astype(np.float64), rule
        self.firsts = np.arange(len(sizes))
        self.state: Triangle | None = None

    def neighbors(self) -> tuple[np.ndarray, np.ndarray]:
        backend, softness = self.backend, self.backend.asarray(_softness(self.sizes, self.rule))
        near, costs = backend.closest_in_triangle(self.triangle, softness, backend.arange(len(self.sizes)))
        return backend.to_host(near), backend.to_host(costs)

    def merge(self, lower: np.ndarray, upper: np.ndarray) -> np.ndarray:
        backend, sizes, rule, m = self.backend, self.sizes, self.rule, len(self.sizes)
        places = backend.asarray(place(lower, upper, m))
        between, softness = backend.to_host(backend.xp.take(self.triangle, places)), _softness(sizes, rule)
        first, second, shares, shifts = np.arange(m), np.arange(m), np.zeros(m), np.zeros(m)
        sizes[lower] += sizes[upper]
        second[lower], shares[lower] = upper, 0.5 if rule.halves else sizes[upper] / sizes[lower]
        if rule.centered:
            shifts[lower] = shares[lower] * (1 - shares[lower]) * between
        kept = np.delete(first, upper)
        unions = Unions(*(backend.asarray(values[kept]) for values in (first, second, shares, shifts)))
        self.triangle = backend.merge_triangle(self.triangle, m, unions, rule.greatest)
        self.firsts, self.sizes = self.firsts[kept], sizes[kept]
        return between / (softness[lower] + softness[upper])

    def on_host(self, left: int) -> Triangle:
        if self.state is None:
            values = np.require(self.backend.to_host(self.triangle), requirements=["C", "W"])
            softness = _softness(self.sizes, self.rule)
            self.state = Triangle(values, self.sizes, softness, np.arange(left), np.array([left]), self.rule)
        return self.state


def agglomerate(clusters: ByMeans | ByTriangle, rule: Rule) -> Merges:
    """Merge until one cluster is left. The merges are in order of time, which is not yet that of height."""
    done = []
    with task("Merges", len(clusters.firsts) - 1) as advance:
        while reducible(rule) and (m := len(clusters.firsts)) > 1:
            near, every = clusters.neighbors()[0], np.arange(m)
            lower = np.flatnonzero((near[near] == every) & (every < near))
            if len(lower) < 2 + m // clusters.patience:
                break
            pairs = clusters.firsts[np.column_stack([lower, near[lower]])]
            done.append(Merges(pairs, clusters.merge(lower, near[lower])))
            advance(len(lower))
        if len(clusters.firsts) > 1:
            done.append(_one_by_one(clusters, rule, advance).renamed(clusters.firsts))
    pairs, costs = Merges.chained(*done)
    return Merges(pairs, np.sqrt(costs) if rule.squared else costs)


def _one_by_one(clusters: ByMeans | ByTriangle, rule: Rule, advance: Callable[[int], Any]) -> Merges:
    m, start = len(clusters.firsts), 0
    merges = Merges(np.empty((m - 1, 2), np.int64), np.empty(m - 1))
    run, memory = (
        (follow_chain, Chain.of(m)) if reducible(rule) else (merge_least, Queue.of(*clusters.neighbors()))
    )
    while (left := m - start) > 1:
        stop = min(start + 32 + min(left // 16, EFFORT // (left * clusters.width)), m - 1)
        run(clusters.on_host(left), memory, start, stop, *merges)
        advance(stop - start)
        start = stop
    return merges
