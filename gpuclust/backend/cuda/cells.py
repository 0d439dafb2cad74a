"""The card's grids."""

from collections.abc import Sequence

import numpy as np

from gpuclust.backend.arrays import Array
from gpuclust.backend.cuda.arrays import CudaArrays
from gpuclust.backend.portable.cells import Axis, Cells, packed


class CudaCells(CudaArrays, Cells):
    def cell_keys(self, X: Array, axes: Sequence[Axis]) -> Array:
        (n, d), (layout, stretches) = X.shape, map(self.asarray, packed(axes))
        keys = self.empty(n, self.xp.int32)
        self.run("cell_keys", n, X, n, d, layout, len(axes), stretches, keys)
        return keys

    def histogram(self, keys: Array, size: int) -> np.ndarray:
        counts = self.zeros(size, self.xp.uint64)
        self.run("count_keys", keys.shape[0], keys, keys.shape[0], counts)
        return self.to_host(counts).view(np.int64)
