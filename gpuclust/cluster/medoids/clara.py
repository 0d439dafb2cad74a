"""CLARA: PAM on samples, judged on all rows."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gpuclust.backend import jobs
from gpuclust.backend.portable import Backend
from gpuclust.backend.sums import Sums
from gpuclust.cluster.medoids.candidates import require_passes, shuffled_candidates
from gpuclust.cluster.medoids.pam import EAGER_PASSES, swap_eagerly
from gpuclust.cluster.medoids.search import MedoidClusterer, Search
from gpuclust.data.checks import check_count, check_enough_rows, generator
from gpuclust.data.inputs import as_source, is_dask
from gpuclust.data.names import check_parameter_names
from gpuclust.data.source import ArraySource
from gpuclust.errors import Parameter
from gpuclust.measures.effort import require_time
from gpuclust.measures.scores import as_number, exact_sum
from gpuclust.progress import showing, task
from gpuclust.space import Space, StreamedSpace
from gpuclust.space.categories import check_not_rounded
from gpuclust.space.metrics import fit_metric
from gpuclust.space.reading import is_plain


class Score(NamedTuple):
    """How some medoids serve a run of rows."""

    cost: Sums
    #: The greatest distance to a nearest medoid, and the first row that has it.
    worst: float
    worst_row: int

    def then(self, later: "Score") -> "Score":
        worse = later if later.worst > self.worst else self
        return Score(self.cost + later.cost, worse.worst, worse.worst_row)


def _score(medoids: np.ndarray, part: Space, start: int) -> Score:
    """How medoids, as prepared rows on the host, serve the rows from number `start` on."""
    backend = part.backend
    distances = part.index_of(backend.asarray(medoids)).nearest(part.rows).distances[:, 0]
    worst = int(backend.xp.argmax(distances))
    return Score(exact_sum(backend, distances), float(distances[worst]), start + worst)


def clara(
    rows: Space | StreamedSpace, k: int, n_samplings: int, size: int, rng: np.random.Generator
) -> tuple[np.ndarray, float]:
    """The best medoids of several samples, each of which holds the best so far; and their cost."""
    best, least = np.empty(0, np.int64), np.inf
    with task("CLARA samples", n_samplings) as advance:
        for _ in range(n_samplings):
            drawn = rng.choice(rows.n, size, replace=False)
            fresh = drawn[~np.isin(drawn, best)]
            numbers = np.union1d(best, fresh[: size - len(best)])
            sample = rows.subset(numbers)
            search = Search(sample, rng.choice(size, k, replace=False))
            swap_eagerly(search, shuffled_candidates(sample, k, rng), None)
            chosen = np.sort(search.medoids)
            chosen = chosen[_served(sample.subset(chosen))]
            medoids, cost = _judge(rows, numbers[chosen], k)
            if cost < least:
                best, least = medoids, cost
            advance()
    return best, least


def _require_time(rows: Space | StreamedSpace, k: int, n_samplings: int, size: int, shared: bool) -> None:
    """Refuse samples that would take too long to search, or to score unless a cluster's workers do that."""
    typical = rows.subset(np.arange(size))
    what = f"CLARA on {n_samplings:,} samples of {size:,} rows"
    require_passes(
        typical, size, EAGER_PASSES, what, ("Use a smaller ", Parameter("sample_size"), "."), n_samplings
    )
    if not shared:
        what = f"Scoring {k:,} medoids on {rows.n:,} rows"
        require_time(typical, (n_samplings + 1) * k * rows.n, what, "Use fewer rows or clusters.")


def _served(medoids: Space) -> np.ndarray:
    """Which medoids are their own nearest, and so have a row: not the copies of earlier ones."""
    return medoids.backend.to_host(medoids.nearest().indices)[:, 0] == np.arange(medoids.n)


def _judge(rows: Space | StreamedSpace, numbers: np.ndarray, k: int) -> tuple[np.ndarray, float]:
    """Medoids and their cost. Where a sample had under k distinct rows, the worst-served rows are added."""
    while True:
        medoids = rows.subset(numbers)
        score = rows.reduce(partial(_score, medoids.backend.to_host(medoids.rows)), Score.then)
        if len(numbers) == k or not score.worst:
            return numbers, as_number(medoids.backend, score.cost)
        numbers = np.union1d(numbers, [score.worst_row])


