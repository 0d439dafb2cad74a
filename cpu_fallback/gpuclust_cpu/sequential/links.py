"""ROCK's merging, by the goodness of the links between clusters.

A row of the link matrix stands for a cluster and a column for a single row of the sample, so a merge adds
one matrix row to another and touches no column. Each cluster notes the best of the clusters that are older
than itself. A note whose partner has since merged is still an upper bound, and is renewed only when it is
the greatest of all. In a tie the newest cluster, and its newest partner, come first.
"""

from typing import NamedTuple

import numpy as np

from gpuclust_cpu.compiling import kernel, lean_helper

#: A cluster of m rows has under m² links to one row, and int32 must hold that.
MAX_ROWS = 46_000


class Clusters(NamedTuple):
    """Clusters of m rows. A union takes the place of the newer of its two parts."""

    #: (m, m) int32: the links from the cluster at each place to each row.
    links: np.ndarray
    #: The place of each row's cluster.
    places: np.ndarray
    sizes: np.ndarray
    #: When the cluster was made, as SciPy numbers clusters; -1 if its place is empty.
    born: np.ndarray
    #: The links expected within a cluster of each size.
    expected: np.ndarray
    #: The note: the goodness (0 without links), the partner's place, and when that partner was made.
    goodness: np.ndarray
    partner: np.ndarray
    partner_born: np.ndarray


def singletons(links: np.ndarray, exponent: float) -> Clusters:
    """One cluster for each row. `links` is used up."""
    m = len(links)
    places, sizes, expected = np.arange(m), np.ones(m, np.int64), np.arange(m + 1.0) ** exponent
    unknown = np.full(m, np.inf), np.arange(m), np.full(m, -2, np.int64)  # Notes that are all out of date.
    clusters = Clusters(links, places, sizes, np.arange(m), expected, *unknown)
    _renew_all(clusters)
    return clusters


@kernel
def _renew_all(clusters: Clusters) -> None:
    totals = np.zeros(len(clusters.born), np.int64)
    for place in range(len(totals)):
        _renew(clusters, place, totals)


@lean_helper
def _renew(clusters: Clusters, place: int, totals: np.ndarray) -> None:
    """`totals` is zero before and after."""
    links, born, sizes, expected = clusters.links[place], clusters.born, clusters.sizes, clusters.expected
    end = min(born[place], len(born))  # Only the rows before a single row are in older clusters.
    for row in range(end):
        if links[row]:
            totals[clusters.places[row]] += links[row]
    best, partner, own = 0.0, place, sizes[place]
    for row in range(end):
        if not links[row]:
            continue
        other = clusters.places[row]
        total, totals[other] = totals[other], 0
        if total and born[other] < born[place]:
            goodness = total / (expected[own + sizes[other]] - (expected[own] + expected[sizes[other]]))
            if goodness > best or (goodness == best and born[other] > born[partner]):
                best, partner = goodness, other
    clusters.goodness[place], clusters.partner[place] = best, partner
    clusters.partner_born[place] = born[partner]


@kernel
def merge(clusters: Clusters, log: np.ndarray) -> int:
    """Fill rows of `log` with a merge's two places and sizes, until links run out. Returns how many."""
    born, goodness, m = clusters.born, clusters.goodness, len(clusters.born)
    totals, done, newest = np.zeros(m, np.int64), 0, born.max()
    while done < len(log):
        place, best = 0, goodness[0]
        for other in range(m):
            if goodness[other] >= best and (goodness[other] > best or born[other] > born[place]):
                place, best = other, goodness[other]
        if best == 0:
            break
        gone = clusters.partner[place]
        if born[gone] == clusters.partner_born[place]:
            kept, added = clusters.links[place], clusters.links[gone]
            for row in range(m):
                kept[row] += added[row]
                clusters.places[row] = place if clusters.places[row] == gone else clusters.places[row]
            log[done, 0], log[done, 1] = place, gone
            log[done, 2], log[done, 3] = clusters.sizes[place], clusters.sizes[gone]
            clusters.sizes[place] += clusters.sizes[gone]
            done += 1
            born[place], born[gone], goodness[gone] = newest + done, -1, 0.0
        _renew(clusters, place, totals)
    return done


@kernel
def pack(starts: np.ndarray, items: np.ndarray, bit_of: np.ndarray, sets: np.ndarray) -> None:
    """Set a bit of `sets[row]` for each of `items[starts[row]:starts[row + 1]]` that has one (not -1)."""
    for row in range(len(sets)):
        for index in range(starts[row], starts[row + 1]):
            bit = bit_of[items[index]]
            if bit >= 0:
                sets[row, bit >> 5] |= 1 << (bit & 31)
