"""Nearest centres for few features: the launch code of kernels/direct.cu. Nothing here reads back."""

from gpuclust.backend.arrays import Array
from gpuclust.backend.cuda.arrays import CudaArrays
from gpuclust.backend.cuda.frames import frames_of
from gpuclust.backend.cuda.ledger import NO_SUMS, Ledger
from gpuclust.backend.cuda.margins import direct_margin

WIDTHS = (3, 6, 8, 12, 16)
#: With no more centres than this, the kernel scores a row faster than it could decide to skip it.
FEW_CENTERS = 32


class DirectScreen:
    """A `Screen` in float32, straight from the stored rows."""

    def __init__(self, backend: CudaArrays, X: Array, weights: Array | None) -> None:
        self._backend, self._X, self._weights = backend, X, weights
        self._frames = frames_of(backend, X)
        self.labels = backend.empty(X.shape[0], backend.xp.int32)
        #: By how much each row's centre is known to be the nearest, and the centres for which that holds.
        self.slacks: Array | None = None
        self._last: Array | None = None

    def assign(self, centers: Array, ledger: Ledger = NO_SUMS, fresh: bool = True) -> Array:
        backend, xp, n, (k, d) = self._backend, self._backend.xp, self._X.shape[0], centers.shape
        if fresh:
            pruned = k > FEW_CENTERS and ledger.digits is not None
            self.slacks = backend.empty(n, xp.float32) if pruned else None
            self._last = backend.empty((k, d), xp.float64) if pruned else None
        width = next(width for width in WIDTHS if width >= d)
        margin = direct_margin(d)
        table = backend.empty((k, width // 4 * 4 + 4), xp.float32)
        margins = backend.empty(k, xp.float32)
        drifts = None if self.slacks is None else backend.zeros(k + 1, xp.float32)
        moved = backend.empty((), xp.int64)
        given = centers, self._last, fresh, k, d, self._frames.wide, *margin, width
        backend.run("pack_table", 32 * k, *given, table, margins, drifts, moved)

        rows = self._X, n, d, self._frames.wide, self._frames.narrow
        packed = centers, k, table, margins, *margin
        state = None if fresh else drifts, self.slacks, fresh, self.labels
        sums = self._weights, *ledger, ledger.local_size, moved
        threads = -(-n // (4 if width <= 8 else 2))
        name = f"assign_direct<{width}>"
        backend.run(name, threads, *rows, *packed, *state, *sums, shared=8 * ledger.local_size)
        return moved
