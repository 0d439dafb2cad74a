"""The CPU's intersections of sets."""

import numpy as np

from gpuclust.backend.arrays import Array
from gpuclust.backend.portable.graphs import Graphs
from gpuclust_cpu import threads
from gpuclust_cpu.compiling import read_only
from gpuclust_cpu.kernels import sets


class CpuGraphs(Graphs):
    """Vectorised population counts, on all threads."""

    def overlaps(self, A: Array, B: Array) -> Array:
        A, tiles, out = read_only(A), sets.tiled(B), np.empty((len(A), len(B)), np.int32)
        grain = threads.grain_for(len(A), tiles.size, sets.TILE)
        threads.run(
            lambda _, start, stop: sets.overlaps(A[start:stop], tiles, out[start:stop]), len(A), grain
        )
        return out

    def similar_sets(self, A: Array, B: Array, a_needs: Array, b_needs: Array, worth: int) -> Array:
        A = read_only(A)
        a_needs = read_only(a_needs)
        tiles = sets.tiled(B)
        spare = -len(B) % sets.TILE
        b_needs = np.pad(b_needs, (0, spare))
        out = np.empty((len(A), len(tiles)), np.uint32)

        def work(_: int, start: int, stop: int) -> None:
            sets.similar(A[start:stop], tiles, a_needs[start:stop], b_needs, worth, out[start:stop])

        threads.run(work, len(A), threads.grain_for(len(A), tiles.size, sets.TILE))
        out[:, -1] &= 0xFFFFFFFF >> spare
        return out
