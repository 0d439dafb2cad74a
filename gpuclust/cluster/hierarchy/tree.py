"""Trees in SciPy's format: how they are put together, cut and scored."""

import warnings
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from sklearn.exceptions import ConvergenceWarning

from gpuclust.backend.arrays import to_numpy
from gpuclust.backend.dispatch import get_backend
from gpuclust.cluster.by_distance import MetricClusterer
from gpuclust.data.checks import check_count, check_enough_rows, check_number
from gpuclust.progress import showing
from gpuclust.space import Space
from gpuclust_cpu.sequential import trees


class Merges(NamedTuple):
    """Merges on the host, each after those under it."""

    #: (merges, 2) int64: the first rows of the two clusters, the lower first.
    pairs: np.ndarray
    heights: np.ndarray

    @classmethod
    def chained(cls, *parts: "Merges") -> "Merges":
        pairs = np.concatenate([np.empty((0, 2), np.int64), *(part.pairs for part in parts)])
        return cls(pairs, np.concatenate([np.empty(0), *(part.heights for part in parts)]))

    def renamed(self, rows: np.ndarray) -> "Merges":
        """The merges of some rows, numbered as all rows are. `rows` is ascending."""
        return Merges(rows[self.pairs], self.heights)

    def order(self) -> np.ndarray:
        """The tie rule: by height, then by the lower row, then by the higher."""
        return np.lexsort((self.pairs[:, 1], self.pairs[:, 0], self.heights))

    def sorted(self) -> "Merges":
        """In `order`, except that a merge waits for those under it, which may tie or be a rounding higher."""
        order, ranks = self.order(), np.empty(len(self.heights))
        ranks[order] = np.arange(len(order))
        trees.lift(self.pairs, ranks)
        steps = np.argsort(ranks, kind="stable")
        return Merges(self.pairs[steps], self.heights[order[ranks[steps].astype(np.int64)]])

    def matrix(self) -> np.ndarray:
        """SciPy's linkage matrix. Here a pair may name any row of each cluster."""
        Z = np.empty((len(self.heights), 4))
        trees.number(self.pairs, Z)
        Z[:, 2] = self.heights
        return Z


def components(pairs: np.ndarray, n: int) -> tuple[int, np.ndarray]:
    """How many groups these links make of n nodes, and the group of each."""
    return connected_components(coo_array((np.ones(len(pairs), bool), pairs.T), (n, n)), directed=False)


def cut(Z: Any, *, n_clusters: int | None = None, threshold: float | None = None) -> Any:
    """Cut a tree into flat clusters.

    Parameters
    ----------
    Z : array of shape (n − 1, 4)
        A linkage matrix, of this library or of SciPy.
    n_clusters : int, optional
        Undo the last `n_clusters` − 1 merges. That gives so many clusters even where heights fall or tie.
    threshold : float, optional
        Keep the merges before the first that is higher than this. Give either this or `n_clusters`.

    Returns
    -------
    labels : int32 array of shape (n,)
        From 0, in the order of the clusters' first rows. They are on the card if Z is.

    Examples
    --------
    >>> from gpuclust import cut, linkage
    >>> Z = linkage([[0], [1], [5], [7]], "single")
    >>> cut(Z, n_clusters=2).tolist(), cut(Z, threshold=1).tolist()
    ([0, 0, 1, 1], [0, 0, 1, 2])
    """
    if (n_clusters is None) == (threshold is None):
        raise ValueError("Give either n_clusters or threshold.")
    children, heights = _read(Z)
    n = len(heights) + 1
    if n_clusters is None:
        kept = int(np.argmax(np.append(heights > check_number("threshold", threshold), True)))
    else:
        check_enough_rows(n, check_count("n_clusters", n_clusters))
        kept = n - int(n_clusters)
    links = np.column_stack([children[:kept].ravel(), np.repeat(np.arange(n, n + kept), 2)])
    _, firsts, groups = np.unique(components(links, n + kept)[1][:n], return_index=True, return_inverse=True)
    labels = np.argsort(np.argsort(firsts)).astype(np.int32)[groups]
    return get_backend("portable", Z).asarray(labels)


def _read(Z: Any) -> tuple[np.ndarray, np.ndarray]:
    """The children and the heights of a linkage matrix, checked."""
    Z = to_numpy(Z)
    if Z.ndim != 2 or Z.shape[1] != 4 or Z.dtype.kind not in "iuf":
        raise ValueError(
            f"Z must be a linkage matrix: numbers of shape (n - 1, 4), not {Z.dtype} of {Z.shape}."
        )
    children, made = Z[:, :2], len(Z) + 1 + np.arange(len(Z))[:, None]
    bad = ~((children >= 0) & (children < made) & (children == np.trunc(children)))
    if not bad.any():
        children = children.astype(np.int64)
        bad = np.bincount(children.ravel())[children] > 1
    if bad.any():
        row = np.flatnonzero(bad.any(axis=1))[-1]
        raise ValueError(f"Row {row} of Z merges a cluster that does not exist at that step.")
    if np.isnan(Z[:, 2]).any():
        raise ValueError(f"Row {np.isnan(Z[:, 2]).argmax()} of Z has a height of NaN.")
    return children, Z[:, 2].astype(np.float64)


def coefficient(Z: np.ndarray) -> float:
    """The mean over the rows of 1 − (height at which a row joins) / (greatest height); 0 for a flat tree."""
    top = Z[:, 2].max(initial=0.0)
    leaves = np.count_nonzero(Z[:, :2] <= len(Z), axis=1)
    return float(np.average(1 - Z[:, 2] / top, weights=leaves)) if top else 0.0


class TreeClusterer(MetricClusterer):
    """An estimator that grows a whole tree and cuts it."""

    n_clusters: int | None
    threshold: float | None
    verbose: bool

    def _grow(self, items: Space) -> np.ndarray:
        raise NotImplementedError

    def fit(self, X: Any, y: Any = None) -> Self:
        """Grow the tree of X and cut it. `y` is ignored."""
        k = 1 if self.n_clusters is None else check_count("n_clusters", self.n_clusters)
        if self.threshold is not None:
            check_number("threshold", self.threshold)
            if self.n_clusters not in (None, 2):  # The default gives way to a threshold.
                raise ValueError("Give either n_clusters or threshold, not both.")
        items = self._items(X)
        if self.threshold is None:
            check_enough_rows(items.n, k)
        with showing(self.verbose):
            Z = self._grow(items)
        labels = cut(Z, n_clusters=k) if self.threshold is None else cut(Z, threshold=self.threshold)
        k = int(labels.max()) + 1
        if k > 1 and Z[items.n - k, 2] == 0:
            distinct = np.count_nonzero(Z[:, 2]) + 1
            message = f"n_clusters={k} parts equal rows: the number of distinct rows is {distinct}."
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        self.linkage_matrix_, self.coefficient_ = items.source.export(Z), coefficient(Z)
        self.labels_, self.n_clusters_ = items.source.per_row(labels), k
        return self
