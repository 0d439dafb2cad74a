"""The CPU's grids."""

from collections.abc import Sequence

import numpy as np

from gpuclust.backend.arrays import Array
from gpuclust.backend.portable.cells import Axis, Cells, packed
from gpuclust_cpu import threads
from gpuclust_cpu.compiling import read_only
from gpuclust_cpu.kernels import cells


class CpuCells(Cells):
    def cell_keys(self, X: Array, axes: Sequence[Axis]) -> Array:
        keys, X = np.empty(len(X), np.int32), read_only(X)
        layout, stretches = packed(axes)

        def work(_worker: int, start: int, stop: int) -> None:
            cells.write_keys(X[start:stop], layout, stretches, keys[start:stop])

        threads.run(work, len(X), threads.grain_for(len(X), 10 * len(stretches)))
        return keys

    def histogram(self, keys: Array, size: int) -> np.ndarray:
        counts = np.zeros(size + 1, np.int64)
        cells.count(read_only(keys), counts)
        return counts[1:]
