"""K-prototypes and k-modes (Huang, 1998): K-means for tables of numbers and categories."""

import warnings
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import validate_data

from gpuclust.backend import jobs
from gpuclust.backend.dispatch import get_backend
from gpuclust.backend.metrics import CATEGORY, MISSING, Metric
from gpuclust.backend.portable import Backend
from gpuclust.cluster.base import Clusterer
from gpuclust.data.checks import check_count, check_enough_rows, check_number, generator
from gpuclust.data.inputs import header
from gpuclust.data.sampling import on_host
from gpuclust.data.source import unmasked
from gpuclust.data.wild import wild_beyond
from gpuclust.errors import InputError, Row
from gpuclust.progress import showing, task
from gpuclust.space import Space
from gpuclust.space.mixed import Columns, Table, read_table
from gpuclust.stats.means import given, means_by_label

#: The restarts are run on a sample of so many rows, or of so many for each cluster.
_START_ROWS, _START_ROWS_A_CLUSTER = 10_000, 50


class Prototypes(NamedTuple):
    centers: np.ndarray
    labels: np.ndarray
    cost: float
    n_iter: int


class MixedRows:
    """Prepared rows: on the backend for the search, and on the host for the means and the modes."""

    def __init__(self, backend: Backend, rows: np.ndarray, metric: Metric, measured: np.ndarray) -> None:
        self.rows, self.measured = rows, measured
        self.space = Space(backend, backend.asarray(rows), metric)
        present = rows[:, measured] != MISSING
        # The measures, with 0 in the gaps, and whether each is there. Their means' ratio skips the gaps.
        self._sums = on_host(np.hstack([rows[:, measured] * present, present])) if measured.any() else None
        categories = rows[:, ~measured].T
        # A level's place, from 1; 0 for a gap.
        self._codes = np.where(categories == MISSING, 0, categories / CATEGORY + 1).astype(np.int64)
        #: The prototype of all rows. It fills the gaps of any other.
        self.middle = self.prototypes(np.zeros(len(rows), np.int32), np.full((1, rows.shape[1]), MISSING))[0]

    def subset(self, rows: np.ndarray) -> "MixedRows":
        return MixedRows(self.space.backend, self.rows[rows], self.space.metric, self.measured)

    def as_center(self, row: int) -> np.ndarray:
        return np.where(self.rows[row] == MISSING, self.middle, self.rows[row])

    def assign(self, centers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row's nearest centre, and its cost."""
        return nearest(centers, self.space)

    def prototypes(self, labels: np.ndarray, before: np.ndarray) -> np.ndarray:
        """Means and modes, the first level in a tie. Where a cluster has no value, the one before stays."""
        centers, k = before.copy(), len(before)
        if self._sums is not None:
            sums, shares = np.hsplit(means_by_label(self._sums, given(labels), k)[1], 2)
            means = np.divide(sums, shares, out=before[:, self.measured], where=shares > 0)
            centers[:, self.measured] = means
        for column, codes in zip(np.flatnonzero(~self.measured), self._codes, strict=True):
            width = int(codes.max()) + 2
            cells = labels.astype(np.int64) * width + codes
            counts = np.bincount(cells, minlength=k * width).reshape(k, width)[:, 1:]
            centers[:, column] = np.where(
                counts.any(axis=1), counts.argmax(axis=1) * CATEGORY, before[:, column]
            )
        return centers


def nearest(centers: np.ndarray, rows: Space) -> tuple[np.ndarray, np.ndarray]:
    backend = rows.backend
    labels, costs = map(backend.to_host, Space(backend, backend.asarray(centers), rows.metric).nearest(rows))
    return labels[:, 0].astype(np.int32), costs[:, 0]


def plus_plus(rows: MixedRows, k: int, rng: np.random.Generator) -> np.ndarray:
    """Up to k rows, each drawn with a chance that follows its cost under those before."""
    centers = [rows.as_center(int(rng.integers(len(rows.rows))))]
    costs = rows.assign(centers[0][None])[1]
    while len(centers) < k and costs.any():
        centers.append(rows.as_center(rng.choice(len(costs), p=costs / costs.sum())))
        costs = np.minimum(costs, rows.assign(centers[-1][None])[1])
    return np.array(centers)


def k_prototypes(rows: MixedRows, centers: np.ndarray, max_iter: int) -> Prototypes:
    """Alternate until no row moves. A cluster that loses its rows takes the row of greatest cost."""
    labels, costs = rows.assign(centers)
    n_iter, moved = 0, True
    while moved and n_iter < max_iter:
        centers = rows.prototypes(labels, centers)
        empty = np.flatnonzero(np.bincount(labels, minlength=len(centers)) == 0)
        if len(empty):
            centers[empty[0]] = rows.as_center(int(costs.argmax()))
        before = labels
        labels, costs = rows.assign(centers)
        moved = not np.array_equal(labels, before)
        n_iter += 1
    return Prototypes(centers, labels, float(costs.sum()), n_iter)


class KPrototypes(Clusterer):
    """K-means for mixed tables of any length; k-modes if no column holds numbers.

    A row's cost is its squared difference from the cluster's mean in each number, in standard deviations,
    and `gamma` for each category that is not the cluster's commonest. A missing or wild value costs nothing.

    Parameters
    ----------
    n_clusters : int, default=8
    gamma : float, default=1
        The cost of a mismatch.
    nominal, ordinal : sequences of column names or positions, optional
        As for the metric "gower". An ordinal counts as the number of its level.
    n_init : int, default=10
        Keep the best of so many starts. Past 10,000 rows they are run on a sample, and the best on all.
    max_iter : int, default=100
    random_state : int, Generator or None
    backend : {"auto", "cuda", "cpu", "portable"}, default="auto"
    verbose : bool, default=False
        Show progress on standard error.

    Attributes
    ----------
    cluster_centers_ : object array of shape (n_clusters_, d)
        Means in the columns' own units, dates in seconds since 1970, and levels as text.
    labels_ : array of shape (n,)
    inertia_ : float
        The summed cost.
    kinds_, levels_ : lists
        Of each column.
    n_clusters_, n_iter_ : int

    Examples
    --------
    >>> from gpuclust import KPrototypes
    >>> X = [[1, "oak"], [2, "oak"], [None, "oak"], [10, "elm"], [14, None]]
    >>> sorted(KPrototypes(2, random_state=0).fit(X).cluster_centers_.tolist())
    [[1.5, 'oak'], [12.0, 'elm']]
    """

    _reads_mixed = True

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        gamma: float = 1.0,
        nominal: Any = None,
        ordinal: Any = None,
        n_init: int = 10,
        max_iter: int = 100,
        random_state: Any = None,
        backend: str | Backend = "auto",
        verbose: bool = False,
    ) -> None:
        self.n_clusters = n_clusters
        self.gamma = gamma
        self.nominal = nominal
        self.ordinal = ordinal
        self.n_init = n_init
        self.max_iter = max_iter
        self.random_state = random_state
        self.backend = backend
        self.verbose = verbose

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.categorical = tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def fit(self, X: Any, y: Any = None) -> Self:
        """Cluster the rows of a DataFrame, an array or a list. `y` is ignored."""
        k, max_iter = check_count("n_clusters", self.n_clusters), check_count("max_iter", self.max_iter)
        check_number("gamma", self.gamma, 0, 1e30, above=True)
        table = read_table(X)
        check_enough_rows(len(table.frame), k)
        validate_data(self, header(X), reset=True, skip_check_array=True, ensure_2d=False)
        self.kinds_, self.levels_ = columns = Columns.of(table.frame, self.nominal, self.ordinal)
        columns.warn_of_numbers_as_text(table.frame, self.nominal)
        values = columns.values(table)
        self._fit_scales(values, columns.measured, table.frame.columns)
        prepared = self._prepared(table, values)
        backend = get_backend(self._backend_for(fitting=True), rows=jobs.Rows.of(prepared))
        rows = MixedRows(backend, prepared, self._metric(), columns.measured)
        with showing(self.verbose):
            found = k_prototypes(rows, self._start(rows, k, max_iter), max_iter)
        used, labels = np.unique(found.labels, return_inverse=True)
        self.labels_ = unmasked(labels.astype(np.int32), table.kept, -1)
        self.n_clusters_ = len(used)
        self.prepared_centers_ = found.centers[used]
        self.cluster_centers_ = columns.cells(self._restored(self.prepared_centers_))
        self.inertia_ = found.cost
        self.n_iter_ = found.n_iter
        self.n_features_in_ = values.shape[1]
        self.backend_ = backend.name
        self._check_rows = None
        if len(used) < k:
            message = f"Found {len(used)} clusters, not n_clusters={k}. X has too few distinct rows."
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        return self

    def predict(self, X: Any) -> Any:
        """The cluster of least cost for each row, the first in a tie."""
        space, table = self._space(X)
        return unmasked(nearest(self.prepared_centers_, space)[0], table.kept, -1)

    def _space(self, X: Any) -> tuple[Space, Table]:
        table = read_table(X)
        self._check_columns(X, table.frame.shape[1])
        rows = self._prepared(table, self._columns().values(table))
        backend = get_backend(self._backend_for(fitting=False), rows=jobs.Rows.of(rows))
        return Space(backend, backend.asarray(rows), self._metric()), table

    def _job(self, rows: jobs.Rows, fitting: bool) -> jobs.Job:
        return jobs.distances(rows, self.n_clusters * (20 if fitting else 1), "cityblock")

    def _columns(self) -> Columns:
        return Columns(self.kinds_, self.levels_)

    def _metric(self) -> Metric:
        weights = None if self.gamma == 1 else np.where(self._columns().measured, 1.0, self.gamma)
        return Metric("prototypes", "mixed_square", weights=weights)

    def _fit_scales(self, values: np.ndarray, measured: np.ndarray, titles: Any) -> None:
        """Each number's median, how far from it a value is not wild, and the deviation of those."""
        d = values.shape[1]
        n_wild = np.zeros(d, int)
        self.origin_, self.reach_, self.scales_ = np.zeros(d), np.full(d, np.inf), np.ones(d)
        for place in np.flatnonzero(measured & ~np.isnan(values).all(axis=0)):
            column = values[~np.isnan(values[:, place]), place]
            self.origin_[place] = np.median(column)
            offsets = column - self.origin_[place]
            self.reach_[place] = wild_beyond(np.abs(offsets))
            tame = np.abs(offsets) <= self.reach_[place]
            is_group = np.count_nonzero(~tame) > max(3, len(column) / 100) and np.ptp(column[~tame]) > 0
            if is_group:
                self.reach_[place], tame = np.inf, np.ones(len(column), bool)
            self.scales_[place] = offsets[tame].std() or 1
            n_wild[place] = np.count_nonzero(~tame)
        if n_wild.any():
            found = f"{n_wild.sum():,} value{'s lie' if n_wild.sum() > 1 else ' lies'}"
            warnings.warn(
                f"{found} far beyond all others, and so counted as missing; "
                f"see column {titles.tolist()[n_wild.argmax()]!r}.",
                stacklevel=3,
            )

    def _prepared(self, table: Table, values: np.ndarray) -> np.ndarray:
        if (empty := np.isnan(values).all(axis=1)).any():
            raise InputError(Row(int(table.user_rows(empty.argmax()))), " has no value at all. Leave it out.")
        values = np.where(np.abs(values - self.origin_) > self.reach_, np.nan, values)
        return self._columns().prepared(values, self.origin_, self.scales_)

    def _restored(self, centers: np.ndarray) -> np.ndarray:
        values = np.where(self._columns().measured, centers * self.scales_ + self.origin_, centers / CATEGORY)
        return np.where(centers == MISSING, np.nan, values)

    def _start(self, rows: MixedRows, k: int, max_iter: int) -> np.ndarray:
        rng, n = generator(self.random_state), len(rows.rows)
        size = max(_START_ROWS, _START_ROWS_A_CLUSTER * k)
        sample = rows if n <= size else rows.subset(np.sort(rng.choice(n, size, replace=False)))
        runs = []
        with task("Starts", count := check_count("n_init", self.n_init)) as advance:
            for _ in range(count):
                runs.append(k_prototypes(sample, plus_plus(sample, k, rng), max_iter))
                advance()
        centers = min(runs, key=lambda run: run.cost).centers
        return centers if len(centers) == k else plus_plus(rows, k, rng)  # The sample may lack a rare row.