class CLARA(MedoidClusterer):
    """k-medoids for many rows: FasterPAM on samples, whose medoids are then scored on all rows.

    Time and memory are linear in the rows, which may be streamed.

    Parameters
    ----------
    n_clusters : int
    metric : str
        A metric of `cdist`, or "precomputed".
    metric_params : dict, optional
    n_samplings : int
        The samples. Each after the first holds the best medoids so far.
    sample_size : int, optional
        By default 1,000 rows, or 20 for each cluster if that is more.
    random_state : int, Generator or None
    backend : {"auto", "cuda", "cpu", "portable"}
    verbose : bool

    Attributes
    ----------
    labels_, n_clusters_, backend_, medoid_indices_, cluster_centers_, inertia_
        As for `PAM`.

    References
    ----------
    L. Kaufman and P. J. Rousseeuw, Finding Groups in Data, Wiley, 1990.

    Examples
    --------
    >>> from gpuclust import CLARA
    >>> CLARA(2, random_state=0).fit([[0], [1], [3], [10], [11], [15]]).cluster_centers_.tolist()
    [[1.0], [11.0]]
    """

    _streams = True

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        metric: str = "euclidean",
        metric_params: dict[str, Any] | None = None,
        n_samplings: int = 5,
        sample_size: int | None = None,
        random_state: Any = None,
        backend: str | Backend = "auto",
        verbose: bool = False,
    ) -> None:
        self.n_clusters = n_clusters
        self.metric = metric
        self.metric_params = metric_params
        self.n_samplings = n_samplings
        self.sample_size = sample_size
        self.random_state = random_state
        self.backend = backend
        self.verbose = verbose

    def _job(self, rows: jobs.Rows, fitting: bool) -> jobs.Job:
        if not fitting:
            return super()._job(rows, fitting)
        return jobs.distances(rows, self.n_clusters * (self.n_samplings + 1), self.metric)

    def fit(self, X: Any, y: Any = None) -> "CLARA":
        """Cluster the rows of X. `y` is ignored."""
        k = check_count("n_clusters", self.n_clusters)
        n_samplings = check_count("n_samplings", self.n_samplings)
        size = max(1000, 20 * k)
        if self.sample_size is not None:
            size = check_count("sample_size", self.sample_size, k)
        rng = generator(self.random_state)
        with showing(self.verbose):
            rows = self._read(X)
            check_enough_rows(rows.n, k)
            size = min(size, rows.n)
            _require_time(rows, k, n_samplings, size, shared=is_dask(X))
            medoids, self.inertia_ = clara(rows, k, n_samplings, size, rng)
            if isinstance(rows, Space):
                self._keep_medoids(X, rows, medoids)
            else:
                self._keep_streamed(rows, medoids)
        return self

    def _read(self, X: Any) -> Space | StreamedSpace:
        plain = is_plain(X, self.metric) and self.metric != "russellrao"  # `_space` refuses that one.
        source = as_source(X, self._backend_for(fitting=True)) if plain else None
        if source is None or isinstance(source, ArraySource):
            return self._space(X, source)
        self._note_columns(X, source, fitting=True)
        metric = fit_metric(self.metric, self.metric_params, source, whole=False)
        check_parameter_names(X, self.metric_params)
        if metric.term == "unequal":
            check_not_rounded(X, source)
        self.metric_ = dict(vars(metric))
        return StreamedSpace(source, metric)

    def _keep_streamed(self, rows: StreamedSpace, medoids: np.ndarray) -> None:
        source, backend = rows.source, rows.source.backend
        self._note_shortfall(len(medoids))
        self.n_clusters_ = len(medoids)
        self.prepared_centers_ = backend.to_host(rows.subset(medoids).rows)
        self.cluster_centers_ = backend.to_host(source.take(medoids)).astype(np.float64)
        self.medoid_indices_ = source.user_rows(medoids)
        self.labels_ = self._assign(source)
