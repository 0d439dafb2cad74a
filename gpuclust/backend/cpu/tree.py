"""The CPU's index that prunes: a k-d tree."""

import numpy as np

from gpuclust.backend.arrays import Array
from gpuclust.backend.portable.search import Cost, Index
from gpuclust_cpu import threads
from gpuclust_cpu.kernels import hierarchy as kernels
from gpuclust_cpu.sequential import boxtree


class TreeIndex(Index):
    """Searches go through a tree of boxes, which is built once."""

    _built: tuple[np.ndarray, boxtree.BoxTree] | None = None

    def cheapest_merges(self, askers: Array, groups: Array, cost: Cost) -> tuple[Array, Array]:
        if self._built is None:
            records = boxtree.records_of(self.rows, *cost)
            self._built = records, boxtree.build(records, np.arange(len(records)))
        records, tree = self._built
        first, span = kernels.subtrees(tree)
        marks = np.column_stack([*cost, groups - groups.min()])
        if not np.array_equal(records[:, boxtree.SOFTNESS :], marks):
            records[:, boxtree.SOFTNESS :] = marks
            boxtree.fill(tree, records)
        order = np.argsort(tree.places[askers])
        queries, n = askers[order], len(order)
        found, costs = np.full(n, -1), np.full(n, boxtree.NO_COST)

        def search(_: int, start: int, stop: int) -> None:
            piece = (each[start:stop] for each in (queries, found, costs))
            kernels.closest_records(tree, first, span, records, *piece, boxtree.scratch())

        threads.run(search, n, threads.grain_for(n, records.size, kernels.BATCH))
        found[order], costs[order] = found.copy(), np.where(found < 0, np.inf, costs)
        return found, costs
