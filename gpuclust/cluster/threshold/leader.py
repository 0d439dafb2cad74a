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
from gpuclust.space import Neighbors, Space
from gpuclust_cpu.sequential.leaders import elect

#: The most rows of one window that may be far from all older centres; their distances form a square.
_CANDIDATES = 1024
#: The default threshold is a mean over so many rows, which puts it within about 2% of that over all.
_THRESHOLD_ROWS = 512


def lead(items: Space, threshold: float, default: bool) -> tuple[np.ndarray, np.ndarray]:
    """The centres and the labels that taking the rows one by one gives, found a window of rows at a time.

    `default` says that the user did not choose the threshold.
    """
    backend, n = items.backend, items.n
    centers, labels = np.zeros(1, np.int64), np.zeros(n, np.int32)
    most = min(_CANDIDATES, math.isqrt(backend.block_elements))  # A crowded card has room for fewer.
    start, window = 1, most
    with task("Leader", n - 1) as advance:
        while start < n:
            nearest, distances = _on_host(
                items, items.subset(centers).nearest(items.subset(slice(start, start + window)))
            )
            candidates = start + np.flatnonzero(distances > threshold)
            stop = int(candidates[most]) if len(candidates) > most else start + len(nearest)
            labels[start:stop] = nearest[: stop - start]
            if len(candidates := candidates[:most]):
                new = candidates[elect(backend.to_host(items.block(candidates, candidates) <= threshold))]
                nearest, to_new = _nearest_earlier(items, np.arange(start, stop), new)
                closer = np.flatnonzero(to_new < distances[: stop - start])
                labels[start + closer] = len(centers) + nearest[closer]
                if len(centers) <= MANY_CENTERS < len(centers) + len(new):
                    check_centers(items, threshold, "threshold", default)
                centers = np.concatenate([centers, new])
            advance(stop - start)
            start, window = stop, min(2 * (stop - start), backend.block_elements)
    return centers, labels


def _nearest_earlier(items: Space, rows: np.ndarray, centers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each row, the nearest of those centres that do not come after it."""
    backend = items.backend
    nearest, distances = _on_host(items, items.subset(centers).nearest(items.subset(rows)))
    early = np.flatnonzero(centers[nearest] > rows)
    for piece in backend.pieces(len(early), len(centers)):
        some = early[piece]
        block = np.where(
            centers > rows[some, None], np.inf, backend.to_host(items.block(rows[some], centers))
        )
        nearest[some], distances[some] = block.argmin(axis=1), block.min(axis=1)
    return nearest, distances


def _on_host(items: Space, found: Neighbors) -> tuple[np.ndarray, np.ndarray]:
    indices, distances = map(items.backend.to_host, found)
    return indices[:, 0].copy(), distances[:, 0].copy()


def mean_distance(items: Space) -> float:
    """The mean distance between some evenly spaced items, less the wild ones."""
    chosen = np.unique(np.linspace(0, items.n - 1, _THRESHOLD_ROWS).astype(np.int64))
    matrix = squareform(condensed(items.subset(chosen)))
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
            items = self._items(X)
            self.threshold_ = mean_distance(items) if threshold is None else threshold
            centers, labels = lead(items, self.threshold_, default=threshold is None)
        self.center_indices_ = self._keep(X, items, centers, labels)
        return self
