"""ROCK's clusters, for `merging.merge_least`. A merge costs minus the goodness of the links between them.

A row of the link matrix stands for a cluster and a column for a single row of the sample, so a merge adds
one matrix row to another and touches no column. In a tie the newest cluster and its newest partner win.
"""

from typing import NamedTuple

import numpy as np

from gpuclust_cpu.compiling import inline, kernel, lean_helper

#: A cluster of m rows has under m² links to one row, and int32 must hold that.
MAX_ROWS = 46_000


class Linked(NamedTuple):
    """Clusters of m rows. A union takes the number of its lower part."""

    #: (m, m) int32: the links from each cluster to each row.
    links: np.ndarray
    #: The cluster of each row.
    labels: np.ndarray
    sizes: np.ndarray
    #: When each cluster was made, as SciPy numbers clusters.
    born: np.ndarray
    #: The links expected within a cluster of each size.
    expected: np.ndarray
    #: The sizes of the two parts of each merge so far, and in `done[0]` the count of those.
    sides: np.ndarray
    done: np.ndarray
    #: Work space for a cluster's links to each other one. It is zero between searches.
    totals: np.ndarray

    @classmethod
    def singletons(cls, links: np.ndarray, exponent: float) -> "Linked":
        """One cluster for each row. `links` is used up."""
        m = len(links)
        return cls(
            links,
            labels=np.arange(m),
            sizes=np.ones(m, np.int64),
            born=np.arange(m),
            expected=np.arange(m + 1.0) ** exponent,
            sides=np.empty((m, 2), np.int64),
            done=np.zeros(1, np.int64),
            totals=np.zeros(m, np.int64),
        )


@lean_helper
def nearest(state: Linked, i: int) -> tuple[int, float]:
    """The best partner among the older clusters."""
    born = state.born
    sizes = state.sizes
    expected = state.expected
    totals = state.totals
    links = state.links[i]
    end = min(born[i], len(born))  # Only the rows before a single row are in older clusters.
    for row in range(end):
        if links[row]:
            totals[state.labels[row]] += links[row]
    partner, best = i, 0.0
    for row in range(end):
        if not links[row]:
            continue
        other = state.labels[row]
        total = totals[other]
        totals[other] = 0
        if total and born[other] < born[i]:
            usual = expected[sizes[i] + sizes[other]] - (expected[sizes[i]] + expected[sizes[other]])
            goodness = total / usual
            if goodness > best or (goodness == best and born[other] > born[partner]):
                partner, best = other, goodness
    return partner, -best if best else np.inf


@lean_helper
def join(state: Linked, i: int, j: int) -> float:
    """ROCK has no use for the cost, and gets 0."""
    kept = state.links[i]
    added = state.links[j]
    labels = state.labels
    for row in range(len(labels)):
        kept[row] += added[row]
        labels[row] = i if labels[row] == j else labels[row]
    step = state.done[0]
    state.sides[step, 0], state.sides[step, 1] = state.sizes[i], state.sizes[j]
    state.sizes[i] += state.sizes[j]
    state.born[i] = len(labels) + step
    state.done[0] += 1
    return 0.0


@inline
def rank(state: Linked, i: int, j: int) -> int:
    return -state.born[i]


@kernel
def pack(starts: np.ndarray, items: np.ndarray, bit_of: np.ndarray, sets: np.ndarray) -> None:
    """Set a bit of `sets[row]` for each of `items[starts[row]:starts[row + 1]]` that has one (not -1)."""
    for row in range(len(sets)):
        for index in range(starts[row], starts[row + 1]):
            bit = bit_of[items[index]]
            if bit >= 0:
                sets[row, bit >> 5] |= 1 << (bit & 31)
