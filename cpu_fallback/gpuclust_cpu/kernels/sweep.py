"""Lower bounds on the costs of pairs of coded rows: the inner loop of the screened searches.

A *sweep* takes a *band* of queries along a *run* of targets, and lists the pairs whose bound is not above a
*ceiling*. By `codes`, the true distance of a pair is at least √score less both misses. Its *cost* is the
square of that distance, or else the cost of merging two clusters. All of these are in the frame.
"""

from typing import Any, NamedTuple

import numpy as np

from gpuclust_cpu.compiling import inline, lean_helper
from gpuclust_cpu.kernels.frame import DOWN, UP
from gpuclust_cpu.kernels.products import TILE, tile_of
from gpuclust_cpu.simd import (
    LANES32,
    append_lanes,
    at,
    fma,
    lanes_at_most,
    load,
    maximum,
    splat,
    sqrt,
    store,
    where_less,
)

#: The targets of a sweep. Its bounds stay in the first-level cache, and its ceilings stay fresh.
RUN = 64
#: The ceiling of a row that takes no pair.
CLOSED = np.float32(-1)
#: AVX-512 has the registers for the sums of two strips, which then share each load of a target.
_STRIPS = 2 if LANES32 == 16 else 1
_tile = tile_of(_STRIPS)
#: The queries of a sweep.
BAND = _STRIPS * LANES32


class Side(NamedTuple):
    """The queries or the targets of a search, in an order of their own. The last one fills its band."""

    #: int64: the row in each place.
    order: np.ndarray
    #: The codes twice: as a `Codebook` has them, and as strips.
    table: np.ndarray
    strips: np.ndarray
    #: From here on float32: first the terms of a `Codebook`.
    factors: np.ndarray
    norms: np.ndarray
    misses: np.ndarray
    #: A pair whose groups are equal is left out. May be empty.
    groups: np.ndarray
    #: Of clusters, whose merge costs distance² / (both softnesses) + (both spreads). May be empty.
    softness: np.ndarray
    spreads: np.ndarray


class Hits(NamedTuple):
    """What a sweep writes. Pair (query q of the band, target t of the run) has the *place* t × BAND + q."""

    scores: np.ndarray  # float32, by place
    bounds: np.ndarray  # float32, by place
    places: np.ndarray  # int32, with a vector to spare


@inline
def _bounds(queries: Side, first: int, targets: Side, target: int, scores: Any) -> Any:
    """From the scores of the strip that begins with query `first`. Pairs that are left out get inf."""
    zero = splat(np.float32(0))
    misses = load(queries.misses, first) + splat(at(targets.misses, target))
    distances = maximum(sqrt(scores) * splat(DOWN) - misses * splat(UP), zero)
    costs = distances * distances
    if len(queries.softness):
        costs /= load(queries.softness, first) + splat(at(targets.softness, target))
        costs += load(queries.spreads, first) + splat(at(targets.spreads, target))
    if len(queries.groups):
        apart = abs(load(queries.groups, first) - splat(at(targets.groups, target)))
        costs = where_less(zero, apart, costs, splat(np.float32(np.inf)))
    return costs


@lean_helper
def sweep(
    queries: Side,
    first: int,
    targets: Side,
    run: tuple[int, int],
    ceilings: np.ndarray,
    mirrored: bool,
    hits: Hits,
) -> int:
    """List the pairs that are not above their query's ceiling or, if `mirrored`, their target's.

    Returns their number. The band begins with query `first`.
    """
    start, stop = run
    for corner in range(start, stop, TILE):
        products = _tile(queries.strips, first * queries.strips.shape[1], targets.table, None, corner)
        for i in range(_STRIPS * TILE):
            store(hits.scores, (corner - start + i % TILE) * BAND + i // TILE * LANES32, products[i])
    count = 0
    for query in range(first, first + BAND, LANES32):
        steps, own = load(queries.factors, query) * splat(np.float32(-0.5)), load(ceilings, query)
        for target in range(start, stop):
            place = (target - start) * BAND + query - first
            factor, norm = splat(at(targets.factors, target)), splat(at(targets.norms, target))
            scores = fma(load(hits.scores, place) * steps, factor, norm) + load(queries.norms, query)
            scores = maximum(scores, splat(np.float32(0)))
            bounds = _bounds(queries, query, targets, target, scores)
            store(hits.scores, place, scores)
            store(hits.bounds, place, bounds)
            limits = maximum(own, splat(at(ceilings, target))) if mirrored else own
            count = append_lanes(hits.places, count, lanes_at_most(bounds, limits), place)
    return count
