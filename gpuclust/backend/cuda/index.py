"""The card's search with no screen, in float64. It serves every metric."""

from typing import TYPE_CHECKING

from gpuclust.backend.arrays import Array
from gpuclust.backend.cuda.tiles import tiles_suit
from gpuclust.backend.portable.search import Groups, Index, Neighbors

if TYPE_CHECKING:
    from gpuclust.backend.cuda.distances import CudaDistances

#: The columns of a stored row that one warp scans.
_RUN_LENGTH = 512


class CudaIndex(Index):
    """One neighbour comes from fused tiles; more are picked from stored blocks."""

    backend: "CudaDistances"

    def nearest(self, queries: Array, k: int = 1, groups: Groups | None = None) -> Neighbors:
        card, (n, d), m = self.backend, queries.shape, self.rows.shape[0]
        if k > 1 or self.measure is not None or not tiles_suit(self.metric, m):
            return self._pick(queries, k, groups)
        given = queries, n, self.rows, m, d, *card._terms(self.metric), *(groups or (None, None))
        return Neighbors(*(each[:, None] for each in card.search("lead_rows", n, m, *given)))

    def sum_near(self, block: Array, radius: float, values: Array) -> Array:
        (n, m), width = block.shape, values.shape[1]
        sums = self.backend.empty((n, width), self.backend.xp.int64)
        self.backend.run("sum_near", 32 * n, block, n, m, radius, values, width, sums)
        return sums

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
