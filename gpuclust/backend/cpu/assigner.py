"""Which search serves a job, and the CPU's assigner: a search, with sums that follow the rows that move."""

import numpy as np

from gpuclust.backend.cpu.direct_search import DirectSearch
from gpuclust.backend.cpu.search import Search
from gpuclust.backend.cpu.strip_search import StripSearch
from gpuclust.backend.cpu.summing import add_moves, add_rows, empty_digits
from gpuclust.backend.portable.centroids import Allocate, Tally
from gpuclust.backend.sums import Grid, Sums
from gpuclust_cpu.compiling import read_only
from gpuclust_cpu.kernels.deciding import label_rows
from gpuclust_cpu.simd import aligned
from gpuclust_cpu.threads import grain_for, run


def nearest_center(X: np.ndarray, centers: np.ndarray) -> np.ndarray:
    """One search, which keeps no bounds and no sums."""
    (n, d), k = X.shape, len(centers)
    X, centers = read_only(X), read_only(centers)
    # Packing the centres costs as much as a dozen rows, and setting a screen up as 5,000 short distances.
    if n <= 12 or n * k * (d + 32) <= 200_000:
        labels = np.empty(n, np.int32)
        run(lambda _, start, stop: label_rows(X, centers, labels, start, stop), n, grain_for(n, centers.size))
        return labels
    # Codes save half of the products or more, and cost as much as 25 centres and 300 operations a row.
    # Their bookkeeping outweighs that in a small table of centres.
    codes_pay = k * (d - 10) > 25 * d + 600 and k * d > 10_000
    search = StripSearch(X, k, None) if codes_pay else DirectSearch(X, None)
    search.step(centers)
    return search.labels()


def _strips_pay(k: int, d: int) -> bool:
    """For a run of steps. Fitted to the two searches' times at 2 to 128 features."""
    return k * (d + 5) > 800


class CpuAssigner:
    """See `Assigner`."""

    _search: Search

    def __init__(
        self, X: np.ndarray, weights: np.ndarray | None, grid: Grid, allocate: Allocate | None
    ) -> None:
        self._X, self._weights, self._grid, self._allocate = X, weights, grid, allocate or aligned
        self._digits = np.empty((0, 0, 0), np.int64)

    def step(self, centers: np.ndarray) -> Tally:
        k, d = centers.shape
        fresh = k > len(self._digits)
        if fresh:
            self._start(k)
        moves = self._search.step(read_only(centers))
        if fresh or moves.listed is None:
            self._digits.fill(0)
            add_rows(self._digits, self._X, self._weights, self.labels(), self._grid)
        else:
            add_moves(self._digits, self._X, self._weights, moves.listed, self._grid)
        return Tally(Sums(self._grid, self._digits[:k, :, : d + 1]), moves.total)

    def labels(self) -> np.ndarray:
        return self._search.labels()

    def _start(self, k: int) -> None:
        """Make room for k centres, and for a few more if their number has grown before."""
        X, d = self._X, self._X.shape[1]
        if len(self._digits):
            del self._search  # Free the old before making the new.
            k += k // 2
        self._digits = empty_digits(k, d + 1, self._grid, self._allocate)
        self._search = (
            StripSearch(X, k, self._allocate) if _strips_pay(k, d) else DirectSearch(X, self._allocate)
        )
