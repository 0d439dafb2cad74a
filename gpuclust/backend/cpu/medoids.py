"""The CPU's k-medoids."""

import numpy as np

from gpuclust.backend.arrays import Array
from gpuclust.backend.portable.medoids import LIMIT, Medoids, Ranks
from gpuclust_cpu.kernels import swaps


class CpuMedoids(Medoids):
    """Gains vectorised across the candidates, and ranks that are mended and not found anew."""

    def swap_gains(self, block: Array, ranks: Ranks, k: int, scale: float) -> Array:
        return swaps.gains(block, ranks, k, scale, LIMIT)

    def rank_medoids(
        self, distances: Array, before: Ranks | None = None, old: Array = None, slot: int = 0
    ) -> Ranks:
        if before is None:
            n = distances.shape[1]
            before, old = Ranks(np.zeros(n, np.int32), np.zeros(n), np.full(n, np.inf)), distances[0]
        ranks = tuple(each.copy() for each in before)
        swaps.rerank(distances, old, slot, ranks)
        return Ranks(*ranks)
