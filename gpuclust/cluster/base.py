"""What all estimators share: scikit-learn's conventions around a `Source`."""

import math
import numbers
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from gpuclust.backend.arrays import Array, to_numpy
from gpuclust.backend.dispatch import for_job, get_backend
from gpuclust.backend.jobs import Job, Rows, one_pass
from gpuclust.backend.portable import Backend
from gpuclust.cluster.incomplete import from_present_values, nearest_among
from gpuclust.data.checks import check_not_vanishing
from gpuclust.data.inputs import as_source, header, in_memory
from gpuclust.data.source import ArraySource, Block, Deferred, Source
from gpuclust.data.wild import Fence


class Estimator(BaseEstimator):
    """Base of the clusterers and of the outlier detectors. A fitted one has `backend_`."""

    backend: str | Backend
    backend_: str
    n_features_in_: int

    #: For front ends: whether `fit` works block by block, and whether it takes each value for a category.
    _streams = False
    _reads_categories = False
    #: Whether it takes numbers, text and gaps together.
    _reads_mixed = False
    #: And whether it cuts each feature on its own, so that their scales do not matter.
    _by_feature = False
    #: `load` gives a model from `--save` this, which refuses rows that are plainly of another kind.
    _check_rows: Callable[[Source], None] | None = None

    def _job(self, rows: Rows, fitting: bool) -> Job:
        """What fitting these rows, or labelling them, asks of a machine. By default no card would help."""
        return one_pass(rows)

    def _backend_for(self, fitting: bool) -> str | Backend:
        """`backend`, with what "auto" must know to choose."""
        return for_job(self.backend, partial(self._job, fitting=fitting))

    def _choose_once(self, rows: Rows) -> None:
        """Fix the backend for rows that many calls of `predict` will label, each too small to judge by."""
        self.backend = get_backend(self._backend_for(fitting=False), rows=rows, streamed=True)
        self.backend_ = self.backend.name

    def _expected(self, *names: str, default: int) -> int:
        """For `_job`: the first of these parameters that is a whole number. They may not be checked yet."""
        values = (getattr(self, name, None) for name in names)
        return next((int(value) for value in values if isinstance(value, numbers.Integral)), default)

    def _source(self, X: Any, sample_weight: Any = None, *, fitting: bool) -> Source:
        """X in blocks. Fitting records its columns; any other use checks them."""
        if not fitting:
            check_is_fitted(self)
        source = self._as_source(X, self._backend_for(fitting), sample_weight)
        self._note_columns(X, source, fitting)
        return source

    def _as_source(self, X: Any, backend: str | Backend, sample_weight: Any = None) -> Source:
        return as_source(X, backend, sample_weight)

    def _in_memory(self, X: Any, sample_weight: Any = None, *, fitting: bool) -> ArraySource:
        """As `_source`, for an algorithm that needs all rows at once."""
        if not fitting:
            check_is_fitted(self)
        source = in_memory(X, self._backend_for(fitting), sample_weight)
        self._note_columns(X, source, fitting)
        return source

    def _check_columns(self, X: Any, n_features: int) -> None:
        """For rows that come as no `Source`."""
        check_is_fitted(self)
        validate_data(self, header(X), reset=False, skip_check_array=True, ensure_2d=False)
        self._check_width(n_features)

    def _check_width(self, n_features: int) -> None:
        if n_features != self.n_features_in_:
            raise ValueError(
                f"X has {n_features} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input."
            )

    def _note_columns(self, X: Any, source: Source, fitting: bool) -> None:
        # Looking for the columns' names would take a quarter of the time to label one row.
        if type(X) is not np.ndarray or hasattr(self, "feature_names_in_"):
            validate_data(self, header(X), reset=fitting, skip_check_array=True, ensure_2d=False)
        if fitting:
            check_not_vanishing(source.extent)
            self._check_rows = X.memory if isinstance(X, Deferred) else None
            self.n_features_in_, self.backend_ = source.n_features, source.backend_name
            return
        self._check_width(source.n_features)
        if self._check_rows:
            if isinstance(X, Deferred):
                X.check_features(getattr(self._check_rows, "features", None) or [])
            self._check_rows(source)


class Labelling(Estimator):
    """An estimator that labels rows, if not always with every label. It has `labels_` and `n_clusters_`."""

    labels_: Any
    n_clusters_: int

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "n_clusters_")

    def fit_predict(self, X: Any, y: Any = None, **options: Any) -> Any:
        """Fit, and return `labels_`."""
        return self.fit(X, **options).labels_


class Clusterer(ClusterMixin, Labelling):
    """Base of the clusterers."""


class Fencing(Labelling):
    """An estimator that leaves wild rows out of its fit, and keeps the fence that tells which those are."""

    fence_centers_: np.ndarray | None = None
    fence_radii_: np.ndarray | None = None
    fence_reach_: float = math.inf

    def predict(self, X: Any, *, reject_wild: bool = False, allow_missing: bool = False) -> Any:
        """The label of each row; -1 for a masked row.

        Parameters
        ----------
        X : array-like of shape (n, d)
        reject_wild : bool
            Give -1 also to the rows beyond the fit's fence.
        allow_missing : bool
            Label a row that has NaN or masked cells from its other values.
        """
        if allow_missing:
            if reject_wild:
                raise ValueError("Give reject_wild or allow_missing, not both: a fence needs every feature.")
            return from_present_values(self, X, self._restricted, -1)
        source = self._source(X, fitting=False)
        fence = self._fence if reject_wild else None
        return source.map(fence.tame(self._labeller()) if fence else self._labeller())

    def _labeller(self) -> Callable[[Block], Array]:
        raise NotImplementedError

    def _restricted(self, features: np.ndarray) -> Callable[[Block], Array]:
        """What labels rows that have only these features. By default, by the nearest centre."""
        return nearest_among(to_numpy(vars(self)["cluster_centers_"])[:, features])

    @property
    def _fence(self) -> Fence | None:
        if self.fence_centers_ is None or self.fence_radii_ is None:
            return None
        return Fence(self.fence_centers_, self.fence_radii_, self.fence_reach_)

    def _keep_fence(self, fence: Fence | None) -> None:
        self.fence_centers_, self.fence_radii_, self.fence_reach_ = fence or (None, None, math.inf)
