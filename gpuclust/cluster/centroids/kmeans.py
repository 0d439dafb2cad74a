"""K-means."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from os import PathLike
from typing import Any, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state

from gpuclust.backend.arrays import Array, to_numpy
from gpuclust.backend.portable import Backend
from gpuclust.backend.portable.sparse import SparseRows
from gpuclust.cluster.centroids import restarts
from gpuclust.cluster.centroids.base import CentroidClusterer
from gpuclust.cluster.centroids.checkpoint import Checkpoint, checkpointed
from gpuclust.cluster.centroids.ellipsoids import Ellipsoids, Shapes, covariances_of
from gpuclust.cluster.centroids.lloyd import Fit, Means, Partition, lloyd, tolerance_for
from gpuclust.cluster.centroids.online import Running, absorb, directions, measured, most_dense_rows
from gpuclust.cluster.centroids.refine import breathe
from gpuclust.cluster.centroids.seeding import PLUS_PLUS_ROWS, starts
from gpuclust.cluster.incomplete import from_present_values, nearest_among
from gpuclust.data.checks import (
    check_choice,
    check_count,
    check_enough_rows,
    check_flag,
    check_number,
    generator,
    is_sparse,
)
from gpuclust.data.inputs import in_memory, is_dask
from gpuclust.data.sampling import even_sample
from gpuclust.data.source import ArraySource, Block, Source
from gpuclust.data.sparse import SparseSource, sparse_source
from gpuclust.measures.effort import require_euclidean_time
from gpuclust.progress import showing
from gpuclust.space.metrics import check_metric, prepare
from gpuclust.space.sparse import unit_rows
from gpuclust.stats.whitening import whiten

METRICS = ("euclidean", "cosine", "mahalanobis")
#: The largest batch of which `partial_fit` keeps a copy.
_WAITING_VALUES = 1 << 23
#: The attributes that a new fit must not inherit from an earlier one.
_NOT_OF_EVERY_FIT = "whiteners_", "covariances_", "mean_lengths_", "running_", "_last_batch"


def _unit_rows(block: Block, name: str = "X") -> Array:
    if isinstance(block.rows, SparseRows):
        return unit_rows(block, name)
    return prepare(check_metric("cosine"), block, name)


class KMeans(CentroidClusterer):
    """K-means by Lloyd's iteration. Labels are exactly those of float64 arithmetic, on every backend.

    Parameters
    ----------
    n_clusters : int
    init : "k-means++", "random", "maxmin", an array of shape (n_clusters, n_features), or a function
        Greedy k-means++, random rows, or a random row and then each time the furthest. With many rows or
        many clusters, "k-means++" starts from a k-means|| summary of all rows. A function is called as
        `init(X, n_clusters, random_state)` for each restart.
    n_init : int or "auto"
        Restarts; the lowest objective is kept. "auto" is 10 for "random" or a function, 4 for
        metric="mahalanobis", and else 1.
    max_iter : int
    tol : float
        Stop when the centres' summed squared move is at most `tol` times the mean variance of the features.
        Where a few far rows rule that variance, the usual squared gap between centres takes its place.
    metric : "euclidean", "cosine" or "mahalanobis"
        "cosine" clusters directions, with centres of length 1. "mahalanobis" gives each cluster a covariance
        of its own, of determinant 1.
    metric_params : None
        These metrics have no parameters.
    refine : bool
        Leave local minima by adding centres where the error is largest and removing the least needed
        (Fritzke's breathing k-means). Under "mahalanobis" it improves the Euclidean starts.
    checkpoint : path, optional
        Holds the latest iteration while the fit runs. The same fit, started again, goes on from it.
    random_state : int, numpy.random.Generator or None
    backend : "auto", "cuda", "cpu" or "portable"
    verbose : bool
        Show progress on standard error.
    algorithm, copy_x
        Ignored, as pruning is automatic and X is never changed. Code for scikit-learn may pass them.

    Attributes
    ----------
    cluster_centers_ : float64 array of shape (n_clusters_, n_features)
    cluster_weights_ : float64 array of shape (n_clusters_,)
        The rows of each, or their weight.
    mean_lengths_ : float64 array of shape (n_clusters_,)
        Only for "cosine": the length of the mean of each cluster's unit rows, which is 1 if they all agree.
    labels_ : int32 array; -1 for a masked row
    inertia_ : float
        The weighted sum of squared distances to the centres; for "cosine", of 1 - cos.
    covariances_, whiteners_ : arrays of shape (n_clusters_, n_features, n_features)
        Only for "mahalanobis". A whitener W has W Wᵀ = the inverse covariance.
    n_clusters_ : int
        Less than `n_clusters`, with a warning, if there are too few distinct rows.
    n_iter_ : int
    backend_ : str

    Examples
    --------
    >>> from gpuclust import KMeans
    >>> model = KMeans(2, init=[[0], [1]]).fit([[0], [1], [10], [11]])
    >>> model.labels_.tolist(), model.cluster_centers_.tolist()
    ([0, 0, 1, 1], [[0.5], [10.5]])
    """

    cluster_weights_: np.ndarray
    #: The fields of `Running`, once `partial_fit` has been called.
    running_: dict[str, Any]

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: Any = "k-means++",
        n_init: int | str = "auto",
        max_iter: int = 300,
        tol: float = 1e-4,
        metric: str = "euclidean",
        metric_params: dict[str, Any] | None = None,
        refine: bool = False,
        checkpoint: str | PathLike[str] | None = None,
        random_state: Any = None,
        backend: str | Backend = "auto",
        verbose: bool = False,
        algorithm: str = "lloyd",
        copy_x: bool = True,
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.metric = metric
        self.metric_params = metric_params
        self.refine = refine
        self.checkpoint = checkpoint
        self.random_state = random_state
        self.backend = backend
        self.verbose = verbose
        self.algorithm = algorithm
        self.copy_x = copy_x

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Cluster the rows of X, each counted `sample_weight` times."""
        self._fit(X, sample_weight, more_rows=False)
        if self.n_clusters_ < self.n_clusters:
            cause = "Raise max_iter" if self.n_iter_ == self.max_iter else "X has too few distinct rows"
            message = f"Found {self.n_clusters_} clusters, not n_clusters={self.n_clusters}. {cause}."
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        return self

    def _fit(self, X: Any, sample_weight: Any, more_rows: bool) -> None:
        self._check_parameters()
        with showing(self.verbose):
            source = self._prepared(self._source(X, sample_weight, fitting=True))
            check_enough_rows(source.n_rows, self.n_clusters)
            if self.checkpoint is None and not is_dask(X):  # Those two are meant for long jobs.
                self._require_time(source)
            given = self._given_starts(X, source)
            with checkpointed(self, source, given) as checkpoint:
                self._keep(source, self._search(source, given, checkpoint, more_rows))

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Take in one more batch of rows, none of which need be seen again.

        The first batch is fitted as by `fit`. Later rows move their centres, and a cluster that appears late
        gets a centre once that gains more than merging two others costs. `labels_` and `inertia_` are those
        of the last batch.
        """
        self._check_parameters()
        if self.metric == "mahalanobis":
            raise ValueError(
                "partial_fit takes the euclidean and cosine metrics. Fit a gpuclust.stream instead."
            )
        first = not hasattr(self, "cluster_centers_")
        if first:
            self._fit(X, sample_weight, more_rows=True)
        source = self._prepared(self._source(X, sample_weight, fitting=False))
        if isinstance(source, SparseSource):
            source.require_room_for(most_dense_rows(int(self.n_clusters)))
        centers = to_numpy(self.cluster_centers_)
        state = self._running()
        rng = partial(generator, self.random_state)
        regrouped = first or absorb(state, source, centers, int(self.n_clusters), rng)
        if not first:
            centers = state.means
            if self.metric == "cosine":
                centers, self.mean_lengths_ = directions(state.means), np.linalg.norm(state.means, axis=1)
        if regrouped:
            state.restart_moments(measured(source, centers)[1])
        self.running_ = vars(state)
        self.cluster_centers_, self.cluster_weights_ = source.export(centers), state.weights
        self.n_clusters_ = len(centers)
        if not first:
            self._score_later(source)
        return self

    def _running(self) -> Running:
        if hasattr(self, "running_"):
            return Running(**self.running_)
        means = to_numpy(self.cluster_centers_)
        if self.metric == "cosine":
            means = means * self.mean_lengths_[:, None]
        return Running.of(means, self.cluster_weights_)

    def _score_later(self, source: Source) -> None:
        """Labelling a batch anew would double its time, so a small one waits until it is asked for."""
        for name in ("labels_", "inertia_", "_last_batch"):
            self.__dict__.pop(name, None)
        if type(source) is ArraySource and source.n_rows * source.n_features <= _WAITING_VALUES:
            block, xp = source.block, source.backend.xp
            weights = None if block.weights is None else xp.asarray(block.weights, copy=True)
            copy = replace(block, rows=xp.asarray(block.rows, copy=True), weights=weights)
            self._last_batch = ArraySource(copy, source.extent, source.kept, source.native)
        else:
            self._label(source, self._partition())

    def __getattr__(self, name: str) -> Any:
        if name not in ("labels_", "inertia_") or "_last_batch" not in vars(self):
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        self._label(self._last_batch, self._partition())
        del self._last_batch
        return vars(self)[name]

    def __getstate__(self) -> dict[str, Any]:
        """With the last batch's labels in place of its rows."""
        getattr(self, "labels_", None)
        return super().__getstate__()

    def predict(self, X: Any, *, allow_missing: bool = False) -> Any:
        """The label of each row's nearest centre; -1 for a masked row.

        With `allow_missing`, a row that has NaN or masked cells is labelled from its other values.
        """
        return from_present_values(self, X, self._restricted, -1) if allow_missing else super().predict(X)

    def _restricted(self, features: np.ndarray) -> Callable[[Block], Array]:
        if len(features) == self.n_features_in_:
            return lambda block: self._partition().labels(self._prepared(ArraySource(block)).block)  # type: ignore[attr-defined]
        centers = to_numpy(self.cluster_centers_)[:, features]
        if self.metric == "mahalanobis":
            covariances = to_numpy(self.covariances_)[:, features][:, :, features]
            return Shapes(centers.copy(order="C"), whiten(covariances, "A covariance").whiteners).labels
        if self.metric == "cosine":
            centers = directions(centers)
        return nearest_among(centers)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = self.metric != "mahalanobis"
        return tags

    def _as_source(self, X: Any, backend: str | Backend, sample_weight: Any = None) -> Source:
        if not is_sparse(X):
            return super()._as_source(X, backend, sample_weight)
        if self.metric == "mahalanobis":
            raise ValueError("Sparse rows have too many features for covariances. Use metric='cosine'.")
        source = sparse_source(X, backend, sample_weight)
        source.require_room_for(self.n_clusters)
        return source

    def _check_parameters(self) -> None:
        check_count("n_clusters", self.n_clusters)
        check_count("max_iter", self.max_iter)
        check_number("tol", self.tol)
        check_choice("algorithm", self.algorithm, ("lloyd", "elkan"))
        check_flag("refine", self.refine)
        check_choice("metric", self.metric, METRICS)
        if self.n_init != "auto":
            check_count('n_init, if not "auto",', self.n_init)
        if self.metric_params:
            raise ValueError(f"metric_params must be empty: KMeans has none for metric={self.metric!r}.")

    def _require_time(self, source: Source) -> None:
        """A start and the first steps are six passes that no bound prunes, each 24 times float64's speed."""
        what = f"K-means with {self.n_clusters:,} clusters on {source.n_rows:,} rows"
        advice = "Fit a sample, use fewer clusters, or give a checkpoint."
        distances = source.n_rows * int(self.n_clusters) / 4
        width = source.rows.mean_entries if isinstance(source, SparseSource) else source.n_features
        require_euclidean_time(source.backend, distances, width, what, advice)

    def _given_starts(self, X: Any, source: Source) -> Array | None:
        """As (restarts, k, d); None if `init` names a way to draw them."""
        if isinstance(self.init, str):
            return self._given_centers(self.init, source)
        tables = [self.init]
        if callable(self.init):
            rng = check_random_state(generator(self.random_state).integers(2**32))
            if is_sparse(X):
                rows = X
            elif isinstance(source, ArraySource):
                rows = source.export(source.rows)
            else:
                rows = even_sample(source, max(PLUS_PLUS_ROWS, 10 * self.n_clusters))
            tables = [self.init(rows, self.n_clusters, random_state=rng) for _ in range(self._restarts())]
        return source.backend.xp.stack([self._checked_start(table, source) for table in tables])

    def _checked_start(self, table: Any, source: Source) -> Array:
        given: Any = self._given_centers(table.toarray() if is_sparse(table) else table, source)
        if len(given) != self.n_clusters:
            raise ValueError(f"init has {len(given)} centres, but n_clusters={self.n_clusters}.")
        if self.metric == "cosine":
            given = _unit_rows(in_memory(given, "portable").block, name="init")
        return source.backend.asarray(given)

    def _search(self, source: Source, given: Array | None, checkpoint: Checkpoint, more_rows: bool) -> Fit:
        """Draw the starts, run Lloyd's iteration from each, and keep the best.

        Under Mahalanobis distance, half of the starts are drawn from whitened rows.
        """
        k = int(self.n_clusters)
        max_iter = int(self.max_iter)
        count = self._restarts()
        whitened = count // 2 if self.metric == "mahalanobis" and given is None else 0
        if given is None:
            draw = partial(starts, source, self.init, k, count - whitened, checkpoint.generator(0), more_rows)
            found = source.backend.asarray(checkpoint.once(draw))
        else:
            found = given
        tolerance = tolerance_for(source, float(self.tol), found[0, ...])
        if count > 1 and self.metric == "euclidean" and restarts.is_small(source, k):
            plain = [found[restarts.most_promising(source, found, max_iter, tolerance), ...]]
        else:
            plain = list(source.backend.xp.unstack(found))
        run = partial(lloyd, max_iter=max_iter, tolerance=tolerance, checkpoint=checkpoint)
        by_means = partial(run, Means(source, spherical=self.metric == "cosine"))
        refined = partial(breathe, source, run=by_means, rng=checkpoint.generator(1))
        if self.metric != "mahalanobis":
            fit = _best(source, by_means, plain)
            return refined(fit) if self.refine else fit
        if self.refine:
            plain = [refined(by_means(start)).partition.centers for start in plain]
        shaped = Ellipsoids(source, k, checkpoint.generator(2))
        states = [*map(shaped.state, plain), *(shaped.whitened_start(self.init) for _ in range(whitened))]
        return _best(source, partial(run, shaped), states)

    def _restarts(self) -> int:
        if not (isinstance(self.init, str) or callable(self.init)):
            return 1
        if isinstance(self.n_init, str):
            if self.init == "random" or callable(self.init):
                return 10
            return 4 if self.metric == "mahalanobis" else 1
        return int(self.n_init)

    def _prepared(self, source: Source) -> Source:
        return source.transformed(_unit_rows) if self.metric == "cosine" else source

    def _partition(self) -> Partition:
        if self.metric == "mahalanobis":
            return Shapes(self.cluster_centers_, self.whiteners_)
        return super()._partition()

    def _objective(self, costs: np.ndarray) -> float:
        return float(costs.sum()) / (2 if self.metric == "cosine" else 1)  # |x - c|² = 2 - 2 cos at length 1.

    def _distances(self) -> Callable[[Block], Array]:
        if self.metric == "euclidean":
            return super()._distances()
        centers = self.cluster_centers_
        if self.metric == "cosine":
            return lambda block: (
                block.backend.squared_distances(_unit_rows(block), block.backend.asarray(centers)) / 2
            )
        shapes = centers, self.whiteners_
        return lambda block: block.backend.xp.sqrt(
            block.backend.squared_mahalanobis(block.rows, *map(block.backend.asarray, shapes))
        )

    def _keep(self, source: Source, fit: Fit) -> np.ndarray:
        for name in _NOT_OF_EVERY_FIT:
            self.__dict__.pop(name, None)
        if isinstance(fit.partition, Shapes):
            whiteners = to_numpy(fit.partition.whiteners)[fit.sizes > 0]
            self.whiteners_, self.covariances_ = map(source.export, (whiteners, covariances_of(whiteners)))
        self.cluster_weights_ = fit.sizes[fit.sizes > 0]
        costs = super()._keep(source, fit)
        if self.metric == "cosine":
            # A mean's length is its rows' mean cosine. At 0 it would lose its direction.
            self.mean_lengths_ = np.maximum(1 - costs / (2 * self.cluster_weights_), 1e-12)
        return costs


def _best(source: Source, run: Callable[[Array], Fit], states: list[Array]) -> Fit:
    """The first fit of least objective. Each is scored as soon as it ends, while its labels are at hand."""
    if len(states) == 1:
        return run(states[0])
    return min(map(run, states), key=lambda fit: fit.costs(source).sum())
