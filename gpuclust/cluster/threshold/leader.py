"""The leader algorithm: one pass, and a new cluster wherever a row is far from every centre so far."""

import math
from typing import Any

import numpy as np
from scipy.spatial.distance import squareform

from gpuclust.backend.portable import Backend
from gpuclust.cluster.by_distance import ExemplarClusterer
from gpuclust.data.checks import check_number
from gpuclust.data.wild import wild_beyond
from gpuclust.measures.distances import condensed
from gpuclust.measures.effort import MANY_CENTERS, check_centers
from gpuclust.progress import showing, task
from gpuclust.space import Space
from gpuclust_cpu.sequential.leaders import elect, follow

#: The most rows of one window that may be far from all older centres; their distances form a square.
_CANDIDATES = 1024
#: The first window is just long enough to show that centres are many.
_FIRST_WINDOW = 2 * MANY_CENTERS
#: Where the typical row has at most so many rows within the threshold, itself included, most become centres.
#: One search for all near pairs then beats a new index for each window. On noise of 10 to 64 features it was
#: 1.4 to 3 times as fast with 1, about level with 3, and up to 2.4 times slower with 6.
_SPARSE_NEIGHBORS = 2
#: That search is given up at so many pairs a row, as memory has to stay linear.
_MOST_PAIRS = 64
#: The default threshold is a mean over so many rows, which puts it within about 2% of that over all.
_THRESHOLD_ROWS = 512


def lead(space: Space, threshold: float, default: bool) -> tuple[np.ndarray, np.ndarray]:
    """The centres and the labels that taking the rows one by one gives, found a window of rows at a time.

    A window's rows first meet the older centres. Those that are far from all are candidates, and elect
    the new centres among themselves. `default` says that the user did not choose the threshold.
    """
    backend = space.backend
    centers = np.zeros(1, np.int64)
    labels = np.zeros(space.n, np.int32)
    most = min(_CANDIDATES, math.isqrt(backend.block_elements))  # A crowded card has room for fewer.
    start = 1
    window = min(_FIRST_WINDOW, most)
    with task("Leader", space.n - 1) as advance:
        while start < space.n:
            nearest, distances = _nearest(space, slice(start, start + window), centers)
            candidates = start + np.flatnonzero(distances > threshold)
            stop = int(candidates[most]) if len(candidates) > most else start + len(nearest)
            candidates = candidates[:most]
            labels[start:stop] = nearest[: stop - start]
            if len(candidates):
                near = backend.to_host(space.block(candidates, candidates) <= threshold)
                new = candidates[elect(near)]
                if len(centers) <= MANY_CENTERS < len(centers) + len(new):
                    neighbors = check_centers(space, threshold, "threshold", default)
                    if _is_sparse(space, neighbors) and (result := _lead_by_pairs(space, threshold)):
                        return result
                nearest, to_new = _nearest_earlier(space, np.arange(start, stop), new)
                closer = np.flatnonzero(to_new < distances[: stop - start])
                labels[start + closer] = len(centers) + nearest[closer]
                centers = np.concatenate([centers, new])
            advance(stop - start)
            window = min(2 * (stop - start), backend.block_elements)
            start = stop
    return centers, labels


def _is_sparse(space: Space, neighbors: np.ndarray) -> bool:
    """Only a tree or a screen finds all pairs for less than the windows cost."""
    fast = space.metric.term == "square"
    return fast and np.median(neighbors) <= _SPARSE_NEIGHBORS and neighbors.mean() <= _MOST_PAIRS


def _lead_by_pairs(space: Space, threshold: float) -> tuple[np.ndarray, np.ndarray] | None:
    """As `lead`, from the list of all pairs within the threshold. None if those turn out to be too many."""
    batches, count = [], 0
    for batch in space.within(None, threshold):
        rows, others, distances = map(space.backend.to_host, batch)
        earlier = others < rows
        batches.append((rows[earlier], others[earlier], distances[earlier]))
        count += int(earlier.sum())
        if count > _MOST_PAIRS * space.n:
            return None
    rows, others, distances = map(np.concatenate, zip(*batches, strict=True))
    order = np.argsort(rows)
    leaders = np.arange(space.n)
    follow(rows[order], others[order], distances[order], leaders)
    is_center = leaders == np.arange(space.n)
    return np.flatnonzero(is_center), (np.cumsum(is_center, dtype=np.int32) - 1)[leaders]


