"""The k nearest rows, for a panel of queries at a time, a query to a lane.

Large sets are put in spatial order, and a panel walks a tree of boxes. A box's bound is the total to its
nearest point, by the same operations as a row's; rounding is monotone, so no row in the box has less, and
pruning changes no result. Where boxes do not help, the walk is the brute-force search.
"""

from typing import Any, NamedTuple

import numpy as np

from gpuclust_cpu import threads
from gpuclust_cpu.compiling import inline, kernel, lean_helper
from gpuclust_cpu.kernels.boxes import Boxes, enclose, spatial_order
from gpuclust_cpu.kernels.metric_tiles import (
    ABSOLUTE,
    PANEL,
    PEAK,
    SQUARE,
    Rule,
    accumulate,
    any_less,
    finish,
    pack,
    tiles,
)
from gpuclust_cpu.kernels.pairwise import doubles, rows_per_piece
from gpuclust_cpu.simd import (
    LANES64,
    aligned,
    at,
    least,
    load,
    maximum,
    minimum,
    put,
    splat,
    store,
    where_less,
)

_LEAF = 32
#: Below this many queries or rows, sorting costs more than it saves.
_TREE_FROM = 512
#: The values of the queries that are sorted together.
_SORTED = 1 << 24
#: Totals further apart than this factor have different distances: finishing rounds twice.
_DISTINCT = 1 + 2.0**-48


class Targets(NamedTuple):
    """The rows that are searched. Indices and groups are float64, to ride in vectors."""

    rows: np.ndarray
    indices: np.ndarray
    groups: np.ndarray
    boxes: Boxes


class Lanes(NamedTuple):
    """A panel's state, `PANEL` numbers to a line. The last three have a line per neighbour, nearest first."""

    queries: np.ndarray
    groups: np.ndarray
    tile: np.ndarray
    distances: np.ndarray
    indices: np.ndarray
    totals: np.ndarray


