"""Sets of items under the Jaccard distance, kept as bits."""

from functools import partial

import numpy as np

from gpuclust.backend.arrays import Array
from gpuclust.backend.metrics import Metric
from gpuclust.backend.portable import Backend
from gpuclust.space.base import Selection
from gpuclust.space.distinct import Distinct, find_distinct
from gpuclust.space.matrix import MeasuredSpace

JACCARD_OF_BITS = Metric("jaccard", "bits")


class SetSpace(MeasuredSpace):
    """A row is uint32: the set's size, and then its words. The size also counts items that have no bit."""

    def __init__(self, backend: Backend, bits: np.ndarray, sizes: np.ndarray) -> None:
        rows = backend.asarray(np.column_stack([sizes.astype(np.uint32), bits]))
        super().__init__(backend, rows, JACCARD_OF_BITS, partial(_jaccard, backend))

    def distinct(self) -> Distinct:
        halves = self.backend.to_host(self.rows).view(np.uint16)  # A type that kernels read.
        return find_distinct(self.backend, self.backend.asarray(halves))

    def similar(self, queries: Selection, theta: float) -> Array:
        """For each query, the rows of similarity `theta` or more, as a bit set: `within`, for dense answers.

        With p/q the least fraction that reaches `theta`, the test is (p + q)·shared ≥ p·(|a| + |b|).
        """
        backend = self.backend
        sides = self.take(queries), self.rows
        sizes = [backend.to_host(backend.asarray(rows[:, 0])).astype(np.int64) for rows in sides]
        unions = np.arange(1, sizes[0].max() + sizes[1].max() + 2)
        shared = np.floor(theta * unions)
        shared += shared / unions < theta
        least = np.argmin(shared / unions)
        p, q = int(shared[least]), int(unions[least])
        a_bits, b_bits = (backend.asarray(rows[:, 1:]) for rows in sides)
        a_needs, b_needs = (backend.asarray(np.maximum(p * each, 1).astype(np.int32)) for each in sizes)
        return backend.similar_sets(a_bits, b_bits, a_needs, b_needs, p + q)


def _jaccard(backend: Backend, rows: Array, others: Array) -> Array:
    """The share of the union that is not shared; 0 for two empty sets."""
    xp = backend.xp
    shared = xp.astype(
        backend.overlaps(backend.asarray(rows[:, 1:]), backend.asarray(others[:, 1:])), xp.float64
    )
    unions = xp.astype(rows[:, :1] + others[:, 0], xp.float64) - shared
    return (unions - shared) / xp.maximum(unions, xp.ones_like(unions))
