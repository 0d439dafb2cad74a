"""Agglomerative clustering under eight linkages."""

from typing import Any

import numpy as np

from gpuclust.backend import jobs
from gpuclust.backend.arrays import Array, free_host_memory, require_memory, with_dlpack
from gpuclust.backend.dispatch import for_job
from gpuclust.backend.metrics import SQEUCLIDEAN, finish
from gpuclust.backend.portable import Backend
from gpuclust.cluster.hierarchy.base import TreeClusterer
from gpuclust.cluster.hierarchy.distinct import first_equal
from gpuclust.cluster.hierarchy.rounds import ByMeans, ByTriangle, agglomerate, reducible
from gpuclust.data.checks import check_choice
from gpuclust.data.vectors import spread_vectors
from gpuclust.graph.merges import Merges
from gpuclust.graph.spanning import spanning_tree
from gpuclust.measures.distances import condensed
from gpuclust.measures.effort import require_search_time
from gpuclust.progress import showing
from gpuclust.space import Cost, MatrixSpace, Space, as_space
from gpuclust_cpu.sequential.triangle import Rule

RULES = {
    "complete": Rule(greatest=True),
    "average": Rule(),
    "weighted": Rule(halves=True),
    "rms_average": Rule(squared=True),
    "centroid": Rule(squared=True, centered=True),
    "median": Rule(squared=True, centered=True, halves=True),
    "ward": Rule(squared=True, centered=True, ward=True),
}
LINKAGES = ("single", *RULES)

#: Up to this many features, single linkage searches as the other linkages do, which may use an index.
INDEXED_FEATURES = 32
#: Up to this many series, single linkage stores their distances (400 MB) so as to warp each pair once.
STORED_SERIES = 10_000


