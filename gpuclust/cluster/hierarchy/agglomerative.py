"""Agglomerative clustering under eight linkages."""

from typing import Any, cast

import numpy as np

from gpuclust.backend import jobs
from gpuclust.backend.arrays import Array, free_host_memory, require_memory
from gpuclust.backend.dispatch import for_job
from gpuclust.backend.metrics import SQEUCLIDEAN, finish
from gpuclust.backend.portable import Backend
from gpuclust.cluster.hierarchy.base import TreeClusterer
from gpuclust.data.checks import check_choice
from gpuclust.data.vectors import is_flat
from gpuclust.graph.merges import Merges
from gpuclust.graph.of_means import WARD, merges_of_means, rescaled, scale_exponent
from gpuclust.graph.ordering import optimally_ordered
from gpuclust.graph.rounds import ByTriangle, agglomerate, reducible
from gpuclust.graph.spanning import spanning_tree
from gpuclust.measures.distances import condensed
from gpuclust.measures.effort import require_search_time
from gpuclust.progress import showing
from gpuclust.space import Distinct, MatrixSpace, Space, as_space
from gpuclust_cpu.sequential.triangle import Rule

RULES = {
    "complete": Rule(greatest=True),
    "average": Rule(),
    "weighted": Rule(halves=True),
    "rms_average": Rule(squared=True),
    "centroid": Rule(squared=True, centered=True),
    "median": Rule(squared=True, centered=True, halves=True),
    "ward": WARD,
}
LINKAGES = ("single", *RULES)

#: Up to this many features, single linkage works on a rescaled copy, so that no square vanishes.
#: With more, the copy would cost much memory, and the stored rows are screened faster.
RESCALED_FEATURES = 32
#: Up to this many series, single linkage stores their distances (400 MB) so as to warp each pair once.
STORED_SERIES = 10_000


def linkage(
    X: Any,
    method: str = "single",
    metric: str = "euclidean",
    optimal_ordering: bool = False,
    *,
    metric_params: dict[str, Any] | None = None,
    backend: str | Backend = "auto",
    verbose: bool = False,
) -> Any:
    """The whole tree of merges, as SciPy's linkage matrix.

    Parameters
    ----------
    X : array of shape (n, d), (n, n) or (n(n − 1)/2,)
        Rows; or distances, square with `metric="precomputed"` or condensed as by `pdist`. As in SciPy, a
        one-dimensional array is a condensed matrix. Masked rows are left out, and get no number.
    method : str
        One of `LINKAGES`; see `Agglomerative`.
    optimal_ordering : bool, default=False
        Turn the branches as `order_leaves` does.
    metric, metric_params, backend, verbose
        As for `Agglomerative`.

    Returns
    -------
    Z : float64 array of shape (n − 1, 4)
        Row s merges clusters Z[s, 0] < Z[s, 1], at height Z[s, 2], into cluster n + s of Z[s, 3] rows.

    Examples
    --------
    >>> from gpuclust import linkage
    >>> linkage([[0], [1], [5], [7]], "average").tolist()
    [[0.0, 1.0, 1.0, 2.0], [2.0, 3.0, 2.0, 2.0], [4.0, 5.0, 5.5, 4.0]]
    """
    check_choice("method", method, LINKAGES)
    if is_flat(X):
        metric = "precomputed"
    backend = for_job(backend, lambda rows: jobs.linkage(rows, method, metric))
    space = as_space(X, metric, metric_params, backend)
    with showing(verbose):
        Z = grow(space, method)
        return space.source.export(optimally_ordered(Z, space) if optimal_ordering else Z)


def grow(space: Space, method: str) -> np.ndarray:
    """The linkage matrix, on the host. Equal rows merge first, and then count as one row with a size."""
    metric = space.metric
    rule = RULES.get(method)
    euclidean = metric.term == "square" and metric.root
    if rule and rule.centered and not euclidean and not isinstance(space, MatrixSpace):
        raise ValueError(
            f"{method} linkage is defined by means, so it needs the euclidean metric, not {metric.name!r}. "
            "For other metrics use average, complete, weighted, rms_average or single linkage."
        )
    distinct = space.distinct()
    repeats = _merges_of_equal_rows(distinct)
    if len(distinct.firsts) == 1:
        return repeats.matrix()
    if len(distinct.firsts) < space.n:
        space = space.subset(distinct.firsts)
    if rule is None or (rule.squared and euclidean):  # The others are judged with their matrix.
        advice = "Build the tree of a sample, or use Birch or CURE."
        require_search_time(space, f"{method.capitalize()} linkage of {space.n:,} distinct rows", advice)
    if rule is None:
        merges = _single(space)
    elif rule.squared and euclidean:
        merges = merges_of_means(space, distinct.counts, rule)
    else:
        merges = _of_triangle(space.backend, _triangle(space, method), distinct.counts, rule)
    if rule and reducible(rule):
        merges = merges.sorted()
    return Merges.chained(repeats, merges.renamed(distinct.firsts)).matrix()


def _merges_of_equal_rows(distinct: Distinct) -> Merges:
    """Each repeated row joins the first of its kind, at height 0."""
    firsts = distinct.firsts[distinct.inverse]
    repeats = np.flatnonzero(firsts != np.arange(len(firsts)))
    repeats = repeats[np.argsort(firsts[repeats], kind="stable")]
    return Merges(np.column_stack([firsts[repeats], repeats]), np.zeros(len(repeats)))


