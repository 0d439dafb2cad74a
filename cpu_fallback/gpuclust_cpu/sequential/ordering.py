"""One merge of the optimal leaf ordering (Bar-Joseph, Gifford and Jaakkola, 2001)."""

import numpy as np

from gpuclust_cpu.compiling import kernel


@kernel
def join(
    distances: np.ndarray, costs: np.ndarray, left: np.ndarray, right: np.ndarray, first: int, last: int
) -> None:
    """Fill `costs[i, j]` and `costs[j, i]`, for leaves i from `first` to `last` of the left subtree and all j
    of the right: the least sum of neighbours' distances, in an order of the merged tree from i to j.

    Leaves are numbered so that a subtree is a run. `left` and `right` have its start, where its own second
    subtree starts, and its end. An order of a subtree has one end in each of its two.
    """
    start, stop = right[0], right[2]
    entering, leaving = np.empty(stop - start), np.empty(stop - start)
    for i in range(first, last):
        entering[:], leaving[:] = np.inf, np.inf
        low, high = other_ends(left, i)
        for inner in range(low, high):
            _lower(entering, costs[i, inner], distances[inner, start:stop])
        for inner in range(start, stop):
            low, high = other_ends(right, inner)
            _lower(leaving[low - start : high - start], entering[inner - start], costs[inner, low:high])
        for j in range(start, stop):
            costs[i, j] = costs[j, i] = leaving[j - start]


@kernel
def other_ends(subtree: np.ndarray, end: int) -> tuple[int, int]:
    """The run of leaves at which an order of the subtree may end, if it begins at this one."""
    start, middle, stop = subtree[0], subtree[1], subtree[2]
    if stop - start == 1:
        return start, stop
    return (middle, stop) if end < middle else (start, middle)


@kernel
def _lower(least: np.ndarray, cost: float, steps: np.ndarray) -> None:
    for place in range(len(least)):
        least[place] = min(least[place], cost + steps[place])
