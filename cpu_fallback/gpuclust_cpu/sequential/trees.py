"""From a list of merges, each named by two rows, to SciPy's linkage matrix."""

import numpy as np

from gpuclust_cpu.compiling import inline, kernel


@kernel
def lift(pairs: np.ndarray, values: np.ndarray) -> None:
    """Raise each merge's value to those of the merges under it.

    A merge names the first rows of its clusters, the lower first, and comes after those under it.
    """
    latest = np.zeros(len(pairs) + 1)
    for step in range(len(pairs)):
        i, j = pairs[step, 0], pairs[step, 1]
        latest[i] = values[step] = max(values[step], latest[i], latest[j])


@kernel
def number(pairs: np.ndarray, Z: np.ndarray) -> None:
    """Write the cluster numbers and sizes of merges that are in order, and name any row of each cluster."""
    n = len(pairs) + 1
    parents = np.arange(n, dtype=np.int32)
    # Of the cluster whose root each row is.
    names = np.arange(n)
    sizes = np.ones(n, np.int32)
    for step in range(n - 1):
        a = root(parents, pairs[step, 0])
        b = root(parents, pairs[step, 1])
        if sizes[a] < sizes[b]:  # The larger keeps its root, so paths stay short.
            a, b = b, a
        parents[b] = a
        sizes[a] += sizes[b]
        Z[step, 0], Z[step, 1] = min(names[a], names[b]), max(names[a], names[b])
        Z[step, 3] = sizes[a]
        names[a] = n + step


@inline
def root(parents: np.ndarray, node: int) -> int:
    """Union-find's root of a node. The path to it is halved on the way."""
    while parents[node] != node:
        parents[node] = parents[parents[node]]
        node = parents[node]
    return node
