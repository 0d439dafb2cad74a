"""The CPU's distances."""

from typing import Any

import numpy as np

from gpuclust.backend.arrays import Array
from gpuclust.backend.cpu.tree import TreeIndex
from gpuclust.backend.metrics import Metric
from gpuclust.backend.portable.distances import Distances
from gpuclust.backend.portable.search import Groups, Index, Measure, Neighbors
from gpuclust_cpu.kernels import neighbors, pairwise, warping
from gpuclust_cpu.kernels.metric_tiles import PRODUCT, TERMS, Rule


def _rule(metric: Metric) -> Rule:
    weights = np.empty(0) if metric.weights is None else pairwise.doubles(metric.weights)
    return Rule(TERMS.index(metric.term), weights, float(metric.p), float(metric.divisor), bool(metric.root))


class CpuIndex(TreeIndex):
    def nearest(self, queries: Array, k: int = 1, groups: Groups | None = None) -> Neighbors:
        if len(queries) < 4:  # Too few to fill the lanes.
            return super().nearest(queries, k, groups)
        return Neighbors(*neighbors.nearest(queries, self.rows, _rule(self.metric), k, groups))


class CpuDistances(Distances):
    """One vectorised tile for every metric, another for DTW, and a tree of boxes for nearest rows."""

    def pairwise(self, X: Array, Y: Array, metric: Metric, dtype: Any = None) -> Array:
        if metric.term == "dtw":
            return warping.warp(X, Y, metric.channels, metric.radius).astype(dtype, copy=False)
        return pairwise.pairwise(X, Y, _rule(metric), np.dtype(dtype))

    def index(self, rows: Array, metric: Metric, measure: Measure | None = None) -> Index:
        if measure is not None or metric.term == "dtw":
            return super().index(rows, metric, measure)
        return CpuIndex(self, rows, metric)

    def distance_sums(self, X: Array, labels: Array, k: int, Y: Array, metric: Metric) -> Array:
        if metric.term == "dtw":
            return super().distance_sums(X, labels, k, Y, metric)
        return pairwise.sums_by_label(X, labels, k, Y, _rule(metric))

    def project(self, X: Array, origin: Array, matrix: Array) -> Array:
        out, columns = np.empty((len(X), matrix.shape[1])), np.ascontiguousarray(matrix.T)
        for piece in self.pieces(*X.shape):
            out[piece] = pairwise.pairwise(
                X[piece] - origin, columns, Rule(int(PRODUCT), np.empty(0)), out.dtype
            )
        return out
