"""The condensed tree of Campello, Moulavi and Sander (2013), and the choice of its most stable clusters.

As the *level*, a distance, falls, a tree of merges comes apart. Small pieces fall out of their cluster; two
or more large ones are born as new clusters. Merges of equal height are undone together, so the result does
not depend on the order in which a tie was merged.
"""

from typing import NamedTuple

import numpy as np

from gpuclust_cpu.sequential import condensing


class CondensedTree(NamedTuple):
    """Cluster 0 is the root, which is its own parent and born at inf. A cluster comes after its parent."""

    parents: np.ndarray
    births: np.ndarray
    sizes: np.ndarray
    #: For each row: the last cluster that it is in, and the level at which it falls out of that.
    owners: np.ndarray
    levels: np.ndarray

    @classmethod
    def of(cls, Z: np.ndarray, least_size: int) -> "CondensedTree":
        """From a linkage matrix whose heights never fall. `least_size` is 2 or more."""
        n = len(Z) + 1
        clusters = np.empty((2 * n // least_size + 1, 3))
        clusters[0] = 0, np.inf, n
        owners, levels = np.zeros(2 * n - 1, np.int64), np.full(2 * n - 1, -1.0)
        parents, births, sizes = clusters[: condensing.condense(Z, least_size, clusters, owners, levels)].T
        return cls(parents.astype(np.int64), births.copy(), sizes.copy(), owners[:n], np.abs(levels[:n]))

    def stabilities(self) -> np.ndarray:
        """Over each cluster's rows, the sum of 1 / level at leaving less 1 / level at birth."""
        with np.errstate(divide="ignore", over="ignore"):
            born, left = 1 / self.births, 1 / self.levels
        count = len(self.parents)
        fallen = np.bincount(self.owners, left - born[self.owners], count)
        return fallen + np.bincount(self.parents, self.sizes * (born - born[self.parents]), count)

    def most_stable(self, eligible: np.ndarray | None = None, root: bool = False) -> np.ndarray:
        """Which clusters, none within another, have the greatest summed stability. `root` lets that vie."""
        eligible = np.ones(len(self.parents), bool) if eligible is None else eligible.copy()
        eligible[0] &= root
        return self.topmost(condensing.outweigh(self.parents, self.stabilities(), eligible))

    def leaves(self) -> np.ndarray:
        return np.bincount(self.parents, minlength=len(self.parents)) == 0

    def topmost(self, marked: np.ndarray) -> np.ndarray:
        """The marked clusters that lie within no other marked one."""
        return self.holders(marked) == np.arange(len(marked))

    def holders(self, marked: np.ndarray) -> np.ndarray:
        """For each cluster, the topmost marked one that holds it, or is it; otherwise -1."""
        return condensing.highest_marked(self.parents, marked)

    def totals(self, values: np.ndarray) -> np.ndarray:
        """The sum of some value of the rows, over all that each cluster has at its birth."""
        totals = np.bincount(self.owners, values, len(self.parents))
        condensing.add_upward(self.parents, totals)
        return totals

    def ends(self, of_descendants: bool = False) -> np.ndarray:
        """The least level above 0 at which each cluster, or any within it, has rows; inf if there is none."""
        ends = np.full(len(self.parents), np.inf)
        np.minimum.at(ends, self.owners, np.where(self.levels > 0, self.levels, np.inf))
        np.minimum.at(ends, self.parents[1:], self.births[1:])
        if of_descendants:
            condensing.least_upward(self.parents, ends)
        return ends

    def spans(self, places: np.ndarray) -> np.ndarray:
        """The least and the greatest of the rows' `places` in each cluster, as two columns."""
        firsts = np.full(len(self.parents), places.max())
        np.minimum.at(firsts, self.owners, places)
        condensing.least_upward(self.parents, firsts)
        minus_lasts = np.full(len(self.parents), -places.min())
        np.minimum.at(minus_lasts, self.owners, -places)
        condensing.least_upward(self.parents, minus_lasts)
        return np.column_stack([firsts, -minus_lasts])

    def table(self) -> np.ndarray:
        """A line of parent, child, level and size for each row, then for each cluster but the root.

        Clusters are numbered after the rows, as in a linkage matrix.
        """
        n = len(self.owners)
        return np.column_stack(
            [
                n + np.append(self.owners, self.parents[1:]),
                np.delete(np.arange(n + len(self.parents)), n),
                np.append(self.levels, self.births[1:]),
                np.append(np.ones(n), self.sizes[1:]),
            ]
        )
