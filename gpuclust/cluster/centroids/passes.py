"""The passes over a source that K-means, ISODATA and their starts are made of.

A pass may keep its per-row work in the block's memo, under one key, so that a new run frees the last one's.
A block that has lost its memo gives the same answer, only later.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple
from uuid import uuid4

import numpy as np

from gpuclust.backend.arrays import Array, Arrays
from gpuclust.backend.portable.centroids import Tally
from gpuclust.backend.sums import ONES, Grid, Sums
from gpuclust.data.source import Block, Source
from gpuclust.stats.means import exact_means, one_cluster


@dataclass(frozen=True)
class Assignment:
    """Each row with its nearest of `centers`: step number `step` of one run."""

    centers: Array
    run: str = field(default_factory=lambda: uuid4().hex)
    step: int = 0

    def then(self, centers: Array) -> "Assignment":
        return Assignment(centers, self.run, self.step + 1)

    def labels(self, block: Block) -> Array:
        run, step, assigner = block.memo.get("centroids", (None, None, None))
        if (run, step) == (self.run, self.step):
            return assigner.labels()
        return block.backend.nearest_center(block.rows, block.backend.asarray(self.centers))

    def measure(self, block: Block) -> tuple[Array, Array]:
        """The labels, and each row's squared distance to its centre."""
        labels = self.labels(block)
        return labels, block.backend.squared_errors(block.rows, block.backend.asarray(self.centers), labels)


#: Gives a block's labels, and each row's cost under its label.
Measure = Callable[[Block], tuple[Array, Array]]


def tally(source: Source, assignment: Assignment, before: Assignment | None = None) -> Tally:
    """Carry out an assignment. `moved` counts only if the step `before` it is given."""
    return source.reduce(partial(tally_block, assignment, before, source.grid))


def tally_block(assignment: Assignment, before: Assignment | None, grid: Grid, block: Block) -> Tally:
    backend = block.backend
    run, step, assigner = block.memo.pop("centroids", (None, None, None))
    if run != assignment.run:
        del assigner  # Its memory is free before the next takes any.
        step = None
        assigner = backend.assigner(block.rows, block.weights, grid, block.allocate)
    if before is not None and step != before.step:
        assigner.step(backend.asarray(before.centers))
    result = assigner.step(backend.asarray(assignment.centers))
    block.memo["centroids"] = assignment.run, assignment.step, assigner
    return result


def costs_by_label(source: Source, measure: Measure, n_labels: int, weighted: bool = True) -> np.ndarray:
    """Each cluster's total cost, on the host."""

    def add_up(block: Block) -> Sums:
        labels, costs = measure(block)
        weights = block.weights if weighted else None
        return block.backend.sum_exactly(costs[:, None], labels, n_labels, weights)

    return _on_host(source, source.reduce(add_up))[:, 0]


def _on_host(source: Source, sums: Sums) -> np.ndarray:
    """The values of a few sums. A card would compile a kernel for each step of this arithmetic."""
    return Sums(sums.grid, source.backend.to_host(sums.digits)).values(Arrays())


def distances_to(center: Array, block: Block) -> tuple[Array, Array]:
    """A `Measure` of the rows against a single (1, d) centre."""
    labels = one_cluster(block)
    return labels, block.backend.squared_errors(block.rows, block.backend.asarray(center), labels)


def column_sums(source: Source) -> Sums:
    """The unweighted sum of each feature, and last the number of rows, under one label."""
    grid = Grid.covering(source.extent.union(ONES))
    return source.reduce(
        lambda block: block.backend.sum_by_label(block.rows, one_cluster(block), 1, None, grid)
    )


def mean_variance(source: Source) -> float:
    """The mean of the features' variances, unweighted."""
    mean = exact_means(column_sums(source))
    total = costs_by_label(source, partial(distances_to, mean), 1, weighted=False)[0]
    return float(total) / (source.n_rows * source.n_features)


class Picks(NamedTuple):
    """Rows picked from a source, by falling key."""

    keys: Array
    rows: Array  # float64
    weights: Array
    labels: Array


def pick_rows(source: Source, choose: Callable[[Block], tuple[Array, Array, Array]], most: int) -> Picks:
    """The `most` rows of largest positive key; the earlier row wins a tie.

    `choose(block)` gives the indices and keys of the block's best, by falling key, and all of its labels.
    """

    def from_block(block: Block) -> Picks:
        xp = block.backend.xp
        indices, keys, labels = choose(block)
        if block.weights is None:
            weights = block.backend.asarray(np.ones(keys.shape[0]))
        else:
            weights = xp.take(block.weights, indices)
        rows = xp.astype(block.backend.take_dense(block.rows, indices), xp.float64)
        return Picks(keys, rows, weights, xp.take(labels, indices))

    def best_of(a: Picks, b: Picks) -> Picks:
        both = [xp.concat(pair) for pair in zip(a, b, strict=True)]
        order = xp.argsort(-both[0], stable=True)[: min(most, both[0].shape[0])]
        return Picks(*(xp.take(column, order, axis=0) for column in both))

    xp = source.backend.xp
    picks = source.reduce(from_block, best_of)
    positive = int(np.count_nonzero(source.backend.to_host(picks.keys) > 0))
    return Picks(*(column[:positive, ...] for column in picks))


def furthest_rows(source: Source, measure: Measure, most: int) -> Picks:
    """The rows of largest cost, among those that have some weight and some cost."""

    def choose(block: Block) -> tuple[Array, Array, Array]:
        labels, costs = measure(block)
        if block.weights is not None:
            costs = costs * block.backend.xp.sign(block.weights)
        return *block.backend.largest(costs, most), labels

    return pick_rows(source, choose, most)
