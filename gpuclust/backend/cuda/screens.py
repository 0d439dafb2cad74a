"""Nearest centres: the launch code of direct.cu, packing.cu and tensor.cu. Nothing here reads back."""

from abc import ABC, abstractmethod
from typing import Any

from gpuclust.backend.arrays import Array
from gpuclust.backend.cuda.arrays import CudaArrays
from gpuclust.backend.cuda.catalog import THREADS
from gpuclust.backend.cuda.frames import frames_of
from gpuclust.backend.cuda.ledger import NO_SUMS, Ledger
from gpuclust.backend.cuda.margins import direct_margin, half_margin, split_margin

DIRECT_WIDTHS = (3, 6, 8, 12, 16)
#: With no more centres than this, the direct kernel scores a row faster than it could decide to skip it.
FEW_CENTERS = 32
_TILE, _STAGE_BYTES = 128, 16 << 10
_MAX_CENTERS = _TILE << 16  # The kernel numbers its tiles in 16 bits.
_MAX_REGIONS = 16


class Screen(ABC):
    """Some rows, with the label of each and the slack by which it is known to be the nearest."""

    def __init__(self, backend: CudaArrays, X: Array, weights: Array | None, regions: int = 1) -> None:
        self.backend, self.X, self.weights = backend, X, weights
        self.frames = frames_of(backend, X, regions)
        self.labels = backend.full(X.shape[0], -1, backend.xp.int32)
        #: None while the labels have no slacks, so that every row is due.
        self.slacks: Array | None = None

    @abstractmethod
    def assign(
        self, centers: Array, before: Array | None = None, ledger: Ledger = NO_SUMS, moved: Array = None
    ) -> None:
        """Update the labels, the sums and the count of rows that moved.

        `before` has, for each centre, the one of the last call that the slacks allow for in its place.
        """

    def _drifts(self, k: int, before: Array | None) -> Array | None:
        """Room for the centres' drifts, or None if they are of no use. Afterwards there are slacks."""
        xp = self.backend.xp
        drifts = None if self.slacks is None or before is None else self.backend.zeros(k + 1, xp.float32)
        if self.slacks is None:
            self.slacks = self.backend.empty(self.X.shape[0], xp.float32)
        return drifts


class DirectScreen(Screen):
    """For few features: float32, straight from the stored rows."""

    def assign(
        self, centers: Array, before: Array | None = None, ledger: Ledger = NO_SUMS, moved: Array = None
    ) -> None:
        backend, xp, n, (k, d) = self.backend, self.backend.xp, self.X.shape[0], centers.shape
        width, margin = next(width for width in DIRECT_WIDTHS if width >= d), direct_margin(d)
        if k > FEW_CENTERS and ledger.digits is not None:
            drifts = self._drifts(k, before)
        else:
            drifts = self.slacks = None
        table, margins = backend.empty((k, width // 4 * 4 + 4), xp.float32), backend.empty(k, xp.float32)
        given = centers, before, k, d, self.frames.wide, *margin
        backend.run("pack_table", 32 * k, *given, width, table, margins, drifts)

        rows, local = (self.X, n, d, *self.frames), ledger.local_size
        packed = centers, k, table, margins, *margin
        state = drifts, self.slacks, self.labels, self.weights, *ledger, local, moved
        threads = -(-n // (4 if width <= 8 else 2))
        backend.run(f"assign_direct<{width}>", threads, *rows, *packed, *state, shared=8 * local)


class TensorScreen(Screen):
    """For many features: the tensor cores, from a copy of the rows in half precision."""

    def __init__(self, backend: CudaArrays, X: Array, weights: Array | None, regions: int) -> None:
        super().__init__(backend, X, weights, regions)
        xp, (n, d), wide = backend.xp, X.shape, self.frames.wide
        offsets = (wide[:, 1:] - wide[:1, 1:]) * wide[:1, :1]
        offsets = xp.astype(xp.minimum(xp.maximum(offsets, -1e30), 1e30), xp.float32)
        self.halves, self.notes = backend.empty((n, _padded(d, 8)), xp.uint16), backend.empty(n, xp.uint16)
        self.half_norms, self.sizes = backend.empty(n, xp.float32), backend.zeros(_MAX_REGIONS, xp.uint32)
        self._packed = self.halves, self.half_norms, self.notes, self.sizes
        backend.run("pack_rows", 8 * n, X, n, d, *self.frames, offsets, regions, *self._packed)

    def assign(
        self, centers: Array, before: Array | None = None, ledger: Ledger = NO_SUMS, moved: Array = None
    ) -> None:
        backend, xp, n, (k, d) = self.backend, self.backend.xp, self.X.shape[0], centers.shape
        if k > _MAX_CENTERS:
            raise ValueError(f"The CUDA backend takes up to {_MAX_CENTERS:,} centres, not {k:,}.")
        regions, drifts = self.frames.wide.shape[0], self._drifts(k, before)
        bounds = half_margin(d), split_margin(d)
        count = regions * _padded(k, _TILE)
        halves = [backend.empty(count * width, xp.uint16) for width in (_padded(d, 32), 2 * _padded(d, 16))]
        biases, margins = backend.empty((2, count), xp.float32), backend.empty((2, count), xp.float32)
        given: tuple[Any, ...] = centers, before, k, d, self.frames.wide, regions, *bounds[0], *bounds[1]
        backend.run("pack_centers", 32 * count, *given, *halves, biases, margins, drifts)

        counts, listed = backend.zeros((2, _MAX_REGIONS), xp.uint32), backend.empty(n, xp.uint32)
        rows, state = (self.X, d, *self.frames, *self._packed), (self.slacks, self.labels)
        # Two blocks must fit on a multiprocessor, so that one multiplies while the other picks its best.
        deepest = 4 if backend.card.shared_memory >= 164 << 10 else 2
        for level, (stages, split) in enumerate([(deepest, "false"), (2, "true")]):
            due = counts[level, :], listed
            backend.run("list_rows", n, n, level, drifts, k, *state, self.notes, self.sizes, *due)
            packed = centers, k, halves[level], biases[level, :], margins[level, :], *bounds[level]
            given = *rows, *due, *packed, *state, self.weights, *ledger, moved
            name, threads = f"assign_tensor<{stages}, {split}>", (n // _TILE + regions) * THREADS
            backend.run(name, threads, *given, shared=stages * _STAGE_BYTES, waves=2)


def screen_of(backend: CudaArrays, X: Array, k: int, weights: Array | None = None) -> Screen:
    """A screen for any number of centres, laid out for about k."""
    if X.shape[1] <= DIRECT_WIDTHS[-1]:
        return DirectScreen(backend, X, weights)
    # Each region has its own copy of the centres, and those should stay small beside the rows.
    return TensorScreen(backend, X, weights, max(1, min(X.shape[0] // (16 * k), _MAX_REGIONS)))


def _padded(size: int, unit: int) -> int:
    return -(-size // unit) * unit
