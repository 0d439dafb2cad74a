"""The sizes of grids for the kernels that are built on kernels/tile.cuh."""

from gpuclust.backend.cuda.arrays import CudaArrays
from gpuclust.backend.cuda.catalog import THREADS
from gpuclust.backend.metrics import COMPOSED, Metric

_SIDE = 64


def tile_threads(n: int, m: int) -> int:
    """The threads that give each tile of an (n, m) matrix a block."""
    return -(-n // _SIDE) * -(-m // _SIDE) * THREADS


def column_runs(backend: CudaArrays, n: int, m: int) -> tuple[int, int]:
    """Into how many runs a search cuts m columns so that n rows fill the card, and the threads for that."""
    runs = min(-(-m // _SIDE), -(-16 * backend.card.multiprocessors // -(-n // _SIDE)))
    return runs, runs * tile_threads(n, 1)


def tiles_suit(metric: Metric, m: int) -> bool:
    """With fewer than 16 columns, most of a tile would be padding."""
    return m >= 16 and metric.term not in ("power", "divergence", "dtw", *COMPOSED) and not metric.over
