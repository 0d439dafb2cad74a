"""Lloyd's step on the card: it scores what the rows' bounds leave open, and sums the rows that move."""

from typing import Protocol

from gpuclust.backend.arrays import Array
from gpuclust.backend.cuda.arrays import CudaArrays
from gpuclust.backend.cuda.direct import WIDTHS, DirectScreen
from gpuclust.backend.cuda.ledger import NO_SUMS, Ledger
from gpuclust.backend.cuda.tensor import TensorScreen
from gpuclust.backend.portable.centroids import Tally
from gpuclust.backend.sums import Grid, Sums


class Screen(Protocol):
    """Some rows, with the label of each and what is known of its distances."""

    labels: Array

    def assign(self, centers: Array, ledger: Ledger = NO_SUMS, fresh: bool = True) -> Array:
        """Update the labels and the sums, and return the count of rows that moved.

        If `fresh`, the rows start with no label. Otherwise there are as many centres as at the last call.
        """


def screen_of(backend: CudaArrays, X: Array, k: int, weights: Array | None = None) -> Screen:
    """A screen for any number of centres, laid out for about k."""
    if X.shape[1] <= WIDTHS[-1]:
        return DirectScreen(backend, X, weights)
    return TensorScreen(backend, X, weights, k)


class CudaAssigner:
    """An `Assigner` that never waits for the card."""

    def __init__(self, backend: CudaArrays, X: Array, weights: Array | None, grid: Grid) -> None:
        self._backend, self._grid = backend, grid
        self._X, self._weights = X, weights
        self.screen: Screen
        self._k = 0
        self._lent = False  # Whether a caller holds the labels, which the next step must then leave alone.

    def step(self, centers: Array) -> Tally:
        backend, (k, d) = self._backend, centers.shape
        if not self._k:
            self.screen = screen_of(backend, self._X, k, self._weights)
        if self._lent:
            self.screen.labels = backend.xp.asarray(self.screen.labels, copy=True)
            self._lent = False
        # With another number of centres the sums must read every row, so bounds would save little.
        fresh = k != self._k
        if fresh:
            self._k = k
            self._ledger = Ledger.empty(backend, k, d + 1, self._grid)
        moved = self.screen.assign(centers, self._ledger, fresh)
        return Tally(Sums(self._grid, self._ledger.total(backend)), moved)

    def labels(self) -> Array:
        self._lent = True
        return self.screen.labels
