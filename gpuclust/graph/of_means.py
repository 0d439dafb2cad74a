"""Trees of clusters that are known by their means, and so need no matrix."""

import numpy as np

from gpuclust.backend.arrays import Array
from gpuclust.backend.portable import Backend
from gpuclust.graph.merges import Merges
from gpuclust.graph.rounds import ByMeans, agglomerate
from gpuclust.space import Space
from gpuclust.stats.moments import column_ends
from gpuclust_cpu.sequential.triangle import Rule

WARD = Rule(squared=True, centered=True, ward=True)


def weighted_ward(means: np.ndarray, counts: np.ndarray, backend: Backend) -> np.ndarray:
    """Ward's tree of points that stand for `counts` rows each. Its last column counts the points."""
    return merges_of_means(Space(backend, backend.asarray(means)), counts, WARD).sorted().matrix()


def merges_of_means(space: Space, sizes: np.ndarray, rule: Rule) -> Merges:
    rows, exponent = rescaled(space)
    if space.metric.weights is not None:
        rows *= space.backend.asarray(np.sqrt(space.metric.weights))
    pairs, heights = agglomerate(ByMeans(space.backend, rows, sizes, rule), rule)
    return Merges(pairs, np.ldexp(heights, exponent))


def rescaled(space: Space) -> tuple[Array, int]:
    """A float64 copy whose differences are exactly those of the rows over 2^exponent, and that exponent.

    A column moves to the origin where Sterbenz's lemma makes that exact, which leaves its means more digits.
    """
    backend = space.backend
    rows = backend.xp.astype(space.rows, backend.xp.float64)
    low, high = map(backend.to_host, column_ends(backend, rows))
    rows -= backend.asarray(np.where((high <= 2 * low) | (low >= 2 * high), low, 0.0))
    exponent = scale_exponent((high - low).max())
    rows *= 2.0**-exponent
    return rows, exponent


def scale_exponent(greatest: float) -> int:
    """The power of two to divide by. With the greatest near 2^400, squares neither overflow nor vanish."""
    return max(int(np.frexp(greatest)[1]) - 400, -1000)
