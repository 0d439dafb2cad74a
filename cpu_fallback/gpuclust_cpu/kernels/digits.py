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
def add_row(digits: np.ndarray, label: int, X: np.ndarray, row: int, weight: float, scale: float) -> None:
    """Add weight × row, and the weight in one more column. The opposite weight takes them out again."""
    d = X.shape[1]
    whole = d & -LANES64
    for feature in range(0, whole, LANES64):
        add_digits(
            digits, label, feature, load64(X, row * d + feature, LANES64) * splat(weight) * splat(scale)
        )
    tail = load64(X, row * d + whole, d - whole) + load(_SPIKE, LANES64 - d + whole)
    add_digits(digits, label, whole, tail * splat(weight) * splat(scale))


@inline
def note_move(moves: np.ndarray, count: int, row: int, old: int, new: int) -> None:
    """Write a row and its two labels after the `count` moves so far. The last place takes any overflow."""
    offset = 3 * min(count, len(moves) - 1)
    put(moves, offset, row)
    put(moves, offset + 1, old)
    put(moves, offset + 2, new)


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
    d, line = X.shape[1], 64 // X.itemsize
    ahead = max(1, 2048 // (d * X.itemsize))  # Rows come in no order, so fetch about 2 KB in advance.
    for place in range(start, stop):
        later = (at(entries, min(place + ahead, stop - 1)) >> 1 & 0xFFFFFFFF) * d
        for offset in range(later, later + d + line - 1, line):
            prefetch(X, min(offset, later + d - 1))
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
