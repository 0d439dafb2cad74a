"""What K-means and ISODATA share: a model that is its centres."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from gpuclust.backend import jobs
from gpuclust.backend.arrays import Array, to_numpy, with_dlpack
from gpuclust.backend.dispatch import for_job
from gpuclust.cluster.base import Clusterer
from gpuclust.cluster.centroids.lloyd import Fit, Partition
from gpuclust.cluster.centroids.passes import Assignment, costs_by_label
from gpuclust.cluster.centroids.seeding import given_centers
from gpuclust.data.source import Block, Source
from gpuclust.data.wide import map_distances

#: In the benchmark a fit with default parameters takes as long as about 60 of its first iterations, since
#: later ones are pruned, and its start as long as about 10.
_USUAL_ITERATIONS = 60
_START_PASSES = 10


class CentroidClusterer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Clusterer):
    """Base of the estimators that label a row by its nearest centre."""

    cluster_centers_: Any
    inertia_: float
    n_iter_: int

    _streams = True

    def predict(self, X: Any) -> Any:
        """The label of each row's nearest centre; -1 for a masked row."""
        source = self._prepared(self._source(X, fitting=False))
        return source.map(self._partition().labels)

    def transform(self, X: Any) -> Any:
        """The (n, k) distances to the centres, float32 for float32 rows; NaN for a masked row."""
        check_is_fitted(self)
        job = partial(jobs.distances, columns=self.n_clusters_, returned=True)
        source = self._as_source(X, for_job(self.backend, job))
        self._note_columns(X, source, fitting=False)
        return map_distances(source, self._distances(), self.n_clusters_, "Transform fewer rows at a time.")

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Minus the objective of these rows under the fitted centres, so that higher is better."""
        source = self._prepared(self._source(X, sample_weight, fitting=False))
        return -self._objective(costs_by_label(source, self._partition().measure, self.n_clusters_))

    @property
    def _n_features_out(self) -> int:
        return self.n_clusters_

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _job(self, rows: jobs.Rows, fitting: bool) -> jobs.Job:
        kind = jobs.likelihoods if getattr(self, "metric", None) == "mahalanobis" else jobs.nearest_centers
        if not fitting:
            return kind(rows, self.n_clusters_)
        k = self._expected("n_clusters", "target_clusters", "max_clusters", default=8)
        iterations = min(self._expected("max_iter", default=_USUAL_ITERATIONS), _USUAL_ITERATIONS)
        start = _START_PASSES if isinstance(getattr(self, "init", None), str) else 0
        return kind(rows, k, self._expected("n_init", default=1) * (start + iterations))

    def _given_centers(self, init: Any, source: Source) -> np.ndarray | None:
        return given_centers(with_dlpack(init), source, getattr(self, "feature_names_in_", None))

    def _prepared(self, source: Source) -> Source:
        """The rows as the centres see them."""
        return source

    def _partition(self) -> Partition:
        return Assignment(self.cluster_centers_)

    def _objective(self, costs: np.ndarray) -> float:
        return float(costs.sum())

    def _distances(self) -> Callable[[Block], Array]:
        """A function that gives a block's float64 distances to the centres."""
        centers = self.cluster_centers_
        return lambda block: block.backend.xp.sqrt(
            block.backend.squared_distances(block.rows, block.backend.asarray(centers))
        )

    def _keep(self, source: Source, fit: Fit) -> np.ndarray:
        """Store a fit, without its empty clusters. Returns the others' sums of squared distances."""
        kept = np.flatnonzero(fit.sizes)
        self.cluster_centers_ = source.export(source.backend.asarray(to_numpy(fit.partition.centers)[kept]))
        self.n_clusters_ = len(kept)
        self.n_iter_ = fit.n_iter
        return self._label(source, fit.partition if len(kept) == len(fit.sizes) else self._partition())

    def _label(self, source: Source, partition: Partition) -> np.ndarray:
        costs = costs_by_label(source, partition.measure, self.n_clusters_)
        self.inertia_ = self._objective(costs)
        self.labels_ = source.map(partition.labels)
        return costs
