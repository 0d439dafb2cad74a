"""k-means++ and Lloyd's step for a small table, with each restart on one thread."""

import numpy as np

from gpuclust_cpu.compiling import kernel, lean_helper
from gpuclust_cpu.kernels.digits import add_row
from gpuclust_cpu.kernels.reference import four_rows
from gpuclust_cpu.simd import LANES64, add_whole, at, least, load, minimum, put, splat, store, where_less

_LANES = np.arange(LANES64, dtype=np.float64)


@kernel
def assign_restarts(
    X: np.ndarray,
    weights: np.ndarray,
    panels: np.ndarray,
    scale: float,
    digits: np.ndarray,
    errors: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """For each restart: the sums of its clusters, into digits[restart × k + label], and the rows' errors."""
    n, per_restart, k = len(X), panels.shape[1], len(digits) // len(panels)
    best, labels = np.empty(4 * LANES64), np.zeros(4 * LANES64)
    for restart in range(start, stop):
        for row in range(0, n, 4):
            best[:] = np.inf
            for panel in range(per_restart):
                numbers = load(_LANES, 0) + splat(np.float64(panel * LANES64))
                for i, distances in enumerate(
                    four_rows(X, row, n - 1, panels, restart * per_restart + panel)
                ):
                    before = load(best, i * LANES64)
                    store(
                        labels, i * LANES64, where_less(distances, before, numbers, load(labels, i * LANES64))
                    )
                    store(best, i * LANES64, minimum(distances, before))
            for i in range(min(4, n - row)):
                distances = load(best, i * LANES64)
                error = least(distances)
                label = least(where_less(splat(error), distances, splat(np.inf), load(labels, i * LANES64)))
                put(errors, restart * n + row + i, error)
                weight = at(weights, row + i) if len(weights) else 1.0
                add_row(digits, restart * k + int(label), X, row + i, weight, scale)


@lean_helper
def _draw(
    closest: np.ndarray,
    weights: np.ndarray,
    uniforms: np.ndarray,
    worth: np.ndarray,
    running: np.ndarray,
    trials: np.ndarray,
) -> None:
    """Set each row's worth, and draw a trial for each uniform number."""
    likeliest = 0.0
    for row in range(len(closest)):
        likeliest = max(likeliest, closest[row] * weights[row])
    scale, total = 2.0**30 / (likeliest + 1e-290), np.int64(0)
    for row in range(len(closest)):
        worth[row] = weights[row] * scale
        total += np.int64(closest[row] * worth[row])
        running[row] = total
    for trial in range(len(uniforms)):
        target, low, high = np.int64(uniforms[trial] * total), 0, len(running)
        while low < high:
            middle = (low + high) // 2
            low, high = (middle + 1, high) if running[middle] <= target else (low, middle)
        trials[trial] = low % len(running)


@lean_helper
def _try(
    X: np.ndarray,
    panels: np.ndarray,
    closest: np.ndarray,
    worth: np.ndarray,
    after: np.ndarray,
    totals: np.ndarray,
) -> None:
    """after[row, trial] is the row's closest distance with that trial added; totals[trial], their cost."""
    n = len(X)
    for trial in range(len(totals)):
        totals[trial] = 0
    for first in range(0, n, 4):
        for panel in range(len(panels)):
            distances = four_rows(X, first, n - 1, panels, panel)
            for i in range(min(4, n - first)):
                nearer = minimum(distances[i], splat(at(closest, first + i)))
                store(after, (first + i) * len(totals) + panel * LANES64, nearer)
                add_whole(totals, panel * LANES64, nearer * splat(at(worth, first + i)))


@kernel
def plus_plus(
    X: np.ndarray, weights: np.ndarray, uniforms: np.ndarray, chosen: np.ndarray, start: int, stop: int
) -> None:
    """`Backend.plus_plus` for some restarts."""
    (n, d), (_, k, t) = X.shape, uniforms.shape
    lanes = -(-t // LANES64) * LANES64
    panels, after = np.empty((lanes // LANES64, d, LANES64)), np.empty((n, lanes))
    closest, worth, running = np.empty(n), np.empty(n), np.empty(n, np.int64)
    trials, totals = np.empty(t, np.int64), np.empty(lanes, np.int64)
    for restart in range(start, stop):
        for row in range(n):
            closest[row] = 1.0
        for center in range(k):
            _draw(closest, weights, uniforms[restart, center], worth, running, trials)
            for row in range(0 if center else n):  # With no centre yet, every trial costs 0.
                closest[row], worth[row] = np.inf, 0.0
            for trial in range(lanes):
                for feature in range(d):
                    panels[trial // LANES64, feature, trial % LANES64] = at(
                        X, trials[min(trial, t - 1)] * d + feature
                    )
            _try(X, panels, closest, worth, after, totals)
            best = 0
            for trial in range(t):
                best = trial if totals[trial] < totals[best] else best
            chosen[restart, center] = trials[best]
            for row in range(n):
                closest[row] = after[row, best]
