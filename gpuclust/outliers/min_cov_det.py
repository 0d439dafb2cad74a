"""The minimum covariance determinant (Rousseeuw, 1984): a mean and a covariance that outliers cannot move."""

from typing import Any, NamedTuple, Self

import numpy as np
from scipy.stats import chi2

from gpuclust.backend import jobs
from gpuclust.backend.arrays import Array, to_numpy
from gpuclust.backend.portable import Backend
from gpuclust.data.checks import check_flag, check_number, generator
from gpuclust.data.sampling import even_rows
from gpuclust.data.source import ArraySource, Block
from gpuclust.errors import InputError, Parameter, RowCount
from gpuclust.measures.effort import require_euclidean_time
from gpuclust.outliers.concentration import MOST_STEPS, Shapes, best_shapes
from gpuclust.outliers.corrections import consistency, small_sample
from gpuclust.outliers.covariance import CovarianceDetector
from gpuclust.space import Space
from gpuclust.space.ranks import collapse
from gpuclust.stats.means import given
from gpuclust.stats.moments import Moments
from gpuclust.stats.whitening import one_blas_thread

#: The starts are tried on so many rows, or on ten to a feature.
_SAMPLE_ROWS = 1500
#: The best few go on with all rows: up to 10, and as many as make about so many rows together.
_FINALISTS, _FINAL_ROWS = 10, 100_000
#: This share of a normal distribution lies within the threshold.
_INSIDE = 0.975
#: In robust standard deviations squared, a lesser variance is none: its direction is flat.
_FLAT = 1e-10
#: A few rows off the plane that holds all others are outliers. More are a part of the data.
_MOST_OFF_PLANE = 0.05


class Estimate(NamedTuple):
    """A mean and a covariance, in the rows' units."""

    location: np.ndarray
    covariance: np.ndarray
    #: Its flat directions come first. They count as very thin, so a row that is off the plane is very far.
    whitener: np.ndarray
    rank: int
    log_determinant: float


class Table:
    """Rows in the order of their ranks, with a sample that is standardised by medians."""

    def __init__(self, source: ArraySource) -> None:
        self.source = source
        drawn = even_rows(np.ones(source.n_rows), max(_SAMPLE_ROWS, 10 * source.n_features))
        sample = source.backend.to_host(source.take(drawn))
        precision = np.finfo(np.float32 if sample.dtype == np.float32 else np.float64).eps
        self.middle = np.quantile(sample.astype(np.float64), 0.5, axis=0, method="lower")
        gaps = np.abs(sample - self.middle).T
        self.scale = np.array([_scale(each, middle) for each, middle in zip(gaps, self.middle, strict=True)])
        self.sample = np.clip((sample - self.middle) / self.scale, -1e50, 1e50)
        # What the rounding of the stored values leaves of a flat direction must stay well under the floor.
        roundings = precision * (4 + np.abs(self.middle) / self.scale)
        self.floor = float(np.clip(25 * np.sum(roundings**2), _FLAT, 1e-4))

    def estimate(self, members: np.ndarray, factor: float = 1.0, about_zero: bool = False) -> Estimate:
        """Of some rows, with the covariance times a factor. `about_zero` takes their mean to be 0."""
        moments = Moments.of(self.source, given(members), 2)
        mean = moments.means[1]
        covariance = moments.covariances[1]
        if about_zero:  # No mean is estimated, so the divisor is the count itself.
            covariance = moments.scatter[1] / moments.counts[1] + np.outer(mean, mean)
            mean = np.zeros_like(mean)
        covariance = covariance * factor
        standard = covariance / np.outer(self.scale, self.scale)
        with one_blas_thread():
            shape = Shapes.of((mean[None] - self.middle) / self.scale, standard[None], self.floor)
        return self.in_units(shape)._replace(location=mean, covariance=covariance)

    def in_units(self, shape: Shapes) -> Estimate:
        rank = int(np.count_nonzero(shape.variances > self.floor))
        whitener = shape.whiteners[0] / self.scale[:, None]
        location = self.middle + shape.means[0] * self.scale
        return Estimate(location, np.empty(0), whitener, rank, float(shape.log_determinants[0]))

    def squares(self, estimate: Estimate) -> np.ndarray:
        """Each row's squared Mahalanobis distance."""
        return self.source.backend.to_host(_squares(estimate.location, estimate.whitener, self.source.block))


