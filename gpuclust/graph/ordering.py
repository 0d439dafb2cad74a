"""The order of a tree's leaves in which neighbours are nearest."""

from typing import Any

import numpy as np

from gpuclust.backend.portable import Backend
from gpuclust.data.vectors import is_flat
from gpuclust.graph.cuts import checked_tree
from gpuclust.space import Space, as_space
from gpuclust_cpu import threads
from gpuclust_cpu.sequential.ordering import join, other_ends

#: It takes two matrices of n² float64, and up to n³ / 6 steps: for so many, 1.6 GB and a minute or two.
MOST_LEAVES = 10_000


def order_leaves(
    Z: Any,
    X: Any,
    metric: Any = "euclidean",
    *,
    metric_params: dict[str, Any] | None = None,
    backend: str | Backend = "auto",
) -> np.ndarray:
    """The same tree, with its branches turned so that the distances between neighbouring leaves add up least.

    Parameters
    ----------
    Z : linkage matrix, or a fitted model that has one
        Of up to 10,000 rows.
    X, metric, metric_params, backend
        As for `linkage`.

    Returns
    -------
    array of shape (n − 1, 4)
        A merge's first cluster is its left one.

    References
    ----------
    Z. Bar-Joseph, D. K. Gifford and T. S. Jaakkola, Fast optimal leaf ordering for hierarchical clustering,
    Bioinformatics 17, 2001.

    Examples
    --------
    >>> from gpuclust import linkage, newick, order_leaves
    >>> X = [[1], [0], [9], [3]]
    >>> newick(order_leaves(linkage(X), X), "1093")
    '(9:6.0,(3:2.0,(1:1.0,0:1.0):1.0):4.0);'
    """
    metric = "precomputed" if metric == "euclidean" and is_flat(X) else metric
    return optimally_ordered(
        checked_tree(getattr(Z, "linkage_matrix_", Z)), as_space(X, metric, metric_params, backend)
    )


def optimally_ordered(Z: np.ndarray, space: Space) -> np.ndarray:
    n = len(Z) + 1
    if space.n != n:
        raise ValueError(f"The tree has {n:,} leaves, and X has {space.n:,} rows.")
    if n > MOST_LEAVES:
        raise ValueError(f"Leaves are ordered for up to {MOST_LEAVES:,} rows, not {n:,}. Use a sample.")
    children = Z[:, :2].astype(np.int64)
    runs = leaf_runs(Z)
    leaves = space.subset(np.argsort(runs[:n, 0]))
    distances, costs = np.ascontiguousarray(space.backend.to_host(leaves.block())), np.zeros((n, n))
    for pair in children:
        _join(distances, costs, *sorted(runs[pair], key=lambda run: run[2] - run[0]))
    turned = _turned(children, runs, distances, costs)
    result = Z.copy()
    result[turned, :2] = Z[turned, 1::-1]
    return result


def leaf_runs(Z: np.ndarray) -> np.ndarray:
    """For each node, as drawn: the place of its first leaf, of its right subtree's, and past its last."""
    n, children = len(Z) + 1, Z[:, :2].astype(np.int64).tolist()
    sizes = [1] * n
    for left, right in children:
        sizes.append(sizes[left] + sizes[right])
    starts, middles = [0] * (2 * n - 1), [0] * (2 * n - 1)
    for node in range(2 * n - 2, n - 1, -1):
        left, right = children[node - n]
        starts[left] = starts[node]
        starts[right] = middles[node] = starts[node] + sizes[left]
    return np.column_stack([starts, middles, np.add(starts, sizes)])


def _join(distances: np.ndarray, costs: np.ndarray, one: np.ndarray, other: np.ndarray) -> None:
    """`other` is the larger subtree. It makes the inner loops, which are vectorised."""
    count, width = int(one[2] - one[0]), int(other[2] - other[0])

    def work(_worker: int, start: int, stop: int) -> None:
        join(distances, costs, one, other, one[0] + start, one[0] + stop)

    threads.run(work, count, threads.grain_for(count, width * (width + count)))


def _turned(children: np.ndarray, runs: np.ndarray, distances: np.ndarray, costs: np.ndarray) -> np.ndarray:
    """Which merges have their second cluster on the left, in the best order."""
    n, turned = len(children) + 1, np.zeros(len(children), bool)
    if n == 1:
        return turned
    start, middle, stop = runs[-1]
    first, last = np.unravel_index(costs[start:middle, middle:stop].argmin(), (middle - start, stop - middle))
    waiting = [(2 * n - 2, start + first, middle + last)]
    while waiting:
        node, first, last = waiting.pop()
        if node >= n:
            turned[node - n] = first > last
            left, right = children[node - n, ::-1] if first > last else children[node - n]
            before, after = slice(*other_ends(runs[left], first)), slice(*other_ends(runs[right], last))
            totals = costs[first, before][:, None] + distances[before, after] + costs[last, after]
            inner_left, inner_right = np.unravel_index(totals.argmin(), totals.shape)
            waiting += [(left, first, before.start + inner_left), (right, after.start + inner_right, last)]
    return turned
