"""The exact distances of the scattered pairs that a screen leaves.

Terms are taken along the features, a vector for each of LANES64 pairs. Transposed, they are added in the
order of the features, a pair to a lane. So the totals have the bits of the portable definition.
"""

from typing import Any, NamedTuple

import numpy as np
from numba.extending import intrinsic

from gpuclust_cpu.compiling import inline, lean_helper, lean_kernel
from gpuclust_cpu.kernels.shortlists import Shortlists, precedes, prune, replace_last
from gpuclust_cpu.metric_tiles import Rule, finish
from gpuclust_cpu.simd import (
    I32,
    LANES64,
    at,
    emit_address,
    emit_transpose,
    lane,
    load64,
    put,
    splat,
    store,
)


class Exact(NamedTuple):
    """What defines the cost of a pair. Softness and spreads are float64, and empty for plain distances."""

    rule: Rule
    X: np.ndarray
    Y: np.ndarray
    #: Of X and of Y.
    softness: tuple[np.ndarray, np.ndarray]
    spreads: tuple[np.ndarray, np.ndarray]


class Batch(NamedTuple):
    """A worker's space for LANES64 pairs."""

    rows: np.ndarray  # int64
    columns: np.ndarray  # int64
    terms: np.ndarray  # float64 (LANES64, LANES64)


@intrinsic
def _add_columns(typer: Any, terms: Any, offset: Any, totals: Any) -> Any:
    """Lane i of `totals` plus the values of row i of `terms`, one by one."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        first, result = emit_address(context, builder, signature, args, LANES64), args[2]
        rows = [builder.load(builder.gep(first, [I32(i)]), align=1) for i in range(LANES64)]
        for column in emit_transpose(builder, rows):
            result = builder.fadd(result, column)
        return result

    return totals(terms, offset, totals), emit


@inline
def _add_terms(exact: Exact, batch: Batch, feature: int, count: int, totals: Any) -> Any:
    d, weights = exact.X.shape[1], exact.rule.weights
    weight = load64(weights, feature, count) if len(weights) else splat(1.0)
    for i in range(LANES64):
        x = load64(exact.X, at(batch.rows, i) * d + feature, count)
        gaps = x - load64(exact.Y, at(batch.columns, i) * d + feature, count)
        store(batch.terms, i * LANES64, gaps * gaps * weight)
    return _add_columns(batch.terms, 0, totals)


@lean_helper
def _distances(exact: Exact, batch: Batch) -> Any:
    d, totals = exact.X.shape[1], splat(0.0)
    whole = d & -LANES64
    for feature in range(0, whole, LANES64):
        totals = _add_terms(exact, batch, feature, LANES64, totals)
    if whole < d:
        totals = _add_terms(exact, batch, whole, d - whole, totals)
    return finish(exact.rule, totals)


@lean_kernel
def measure_pairs(exact: Exact, rows: np.ndarray, columns: np.ndarray, batch: Batch, out: np.ndarray) -> None:
    for first in range(0, len(rows), LANES64):
        for i in range(LANES64):
            put(batch.rows, i, at(rows, min(first + i, len(rows) - 1)))
            put(batch.columns, i, at(columns, min(first + i, len(rows) - 1)))
        distances = _distances(exact, batch)
        for i in range(min(LANES64, len(rows) - first)):
            put(out, first + i, lane(distances, i))


@inline
def _merge_cost(exact: Exact, query: int, target: int, distance: float) -> float:
    if not len(exact.softness[0]):
        return distance
    softness = at(exact.softness[0], query) + at(exact.softness[1], target)
    return distance / softness + (at(exact.spreads[0], query) + at(exact.spreads[1], target))


@lean_kernel
def settle(
    exact: Exact,
    rows: np.ndarray,
    columns: np.ndarray,
    lists: Shortlists,
    batch: Batch,
    start: int,
    stop: int,
) -> None:
    """Replace some queries' estimates with their k best members, by (exact cost, index).

    `rows` and `columns` are the orders of the queries and of the targets.
    """
    room, k = lists.members.shape[1], lists.costs.shape[1]
    for query in range(start, stop):
        prune(lists, query)
        count, root = at(lists.counts, query), query * k
        for place in range(root, root + k):
            put(lists.costs, place, np.inf)
            put(lists.indices, place, -1)
        for first in range(0, count, LANES64):
            for i in range(LANES64):
                put(batch.rows, i, at(rows, query))
                member = at(lists.members, query * room + min(first + i, count - 1))
                put(batch.columns, i, at(columns, member))
            distances = _distances(exact, batch)
            for i in range(min(LANES64, count - first)):
                target = at(batch.columns, i)
                cost = _merge_cost(exact, at(rows, query), target, lane(distances, i))
                if precedes(cost, target, lists, root):
                    replace_last(lists, query, k, cost, target)
        for size in range(k - 1, 0, -1):  # Heapsort.
            cost, target = at(lists.costs, root + size), at(lists.indices, root + size)
            put(lists.costs, root + size, at(lists.costs, root))
            put(lists.indices, root + size, at(lists.indices, root))
            replace_last(lists, query, size, cost, target)
