"""What the command line does to features before clustering, as a transformer that a model file can hold."""

import math
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from gpuclust.backend.arrays import Array
from gpuclust.backend.portable import Backend
from gpuclust.backend.sums import ONES, Grid
from gpuclust.data.checks import check_choice, check_number
from gpuclust.data.inputs import as_source
from gpuclust.data.source import Block, Source
from gpuclust.data.spreads import exact_means, squares_about


class Scaling(TransformerMixin, BaseEstimator):
    """Binarise, then scale, then weigh each feature. It takes masked arrays and any `Source`.

    Parameters
    ----------
    method : "minmax", "zscore" or None
        To the range 0 to 1, or to mean 0 and standard deviation 1. A constant feature becomes 0.
    weights : one number per feature, or None
        What each scaled feature is multiplied by.
    binarize : float or None
        Values above it become 1, and the rest 0.

    Attributes
    ----------
    offset_, factor_ : (d,) arrays
        A value x, once binarised, becomes (x − offset) × factor.
    """

    def __init__(
        self,
        method: str | None = None,
        *,
        weights: Any = None,
        binarize: float | None = None,
        backend: str | Backend = "auto",
    ) -> None:
        self.method, self.weights, self.binarize, self.backend = method, weights, binarize, backend

    def fit(self, X: Any, y: Any = None) -> "Scaling":
        source = as_source(X, self.backend)
        validate_data(self, X, skip_check_array=True, ensure_2d=False)
        d = self.n_features_in_ = source.n_features
        weights = np.ones(d) if self.weights is None else np.asarray(self.weights, np.float64)
        if weights.shape != (d,) or not (np.all(weights >= 0) and np.all(weights < 1e30) and weights.any()):
            raise ValueError(f"weights must be {d} numbers, one for each feature, from 0 up and not all 0.")
        if self.binarize is not None:
            check_number("binarize", self.binarize, -math.inf)
            source = source.transformed(self._binary)
        self.offset_, span = np.zeros(d), np.ones(d)
        if self.method is not None:
            check_choice("method", self.method, ("minmax", "zscore"))
            self.offset_, span = _moments(source) if self.method == "zscore" else _range(source)
        self.factor_ = weights / np.where(span > 0, span, 1)
        return self

    def transform(self, X: Any) -> Any:
        """A `Source` gives a `Source`, and a masked array a masked array."""
        check_is_fitted(self)
        source = as_source(X, self.backend)
        validate_data(self, X, reset=False, skip_check_array=True, ensure_2d=False)
        if source.n_features != self.n_features_in_:
            raise ValueError(
                f"X has {source.n_features} features, but Scaling is expecting {self.n_features_in_} "
                "features as input."
            )
        if isinstance(X, Source):
            return source.transformed(self._apply)
        rows = source.map(self._apply, fill=math.nan)
        return np.ma.masked_invalid(rows) if np.ma.is_masked(X) else rows

    def _binary(self, block: Block) -> Array:
        xp = block.backend.xp
        return xp.astype(xp.astype(block.rows, xp.float64) > self.binarize, xp.uint8)

    def _apply(self, block: Block) -> Array:
        backend = block.backend
        rows = backend.xp.astype(
            block.rows if self.binarize is None else self._binary(block), backend.xp.float64
        )
        rows -= backend.asarray(self.offset_)
        rows *= backend.asarray(self.factor_)
        return rows


def _range(source: Source) -> tuple[np.ndarray, np.ndarray]:
    """Each feature's least value, and its greatest less that."""

    def ends(block: Block) -> tuple[Array, Array]:
        return block.backend.xp.min(block.rows, axis=0), block.backend.xp.max(block.rows, axis=0)

    xp = source.backend.xp
    both = source.reduce(ends, lambda a, b: (xp.minimum(a[0], b[0]), xp.maximum(a[1], b[1])))
    low, high = (source.backend.to_host(end).astype(np.float64) for end in both)
    return low, high - low


def _moments(source: Source) -> tuple[np.ndarray, np.ndarray]:
    """Means and standard deviations from exact sums, so that they do not depend on the blocks."""

    def zeros(block: Block) -> Array:
        return block.backend.zeros(block.rows.shape[0], block.backend.xp.int32)

    backend, extent, n = source.backend, source.extent, source.n_rows
    grid = Grid.covering(extent.union(ONES))
    sums = source.reduce(lambda block: block.backend.sum_by_label(block.rows, zeros(block), 1, None, grid))
    means = exact_means(sums)
    squares = source.reduce(
        lambda block: squares_about(block.backend, block.rows, zeros(block), means, extent)
    )
    return means[0], np.sqrt(backend.to_host(squares.values(backend))[0] / n)
