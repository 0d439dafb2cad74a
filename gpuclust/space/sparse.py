"""Sparse rows under the metrics in which two zeros count for nothing."""

from dataclasses import replace
from typing import Any, cast

import numpy as np

from gpuclust.backend.metrics import CHEBYSHEV, Metric
from gpuclust.backend.portable import Backend
from gpuclust.backend.portable.sparse import SparseRows
from gpuclust.backend.sparse import SparseBackend
from gpuclust.data.source import Block
from gpuclust.data.sparse import sparse_source, with_values
from gpuclust.errors import InputError, Row
from gpuclust.space.base import Space
from gpuclust.space.metrics import BOOLEAN, check_metric

SPARSE_METRICS = (
    *("euclidean", "sqeuclidean", "cosine", "cityblock", "manhattan", "chebyshev", "canberra", "braycurtis"),
    *("hamming", "hamming_count", "jaccard", "dice", "sokalsneath"),
)


def sparse_space(X: Any, name: Any, params: Any, backend: str | Backend) -> Space:
    metric = check_metric(name, params)
    if metric.name not in SPARSE_METRICS or (params or {}).get("w") is not None:
        raise ValueError(f"Sparse rows take no w, and only the metrics {', '.join(SPARSE_METRICS)}.")
    if metric.name == "hamming":
        metric = replace(metric, divisor=float(np.shape(X)[-1]))
    return sparse_queries(X, metric, backend, None, "X")


def sparse_queries(
    X: Any, metric: Metric, backend: str | Backend, n_features: int | None, name: str
) -> Space:
    source = sparse_source(X, backend, name=name)
    if n_features not in (None, source.n_features):
        raise ValueError(f"{name} has {source.n_features} features, but is measured against {n_features}.")
    block, rows = source.block, source.rows
    if metric.name == "cosine":
        rows = unit_rows(block, name)
    elif metric.name in BOOLEAN:
        rows = with_values(block, (block.backend.to_host(rows.values) != 0).astype(np.float64))
    space = Space(block.backend, rows, metric)
    space.source, space.float32 = source, source.rows.dtype == block.backend.xp.float32
    return space


def unit_rows(block: Block, name: str = "X") -> SparseRows:
    """With the steps of `prepare`, and so the bits that dense rows get."""
    backend, rows = cast(SparseBackend, block.backend), block.rows
    peaks = backend.to_host(backend.inner.merged_totals(rows, rows.emptied, CHEBYSHEV))
    if not peaks.all():
        fault = " is all zeros, so it has no cosine distance. Drop such rows, or use the euclidean metric."
        raise InputError(Row(int(peaks.argmin()), name), fault)
    counts = np.append(backend.to_host(rows.stops - rows.starts), 1)  # The last is the spare entry.
    values = backend.to_host(rows.values) / np.repeat(np.append(peaks, 1), counts)
    lengths = np.sqrt(backend.to_host(with_values(block, values).squares))
    values /= np.repeat(np.append(lengths, 1), counts)
    return with_values(block, values)
