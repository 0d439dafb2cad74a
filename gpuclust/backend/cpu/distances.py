"""The CPU's distances."""

from typing import Any

import numpy as np

from gpuclust.backend.arrays import Array
from gpuclust.backend.cpu.screened import CodedIndex
from gpuclust.backend.cpu.tree import TreeIndex, rule_of
from gpuclust.backend.metrics import CATEGORY, COMPOSED, MISSING, Metric
from gpuclust.backend.portable.distances import Distances
from gpuclust.backend.portable.search import Index, Measure
from gpuclust_cpu.kernels import divergence, pairwise, warping
from gpuclust_cpu.metric_tiles import CAPPED, PRODUCT, TERMS, Rule

#: With fewer features a screen's bounds cost more than its products, and it seldom beats the tree.
_SCREENED_FEATURES = 24


def _rule_for(metric: Metric, *tables: np.ndarray) -> Rule:
    """Gower's distance of whole rows within the ranges takes a third of the steps, for the same bits."""
    rule = rule_of(metric)
    if metric.term != "mixed" or metric.over != "comparable":
        return rule
    for rows in tables:
        if rows.min() < 0 or rows.max() >= MISSING or ((rows > 1) & (rows < CATEGORY)).any():
            return rule
    weight = np.cumsum(rule.weights)[-1] if rule.weights.size else tables[0].shape[1]
    return rule._replace(term=int(CAPPED), over=-1, divisor=float(weight))


class CpuDistances(Distances):
    """One vectorised tile for every metric, another for DTW, and a tree or a screen for searches."""

    def pairwise(self, X: Array, Y: Array, metric: Metric, dtype: Any = None) -> Array:
        if metric.term == "dtw":
            return warping.warp(X, Y, metric.channels, metric.radius).astype(dtype, copy=False)
        if metric.term == "divergence":
            return divergence.distances(X, Y, metric.divisor).astype(dtype, copy=False)
        if metric.term in COMPOSED:
            return super().pairwise(X, Y, metric, dtype)
        return pairwise.pairwise(X, Y, _rule_for(metric, X, Y), np.dtype(dtype))

    def fill_triangle(self, X: Array, metric: Metric, out: Any) -> bool:
        plain = (
            isinstance(out, np.ndarray)
            and out.dtype == np.float64
            and out.flags.c_contiguous
            and out.flags.aligned
        )
        if plain and metric.term in TERMS:
            pairwise.triangle(X, _rule_for(metric, X), np.asarray(out))
        return plain and metric.term in TERMS

    def index(self, rows: Array, metric: Metric, measure: Measure | None = None) -> Index:
        if measure is not None or metric.term not in TERMS:
            return super().index(rows, metric, measure)
        index = TreeIndex(self, rows, metric)
        return CodedIndex(index) if metric.term == "square" and rows.shape[1] >= _SCREENED_FEATURES else index

    def distance_sums(self, X: Array, labels: Array, k: int, Y: Array, metric: Metric) -> Array:
        if metric.term not in TERMS:
            return super().distance_sums(X, labels, k, Y, metric)
        return pairwise.sums_by_label(X, labels, k, Y, _rule_for(metric, X, Y))

    def project(self, X: Array, origin: Array, matrix: Array) -> Array:
        out, columns = np.empty((len(X), matrix.shape[1])), np.ascontiguousarray(matrix.T)
        for piece in self.pieces(*X.shape):
            out[piece] = pairwise.pairwise(
                X[piece] - origin, columns, Rule(int(PRODUCT), np.empty(0)), out.dtype
            )
        return out
