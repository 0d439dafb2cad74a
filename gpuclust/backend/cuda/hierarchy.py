"""The card's nearest clusters, and merges in a triangle."""

from gpuclust.backend.arrays import Array
from gpuclust.backend.condensed import row_start
from gpuclust.backend.cuda.distances import CudaDistances
from gpuclust.backend.portable.hierarchy import Hierarchy, Unions


class CudaHierarchy(CudaDistances, Hierarchy):
    """The primitives of linkages."""

    def closest_in_triangle(self, triangle: Array, softness: Array, groups: Array) -> tuple[Array, Array]:
        m = softness.shape[0]
        return self.search("lead_triangle", m, m, triangle, m, softness, groups)

    def merge_triangle(self, triangle: Array, m: int, unions: Unions, greatest: bool) -> Array:
        k = unions.first.shape[0]
        for piece in self.pieces(k - 1, k):
            start, stop = row_start(piece.start, k), row_start(piece.stop, k)
            rows = self.empty(stop - start, self.xp.float64)
            self.run(
                "merge_rows", rows.size, triangle, m, *unions, greatest, k, piece.start, piece.stop, rows
            )
            triangle[start:stop] = rows
        return triangle[: k * (k - 1) // 2]
