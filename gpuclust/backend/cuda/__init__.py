"""The CUDA backend: CuPy arrays, and launch code for the kernels in kernels/. docs/cuda.md describes them."""

from gpuclust.backend.cuda.centroids import CudaCentroids
from gpuclust.backend.portable import Backend


class CudaBackend(CudaCentroids, Backend):
    """Every primitive, on CuPy's current device."""
