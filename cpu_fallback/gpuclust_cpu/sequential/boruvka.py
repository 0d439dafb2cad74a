"""The bookkeeping of Borůvka's rounds: which rows must search, and which edges join the tree.

Components are numbered without gaps. The largest is kept at number 0, and never searches.
"""

from typing import NamedTuple

import numpy as np

from gpuclust_cpu.compiling import helper, inline, kernel
from gpuclust_cpu.sequential.trees import root


class Forest(NamedTuple):
    """What is known of each row."""

    components: np.ndarray
    #: The other end of its lightest edge out of its component; -1 if that is not known.
    near: np.ndarray
    #: The weight of that edge, or else a lower bound.
    weights: np.ndarray

    @classmethod
    def of(cls, n: int) -> "Forest":
        return cls(np.arange(n, dtype=np.int32), np.full(n, -1, np.int32), np.zeros(n))


@kernel
def least_weights(forest: Forest, count: int, known_only: bool) -> np.ndarray:
    """For each of `count` components: the least weight of its rows, or of those whose edge is known."""
    least = np.full(count, np.inf)
    for row, component in enumerate(forest.components):
        weight = np.inf if known_only & (forest.near[row] < 0) else forest.weights[row]
        least[component] = min(least[component], weight)
    return least


@kernel
def unknown_up_to(forest: Forest, most: np.ndarray) -> np.ndarray:
    """The rows without a known edge whose bound is no more than their component's `most`."""
    rows = np.empty(len(forest.near), np.int64)
    found = 0
    for row, component in enumerate(forest.components):
        rows[found] = row  # Kept only if it counts, which spares a branch that cannot be predicted.
        found += (component > 0) & (forest.near[row] < 0) & (forest.weights[row] <= most[component])
    return rows[:found]


@kernel
def join(forest: Forest, lightest: np.ndarray, pairs: np.ndarray, weights: np.ndarray) -> int:
    """Add each component's edge of weight `lightest` to `pairs` and `weights`. Returns how many are new."""
    components, near = forest.components, forest.near
    count = len(lightest)
    best = np.full(count, -1, np.int32)
    sizes = np.zeros(count, np.int32)
    for row, component in enumerate(components):
        sizes[component] += 1
        if (forest.weights[row] == lightest[component]) & (near[row] >= 0):
            rival = best[component]
            if rival < 0 or _ends(near, row) < _ends(near, rival):
                best[component] = row
    parents = np.arange(count, dtype=np.int32)
    added = 0
    for component in range(1, count):
        row = best[component]
        own = root(parents, component)
        other = root(parents, components[near[row]])
        if own != other:  # Or else both ends chose this edge.
            parents[own] = other
            sizes[other] += sizes[own]
            pairs[added, 0], pairs[added, 1] = _ends(near, row)
            weights[added] = lightest[component]
            added += 1
    numbers = _numbers(parents, root(parents, sizes.argmax()))
    for row, component in enumerate(components):
        components[row] = numbers[component]
    for row, component in enumerate(components):
        inside = components[max(near[row], 0)] == component
        near[row] = -1 if inside else near[row]
    return added


@inline
def _ends(near: np.ndarray, row: int) -> tuple[int, int]:
    return min(row, near[row]), max(row, near[row])


@helper
def _numbers(parents: np.ndarray, largest: int) -> np.ndarray:
    """The new number of each old component: that of its root."""
    numbers = np.zeros(len(parents), np.int32)
    used = 0
    for component, parent in enumerate(parents):
        if parent == component and component != largest:
            used += 1
            numbers[component] = used
    for component in range(len(parents)):
        numbers[component] = numbers[root(parents, component)]
    return numbers
