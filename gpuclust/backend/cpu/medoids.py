"""The CPU's k-medoids."""

from functools import partial

import numpy as np

from gpuclust.backend.arrays import Array
from gpuclust.backend.metrics import Metric
from gpuclust.backend.portable.medoids import LIMIT, Medoids, Ranks, SwapScreen
from gpuclust_cpu.kernels import coarse, swaps


class CpuMedoids(Medoids):
    """Gains vectorised across the candidates, and ranks that are mended and not found anew."""

    def swap_gains(self, block: Array, ranks: Ranks, k: int, scale: float) -> Array:
        return swaps.gains(block, ranks, k, scale, LIMIT)

    def swap_screen(self, X: Array, candidates: np.ndarray, metric: Metric, room: int) -> SwapScreen | None:
        needed = len(X) * (2 * len(candidates) + 24 * X.shape[1])  # The codes, and copies of the rows.
        if metric.term != "square" or metric.weights is not None or needed > room:
            return None
        return partial(coarse.promising, coarse.encode(X, candidates, metric.divisor, metric.root))

    def rank_medoids(
        self, distances: Array, before: Ranks | None = None, old: Array = None, slot: int = 0
    ) -> Ranks:
        if before is None:
            n = distances.shape[1]
            before, old = Ranks(np.zeros(n, np.int32), np.zeros(n), np.full(n, np.inf)), distances[0]
        ranks = tuple(each.copy() for each in before)
        swaps.rerank(distances, old, slot, ranks)
        return Ranks(*ranks)
