"""What the command line does to features before clustering, as a transformer that a model file can hold."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from gpuclust.backend.arrays import Array
from gpuclust.backend.portable import Backend
from gpuclust.data.checks import check_choice, check_number
from gpuclust.data.far_groups import wild_fence
from gpuclust.data.inputs import as_source
from gpuclust.data.sampling import even_sample
from gpuclust.data.source import Block, Deferred, Source, opened
from gpuclust.data.wild import MIDDLE_ROWS, Fence, may_be_wild
from gpuclust.stats.means import Labeller, one_cluster
from gpuclust.stats.moments import Moments, column_ends


class Step(TransformerMixin, BaseEstimator):
    """A change of each row on its own. It takes masked arrays and any `Source`."""

    backend: str | Backend
    #: `load` gives a model from `--save` this, which refuses rows that are plainly of another kind.
    _check_rows: Callable[[Source], None] | None = None

    def transform(self, X: Any) -> Any:
        """A `Source` gives a `Source`, and a masked array a masked array."""
        check_is_fitted(self)
        source = as_source(X, self.backend)
        validate_data(self, X, reset=False, skip_check_array=True, ensure_2d=False)
        if source.n_features != self.n_features_in_:
            raise ValueError(
                f"X has {source.n_features} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input."
            )
        if self._check_rows:
            if isinstance(X, Deferred):
                X.check_features(getattr(self._check_rows, "features", None) or [])
            self._check_rows(source)
        if isinstance(opened(X), Source):
            return source.transformed(self._apply)
        rows = source.map(self._apply, fill=math.nan)
        return np.ma.masked_invalid(rows) if np.ma.is_masked(X) else rows

    def _fitting(self, X: Any) -> Source:
        source = as_source(X, self.backend)
        validate_data(self, X, skip_check_array=True, ensure_2d=False)
        self._check_rows, self.n_features_in_ = None, source.n_features
        return source

    def _apply(self, block: Block) -> Array:
        raise NotImplementedError


class Scaling(Step):
    """Binarise, then scale, then weigh each feature.

    Parameters
    ----------
    method : "minmax", "zscore" or None
        To the range 0 to 1, or to mean 0 and standard deviation 1. A constant feature becomes 0. A few
        values far beyond all others of their feature, such as fill values, do not count, and stay far out.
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
        self.method = method
        self.weights = weights
        self.binarize = binarize
        self.backend = backend

    def fit(self, X: Any, y: Any = None) -> "Scaling":
        source = self._fitting(X)
        d = source.n_features
        weights = np.ones(d) if self.weights is None else np.asarray(self.weights, np.float64)
        if weights.shape != (d,) or not (np.all(weights >= 0) and np.all(weights < 1e30) and weights.any()):
            raise ValueError(f"weights must be {d} numbers, one for each feature, from 0 up and not all 0.")
        if self.binarize is not None:
            check_number("binarize", self.binarize, -math.inf)
            source = source.transformed(self._binary)
        self.offset_, span = np.zeros(d), np.ones(d)
        if self.method is not None:
            check_choice("method", self.method, ("minmax", "zscore"))
            self.offset_, span = _without_wild_values(source, self.method)
        self.factor_ = weights / np.where(span > 0, span, 1)
        return self

    def inverse_transform(self, X: Any) -> np.ndarray:
        """On the host, and but for `binarize`. A feature of weight 0 comes back as its offset."""
        return np.asarray(X) / np.where(self.factor_ > 0, self.factor_, 1) + self.offset_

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


def _without_wild_values(source: Source, method: str) -> tuple[np.ndarray, np.ndarray]:
    """Each feature's offset and span. One fill value would squash all other values of its feature."""
    least, ranges = _range(source)
    offsets, spans = _moments(source) if method == "zscore" else (least.copy(), ranges.copy())
    for feature, sample in enumerate(even_sample(source, MIDDLE_ROWS).T):
        if may_be_wild(sample, least[feature], least[feature] + ranges[feature]):
            column = source.transformed(partial(_column, feature))
            if fence := wild_fence(column):
                found = _moments(column, fence) if method == "zscore" else _range(_tamed(column, fence))
                offsets[feature], spans[feature] = (each[0] for each in found)
    return offsets, spans


def _column(feature: int, block: Block) -> Array:
    return block.backend.xp.astype(block.rows[:, feature : feature + 1], block.backend.xp.float64)


def _tamed(column: Source, fence: Fence) -> Source:
    """The column with its median in the place of each wild value."""

    def values(block: Block) -> Array:
        median = block.backend.asarray(fence.centers[:1])
        return block.backend.xp.where(fence.holds(block)[:, None], block.rows, median)

    return column.transformed(values)


def _range(source: Source) -> tuple[np.ndarray, np.ndarray]:
    """Each feature's least value, and its greatest less that."""

    def ends(block: Block) -> tuple[Array, Array]:
        return column_ends(block.backend, block.rows)

    xp = source.backend.xp
    both = source.reduce(ends, lambda a, b: (xp.minimum(a[0], b[0]), xp.maximum(a[1], b[1])))
    low, high = (source.backend.to_host(end).astype(np.float64) for end in both)
    return low, high - low


def _moments(source: Source, fence: Fence | None = None) -> tuple[np.ndarray, np.ndarray]:
    """Means and standard deviations of the rows inside the fence."""
    found = Moments.of(source, outside_of(fence), 2, diagonal=True)
    return found.means[0], found.deviations[0]


def outside_of(fence: Fence | None) -> Labeller:
    """Labels a row 0 inside the fence, and 1 outside."""
    if fence is None:
        return one_cluster
    return lambda block: block.backend.xp.astype(~fence.holds(block), block.backend.xp.int32)
