"""The card's forms of the primitives of sparse rows.

They need no cuSPARSE, whose sums have no fixed order.
"""

from gpuclust.backend.arrays import Array
from gpuclust.backend.cuda.arrays import CudaArrays
from gpuclust.backend.metrics import TERMS, Metric
from gpuclust.backend.portable.sparse import Sparse, SparseRows
from gpuclust.backend.sums import Grid


def _runs(X: SparseRows) -> tuple[Array, ...]:
    return X.starts, X.stops, X.columns, X.values


class CudaSparse(CudaArrays, Sparse):
    def expansions(self, X: SparseRows, slots: Array, table: Array, squares: Array) -> Array:
        n, m = X.shape[0], table.shape[1]
        out = self.empty((n, m), self.xp.float64)
        self.run("expansions", n * m, *_runs(X), n, X.squares, slots, table, m, squares, out)
        return out

    def own_products(self, X: SparseRows, centers: Array, labels: Array) -> Array:
        n, d = X.shape
        out = self.empty(n, self.xp.float64)
        self.run("own_products", n, *_runs(X), n, centers, d, labels, out)
        return out

    def merged_totals(self, X: SparseRows, Y: SparseRows, metric: Metric) -> Array:
        n = X.shape[0]
        out = self.empty(n, self.xp.float64)
        self.run("merged_totals", n, *_runs(X), n, *_runs(Y), list(TERMS).index(metric.term), out)
        return out

    def add_sparse(self, digits: Array, X: SparseRows, labels: Array, weights: Array, grid: Grid) -> None:
        n, d = X.shape
        self.run("add_sparse", 32 * n, *_runs(X), n, labels, weights, digits, grid.places, d + 1, grid.scale)
