"""ISODATA's splits and merges when no threshold is given, worked out on the cells of the summary.

A fixed θ_S or θ_C suits no scene: good classes are narrow where pixels are dense and wide where they are
sparse. So a split is judged by the SSE that it saves, and a merge by the SSE that it costs (Ward, 1963).
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from gpuclust.cluster.centroids.isodata_steps import Events, disjoint_pairs, halves, joined
from gpuclust.cluster.centroids.lloyd import Means
from gpuclust.data.sampling import on_host
from gpuclust.data.source import ArraySource

#: Lloyd's steps on the cells after each round, at most. On a scene a round takes about 9.
_MOST_STEPS = 100
#: A trade must save this share of the SSE. Less is within the error of the summary.
_LEAST_GAIN = 1e-4
#: The first trade splits this many clusters, as in Fritzke's breathing k-means, or a quarter if that is more.
_FIRST_TRADE = 5
#: The last trades try so many splits, each with so many merges. On one band that saves up to 8%.
_RIVALS = 3
#: Among more clusters than this, one trade gains too little to be worth that search.
_MOST_POLISHED = 40


class Layout(NamedTuple):
    """Centres at rest on the cells, and the rounds that led to them."""

    centers: np.ndarray
    #: The cluster of each cell.
    labels: np.ndarray
    sizes: np.ndarray
    sse: float
    rounds: tuple[Events, ...]

    @property
    def k(self) -> int:
        return len(self.centers)


@dataclass(frozen=True)
class Search:
    """Rounds of splits or of merges. Each is an iteration of the fit, and there are `max_rounds` at most."""

    cells: ArraySource
    split_factor: float
    max_merges: int
    max_rounds: int

    @classmethod
    def on(cls, summary: np.ndarray, split_factor: float, max_merges: int, max_rounds: int) -> "Search":
        """A search on the cells that `summarize` gives."""
        return cls(on_host(summary[:, :-1], summary[:, -1].copy()), split_factor, max_merges, max_rounds)

    @property
    def weights(self) -> np.ndarray:
        return np.asarray(self.cells.block.weights)

    def begin(self, start: np.ndarray) -> Layout:
        """Drop the centres that no cell is nearest to, and let the rest settle."""
        used = np.unique(self.cells.backend.nearest_center(self.cells.rows, start))
        drops = len(start) - len(used)
        return self.settle(start[used], (Events(len(used), drops=drops),) if drops else ())

    def settle(self, centers: np.ndarray, rounds: tuple[Events, ...]) -> Layout:
        """Lloyd's iteration on the cells, until no centre moves."""
        model = Means(self.cells)
        step = model.step(centers, None)
        for _ in range(_MOST_STEPS):
            if not step.shift:
                break
            step = model.step(step.next, step)
        labels, errors = step.partition.measure(self.cells.block)
        sse = float((self.weights * errors).sum())
        return Layout(np.array(step.partition.centers), labels, step.sizes.copy(), sse, rounds)

    def can_go_on(self, layout: Layout, rounds: int = 1) -> bool:
        return len(layout.rounds) + rounds <= self.max_rounds

    def reach(self, layout: Layout, count: int) -> Layout:
        """Split or merge until there are `count` clusters, and then trade."""
        while layout.k != count and self.can_go_on(layout):
            if layout.k < count:
                after = self.split(layout, count - layout.k)
            else:  # Up to a third at a time, so that the dearest of the merges is still a cheap one.
                after = self.merge(layout, min(layout.k - count, max(layout.k // 3, 1)))
            if after is layout:
                break
            layout = after
        return self.trade(layout)

    def trade(self, layout: Layout) -> Layout:
        """Split some clusters and merge as many pairs, for as long as that lowers the SSE."""
        depth = min(max(_FIRST_TRADE, layout.k // 4), layout.k, self.max_merges)
        while depth > 0 and layout.k > 1 and self.can_go_on(layout, 2):
            crowded = self.split(layout, depth)
            after = self.merge(crowded, crowded.k - layout.k)
            if after.k == layout.k and after.sse < layout.sse * (1 - _LEAST_GAIN):
                layout = after
            else:
                depth -= 1 + depth // 8  # Deep trades shrink faster, so that a large K takes few failures.
        return layout

    def polish(self, layout: Layout) -> Layout:
        """Trade one at a time, also by the next best splits and merges: the best may undo each other."""
        while self.max_merges and 1 < layout.k <= _MOST_POLISHED and self.can_go_on(layout, 2):
            enough = layout.sse * (1 - _LEAST_GAIN)
            crowded = (self.split(layout, 1, skip) for skip in range(_RIVALS))
            trades = (self.merge(each, 1, skip=skip) for each in crowded for skip in range(_RIVALS))
            better = next((each for each in trades if each.k == layout.k and each.sse < enough), None)
            if better is None:
                break
            layout = better
        return layout

    def split(self, layout: Layout, most: int, skip: int = 0) -> Layout:
        """Split the clusters of most SSE along one feature, after `skip`. With none, it gives `layout`."""
        gaps = self.cells.rows - layout.centers[layout.labels]
        members = csr_array((self.weights, (layout.labels, np.arange(len(gaps)))), (layout.k, len(gaps)))
        squares = members @ gaps**2
        divisible = np.flatnonzero(np.bincount(layout.labels, minlength=layout.k) > 1)
        by_sse = divisible[np.argsort(-squares[divisible].max(axis=1), kind="stable")]
        chosen = np.sort(by_sse[skip:][:most])
        if not len(chosen):
            return layout
        stds = np.sqrt(squares[chosen] / layout.sizes[chosen, None])
        return self.grown(layout, halves(layout.centers, chosen, stds, self.split_factor))

    def grown(self, layout: Layout, centers: np.ndarray) -> Layout:
        """The round that splits the layout into these centres."""
        return self.settle(centers, (*layout.rounds, Events(len(centers), splits=len(centers) - layout.k)))

    def merge_costs(self, layout: Layout) -> np.ndarray:
        """By how much the SSE would rise if each pair merged, and no other row changed cluster."""
        sizes = layout.sizes
        squares = self.cells.backend.squared_distances(layout.centers, layout.centers)
        together = np.add.outer(sizes, sizes)
        return squares * sizes[:, None] * (sizes / np.where(together > 0, together, 1))

    def merge(self, layout: Layout, most: int, allowed: np.ndarray | None = None, skip: int = 0) -> Layout:
        """Merge the pairs whose merging costs least, after `skip`, of all or of the (k, k) `allowed` ones."""
        costs = self.merge_costs(layout)
        if allowed is None:
            allowed = np.ones_like(costs, bool)
        first, second = np.nonzero(np.triu(allowed, 1))
        order = np.argsort(costs[first, second], kind="stable")[skip:]
        pairs = disjoint_pairs(zip(first[order], second[order], strict=True), min(most, self.max_merges))
        if not pairs:
            return layout
        centers = joined(layout.centers, layout.sizes, pairs)
        return self.settle(centers, (*layout.rounds, Events(len(centers), merges=len(pairs))))
