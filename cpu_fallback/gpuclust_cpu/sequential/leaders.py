"""The sequential step of the leader algorithm."""

import numpy as np

from gpuclust_cpu.compiling import kernel


@kernel
def elect(near: np.ndarray) -> np.ndarray:
    """Which rows are near to no earlier elected row, given the square matrix of which rows are near."""
    elected = np.empty(len(near), np.bool_)
    for row in range(len(near)):
        covered = False
        for earlier in range(row):
            covered |= elected[earlier] & near[row, earlier]
        elected[row] = not covered
    return elected
