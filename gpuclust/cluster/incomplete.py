"""Answers for rows that lack some values, from those that they have."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gpuclust.backend.arrays import to_numpy
from gpuclust.backend.dispatch import for_job, get_backend
from gpuclust.backend.jobs import Rows
from gpuclust.data.checks import check_values, host_rows, is_sparse
from gpuclust.data.inputs import is_dask
from gpuclust.data.source import ArraySource, Block, Deferred, Source

#: `restricted(features)` gives what answers for a block that has only those features.
Restricted = Callable[[np.ndarray], Callable[[Block], Any]]


def from_present_values(model: Any, X: Any, restricted: Restricted, fill: float) -> np.ndarray:
    """On the host. NaN, None and masked cells are missing, and a row with no value gets `fill`.

    Rows that lack the same features are answered together.
    """
    if isinstance(X, Source | Deferred) or is_dask(X):
        raise ValueError("allow_missing takes a table in memory. Give it a block at a time.")
    if is_sparse(X):
        raise ValueError(
            "allow_missing takes dense rows. What a sparse matrix does not store is 0, not missing."
        )
    if hasattr(X, "iloc"):
        plain = X.to_numpy(np.float64, na_value=np.nan)
    else:
        plain = np.ma.getdata(X) if np.ma.isMA(X) else to_numpy(X)
    rows = host_rows(plain.astype(np.float64) if plain.dtype == object else plain)[0]
    present = ~(np.isnan(rows) | (np.ma.getmaskarray(X) if np.ma.isMA(X) else False))
    rows = np.where(present, rows, 0)
    backend = get_backend(for_job(model.backend), rows=Rows.of(rows))
    check_values(rows, get_backend("cpu"), None)
    model._check_columns(X, rows.shape[1])

    def answer(members: np.ndarray, features: np.ndarray) -> np.ndarray:
        block = Block(backend, backend.asarray(np.ascontiguousarray(rows[np.ix_(members, features)])))
        return ArraySource(block).map(restricted(features))

    packed = np.ascontiguousarray(np.packbits(present, axis=1))
    patterns = np.unique(packed.view(f"V{packed.shape[1]}")[:, 0], return_inverse=True)[1]
    groups = np.split(np.argsort(patterns, kind="stable"), np.cumsum(np.bincount(patterns))[:-1])
    # Any answer shows the shape and the type of all.
    example = answer(np.arange(1), np.arange(rows.shape[1]))
    result = np.full((len(rows), *example.shape[1:]), fill, example.dtype)
    for members in groups:
        features = np.flatnonzero(present[members[0]])
        if len(features):
            result[members] = answer(members, features)
    return result


def nearest_among(centers: np.ndarray) -> Callable[[Block], Any]:
    centers = np.ascontiguousarray(centers)
    return lambda block: block.backend.nearest_center(block.rows, block.backend.asarray(centers))
