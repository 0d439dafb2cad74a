"""The primitives of linkages, in plain array-API code. Every backend returns the same bits.

Each operation is float64 and rounded on its own, in the order written; indices are int64. A *triangle*
holds the distances of m clusters in SciPy's condensed order. A cluster's *softness* is 1/2n under Ward's
linkage and 1/2 under any other.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

from gpuclust.backend.arrays import Array
from gpuclust.backend.condensed import place, row_start
from gpuclust.backend.portable.distances import Distances


class Unions(NamedTuple):
    """What a round leaves of a triangle's clusters: new cluster c joins old `first[c]` and `second[c]`.

    Where x and y are the distances of those two to some cluster, that of c is
    (x + (y − x) × shares[c]) − shifts[c].
    """

    #: Ascending.
    first: Array
    #: Above `first`; or equal to it, with a shift of 0, for a cluster that stays as it is.
    second: Array
    shares: Array
    shifts: Array


class Hierarchy(Distances):
    """Nearest clusters, and merges in a triangle."""

    def closest_in_triangle(self, triangle: Array, softness: Array, groups: Array) -> tuple[Array, Array]:
        """For each cluster i: the j of least distance / (softness[i] + softness[j]), and that cost.

        Only clusters of another group count, and there is one. The lowest index wins a tie.
        """
        m = softness.shape[0]
        every = self.arange(m)

        def costs(piece: slice) -> Array:
            cost = self._entries(triangle, m, every[piece], every) / (softness[piece][:, None] + softness)
            return self.xp.where(groups[piece][:, None] == groups, math.inf, cost)

        return self._least(map(costs, self.pieces(m, m)))

    def merge_triangle(self, triangle: Array, m: int, unions: Unions, greatest: bool) -> Array:
        """The triangle of the new clusters. It overwrites the start of the old one, of which it is a view.

        For new clusters a < b, the two columns of b are combined first, and then the two rows of a.
        With `greatest`, combining takes the greater distance in place of the formula of `Unions`.

        New row a needs no old row before `first[a]`, and ends no later than that row does. So a block of
        rows may be written as soon as it, and all before it, have been computed.
        """
        xp = self.xp
        first, second, shares, shifts = unions
        k = unions.first.shape[0]

        def combine(x: Array, y: Array, share: Array, shift: Array) -> Array:
            return xp.maximum(x, y) if greatest else (x + (y - x) * share) - shift

        for piece in self.pieces(k - 1, k):
            later = slice(piece.start + 1, k)
            x, y = (
                combine(
                    self._entries(triangle, m, rows[piece], first[later]),
                    self._entries(triangle, m, rows[piece], second[later]),
                    shares[later],
                    shifts[later],
                )
                for rows in (first, second)
            )
            block = combine(x, y, shares[piece][:, None], shifts[piece][:, None])
            above = self.arange(piece.start, piece.stop)[:, None] < self.arange(later.start, k)
            triangle[row_start(piece.start, k) : row_start(piece.stop, k)] = block[above]
        return triangle[: k * (k - 1) // 2]

    def _entries(self, triangle: Array, m: int, rows: Array, columns: Array) -> Array:
        """A block of the square matrix. What it holds for the diagonal has no meaning."""
        xp = self.xp
        low, high = xp.minimum(rows[:, None], columns), xp.maximum(rows[:, None], columns)
        places = xp.where(low == high, 0, place(low, high, m))
        return xp.reshape(xp.take(triangle, xp.reshape(places, (-1,))), places.shape)

    def _least(self, blocks: Iterator[Array]) -> tuple[Array, Array]:
        xp = self.xp
        places, values = zip(
            *((xp.argmin(each, axis=1), xp.min(each, axis=1)) for each in blocks), strict=True
        )
        return xp.astype(xp.concat(places), xp.int64), xp.concat(values)
