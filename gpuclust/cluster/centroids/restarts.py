"""Many restarts of a small table, run side by side so that they share each call to the backend."""

import math

import numpy as np

from gpuclust.backend.arrays import Array
from gpuclust.backend.portable.centroids import divided
from gpuclust.cluster.centroids.lloyd import Step, lloyd
from gpuclust.cluster.centroids.passes import Assignment
from gpuclust.data.inputs import gathered
from gpuclust.data.source import ArraySource, Source
from gpuclust.data.sparse import SparseSource
from gpuclust.stats.means import one_cluster

#: Up to this many rows × centres × features, a step costs less than the calls that it takes.
SMALL_STEP = 400_000


def is_small(source: Source, k: int) -> bool:
    return source.n_rows * source.n_features * k <= SMALL_STEP and not isinstance(source, SparseSource)


def most_promising(source: Source, starts: Array, max_iter: int, tolerance: float) -> int:
    """Which of the (r, k, d) starts leads to the lowest SSE; the first in a tie."""
    small = gathered(source, row_bytes=32)
    backend = small.backend
    weights = small.block.weights
    r, k, d = starts.shape
    totals = []
    for batch in backend.pieces(r, max(small.n_rows, k * d) * 4):
        model = _ManyMeans(small, tolerance, batch.stop - batch.start)
        lloyd(model, backend.asarray(starts[batch, ...]), max_iter, 0.0)
        _, errors = backend.assign_many(small.rows, weights, small.grid, backend.asarray(model.centers))
        # With a column for each restart, one sum over the rows gives every SSE.
        sums = backend.sum_exactly(backend.asarray(errors.T), one_cluster(small.block), 1, weights)
        totals.append(backend.to_host(sums.values(backend))[0, :-1])
    return int(np.argmin(np.concatenate(totals)))


class _ManyMeans:
    """A `Model` whose state is the centres of the restarts that are still moving."""

    def __init__(self, source: ArraySource, tolerance: float, count: int) -> None:
        self.source = source
        self._tolerance = tolerance
        self._moving = np.arange(count)
        #: The latest centres of all restarts. They are as small as the table.
        self.centers = np.empty(0)

    def step(self, state: Array, last: Step | None) -> Step:
        source = self.source
        backend = source.backend
        if last is None:
            self.centers = backend.to_host(state).copy()
        sums, _ = backend.assign_many(source.rows, source.block.weights, source.grid, state)
        totals = sums.values(backend)
        means = backend.to_host(divided(backend, totals[..., :-1], totals[..., -1:], state))
        shifts = ((means - self.centers[self._moving]) ** 2).sum(axis=(1, 2))
        self.centers[self._moving] = means
        moving = shifts > self._tolerance
        self._moving = self._moving[moving]
        state = backend.asarray(means[moving])
        return Step(Assignment(state), np.empty(0), state, math.inf if len(self._moving) else 0.0)
