"""The launch code of kernels/shortlist.cu, a float32 screen for searches by Euclidean distance."""

from collections.abc import Callable

from gpuclust.backend.arrays import Array
from gpuclust.backend.cuda.arrays import CudaArrays
from gpuclust.backend.cuda.frames import frames_of
from gpuclust.backend.cuda.tiles import column_runs


def shortlist(
    backend: CudaArrays,
    X: Array,
    Y: Array,
    groups: tuple[Array, Array] | None,
    queries: Array = None,
    softness: Array = None,
    spreads: Array = None,
) -> tuple[Array, Array]:
    """For each row of X: the row of Y of least cost, or -1 if the screen cannot tell; and that cost.

    The cost is the reference distance. With `queries`, X is those rows of Y and it is the cost of a merge.
    """
    xp, (n, d), m = backend.xp, X.shape, Y.shape[0]
    frame, (runs, threads) = frames_of(backend, Y).wide, column_runs(backend, n, m)
    x, y, costs = (backend.empty(shape, xp.float32) for shape in (X.shape, Y.shape, (m, 2)))
    backend.run("frame_rows", n * d, X, n, d, frame, x)
    backend.run("frame_rows", m * d, Y, m, d, frame, y)
    backend.run("frame_costs", m, softness, spreads, m, frame, costs)
    lists = backend.empty((n, runs, 2), xp.float32), backend.empty((n, runs), xp.int32), runs
    backend.run("bound_costs", threads, x, n, y, m, d, queries, costs, *(groups or (None, None)), *lists)
    found = backend.empty(n, xp.int64), backend.empty(n, xp.float64)
    backend.run("confirm", n, X, n, Y, d, frame, x, queries, softness, spreads, *lists, *found)
    return found


def settle(
    backend: CudaArrays, found: tuple[Array, Array], exactly: Callable[[Array], tuple[Array, Array]]
) -> tuple[Array, Array]:
    """Complete a shortlist, where `exactly(rows)` searches for some rows with no screen."""
    xp, doubtful = backend.xp, found[0] < 0
    rows = xp.nonzero(doubtful)[0]
    if rows.shape[0]:
        for column, values in zip(found, exactly(rows), strict=True):
            column[doubtful] = values
    return found
