"""The max-min distance algorithm: each new centre is the row furthest from the centres so far."""

import math
from typing import Any

import numpy as np

from gpuclust.backend.arrays import Array
from gpuclust.backend.portable import Backend
from gpuclust.cluster.by_distance import ExemplarClusterer
from gpuclust.data.checks import check_count, check_number
from gpuclust.errors import InputError, Parameter, RowCount
from gpuclust.measures.effort import MANY_CENTERS, check_centers
from gpuclust.progress import showing, task
from gpuclust.space import Space

#: The most rows that contend to be centres between two passes over all rows.
_CONTENDERS = 512
#: The θ of the textbook's example.
_USUAL_THETA = 0.5


def max_min(space: Space, theta: float | None, first: int) -> tuple[np.ndarray, Array, float]:
    """The centres, the labels, and the threshold θ·‖Z1 − Z2‖. One pass over the rows serves many centres."""
    backend, xp = space.backend, space.backend.xp
    centers = [first]
    labels = backend.zeros(space.n, xp.int32)
    nearest = space.block(None, slice(first, first + 1))[:, 0]  # Each row's distance to its centre.
    widest = float(xp.max(nearest))
    threshold = (_USUAL_THETA if theta is None else theta) * widest
    new = [int(xp.argmax(nearest))] if widest else []
    with task("Max-min centres") as advance:
        while new:
            found = space.subset(np.array(new)).nearest(space)
            closer = found.distances[:, 0] < nearest
            labels = xp.where(closer, xp.astype(found.indices[:, 0], xp.int32) + len(centers), labels)
            nearest = xp.where(closer, found.distances[:, 0], nearest)
            if len(centers) <= MANY_CENTERS < len(centers) + len(new):
                check_centers(space, threshold, "theta", default=theta is None)
            centers += new
            advance(len(new))
            # The contenders' own distances must cost no more than the pass that follows.
            count = min(math.isqrt(len(new) * space.n // 4), 16 * len(new), _CONTENDERS) + 1
            new = _next_centers(space, nearest, threshold, count)
    return np.array(centers), labels, threshold


def _next_centers(space: Space, nearest: Array, threshold: float, count: int) -> list[int]:
    """The next centres in their order, as far as the `count` furthest rows decide them.

    Distances to the nearest centre only fall, so a row that ranks no lower than the last of those rows did
    at the start is ahead of all the others.
    """
    rows, gaps = map(space.backend.to_host, space.backend.largest(nearest, count))
    last = gaps[-1], -rows[-1]  # Rows rank by their gap to the centres, and then by the lower number.
    order = np.argsort(rows)
    rows, gaps = rows[order], gaps[order]
    among = space.backend.to_host(space.block(rows, rows))
    chosen: list[int] = []
    while True:
        furthest = gaps.argmax()
        if gaps[furthest] <= threshold or (gaps[furthest], -rows[furthest]) < last:
            break
        chosen.append(int(rows[furthest]))
        np.minimum(gaps, among[furthest], out=gaps)
    return chosen


class MaxMin(ExemplarClusterer):
    """Clustering by the max-min distance rule.

    Z1 is row `first`, and Z2 the row furthest from it. The row furthest from its nearest centre becomes
    the next centre while that distance exceeds θ·‖Z1 − Z2‖. Then every row joins its nearest centre. The
    first row, and the first centre, wins a tie.

    Parameters
    ----------
    theta : float from 0 to 1, optional
        θ. The smaller, the more clusters. By default 0.5, which is refused if it would make centres of over
        a quarter of the rows, and of over 100.
    first : int
        The row that is the first centre. If it is masked, the next one that is not.
    metric : str
        A metric of `cdist`, or "precomputed".
    metric_params : dict, optional
    backend : {"auto", "cuda", "cpu", "portable"}
    verbose : bool

    Attributes
    ----------
    labels_, n_clusters_, backend_
    center_indices_ : array of shape (n_clusters_,)
        The rows that became centres, in that order.
    cluster_centers_ : array of shape (n_clusters_, d), list of series, or None under "precomputed"
    threshold_ : float
        θ·‖Z1 − Z2‖. No row is further than that from its centre.

    References
    ----------
    J. T. Tou and R. C. Gonzalez, Pattern Recognition Principles, Addison-Wesley, 1974.

    Examples
    --------
    >>> from gpuclust import MaxMin
    >>> MaxMin(theta=0.3).fit([[0], [1], [5], [9], [10]]).center_indices_.tolist()
    [0, 4, 2]
    """

    def __init__(
        self,
        theta: float | None = None,
        *,
        first: int = 0,
        metric: str = "euclidean",
        metric_params: dict[str, Any] | None = None,
        backend: str | Backend = "auto",
        verbose: bool = False,
    ) -> None:
        self.theta = theta
        self.first = first
        self.metric = metric
        self.metric_params = metric_params
        self.backend = backend
        self.verbose = verbose

    def fit(self, X: Any, y: Any = None) -> "MaxMin":
        """Cluster the rows of X. `y` is ignored."""
        theta = None if self.theta is None else check_number("theta", self.theta, 0, 1)
        first = check_count("first", self.first, 0)
        with showing(self.verbose):
            space = self._space(X)
            if space.source.kept is not None:
                first = int(space.source.kept[:first].sum())
            if first >= space.n:
                raise InputError(
                    Parameter("first", self.first),
                    " is past the last row to cluster (",
                    RowCount(space.n),
                    ").",
                )
            centers, labels, self.threshold_ = max_min(space, theta, first)
        self.center_indices_ = self._keep(X, space, centers, labels)
        return self
