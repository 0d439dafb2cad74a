"""Partitioning around medoids: the classic algorithm, and FasterPAM."""

import itertools
import warnings
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from gpuclust.backend import jobs
from gpuclust.backend.portable import Backend
from gpuclust.cluster.medoids.candidates import Candidates, Swap, require_passes, shuffled_candidates
from gpuclust.cluster.medoids.search import MedoidClusterer, Search, tick_scale
from gpuclust.data.checks import check_choice, check_count, check_enough_rows, generator
from gpuclust.progress import showing, task

METHODS = ("fasterpam", "classic")
#: The passes that FasterPAM is expected to make. Noise of 1 to 32 features took 2 to 8.
EAGER_PASSES = 4


def build(candidates: Candidates, k: int) -> Search:
    """BUILD: the best single medoid, and then k − 1 times the item that lowers the cost most.

    The candidates must not be shuffled.
    """
    space = candidates.space
    backend, xp = space.backend, space.backend.xp
    alone = Search(space, np.zeros(1, np.int64))
    swap_best(alone, candidates, 2)  # The second pass has ticks fine enough for the first one's result.
    medoids = alone.medoids.tolist()
    nearest = alone.ranks.nearest
    for _ in range(1, k):
        # With a second medoid as near as the first, leaving is free: a swap gains what an addition does.
        ranks = alone.ranks._replace(nearest=nearest, second=nearest)
        scale = tick_scale(nearest, xp)
        gains = xp.concat([backend.swap_gains(block, ranks, 1, scale)[0, :] for _, block in candidates])
        medoids.append(int(xp.argmax(gains)))
        nearest = xp.minimum(nearest, space.block(np.array(medoids[-1:]), None)[0, :])
    return Search(space, np.array(medoids))


def swap_best(search: Search, candidates: Candidates, max_passes: int | None) -> tuple[int, bool]:
    """Make the best swap of all until none helps. Returns the passes made, and whether that point came."""
    for passes in itertools.count(1):
        best, move = 0.0, None
        for numbers, block in candidates:
            gains = search.gains(block).T
            column, slot = divmod(int(gains.argmax()), gains.shape[1])
            if gains[column, slot] > best:
                best = gains[column, slot]
                move = slot, int(numbers[column]), block[:, column]
        if move is not None:
            search.swap(*move)
        if move is None or passes == max_passes:
            break
    return passes, move is None


def swap_eagerly(search: Search, candidates: Candidates, max_passes: int | None) -> tuple[int, bool]:
    """Take the items in turn, each into its best slot if that helps, until a whole round has not helped.

    Returns as `swap_best`.
    """
    n = search.space.n
    last = 0  # The number of candidates tried up to the latest swap.
    for passes in itertools.count(1):
        before = (passes - 1) * n
        for found in candidates.helpful(search):
            if isinstance(found, Swap):
                search.swap(found.slot, int(candidates.order[found.place]), found.distances)
                last = before + found.place + 1
            elif before + found - last >= n:
                return passes, True
        if passes == max_passes:
            break
    return passes, False


class PAM(MedoidClusterer):
    """k-medoids: the k rows that make the sum of distances to the nearest of them least, by local search.

    The distance matrix is kept as far as it fits, and the rest is computed again at each pass.

    Parameters
    ----------
    n_clusters : int
    metric : str
        A metric of `cdist`, or "precomputed".
    metric_params : dict, optional
    method : {"fasterpam", "classic"}
        "fasterpam" starts from random rows and makes each helpful swap at once. "classic" starts from
        BUILD and makes only the best swap of each pass, as R's `pam` does.
    n_init : int
        The starts; the least cost is kept. Under "classic", those after the first are random.
    max_iter : int, optional
        The most passes over the candidates from one start. By default, until no swap helps.
    random_state : int, Generator or None
    backend : {"auto", "cuda", "cpu", "portable"}
    verbose : bool

    Attributes
    ----------
    labels_, n_clusters_, backend_
    medoid_indices_ : array of shape (n_clusters_,)
        The rows that are medoids, in rising order.
    cluster_centers_ : array of shape (n_clusters_, d), list of series, or None under "precomputed"
    inertia_ : float
        The sum of the distances to the nearest medoid.
    n_iter_ : int
        The passes of the start that was kept.

    References
    ----------
    L. Kaufman and P. J. Rousseeuw, Finding Groups in Data, Wiley, 1990.
    E. Schubert and P. J. Rousseeuw, Fast and eager k-medoids clustering, Information Systems 101, 2021.

    Examples
    --------
    >>> from gpuclust import PAM
    >>> model = PAM(2, random_state=0).fit([[0], [1], [3], [10], [11], [15]])
    >>> model.medoid_indices_.tolist(), model.inertia_
    ([1, 4], 8.0)
    """

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        metric: str = "euclidean",
        metric_params: dict[str, Any] | None = None,
        method: str = "fasterpam",
        n_init: int = 1,
        max_iter: int | None = None,
        random_state: Any = None,
        backend: str | Backend = "auto",
        verbose: bool = False,
    ) -> None:
        self.n_clusters = n_clusters
        self.metric = metric
        self.metric_params = metric_params
        self.method = method
        self.n_init = n_init
        self.max_iter = max_iter
        self.random_state = random_state
        self.backend = backend
        self.verbose = verbose

    def _job(self, rows: jobs.Rows, fitting: bool) -> jobs.Job:
        if not fitting:
            return super()._job(rows, fitting)
        return jobs.medoid_swaps(rows, self.n_clusters, self.metric)

    def fit(self, X: Any, y: Any = None) -> "PAM":
        """Cluster the rows of X. `y` is ignored."""
        k = check_count("n_clusters", self.n_clusters)
        n_init = check_count("n_init", self.n_init)
        max_passes = None if self.max_iter is None else check_count("max_iter", self.max_iter)
        classic = check_choice("method", self.method, METHODS) == "classic"
        rng = generator(self.random_state)
        with showing(self.verbose), task("PAM starts", n_init) as advance:
            space = self._space(X)
            check_enough_rows(space.n, k)
            # Classic PAM takes a pass for each medoid that BUILD adds, and about one for each that it swaps.
            per_start = min(k if classic else EAGER_PASSES, max_passes or space.n)
            expected = per_start * n_init + (k if classic else 0)
            advice = "Use CLARA, which searches in samples and scores their medoids on all rows."
            require_passes(space, space.n, expected, f"PAM on {space.n:,} rows", advice)
            candidates = (
                Candidates(space, np.arange(space.n)) if classic else shuffled_candidates(space, k, rng)
            )
            results = []
            for start in range(n_init):
                if classic and start == 0:
                    search = build(candidates, k)
                else:
                    search = Search(space, rng.choice(space.n, k, replace=False))
                improve = swap_best if classic else swap_eagerly
                passes, settled = improve(search, candidates, max_passes)
                search.employ_idle()
                results.append((search.cost(), search.medoids, passes, settled))
                advance()
        _, medoids, self.n_iter_, settled = min(results, key=lambda result: result[0])
        if not settled:
            warnings.warn(
                f"Swaps still helped after max_iter={max_passes} passes.", ConvergenceWarning, stacklevel=2
            )
        self._keep_medoids(X, space, medoids)
        return self
