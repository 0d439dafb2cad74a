"""The CPU backend: thin adapters from the primitives to the Numba kernels of `gpuclust_cpu`."""

from gpuclust.backend.cpu.cells import CpuCells
from gpuclust.backend.cpu.centroids import CpuCentroids
from gpuclust.backend.cpu.distances import CpuDistances
from gpuclust.backend.cpu.graphs import CpuGraphs
from gpuclust.backend.cpu.hierarchy import CpuHierarchy
from gpuclust.backend.cpu.medoids import CpuMedoids
from gpuclust.backend.cpu.memberships import CpuMemberships
from gpuclust.backend.cpu.moments import CpuMoments
from gpuclust.backend.cpu.sparse import CpuSparse
from gpuclust.backend.portable import Backend


class CpuBackend(
    CpuSparse,
    CpuCells,
    CpuMemberships,
    CpuGraphs,
    CpuHierarchy,
    CpuMedoids,
    CpuMoments,
    CpuDistances,
    CpuCentroids,
    Backend,
):
    """NumPy arrays and threaded, vectorised kernels."""

    name = "cpu"
