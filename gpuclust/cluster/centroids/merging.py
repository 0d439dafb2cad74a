"""Merges the cells of a summary down to k centres, by Ward's cost: the rise in SSE that a merge causes.

This is the pairwise nearest neighbour method (Equitz, 1989), in rounds, so that a dozen searches of the
backend do all the arithmetic. A search cannot leave out a cell itself. So each round cuts the cells into two
random halves and searches each with the other, and a cell keeps the cheapest partner that it has met.
"""

import math

import numpy as np
from scipy.sparse import csr_array

from gpuclust.backend.portable import Backend
from gpuclust.progress import task

#: The share of the surplus cells that a round merges. At 0.5, dear merges are made before cheaper ones have
#: been found: on the a3 and birch1 sets the final SSE is then 2 to 4% higher.
_SHARE = 0.4


def merge_cells(
    backend: Backend, means: np.ndarray, weights: np.ndarray, k: int, rng: np.random.Generator
) -> np.ndarray:
    """At most k means of these cells, whose weights are positive. It writes over both arrays."""
    partners = np.arange(len(means))
    costs = np.full(len(means), np.inf)
    with task("Merging", len(means) - k) as advance:
        while len(means) > k:
            _meet(backend, means, weights, partners, costs, rng)
            count = math.ceil(_SHARE * (len(means) - k))
            leavers, hosts = _cheapest_merges(partners, costs, count)
            _merge(means, weights, leavers, hosts)
            changed = np.zeros(len(means), bool)
            changed[leavers] = changed[hosts] = True
            costs[changed | changed[partners]] = np.inf
            kept = np.ones(len(means), bool)
            kept[leavers] = False
            partners = (np.cumsum(kept) - 1)[partners[kept]]
            means, weights, costs = means[kept], weights[kept], costs[kept]
            advance(len(leavers))
    return means


def _meet(
    backend: Backend,
    means: np.ndarray,
    weights: np.ndarray,
    partners: np.ndarray,
    costs: np.ndarray,
    rng: np.random.Generator,
) -> None:
    """Give each cell its nearest in the other half as its partner, where that costs less than the last."""
    halves = np.array_split(rng.permutation(len(means)), 2)
    for cells, others in (halves, halves[::-1]):
        rows, centers = (
            backend.asarray(means[cells]),
            backend.asarray(means[others].astype(np.float64, copy=False)),
        )
        nearest = backend.nearest_center(rows, centers)
        squares = backend.to_host(backend.squared_errors(rows, centers, nearest))
        met = others[backend.to_host(nearest)]
        ward = squares * (weights[cells] / (1 + weights[cells] / weights[met]))
        cheaper = ward < costs[cells]
        partners[cells[cheaper]] = met[cheaper]
        costs[cells[cheaper]] = ward[cheaper]


def _cheapest_merges(partners: np.ndarray, costs: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Up to `count` cells that join their partners, and those. A host may take several, but joins none."""
    cheapest = np.argsort(costs, kind="stable")[: 2 * count]  # Two partners may name each other.
    host_of: dict[int, int] = {}
    hosts: set[int] = set()
    for cell, partner in zip(cheapest.tolist(), partners[cheapest].tolist(), strict=True):
        if len(host_of) < count and cell not in hosts and partner not in host_of:
            host_of[cell] = partner
            hosts.add(partner)
    return np.array(list(host_of)), np.array(list(host_of.values()))


def _merge(means: np.ndarray, weights: np.ndarray, leavers: np.ndarray, hosts: np.ndarray) -> None:
    """In place. Each host moves toward its leavers, so a feature in which they agree stays exact."""
    np.add.at(weights, hosts, weights[leavers])
    pulls = means[leavers].astype(np.float64, copy=False) - means[hosts]
    pulls *= (weights[leavers] / weights[hosts])[:, None]
    each, places = np.unique(hosts, return_inverse=True)
    membership = csr_array((np.ones(len(hosts)), (places, np.arange(len(hosts)))))
    means[each] += membership @ pulls
