"""The k nearest rows by a scan of all, for a panel of queries at a time, a query to a lane.

It serves the metrics that no tree can prune, and sets that are too small to repay one.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from gpuclust_cpu import threads
from gpuclust_cpu.compiling import inline, kernel, lean_helper
from gpuclust_cpu.kernels.pairwise import doubles, rows_per_piece
from gpuclust_cpu.metric_tiles import (
    PANEL,
    Rule,
    any_less,
    finish,
    pack,
    tiles,
)
from gpuclust_cpu.simd import (
    LANES64,
    aligned,
    at,
    load,
    put,
    splat,
    store,
    where_less,
)

#: The rows whose totals are computed before any is looked at.
_STRIP = 32


class Lanes(NamedTuple):
    """A panel's state, `PANEL` numbers to a line. The last three have a line per neighbour, nearest first.

    Indices and groups are float64, to ride in vectors.
    """

    queries: np.ndarray
    groups: np.ndarray
    tile: np.ndarray
    distances: np.ndarray
    indices: np.ndarray
    totals: np.ndarray


def nearest(
    X: np.ndarray, Y: np.ndarray, rule: Rule, k: int, groups: Sequence[np.ndarray] | None
) -> tuple[np.ndarray, np.ndarray]:
    """The (n, k) indices and distances, by (distance, index) and padded with -1 and inf."""
    (n, d), m = X.shape, len(Y)
    query_groups, row_groups = groups or (np.broadcast_to(1.0, n), np.zeros(m))
    rows = doubles(Y)
    indices = np.empty((n, k), np.int64)
    distances = np.empty((n, k))

    def search(_worker: int, start: int, stop: int) -> None:
        lanes = Lanes(*(aligned(lines * PANEL, np.float64) for lines in (d, 1, _STRIP, k, k, k)))
        both = doubles(query_groups[start:stop]), row_groups
        _search(rule, doubles(X[start:stop]), rows, both, lanes, indices[start:stop], distances[start:stop])

    threads.run(search, n, rows_per_piece(n, d, (m + 20) * rule.cost(d)))
    return indices, distances


@kernel
def _search(
    rule: Rule,
    X: np.ndarray,
    rows: np.ndarray,
    groups: tuple[np.ndarray, np.ndarray],
    lanes: Lanes,
    indices: np.ndarray,
    distances: np.ndarray,
) -> None:
    k = indices.shape[1]
    for first in range(0, len(X), PANEL):
        stop = min(first + PANEL, len(X))
        pack(X, first, stop, lanes.queries)
        for lane in range(PANEL):
            put(lanes.groups, lane, at(groups[0], min(first + lane, stop - 1)))
        for place in range(0, k * PANEL, LANES64):
            _write(lanes, place, splat(np.inf), splat(-1.0), splat(np.inf))
        _scan(rule, rows, groups[1], lanes)
        for row in range(first, stop):
            for rank in range(k):
                put(indices, row * k + rank, at(lanes.indices, rank * PANEL + row - first))
                put(distances, row * k + rank, at(lanes.distances, rank * PANEL + row - first))


@lean_helper
def _scan(rule: Rule, rows: np.ndarray, groups: np.ndarray, lanes: Lanes) -> None:
    """Rows come in the order of their indices, so only a lesser total can displace the k-th."""
    last = lanes.totals.size - PANEL
    for top in range(0, len(rows), _STRIP):
        bottom = min(top + _STRIP, len(rows))
        tiles(rule, rows, top, bottom, lanes.queries, np.int64(0), lanes.tile)
        for half in range(0, PANEL, LANES64):
            to_beat = load(lanes.totals, last + half)
            for row in range(top, bottom):
                total = load(lanes.tile, (row - top) * PANEL + half)
                if any_less(total, to_beat):
                    apart = abs(load(lanes.groups, half) - splat(at(groups, row)))
                    total = where_less(splat(0.0), apart, total, splat(np.inf))
                    _insert(lanes, half, finish(rule, total), splat(float(row)), total)
                    to_beat = load(lanes.totals, last + half)


@inline
def _insert(lanes: Lanes, half: int, distance: Any, index: Any, total: Any) -> None:
    """Insertion sort in every lane at once."""
    for place in range(lanes.totals.size - PANEL + half, -1, -PANEL):
        held = load(lanes.distances, place), load(lanes.indices, place), load(lanes.totals, place)
        if not any_less(distance, held[0]):
            break
        if place + PANEL < lanes.totals.size:
            _write_where_less(lanes, place + PANEL, distance, held[0], held)
        _write_where_less(lanes, place, distance, held[0], (distance, index, total))


@inline
def _write_where_less(lanes: Lanes, place: int, x: Any, y: Any, new: Any) -> None:
    distance = where_less(x, y, new[0], load(lanes.distances, place))
    index = where_less(x, y, new[1], load(lanes.indices, place))
    total = where_less(x, y, new[2], load(lanes.totals, place))
    _write(lanes, place, distance, index, total)


@inline
def _write(lanes: Lanes, place: int, distance: Any, index: Any, total: Any) -> None:
    store(lanes.distances, place, distance)
    store(lanes.indices, place, index)
    store(lanes.totals, place, total)
