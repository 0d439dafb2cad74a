"""The card's gains of swaps."""

from gpuclust.backend.arrays import Array
from gpuclust.backend.cuda.distances import CudaDistances
from gpuclust.backend.portable.medoids import Medoids, Ranks


class CudaMedoids(CudaDistances, Medoids):
    """The gains of swaps."""

    def swap_gains(self, block: Array, ranks: Ranks, k: int, scale: float) -> Array:
        xp, (n, b) = self.xp, block.shape
        saved, regained = self.zeros(b, xp.int64), self.zeros((k, b + 1, 2), xp.int64)
        self.run("weigh_swaps", -(-n // 32) * (b + 1), block, n, b, *ranks, scale, saved, regained)
        gains = self.empty((k, b), xp.float64)
        self.run("net_gains", k * b, saved, regained, k, b, gains)
        return gains
