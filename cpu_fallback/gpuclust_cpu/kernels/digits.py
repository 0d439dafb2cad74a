"""Exact sums by label, as int64 digits of 31 bits.

`digits` has shape (labels, places, width), where the width is a whole number of vectors. `scale` is the
inverse of the highest place's unit. An empty `weights` means weights of 1.
"""

from typing import Any

import numpy as np

from gpuclust_cpu.compiling import inline, lean_kernel
from gpuclust_cpu.simd import (
    LANES64,
    REGISTER_BYTES,
    add_whole,
    at,
    greatest,
    least,
    load,
    load64,
    load_some,
    maximum,
    minimum,
    prefetch,
    put,
    splat,
    total,
    trunc,
    where_less,
)

_SPIKE = np.eye(1, 2 * LANES64, LANES64).ravel()  # Loaded from LANES64 - i, it has a 1 in lane i.


def digit_width(columns: int) -> int:
    return -(-columns // LANES64) * LANES64


@inline
def add_digits(digits: np.ndarray, label: int, column: int, rest: Any) -> None:
    """Add a vector of terms, already times `scale`, to the columns from `column` on."""
    _, places, width = digits.shape
    offset = label * places * width + column
    add_whole(digits, offset, rest)
    for _ in range(1, places):
        rest = (rest - trunc(rest)) * splat(2.0**31)
        offset += width
        add_whole(digits, offset, rest)


@inline
def _terms(X: np.ndarray, row: int, column: int) -> Any:
    """A vector of the row's features from `column` on, and after the last of them a 1."""
    left = X.shape[1] - column
    return load64(X, row * X.shape[1] + column, left) + load(_SPIKE, LANES64 - min(left, LANES64))


@inline
def add_row(digits: np.ndarray, label: int, X: np.ndarray, row: int, weight: float, scale: float) -> None:
    """Add weight × row, and the weight in one more column. The opposite weight takes them out again."""
    d = X.shape[1]
    whole = d & -LANES64
    for feature in range(0, whole, LANES64):
        add_digits(
            digits, label, feature, load64(X, row * d + feature, LANES64) * splat(weight) * splat(scale)
        )
    add_digits(digits, label, whole, _terms(X, row, whole) * splat(weight) * splat(scale))


@inline
def note_move(moves: np.ndarray, count: int, row: int, old: int, new: int) -> None:
    """Write a row and its two labels after the `count` moves so far. The last place takes any overflow."""
    offset = 3 * min(count, len(moves) - 1)
    put(moves, offset, row)
    put(moves, offset + 1, old)
    put(moves, offset + 2, new)


@inline
def _fetch_row(X: np.ndarray, row: int) -> None:
    d, line = X.shape[1], 64 // X.itemsize
    for offset in range(0, d + line - 1, line):
        prefetch(X, row * d + min(offset, d - 1))


@inline
def _rows_ahead(X: np.ndarray) -> int:
    """Listed rows come in no order, so about 2 KB of them are fetched in advance."""
    return max(1, 2048 // max(X.shape[1] * X.itemsize, 64))


@lean_kernel
def move_rows(
    X: np.ndarray,
    weights: np.ndarray,
    moves: np.ndarray,
    scale: float,
    digits: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Take each row that `note_move` noted out of its old label's sums, and add it to its new one's."""
    d, ahead = X.shape[1], _rows_ahead(X)
    for move in range(start, stop):
        _fetch_row(X, np.intp(at(moves, 3 * min(move + ahead, stop - 1))))
        row = np.intp(at(moves, 3 * move))
        weight = at(weights, row) if len(weights) else 1.0
        for column in range(0, d + 1, LANES64):
            terms = _terms(X, row, column) * splat(weight) * splat(scale)
            add_digits(digits, np.intp(at(moves, 3 * move + 1)), column, splat(0.0) - terms)
            add_digits(digits, np.intp(at(moves, 3 * move + 2)), column, terms)


@lean_kernel
def sum_listed_rows(
    X: np.ndarray,
    weights: np.ndarray,
    entries: np.ndarray,
    scale: float,
    digits: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Add rows to sums, or take them out. An entry is label × 2³³ + row × 2, plus 1 to take the row out."""
    ahead = _rows_ahead(X)
    for place in range(start, stop):
        _fetch_row(X, at(entries, min(place + ahead, stop - 1)) >> 1 & 0xFFFFFFFF)
        entry = at(entries, place)
        row = entry >> 1 & 0xFFFFFFFF
        weight = at(weights, row) if len(weights) else 1.0
        add_row(digits, entry >> 33, X, row, weight * (1 - 2 * (entry & 1)), scale)


@lean_kernel
def sum_rows(
    X: np.ndarray,
    weights: np.ndarray,
    labels: np.ndarray,
    scale: float,
    digits: np.ndarray,
    start: int,
    stop: int,
) -> None:
    for row in range(start, stop):
        add_row(digits, at(labels, row), X, row, at(weights, row) if len(weights) else 1.0, scale)


@lean_kernel
def sum_squared_gaps(
    X: np.ndarray,
    centers: np.ndarray,
    labels: np.ndarray,
    scale: float,
    digits: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Per label and feature, add the squared differences of rows from their centre."""
    d = X.shape[1]
    for row in range(start, stop):
        label = at(labels, row)
        for feature in range(0, d, LANES64):
            gap = load64(X, row * d + feature, d - feature) - load64(
                centers, label * d + feature, d - feature
            )
            add_digits(digits, label, feature, gap * gap * splat(scale))


@lean_kernel
def size_range(values: np.ndarray, start: int, stop: int) -> tuple[float, float]:
    """The largest size (NaN if a value is not finite) and the least non-zero size in values[start:stop]."""
    lanes = REGISTER_BYTES // values.itemsize
    zero, none = splat(values.dtype.type(0)), splat(values.dtype.type(np.inf))
    peak, floor, poison = zero, none, zero
    for offset in range(start, stop, lanes):
        size = abs(load_some(values, offset, min(stop - offset, lanes)))
        prefetch(values, offset + 32 * lanes)
        peak = maximum(size, peak)
        floor = minimum(where_less(zero, size, size, none), floor)
        poison += size * zero
    return greatest(peak) + total(poison), least(floor)
