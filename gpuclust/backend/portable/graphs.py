"""ROCK's neighbours and links, on sets kept as bits. All the arithmetic is on whole numbers.

n sets are an (n, words) uint32 array, with at least one row and one word. Bit b of word w (the bit worth
2^b) says whether the set holds member 32w + b.
"""

from gpuclust.backend.arrays import Array
from gpuclust.backend.portable.distances import Distances

WORD_BITS = 32


class Graphs(Distances):
    """Intersections of sets."""

    def overlaps(self, A: Array, B: Array) -> Array:
        """The (n, m) int32 matrix of how many members A[i] and B[j] share."""
        xp = self.xp
        width = A.shape[1] * WORD_BITS
        kind = xp.float32 if width <= 2**24 else xp.float64  # Sums of that many zeros and ones are exact.
        shared = self.zeros((A.shape[0], B.shape[0]), xp.int32)
        for columns in self.pieces(B.shape[0], width // 16):
            right = self._unpack(B[columns, :], kind).T
            for rows in self.pieces(A.shape[0], max(right.shape)):
                shared[rows, columns] = xp.astype(self._unpack(A[rows, :], kind) @ right, xp.int32)
        return shared

    def similar_sets(self, A: Array, B: Array, a_needs: Array, b_needs: Array, worth: int) -> Array:
        """For each set of A, the set of all j with worth × |A[i] ∩ B[j]| ≥ a_needs[i] + b_needs[j].

        The needs are int32, and neither side overflows it. Returns (n, ⌈m/32⌉) uint32; spare bits are 0.
        """
        xp = self.xp
        m = B.shape[0]
        words = -(-m // WORD_BITS)
        places = xp.astype(self.arange(WORD_BITS), xp.uint32)
        found = []
        for rows in self.pieces(A.shape[0], m):
            bits = self.zeros((rows.stop - rows.start, words * WORD_BITS), xp.uint32)
            enough = self.overlaps(A[rows, :], B) * worth >= a_needs[rows][:, None] + b_needs
            bits[:, :m] = xp.astype(enough, xp.uint32)
            found.append(xp.sum(xp.reshape(bits, (-1, words, WORD_BITS)) << places, axis=2, dtype=xp.uint32))
        return xp.concat(found)

    def _unpack(self, sets: Array, dtype: object) -> Array:
        xp = self.xp
        bits = (sets[:, :, None] >> xp.astype(self.arange(WORD_BITS), xp.uint32)) & 1
        return xp.astype(xp.reshape(bits, (sets.shape[0], -1)), dtype)
