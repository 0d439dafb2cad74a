"""A clusterer together with another way to label rows, as the command line builds and model files hold."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import clone

from gpuclust.backend import jobs
from gpuclust.backend.arrays import to_numpy
from gpuclust.backend.portable import Backend
from gpuclust.cluster.base import Clusterer
from gpuclust.cluster.by_distance import ExemplarClusterer
from gpuclust.data.source import Source
from gpuclust.measures.signatures import Signatures


class BySignature(Clusterer):
    """Cluster, take the clusters' `Signatures`, and label rows by those. A class may end with no rows."""

    def __init__(
        self,
        clusterer: Any,
        rule: str = "likelihood",
        *,
        reject: float | None = None,
        regularization: float = 0.0,
        backend: str | Backend = "auto",
    ) -> None:
        self.clusterer, self.rule, self.backend = clusterer, rule, backend
        self.reject, self.regularization = reject, regularization

    @classmethod
    def of(cls, signatures: Signatures, rule: str, **options: Any) -> "BySignature":
        """Ready to predict, by signatures whose classes are whole numbers from 0 up. Some may be unused."""
        model = cls(None, rule, **options)
        model.signatures_ = signatures
        model.n_clusters_ = int(signatures.classes.max()) + 1
        model.n_features_in_ = signatures.means.shape[1]
        return model

    def fit(self, X: Any, y: Any = None, number: Callable[[Any], None] | None = None) -> "BySignature":
        """`number` may give the fitted clusterer's clusters other numbers, before they become classes."""
        source = self._source(X, fitting=True)
        self.clusterer_ = clone(self.clusterer).fit(source)
        if number:
            number(self.clusterer_)
        self.signatures_ = Signatures.from_labels(source, self.clusterer_, backend=self.backend)
        self.n_clusters_ = self.clusterer_.n_clusters_
        self.labels_ = self._classify(source)
        return self

    def predict(self, X: Any) -> Any:
        return self._classify(self._source(X, fitting=False))

    def _job(self, rows: jobs.Rows, fitting: bool) -> jobs.Job:
        return self.clusterer._job(rows, fitting) if fitting else jobs.likelihoods(rows, self.n_clusters_)

    def _classify(self, source: Source) -> Any:
        options: dict[str, Any] = {"reject": self.reject, "regularization": self.regularization}
        return self.signatures_.classify(source, self.rule, **options, backend=self.backend)


class ByNearestRow(ExemplarClusterer):
    """Gives a clusterer that cannot predict a way to: a new row takes the label of the nearest fitted row."""

    def __init__(self, clusterer: Any, *, backend: str | Backend = "auto") -> None:
        self.clusterer, self.backend = clusterer, backend

    @property
    def metric(self) -> str:  # type: ignore[override]
        return getattr(self.clusterer, "metric", "euclidean")

    @property
    def metric_params(self) -> dict[str, Any] | None:  # type: ignore[override]
        return getattr(self.clusterer, "metric_params", None)

    def fit(self, X: Any, y: Any = None) -> "ByNearestRow":
        space = self._space(X)
        self.clusterer_ = clone(self.clusterer).fit(X)
        self.labels_, self.n_clusters_ = self.clusterer_.labels_, self.clusterer_.n_clusters_
        self.prepared_centers_ = space.backend.to_host(space.rows)  # Every row is a centre.
        self.row_labels_ = to_numpy(self.labels_)[space.source.user_rows(np.arange(space.n))]
        return self

    def predict(self, X: Any) -> Any:
        return np.append(self.row_labels_, np.int32(-1))[to_numpy(super().predict(X))]

    def _job(self, rows: jobs.Rows, fitting: bool) -> jobs.Job:
        return self.clusterer._job(rows, fitting) if fitting else super()._job(rows, fitting)
