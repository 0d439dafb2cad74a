"""The max-min distance algorithm: each new centre is the row furthest from the centres so far."""

from typing import Any

import numpy as np

from gpuclust.backend.arrays import Array
from gpuclust.backend.portable import Backend
from gpuclust.cluster.by_distance import ExemplarClusterer
from gpuclust.data.checks import check_count, check_number
from gpuclust.measures.items import Items
from gpuclust.progress import showing, task


def max_min(items: Items, theta: float, first: int) -> tuple[np.ndarray, Array, float]:
    """The centres, the labels, and the threshold θ·‖Z1 − Z2‖."""
    xp, centers = items.backend.xp, [first]
    nearest = items.block(None, slice(first, first + 1))[:, 0]
    labels = items.backend.zeros(items.n, xp.int32)
    threshold = theta * float(xp.max(nearest))
    with task("Max-min centres") as advance:
        while True:
            furthest = int(xp.argmax(nearest))
            if float(nearest[furthest]) <= (threshold if len(centers) > 1 else 0):
                return np.array(centers), labels, threshold
            distances = items.block(None, slice(furthest, furthest + 1))[:, 0]
            labels, nearest = (
                xp.where(distances < nearest, len(centers), labels),
                xp.minimum(distances, nearest),
            )
            centers.append(furthest)
            advance()


class MaxMin(ExemplarClusterer):
    """Clustering by the max-min distance rule.

    Z1 is row `first`, and Z2 the row furthest from it. The row furthest from its nearest centre becomes
    the next centre while that distance exceeds θ·‖Z1 − Z2‖. Then every row joins its nearest centre. The
    first row, and the first centre, wins a tie.

    Parameters
    ----------
    theta : float from 0 to 1
        θ. The smaller, the more clusters.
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
        theta: float = 0.5,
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
        theta, first = check_number("theta", self.theta, 0, 1), check_count("first", self.first, 0)
        with showing(self.verbose):
            items = self._items(X)
            if items.source.kept is not None:
                first = int(items.source.kept[:first].sum())
            if first >= items.n:
                raise ValueError(f"first={self.first} is past the last row to cluster (n_samples={items.n}).")
            centers, labels, self.threshold_ = max_min(items, theta, first)
        self.center_indices_ = self._keep(X, items, centers, labels)
        return self
