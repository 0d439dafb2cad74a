"""The CUDA backend: CuPy arrays, and launch code for the kernels in kernels/. See docs/cuda.md."""

from gpuclust.backend.cuda.graphs import CudaGraphs
from gpuclust.backend.cuda.hierarchy import CudaHierarchy
from gpuclust.backend.cuda.medoids import CudaMedoids
from gpuclust.backend.cuda.moments import CudaMoments
from gpuclust.backend.portable import Backend


class CudaBackend(CudaGraphs, CudaHierarchy, CudaMedoids, CudaMoments, Backend):
    """Every primitive, on CuPy's current device."""
