"""What K-means and ISODATA share: a model that is its centres."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags

from gpuclust.backend.arrays import Array, to_numpy
from gpuclust.cluster.base import Clusterer
from gpuclust.cluster.centroids.lloyd import Fit, Partition
from gpuclust.cluster.centroids.passes import Assignment, costs_by_label
from gpuclust.cluster.centroids.seeding import given_centers
from gpuclust.data.source import Block, Source


class CentroidClusterer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Clusterer):
    """Base of the estimators that label a row by its nearest centre."""

    cluster_centers_: Any
    inertia_: float
    n_iter_: int

    def predict(self, X: Any) -> Any:
        """The label of each row's nearest centre; -1 for a masked row."""
        source = self._prepared(self._source(X, fitting=False))
        return source.map(self._partition().labels)

    def transform(self, X: Any) -> Any:
        """The (n, k) distances to the centres, float32 for float32 rows; NaN for a masked row."""
        source = self._source(X, fitting=False)
        model = self._distances()

        def distances(block: Block) -> Array:
            xp = block.backend.xp
            return xp.astype(
                model(block), xp.float32 if block.rows.dtype == xp.float32 else xp.float64, copy=False
            )

        return source.map(distances, np.nan)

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

    def _given_centers(self, init: Any, source: Source) -> np.ndarray | None:
        return given_centers(init, source, getattr(self, "feature_names_in_", None))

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

    def _keep(self, source: Source, fit: Fit) -> None:
        """Store a fit, without its empty clusters."""
        kept = np.flatnonzero(fit.sizes)
        self.cluster_centers_ = source.export(source.backend.asarray(to_numpy(fit.partition.centers)[kept]))
        self.n_clusters_, self.n_iter_ = len(kept), fit.n_iter
        partition = fit.partition if len(kept) == len(fit.sizes) else self._partition()
        self.inertia_ = self._objective(costs_by_label(source, partition.measure, len(kept)))
        self.labels_ = source.map(partition.labels)
