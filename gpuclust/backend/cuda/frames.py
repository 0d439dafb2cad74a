"""The frames in which the screens see rows and centres. Only speed depends on them."""

from typing import NamedTuple

from gpuclust.backend.arrays import Array
from gpuclust.backend.cuda.arrays import CudaArrays

_SAMPLE = 1024


class Frames(NamedTuple):
    """A row for each frame: the scale, which all share, and then its origin. See kernels/screening.cuh."""

    wide: Array
    narrow: Array


def frames_of(backend: CudaArrays, X: Array, count: int = 1) -> Frames:
    """Frames such that most rows are within 16 of an origin.

    The first origin is a sample's median and the others are rows. The scale comes from a quantile, so that
    outliers and fill values do not decide it.
    """
    xp, (n, d), wide = backend.xp, X.shape, X.dtype == backend.xp.float64
    sample = xp.astype(X[:: -(-n // _SAMPLE), :], xp.float64)
    size = sample.shape[0]
    origins = xp.sort(sample, axis=0)[size // 2 : size // 2 + 1, :]
    if count > 1:
        origins = xp.concat([origins, xp.take(sample, backend.arange(1, count) * size // count, axis=0)])
    squares = backend.empty(size, xp.float64)
    backend.run(
        "nearest_in_sets", size, sample, size, d, origins, 1, count, backend.empty(size, xp.int32), squares
    )
    place = size - 1 - xp.reshape(xp.count_nonzero(squares), (1,)) // 8
    # The limits keep what underflows, in a screen or in a reference distance, below the margins' floors.
    shortest, longest = (2.0**-396, 2.0**404) if wide else (2.0**-56, 2.0**104)
    typical = xp.minimum(xp.maximum(xp.sqrt(xp.take(xp.sort(squares), place)), shortest), longest)

    frames = backend.zeros((count, 1 + d + -d % 32), xp.float64)
    frames[:, :1], frames[:, 1 : 1 + d] = 16 / typical, origins
    if wide:
        narrow = backend.zeros(frames.shape, xp.float32)
        narrow[:, 0] = 1
        return Frames(frames, narrow)
    narrow = xp.astype(frames, xp.float32)
    return Frames(xp.astype(narrow, xp.float64), narrow)
