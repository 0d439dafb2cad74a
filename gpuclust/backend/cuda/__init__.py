"""The CUDA backend: CuPy arrays, and launch code for the kernels in kernels/. See docs/cuda.md."""

from gpuclust.backend.cuda.cells import CudaCells
from gpuclust.backend.cuda.graphs import CudaGraphs
from gpuclust.backend.cuda.hierarchy import CudaHierarchy
from gpuclust.backend.cuda.medoids import CudaMedoids
from gpuclust.backend.cuda.memberships import CudaMemberships
from gpuclust.backend.cuda.sparse import CudaSparse
from gpuclust.backend.portable import Backend


class CudaBackend(CudaGraphs, CudaHierarchy, CudaMedoids, CudaMemberships, CudaCells, CudaSparse, Backend):
    """Every primitive, on CuPy's current device."""
