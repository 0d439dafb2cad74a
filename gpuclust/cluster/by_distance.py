"""What estimators with a `metric` share: reading items, and assigning new ones to chosen items."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted, validate_data

from gpuclust.backend.arrays import Array, with_dlpack
from gpuclust.backend.jobs import Job, Rows, distances, one_pass
from gpuclust.backend.metrics import Metric
from gpuclust.cluster.base import Clusterer, Estimator
from gpuclust.data.inputs import header
from gpuclust.data.source import ArraySource, Block, Source
from gpuclust.measures.effort import require_time
from gpuclust.space import MatrixSpace, Space
from gpuclust.space.categories import needs_words
from gpuclust.space.gower import check_comparable, columns_of
from gpuclust.space.matrix import MeasuredSpace
from gpuclust.space.metrics import prepare
from gpuclust.space.mixed import read_table
from gpuclust.space.reading import as_queries, as_space
from gpuclust.space.series import is_table, unpack_series

#: `answer(kept rows, new rows)`: a value for each new row. It may run in another process.
Answer = Callable[[Space, Space], Array]


class MetricEstimator(Estimator):
    """An estimator that needs only distances. A fitted one has `metric_`, the fields of its `Metric`."""

    metric: str
    metric_params: dict[str, Any] | None
    metric_: dict[str, Any]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.metric == "precomputed"
        tags.input_tags.positive_only = self.metric in ("precomputed", "chi2", "jensenshannon")
        tags.input_tags.allow_nan = tags.input_tags.categorical = self.metric == "gower"
        return tags

    def _space(self, X: Any, source: ArraySource | None = None) -> Space:
        """All of X, for fitting. `source` is X, if that has been read."""
        backend = self._backend_for(fitting=True)
        space = as_space(source or with_dlpack(X), self.metric, self.metric_params, backend)
        self._note_columns(X, space.source, fitting=True)
        if self.metric == "precomputed":
            self.n_features_in_ = space.n
        elif self.metric == "dtw":  # The longest series; new ones may have any length.
            self.n_features_in_ = (space.rows.shape[1] - 1) // space.metric.channels
        self.metric_ = dict(vars(space.metric))
        return space

    def _for_each(self, X: Any, answer: Answer, kept_rows: np.ndarray, fill: float = -1) -> Any:
        """What `answer` says of each new row, given the prepared rows that the model has kept."""
        check_is_fitted(self)
        X, metric = with_dlpack(X), Metric(**self.metric_)
        of_block = partial(_answer_block, answer, kept_rows, metric)
        if metric.name == "dtw":
            if isinstance(X, Source) and metric.channels == 1:
                return X.map(of_block, fill)
        elif (
            metric.kinds is None
            and metric.words is None
            and not (metric.term == "unequal" and needs_words(X))
        ):
            return self._source(X, fitting=False).map(of_block, fill)
        else:
            validate_data(self, header(X), reset=False, skip_check_array=True, ensure_2d=False)
        space = as_queries(X, metric, self._backend_for(fitting=False), self.n_features_in_)
        if metric.kinds and len(kept_rows):
            check_comparable(Space(space.backend, space.backend.asarray(kept_rows), metric), space, kept=True)
        require_time(space, space.n * len(kept_rows), f"Labelling {space.n:,} rows", "Label fewer at a time.")
        return space.source.per_row(_answer(answer, kept_rows, space), fill)


def _answer_block(answer: Answer, kept_rows: np.ndarray, metric: Metric, block: Block) -> Array:
    return _answer(answer, kept_rows, Space(block.backend, prepare(metric, block), metric))


def _answer(answer: Answer, kept_rows: np.ndarray, queries: Space) -> Array:
    backend, metric, xp = queries.backend, queries.metric, queries.backend.xp

    def look_up(lines: Array, items: Array) -> Array:
        return backend.asarray(xp.take(lines, items[:, 0], axis=1), xp.float64)

    rows = backend.asarray(kept_rows)
    precomputed = metric.name == "precomputed"  # Each query is then its distances to all the fitted items.
    kept = MeasuredSpace(backend, rows, metric, look_up) if precomputed else Space(backend, rows, metric)
    return backend.asarray(answer(kept, queries))


class MetricClusterer(MetricEstimator, Clusterer):
    """A clusterer that needs only distances."""


class ExemplarClusterer(MetricClusterer):
    """An estimator whose centres are some of its items."""

    #: The centres as the user gave them: rows, a list of series, or None under "precomputed".
    cluster_centers_: Any
    #: Their prepared rows, on the host.
    prepared_centers_: np.ndarray

    def predict(self, X: Any) -> Any:
        """The label of each row's nearest centre, the lowest in a tie; -1 for a masked row.

        Under "precomputed", X holds the distances from the new items to all the fitted ones.
        """
        check_is_fitted(self)
        return self._for_each(X, _nearest_center, self.prepared_centers_)

    def _job(self, rows: Rows, fitting: bool) -> Job:
        return one_pass(rows) if fitting else distances(rows, len(self.prepared_centers_), self.metric)

    def _assign(self, source: Source) -> Any:
        return source.map(
            partial(_answer_block, _nearest_center, self.prepared_centers_, Metric(**self.metric_))
        )

    def _keep(self, X: Any, space: Space, centers: np.ndarray, labels: Array) -> Any:
        """Record the labels, and the items that are their centres. Returns those as the user counts them."""
        source, places = space.source, space.source.user_rows(centers)
        self.prepared_centers_ = space.backend.to_host(space.take(centers))
        if isinstance(space, MatrixSpace):
            self.cluster_centers_ = None
        elif space.metric.kinds is not None:
            table, columns = read_table(X), columns_of(space.metric)
            self.cluster_centers_ = columns.cells(
                columns.values(table._replace(frame=table.frame.iloc[centers]))
            )
        elif space.metric.words is not None:
            codes = space.backend.to_host(source.take(centers)).astype(int)
            self.cluster_centers_ = space.metric.words[codes]
        elif self.metric == "dtw" and not is_table(X):
            self.cluster_centers_ = unpack_series(self.prepared_centers_, space.metric.channels)
        else:
            self.cluster_centers_ = source.export(
                space.backend.asarray(source.take(centers), space.backend.xp.float64)
            )
        self.labels_, self.n_clusters_ = source.per_row(labels), len(centers)
        return source.export(places)


def _nearest_center(centers: Space, queries: Space) -> Array:
    xp = centers.backend.xp
    return xp.astype(centers.nearest(queries).indices[:, 0], xp.int32)
