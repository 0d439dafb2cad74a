"""A k-d tree in arrays: node i has the children 2i and 2i + 1, and each node is a run of sorted rows."""

from typing import NamedTuple

import numpy as np

from gpuclust_cpu.compiling import inline, kernel


class Boxes(NamedTuple):
    """The root is node 1. With L leaves (a power of two), leaf j is node L + j and holds `leaf` rows."""

    leaf: int
    #: Each node's least and greatest features.
    lows: np.ndarray
    highs: np.ndarray
    #: Its least index; inf if it has no row.
    firsts: np.ndarray
    #: The group of its rows; NaN if they have several.
    groups: np.ndarray


@kernel
def spatial_order(rows: np.ndarray, leaf: int) -> np.ndarray:
    """An order in which each aligned run of `leaf` × 2^i rows is cut in two across its widest feature."""
    n, size = len(rows), leaf
    order, keys = np.empty(n, np.int64), np.empty(n)
    for row in range(n):
        order[row] = row
    while size < n:
        size *= 2
    while size > leaf:
        for start in range(0, n - size // 2, size):
            stop = min(start + size, n)
            feature = _widest(rows, order, start, stop)
            for place in range(start, stop):
                keys[place] = rows[order[place], feature]
            _select(keys, order, start, stop - 1, start + size // 2)
        size //= 2
    return order


@inline
def _widest(rows: np.ndarray, order: np.ndarray, start: int, stop: int) -> int:
    """The feature in which a sample of the rows differs most from one row to the next."""
    step, best, widest = max((stop - start) // 32, 2), 0, -1.0
    for feature in range(rows.shape[1]):
        width, last = 0.0, rows[order[stop - 1], feature]
        for place in range(start, stop, step):
            value = rows[order[place], feature]
            width, last = width + abs(value - last), value
        if width > widest:
            best, widest = feature, width
    return best


@inline
def _select(keys: np.ndarray, order: np.ndarray, low: int, high: int, cut: int) -> None:
    """Hoare's selection: no key before `cut` is left greater than one from it on."""
    while low < high:
        a, b, c = keys[low], keys[cut], keys[high]
        pivot, left, right = max(min(a, b), min(max(a, b), c)), low, high
        while left <= right:
            while keys[left] < pivot:
                left += 1
            while keys[right] > pivot:
                right -= 1
            if left <= right:
                keys[left], keys[right] = keys[right], keys[left]
                order[left], order[right] = order[right], order[left]
                left, right = left + 1, right - 1
        if right < cut:
            low = left
        if cut < left:
            high = right


def enclose(rows: np.ndarray, indices: np.ndarray, groups: np.ndarray, leaf: int) -> Boxes:
    """The tree of rows that are in spatial order. `indices` and `groups` are float64."""
    starts = np.arange(0, len(rows), leaf)
    leaves = 1 << (len(starts) - 1).bit_length()

    def upward(values: np.ndarray, combine: np.ufunc, empty: float) -> np.ndarray:
        nodes, level = np.full((2 * leaves, *values.shape[1:]), empty), leaves
        nodes[leaves : leaves + len(starts)] = combine.reduceat(values, starts)
        while level := level // 2:
            combine(
                nodes[2 * level : 4 * level : 2],
                nodes[2 * level + 1 : 4 * level : 2],
                out=nodes[level : 2 * level],
            )
        return nodes

    lows, firsts, least = (upward(each, np.minimum, np.inf) for each in (rows, indices, groups))
    highs, greatest = (upward(each, np.maximum, -np.inf) for each in (rows, groups))
    return Boxes(leaf, lows, highs, firsts, np.where(least == greatest, least, np.nan))
