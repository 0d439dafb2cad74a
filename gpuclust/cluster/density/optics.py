"""OPTICS (Ankerst, Breunig, Kriegel and Sander, 1999): an order that shows clusters as valleys."""

import math
import sys
from typing import Any, Self

import numpy as np
from sklearn.cluster import cluster_optics_dbscan, cluster_optics_xi

from gpuclust.backend.portable import Backend
from gpuclust.cluster.density.minkowski import WithPower
from gpuclust.cluster.density.stable import AttachingClusterer, Selection, by_default, default_size
from gpuclust.data.checks import check_choice, check_count, check_enough_rows, check_flag, check_number
from gpuclust.errors import InputError, Parameter
from gpuclust.graph.components import numbered
from gpuclust.graph.condensed import CondensedTree
from gpuclust.graph.merges import Merges
from gpuclust.progress import showing, task
from gpuclust.space import Space
from gpuclust.space.density import Cores, find_cores, grid_step, most_reachable
from gpuclust.space.ranks import Collapsed
from gpuclust_cpu.sequential.reaching import Lists, Walk, advance

#: A row's list has so many neighbours beyond its core. Longer lists let the walk go on for longer.
_SPARE = 24
#: The most steps between two chances for Ctrl-C.
_STEPS = 1 << 20
#: scikit-learn's default.
_USUAL_XI = 0.05


def walk_rows(space: Space, counts: np.ndarray, cores: Cores, longest: float) -> Walk:
    """Put out the waiting row of least reachability, the first in a tie, until none is left.

    A row that is put out reaches only its listed neighbours at first. That is exact while the next row is
    nearer than the end of every such list. Once it is not, the rows since the last pause reach all others in
    one search, so no pair is measured twice and the work comes in batches.
    """
    walk, lists = Walk.of(counts), Lists(*cores.lists, cores.distances)
    start, n = 0, len(walk.out_rows)
    with task("OPTICS", n) as progress:
        while (stop := advance(walk, lists, longest, start, min(start + _STEPS, n))) < n:
            _, firsts = np.unique(walk.out_rows[start:stop], return_index=True)
            steps = start + np.sort(firsts)
            _reach_all(walk, space, lists.cores, steps[lists.cores[walk.out_rows[steps]] <= longest], longest)
            progress(stop - start)
            start = stop
    return walk


def _reach_all(walk: Walk, space: Space, cores: np.ndarray, steps: np.ndarray, longest: float) -> None:
    """Let the rows of these steps reach every waiting row. In a tie, the earliest step is its source."""
    if not len(steps):
        return
    rows, waiting = walk.out_rows[steps], np.flatnonzero(walk.waiting)
    known = walk.reachabilities[waiting]
    limits = np.minimum(known, longest)
    sources, offered = most_reachable(space.subset(rows), cores[rows], space.subset(waiting), limits=limits)
    sources = steps[sources]
    better = (offered <= limits) & ((offered < known) | (sources < walk.sources[waiting]))
    walk.reachabilities[waiting[better]] = offered[better]
    walk.sources[waiting[better]] = sources[better]


def tree_of_plot(walk: Walk, floor: float) -> np.ndarray:
    """The linkage matrix, of all rows by rank, in which each joins the one before it at its reachability."""
    ranks = np.empty(len(walk.out_rows), np.int64)
    ranks[np.argsort(walk.out_rows, kind="stable")] = np.arange(len(ranks))
    heights = np.maximum(walk.out_reachabilities[1:], floor)
    order = np.argsort(heights, kind="stable")
    return Merges(np.column_stack([ranks[order], ranks[order + 1]]), heights[order]).matrix()


