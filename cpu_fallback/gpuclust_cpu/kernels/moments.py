"""Exact second moments by label, and Mahalanobis distances. In both a lane is a row."""

import numpy as np

from gpuclust_cpu import threads
from gpuclust_cpu.compiling import inline, kernel
from gpuclust_cpu.kernels.pairwise import doubles, rows_per_piece
from gpuclust_cpu.metric_tiles import PANEL, ROWS, pack, products
from gpuclust_cpu.simd import LANES64, aligned, at, lane, load, put, splat, store, total, trunc, where_less

#: The rows whose digits are added as floats: 2⁸ digits of 31 bits stay exact.
_RUN = 256


def scatter(
    X: np.ndarray,
    centers: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray | None,
    scale: float,
    places: int,
) -> np.ndarray:
    """The (k, places, d(d + 1)/2) digits of the sums of products, on a grid whose top unit is 1 / scale."""
    (k, d), n = centers.shape, len(X)
    shape = k, places, d * (d + 1) // 2
    digits: dict[int, np.ndarray] = {}

    def work(worker: int, start: int, stop: int) -> None:
        own = np.array(labels[start:stop])
        order = np.argsort(own.astype(np.min_scalar_type(k)), kind="stable")  # A radix sort, in that type.
        factors = np.ones(stop - start) if weights is None else doubles(weights[start:stop])
        if worker not in digits:
            digits[worker] = np.zeros(shape, np.int64)
        scratch = aligned((d + 2) * _RUN, np.float64)
        _scatter(
            doubles(X[start:stop]), doubles(centers), own, order, factors, scale, scratch, digits[worker]
        )

    threads.run(work, n, rows_per_piece(n, d, 5.0 * places * shape[2]))
    return sum(digits.values(), np.zeros(shape, np.int64))


@kernel
def _scatter(
    X: np.ndarray,
    centers: np.ndarray,
    labels: np.ndarray,
    order: np.ndarray,
    weights: np.ndarray,
    scale: float,
    scratch: np.ndarray,
    digits: np.ndarray,
) -> None:
    """`scratch` holds a line per feature of a run's gaps, then a line of weights, then one of terms."""
    (n, d), start = X.shape, 0
    while start < n:
        label, count = labels[order[start]], 0
        while count < _RUN and start + count < n and labels[order[start + count]] == label:
            row = order[start + count]
            for feature in range(d):
                put(
                    scratch,
                    feature * _RUN + count,
                    at(X, row * d + feature) - at(centers, label * d + feature),
                )
            put(scratch, d * _RUN + count, at(weights, row))
            count += 1
        for spare in range(count, min(count + LANES64, _RUN)):
            put(scratch, d * _RUN + spare, 0.0)
        for i in range(d):
            for j in range(i + 1):
                for place in range(0, count, LANES64):
                    term = load(scratch, i * _RUN + place) * load(scratch, j * _RUN + place)
                    store(
                        scratch, (d + 1) * _RUN + place, term * load(scratch, d * _RUN + place) * splat(scale)
                    )
                for digit in range(digits.shape[1]):
                    digits[label, digit, i * (i + 1) // 2 + j] += _next_digits(scratch, (d + 1) * _RUN, count)
        start += count


@inline
def _next_digits(rests: np.ndarray, first: int, count: int) -> int:
    found = splat(0.0)
    for place in range(first, first + count, LANES64):
        rest = load(rests, place)
        found += trunc(rest)
        store(rests, place, (rest - trunc(rest)) * splat(2.0**31))
    return int(total(found))


def mahalanobis(
    X: np.ndarray, means: np.ndarray, whiteners: np.ndarray, offsets: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's class of least squared distance + offset, and squared distances.

    Those are (n, 1), to that class, or without offsets (n, k), to all.
    """
    (k, d, r), n = whiteners.shape, len(X)
    labels, squares = np.empty(n, np.int32), np.empty((n, k if offsets is None else 1))
    axes = doubles(whiteners.transpose(0, 2, 1).reshape(k * r, d))
    classes = doubles(means), axes, np.zeros(k) if offsets is None else doubles(offsets)

    def work(_worker: int, start: int, stop: int) -> None:
        scratch = [aligned(lines * PANEL, np.float64) for lines in (d, d, r + ROWS, k)]
        _mahalanobis(doubles(X[start:stop]), classes, tuple(scratch), labels[start:stop], squares[start:stop])

    threads.run(work, n, rows_per_piece(n, d, 2.0 * k * d * r))
    return labels, squares


@kernel
def _mahalanobis(X: np.ndarray, classes: tuple, scratch: tuple, labels: np.ndarray, out: np.ndarray) -> None:
    (means, axes, offsets), (panel, gaps, white, squares) = classes, scratch
    (k, d), r = means.shape, len(axes) // len(means)
    for first in range(0, len(X), PANEL):
        count = min(PANEL, len(X) - first)
        pack(X, first, first + count, panel)
        for label in range(k):
            for place in range(0, d * PANEL, LANES64):
                store(gaps, place, load(panel, place) - splat(at(means, label * d + place // PANEL)))
            products(axes, label * r, (label + 1) * r, gaps, white)
            low = high = splat(0.0)
            for place in range(0, r * PANEL, PANEL):
                low += load(white, place) * load(white, place)
                high += load(white, place + LANES64) * load(white, place + LANES64)
            store(squares, label * PANEL, low)
            store(squares, label * PANEL + LANES64, high)
        for half in range(0, count, LANES64):
            best, least = splat(0.0), splat(np.inf)
            for label in range(k):
                score = load(squares, label * PANEL + half) + splat(at(offsets, label))
                best, least = (
                    where_less(score, least, splat(float(label)), best),
                    where_less(score, least, score, least),
                )
            for row in range(half, min(half + LANES64, count)):
                chosen = int(lane(best, row - half))
                put(labels, first + row, chosen)
                for column in range(out.shape[1]):
                    out[first + row, column] = at(
                        squares, (column if out.shape[1] > 1 else chosen) * PANEL + row
                    )
