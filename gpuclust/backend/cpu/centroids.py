"""The CPU's forms of the primitives of K-means and ISODATA."""

from collections.abc import Callable

import numpy as np

from gpuclust.backend.arrays import is_half
from gpuclust.backend.cpu.assigner import CpuAssigner, nearest_center
from gpuclust.backend.cpu.summing import NO_WEIGHTS, add_rows, empty_digits
from gpuclust.backend.portable.centroids import Allocate, Assigner, Centroids
from gpuclust.backend.sums import Extent, Grid, Sums
from gpuclust_cpu.compiling import read_only
from gpuclust_cpu.kernels import deciding, digits, reference, restarts, updating
from gpuclust_cpu.simd import LANES64, aligned
from gpuclust_cpu.threads import grain_for, run

#: For more than so many of the largest keys, a partition is quicker than the maxima of runs.
_MANY_LARGEST = 256


def in_pieces(kernel: Callable[..., None], n: int, cost: float, *arguments: object) -> None:
    run(lambda _, start, stop: kernel(*arguments, start, stop), n, grain_for(n, cost))


def _with_padding(sums: np.ndarray) -> np.ndarray:
    """Digits as a C-contiguous array: with no copy, if they are the first columns of one."""
    k, places, _ = sums.shape
    width = sums.strides[1] // 8
    if sums.strides != (places * width * 8, width * 8, 8) or width < sums.shape[2]:
        return read_only(sums)
    return np.lib.stride_tricks.as_strided(sums, (k, places, width), writeable=False)


class CpuCentroids(Centroids):
    """See `Centroids` for what each method returns."""

    def extent(self, values: np.ndarray) -> Extent:
        if is_half(values) or values.dtype.kind != "f":
            return super().extent(values)
        flat, found = read_only(values).reshape(-1), []
        run(
            lambda _, *piece: found.append(digits.size_range(flat, *piece)),
            flat.size,
            grain_for(flat.size, 4),
        )
        peaks, floors = np.array(found).T
        return Extent.of(float(peaks.max()), float(floors.min()), 24 if values.itemsize == 4 else 53)

    def squared_distances(self, X: np.ndarray, centers: np.ndarray) -> np.ndarray:
        panels = reference.as_panels(centers)
        out = np.empty((len(X), len(panels) * LANES64))
        in_pieces(reference.distance_matrix, len(X), panels.size, read_only(X), panels, out)
        return out[:, : len(centers)]

    def nearest_center(self, X: np.ndarray, centers: np.ndarray) -> np.ndarray:
        return nearest_center(X, centers)

    def squared_errors(self, X: np.ndarray, centers: np.ndarray, labels: np.ndarray) -> np.ndarray:
        out = np.empty(len(X))
        inputs = map(read_only, (X, centers, labels.astype(np.int32, copy=False)))
        in_pieces(reference.own_distances, len(X), 10 * X.shape[1], *inputs, out)
        return out

    def sum_by_label(
        self, X: np.ndarray, labels: np.ndarray, n_labels: int, weights: np.ndarray | None, grid: Grid
    ) -> Sums:
        sums = empty_digits(n_labels, X.shape[1] + 1, grid)
        add_rows(sums, X, weights, labels, grid)
        return Sums(grid, sums[..., : X.shape[1] + 1])

    def move_centers(
        self, sums: Sums, centers: np.ndarray, unit: bool = False
    ) -> tuple[np.ndarray, np.ndarray]:
        means, report = np.empty(centers.shape), np.empty((2, len(centers)))
        inputs = _with_padding(sums.digits), sums.grid.unit, read_only(centers), unit
        in_pieces(updating.move_centers, len(centers), 20 * centers.shape[1], *inputs, means, report)
        return means, report

    def assigner(
        self, X: np.ndarray, weights: np.ndarray | None, grid: Grid, allocate: Allocate | None = None
    ) -> Assigner:
        if X.size <= 2000:  # Bounds would cost more calls than they save arithmetic.
            return super().assigner(X, weights, grid)
        return CpuAssigner(X, weights, grid, allocate)

    def nearest_in_batch(self, X: np.ndarray, centers: np.ndarray) -> np.ndarray:
        labels = np.empty(X.shape[:2], np.int32)
        cost = X.shape[1] * centers.shape[1] * (X.shape[2] + 16)
        in_pieces(deciding.label_tables, len(X), cost, read_only(X), read_only(centers), labels)
        return labels.ravel()

    def assign_many(
        self, X: np.ndarray, weights: np.ndarray | None, grid: Grid, centers: np.ndarray
    ) -> tuple[Sums, np.ndarray]:
        (r, k, d), panels = centers.shape, reference.as_panels(centers)
        sums, errors = (
            aligned((r * k, grid.places, digits.digit_width(d + 1)), np.int64),
            np.empty((r, len(X))),
        )
        inputs = read_only(X), NO_WEIGHTS if weights is None else read_only(weights), panels, grid.scale
        in_pieces(restarts.assign_restarts, r, len(X) * (panels[0].size + 100), *inputs, sums, errors)
        return Sums(grid, sums.reshape(r, k, grid.places, -1)[..., : d + 1]), errors

    def plus_plus(self, X: np.ndarray, weights: np.ndarray, uniforms: np.ndarray) -> np.ndarray:
        r, k, _ = uniforms.shape
        chosen = np.empty((r, k), np.int64)
        inputs = map(read_only, (X, weights, uniforms))
        in_pieces(restarts.plus_plus, r, k * len(X) * (8 * X.shape[1] + 50), *inputs, chosen)
        return chosen

    def largest(self, keys: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        if not _MANY_LARGEST < count < len(keys):
            return super().largest(keys, count)
        contenders = np.flatnonzero(keys >= np.partition(keys, -count)[-count])
        best = contenders[np.argsort(-keys[contenders], kind="stable")[:count]]
        return best, keys[best]

    def lottery(
        self, stakes: np.ndarray, first_row: int, seed: int, count: int
    ) -> tuple[np.ndarray, np.ndarray]:
        keys = np.empty(len(stakes))
        in_pieces(reference.lottery_keys, len(keys), 10, read_only(stakes), first_row, np.uint64(seed), keys)
        return self.largest(keys, count)