def nearest(
    X: np.ndarray, Y: np.ndarray, rule: Rule, k: int, groups: tuple[np.ndarray, np.ndarray] | None
) -> tuple[np.ndarray, np.ndarray]:
    """The (n, k) indices and distances, by (distance, index) and padded with -1 and inf."""
    (n, d), m = X.shape, len(Y)
    own, theirs = _as_floats(groups) if groups else (np.broadcast_to(1.0, n), np.zeros(m))
    tree = rule.term in (SQUARE, ABSOLUTE, PEAK) and min(n, m) >= _TREE_FROM
    order = spatial_order(doubles(Y), PANEL) if tree else np.arange(m)
    parts = doubles(Y[order]), order.astype(np.float64), theirs[order]
    targets = Targets(*parts, enclose(*parts, _LEAF if tree else m))
    indices, distances = np.empty((n, k), np.int64), np.empty((n, k))

    def search(_worker: int, start: int, stop: int) -> None:
        rows = sequence[start:stop] if tree else slice(first + start, first + stop)
        lanes = Lanes(*(aligned(lines * PANEL, np.float64) for lines in (d, 1, _LEAF, k, k, k)))
        found = np.empty((stop - start, k), np.int64), np.empty((stop - start, k))
        _search(rule, doubles(X[rows]), doubles(own[rows])[:, None], targets, lanes, *found)
        indices[rows], distances[rows] = found

    together = n if X is Y or not tree else max(_SORTED // d, m)
    for first in range(0, n, together):
        count = min(together, n - first)
        if tree:
            sequence = order if X is Y else first + spatial_order(doubles(X[first : first + count]), PANEL)
        threads.run(search, count, rows_per_piece(count, d, (m + 20) * rule.cost(d)))
    return indices, distances


def _as_floats(groups: tuple[np.ndarray, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    both = np.concatenate(groups)
    if both.min() < -(2**53) or both.max() > 2**53:
        both = np.unique(both, return_inverse=True)[1]
    both = both.astype(np.float64)
    return both[: len(groups[0])], both[len(groups[0]) :]


@kernel
def _search(
    rule: Rule,
    X: np.ndarray,
    groups: np.ndarray,
    targets: Targets,
    lanes: Lanes,
    indices: np.ndarray,
    distances: np.ndarray,
) -> None:
    stack, k = np.empty(64, np.int64), indices.shape[1]
    bounds = np.empty(64 * PANEL)
    for first in range(0, len(X), PANEL):
        stop = min(first + PANEL, len(X))
        pack(X, first, stop, lanes.queries)
        for lane in range(PANEL):
            put(lanes.groups, lane, at(groups, min(first + lane, stop - 1)))
        for place in range(0, k * PANEL, LANES64):
            _write(lanes, place, splat(np.inf), splat(-1.0), splat(np.inf))
        _walk(rule, targets, lanes, stack, bounds)
        for row in range(first, stop):
            for rank in range(k):
                put(indices, row * k + rank, at(lanes.indices, rank * PANEL + row - first))
                put(distances, row * k + rank, at(lanes.distances, rank * PANEL + row - first))


@lean_helper
def _walk(rule: Rule, targets: Targets, lanes: Lanes, stack: np.ndarray, bounds: np.ndarray) -> None:
    """Depth first, the nearer child first. Each node on the stack has its lanes' bounds beside it."""
    boxes, depth = targets.boxes, 1
    leaves = len(boxes.firsts) // 2
    put(stack, 0, 1)
    _stack(bounds, 0, (splat(0.0), splat(0.0)))
    while depth:
        depth -= 1
        node, first = at(stack, depth), splat(at(boxes.firsts, at(stack, depth)))
        if not (
            any_less(load(bounds, depth * PANEL), _to_beat(lanes, 0, first))
            or any_less(load(bounds, depth * PANEL + LANES64), _to_beat(lanes, LANES64, first))
        ):
            continue
        if node >= leaves:
            start = (node - leaves) * boxes.leaf
            _scan(rule, targets, start, min(start + boxes.leaf, len(targets.rows)), lanes)
            continue
        near, far = 2 * node, 2 * node + 1
        to_near, to_far = _bound(rule, boxes, near, lanes), _bound(rule, boxes, far, lanes)
        if (_sooner(to_far), at(boxes.firsts, far)) < (_sooner(to_near), at(boxes.firsts, near)):
            near, far, to_near, to_far = far, near, to_far, to_near
        put(stack, depth, far)
        put(stack, depth + 1, near)
        _stack(bounds, depth, to_far)
        _stack(bounds, depth + 1, to_near)
        depth += 2


@inline
def _stack(bounds: np.ndarray, depth: int, halves: Any) -> None:
    store(bounds, depth * PANEL, halves[0])
    store(bounds, depth * PANEL + LANES64, halves[1])


@inline
def _sooner(halves: Any) -> float:
    return least(minimum(halves[0], halves[1]))


@inline
def _bound(rule: Rule, boxes: Boxes, node: int, lanes: Lanes) -> Any:
    """Per lane, a total that no row of the node undercuts; inf where the node has no row of another group."""
    d = boxes.lows.shape[1]
    total0 = total1 = splat(0.0)
    term = (
        SQUARE if rule.term == SQUARE else PEAK if rule.term == PEAK else ABSOLUTE
    )  # Drops the other branches.
    for feature in range(d):
        low, high = splat(at(boxes.lows, node * d + feature)), splat(at(boxes.highs, node * d + feature))
        x0, x1 = load(lanes.queries, feature * PANEL), load(lanes.queries, feature * PANEL + LANES64)
        weight = at(rule.weights, feature) if rule.weights.size else 1.0
        total0 = accumulate(term, total0, x0, minimum(maximum(x0, low), high), weight)
        total1 = accumulate(term, total1, x1, minimum(maximum(x1, low), high), weight)
    group = at(boxes.groups, node)
    return _unless_grouped(lanes, 0, group, total0), _unless_grouped(lanes, LANES64, group, total1)


@inline
def _unless_grouped(lanes: Lanes, half: int, group: float, total: Any) -> Any:
    return where_less(abs(load(lanes.groups, half) - splat(group)), splat(0.5), splat(np.inf), total)


@inline
def _to_beat(lanes: Lanes, half: int, index: Any) -> Any:
    """The total that a row with this index, or a later one, must be under to displace the k-th."""
    place = lanes.totals.size - PANEL + half
    total = load(lanes.totals, place)
    return where_less(index, load(lanes.indices, place), total * splat(_DISTINCT) + splat(1e-300), total)


@inline
def _scan(rule: Rule, targets: Targets, start: int, stop: int, lanes: Lanes) -> None:
    for top in range(start, stop, _LEAF):
        bottom = min(top + _LEAF, stop)
        tiles(rule, targets.rows, top, bottom, lanes.queries, np.int64(0), lanes.tile)
        for half in range(0, PANEL, LANES64):
            loose = _to_beat(lanes, half, splat(-1.0))
            for row in range(top, bottom):
                total = load(lanes.tile, (row - top) * PANEL + half)
                if any_less(total, loose):
                    total = _unless_grouped(lanes, half, at(targets.groups, row), total)
                    _insert(lanes, half, finish(rule, total), splat(at(targets.indices, row)), total)
                    loose = _to_beat(lanes, half, splat(-1.0))


@inline
def _insert(lanes: Lanes, half: int, distance: Any, index: Any, total: Any) -> None:
    """Insertion sort in every lane at once. An inf never enters, as an empty place has the index -1."""
    zero, one = splat(0.0), splat(1.0)
    for place in range(lanes.totals.size - PANEL + half, -1, -PANEL):
        held = load(lanes.distances, place), load(lanes.indices, place), load(lanes.totals, place)
        tie = where_less(held[0], distance, zero, where_less(index, held[1], one, zero))
        moves = where_less(distance, held[0], one, tie)
        if not any_less(zero, moves):
            break
        if place + PANEL < lanes.totals.size:
            _blend(lanes, place + PANEL, moves, held)
        _blend(lanes, place, moves, (distance, index, total))


@inline
def _blend(lanes: Lanes, place: int, moves: Any, new: Any) -> None:
    zero = splat(0.0)
    distance = where_less(zero, moves, new[0], load(lanes.distances, place))
    index = where_less(zero, moves, new[1], load(lanes.indices, place))
    _write(lanes, place, distance, index, where_less(zero, moves, new[2], load(lanes.totals, place)))


@inline
def _write(lanes: Lanes, place: int, distance: Any, index: Any, total: Any) -> None:
    store(lanes.distances, place, distance)
    store(lanes.indices, place, index)
    store(lanes.totals, place, total)
