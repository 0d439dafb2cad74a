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
#: A cell meets its nearest with a chance of a half in each search. Where a search takes fewer products than
#: this, and so under a millisecond, a round makes several.
_QUICK_SEARCH = 5e7
_SEVERAL = 3


class _Partners:
    """Each cell's mean and weight, its partner, and what it would cost to merge the two."""

    def __init__(self, backend: Backend, means: np.ndarray, weights: np.ndarray) -> None:
        self._backend = backend
        self.means = means
        self.weights = weights
        self.partners = np.arange(len(means))
        self.costs = np.full(len(means), np.inf)

    def meet(self, cells: np.ndarray, others: np.ndarray, chosen: np.ndarray | None = None) -> None:
        """Give each of `cells` the `chosen` of `others`, or else the nearest, if that partner is cheaper."""
        backend = self._backend
        rows = backend.asarray(self.means[cells])
        centers = backend.asarray(self.means[others].astype(np.float64, copy=False))
        places = backend.nearest_center(rows, centers) if chosen is None else backend.asarray(chosen)
        squares = backend.to_host(backend.squared_errors(rows, centers, places))
        met = others[backend.to_host(places)]
        # Ward's cost for weights a and b is ab / (a + b) times the squared distance.
        ward = squares * self.weights[cells] / (1 + self.weights[cells] / self.weights[met])
        cheaper = (ward < self.costs[cells]) & (met != cells)
        self.partners[cells[cheaper]] = met[cheaper]
        self.costs[cells[cheaper]] = ward[cheaper]

    def merge(self, leavers: np.ndarray, hosts: np.ndarray) -> None:
        """Each host moves toward its leavers, so a feature in which they agree stays exact."""
        np.add.at(self.weights, hosts, self.weights[leavers])
        pulls = self.means[leavers].astype(np.float64, copy=False) - self.means[hosts]
        pulls *= (self.weights[leavers] / self.weights[hosts])[:, None]
        grown, places = np.unique(hosts, return_inverse=True)
        membership = csr_array((np.ones(len(hosts)), (places, np.arange(len(hosts)))))
        self.means[grown] += membership @ pulls
        self._remove(leavers, hosts)

    def _remove(self, leavers: np.ndarray, hosts: np.ndarray) -> None:
        """A cell whose partner has left gets that one's host. Costs that have changed are measured anew."""
        kept = np.ones(len(self.means), bool)
        kept[leavers] = False
        new_numbers = np.cumsum(kept) - 1
        new_numbers[leavers] = new_numbers[hosts]
        self.partners = new_numbers[self.partners[kept]]
        self.means = self.means[kept]
        self.weights = self.weights[kept]
        self.costs = self.costs[kept]

        grown = np.zeros(len(self.means), bool)
        grown[new_numbers[hosts]] = True
        stale = np.flatnonzero(grown | grown[self.partners])
        self.costs[stale] = np.inf
        others, chosen = np.unique(self.partners[stale], return_inverse=True)
        self.meet(stale, others, chosen.astype(np.int32))


def merge_cells(
    backend: Backend, means: np.ndarray, weights: np.ndarray, k: int, rng: np.random.Generator
) -> np.ndarray:
    """At most k means of these cells, whose weights are positive. It writes over both arrays."""
    cells = _Partners(backend, means, weights)
    with task("Merging", max(len(means) - k, 0)) as advance:
        while (count := len(cells.means)) > k:
            searches = _SEVERAL if count * cells.means.size < _QUICK_SEARCH else 1
            for _ in range(searches):
                one, other = np.array_split(rng.permutation(count), 2)
                cells.meet(one, other)
                cells.meet(other, one)
            leavers, hosts = _cheapest_merges(cells.partners, cells.costs, math.ceil(_SHARE * (count - k)))
            cells.merge(leavers, hosts)
            advance(len(leavers))
    return cells.means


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
