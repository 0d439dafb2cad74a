"""Exact sums on the card, as kernels/ledger.cuh takes them."""

from typing import NamedTuple

from gpuclust.backend.arrays import Array
from gpuclust.backend.cuda.arrays import CudaArrays
from gpuclust.backend.sums import Grid

#: Up to this many sums, 24 KB, a block can add up in shared memory first.
_LOCAL = 3072
#: Atomics on one address take turns, so a small table gets copies, up to about this many sums in all.
_SPREAD = 1 << 17


class Ledger(NamedTuple):
    """The default is to keep no sums."""

    #: (copies, labels, places, columns). A block adds to one of the copies.
    digits: Array = None
    copies: int = 1
    size: int = 0
    places: int = 0
    scale: float = 0.0

    @classmethod
    def empty(cls, backend: CudaArrays, n_labels: int, columns: int, grid: Grid) -> "Ledger":
        size = n_labels * grid.places * columns
        copies = max(1, min(min(_SPREAD, backend.block_elements) // size, 32))
        digits = backend.zeros((copies, n_labels, grid.places, columns), backend.xp.int64)
        return cls(digits, copies, size, grid.places, grid.scale)

    @property
    def local_size(self) -> int:
        """How many sums a block keeps in shared memory: all or none."""
        return self.size if self.size <= _LOCAL else 0

    def total(self, backend: CudaArrays) -> Array:
        """The digits of a `Sums`, which later additions may write over."""
        if self.copies == 1:
            return self.digits[0, ...]
        total = backend.empty(self.digits.shape[1:], backend.xp.int64)
        backend.run("add_copies", self.size, self.digits, self.copies, self.size, total)
        return total


NO_SUMS = Ledger()
