"""The gains of medoid swaps, a candidate to a lane, and each row's two nearest medoids.

Gains are sums of whole numbers, which are exact while they matter, so threads may share the rows freely.
"""

import numpy as np

from gpuclust_cpu import threads
from gpuclust_cpu.compiling import kernel, read_only
from gpuclust_cpu.simd import LANES64, aligned, at, load, load64, minimum, prefetch, put, splat, store, trunc

#: How many values ahead the block is fetched.
_AHEAD = 512

Ranks = tuple[np.ndarray, np.ndarray, np.ndarray]


def gains(block: np.ndarray, ranks: Ranks, k: int, scale: float, limit: float) -> np.ndarray:
    """The (k, b) ticks saved by each swap; 0 where none are."""
    (n, b), ranks = block.shape, (read_only(ranks[0]), read_only(ranks[1]), read_only(ranks[2]))
    block, workers = read_only(block), min(threads.thread_count(), 1 + n * b // 200_000)
    sums = aligned((workers, k + 1, -(-b // LANES64) * LANES64), np.float64)

    def work(worker: int, start: int, stop: int) -> None:
        _add_up(block, ranks, start, stop, scale, limit, sums[worker])

    threads.run(work, n, -(-n // workers), workers)
    both = sums.sum(axis=0)[:, :b]
    return np.maximum(both[k] - both[:k], 0)


@kernel
def _add_up(
    block: np.ndarray, ranks: Ranks, start: int, stop: int, scale: float, limit: float, sums: np.ndarray
) -> None:
    """Add what each medoid's rows lose to its line of `sums`, and what all rows save to the last line."""
    (labels, nearest, second), b, width = ranks, block.shape[1], sums.shape[1]
    for row in range(start, stop):
        near = minimum(trunc(splat(at(nearest, row) * scale)), splat(limit))
        far = minimum(trunc(splat(at(second, row) * scale)), splat(limit))
        lost, saved = at(labels, row) * width, sums.size - width
        for column in range(0, b, LANES64):
            place = row * b + column
            prefetch(block, place + _AHEAD)
            distances = load(block, place) if column + LANES64 <= b else load64(block, place, b - column)
            offered = trunc(distances * splat(scale))
            kept = minimum(offered, near)
            store(sums, saved + column, load(sums, saved + column) + (near - kept))
            store(sums, lost + column, load(sums, lost + column) + (minimum(offered, far) - kept))


@kernel
def rerank(distances: np.ndarray, old: np.ndarray, slot: int, ranks: Ranks) -> None:
    """Bring `ranks` up to date, now that line `slot` of the (k, n) distances is no longer `old`.

    Only a row that had the old medoid among its nearest two looks at all medoids again.
    """
    labels, nearest, second = ranks
    k, n = distances.shape
    for row in range(n):
        new = at(distances, slot * n + row)
        if at(old, row) <= at(second, row):
            label, least, next_least = 0, np.inf, np.inf
            for medoid in range(k):
                distance = at(distances, medoid * n + row)
                label = medoid if distance < least else label
                next_least = min(next_least, max(least, distance))
                least = min(least, distance)
        elif new <= at(second, row):
            label, least = at(labels, row), at(nearest, row)
            label = slot if (new, slot) < (least, label) else label
            next_least = max(least, new)
            least = min(least, new)
        else:
            continue
        put(labels, row, label)
        put(nearest, row, least)
        put(second, row, next_least)
