"""The CPU's forms of the primitives of K-means and ISODATA."""

from collections.abc import Callable

import numpy as np

from gpuclust.backend.cpu.assigner import NO_WEIGHTS, CpuAssigner, nearest_center, sum_workers
from gpuclust.backend.portable.centroids import Allocate, Assigner, Centroids
from gpuclust.backend.sums import Extent, Grid, Sums
from gpuclust_cpu.compiling import read_only
from gpuclust_cpu.kernels import digits, reference, restarts
from gpuclust_cpu.simd import LANES64, aligned
from gpuclust_cpu.threads import grain_for, run, thread_count


def _in_pieces(kernel: Callable[..., None], n: int, cost: float, *arguments: object) -> None:
    run(lambda _, start, stop: kernel(*arguments, start, stop), n, grain_for(n, cost))


def _summed(
    kernel: Callable[..., None],
    X: np.ndarray,
    other: np.ndarray,
    labels: np.ndarray,
    shape: tuple[int, int],
    grid: Grid,
) -> Sums:
    """Run a kernel of `digits` with sums of `shape` (labels, columns) for each worker, and add those."""
    padded = shape[0], grid.places, digits.digit_width(shape[1])
    grain = grain_for(len(X), 8 * padded[1] * padded[2])
    parts = aligned((sum_workers(X, padded, min(thread_count(), -(-len(X) // grain))), *padded), np.int64)
    inputs = read_only(X), read_only(other), read_only(labels.astype(np.int32, copy=False)), grid.scale
    run(lambda worker, start, stop: kernel(*inputs, parts[worker], start, stop), len(X), grain, len(parts))
    return Sums(grid, parts.sum(axis=0)[..., : shape[1]])


class CpuCentroids(Centroids):
    """See `Centroids` for what each method returns."""

    def extent(self, values: np.ndarray) -> Extent:
        if values.dtype.kind != "f":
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
        _in_pieces(reference.distance_matrix, len(X), panels.size, read_only(X), panels, out)
        return out[:, : len(centers)]

    def nearest_center(self, X: np.ndarray, centers: np.ndarray) -> np.ndarray:
        return nearest_center(X, centers)

    def squared_errors(self, X: np.ndarray, centers: np.ndarray, labels: np.ndarray) -> np.ndarray:
        out = np.empty(len(X))
        inputs = map(read_only, (X, centers, labels.astype(np.int32, copy=False)))
        _in_pieces(reference.own_distances, len(X), 10 * X.shape[1], *inputs, out)
        return out

    def sum_by_label(
        self, X: np.ndarray, labels: np.ndarray, n_labels: int, weights: np.ndarray | None, grid: Grid
    ) -> Sums:
        weights = NO_WEIGHTS if weights is None else weights
        return _summed(digits.sum_rows, X, weights, labels, (n_labels, X.shape[1] + 1), grid)

    def spread_by_label(
        self, X: np.ndarray, centers: np.ndarray, labels: np.ndarray, grid: Grid, root_grid: Grid
    ) -> tuple[Sums, Sums]:
        errors = self.squared_errors(X, centers, labels)
        roots = self.sum_by_label(np.sqrt(errors, out=errors)[:, None], labels, len(centers), None, root_grid)
        squares = _summed(digits.sum_squared_gaps, X, centers, labels, centers.shape, grid)
        return squares, Sums(root_grid, roots.digits[..., :1])

    def assigner(
        self, X: np.ndarray, weights: np.ndarray | None, grid: Grid, allocate: Allocate | None = None
    ) -> Assigner:
        return CpuAssigner(self, X, weights, grid, allocate)

    def assign_many(
        self, X: np.ndarray, weights: np.ndarray | None, grid: Grid, centers: np.ndarray
    ) -> tuple[Sums, np.ndarray]:
        (r, k, d), panels = centers.shape, reference.as_panels(centers)
        sums, errors = (
            aligned((r * k, grid.places, digits.digit_width(d + 1)), np.int64),
            np.empty((r, len(X))),
        )
        inputs = read_only(X), NO_WEIGHTS if weights is None else read_only(weights), panels, grid.scale
        _in_pieces(restarts.assign_restarts, r, len(X) * (panels[0].size + 100), *inputs, sums, errors)
        return Sums(grid, sums.reshape(r, k, grid.places, -1)[..., : d + 1]), errors

    def _best_trial(
        self, X: np.ndarray, trials: np.ndarray, closest: np.ndarray, worth: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        (r, t), n, panels = trials.shape, len(X), reference.as_panels(X[trials])
        lanes = panels.shape[1] * LANES64
        after, totals = np.empty((r, n, lanes)), aligned((thread_count(), r + 1, lanes), np.int64)
        inputs = read_only(X), panels, read_only(closest), read_only(worth), after
        grain = grain_for(r * n, panels[0].size + 30)
        run(
            lambda worker, *piece: reference.try_centers(*inputs, totals[worker], *piece),
            r * n,
            grain,
            len(totals),
        )
        restart, best = np.arange(r), totals.sum(axis=0)[:r, :t].argmin(axis=1)
        return trials[restart, best], after[restart, :, best]

    def lottery(
        self, stakes: np.ndarray, first_row: int, seed: int, count: int
    ) -> tuple[np.ndarray, np.ndarray]:
        keys = np.empty(len(stakes))
        _in_pieces(reference.lottery_keys, len(keys), 10, read_only(stakes), first_row, np.uint64(seed), keys)
        return self.largest(keys, count)
