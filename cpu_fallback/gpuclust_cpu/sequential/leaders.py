"""The sequential steps of the leader algorithm."""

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


@kernel
def follow(rows: np.ndarray, earlier: np.ndarray, distances: np.ndarray, leaders: np.ndarray) -> None:
    """Give each row its nearest earlier leader, from all near pairs in the order of their later rows.

    Each row starts as its own leader, and stays so if no leader is near.
    """
    least = np.inf
    for pair in range(len(rows)):
        row, other = rows[pair], earlier[pair]
        if leaders[other] != other:
            continue
        if leaders[row] == row or (distances[pair], other) < (least, leaders[row]):
            leaders[row] = other
            least = distances[pair]