def _single(space: Space) -> Merges:
    """Single linkage merges along the edges of the minimum spanning tree, lightest first."""
    backend = space.backend
    metric = space.metric
    xp = space.backend.xp
    if isinstance(space, MatrixSpace) or (metric.term == "dtw" and space.n <= STORED_SERIES):
        ready = isinstance(space, MatrixSpace) and space.matrix.ndim == 1 and space.matrix.dtype == xp.float64
        triangle = cast(MatrixSpace, space).matrix if ready else _triangle(space, "single")
        halves = backend.full(space.n, 0.5, xp.float64)

        def scan(groups: Array, askers: Array, limits: Array) -> tuple[Array, Array]:
            near, distances = backend.closest_in_triangle(triangle, halves, groups)
            return xp.take(near, askers), xp.take(distances, askers)

        return spanning_tree(backend, scan, space.n)
    if metric.term != "square" or metric.weights is not None or space.rows.shape[1] > RESCALED_FEATURES:
        return spanning_tree(backend, space.cheapest_other, space.n)
    rows, exponent = rescaled(space)
    pairs, squares = spanning_tree(backend, Space(backend, rows, SQEUCLIDEAN).cheapest_other, space.n)
    return Merges(pairs, np.ldexp(finish(np, squares, metric), exponent * (1 if metric.root else 2)))


def _of_triangle(backend: Backend, triangle: Array, sizes: np.ndarray, rule: Rule) -> Merges:
    exponent = 0
    if rule.squared:
        exponent = scale_exponent(float(backend.xp.max(triangle)))
        triangle *= 2.0**-exponent
        triangle *= triangle
    pairs, heights = agglomerate(ByTriangle(backend, triangle, sizes, rule), rule)
    return Merges(pairs, np.ldexp(heights, exponent))


def _triangle(space: Space, method: str) -> Array:
    """A new condensed matrix on the backend. The host may come to hold it too."""
    backend = space.backend
    entries = space.n * (space.n - 1) // 2
    free = min(backend.free_memory(), free_host_memory())
    advice = (
        f"About {int((free / 4) ** 0.5):,} rows would fit. Single linkage of rows needs no matrix; nor "
        "do ward, rms_average (the closest to average), centroid and median linkage of euclidean rows."
    )
    require_memory(8 * entries, free, f"The distance matrix for {method} linkage of {space.n:,} rows", advice)
    return condensed(space, "Use fewer rows.", backend.zeros(entries, backend.xp.float64))


class Agglomerative(TreeClusterer):
    """Merge the two nearest clusters, again and again, and cut the tree.

    Equal rows merge first. Of equally near pairs of clusters, the one with the lowest first rows merges
    first; under single linkage, the one whose closest two rows are lowest.

    Parameters
    ----------
    n_clusters : int or None, default=2
        The clusters to leave. None, with no threshold, leaves one.
    linkage : str, default="ward"
        The distance between clusters: the least ("single"), greatest ("complete"), mean ("average") or root
        mean square ("rms_average") distance between their rows; that between their means ("centroid");
        √(2 × the rise in SSE) ("ward"); or as "average" and "centroid" with both parts of a cluster counting
        alike ("weighted", "median").
    threshold : float, optional
        In place of `n_clusters`: stop before the first merge that is higher than this.
    metric : str, default="euclidean"
        Any metric of `cdist`, or "precomputed" for a square or condensed matrix. Ward, centroid and median
        linkage take only Euclidean distances, which includes weighted and Mahalanobis ones.
    metric_params : dict, optional
        The metric's parameters, such as `{"p": 3}`.
    backend : {"auto", "cuda", "cpu", "portable"}, default="auto"
        Where the distance work runs. The tree is the same on each.
    verbose : bool, default=False
        Show progress on standard error.

    Attributes
    ----------
    labels_ : array of shape (n,)
        From 0, in the order of the clusters' first rows; -1 for a masked row.
    n_clusters_ : int
    linkage_matrix_ : array of shape (n − 1, 4)
        The whole tree of the rows that are not masked, as `linkage` gives it. `cut` can cut it elsewhere.
    coefficient_ : float
        Kaufman and Rousseeuw's agglomerative coefficient, from 0 (no structure) to 1.

    References
    ----------
    Lance and Williams, "A general theory of classificatory sorting strategies", 1967.
    Murtagh, "A survey of recent advances in hierarchical clustering algorithms", 1983.

    Examples
    --------
    >>> from gpuclust import Agglomerative
    >>> X = [[0, 0], [0, 1], [9, 9], [9, 8], [5, 0]]
    >>> Agglomerative(linkage="complete", threshold=2).fit_predict(X).tolist()
    [0, 0, 1, 1, 2]
    """

    def __init__(
        self,
        n_clusters: int | None = 2,
        *,
        linkage: str = "ward",
        threshold: float | None = None,
        metric: str = "euclidean",
        metric_params: dict[str, Any] | None = None,
        backend: str | Backend = "auto",
        verbose: bool = False,
    ) -> None:
        self.n_clusters = n_clusters
        self.linkage = linkage
        self.threshold = threshold
        self.metric = metric
        self.metric_params = metric_params
        self.backend = backend
        self.verbose = verbose

    def _job(self, rows: jobs.Rows, fitting: bool) -> jobs.Job:
        return jobs.linkage(rows, self.linkage, self.metric)

    def _grow(self, space: Space) -> np.ndarray:
        return grow(space, check_choice("linkage", self.linkage, LINKAGES))
