"""What PAM, CLARA and CLARANS share: a set of medoids that is improved one swap at a time."""

import math
import warnings
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from gpuclust.backend.arrays import Array, require_memory
from gpuclust.backend.portable.medoids import LIMIT
from gpuclust.cluster.by_distance import ExemplarClusterer
from gpuclust.errors import Parameter
from gpuclust.measures.scores import as_number, exact_sum
from gpuclust.space import Space

#: For `require_time`: the terms that it costs to store a distance and weigh its swaps. A million rows took
#: 4.7 ns for each pair with 2 features and 5.0 ns with 16, so memory sets the pace.
SWAP_TERMS = 40


class Search:
    """k medoids with their distances to all items. A swap puts another item in one of the k *slots*.

    Gains are counted in whole ticks (see `gpuclust.backend.portable.medoids`), so every backend makes the
    same swaps. Each swap lowers the cost in ticks, and the scale only ever grows, so a search ends.
    """

    def __init__(self, space: Space, medoids: np.ndarray) -> None:
        self.space = space
        self.backend = space.backend
        self.medoids = medoids.copy()
        needed = 8 * len(medoids) * space.n
        if needed > 1 << 26:  # Asking takes longer than a small search.
            what = f"Holding the distances from {len(medoids):,} medoids to {space.n:,} rows"
            require_memory(
                needed,
                self.backend.free_memory(),
                what,
                ("Use CLARA, with a ", Parameter("sample_size"), " that fits."),
            )
        self.distances = space.block(medoids, None)
        self.ranks = self.backend.rank_medoids(self.distances)
        self.scale = tick_scale(self.ranks.nearest, self.backend.xp)

    def gains(self, block: Array) -> np.ndarray:
        """The (k, b) gains, on the host, of the candidates that are the columns of `block`."""
        return self.backend.to_host(self.backend.swap_gains(block, self.ranks, len(self.medoids), self.scale))

    def swap(self, slot: int, item: int, distances: Array) -> None:
        """Put an item, with its distances to all, in a slot."""
        old = self.backend.xp.asarray(self.distances[slot, :], copy=True)
        self.medoids[slot] = item
        self.distances[slot, :] = distances
        self.ranks = self.backend.rank_medoids(self.distances, self.ranks, old, slot)
        self.scale = max(self.scale, tick_scale(self.ranks.nearest, self.backend.xp))

    def cost(self) -> float:
        return as_number(self.backend, exact_sum(self.backend, self.ranks.nearest))

    def employ_idle(self) -> None:
        """Replace each medoid that has no rows, such as the copy of another, with the worst-served item."""
        xp = self.backend.xp
        while float(xp.max(self.ranks.nearest)) > 0:
            sizes = np.bincount(self.backend.to_host(self.ranks.labels), minlength=len(self.medoids))
            if sizes.all():
                return
            worst = int(xp.argmax(self.ranks.nearest))
            self.swap(int(sizes.argmin()), worst, self.space.block(slice(worst, worst + 1), None)[0, :])


def tick_scale(nearest: Array, xp: Any) -> float:
    """A power of two at which these distances add up to at most LIMIT / 2 ticks."""
    exponent = math.frexp(float(xp.max(nearest)) * nearest.shape[0])[1]
    return math.ldexp(LIMIT / 2, -max(exponent, -900))


class MedoidClusterer(ExemplarClusterer):
    """A k-medoids estimator."""

    n_clusters: int

    def _keep_medoids(self, X: Any, space: Space, medoids: np.ndarray) -> None:
        """Record the medoids that have rows, in the order of the rows, and assign all items to them."""
        backend = space.backend
        medoids = np.sort(medoids)
        nearest, distances = space.subset(medoids).nearest(space)
        labels = backend.to_host(nearest)[:, 0]
        used = np.bincount(labels, minlength=len(medoids)) > 0
        self._note_shortfall(int(used.sum()))
        self.inertia_ = as_number(backend, exact_sum(backend, distances[:, 0]))
        renumbered = np.cumsum(used, dtype=np.int32) - 1
        self.medoid_indices_ = self._keep(X, space, medoids[used], renumbered[labels])

    def _note_shortfall(self, found: int) -> None:
        if found < self.n_clusters:
            message = (
                f"Found only {found} distinct clusters, not n_clusters={self.n_clusters}: X repeats its rows."
            )
            warnings.warn(message, ConvergenceWarning, stacklevel=4)
