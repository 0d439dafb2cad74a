"""Reference distances: float64 squared differences, added in the order of the features, with no FMA.

Vectors run across centres, never along the features, so each lane adds in that order. Four rows share a
pass, which hides the latency of the additions. A *panel* is LANES64 centres, feature by feature.
"""

from typing import Any

import numpy as np

from gpuclust_cpu.compiling import inline, lean_kernel
from gpuclust_cpu.simd import LANES64, add_whole, aligned, at, load, minimum, put, splat, store, trunc


def as_panels(centers: np.ndarray) -> np.ndarray:
    """(..., k, d) centres as (..., panels, d, LANES64). Padding is infinitely far from every row."""
    *sets, k, d = centers.shape
    padded = np.full((*sets, -(-k // LANES64) * LANES64, d), np.inf)
    padded[..., :k, :] = centers
    panels = aligned((*sets, padded.shape[-2] // LANES64, d, LANES64), np.float64)
    panels[...] = padded.reshape(*sets, -1, LANES64, d).swapaxes(-1, -2)
    return panels


@inline
def _add_square(total: Any, X: np.ndarray, offset: int, centers: Any) -> Any:
    gap = splat(np.float64(at(X, offset))) - centers
    return total + gap * gap


@inline
def four_rows(
    X: np.ndarray, row: int, last: int, panels: np.ndarray, panel: int
) -> tuple[Any, Any, Any, Any]:
    """Distances to one panel from four rows; those past `last` repeat it."""
    d = X.shape[1]
    x0, x1, x2, x3 = row * d, min(row + 1, last) * d, min(row + 2, last) * d, min(row + 3, last) * d
    a0 = a1 = a2 = a3 = splat(0.0)
    for feature in range(d):
        centers = load(panels, (panel * d + feature) * LANES64)
        a0 = _add_square(a0, X, x0 + feature, centers)
        a1 = _add_square(a1, X, x1 + feature, centers)
        a2 = _add_square(a2, X, x2 + feature, centers)
        a3 = _add_square(a3, X, x3 + feature, centers)
    return a0, a1, a2, a3


@inline
def one_row(X: np.ndarray, row: int, panels: np.ndarray, panel: int) -> tuple[Any, Any]:
    """Distances from one row to a panel and to the next."""
    d = X.shape[1]
    low = high = splat(0.0)
    for feature in range(d):
        low = _add_square(low, X, row * d + feature, load(panels, (panel * d + feature) * LANES64))
        high = _add_square(high, X, row * d + feature, load(panels, (panel * d + d + feature) * LANES64))
    return low, high


@lean_kernel
def distance_matrix(X: np.ndarray, panels: np.ndarray, out: np.ndarray, start: int, stop: int) -> None:
    """`out` has a column for every lane of the panels."""
    for row in range(start, stop, 4):
        for panel in range(len(panels)):
            for i, distances in enumerate(four_rows(X, row, stop - 1, panels, panel)):
                store(out, min(row + i, stop - 1) * out.shape[1] + panel * LANES64, distances)


@lean_kernel
def own_distances(
    X: np.ndarray, centers: np.ndarray, labels: np.ndarray, out: np.ndarray, start: int, stop: int
) -> None:
    """The distance of each row to the centre of its label."""
    d = X.shape[1]
    for first in range(start, stop, 2):
        second = min(first + 1, stop - 1)
        c0, c1 = at(labels, first) * d, at(labels, second) * d
        a0 = a1 = 0.0
        for feature in range(d):
            g0 = np.float64(at(X, first * d + feature)) - at(centers, c0 + feature)
            g1 = np.float64(at(X, second * d + feature)) - at(centers, c1 + feature)
            a0 += g0 * g0
            a1 += g1 * g1
        put(out, first, a0)
        put(out, second, a1)


@lean_kernel
def try_centers(
    X: np.ndarray,
    panels: np.ndarray,
    closest: np.ndarray,
    worth: np.ndarray,
    after: np.ndarray,
    totals: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """k-means++ trials, for the (restart, row) pairs from `start` to `stop`.

    after[restart, row, trial] = min(closest, distance); totals[restart, trial] += trunc(after × worth),
    which must be under 2³¹ for each row.
    """
    n, per_restart = len(X), panels.shape[1]
    for restart in range(start // n, (stop - 1) // n + 1):
        first, last = max(start - restart * n, 0), min(stop - restart * n, n) - 1
        for row in range(first, last + 1, 4):
            for panel in range(per_restart):
                four = four_rows(X, row, last, panels, restart * per_restart + panel)
                for i in range(min(4, last + 1 - row)):
                    pair = restart * n + row + i
                    nearer = minimum(four[i], splat(at(closest, pair)))
                    store(after, (pair * per_restart + panel) * LANES64, nearer)
                    cost = trunc(nearer * splat(at(worth, pair)))
                    add_whole(totals, (restart * per_restart + panel) * LANES64, cost)


@lean_kernel
def lottery_keys(
    stakes: np.ndarray, first_row: int, seed: np.uint64, keys: np.ndarray, start: int, stop: int
) -> None:
    """Each stake over a uniform number that SplitMix64 makes of the row's number."""
    for row in range(start, stop):
        bits = np.uint64(first_row + row) * np.uint64(0x9E3779B97F4A7C15) + seed
        bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
        bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
        put(keys, row, at(stakes, row) / ((np.int32(bits >> np.uint64(40)) + 1) * 2.0**-24))