class OPTICS(WithPower, AttachingClusterer):
    """Order the rows so that clusters of every density show as valleys in a plot of their reachability.

    A row's reachability is the least, over the rows before it, of max(their core distance, the distance).
    The walk starts at the least row, and a tie goes to the lesser row, by values from the first column on.

    Parameters
    ----------
    min_samples : int or float, default=5
        A row's core distance reaches so many rows, itself included. A float is a share of the rows.
    max_eps : float, default=inf
        Nothing is reached from further away.
    xi : float, optional
        Clusters are the finest valleys whose sides are this steep, from 0 to 1, as in scikit-learn.
    eps : float, optional
        Or they are the valleys under this level, as DBSCAN's are. With neither, they are the most stable
        valleys, chosen as HDBSCAN chooses.
    cluster_method : {"xi", "dbscan"}, optional
        Go by `xi` alone, 0.05 by default; or by `eps` alone, `max_eps` by default.
    predecessor_correction : bool, default=True
        Trim from a steep valley's end the rows that were reached from outside it. False implies "xi".
    min_cluster_size : int or float, optional
        By default `min_samples` with `xi`, and otherwise as for `HDBSCAN`. It does not apply with `eps`.
    metric : str, default="euclidean"
        Any metric of `cdist`, or "precomputed" for a square or condensed matrix.
    metric_params : dict, optional
    p : float, optional
        The power of the Minkowski metric, which then replaces "euclidean".
    algorithm, leaf_size, memory, n_jobs
        Ignored, as the search and its threads are automatic. Code for scikit-learn may pass them.
    backend : {"auto", "cuda", "cpu", "portable"}, default="auto"
    verbose : bool, default=False
        Show progress on standard error.

    Attributes
    ----------
    labels_ : array of shape (n,)
        From 0, in the order of the clusters' least rows; -1 for noise and for a masked row.
    n_clusters_ : int
    ordering_ : array
        The rows that are not masked, in the order of the walk.
    reachability_, core_distances_ : arrays of shape (n,)
        By row: inf beyond `max_eps`, and NaN for a masked row. The plot is `reachability_[ordering_]`.
    predecessor_ : array of shape (n,)
        The row from which each was reached, or -1.
    cluster_hierarchy_ : array of shape (valleys, 2)
        The first and the last place in `ordering_` of every valley, each after those within it. `eps` gives
        none.

    Examples
    --------
    >>> from gpuclust import OPTICS
    >>> model = OPTICS(min_samples=2).fit([[21], [0], [1], [2], [20], [23]])
    >>> model.reachability_[model.ordering_].tolist(), model.labels_.tolist()
    ([inf, 1.0, 1.0, 18.0, 1.0, 2.0], [1, 0, 0, 0, 1, 1])
    """

    _mutual = False

    def __init__(
        self,
        *,
        min_samples: float = 5,
        max_eps: float = math.inf,
        xi: float | None = None,
        eps: float | None = None,
        cluster_method: str | None = None,
        predecessor_correction: bool = True,
        min_cluster_size: float | None = None,
        metric: str = "euclidean",
        metric_params: dict[str, Any] | None = None,
        p: float | None = None,
        algorithm: str = "auto",
        leaf_size: int = 30,
        memory: Any = None,
        n_jobs: int | None = None,
        backend: str | Backend = "auto",
        verbose: bool = False,
    ) -> None:
        self.min_samples = min_samples
        self.max_eps = max_eps
        self.xi = xi
        self.eps = eps
        self.cluster_method = cluster_method
        self.predecessor_correction = predecessor_correction
        self.min_cluster_size = min_cluster_size
        self.metric = metric
        self.metric_params = metric_params
        self.p = p
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.memory = memory
        self.n_jobs = n_jobs
        self.backend = backend
        self.verbose = verbose

    def fit(self, X: Any, y: Any = None) -> Self:
        """Order and cluster X. `y` is ignored."""
        longest = self._check_levels()
        space = self._space(X)
        self._set_sizes(space.n)
        rows = self._collapse(space)
        with showing(self.verbose):
            with task("Core distances"):
                listed = min(self.min_samples_, 4 * _SPARE) + _SPARE
                cores = find_cores(rows.space, rows.counts, rows.space, self.min_samples_, listed)
            walk = walk_rows(rows.space, rows.counts, cores, longest)
        self.row_cores_ = np.where(cores.distances <= longest, cores.distances, np.inf)
        self.row_counts_ = rows.counts
        self._keep_plot(rows, walk)
        if self._method == "stable":
            by_step, levels, hierarchy = self._stable_valleys(rows.space, walk, cores)
            self.cluster_hierarchy_ = space.source.export(hierarchy)
        elif self._method == "xi":
            by_step, levels, hierarchy = self._steep_valleys(walk)
            self.cluster_hierarchy_ = space.source.export(hierarchy)
        else:
            by_step, levels = self._valleys_under(walk, longest if self.eps is None else float(self.eps))
            self.__dict__.pop("cluster_hierarchy_", None)  # It may be an earlier fit's.
        clusters = np.full(rows.space.n, -1)
        np.maximum.at(clusters, walk.out_rows, by_step)  # Equal rows share a label.
        labels = numbered(clusters)
        self._keep_levels(labels, clusters, np.minimum(levels, longest))
        self._keep_labels(rows, labels, "The reachability plot shows no valleys under these parameters.")
        return self

    @property
    def _method(self) -> str:
        """`cluster_method`, or else what the other parameters imply."""
        if self.cluster_method is not None:
            return self.cluster_method
        if self.eps is not None:
            return "dbscan"
        return "stable" if self.xi is None and self.predecessor_correction else "xi"

    def _check_levels(self) -> float:
        """Returns `max_eps`."""
        if self.cluster_method is not None:
            check_choice("cluster_method", self.cluster_method, ("xi", "dbscan"))
        check_flag("predecessor_correction", self.predecessor_correction)
        longest = check_number("max_eps", self.max_eps)
        if self.xi is not None:
            check_number("xi", self.xi, 0, 1 - 1e-9)
        if self.eps is not None and self._method == "dbscan":
            check_number("eps", self.eps, 0, longest)
            if self.xi is not None and self.cluster_method is None:
                raise InputError("Give either ", Parameter("xi"), " or ", Parameter("eps"), ", not both.")
        return longest

    def _set_sizes(self, n: int) -> None:
        def count(name: str, value: Any) -> int:
            is_share = isinstance(value, float) and 0 < value <= 1
            rows = max(int(value * n), 2) if is_share else check_count(name, value, 2)
            check_enough_rows(n, rows, name)
            return rows

        self.min_samples_ = count("min_samples", self.min_samples)
        size = self.min_samples_ if self._method == "xi" else default_size(n, self.min_samples_)
        if self.min_cluster_size is not None:
            size = count("min_cluster_size", self.min_cluster_size)
        self.min_cluster_size_ = 1 if self._method == "dbscan" else size

    def _stable_valleys(self, space: Space, walk: Walk, cores: Cores) -> tuple[np.ndarray, ...]:
        """The cluster of each step, the greatest reachability at which a row joins each, and all valleys."""
        if self.min_cluster_size is None:
            Z = tree_of_plot(walk, grid_step(space, cores.lists))
            selection = by_default(Z, self.min_cluster_size_, "eom", cores, self.row_counts_)
        else:
            tree = CondensedTree.of(tree_of_plot(walk, 0.0), self.min_cluster_size_)
            selection = Selection(tree, tree.holders(tree.most_stable()))
        steps = np.argsort(walk.out_rows, kind="stable")  # Of the rows by rank.
        clusters = np.empty(len(steps), np.int64)
        clusters[steps] = selection.clusters
        spans = selection.tree.spans(steps)
        return clusters, selection.levels, spans[np.lexsort((-spans[:, 0], spans[:, 1]))]

    def _steep_valleys(self, walk: Walk) -> tuple[np.ndarray, ...]:
        """The same by `xi`. A valley takes a new row that is as reachable as any but its first."""
        heights = walk.out_reachabilities
        with np.errstate(divide="ignore"):
            clusters, spans = cluster_optics_xi(
                reachability=heights,
                predecessor=walk.out_sources,
                ordering=np.arange(len(heights)),
                min_samples=self.min_samples_,
                min_cluster_size=self.min_cluster_size_,
                xi=_USUAL_XI if self.xi is None else self.xi,
                predecessor_correction=self.predecessor_correction,
            )
        inside = np.append(False, clusters[1:] == clusters[:-1]) & (clusters >= 0) & (heights < np.inf)
        levels = np.zeros(clusters.max() + 1)
        np.maximum.at(levels, clusters[inside], heights[inside])
        return clusters, levels, spans.astype(np.int64).reshape(-1, 2)

    def _valleys_under(self, walk: Walk, eps: float) -> tuple[np.ndarray, np.ndarray]:
        """The cluster of each step, and the level of each cluster."""
        eps = min(eps, sys.float_info.max)  # The first row, at inf, must lie above it.
        clusters = cluster_optics_dbscan(
            reachability=walk.out_reachabilities,
            core_distances=self.row_cores_[walk.out_rows],
            ordering=np.arange(len(walk.out_rows)),
            eps=eps,
        )
        return clusters, np.full(clusters.max() + 1, eps)

    def _keep_plot(self, rows: Collapsed, walk: Walk) -> None:
        source, n = rows.space.source, len(walk.out_rows)
        ordering, steps = np.empty(n, np.int64), np.empty(n, np.int64)
        ordering[np.argsort(walk.out_rows, kind="stable")] = rows.rows_by_rank()
        steps[ordering] = np.arange(n)
        ordering = source.user_rows(ordering)
        self.ordering_ = source.export(ordering)
        self.reachability_ = source.per_row(walk.out_reachabilities[steps], np.nan)
        self.predecessor_ = source.per_row(np.append(ordering, -1)[walk.out_sources[steps]])
        self.core_distances_ = source.per_row(self.row_cores_[rows.inverse], np.nan)
