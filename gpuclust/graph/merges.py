"""Lists of merges, and how they become SciPy's linkage matrix."""

from typing import NamedTuple

import numpy as np

from gpuclust_cpu.sequential import trees


class Merges(NamedTuple):
    """Merges on the host, each after those under it."""

    #: (merges, 2) int64: the first rows of the two clusters, the lower first.
    pairs: np.ndarray
    heights: np.ndarray

    @classmethod
    def empty(cls, count: int) -> "Merges":
        """Room for a kernel to write to."""
        return cls(np.empty((count, 2), np.int64), np.empty(count))

    @classmethod
    def chained(cls, *parts: "Merges") -> "Merges":
        pairs, heights = zip(cls.empty(0), *parts, strict=True)
        return cls(np.concatenate(pairs), np.concatenate(heights))

    def renamed(self, rows: np.ndarray) -> "Merges":
        """The merges of some rows, numbered as all rows are. `rows` is ascending."""
        return Merges(rows.take(self.pairs), self.heights)

    def order(self) -> np.ndarray:
        """The tie rule: by height, then by the lower row, then by the higher."""
        order = np.argsort(self.heights)
        # Sorting by three keys takes ten times as long, so only the merges that tie get that.
        repeats = np.diff(self.heights[order]) == 0
        ties = np.flatnonzero(np.r_[repeats, False] | np.r_[False, repeats])
        tied = order[ties]
        order[ties] = tied[np.lexsort((self.pairs[tied, 1], self.pairs[tied, 0], self.heights[tied]))]
        return order

    def sorted(self) -> "Merges":
        """In `order`, except that a merge waits for those under it, which may tie or be a rounding higher."""
        order = self.order()
        ranks = np.empty(len(order))
        ranks[order] = np.arange(len(order))
        trees.lift(self.pairs, ranks)
        steps = np.argsort(ranks, kind="stable")
        # A merge that has waited takes the height of the one that it waited for.
        heights = self.heights[order[ranks[steps].astype(np.int64)]]
        return Merges(self.pairs[steps], heights)

    def matrix(self) -> np.ndarray:
        """SciPy's linkage matrix. Here a pair may name any row of each cluster."""
        Z = np.empty((len(self.heights), 4))
        trees.number(self.pairs, Z)
        Z[:, 2] = self.heights
        return Z
