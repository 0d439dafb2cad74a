"""The CPU's assigner: which kernel runs, and which centre goes to which slot."""

import math

import numpy as np

from gpuclust.backend.cpu.searches import DirectSearch, PrunedSearch, Search
from gpuclust.backend.portable.centroids import Allocate, Centroids, Tally
from gpuclust.backend.sums import Grid, Sums
from gpuclust_cpu.compiling import read_only
from gpuclust_cpu.kernels import digits
from gpuclust_cpu.simd import aligned

NO_WEIGHTS = read_only(np.empty(0))


def nearest_center(X: np.ndarray, centers: np.ndarray) -> np.ndarray:
    """One search, which keeps no bounds and no sums."""
    search = DirectSearch(X, len(centers), aligned)
    search.step(centers, NO_WEIGHTS, np.empty((search.workers, 0, 0, 0), np.int64), 1.0)
    return search.chosen[: len(X)]


def _bounds_pay(k: int, d: int) -> bool:
    """Fitted to the two kernels' times at 2 to 128 features."""
    return (k + 40) * (d + 0.5) > 2000


class CpuAssigner:
    """Keeps each row's slot, the sums, and bounds where they pay, from step to step."""

    _search: Search

    def __init__(
        self,
        backend: Centroids,
        X: np.ndarray,
        weights: np.ndarray | None,
        grid: Grid,
        allocate: Allocate | None,
    ) -> None:
        self._backend, self._X, self._grid, self._allocate = backend, X, grid, allocate or aligned
        self._weights = NO_WEIGHTS if weights is None else read_only(weights)
        self._centers = np.empty((0, X.shape[1]))
        self._capacity = 0

    def step(self, centers: np.ndarray) -> Tally:
        if len(centers) > self._capacity:
            self._start(centers)
        elif len(centers) != len(self._centers):
            self._seat(self._inherited_slots(centers))
        self._centers = centers.copy()
        moved = self._search.step(centers, self._weights, self._digits, self._grid.scale)
        sums = np.zeros((len(centers), self._grid.places, centers.shape[1] + 1), np.int64)
        digits.gather_digits(self._digits, self._slot_of, sums)
        return Tally(Sums(self._grid, sums), moved)

    def labels(self) -> np.ndarray:
        labels = np.empty(len(self._X), np.int32)
        for piece in self._backend.pieces(len(labels), 16):  # `take` widens its indices to int64.
            self._search.slots.label.take(self._search.chosen[piece], out=labels[piece], mode="clip")
        return labels

    def _start(self, centers: np.ndarray) -> None:
        k, d = centers.shape
        if self._capacity:
            del self._search  # Free the old before making the new.
        self._search = (PrunedSearch if _bounds_pay(k, d) else DirectSearch)(self._X, k, self._allocate)
        self._capacity = self._search.capacity
        shape = self._capacity, self._grid.places, digits.digit_width(d + 1)
        workers = sum_workers(self._X, shape, self._search.workers)
        self._digits = np.asarray(self._allocate((workers, *shape), np.int64))
        self._seat(np.argsort(_grouped(centers, self._search.group_slots)))

    def _seat(self, slot_of: np.ndarray) -> None:
        self._slot_of = slot_of
        self._search.slots.label.fill(-1)
        self._search.slots.label[slot_of] = np.arange(len(slot_of))

    def _inherited_slots(self, centers: np.ndarray) -> np.ndarray:
        """Each centre takes the slot, and so the bounds, of its nearest forerunner; or else a free slot."""
        parents = nearest_center(centers, self._centers)
        order = np.argsort(self._backend.squared_errors(centers, self._centers, parents), kind="stable")
        heirs = order[np.unique(parents[order], return_index=True)[1]]
        slot_of = np.full(len(centers), -1)
        slot_of[heirs] = self._slot_of[parents[heirs]]
        free = np.setdiff1d(np.arange(self._capacity), slot_of)
        slot_of[slot_of < 0] = free[: len(centers) - len(heirs)]
        return slot_of


def sum_workers(X: np.ndarray, shape: tuple[int, ...], workers: int) -> int:
    """How many workers get sums of their own: no more than take half the memory of X, or 16 MB."""
    return min(workers, max(1, max(X.nbytes // 2, 1 << 24) // (8 * math.prod(shape))))


def _grouped(centers: np.ndarray, size: int) -> np.ndarray:
    """An order of the centres in which each run of `size` lies close together: halve along the main axis."""
    if len(centers) <= size:
        return np.arange(len(centers))
    offsets = centers - centers.mean(axis=0)
    offsets /= np.abs(offsets).max() or 1.0
    axis = offsets[np.einsum("ij,ij->i", offsets, offsets).argmax()]
    for _ in range(4):  # Power iteration. BLAS would leave its threads spinning on our cores.
        along = np.einsum("ij,j->i", offsets, axis)
        axis = np.einsum("ij,i->j", offsets, along)
    order = np.argsort(along, kind="stable")
    parts = np.split(order, [-(-len(centers) // size) // 2 * size])
    return np.concatenate([part[_grouped(centers[part], size)] for part in parts])