def _nearest(space: Space, rows: slice | np.ndarray, centers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each row, on the host: the place of its nearest among the centres, and the distance."""
    indices, distances = map(space.backend.to_host, space.subset(centers).nearest(space.subset(rows)))
    return indices[:, 0].copy(), distances[:, 0].copy()


def _nearest_earlier(space: Space, rows: np.ndarray, centers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """As `_nearest`, among those centres that do not come after the row."""
    backend, xp = space.backend, space.backend.xp
    nearest, distances = _nearest(space, rows, centers)
    too_early = np.flatnonzero(centers[nearest] > rows)
    for piece in backend.pieces(len(too_early), len(centers)):
        some = too_early[piece]
        later = backend.asarray(centers) > backend.asarray(rows[some])[:, None]
        block = xp.where(later, math.inf, space.block(rows[some], centers))
        nearest[some] = backend.to_host(xp.argmin(block, axis=1))
        distances[some] = backend.to_host(xp.min(block, axis=1))
    return nearest, distances


def mean_distance(space: Space) -> float:
    """The mean distance between some evenly spaced items, less the wild ones."""
    chosen = np.unique(np.linspace(0, space.n - 1, _THRESHOLD_ROWS).astype(np.int64))
    matrix = squareform(condensed(space.subset(chosen)))
    from_middle = matrix[np.median(matrix, axis=1).argmin()]
    tame = from_middle <= wild_beyond(from_middle)
    distances = squareform(matrix[np.ix_(tame, tame)], checks=False)
    return math.fsum(distances) / max(len(distances), 1)


class Leader(ExemplarClusterer):
    """Clustering by the nearest-neighbour rule, in one pass over the rows.

    Row 0 is the first centre. In order, a row further than `threshold` from every centre so far becomes a
    centre; any other joins the nearest centre that exists at that moment. So the result depends on the
    order of the rows, and `predict`, which sees all centres, may differ from `labels_`.

    Parameters
    ----------
    threshold : float, optional
        T, in the units of the metric. By default, the mean distance between up to 512 evenly spaced rows,
        without the few that lie far beyond all others.
    metric : str
        A metric of `cdist`, or "precomputed".
    metric_params : dict, optional
    backend : {"auto", "cuda", "cpu", "portable"}
    verbose : bool

    Attributes
    ----------
    labels_, n_clusters_, backend_
    center_indices_ : array of shape (n_clusters_,)
        The rows that became centres.
    cluster_centers_ : array of shape (n_clusters_, d), list of series, or None under "precomputed"
    threshold_ : float

    References
    ----------
    J. A. Hartigan, Clustering Algorithms, Wiley, 1975.

    Examples
    --------
    >>> from gpuclust import Leader
    >>> Leader(threshold=3).fit_predict([[0], [3], [4], [9], [2.5]]).tolist()
    [0, 0, 1, 2, 1]
    """

    def __init__(
        self,
        threshold: float | None = None,
        *,
        metric: str = "euclidean",
        metric_params: dict[str, Any] | None = None,
        backend: str | Backend = "auto",
        verbose: bool = False,
    ) -> None:
        self.threshold = threshold
        self.metric = metric
        self.metric_params = metric_params
        self.backend = backend
        self.verbose = verbose

    def fit(self, X: Any, y: Any = None) -> "Leader":
        """Cluster the rows of X. `y` is ignored."""
        threshold = None if self.threshold is None else check_number("threshold", self.threshold)
        with showing(self.verbose):
            space = self._space(X)
            self.threshold_ = mean_distance(space) if threshold is None else threshold
            centers, labels = lead(space, self.threshold_, default=threshold is None)
        self.center_indices_ = self._keep(X, space, centers, labels)
        return self
