"""Blocks of the distance matrix, and its sums by label, from the tile of `metric_tiles`."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gpuclust_cpu import threads
from gpuclust_cpu.compiling import inline, kernel, read_only
from gpuclust_cpu.metric_tiles import PANEL, ROWS, SQUARE, Rule, finish, pack, tiles
from gpuclust_cpu.simd import LANES64, aligned, at, lane, load, put, store

#: The values of a block that is converted to float64, and of one that is packed: it stays in the L2 cache.
_CONVERTED = 1 << 19
_PACKED = 1 << 15
#: The rows that meet one panel before the next is read. Each is a stream of writes.
_STRIP = 2 * ROWS


def doubles(rows: np.ndarray) -> np.ndarray:
    """Rows in the one array type that the kernels are compiled for."""
    return np.require(rows, np.float64, ["C", "A", "W"])


def rows_per_piece(n: int, d: int, cost: float) -> int:
    """As `threads.grain_for`, in whole panels and few enough rows to convert at once."""
    return min(threads.grain_for(n, cost, PANEL), max(_CONVERTED // d // PANEL, 1) * PANEL)


def pairwise(X: np.ndarray, Y: np.ndarray, rule: Rule, dtype: np.dtype) -> np.ndarray:
    """The (n, m) distances."""
    (n, d), m = X.shape, len(Y)
    if m < min(PANEL, n):  # The lanes go across the longer side.
        return np.ascontiguousarray(pairwise(Y, X, rule, dtype).T)
    if n == 1 and rule.term == SQUARE and not rule.weights.size:
        return _from_one_row(doubles(X[0]), Y, rule)[None].astype(dtype, copy=False)
    out = np.empty((n, m), dtype)
    # One compiled kernel serves both types: it writes to the array that is not empty.
    targets = tuple(out if out.dtype == kind else np.empty((0, m), kind) for kind in (np.float64, np.float32))
    packed = max(_PACKED // d // PANEL, 1) * PANEL

    def fill(rows: slice, columns: slice) -> None:
        panels = aligned(min(packed, m + PANEL) * d + _STRIP * PANEL, np.float64)
        corner = rows.start * m + columns.start
        _fill(rule, doubles(X[rows]), doubles(Y[columns]), packed, panels, targets, corner)

    run_blocks(fill, n, m, d, rule.cost(d))
    return out


def _from_one_row(x: np.ndarray, Y: np.ndarray, rule: Rule) -> np.ndarray:
    """For one row, packing Y into panels would cost more than the distances."""
    (m, d), out = Y.shape, np.empty(len(Y))

    def work(_worker: int, start: int, stop: int) -> None:
        _add_squares(x, doubles(Y[start:stop]), out[start:stop])

    threads.run(work, m, rows_per_piece(m, d, rule.cost(d)))
    if rule.divisor != 1:
        out /= rule.divisor
    return np.sqrt(out, out=out) if rule.root else out


@kernel
def _add_squares(x: np.ndarray, Y: np.ndarray, totals: np.ndarray) -> None:
    m, d = Y.shape
    for row in range(0, m, 2):  # Two totals at a time, as each addition waits for the one before.
        other = min(row + 1, m - 1)
        first = second = 0.0
        for feature in range(d):
            gap = at(x, feature) - at(Y, row * d + feature)
            first += gap * gap
            gap = at(x, feature) - at(Y, other * d + feature)
            second += gap * gap
        put(totals, row, first)
        put(totals, other, second)


def run_blocks(fill: Callable[[slice, slice], None], n: int, m: int, d: int, cost: float) -> None:
    """Call `fill(rows, columns)` on the threads, for blocks that cover an (n, m) matrix."""
    pairs, most = threads.grain_for(n * m, cost), max(_CONVERTED // d, PANEL)
    height = min(max(pairs // m, min(256, pairs // PANEL), 1), n, most)
    width = -(-min(max(pairs // height, 1), most) // PANEL) * PANEL
    across = -(-m // width)

    def work(_worker: int, block: int, _stop: int) -> None:
        row, column = block // across * height, block % across * width
        fill(slice(row, row + height), slice(column, column + width))

    threads.run(work, -(-n // height) * across, 1)


@kernel
def _fill(
    rule: Rule, X: np.ndarray, Y: np.ndarray, packed: int, scratch: np.ndarray, targets: tuple, corner: int
) -> None:
    (n, d), m, (wide, narrow) = X.shape, len(Y), targets
    totals, panels = scratch[: _STRIP * PANEL], scratch[_STRIP * PANEL :]
    for left in range(0, m, packed):
        right = min(left + packed, m)
        pack(Y, left, right, panels)
        for top in range(0, n, _STRIP):
            bottom = min(top + _STRIP, n)
            for column in range(left, right, PANEL):
                tiles(rule, X, top, bottom, panels, (column - left) * d, totals)
                for row in range(top, bottom):
                    for half in range(0, PANEL, LANES64):
                        distances = finish(rule, load(totals, (row - top) * PANEL + half))
                        place, room = corner + row * wide.shape[1] + column + half, right - column - half
                        if len(wide):
                            _store_first(wide, place, distances, room)
                        else:
                            _store_first(narrow, place, distances, room)


def triangle(X: np.ndarray, rule: Rule, out: np.ndarray) -> None:
    """Fill the condensed float64 matrix of the rows of X."""
    (n, d), X = X.shape, doubles(X)
    packed = max(_PACKED // d // PANEL, 1) * PANEL

    def work(_worker: int, start: int, stop: int) -> None:
        _fill_triangle(rule, X, start, stop, packed, aligned(packed * d + _STRIP * PANEL, np.float64), out)

    threads.run(work, n - 1, min(threads.grain_for(n, n * rule.cost(d), _STRIP), 256))


@kernel
def _fill_triangle(
    rule: Rule, X: np.ndarray, start: int, stop: int, packed: int, scratch: np.ndarray, out: np.ndarray
) -> None:
    n, d = X.shape
    totals, panels = scratch[: _STRIP * PANEL], scratch[_STRIP * PANEL :]
    for left in range(start, n, packed):
        right = min(left + packed, n)
        pack(X, left, right, panels)
        for top in range(start, min(stop, right), _STRIP):
            bottom = min(top + _STRIP, stop)
            for column in range(left + max(top - left, 0) // PANEL * PANEL, right, PANEL):
                tiles(rule, X, top, bottom, panels, (column - left) * d, totals)
                for row in range(top, bottom):
                    line = row * (2 * n - row - 3) // 2 - 1  # Pair (row, j) lies at this + j.
                    for first in range(column, column + PANEL, LANES64):
                        distances = finish(rule, load(totals, (row - top) * PANEL + first - column))
                        if first > row:
                            _store_first(out, line + first, distances, right - first)
                        else:
                            for other in range(row + 1, min(first + LANES64, right)):
                                put(out, line + other, lane(distances, other - first))


def sums_by_label(X: np.ndarray, labels: np.ndarray, k: int, Y: np.ndarray, rule: Rule) -> np.ndarray:
    """The (k, m) sums of the distances from each label's rows of X to each row of Y, added in row order."""
    (n, d), m = X.shape, len(Y)
    X, labels, out = doubles(X), read_only(labels), np.empty((k, m))

    def work(_worker: int, start: int, stop: int) -> None:
        sums = aligned((-(-(stop - start) // PANEL), k, PANEL), np.float64)
        _add_up(rule, X, labels, doubles(Y[start:stop]), aligned((_STRIP + d) * PANEL, np.float64), sums)
        out[:, start:stop] = sums.transpose(1, 0, 2).reshape(k, -1)[:, : stop - start]

    threads.run(work, m, rows_per_piece(m, d, n * rule.cost(d)))
    return out


@kernel
def _add_up(
    rule: Rule, X: np.ndarray, labels: np.ndarray, Y: np.ndarray, scratch: np.ndarray, sums: np.ndarray
) -> None:
    totals, panel = scratch[: _STRIP * PANEL], scratch[_STRIP * PANEL :]
    for first in range(0, len(Y), PANEL):
        pack(Y, first, min(first + PANEL, len(Y)), panel)
        for top in range(0, len(X), _STRIP):
            bottom = min(top + _STRIP, len(X))
            tiles(rule, X, top, bottom, panel, np.int64(0), totals)
            for row in range(top, bottom):
                for half in range(0, PANEL, LANES64):
                    place = first * sums.shape[1] + at(labels, row) * PANEL + half
                    store(
                        sums,
                        place,
                        load(sums, place) + finish(rule, load(totals, (row - top) * PANEL + half)),
                    )


@inline
def _store_first(out: np.ndarray, place: int, values: Any, count: int) -> None:
    if count >= LANES64:
        store(out, place, values)
    else:
        for each in range(min(count, LANES64 - 1)):
            put(out, place + each, lane(values, each))
