"""The bookkeeping of Borůvka's rounds: which rows must search, and which edges join the tree.

Each kernel takes the number of components, `count`. The largest is kept at number 0, and never searches.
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
        return cls(np.arange(n), np.full(n, -1), np.zeros(n))


@kernel
def scouts(forest: Forest, count: int) -> np.ndarray:
    """The rows without an edge whose bound is the least in their component."""
    return _unknown_up_to(forest, _least_weights(forest, count, False))


@kernel
def rivals(forest: Forest, count: int) -> np.ndarray:
    """The rows without an edge that could match the lightest known edge of their component."""
    return _unknown_up_to(forest, _least_weights(forest, count, True))


@helper
def _least_weights(forest: Forest, count: int, known_only: bool) -> np.ndarray:
    least = np.full(count, np.inf)
    for row, component in enumerate(forest.components):
        if forest.near[row] >= 0 or not known_only:
            least[component] = min(least[component], forest.weights[row])
    return least


@helper
def _unknown_up_to(forest: Forest, limits: np.ndarray) -> np.ndarray:
    rows = np.empty(len(forest.near), np.int64)
    found = 0
    for row, component in enumerate(forest.components):
        rows[found] = row  # Kept only if it counts, which spares a branch that cannot be predicted.
        found += (component > 0) & (forest.near[row] < 0) & (forest.weights[row] <= limits[component])
    return rows[:found]


@kernel
def join(forest: Forest, count: int, pairs: np.ndarray, weights: np.ndarray) -> int:
    """Add each component's lightest edge to `pairs` and `weights`, and return how many are new."""
    components, near = forest.components, forest.near
    best = np.full(count, -1)
    for row, component in enumerate(components):
        if component == 0 or near[row] < 0:
            continue
        if best[component] < 0 or _rank(forest, row) < _rank(forest, best[component]):
            best[component] = row
    parents = np.arange(count)
    added = 0
    for row in best[1:]:
        own = root(parents, components[row])
        other = root(parents, components[near[row]])
        if own != other:  # Or else both ends chose this edge.
            parents[own] = other
            weights[added], pairs[added, 0], pairs[added, 1] = _rank(forest, row)
            added += 1
    _renumber(components, parents)
    for row, component in enumerate(components):
        if near[row] >= 0 and components[near[row]] == component:
            near[row] = -1
    return added


@inline
def _rank(forest: Forest, row: int) -> tuple[float, int, int]:
    other = forest.near[row]
    return forest.weights[row], min(row, other), max(row, other)


@helper
def _renumber(components: np.ndarray, parents: np.ndarray) -> None:
    """Give each row its root's number: without gaps, and 0 for the largest."""
    sizes = np.zeros(len(parents), np.int64)
    for row, component in enumerate(components):
        components[row] = root(parents, component)
        sizes[components[row]] += 1
    largest = sizes.argmax()
    numbers = np.zeros(len(parents), np.int64)
    used = 0
    for component, size in enumerate(sizes):
        if size and component != largest:
            used += 1
            numbers[component] = used
    for row, component in enumerate(components):
        components[row] = numbers[component]
