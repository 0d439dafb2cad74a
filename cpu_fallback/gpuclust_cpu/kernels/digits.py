"""Exact sums by label, as int64 digits of 31 bits.

`digits` has shape (labels, places, width), where the width is a whole number of vectors. `scale` is the
inverse of the highest place's unit. An empty `weights` means weights of 1.
"""

from typing import Any

import numpy as np

from gpuclust_cpu.compiling import inline, lean_kernel
from gpuclust_cpu.simd import (
    LANES64,
    add_whole,
    at,
    greatest,
    least,
    load,
    load64,
    maximum,
    minimum,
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
    for _ in range(places):
        digit = trunc(rest)
        add_whole(digits, offset, digit)
        rest = (rest - digit) * splat(2.0**31)
        offset += width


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
def move_row(
    digits: np.ndarray, old: int, new: int, X: np.ndarray, row: int, weights: np.ndarray, scale: float
) -> None:
    """Move a row from one label's sums to another's. An `old` past the last label means that it had none."""
    weight = at(weights, row) if len(weights) else 1.0
    add_row(digits, new, X, row, weight, scale)
    if old < len(digits):
        add_row(digits, old, X, row, -weight, scale)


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
def gather_digits(parts: np.ndarray, labels: np.ndarray, out: np.ndarray) -> None:
    """out[i] = the sum over the workers' parts of the digits of labels[i], without their padding."""
    for i, label in enumerate(labels):
        for place in range(out.shape[1]):
            summed = out[i, place]
            for part in parts:
                digits = part[label, place]
                for column in range(len(summed)):
                    summed[column] += digits[column]


@lean_kernel
def size_range(values: np.ndarray, start: int, stop: int) -> tuple[float, float]:
    """The largest size (NaN if a value is not finite) and the least non-zero size in values[start:stop]."""
    zero, none = splat(0.0), splat(np.inf)
    peak, floor, poison = zero, none, zero
    for offset in range(start, stop, LANES64):
        size = abs(load64(values, offset, min(stop - offset, LANES64)))
        peak = maximum(size, peak)
        floor = minimum(where_less(zero, size, size, none), floor)
        poison += size * zero
    return greatest(peak) + total(poison), least(floor)
