"""Nearest centres for many features: the launch code of coding.cu, packing.cu and tensor.cu.

Nothing here reads back. The sizes are those of kernels/codes.cuh and kernels/tensor_tile.cuh.
"""

from gpuclust.backend.arrays import Array
from gpuclust.backend.cuda.arrays import CudaArrays
from gpuclust.backend.cuda.catalog import THREADS, kernels
from gpuclust.backend.cuda.frames import frames_of, padded
from gpuclust.backend.cuda.ledger import NO_SUMS, Ledger
from gpuclust.backend.cuda.margins import code_margin, finalist_margin

TILE = 64
SLAB_FEATURES = 128
SLAB_BYTES = 9216
_CHUNK = 1536
_STACK_BYTES = 16 * 80
_MAX_REGIONS = 16
#: A region has its own copy of the centres, at 5 bytes a feature. So it needs this many rows for each centre.
_ROWS_PER_CENTER = 8
_BLOCKS_PER_MULTIPROCESSOR = 2


class TensorScreen:
    """A `Screen` on the tensor cores, from int8 codes of the rows. It is laid out for about k centres."""

    def __init__(self, backend: CudaArrays, X: Array, weights: Array | None, k: int) -> None:
        self._backend, self._X, self._weights = backend, X, weights
        xp, (n, d) = backend.xp, X.shape
        self._regions = max(1, min(n // (_ROWS_PER_CENTER * k), _MAX_REGIONS))
        self._frames = frames_of(backend, X, self._regions)
        # The screen reads whole slabs, and so past the last row's end.
        self._codes = backend.empty((n * padded(d, 16) + SLAB_FEATURES) // 4, xp.uint32)
        self._notes = backend.empty((n, 4), xp.float32)
        self._sizes, placed = backend.zeros((2, _MAX_REGIONS), xp.uint32)
        given = X, n, d, *self._frames, self._regions
        backend.run("code_rows", 8 * n, *given, self._codes, self._notes, self._sizes)
        self._order = backend.empty(padded(n, _CHUNK) + (self._regions - 1) * _CHUNK, xp.uint32)
        backend.run("order_rows", n, self._notes, n, self._sizes, placed, self._order, self._order.size)

        self.labels = backend.empty(n, xp.int32)
        #: For each row, in the frame: how far its centre is at most, and how far every other is at least.
        self.bounds = backend.empty((n, 2), xp.float32)
        #: The tiles that the last step scored, for each 32 places in the order of the rows.
        self.reaches = backend.empty(self._order.size // 32, xp.int32)
        self._last: Array = None  # The centres for which the bounds hold.

    def assign(self, centers: Array, ledger: Ledger = NO_SUMS, fresh: bool = True) -> Array:
        backend, xp, (k, d) = self._backend, self._backend.xp, centers.shape
        tiles, slabs_per_tile = -(-k // TILE), -(-d // SLAB_FEATURES)
        if fresh:
            self._last = backend.empty((k, d), xp.float64)
        drifts, lengths = backend.empty((2, k), xp.float32)
        slabs = backend.empty((self._regions * tiles * slabs_per_tile + 1, SLAB_BYTES), xp.uint8)
        tickets = backend.empty((), xp.uint32)
        moved = backend.empty((), xp.int64)
        shape = fresh, k, d, self._frames.wide, self._regions
        backend.run("begin_step", 32 * k, centers, self._last, *shape, drifts, lengths, slabs, tickets, moved)

        margins = backend.empty((self._regions, k), xp.float32)
        framed = backend.empty((self._regions, k, padded(d, 32)), xp.float32)
        ranks, ranked = backend.empty((2, k), xp.int32)
        tilt = backend.empty((), xp.float32)
        coded = tilt, slabs, margins, framed, ranks, ranked
        tile_drifts = backend.empty(tiles, xp.float32)
        threads = 32 * self._regions * tiles * TILE
        given = centers, *shape, *code_margin(d), drifts, lengths
        backend.run("code_centers", threads, *given, *coded, tile_drifts)

        chunks = self._order.size // _CHUNK
        needs = self._order, self._order.size, None if fresh else drifts, tile_drifts, k
        backend.run("sort_rows", THREADS * chunks, *needs, self.labels, self.bounds, self.reaches)

        name = "assign_tensor<true>" if slabs_per_tile > 1 else "assign_tensor<false>"
        block_threads = kernels()[name].threads
        blocks = backend.blocks(self._X.shape[0], _BLOCKS_PER_MULTIPROCESSOR, block_threads)
        # On a crowded card fewer blocks run, so that their stacks take at most eight float64 temporaries.
        affordable = 64 * backend.block_elements // (block_threads * _STACK_BYTES)
        threads = block_threads * max(1, min(blocks, affordable))
        stacks = backend.empty((threads, _STACK_BYTES), xp.uint8)
        rows = self._X, d, self._frames.wide, self._frames.narrow, self._codes, self._notes
        batches = self._sizes, self._order, chunks, self.reaches, tickets
        contests = centers, k, *coded, *code_margin(d), *finalist_margin(d), stacks, self.bounds, self.labels
        backend.run(name, threads, *rows, *batches, *contests, self._weights, *ledger, moved)
        return moved
