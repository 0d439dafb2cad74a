"""DIANA: divisive analysis."""

from typing import Any

import numpy as np

from gpuclust.backend.portable import Backend
from gpuclust.cluster.hierarchy.base import TreeClusterer
from gpuclust.graph.merges import Merges
from gpuclust.measures.distances import condensed
from gpuclust.progress import task
from gpuclust.space import Space
from gpuclust_cpu.sequential import splitting, trees


def divide(space: Space) -> np.ndarray:
    """The linkage matrix of DIANA's splits, the last split first."""
    n = space.n
    triangle = condensed(space, "Run DIANA on a sample, or use ward or single linkage, which need no matrix.")
    parts = splitting.Parts.of(n)
    for rows in space.backend.pieces(n, n):
        splitting.add_rows(triangle, parts, rows.start, rows.stop)
    splits = Merges.empty(n - 1)
    done = 0
    with task("Splits", n - 1) as advance:
        while done < n - 1:
            reached = splitting.split_runs(triangle, parts, done, *splits)
            advance(reached - done)
            done = reached
    merges = Merges(splits.pairs[::-1].copy(), splits.heights[::-1].copy())
    trees.lift(*merges)  # A diameter is the greatest distance between the parts, or within one of them.
    return merges.sorted().matrix()


class DIANA(TreeClusterer):
    """Split the widest cluster, again and again, and cut the tree.

    The row with the greatest mean distance to the rest starts a splinter group. While any row is on average
    nearer to the splinter than to the rest, the one that gains most moves over. The lowest row wins a tie.
    A split's height is the cluster's diameter. DIANA holds the distance matrix: 4n² bytes on the host.

    Parameters
    ----------
    n_clusters : int or None, default=2
        The clusters to make. None, with no threshold, leaves one.
    threshold : float, optional
        In place of `n_clusters`: split every cluster whose diameter is greater than this.
    metric : str, default="euclidean"
        Any metric of `cdist`, or "precomputed" for a square or condensed matrix.
    metric_params : dict, optional
        The metric's parameters, such as `{"p": 3}`.
    backend : {"auto", "cuda", "cpu", "portable"}, default="auto"
        Where the distances are computed. The tree is the same on each.
    verbose : bool, default=False
        Show progress on standard error.

    Attributes
    ----------
    labels_ : array of shape (n,)
        From 0, in the order of the clusters' first rows; -1 for a masked row.
    n_clusters_ : int
    linkage_matrix_ : array of shape (n − 1, 4)
        The whole tree of the rows that are not masked, in SciPy's format: the splits as merges, last first.
    coefficient_ : float
        The divisive coefficient, from 0 (no structure) to 1.

    References
    ----------
    Kaufman and Rousseeuw, "Finding Groups in Data", 1990, chapter 6.

    Examples
    --------
    >>> from gpuclust import DIANA
    >>> model = DIANA(2).fit([[0], [1], [5], [7]])
    >>> model.labels_.tolist(), model.linkage_matrix_[:, 2].tolist()
    ([0, 0, 1, 1], [1.0, 2.0, 7.0])
    """

    def __init__(
        self,
        n_clusters: int | None = 2,
        *,
        threshold: float | None = None,
        metric: str = "euclidean",
        metric_params: dict[str, Any] | None = None,
        backend: str | Backend = "auto",
        verbose: bool = False,
    ) -> None:
        self.n_clusters = n_clusters
        self.threshold = threshold
        self.metric = metric
        self.metric_params = metric_params
        self.backend = backend
        self.verbose = verbose

    def _grow(self, space: Space) -> np.ndarray:
        return divide(space)
