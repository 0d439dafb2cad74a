"""Nearest centres: the launch code of kernels/direct.cu and kernels/tensor.cu. Nothing here reads back."""

from abc import ABC, abstractmethod
from typing import NamedTuple

from gpuclust.backend.arrays import Array
from gpuclust.backend.cuda.arrays import CudaArrays
from gpuclust.backend.cuda.ledger import NO_SUMS, Ledger
from gpuclust.backend.cuda.margins import direct_margin, half_margin, split_margin

DIRECT_WIDTHS = (3, 6, 8, 12, 16)
#: With no more centres than this, the direct kernel scores a row faster than it could decide to skip it.
FEW_CENTERS = 32
_TILE, _STAGE_BYTES = 128, 16 << 10
_MAX_CENTERS = _TILE << 16  # The kernel numbers its tiles in 16 bits.
_SAMPLE = 1024


class Frame(NamedTuple):
    """A scale and then an origin, as kernels/screening.cuh takes them."""

    wide: Array
    narrow: Array


class Screen(ABC):
    """Some rows, with the label of each and the slack by which it is known to be the nearest."""

    def __init__(self, backend: CudaArrays, X: Array, weights: Array | None = None) -> None:
        self.backend, self.X, self.weights = backend, X, weights
        self.frame = frame_of(backend, X)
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
        given = centers, before, k, d, self.frame.wide, *margin
        backend.run("pack_table", 32 * k, *given, width, table, margins, drifts)

        rows, packed, local = (
            (self.X, n, d, *self.frame),
            (centers, k, table, margins, *margin),
            ledger.local_size,
        )
        state = drifts, self.slacks, self.labels, self.weights, *ledger, local, moved
        threads = -(-n // (4 if width <= 8 else 2))
        backend.run(f"assign_direct<{width}>", threads, *rows, *packed, *state, shared=8 * local)


class TensorScreen(Screen):
    """For many features: the tensor cores, from a copy of the rows in half precision."""

    def __init__(self, backend: CudaArrays, X: Array, weights: Array | None = None) -> None:
        super().__init__(backend, X, weights)
        n, d = X.shape
        self.halves = backend.empty((n, _padded(d, 8)), backend.xp.uint16)
        self.norms = backend.empty((n, 2), backend.xp.float32)
        backend.run("pack_rows", 8 * n, X, n, d, *self.frame, self.halves, self.norms)

    def assign(
        self, centers: Array, before: Array | None = None, ledger: Ledger = NO_SUMS, moved: Array = None
    ) -> None:
        backend, xp, n, (k, d) = self.backend, self.backend.xp, self.X.shape[0], centers.shape
        if k > _MAX_CENTERS:
            raise ValueError(f"The CUDA backend takes up to {_MAX_CENTERS:,} centres, not {k:,}.")
        padded, drifts, bounds = _padded(k, _TILE), self._drifts(k, before), (half_margin(d), split_margin(d))
        halves = [backend.empty(padded * width, xp.uint16) for width in (_padded(d, 32), 2 * _padded(d, 16))]
        biases, margins = backend.empty((2, padded), xp.float32), backend.empty((2, padded), xp.float32)
        given = centers, before, k, d, self.frame.wide, *bounds[0], *bounds[1]
        backend.run("pack_centers", 32 * padded, *given, *halves, biases, margins, drifts)

        rows = self.X, n, d, *self.frame, self.halves, self.norms
        state = drifts, self.slacks, self.labels, self.weights, *ledger, moved
        # Two blocks must fit on a multiprocessor, so that one multiplies while the other picks its best.
        deepest = 4 if backend.card.shared_memory >= 164 << 10 else 2
        for level, (stages, split) in enumerate([(deepest, "false"), (2, "true")]):
            packed = centers, k, halves[level], biases[level, :], margins[level, :], *bounds[level]
            name = f"assign_tensor<{stages}, {split}>"
            backend.run(name, n, *rows, *packed, *state, shared=stages * _STAGE_BYTES, waves=2)


def screen_of(backend: CudaArrays, X: Array, weights: Array | None = None) -> Screen:
    return (DirectScreen if X.shape[1] <= DIRECT_WIDTHS[-1] else TensorScreen)(backend, X, weights)


def frame_of(backend: CudaArrays, X: Array) -> Frame:
    """A frame under which most rows are no longer than 16. Only speed depends on it.

    It comes from a median and a quantile of a sample, so that outliers and fill values do not decide it.
    """
    xp, wide = backend.xp, X.dtype == backend.xp.float64
    sample = xp.astype(X[:: -(-X.shape[0] // _SAMPLE), :], xp.float64)
    origin = xp.sort(sample, axis=0)[sample.shape[0] // 2, :]
    lengths = xp.sort(xp.sqrt(xp.sum(xp.square(sample - origin), axis=1)))
    typical = xp.take(lengths, sample.shape[0] - 1 - xp.reshape(xp.count_nonzero(lengths), (1,)) // 8)
    # The limits keep what underflows, in a screen or in a reference distance, below the margins' floors.
    shortest, longest = (2.0**-396, 2.0**404) if wide else (2.0**-56, 2.0**104)
    scale = 16 / xp.minimum(xp.maximum(typical, shortest), longest)
    frame = xp.concat([scale, origin, backend.zeros(-X.shape[1] % 32, xp.float64)])
    if wide:
        return Frame(frame, xp.astype(backend.arange(frame.shape[0]) == 0, xp.float32))
    narrow = xp.astype(frame, xp.float32)
    return Frame(xp.astype(narrow, xp.float64), narrow)


def _padded(size: int, unit: int) -> int:
    return -(-size // unit) * unit
