"""Sorts rows by cluster, and within it from the centre outward, so that the rows of a strip are alike."""

import numpy as np

from gpuclust_cpu.compiling import inline, lean_kernel
from gpuclust_cpu.kernels.frame import FAR
from gpuclust_cpu.simd import at, put


@inline
def _shell(labels: np.ndarray, reach: np.ndarray, radii: np.ndarray, shells: int, row: int) -> int:
    """Outer shells are thinner, since they hold more rows."""
    share = min(at(reach, row) / at(radii, at(labels, row)), np.float32(1))
    return at(labels, row) * shells + np.int32(share * share * (shells - 1))


@lean_kernel
def sort_rows(
    labels: np.ndarray, reach: np.ndarray, radii: np.ndarray, ends: np.ndarray, places: np.ndarray
) -> None:
    """A counting sort, which writes to `places` where each row comes from. Every reach is positive.

    `ends` (k, shells) and `radii` (k) come as zeros; the radii become the clusters' largest finite reaches.
    """
    n, shells = len(places), ends.shape[1]
    for row in range(n):
        if at(reach, row) < FAR:
            put(radii, at(labels, row), max(at(radii, at(labels, row)), at(reach, row)))
    for row in range(n):
        shell = _shell(labels, reach, radii, shells, row)
        put(ends, shell, at(ends, shell) + 1)
    before = 0
    for shell in range(ends.size):
        size = at(ends, shell)
        put(ends, shell, before)
        before += size
    for row in range(n):
        shell = _shell(labels, reach, radii, shells, row)
        put(places, at(ends, shell), row)
        put(ends, shell, at(ends, shell) + 1)


@lean_kernel
def unsort(values: np.ndarray, order: np.ndarray, out: np.ndarray) -> None:
    """out[order] = values, without NumPy's copy of the order as int64."""
    for place in range(len(order)):
        put(out, at(order, place), at(values, place))
