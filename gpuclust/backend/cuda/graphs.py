"""The card's intersections of sets."""

from gpuclust.backend.arrays import Array
from gpuclust.backend.cuda.distances import CudaDistances
from gpuclust.backend.cuda.tiles import tile_threads
from gpuclust.backend.portable.graphs import WORD_BITS, Graphs


class CudaGraphs(CudaDistances, Graphs):
    """Intersections of sets."""

    def overlaps(self, A: Array, B: Array) -> Array:
        (n, words), m = A.shape, B.shape[0]
        out = self.empty((n, m), self.xp.int32)
        self.run("overlaps", tile_threads(n, m), A, n, B, m, words, out)
        return out

    def similar_sets(self, A: Array, B: Array, a_needs: Array, b_needs: Array, worth: int) -> Array:
        (n, words), m = A.shape, B.shape[0]
        out = self.empty((n, -(-m // WORD_BITS)), self.xp.uint32)
        self.run("similar_sets", tile_threads(n, m), A, n, B, m, words, a_needs, b_needs, worth, out)
        return out
