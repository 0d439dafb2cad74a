"""The card's nearest clusters, and merges in a triangle."""

from gpuclust.backend.arrays import Array
from gpuclust.backend.cuda.distances import CudaDistances
from gpuclust.backend.portable.hierarchy import Clusters, Hierarchy, Unions, row_start


class CudaHierarchy(CudaDistances, Hierarchy):
    """The primitives of linkages."""

    def closest_clusters(self, clusters: Clusters, queries: Array, groups: Array) -> tuple[Array, Array]:
        xp, n, (m, d) = self.xp, queries.shape[0], clusters.means.shape
        rows = xp.take(clusters.means, queries, axis=0), n, clusters.means, m, d
        costs = queries, clusters.softness, clusters.spreads
        found = self.search("lead_clusters", n, m, *rows, *costs, xp.take(groups, queries), groups)
        return found.indices[:, 0], found.distances[:, 0]

    def closest_in_triangle(self, triangle: Array, softness: Array, groups: Array) -> tuple[Array, Array]:
        m = softness.shape[0]
        found = self.search("lead_triangle", m, m, triangle, m, softness, groups)
        return found.indices[:, 0], found.distances[:, 0]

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
