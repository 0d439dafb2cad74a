"""The card's nearest centres and exact sums."""

import math
from typing import Any

import numpy as np

from gpuclust.backend.arrays import Array, is_half
from gpuclust.backend.cuda.arrays import CudaArrays
from gpuclust.backend.cuda.assigner import CudaAssigner, screen_of
from gpuclust.backend.cuda.draws import largest, plus_plus
from gpuclust.backend.cuda.ledger import Ledger
from gpuclust.backend.cuda.margins import MAX_FEATURES
from gpuclust.backend.portable.centroids import Allocate, Assigner, Centroids, extent_of_halves
from gpuclust.backend.sums import Extent, Grid, Sums


class CudaCentroids(CudaArrays, Centroids):
    """Nearest centres and exact sums."""

    def extent(self, values: Array) -> Extent:
        xp = self.xp
        if values.dtype.kind in "iu":
            return super().extent(values)
        if is_half(values):
            return extent_of_halves(self, values)
        width, digits = (32, 24) if values.dtype == xp.float32 else (64, 53)
        found = self.zeros(2, getattr(xp, f"uint{width}"))
        bits = self.card.reinterpret(self.card.adopt(values), found.dtype)
        self.run(f"extent<u{width}>", values.size, bits, values.size, found)
        patterns = self.to_host(found)
        peak, floor = np.concatenate([patterns[:1], -patterns[1:]]).view(f"float{width}").tolist()
        return Extent.of(peak, floor or math.inf, digits)

    def nearest_center(self, X: Array, centers: Array) -> Array:
        if X.shape[1] > MAX_FEATURES:
            return super().nearest_center(X, centers)
        screen = screen_of(self, X, centers.shape[0])
        screen.assign(centers)
        return screen.labels

    def assigner(
        self, X: Array, weights: Array | None, grid: Grid, allocate: Allocate | None = None
    ) -> Assigner:
        if X.shape[1] > MAX_FEATURES:
            return super().assigner(X, weights, grid)
        return CudaAssigner(self, X, weights, grid)

    def squared_errors(self, X: Array, centers: Array, labels: Array) -> Array:
        errors = self.empty(X.shape[0], self.xp.float64)
        self.run("squared_errors", X.shape[0], X, *X.shape, centers, labels, errors)
        return errors

    def sum_by_label(self, X: Array, labels: Array, n_labels: int, weights: Array | None, grid: Grid) -> Sums:
        """As the portable form. `labels` may also be (r, n): r labels for each row."""
        shape = n_labels, X.shape[1] + 1
        return self._sum("sum_rows", shape, grid, labels.size, X, *X.shape, weights, labels, labels.size)

    def nearest_in_batch(self, X: Array, centers: Array) -> Array:
        (p, n, d), k = X.shape, centers.shape[1]
        panels, labels = self.empty((p, -(-k // 8), d, 8), self.xp.float32), self.empty(p * n, self.xp.int32)
        self.run("pack_panels", panels.size, centers, p, k, d, panels)
        self.run("nearest_in_batch", p * n, X, p, n, d, centers, panels, k, labels)
        return labels

    def assign_many(self, X: Array, weights: Array | None, grid: Grid, centers: Array) -> tuple[Sums, Array]:
        n = X.shape[0]
        r, k, d = centers.shape
        labels = self.empty((r, n), self.xp.int32)  # Counted through all r sets of centres.
        distances = self.empty((r, n), self.xp.float64)
        self.run("nearest_in_sets", r * n, X, n, d, centers, r, k, labels, distances)
        digits = self.sum_by_label(X, labels, r * k, weights, grid).digits
        return Sums(grid, self.xp.reshape(digits, (r, k, grid.places, d + 1))), distances

    def move_centers(self, sums: Sums, centers: Array, unit: bool = False) -> tuple[Array, Array]:
        (k, d), grid = centers.shape, sums.grid
        means = self.empty((k, d), self.xp.float64)
        report = self.empty((2, k), self.xp.float64)
        digits = sums.digits, grid.places, grid.scale
        self.run("move_centers", 32 * k, *digits, centers, k, d, unit, means, report)
        return means, report

    def plus_plus(self, X: Array, weights: Array, uniforms: Array) -> Array:
        return plus_plus(self, X, weights, uniforms)

    def keep_nearer(self, kept: tuple[Array, Array], labels: Array, errors: Array, offset: int) -> None:
        self.run("keep_nearer", labels.size, labels.size, labels, errors, offset, *kept)

    def lottery(self, stakes: Array, first_row: int, seed: int, count: int) -> tuple[Array, Array]:
        keys = self.empty(stakes.shape[0], self.xp.float64)
        self.run("lottery_keys", keys.size, stakes, keys.size, first_row, seed, keys)
        return self.largest(keys, count)

    def largest(self, keys: Array, count: int) -> tuple[Array, Array]:
        indices, found = largest(self, keys, count)
        return self.asarray(indices), self.asarray(found)

    def _sum(self, kernel: str, shape: tuple[int, int], grid: Grid, count: int, *given: Any) -> Sums:
        """Run a kernel of sums.cu that has `count` labels, for sums of shape (labels, columns)."""
        ledger = Ledger.empty(self, *shape, grid)
        self.run(kernel, count, *given, *ledger, ledger.local_size, shared=8 * ledger.local_size)
        return Sums(grid, ledger.total(self))
