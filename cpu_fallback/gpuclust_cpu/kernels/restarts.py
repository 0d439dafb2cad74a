"""Lloyd's step for many restarts of a small table at once."""

import numpy as np

from gpuclust_cpu.compiling import kernel
from gpuclust_cpu.kernels.digits import add_row
from gpuclust_cpu.kernels.reference import four_rows
from gpuclust_cpu.simd import LANES64, at, least, load, minimum, put, splat, store, where_less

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
