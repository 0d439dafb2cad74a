"""CLARANS: k-medoids by random swaps."""

import math
from typing import Any

import numpy as np

from gpuclust.backend.portable import Backend
from gpuclust.cluster.medoids.search import SWAP_TERMS, MedoidClusterer, Search
from gpuclust.data.checks import check_count, check_enough_rows, generator
from gpuclust.errors import Parameter
from gpuclust.measures.effort import require_time
from gpuclust.progress import showing, task
from gpuclust.space import Space

#: The trials of a search, as a multiple of `max_neighbors`. Noise took 4.7 to 6.7.
_TRIALS = 5


def swap_randomly(space: Space, k: int, max_neighbors: int, rng: np.random.Generator) -> Search:
    """From random medoids, try random swaps and make each that helps, until `max_neighbors` in a row fail.

    Trials are scored a block at a time. Each takes one number from `rng` and is judged against the medoids
    of its own turn, so the width of a block does not change the result.
    """
    search = Search(space, rng.choice(space.n, k, replace=False))
    width = next(space.backend.column_pieces(space.n, space.n)).stop
    failures = 0
    with task("CLARANS swaps") as advance:
        while failures < max_neighbors and k < space.n:
            count = min(width, max_neighbors - failures)
            trials = (rng.random(count) * k * space.n).astype(np.int64)
            slots, candidates = np.divmod(trials, space.n)
            block = space.block(None, candidates)
            first = 0
            while first < count:
                gains = search.gains(block)[slots, np.arange(count)]
                helpful = first + np.flatnonzero(gains[first:])
                if not len(helpful):  # A candidate that is a medoid already was no trial.
                    failures += int(np.isin(candidates[first:], search.medoids, invert=True).sum())
                    break
                trial = int(helpful[0])
                search.swap(int(slots[trial]), int(candidates[trial]), block[:, trial])
                first = trial + 1
                failures = 0
                advance()
    search.employ_idle()
    return search


class CLARANS(MedoidClusterer):
    """k-medoids by a randomised search over all rows, which never holds the distance matrix.

    Parameters
    ----------
    n_clusters : int
    metric : str
        A metric of `cdist`, or "precomputed".
    metric_params : dict, optional
    n_local : int
        The searches; the least cost is kept.
    max_neighbors : int, optional
        A search ends when this many random swaps in a row have not helped. By default the paper's
        1.25% of the k(n − k) possible swaps, and at least 250.
    random_state : int, Generator or None
    backend : {"auto", "cuda", "cpu", "portable"}
    verbose : bool

    Attributes
    ----------
    labels_, n_clusters_, backend_, medoid_indices_, cluster_centers_, inertia_
        As for `PAM`.

    References
    ----------
    R. T. Ng and J. Han, Efficient and effective clustering methods for spatial data mining, VLDB 1994.

    Examples
    --------
    >>> from gpuclust import CLARANS
    >>> CLARANS(2, random_state=0).fit([[0], [1], [3], [10], [11], [15]]).medoid_indices_.tolist()
    [1, 4]
    """

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        metric: str = "euclidean",
        metric_params: dict[str, Any] | None = None,
        n_local: int = 2,
        max_neighbors: int | None = None,
        random_state: Any = None,
        backend: str | Backend = "auto",
        verbose: bool = False,
    ) -> None:
        self.n_clusters = n_clusters
        self.metric = metric
        self.metric_params = metric_params
        self.n_local = n_local
        self.max_neighbors = max_neighbors
        self.random_state = random_state
        self.backend = backend
        self.verbose = verbose

    def fit(self, X: Any, y: Any = None) -> "CLARANS":
        """Cluster the rows of X. `y` is ignored."""
        k = check_count("n_clusters", self.n_clusters)
        n_local = check_count("n_local", self.n_local)
        patience = None if self.max_neighbors is None else check_count("max_neighbors", self.max_neighbors)
        seeds = generator(self.random_state).integers(2**63, size=n_local)
        with showing(self.verbose):
            space = self._space(X)
            check_enough_rows(space.n, k)
            patience = patience or max(250, math.ceil(k * (space.n - k) / 80))
            trials = n_local * _TRIALS * patience * (k < space.n)
            what = f"CLARANS on {space.n:,} rows"
            advice = "Use CLARA, or a smaller ", Parameter("max_neighbors"), "."
            require_time(space, trials * space.n, what, advice, extra_terms=SWAP_TERMS)
            searches = (swap_randomly(space, k, patience, np.random.default_rng(seed)) for seed in seeds)
            _, medoids = min(((each.cost(), each.medoids) for each in searches), key=lambda result: result[0])
        self._keep_medoids(X, space, medoids)
        return self
