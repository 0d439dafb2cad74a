"""Clusters known by size, mean and spread: all that the linkages of squared Euclidean distances need."""

from typing import NamedTuple

import numpy as np

from gpuclust_cpu.compiling import inline
from gpuclust_cpu.sequential import triangle
from gpuclust_cpu.sequential.boxsearch import cheapest_merge
from gpuclust_cpu.sequential.boxtree import SOFTNESS, SPREAD, BoxTree, refresh
from gpuclust_cpu.sequential.triangle import Rule


class Means(NamedTuple):
    """A union takes the number of its lower part, and the other's record becomes NaN.

    A mean is also kept as its cluster's first row plus an offset. Searches use the rounded sum of the two.
    Heights use the parts, so they keep their digits far from the origin, and no error builds up.
    """

    records: np.ndarray
    rows: np.ndarray
    offsets: np.ndarray
    sizes: np.ndarray
    rule: Rule


class IndexedMeans(NamedTuple):
    means: Means
    tree: BoxTree
    work: np.ndarray


rank = triangle.rank


@inline
def nearest(state: IndexedMeans, i: int) -> tuple[int, float]:
    return cheapest_merge(state.tree, state.means.records, i, state.work)


@inline
def join(state: IndexedMeans, i: int, j: int) -> float:
    """Merge j into i, and return the cost. `ByMeans.merge` does the same for a round of pairs."""
    records, rows, offsets, sizes, rule = state.means
    share = 0.5 if rule.halves else sizes[j] / (sizes[i] + sizes[j])
    square = 0.0
    for feature in range(rows.shape[1]):
        gap = (rows[j, feature] - rows[i, feature]) + (offsets[j, feature] - offsets[i, feature])
        square += gap * gap
        offsets[i, feature] += gap * share
        records[i, feature] = rows[i, feature] + offsets[i, feature]
    own, other = records[i, SPREAD], records[j, SPREAD]
    cost = square / (records[i, SOFTNESS] + records[j, SOFTNESS]) + (own + other)
    sizes[i] += sizes[j]
    if rule.ward:
        records[i, SOFTNESS] = 0.5 / sizes[i]
    if not rule.centered:  # The mean squared distance of the rows from their mean.
        records[i, SPREAD] = own + (other - own) * share + share * (1 - share) * square
    for column in range(records.shape[1]):
        records[j, column] = np.nan
    for changed in (i, j):
        refresh(state.tree, records, changed)
    return cost
