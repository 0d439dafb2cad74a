"""Turns what a user passes as X into a `Source`."""

from typing import Any

import numpy as np

from gpuclust.backend.arrays import to_numpy
from gpuclust.backend.dispatch import get_backend
from gpuclust.backend.portable import Backend
from gpuclust.data.checks import check_values, check_weights, host_rows, native_rows
from gpuclust.data.source import ArraySource, Block, Source


def in_memory(
    X: Any, backend: str | Backend = "auto", sample_weight: Any = None, name: str = "X"
) -> ArraySource:
    """All of X, checked, as one block on the backend."""
    if isinstance(X, ArraySource):
        return X
    chosen = get_backend(backend, X)
    foreign = hasattr(X, "__dlpack__") and not isinstance(X, np.ndarray)
    native = foreign and chosen.owns(X)
    if native:
        rows, kept = native_rows(X, chosen, name), None
    else:
        rows, kept = host_rows(to_numpy(X) if foreign else X, name)
        if not len(rows):
            raise ValueError(f"Every row of {name} has a masked cell, so there is nothing to work on.")
        rows = chosen.asarray(rows)
    extent = check_values(rows, chosen, kept, name=name)
    weights = None
    if sample_weight is not None:
        weights = check_weights(sample_weight, rows.shape[0] if kept is None else len(kept), kept, chosen)
    return ArraySource(Block(chosen, rows, weights), extent, kept, native)


def as_source(X: Any, backend: str | Backend = "auto", sample_weight: Any = None) -> Source:
    """X, checked, for an algorithm that can work block by block."""
    return X if isinstance(X, Source) else in_memory(X, backend, sample_weight)
