"""The cells of a grid in which rows lie. See `gpuclust.backend.portable.cells`."""

import numpy as np

from gpuclust_cpu.compiling import lean_kernel
from gpuclust_cpu.simd import at, put


@lean_kernel
def write_keys(X: np.ndarray, layout: np.ndarray, stretches: np.ndarray, keys: np.ndarray) -> None:
    """`layout` has each axis' feature, its number of stretches and its size. `stretches` has all in turn."""
    for row in range(len(X)):
        key = stop = 0
        for axis in range(len(layout)):
            value = np.float64(at(X, row * X.shape[1] + at(layout, 3 * axis)))
            start, stop, cell = stop, stop + 5 * at(layout, 3 * axis + 1), -1
            for place in range(start, stop, 5):
                low = at(stretches, place)
                if low <= value <= at(stretches, place + 1):
                    steps = np.floor((value - low) / at(stretches, place + 2))
                    cell = int(min(at(stretches, place + 3) + steps, at(stretches, place + 4)))
            key = -1 if min(key, cell) < 0 else key * at(layout, 3 * axis + 2) + cell
        put(keys, row, key)


@lean_kernel
def count(keys: np.ndarray, counts: np.ndarray) -> None:
    """Key -1 has the first count."""
    for key in keys:
        put(counts, key + 1, at(counts, key + 1) + 1)
