"""Decides in float64 what a screen leaves in doubt, and serves searches too small to repay a screen.

A *rough* distance adds the same float64 differences as the reference does, but along the features, a vector
at a time. Each of the two errs by at most (d + 1) × 2⁻⁵³ of itself, so only rough distances that all but
tie need the reference.
"""

import numpy as np

from gpuclust_cpu.compiling import inline, lean_helper, lean_kernel
from gpuclust_cpu.simd import LANES64, at, fma, load, load64, put, splat, total


@inline
def rough_distance(X: np.ndarray, row: int, centers: np.ndarray, label: int) -> float:
    d = X.shape[1]
    paired = d & -(2 * LANES64)
    even = odd = splat(0.0)  # Two sums, so that neither waits for its own last addition.
    for feature in range(0, paired, 2 * LANES64):
        gap = load64(X, row * d + feature, LANES64) - load(centers, label * d + feature)
        even = fma(gap, gap, even)
        gap = load64(X, row * d + feature + LANES64, LANES64) - load(centers, label * d + feature + LANES64)
        odd = fma(gap, gap, odd)
    for feature in range(paired, d, LANES64):
        gap = load64(X, row * d + feature, d - feature) - load64(centers, label * d + feature, d - feature)
        even = fma(gap, gap, even)
    return total(even + odd)


@inline
def _reference_distance(X: np.ndarray, row: int, centers: np.ndarray, label: int) -> float:
    d = X.shape[1]
    distance = 0.0
    for feature in range(d):
        gap = np.float64(at(X, row * d + feature)) - at(centers, label * d + feature)
        distance += gap * gap
    return distance


@inline
def _tie_limit(distance: float, d: int) -> float:
    """A rough distance above this belongs to a larger reference distance than the given one does."""
    return distance * (1 + (d + 2) * 2.0**-51) + 1e-300


@lean_helper
def beats(X: np.ndarray, row: int, centers: np.ndarray, rival: int, holder: int) -> bool:
    """Whether the rival centre is nearer than the holder, or as near and of a lower label."""
    theirs = rough_distance(X, row, centers, rival)
    ours = rough_distance(X, row, centers, holder)
    if max(theirs, ours) <= _tie_limit(min(theirs, ours), X.shape[1]):
        theirs = _reference_distance(X, row, centers, rival)
        ours = _reference_distance(X, row, centers, holder)
    return theirs < ours or (theirs == ours and rival < holder)


@lean_helper
def nearest_of_all(X: np.ndarray, row: int, centers: np.ndarray) -> tuple[int, float, float]:
    """A row's label, and its two least rough distances."""
    winner, best, second = 0, np.inf, np.inf
    for label in range(len(centers)):
        distance = rough_distance(X, row, centers, label)
        winner = label if distance < best else winner
        second = min(second, max(best, distance))
        best = min(best, distance)
    limit = _tie_limit(best, X.shape[1])
    if second <= limit:
        least = np.inf
        for label in range(len(centers)):
            if rough_distance(X, row, centers, label) <= limit:
                distance = _reference_distance(X, row, centers, label)
                if distance < least:
                    winner, least = label, distance
    return winner, best, second


@inline
def repeats(X: np.ndarray, row: int, other: int) -> bool:
    """Whether a row equals the other, as rows of a fill value do. None equals row number -1."""
    d, feature = X.shape[1], 0
    while other >= 0 and feature < d and at(X, row * d + feature) == at(X, other * d + feature):
        feature += 1
    return feature == d


@lean_kernel
def label_rows(X: np.ndarray, centers: np.ndarray, labels: np.ndarray, start: int, stop: int) -> None:
    for row in range(start, stop):
        put(labels, row, nearest_of_all(X, row, centers)[0])


@lean_kernel
def label_tables(X: np.ndarray, centers: np.ndarray, labels: np.ndarray, start: int, stop: int) -> None:
    """Of some of many tables that each have their own centres. Labels count through all of those."""
    for table in range(start, stop):
        for row in range(X.shape[1]):
            labels[table, row] = table * centers.shape[1] + nearest_of_all(X[table], row, centers[table])[0]
