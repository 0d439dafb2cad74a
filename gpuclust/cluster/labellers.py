"""A clusterer together with another way to label rows, as the command line builds and model files hold."""

from typing import Any

import numpy as np
from sklearn.base import clone

from gpuclust.backend.arrays import to_numpy
from gpuclust.backend.metrics import Metric
from gpuclust.backend.portable import Backend
from gpuclust.cluster.base import Clusterer
from gpuclust.measures.items import as_items
from gpuclust.measures.metrics import prepare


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

    def fit(self, X: Any, y: Any = None) -> "BySignature":
        source = self._source(X, fitting=True)
        self.clusterer_ = clone(self.clusterer).fit(source)
        from gpuclust.measures.signatures import Signatures

        self.signatures_ = Signatures.from_labels(source, self.clusterer_, backend=self.backend)
        self.n_clusters_ = len(self.signatures_.counts)
        self.labels_ = self._classify(source)
        return self

    def predict(self, X: Any) -> Any:
        return self._classify(self._source(X, fitting=False))

    def _classify(self, source: Any) -> Any:
        options = {"reject": self.reject, "regularization": self.regularization, "backend": self.backend}
        return self.signatures_.classify(source, self.rule, **options)


class ByNearestRow(Clusterer):
    """Gives a clusterer that cannot predict a way to: a new row takes the label of the nearest fitted row."""

    def __init__(self, clusterer: Any, *, backend: str | Backend = "auto") -> None:
        self.clusterer, self.backend = clusterer, backend

    def fit(self, X: Any, y: Any = None) -> "ByNearestRow":
        source, params = self._in_memory(X, fitting=True), self.clusterer.get_params()
        items = as_items(source, params.get("metric", "euclidean"), params.get("metric_params"), self.backend)
        self.clusterer_ = clone(self.clusterer).fit(source)
        self.labels_, self.n_clusters_ = self.clusterer_.labels_, self.clusterer_.n_clusters_
        self.metric_, self.rows_ = dict(vars(items.metric)), items.backend.to_host(items.rows)
        self.row_labels_ = to_numpy(self.labels_)[source.user_rows(np.arange(items.n))]
        return self

    def predict(self, X: Any) -> Any:
        source = self._source(X, fitting=False)
        metric, rows, labels = Metric(**self.metric_), self.rows_, self.row_labels_

        def label(block: Any) -> Any:
            backend, queries = block.backend, prepare(metric, block)
            if metric.name == "precomputed":
                nearest = backend.xp.argmin(queries, axis=1)
            else:
                nearest = backend.nearest(queries, backend.asarray(rows), metric).indices[:, 0]
            return backend.xp.take(backend.asarray(labels), nearest)

        return source.map(label)
