"""The card's soft memberships."""

import numpy as np

from gpuclust.backend.arrays import Array
from gpuclust.backend.cuda.catalog import THREADS
from gpuclust.backend.cuda.moments import CudaMoments
from gpuclust.backend.portable.memberships import Components, Memberships, Soft, SoftSums

#: The most float64 numbers that all blocks together get for their scratch and their sums (256 MB).
_MOST_HELD = 1 << 25


class CudaMemberships(CudaMoments, Soft):
    def soft_sums(self, X: Array, weights: Array | None, model: Components, origins: Array) -> SoftSums:
        xp, n, (k, d) = self.xp, X.shape[0], model.means.shape
        pairs, places = _pairs(d, model.full)
        threads, scratch = self._scratch(n, model, k * len(pairs))
        partial = self.zeros((threads // THREADS, k * len(pairs) + 1), xp.float64)
        shifts = xp.concat([self.zeros((k, 1), xp.float64), origins], axis=1)
        given = X, n, d, weights, *_arguments(model), shifts, self.asarray(pairs), len(pairs)
        self.run("soft_sums", threads, *given, scratch, partial)
        total = xp.sum(partial, axis=0)
        sums = xp.reshape(total[:-1], (k, len(pairs)))
        return SoftSums(sums[:, 0], sums[:, 1 : d + 1], sums[:, self.asarray(places)], total[-1:])

    def memberships(self, X: Array, model: Components, wanted: bool) -> Memberships:
        xp, n, (k, d) = self.xp, X.shape[0], model.means.shape
        threads, scratch = self._scratch(n, model, 0)
        labels, scores = self.empty(n, xp.int32), self.empty(n, xp.float64)
        shares = self.empty((n, k * wanted), xp.float64)
        self.run(
            "soft_rows",
            threads,
            X,
            n,
            d,
            *_arguments(model),
            scratch,
            labels,
            scores,
            shares if wanted else None,
        )
        return Memberships(labels, scores, shares)

    def _scratch(self, n: int, model: Components, sums: int) -> tuple[int, Array]:
        """The threads to launch, and their scratch."""
        each = (sum(model.means.shape) + 2) * THREADS
        blocks = min(self.blocks(n, waves=2), max(_MOST_HELD // (each + sums), 1))
        return blocks * THREADS, self.empty(blocks * each, self.xp.float64)


def _arguments(model: Components) -> tuple[object, ...]:
    return model.means, model.whiteners, model.offsets, model.means.shape[0], model.full, model.fuzziness


def _pairs(d: int, full: bool) -> tuple[np.ndarray, np.ndarray]:
    """The products of (1, features) that are summed, and which of them each entry of the seconds is."""
    first, second = np.tril_indices(d) if full else np.diag_indices(d)
    with_one = np.column_stack([np.arange(d + 1), np.zeros(d + 1, int)])
    pairs = np.vstack([with_one, np.column_stack([first, second]) + 1]).astype(np.int32)
    places = d + 1 + np.arange(len(first))
    if not full:
        return pairs, places
    square = np.empty((d, d), np.int64)
    square[first, second] = square[second, first] = places
    return pairs, square
