"""The loops over a tree of merges, and over a tree of clusters, behind `gpuclust.graph.condensed`.

In a tree of clusters the root is number 0, and each cluster comes after its parent.
"""

import numpy as np

from gpuclust_cpu.compiling import inline, kernel


@kernel
def condense(
    Z: np.ndarray, least_size: int, clusters: np.ndarray, owners: np.ndarray, levels: np.ndarray
) -> int:
    """Undo a linkage matrix's merges from the top, all of one height at once. Returns the number of clusters.

    Each cluster after the root gets a line of `clusters`: its parent, its birth and its size. `owners` and
    `levels` come as 0 and -1 for every node, and get its last cluster and the level at which it fell out.
    """
    n = len(Z) + 1
    tops = np.arange(n - 1)  # The highest of the merges that are undone together with each.
    large_pieces = np.zeros(n - 1, np.int32)
    for step in range(n - 2, -1, -1):
        for side in range(2):
            child = int(Z[step, side])
            if _same_height(Z, child, step):
                tops[child - n] = tops[step]
            elif _size(Z, child) >= least_size:
                large_pieces[tops[step]] += 1
    count = 1
    for step in range(n - 2, -1, -1):
        for side in range(2):
            child = int(Z[step, side])
            owners[child], levels[child] = owners[n + step], levels[n + step]
            if levels[child] >= 0 or _same_height(Z, child, step):
                continue
            if _size(Z, child) < least_size:
                levels[child] = Z[step, 2]
            elif large_pieces[tops[step]] > 1:
                clusters[count, 0] = owners[child]
                clusters[count, 1] = Z[step, 2]
                clusters[count, 2] = _size(Z, child)
                owners[child] = count
                count += 1
    return count


@inline
def _size(Z: np.ndarray, node: int) -> float:
    return 1.0 if node <= len(Z) else Z[node - len(Z) - 1, 3]


@inline
def _same_height(Z: np.ndarray, node: int, step: int) -> bool:
    return node > len(Z) and Z[node - len(Z) - 1, 2] == Z[step, 2]


@kernel
def outweigh(parents: np.ndarray, stabilities: np.ndarray, eligible: np.ndarray) -> np.ndarray:
    """Which eligible clusters are at least as stable as the best choice among their descendants."""
    below = np.zeros(len(parents))
    kept = np.zeros(len(parents), np.bool_)
    for cluster in range(len(parents) - 1, -1, -1):
        kept[cluster] = eligible[cluster] and stabilities[cluster] >= below[cluster]
        below[parents[cluster]] += stabilities[cluster] if kept[cluster] else below[cluster]
    return kept


@kernel
def highest_marked(parents: np.ndarray, marked: np.ndarray) -> np.ndarray:
    """For each cluster, the highest marked one among itself and its ancestors; -1 if there is none."""
    highest = np.full(len(parents), -1)
    for cluster in range(len(parents)):
        above = highest[parents[cluster]] if cluster else -1
        highest[cluster] = cluster if above < 0 and marked[cluster] else above
    return highest


@kernel
def add_upward(parents: np.ndarray, values: np.ndarray) -> None:
    """Make each value the sum over the cluster and its descendants."""
    for cluster in range(len(parents) - 1, 0, -1):
        values[parents[cluster]] += values[cluster]


@kernel
def least_upward(parents: np.ndarray, values: np.ndarray) -> None:
    """Make each value the least among the cluster and its descendants."""
    for cluster in range(len(parents) - 1, 0, -1):
        values[parents[cluster]] = min(values[parents[cluster]], values[cluster])
