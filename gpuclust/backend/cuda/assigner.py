"""Lloyd's step on the card: it scores the rows whose slack has run out, and sums those that move."""

from typing import TYPE_CHECKING

from gpuclust.backend.arrays import Array
from gpuclust.backend.cuda.ledger import Ledger
from gpuclust.backend.cuda.screens import Screen, screen_of
from gpuclust.backend.portable.centroids import Tally
from gpuclust.backend.sums import Grid, Sums

if TYPE_CHECKING:
    from gpuclust.backend.cuda.centroids import CudaCentroids


class CudaAssigner:
    """An `Assigner` that never waits for the card."""

    def __init__(self, backend: "CudaCentroids", X: Array, weights: Array | None, grid: Grid) -> None:
        self._backend, self._grid = backend, grid
        self._X, self._weights = X, weights
        self._screen: Screen
        self._centers: Array | None = None
        self._lent = False  # Whether a caller holds the labels, which the next step must then leave alone.

    def step(self, centers: Array) -> Tally:
        backend, xp, (k, d) = self._backend, self._backend.xp, centers.shape
        if self._centers is None:
            self._screen = screen_of(backend, self._X, k, self._weights)
        if self._lent:
            self._screen.labels, self._lent = xp.asarray(self._screen.labels, copy=True), False
        before = self._centers
        if before is None or before.shape[0] != k:
            self._ledger = Ledger.empty(backend, k, d + 1, self._grid)
            before = None if before is None else self._inherit(before, centers)
        self._centers, moved = xp.asarray(centers, copy=True), backend.zeros((), xp.int64)
        self._screen.assign(self._centers, before, self._ledger, moved)
        return Tally(Sums(self._grid, self._ledger.total(backend)), moved)

    def labels(self) -> Array:
        self._lent = True
        return self._screen.labels

    def _inherit(self, old: Array, new: Array) -> Array | None:
        """Carry the slacks over to another number of centres, and return the parent of each; or start afresh.

        A new centre counts as its nearest old one, moved. That keeps true the slack of every row whose centre
        has exactly one heir, since all other centres descend from those that the slack allows for.
        """
        backend, xp, screen = self._backend, self._backend.xp, self._screen
        if screen.slacks is None:
            screen.labels[...] = -1
            return None
        parents = backend.nearest_in_sets(new, old[None, ...])[0][0, :]
        order = xp.argsort(parents)
        olds = xp.astype(backend.arange(old.shape[0] + 1), xp.int32)
        edges = xp.searchsorted(xp.take(parents, order), olds)
        heirs = xp.astype(xp.take(order, edges[:-1] % new.shape[0]), xp.int32)
        screen.slacks *= xp.take(xp.astype(edges[1:] - edges[:-1] == 1, xp.float32), screen.labels)
        screen.labels = xp.take(heirs, screen.labels)
        sums = backend.sum_by_label(screen.X, screen.labels, new.shape[0], screen.weights, self._grid)
        self._ledger.digits[0, ...] = sums.digits
        return xp.take(old, parents, axis=0)
