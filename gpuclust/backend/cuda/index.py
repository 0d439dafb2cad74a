"""The card's search."""

from typing import TYPE_CHECKING

from gpuclust.backend.arrays import Array
from gpuclust.backend.cuda.shortlist import settle, shortlist
from gpuclust.backend.cuda.tiles import tiles_suit
from gpuclust.backend.metrics import finish
from gpuclust.backend.portable.search import Cost, Groups, Index, Neighbors

if TYPE_CHECKING:
    from gpuclust.backend.cuda.distances import CudaDistances

#: The columns of a stored row that one warp scans.
_RUN_LENGTH = 512


class CudaIndex(Index):
    """One neighbour comes from fused tiles, screened in float32; more are picked from stored blocks."""

    backend: "CudaDistances"

    def nearest(self, queries: Array, k: int = 1, groups: Groups | None = None) -> Neighbors:
        card, xp, Y, metric = self.backend, self.backend.xp, self.rows, self.metric
        (n, d), m = queries.shape, Y.shape[0]
        if k > 1 or self.measure is not None or not tiles_suit(metric, m):
            return self._pick(queries, k, groups)

        def exactly(rows: Array) -> tuple[Array, Array]:
            some, count = xp.take(queries, rows, axis=0), rows.shape[0]
            own_groups = (None, None) if groups is None else (xp.take(groups[0], rows), groups[1])
            return card.search("lead_rows", count, m, some, count, Y, m, d, *card._terms(metric), *own_groups)

        if metric.term == "square" and metric.weights is None and n * m * d >= card.screened_work:
            indices, squares = shortlist(card, queries, Y, groups)
            indices, distances = settle(card, (indices, finish(xp, squares, metric)), exactly)
        else:
            indices, distances = exactly(card.arange(n))
        return Neighbors(indices[:, None], distances[:, None])

    def cheapest_merges(self, askers: Array, groups: Array, cost: Cost) -> tuple[Array, Array]:
        card, xp, means = self.backend, self.backend.xp, self.rows
        m, d = means.shape

        def exactly(some: Array) -> tuple[Array, Array]:
            n, rows, own_groups = some.shape[0], xp.take(means, some, axis=0), xp.take(groups, some)
            return card.search("lead_clusters", n, m, rows, n, means, m, d, some, *cost, own_groups, groups)

        if askers.shape[0] * m * d < card.screened_work:
            return exactly(askers)
        rows, own_groups = xp.take(means, askers, axis=0), xp.take(groups, askers)
        found = shortlist(card, rows, means, (own_groups, groups), askers, *cost)
        return settle(card, found, lambda doubtful: exactly(xp.take(askers, doubtful)))

    def _pick(self, queries: Array, k: int, groups: Groups | None) -> Neighbors:
        card, m = self.backend, self.rows.shape[0]
        found, runs = card._neighbors(queries.shape[0], k), -(-m // _RUN_LENGTH)
        for piece, block in self.blocks(queries):
            rows = piece.stop - piece.start
            own_groups = (None, None) if groups is None else (groups[0][piece], groups[1])
            given = block, rows, m, _RUN_LENGTH, *own_groups, *card._leaders(rows, runs)
            card.run("lead_matrix", 32 * rows * runs, *given)
            card.run("pick", 32 * rows, *given, k, found.indices[piece, :], found.distances[piece, :])
        return found