def _scale(gaps: np.ndarray, middle: float) -> float:
    """A column's median gap from its middle, among those that are not 0. A constant has its own size."""
    if gaps.any():
        return float(np.quantile(gaps[gaps > 0], 0.5, method="lower"))
    return abs(middle) or 1.0


def _squares(location: np.ndarray, whitener: np.ndarray, block: Block) -> Array:
    backend = block.backend
    locations = backend.asarray(location[None])
    whiteners = backend.asarray(whitener[None])
    return backend.squared_mahalanobis(block.rows, locations, whiteners)[:, 0]


def least_determinant(table: Table, h: int, rng: np.random.Generator) -> tuple[np.ndarray, Estimate]:
    """Which h rows have the least determinant that the starts lead to, and their estimate."""
    n = table.source.n_rows
    count = min(max(_FINAL_ROWS // n, 1), _FINALISTS)
    with one_blas_thread():
        shapes = best_shapes(table.sample, -(-h * len(table.sample) // n), table.floor, count, rng)
    starts = (table.in_units(shapes.some(slice(place, place + 1))) for place in range(len(shapes.means)))
    return min((_concentrate(table, start, h) for start in starts), key=lambda end: end[1].log_determinant)


def _concentrate(table: Table, estimate: Estimate, h: int) -> tuple[np.ndarray, Estimate]:
    members = np.empty(0, bool)
    for _ in range(MOST_STEPS):
        before, members = members, _least(table.squares(estimate), h)
        if np.array_equal(before, members):
            break
        estimate = table.estimate(members)
    return members, estimate


def _least(values: np.ndarray, count: int) -> np.ndarray:
    """Which are the `count` least; the first in a tie."""
    bar = np.partition(values, count - 1)[count - 1]
    least = values < bar
    least[np.flatnonzero(values == bar)[: count - np.count_nonzero(least)]] = True
    return least


class MinCovDet(CovarianceDetector):
    """Rows that lie far from the one main group, by a Mahalanobis distance that outliers cannot distort.

    The raw estimate is that of the h rows whose covariance has the least determinant. No exact search for
    those is feasible; this one takes the best end of many starts. The rows that the raw estimate does not
    flag then give the final one. Both are scaled as R's `covMcd` scales them.

    Parameters
    ----------
    support_fraction : float, optional
        h / n, from 0.5 to 1. By default h = ⌊(n + d + 1) / 2⌋, which withstands the most outliers.
    assume_centered : bool, default=False
        Take the location to be 0. As in scikit-learn, the h rows are still chosen about their own mean.
    store_precision : bool, default=True
        If False, `precision_` is None.
    contamination : "auto" or float, default="auto"
        The share of the rows to flag, up to 0.5. By default, those beyond 97.5% of a normal distribution.
    random_state : int, Generator or None, default=0
        The seed of the random starts.
    backend : {"auto", "cuda", "cpu", "portable"}, default="auto"

    Attributes
    ----------
    location_ : array of shape (d,)
    covariance_ : array of shape (d, d)
    precision_ : array of shape (d, d)
        Its pseudo-inverse, on the host.
    raw_location_, raw_covariance_ : arrays
    raw_support_, support_ : bool arrays of shape (n,)
        The h rows, and the rows of the final estimate.
    scores_ : array of shape (n,)
        The robust distances; NaN for a masked row.
    dist_ : array of shape (n,)
        Their squares, as in scikit-learn.
    threshold_ : float
    outliers_ : bool array of shape (n,)
        Whether each score is above the threshold.

    Examples
    --------
    >>> from gpuclust import MinCovDet
    >>> model = MinCovDet().fit([[1], [2], [3], [4], [5], [6], [7], [70]])
    >>> model.location_.tolist(), model.outliers_.nonzero()[0].tolist()
    ([4.0], [7])
    """

    def __init__(
        self,
        *,
        support_fraction: float | None = None,
        assume_centered: bool = False,
        store_precision: bool = True,
        contamination: float | str = "auto",
        random_state: Any = 0,
        backend: str | Backend = "auto",
    ) -> None:
        self.support_fraction = support_fraction
        self.assume_centered = assume_centered
        self.store_precision = store_precision
        self.contamination = contamination
        self.random_state = random_state
        self.backend = backend

    def fit(self, X: Any, y: Any = None) -> Self:
        """Estimate the main group of X, and score every row. `y` is ignored."""
        support = 0.5
        if self.support_fraction is not None:
            support = check_number("support_fraction", self.support_fraction, 0.5, 1)
        check_flag("assume_centered", self.assume_centered)
        check_flag("store_precision", self.store_precision)
        self._share()
        rng = generator(self.random_state)
        source = self._in_memory(X, fitting=True)
        n, d = source.n_rows, source.n_features
        if n < d + 2:
            raise InputError(
                f"A robust covariance of {d} features needs {d + 2} rows or more (", RowCount(n), ")."
            )
        what = f"A robust covariance of {n:,} rows and {d:,} features"
        require_euclidean_time(source.backend, 50 * (n + 200 * d) * d, d, what, "Use fewer features.")
        by_rank = collapse(Space(source.backend, source.rows)).rows_by_rank()
        table = Table(ArraySource(Block(source.backend, source.take(by_rank)), source.extent))

        def search(rank: int) -> tuple[np.ndarray, Estimate]:
            return least_determinant(table, max((n + rank + 1) // 2, int(support * n)), rng)

        members, raw = search(d)
        if raw.rank < d:
            self._check_plane(table, raw)
            members, raw = search(raw.rank)
        if self.assume_centered:  # A constant column varies about 0, so the rank may grow.
            raw = table.estimate(members, about_zero=True)
        rank = max(raw.rank, 1)
        bar = float(chi2.ppf(_INSIDE, rank))
        raw_factor = consistency(rank, members.mean()) * small_sample(n, rank, support, reweighted=False)
        raw = table.estimate(members, raw_factor, self.assume_centered)
        inside = table.squares(raw) <= bar
        final_factor = consistency(rank, _INSIDE) * small_sample(n, rank, support, reweighted=True)
        final = table.estimate(inside, final_factor, self.assume_centered)

        ranks = np.argsort(by_rank)
        self.raw_location_, self.raw_covariance_ = map(source.export, raw[:2])
        self.location_, self.covariance_ = map(source.export, final[:2])
        self.whitener_ = final.whitener
        self.raw_support_, self.support_ = (source.per_row(each[ranks], False) for each in (members, inside))
        self._keep_scores(source, np.sqrt(table.squares(final))[ranks], bar**0.5)
        return self

    def outlier_scores(self, X: Any) -> Any:
        """The robust distance of each row; NaN for a masked one."""
        source = self._source(X, fitting=False)
        location, whitener = to_numpy(self.location_), self.whitener_
        return source.map(lambda block: block.backend.xp.sqrt(_squares(location, whitener, block)), np.nan)

    def _job(self, rows: jobs.Rows, fitting: bool) -> jobs.Job:
        return jobs.likelihoods(rows, 2, 20 if fitting else 1)

    def _check_plane(self, table: Table, raw: Estimate) -> None:
        """Refuse data in which most rows lie on one plane, and many do not."""
        flat = raw._replace(whitener=raw.whitener[:, : len(raw.location) - raw.rank])
        off = int(np.count_nonzero(table.squares(flat) > 100))
        if off > _MOST_OFF_PLANE * table.source.n_rows:
            names = getattr(self, "feature_names_in_", None)
            varies = table.sample.any(axis=0)  # A column that is constant throughout does no harm.
            constant = np.flatnonzero((np.diagonal(raw.covariance) == 0) & varies).tolist()
            columns = ", ".join(f"column {n}" if names is None else repr(names[n]) for n in constant[:5])
            raise InputError(
                f"All but {off:,} of the {table.source.n_rows:,} rows ",
                f"have one value in {columns}" if constant else "lie on one plane",
                ", so they have no spread to judge those by. ",
                "Leave such columns out, mask fill values, or raise ",
                Parameter("support_fraction"),
                ".",
            )
