"""The card's distance matrices, nearest rows and projections."""

from typing import Any

from gpuclust.backend.arrays import Array
from gpuclust.backend.cuda.catalog import THREADS
from gpuclust.backend.cuda.centroids import CudaCentroids
from gpuclust.backend.cuda.index import CudaIndex
from gpuclust.backend.cuda.margins import MAX_FEATURES
from gpuclust.backend.cuda.screened import CudaScreenedIndex
from gpuclust.backend.cuda.tiles import column_runs, tile_threads, tiles_suit
from gpuclust.backend.metrics import COMPOSED, SQEUCLIDEAN, TERMS, Metric
from gpuclust.backend.portable.distances import Distances
from gpuclust.backend.portable.search import Index, Measure, Neighbors

#: Up to this many features, `float_pairs` is within 1e-5.
_FLOAT_FEATURES = 2048


class CudaDistances(CudaCentroids, Distances):
    """Blocks of the distance matrix, and nearest rows."""

    def squared_distances(self, X: Array, centers: Array) -> Array:
        return self.pairwise(X, centers, SQEUCLIDEAN)

    def pairwise(self, X: Array, Y: Array, metric: Metric, dtype: Any = None) -> Array:
        if metric.term in COMPOSED or metric.over:
            return super().pairwise(X, Y, metric, dtype)
        xp, (n, d), m = self.xp, X.shape, Y.shape[0]
        out = self.empty((n, m), xp.float64 if dtype is None else dtype)
        outputs = (out, None) if out.dtype == xp.float64 else (None, out)
        if metric.term == "dtw":
            self._warp_pairs(X, Y, metric, outputs)
            return out
        rows, terms = (X, n, Y, m, d), self._terms(metric)
        plain = metric.term in ("square", "absolute", "peak") and metric.weights is None
        if not tiles_suit(metric, m):
            self.run("single_pairs", n * m, *rows, *terms, *outputs, False)
        elif plain and d <= _FLOAT_FEATURES and all(each.dtype != xp.float64 for each in (X, Y, out)):
            self.run("float_pairs", tile_threads(n, m), *rows, terms[0], 1 / metric.divisor, metric.root, out)
            self.run("single_pairs", n * m, *rows, *terms, *outputs, True)
        else:
            self.run("tiled_pairs", tile_threads(n, m), *rows, *terms, *outputs)
        return out

    def index(self, rows: Array, metric: Metric, measure: Measure | None = None) -> Index:
        if metric.term == "arc":
            return super().index(rows, metric)
        index = CudaIndex(self, rows, metric, measure)
        screened = measure is None and metric.term == "square" and rows.shape[1] <= MAX_FEATURES
        return CudaScreenedIndex(index) if screened else index

    def project(self, X: Array, origin: Array, matrix: Array) -> Array:
        (n, d), r = X.shape, matrix.shape[1]
        out = self.empty((n, r), self.xp.float64)
        self.run("project", (n + 31) * -(-r // 8), X, n, d, origin, matrix, r, out)
        return out

    def search(self, kernel: str, n: int, m: int, *given: Any) -> tuple[Array, Array]:
        """The least of m columns for each of n rows, and its value, by a `lead_` kernel of nearest.cu."""
        runs, threads = column_runs(self, n, m)
        leaders, found = self._leaders(n, runs), self._neighbors(n, 1)
        self.run(kernel, threads, *given, *leaders)
        self.run("pick", 32 * n, None, n, m, 0, None, None, *leaders, 1, *found)
        return found.indices[:, 0], found.distances[:, 0]

    def _warp_pairs(self, X: Array, Y: Array, metric: Metric, outputs: tuple[Array, Array]) -> None:
        n, m, longest = X.shape[0], Y.shape[0], (Y.shape[1] - 1) // metric.channels
        threads = THREADS * self.blocks(min(n * m, max(1, self.block_elements // longest)), waves=4)
        edges, radius = (
            self.empty(threads * longest, self.xp.float64),
            min(metric.radius, X.shape[1] + longest),
        )
        self.run(
            "warp_pairs",
            threads,
            X,
            X.shape[1],
            n,
            Y,
            Y.shape[1],
            m,
            metric.channels,
            radius,
            edges,
            *outputs,
        )

    def _terms(self, metric: Metric) -> tuple[Any, ...]:
        """The fields of `Metric` in kernels/metric.cuh."""
        weights = None if metric.weights is None else self.asarray(metric.weights, self.xp.float64)
        return list(TERMS).index(metric.term), weights, metric.divisor, metric.root, metric.p

    def _leaders(self, n: int, runs: int) -> tuple[Array, Array, int]:
        return self.empty((n, runs), self.xp.float64), self.empty((n, runs), self.xp.int32), runs

    def _neighbors(self, n: int, k: int) -> Neighbors:
        return Neighbors(self.empty((n, k), self.xp.int64), self.empty((n, k), self.xp.float64))
