"""The self-organising map, by the batch rule (Kohonen, 2013)."""

import math
from typing import Any, Self

import numpy as np

from gpuclust.backend import jobs
from gpuclust.backend.arrays import free_host_memory, require_memory, to_numpy
from gpuclust.backend.portable import Backend
from gpuclust.cluster.base import Fencing
from gpuclust.cluster.centroids.passes import Assignment, costs_by_label, tally
from gpuclust.cluster.centroids.seeding import given_centers
from gpuclust.cluster.mixtures.starting import fence_of_few
from gpuclust.data.checks import check_count, check_number
from gpuclust.data.sampling import counting_rows, even_sample, total_weight
from gpuclust.data.source import Source
from gpuclust.errors import InputError, Parameter
from gpuclust.measures.effort import require_euclidean_time
from gpuclust.progress import showing, task
from gpuclust.stats.means import Labeller
from gpuclust.stats.whitening import one_blas_thread

#: The rows that the principal axes are taken from.
_SAMPLE_ROWS = 2000
#: The default map has at most so many nodes, and is at most so many times as long as it is wide.
_MOST_NODES = 4096
_LONGEST = 4


def organize(source: Source, nodes: np.ndarray, radii: np.ndarray) -> Assignment:
    """One epoch for each radius, from (height, width, d) nodes. Returns the rows' last assignment.

    An epoch is K-means' step, with each node's sums spread over its neighbours by a Gaussian of the radius.
    """
    backend = source.backend
    height, width, d = nodes.shape
    assignment = Assignment(backend.asarray(nodes.reshape(-1, d)))
    with task("Epochs", len(radii)) as advance:
        for radius in radii:
            sums = backend.to_host(tally(source, assignment).sums.values(backend))
            sums = sums.reshape(height, width, d + 1)
            with one_blas_thread():
                sums = np.tensordot(_neighborhoods(height, radius), sums, 1)
                sums = _neighborhoods(width, radius) @ sums
            weights = sums[..., d:]
            # A node that no row reaches stays where it is.
            nodes = np.divide(sums[..., :d], weights, out=nodes.copy(), where=weights > 1e-200)
            assignment = assignment.then(backend.asarray(nodes.reshape(-1, d)))
            advance()
    tally(source, assignment)
    return assignment


def _neighborhoods(length: int, radius: float) -> np.ndarray:
    if not radius:
        return np.eye(length)
    steps = np.arange(length) / radius
    weights = np.exp(-0.5 * (steps[:, None] - steps) ** 2)
    return np.where(weights > 1e-100, weights, 0)  # Products of less would be denormal, and slow.


