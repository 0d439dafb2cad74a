"""The CPU's forms of the primitives of sparse rows."""

import numpy as np

from gpuclust.backend.cpu.centroids import in_pieces
from gpuclust.backend.cpu.search import padded
from gpuclust.backend.metrics import Metric
from gpuclust.backend.portable.centroids import squared_lengths
from gpuclust.backend.portable.sparse import Sparse, SparseRows, expansion_error
from gpuclust.backend.sums import Grid
from gpuclust_cpu.compiling import read_only
from gpuclust_cpu.kernels import sparse
from gpuclust_cpu.metric_tiles import TERMS
from gpuclust_cpu.simd import LANES32, LANES64, aligned
from gpuclust_cpu.threads import grain_for, run


def _rows(X: SparseRows) -> sparse.Rows:
    return sparse.Rows(*map(read_only, (X.starts, X.stops, X.columns, X.values)))


def _entries(X: SparseRows) -> float:
    """Of an average row, and one more."""
    return 1 + float(np.mean(X.stops - X.starts))


class CpuSparse(Sparse):
    """See `Sparse` for what each method returns."""

    def expansions(
        self, X: SparseRows, slots: np.ndarray, table: np.ndarray, squares: np.ndarray
    ) -> np.ndarray:
        m, width = len(squares), padded(len(squares), LANES64)
        lines, out = aligned((len(table), width), np.float64), np.empty((X.shape[0], width))
        lines[:, :m] = table
        inputs = _rows(X), read_only(X.squares), read_only(slots), lines, np.pad(squares, (0, width - m))
        in_pieces(sparse.expand, len(out), _entries(X) * (10 + width), *inputs, out)
        return out[:, :m]

    def own_products(self, X: SparseRows, centers: np.ndarray, labels: np.ndarray) -> np.ndarray:
        out, inputs = np.empty(X.shape[0]), map(read_only, (centers, labels.astype(np.int32, copy=False)))
        in_pieces(sparse.own_products, len(out), 20 * _entries(X), _rows(X), *inputs, out)
        return out

    def merged_totals(self, X: SparseRows, Y: SparseRows, metric: Metric) -> np.ndarray:
        out, term = np.empty(X.shape[0]), TERMS.index(metric.term)
        in_pieces(sparse.merge, len(out), 40 * (_entries(X) + _entries(Y)), term, _rows(X), _rows(Y), out)
        return out

    def add_sparse(
        self, digits: np.ndarray, X: SparseRows, labels: np.ndarray, weights: np.ndarray, grid: Grid
    ) -> None:
        """No two workers get the same label."""
        k, order = len(digits), np.argsort(labels)
        edges = np.searchsorted(labels[order], np.arange(k + 1))
        inputs = (
            _rows(X),
            order,
            read_only(labels.astype(np.int32, copy=False)),
            read_only(weights),
            grid.scale,
        )
        grain = grain_for(k, 40 * _entries(X) * len(order) / k)
        run(lambda _, start, stop: sparse.add_rows(*inputs, digits, edges[start], edges[stop]), k, grain)

    def sparse_nearest(self, X: SparseRows, centers: np.ndarray) -> np.ndarray:
        (k, d), centers = centers.shape, read_only(centers)
        table, labels = aligned((d, padded(k, LANES32)), np.float32), np.empty(X.shape[0], np.int32)
        in_pieces(sparse.tabulate, d, 10 * k, centers, table)
        slots, squares = read_only(np.arange(d, dtype=np.int32)), squared_lengths(self, centers)
        inputs = _rows(X), read_only(X.squares), centers, squares, slots, table, expansion_error(d)
        in_pieces(sparse.screen, len(labels), (_entries(X) + 10) * (10 + k), *inputs, labels)
        if len(tied := np.flatnonzero(labels < 0)):
            labels[tied] = super().sparse_nearest(X.take(self, tied), centers)
        return labels
