"""The frames in which the screens see rows and centres: the launch code of kernels/frames.cu."""

from typing import NamedTuple

from gpuclust.backend.arrays import Array
from gpuclust.backend.cuda.arrays import CudaArrays
from gpuclust.backend.cuda.catalog import THREADS

#: Where a frame's origin begins, after its scale.
ORIGIN = 4


class Frames(NamedTuple):
    """A row for each frame. See kernels/frame.cuh."""

    wide: Array
    narrow: Array
    #: The origins, in the first frame.
    offsets: Array


def frames_of(backend: CudaArrays, X: Array, count: int = 1) -> Frames:
    """`count` frames of one scale, such that most rows are within 16 of an origin."""
    xp, (n, d) = backend.xp, X.shape
    width = padded(d, 32)
    wide = backend.empty((count, ORIGIN + width), xp.float64)
    narrow = backend.empty((count, ORIGIN + width), xp.float32)
    frames = Frames(wide, narrow, backend.empty((count, width), xp.float32))
    squares = backend.empty(THREADS, xp.float64)
    backend.run("find_origins", THREADS * width, X, n, d, count, wide, narrow)
    backend.run("measure_sample", 32 * THREADS, X, n, d, count, wide, squares)
    backend.run("find_scale", THREADS, squares, n, d, count, X.dtype == xp.float64, *frames)
    return frames


def padded(size: int, unit: int) -> int:
    return -(-size // unit) * unit