def principal_plane(sample: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean, and the two principal axes at the length of a standard deviation."""
    mean = sample.mean(axis=0)
    axes = np.zeros((2, sample.shape[1]))
    with one_blas_thread():
        _, sizes, directions = np.linalg.svd(sample - mean, full_matrices=False)
    found = directions[:2] * sizes[:2, None] / math.sqrt(len(sample))
    axes[: len(found)] = found
    # An axis has either sign. Make its greatest entry positive.
    greatest = np.take_along_axis(axes, np.abs(axes).argmax(axis=1)[:, None], axis=1)
    return mean, axes * np.sign(greatest)


def default_shape(n_rows: float, axes: np.ndarray) -> tuple[int, int]:
    """About 5√n nodes, with sides in the ratio of the axes. Rows on a line get a chain."""
    nodes = max(min(5 * math.sqrt(n_rows), _MOST_NODES, n_rows), 1)
    long, short = np.linalg.norm(axes, axis=1)
    if short <= 1e-9 * long:
        return 1, round(nodes)
    height = max(round(math.sqrt(nodes / min(long / short, _LONGEST))), 1)
    return height, max(round(nodes / height), 1)


class SOM(Fencing):
    """A sheet of nodes laid through the rows, so that neighbours on the map are alike.

    Each epoch makes every node the mean of all rows, weighted by a Gaussian of the distance on the map from
    that node to the row's nearest. The nodes start on the two principal axes, so nothing is random.

    Parameters
    ----------
    shape : (int, int), optional
        The map's height and width. By default about 5√n nodes, up to 4,096, in the proportions of the data.
    radius : float or (float, float), optional
        The Gaussian's standard deviation in nodes, or its first and last. By default it falls from half the
        longer side to 1, or to an eighth of that side if that is less. At 0 an epoch is K-means' step.
    max_iter : int, default=20
        The epochs.
    init : array of shape (height × width, d), optional
        The nodes to start from, line by line.
    backend : {"auto", "cuda", "cpu", "portable"}, default="auto"
    verbose : bool, default=False
        Show progress on standard error.

    Attributes
    ----------
    cluster_centers_ : array of shape (height × width, d)
        The nodes, line by line.
    labels_ : array of shape (n,)
        The nearest node, which lies at `divmod(label, width)`; -1 for a masked row. A node may have no rows.
    shape_ : (int, int)
    u_matrix_ : array of shape `shape_`
        Each node's mean distance to those beside it. Ridges part clusters.
    inertia_ : float
        The sum of the squared distances to the nearest node.
    n_clusters_, n_iter_ : int
    fence_centers_, fence_radii_, fence_reach_
        As in `ISODATA`, if wild rows had no part in the fit.

    Examples
    --------
    >>> from gpuclust import SOM
    >>> SOM((1, 3)).fit_predict([[20], [0], [10], [21], [1], [11]]).tolist()
    [2, 0, 1, 2, 0, 1]
    """

    _streams = True

    def __init__(
        self,
        shape: Any = None,
        *,
        radius: Any = None,
        max_iter: int = 20,
        init: Any = None,
        backend: str | Backend = "auto",
        verbose: bool = False,
    ) -> None:
        self.shape = shape
        self.radius = radius
        self.max_iter = max_iter
        self.init = init
        self.backend = backend
        self.verbose = verbose

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Lay the map through the rows of X, each counted `sample_weight` times."""
        self.n_iter_ = check_count("max_iter", self.max_iter)
        with showing(self.verbose):
            whole = self._source(X, sample_weight, fitting=True)
            # Smoothing would spread a fill value over the whole map.
            fence = fence_of_few(counting_rows(whole), fills_count=False) if self.init is None else None
            source = fence.inside(whole) if fence else whole
            self._keep_fence(fence)
            start = self._start(counting_rows(source))
            self.shape_ = start.shape[:2]
            assignment = organize(source, start, self._radii())
            nodes = to_numpy(assignment.centers)
            self.cluster_centers_ = whole.export(nodes)
            self.u_matrix_ = _u_matrix(nodes.reshape(start.shape))
            self.inertia_ = float(costs_by_label(source, assignment.measure, len(nodes)).sum())
            self.labels_ = whole.map(assignment.labels)
            self.n_clusters_ = len(nodes)
        return self

    def _labeller(self) -> Labeller:
        return Assignment(self.cluster_centers_).labels

    def _job(self, rows: jobs.Rows, fitting: bool) -> jobs.Job:
        if not fitting:
            return jobs.nearest_centers(rows, self.n_clusters_)
        nodes = (
            min(round(5 * math.sqrt(rows.n)), _MOST_NODES) if self.shape is None else math.prod(self._shape())
        )
        return jobs.nearest_centers(rows, nodes, self._expected("max_iter", default=20))

    def _shape(self) -> tuple[int, int]:
        if np.shape(self.shape) != (2,):
            raise InputError(Parameter("shape"), f" must be a height and a width, not {self.shape!r}.")
        return check_count("shape", self.shape[0]), check_count("shape", self.shape[1])

    def _start(self, source: Source) -> np.ndarray:
        mean, axes = principal_plane(even_sample(source, _SAMPLE_ROWS))
        height, width = default_shape(total_weight(source)[0], axes) if self.shape is None else self._shape()
        count = height * width
        d = source.n_features
        what = f"A map of {count:,} nodes on {source.n_rows:,} rows"
        advice = "Fit a sample, or use a smaller map."
        require_euclidean_time(source.backend, self.max_iter * count * source.n_rows / 24, d, what, advice)
        require_memory(256 * count * d + 24 * max(height, width) ** 2, free_host_memory(), what, advice)
        if self.init is not None:
            given = given_centers(to_numpy(self.init), source, None)
            if given is None or len(given) != count:
                raise ValueError(f"init must have a row for each of the map's {count:,} nodes.")
            return given.reshape(height, width, d)
        down, across = (np.linspace(-2, 2, length) * (length > 1) for length in (height, width))
        first, second = axes if height > width else axes[::-1]
        return mean + down[:, None, None] * first + across[:, None] * second

    def _radii(self) -> np.ndarray:
        side = max(self.shape_)
        ends = (side / 2, min(side / 8, 1)) if self.radius is None else np.ravel(self.radius).tolist()
        if len(ends) not in (1, 2):
            raise InputError(Parameter("radius"), f" must be one number or two, not {self.radius!r}.")
        first, last = (check_number("radius", ends[end], 0, 1e6) for end in (0, -1))
        spaced = np.geomspace if first and last else np.linspace
        return spaced(last, first, self.max_iter)[::-1]  # A single epoch has the last radius.


def _u_matrix(nodes: np.ndarray) -> np.ndarray:
    sums, counts = np.zeros((2, *nodes.shape[:2]))
    for before, after in (np.s_[:-1], np.s_[1:]), (np.s_[:, :-1], np.s_[:, 1:]):
        distances = np.linalg.norm(nodes[after] - nodes[before], axis=2)
        for side in before, after:
            sums[side] += distances
            counts[side] += 1
    return sums / np.maximum(counts, 1)
