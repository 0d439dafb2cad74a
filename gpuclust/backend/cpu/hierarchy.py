"""The CPU's nearest clusters and merges in a triangle."""

import numpy as np

from gpuclust.backend.arrays import Array
from gpuclust.backend.condensed import row_start
from gpuclust.backend.portable.hierarchy import Hierarchy, Unions
from gpuclust_cpu import threads
from gpuclust_cpu.compiling import read_only
from gpuclust_cpu.kernels import hierarchy as kernels
from gpuclust_cpu.simd import LANES64, aligned

#: The entries of a new triangle that are computed between two waits for all threads.
MERGE_BLOCK = 1 << 21


class CpuHierarchy(Hierarchy):
    """A triangle is streamed."""

    def closest_in_triangle(self, triangle: Array, softness: Array, groups: Array) -> tuple[Array, Array]:
        m = len(softness)
        workers = threads.thread_count()
        lines = aligned((2 + 2 * workers, (m // LANES64 + 2) * LANES64), np.float64)
        lines[:2], lines[2:] = np.nan, np.inf
        lines[:2, :m] = softness, groups
        found, costs = lines[2::2], lines[3::2]

        def scan(worker: int, start: int, stop: int) -> None:
            kernels.closest_in_rows(
                read_only(triangle), m, *lines[:2], start, stop, found[worker], costs[worker]
            )

        threads.run(scan, m, max(1, (1 << 20) // m), workers)
        lowest = costs.min(axis=0)
        return np.where(costs == lowest, found, np.inf).min(axis=0)[:m].astype(np.int64), lowest[:m]

    def merge_triangle(self, triangle: Array, m: int, unions: Unions, greatest: bool) -> Array:
        k = len(unions.first)
        arrays = tuple(map(read_only, unions))
        merged = np.flatnonzero(unions.first != unions.second)

        def compute(start: int, stop: int, out: np.ndarray) -> None:
            def rows(_: int, low: int, high: int) -> None:
                skip = row_start(start + low, k) - row_start(start, k)
                kernels.merged_rows(
                    triangle, m, arrays, merged, greatest, start + low, start + high, out[skip:]
                )

            threads.run(rows, stop - start, max(1, (1 << 17) // (k - start)))

        start = 0
        spare = np.empty(min(MERGE_BLOCK + k, len(triangle)))
        while start < k - 1:
            stop = min(start + max(1, MERGE_BLOCK // (k - start)), k - 1)
            target = triangle[row_start(start, k) : row_start(stop, k)]
            if row_start(stop, k) <= row_start(
                int(unions.first[start]), m
            ):  # Clear of all that is still read.
                compute(start, stop, target)
            else:
                compute(start, stop, spare)
                target[:] = spare[: len(target)]
            start = stop
        return triangle[: k * (k - 1) // 2]
