"""Sparse rows against dense tables, and against each other. See `gpuclust.backend.portable.sparse`."""

from typing import NamedTuple

import numpy as np

from gpuclust_cpu.compiling import inline, kernel, lean_kernel
from gpuclust_cpu.metric_tiles import SQUARE, accumulate
from gpuclust_cpu.simd import LANES32, LANES64, REGISTER_BYTES, at, lane, load, prefetch, put, splat, store

#: The entries ahead whose lines of the table are being fetched.
_AHEAD = 8
#: Past this squared length of a row or a centre, a float32 product could overflow.
_LONGEST = 2.0**120


class Rows(NamedTuple):
    starts: np.ndarray
    stops: np.ndarray
    columns: np.ndarray
    values: np.ndarray


@inline
def _multiply(X: Rows, row: int, slots: np.ndarray, table: np.ndarray, products: np.ndarray) -> None:
    """A row's products with the table's columns, in the table's type. Its lines are whole vectors."""
    width, lanes = table.shape[1], REGISTER_BYTES // table.itemsize
    number, stop, spare = table.dtype.type, at(X.stops, row), len(X.columns) - 1
    for column in range(0, width, lanes):
        store(products, column, splat(number(0)))
    for entry in range(at(X.starts, row), stop, 2):
        first, second = (at(slots, at(X.columns, entry)) * width, at(slots, at(X.columns, entry + 1)) * width)
        x, y = splat(number(at(X.values, entry))), splat(number(at(X.values, entry + 1) * (entry + 1 < stop)))
        later = min(entry + _AHEAD, spare - 1)
        third, fourth = (at(slots, at(X.columns, later)) * width, at(slots, at(X.columns, later + 1)) * width)
        for column in range(0, width, lanes):
            prefetch(table, third + column)
            prefetch(table, fourth + column)
            total = load(products, column) + x * load(table, first + column)
            store(products, column, total + y * load(table, second + column))


@kernel
def expand(
    X: Rows,
    own_squares: np.ndarray,
    slots: np.ndarray,
    table: np.ndarray,
    squares: np.ndarray,
    out: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """`table`, `squares` and `out` have the same width."""
    width = table.shape[1]
    products = np.empty(width)
    for row in range(start, stop):
        _multiply(X, row, slots, table, products)
        for column in range(0, width, LANES64):
            both = splat(at(own_squares, row)) + load(squares, column)
            store(out, row * width + column, both - splat(2.0) * load(products, column))


@inline
def _product(X: Rows, row: int, centers: np.ndarray, label: int) -> float:
    total, first = 0.0, np.intp(label) * centers.shape[1]
    for entry in range(at(X.starts, row), at(X.stops, row)):
        total += at(X.values, entry) * at(centers, first + at(X.columns, entry))
    return total


@lean_kernel
def own_products(
    X: Rows, centers: np.ndarray, labels: np.ndarray, out: np.ndarray, start: int, stop: int
) -> None:
    for row in range(start, stop):
        put(out, row, _product(X, row, centers, at(labels, row)))


@inline
def _merge(term: int, X: Rows, Y: Rows, row: int) -> float:
    """With no branch on the columns, since none could be predicted."""
    here, there, own_stop, other_stop = (
        at(X.starts, row),
        at(Y.starts, row),
        at(X.stops, row),
        at(Y.stops, row),
    )
    total = splat(0.0)
    while (here < own_stop) | (there < other_stop):
        own = at(X.columns, here) | np.int64(here >= own_stop) << 32
        other = at(Y.columns, there) | np.int64(there >= other_stop) << 32
        x, y = at(X.values, here) * (own <= other), at(Y.values, there) * (other <= own)
        total = accumulate(term, total, splat(x), splat(y), 1.0)
        here += own <= other
        there += other <= own
    return lane(total, 0)


@lean_kernel
def merge(term: int, X: Rows, Y: Rows, out: np.ndarray, start: int, stop: int) -> None:
    for row in range(start, stop):
        put(out, row, _merge(SQUARE, X, Y, row) if term == SQUARE else _merge(term, X, Y, row))


@inline
def _add(digits: np.ndarray, label: int, column: int, rest: float) -> None:
    _, places, width = digits.shape
    for offset in range(label * places * width + column, (label + 1) * places * width, width):
        digit = np.int64(rest)
        put(digits, offset, at(digits, offset) + digit)
        rest = (rest - digit) * 2.0**31


@lean_kernel
def add_rows(
    X: Rows,
    order: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray,
    scale: float,
    digits: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Those that `order[start:stop]` names."""
    for row in order[start:stop]:
        label, weight = np.intp(at(labels, row)), at(weights, row)
        for entry in range(at(X.starts, row), at(X.stops, row)):
            _add(digits, label, at(X.columns, entry), at(X.values, entry) * weight * scale)
        _add(digits, label, digits.shape[2] - 1, weight * scale)


@lean_kernel
def tabulate(centers: np.ndarray, table: np.ndarray, start: int, stop: int) -> None:
    """Some features of all centres as lines of a float32 table. 64 such lines stay in the cache."""
    (k, d), width = centers.shape, table.shape[1]
    for first in range(start, stop, 64):
        for label in range(k):
            for feature in range(first, min(first + 64, stop)):
                put(table, feature * width + label, at(centers, label * d + feature))


@kernel
def screen(
    X: Rows,
    own_squares: np.ndarray,
    centers: np.ndarray,
    squares: np.ndarray,
    slots: np.ndarray,
    table: np.ndarray,
    error: float,
    labels: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Each row's nearest centre, by float32 products and then by float64 ones; -1 if a doubt is left.

    A float32 product of m entries errs by under (m + 3) 2⁻²⁴ |x||c|, and 2|x||c| ≤ |x|² + |c|². The floor
    covers factors that underflow. `error` is that of a float64 expansion.
    """
    k, fits = len(centers), squares.max() < _LONGEST
    products, scores, slacks = np.empty(table.shape[1] + LANES32, np.float32), np.empty(k), np.empty(k)
    for row in range(start, stop):
        own, count = at(own_squares, row), at(X.stops, row) - at(X.starts, row)
        rough = np.expm1((count + 4) * 2.0**-24) + error
        _multiply(X, row, slots, table, products)
        for label in range(k):
            scores[label] = squares[label] - 2.0 * products[label]
            slacks[label] = rough * (own + squares[label]) + (count + 1) * 2.0**-80
        if not (fits and own < _LONGEST):
            scores[:], slacks[:] = 0, 0
        bar = _least_upper(scores, slacks)
        winner = _only_within(scores, slacks, bar)
        if winner < 0:
            for label in range(k):
                if scores[label] - slacks[label] <= bar:
                    scores[label] = squares[label] - 2 * _product(X, row, centers, label)
                    slacks[label] = error * (own + squares[label]) + 1e-300
                else:
                    scores[label] = np.inf
            winner = _only_within(scores, slacks, _least_upper(scores, slacks))
        put(labels, row, winner)


@inline
def _least_upper(scores: np.ndarray, slacks: np.ndarray) -> float:
    bar = np.inf
    for label in range(len(scores)):
        bar = min(bar, at(scores, label) + at(slacks, label))
    return bar


@inline
def _only_within(scores: np.ndarray, slacks: np.ndarray, bar: float) -> int:
    """The one centre that may score `bar` or less; -1 if there are several."""
    count = found = 0
    for label in range(len(scores)):
        within = at(scores, label) - at(slacks, label) <= bar
        count += within
        found += label * within
    return found if count == 1 else -1