def linkage(
    X: Any,
    method: str = "single",
    metric: str = "euclidean",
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
    if metric == "euclidean":
        X = spread_vectors(with_dlpack(X))  # A Series of arrays has one dimension too.
        flat = np.isscalar(X[0]) if isinstance(X, list | tuple) and X else getattr(X, "ndim", 2) == 1
        metric = "precomputed" if flat else metric
    backend = for_job(backend, lambda rows: jobs.linkage(rows, method, metric))
    items = as_space(X, metric, metric_params, backend)
    with showing(verbose):
        return items.source.export(grow(items, method))


def grow(items: Space, method: str) -> np.ndarray:
    """The linkage matrix, on the host."""
    metric, rule = items.metric, RULES.get(method)
    euclidean = metric.term == "square" and metric.root
    if rule and rule.centered and not euclidean and not isinstance(items, MatrixSpace):
        raise ValueError(
            f"{method} linkage is defined by means, so it needs the euclidean metric, not {metric.name!r}. "
            "For other metrics use average, complete, weighted, rms_average or single linkage."
        )
    firsts, sizes, repeats = _distinct(items)
    if len(firsts) == 1:
        return repeats.matrix()
    if len(firsts) < items.n:
        items = items.subset(firsts)
    if rule is None or (rule.squared and euclidean):  # The others are judged with their matrix.
        advice = "Build the tree of a sample, or use Birch or CURE."
        require_search_time(items, f"{method.capitalize()} linkage of {items.n:,} distinct rows", advice)
    if rule is None:
        merges = _single(items)
    elif rule.squared and euclidean:
        merges = _of_means(items.backend, items.backend.to_host(items.rows), sizes, rule, metric.weights)
    else:
        merges = _of_triangle(items.backend, _triangle(items, method), sizes, rule)
    merges = merges.sorted() if rule and reducible(rule) else merges
    return Merges.chained(repeats, merges.renamed(firsts)).matrix()


def weighted_ward(means: np.ndarray, counts: np.ndarray, backend: Backend) -> np.ndarray:
    """Ward's tree of points that stand for `counts` rows each. Its last column counts the points."""
    return _of_means(backend, means, counts, RULES["ward"]).sorted().matrix()


def _distinct(items: Space) -> tuple[np.ndarray, np.ndarray, Merges]:
    """The first of each set of equal rows, the sizes of those sets, and the merges that make them."""
    leaders = first_equal(items.backend.to_host(items.rows))
    order = np.argsort(leaders, kind="stable")
    pairs = np.column_stack([leaders[order], order])[leaders[order] != order]
    return *np.unique(leaders, return_counts=True), Merges(pairs, np.zeros(len(pairs)))


def _single(items: Space) -> Merges:
    backend, metric, n, xp = items.backend, items.metric, items.n, items.backend.xp
    halves = backend.full(n, 0.5, xp.float64)
    if metric.term == "square" and metric.weights is None and items.rows.shape[1] <= INDEXED_FEATURES:
        rows, exponent = _placed(backend.to_host(items.rows))
        points, cost = Space(backend, backend.asarray(rows), SQEUCLIDEAN), Cost(halves, xp.zeros_like(halves))
        pairs, squares = spanning_tree(
            backend, lambda asking, groups: points.cheapest_other(groups, cost, asking), n
        )
        return Merges(pairs, np.ldexp(finish(np, squares, metric), exponent * (1 if metric.root else 2)))
    if isinstance(items, MatrixSpace) or (metric.term == "dtw" and n <= STORED_SERIES):
        matrix = items.matrix if isinstance(items, MatrixSpace) else None
        ready = matrix is not None and matrix.ndim == 1 and matrix.dtype == xp.float64
        triangle = matrix if ready else _triangle(items, "single")

        def search(queries: Array, groups: Array) -> tuple[Array, Array]:
            near, distances = backend.closest_in_triangle(triangle, halves, groups)
            return xp.take(near, queries), xp.take(distances, queries)

    else:

        def search(queries: Array, groups: Array) -> tuple[Array, Array]:
            return items.cheapest_other(groups, None, queries)

    return spanning_tree(backend, search, n)


def _of_means(
    backend: Backend, rows: np.ndarray, sizes: np.ndarray, rule: Rule, weights: np.ndarray | None = None
) -> Merges:
    rows, exponent = _placed(rows)
    if weights is not None:
        rows *= np.sqrt(weights)
    pairs, heights = agglomerate(ByMeans(backend, rows, sizes, rule), rule)
    return Merges(pairs, np.ldexp(heights, exponent))


def _of_triangle(backend: Backend, triangle: Array, sizes: np.ndarray, rule: Rule) -> Merges:
    exponent = 0
    if rule.squared:
        exponent = _exponent(float(backend.xp.max(triangle)))
        triangle *= 2.0**-exponent
        triangle *= triangle
    pairs, heights = agglomerate(ByTriangle(backend, triangle, sizes, rule), rule)
    return Merges(pairs, np.ldexp(heights, exponent))


def _placed(rows: np.ndarray) -> tuple[np.ndarray, int]:
    """A float64 copy whose differences are exactly those of `rows` over 2^exponent, and that exponent.

    A column moves to the origin where Sterbenz's lemma makes that exact, which leaves its means more digits.
    """
    rows = np.array(rows, np.float64, order="C")
    low, high = rows.min(axis=0), rows.max(axis=0)
    rows -= np.where((high <= 2 * low) | (low >= 2 * high), low, 0.0)
    exponent = _exponent((high - low).max())
    return np.ldexp(rows, -exponent, out=rows), exponent


def _exponent(greatest: float) -> int:
    """The power of two to divide by. With the greatest near 2^400, squares neither overflow nor vanish."""
    return max(int(np.frexp(greatest)[1]) - 400, -1000)


def _triangle(items: Space, method: str) -> Array:
    """A new condensed matrix on the backend. The host may come to hold it too."""
    backend, entries = items.backend, items.n * (items.n - 1) // 2
    free = min(backend.free_memory(), free_host_memory())
    advice = (
        f"About {int((free / 4) ** 0.5):,} rows would fit. Single linkage of rows needs no matrix; nor "
        "do ward, rms_average (the closest to average), centroid and median linkage of euclidean rows."
    )
    require_memory(8 * entries, free, f"The distance matrix for {method} linkage of {items.n:,} rows", advice)
    return condensed(items, "Use fewer rows.", backend.zeros(entries, backend.xp.float64))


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

    def _grow(self, items: Space) -> np.ndarray:
        return grow(items, check_choice("linkage", self.linkage, LINKAGES))
