"""The selection that is fused with a `sweep`: each query keeps a shortlist of targets, and a ceiling.

No target that has been swept, and is not on the list, has a bound under the ceiling. The caller checks that
the ceiling ends above the answer, so how it falls is a matter of speed alone. It follows the k-th least
*estimate*, a cost that the pair will hardly exceed, and it falls further when the list is full.
"""

from typing import NamedTuple

import numpy as np

from gpuclust_cpu.compiling import inline, lean_helper, lean_kernel
from gpuclust_cpu.kernels.codes import ERROR
from gpuclust_cpu.kernels.frame import TINY, UP
from gpuclust_cpu.kernels.sweep import BAND, RUN, Hits, Side, sweep
from gpuclust_cpu.simd import at, put

#: A part of a core's second-level cache. All queries pass over so many codes before they go on to the next.
_CACHED_BYTES = 1 << 18


class Shortlists(NamedTuple):
    """A row for each query."""

    ceilings: np.ndarray  # float32, padded to whole bands with CLOSED
    counts: np.ndarray  # int32
    members: np.ndarray  # int32 (queries, room)
    bounds: np.ndarray  # float32 (queries, room)
    #: (queries, k) float64 and int64: a heap of the least estimates, and in the end the answer.
    #: With costs of -inf, the ceiling is a radius, and falls only if the list is full.
    costs: np.ndarray
    indices: np.ndarray
    #: The share of its misses that an estimate adds to a distance.
    caution: np.float32


@inline
def precedes(cost: float, index: int, lists: Shortlists, place: int) -> bool:
    held = at(lists.costs, place)
    return cost < held or (cost == held and index < at(lists.indices, place))


@lean_helper
def replace_last(lists: Shortlists, query: int, size: int, cost: float, index: int) -> None:
    """Replace the last entry by (cost, index), in the heap of a query's first `size` entries."""
    root, node = query * lists.costs.shape[1], 0
    while 2 * node + 1 < size:
        child = 2 * node + 1
        if child + 1 < size:
            left = root + child
            child += precedes(at(lists.costs, left), at(lists.indices, left), lists, left + 1)
        if not precedes(cost, index, lists, root + child):
            break
        put(lists.costs, root + node, at(lists.costs, root + child))
        put(lists.indices, root + node, at(lists.indices, root + child))
        node = child
    put(lists.costs, root + node, cost)
    put(lists.indices, root + node, index)


@lean_helper
def prune(lists: Shortlists, query: int) -> None:
    """Drop the members that the ceiling has overtaken."""
    first, ceiling = query * lists.members.shape[1], at(lists.ceilings, query)
    kept = 0
    for place in range(first, first + at(lists.counts, query)):
        bound = at(lists.bounds, place)
        put(lists.bounds, first + kept, bound)
        put(lists.members, first + kept, at(lists.members, place))
        kept += bound < ceiling
    put(lists.counts, query, kept)


@lean_helper
def _make_room(lists: Shortlists, query: int) -> None:
    """Free an eighth of a list, so that pruning costs a few steps for each new member."""
    room = lists.members.shape[1]
    prune(lists, query)
    while 8 * at(lists.counts, query) > 7 * room:
        count = at(lists.counts, query)
        total = largest = 0.0
        for place in range(query * room, query * room + count):
            total += at(lists.bounds, place)
            largest = max(largest, np.float64(at(lists.bounds, place)))
        put(lists.ceilings, query, min((total / count + largest) / 2, largest))
        prune(lists, query)


@inline
def _offer(lists: Shortlists, query: int, target: int, bound: float, estimate: float) -> None:
    room, k = lists.members.shape[1], lists.costs.shape[1]
    count = at(lists.counts, query)
    put(lists.members, query * room + count, target)
    put(lists.bounds, query * room + count, bound)
    put(lists.counts, query, count + 1)
    if estimate < at(lists.costs, query * k):
        replace_last(lists, query, k, np.float64(estimate), np.int64(target))
        put(lists.ceilings, query, min(at(lists.ceilings, query), at(lists.costs, query * k)))
    if count + 1 == room:
        _make_room(lists, query)


@inline
def _estimate(queries: Side, query: int, targets: Side, target: int, score: float, caution: float) -> float:
    """With a caution of 1, this is the upper bound of `codes`."""
    norm = max(at(queries.norms, query), at(targets.norms, target))
    coded = np.sqrt(score + np.float32(7 * ERROR) * norm + np.float32(16 * TINY))
    distance = (coded + caution * (at(queries.misses, query) + at(targets.misses, target))) * UP
    cost = distance * distance
    if len(queries.softness):
        cost /= at(queries.softness, query) + at(targets.softness, target)
        cost += at(queries.spreads, query) + at(targets.spreads, target)
    return cost * UP * UP


@lean_kernel
def select(
    queries: Side,
    rows: tuple[int, int],
    targets: Side,
    columns: tuple[int, int],
    mirrored: bool,
    lists: Shortlists,
    hits: Hits,
) -> None:
    """Offer a block's targets to its queries.

    If `mirrored`, both sides are the same rows, and the block lies above the diagonal. Its queries, which are
    whole bands, are then offered to its targets too.
    """
    span = (_CACHED_BYTES // (4 * RUN * targets.table.shape[1]) + 1) * RUN
    for left in range(columns[0], columns[1], span):
        for first in range(rows[0], rows[1], BAND):
            for start in range(left, min(left + span, columns[1]), RUN):
                run = start, min(start + RUN, columns[1])
                for i in range(sweep(queries, first, targets, run, lists.ceilings, mirrored, hits)):
                    place = np.intp(at(hits.places, i))
                    query, target = first + place % BAND, start + place // BAND
                    bound, score = at(hits.bounds, place), at(hits.scores, place)
                    estimate = _estimate(queries, query, targets, target, score, lists.caution)
                    if bound < at(lists.ceilings, query):
                        _offer(lists, query, target, bound, estimate)
                    if mirrored and bound < at(lists.ceilings, target):
                        _offer(lists, target, query, bound, estimate)
