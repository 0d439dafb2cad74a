"""The host side of the CPU's pruned assignment: its memory, and which centre goes to which slot."""

import math
from typing import Any

import numpy as np

from gpuclust.backend.portable.centroids import Allocate, Centroids, Tally
from gpuclust.backend.sums import Grid, Sums
from gpuclust_cpu.compiling import read_only
from gpuclust_cpu.kernels import assign, digits, screen
from gpuclust_cpu.simd import LANES32, LANES64, aligned
from gpuclust_cpu.threads import grain_for, run, thread_count

NO_WEIGHTS = read_only(np.empty(0))
_NO_DIGITS = np.empty((0, 0, 0), np.int64)
_STAGED_BYTES = 600_000  # A chunk's float32 rows share a core's L2 cache with a block of centres.


class Search:
    """The nearest centres of X, with the centres in slots and room for `groups` bounds a row."""

    def __init__(self, X: np.ndarray, centers: np.ndarray, groups: int, allocate: Allocate | None) -> None:
        (n, d), k = X.shape, len(centers)
        self.X, self.blocks = read_only(X), -(-k // LANES32)
        group_blocks = -(-self.blocks // groups)
        self.groups, slots, padded = (
            -(-self.blocks // group_blocks),
            self.blocks * LANES32,
            -(-d // LANES32) * LANES32,
        )
        self.size = min(max(_STAGED_BYTES // (4 * padded), 64), 1024, n + 15) // 16 * 16
        self.slots = (allocate or aligned)((-(-n // self.size), self.size), np.int32)
        self.slots.fill(slots)
        self.layout = screen.Layout(
            shift=aligned(padded, np.float64),
            scale=1.0,
            error=np.float32(math.expm1((2 * d + 32) * 2.0**-24)),
            group_blocks=group_blocks,
            label=np.full(slots + 1, -1, np.int32),
            blocks=aligned((self.blocks, d + 1, LANES32), np.float32),
            panels=aligned((2 * self.blocks, d, LANES64), np.float64),
            scaled=aligned((slots + 1, padded), np.float32),
            norm=np.full(slots + 1, np.inf, np.float32),
            drift=np.full(slots + 1, np.inf, np.float32),
            group_drift=np.zeros(self.groups, np.float32),
        )
        self.layout.label[:k] = np.arange(k)
        self.grain = grain_for(n, d * slots / 4 + 100, self.size)
        self.workers = min(thread_count(), -(-n // self.grain))
        self._frame(centers)

    def _frame(self, centers: np.ndarray) -> None:
        """Put the origin amid the centres, and the furthest near 2³⁰, mid-way in float32's range of squares."""
        sample = np.sort(centers[:: -(-len(centers) // 64)], axis=0)
        shift = self.layout.shift[: centers.shape[1]]
        shift[:] = sample[len(sample) // 2]
        reach = float(np.abs(centers - shift).max()) or 1.0
        self.layout = self.layout._replace(scale=math.ldexp(1.0, min(30 - math.frexp(reach)[1], 400)))

    def place(self, centers: np.ndarray) -> None:
        if not screen.place_centers(read_only(centers), self.layout) < 2.0**100:
            self._frame(centers)
            screen.place_centers(read_only(centers), self.layout)
            self.layout.drift.fill(np.inf)  # The bounds are in the old scale.
            self.layout.group_drift.fill(np.inf)

    def bounds(self, chunks: int, allocate: Allocate = aligned) -> assign.Chunk:
        upper, lower = (
            allocate((chunks, self.size), np.float32),
            allocate((chunks, self.groups, self.size), np.float32),
        )
        return assign.Chunk(np.asarray(self.slots), np.asarray(upper), np.asarray(lower))

    def scratch(self) -> assign.Scratch:
        whole, real = (
            np.zeros((4, self.size + LANES32), np.int32),
            aligned((3, self.size + LANES32), np.float32),
        )
        return assign.Scratch(
            staged=aligned((self.size, self.layout.scaled.shape[1] + LANES32), np.float32),
            open=whole[0],
            queue=whole[1],
            before=whole[2],
            winner=whole[3],
            norm=real[0],
            nearest=real[1],
            runner=real[2],
            found=np.zeros((3, LANES32), np.float32),
            exact=np.zeros(LANES32),
        )


def nearest_center(X: np.ndarray, centers: np.ndarray) -> np.ndarray:
    """One search, which keeps no bounds. Its groups are only what fits the L1 cache."""
    search = Search(X, centers, -(-centers.size // 8192), None)
    search.place(centers)
    spaces = [(search.bounds(1), search.scratch()) for _ in range(search.workers)]

    def work(worker: int, start: int, stop: int) -> None:
        assign.assign(search.X, NO_WEIGHTS, search.layout, *spaces[worker], _NO_DIGITS, 1.0, start, stop)

    run(work, len(X), search.grain, search.workers)
    return search.slots.reshape(-1)[: len(X)]


class PrunedAssigner:
    """Keeps each row's bounds, and the sums, from step to step."""

    def __init__(
        self,
        backend: Centroids,
        X: np.ndarray,
        weights: np.ndarray | None,
        grid: Grid,
        allocate: Allocate | None,
    ) -> None:
        self._backend, self._X, self._grid, self._allocate = backend, X, grid, allocate
        self._weights = NO_WEIGHTS if weights is None else read_only(weights)
        self._centers = np.empty((0, X.shape[1]))
        self._slot_of = np.empty(0, np.int64)
        self._search: Any = None

    def step(self, centers: np.ndarray) -> Tally:
        if self._search is None or len(centers) > self._search.blocks * LANES32:
            self._start(centers)
        elif len(centers) != len(self._centers):
            self._seat(self._inherited_slots(centers))
        self._centers, search = centers.copy(), self._search
        search.place(centers)
        moved = [0] * len(self._digits)

        def work(worker: int, start: int, stop: int) -> None:
            spaces = self._bounds, self._scratch[worker], self._digits[worker]
            moved[worker] += assign.assign(
                search.X, self._weights, search.layout, *spaces, self._grid.scale, start, stop
            )

        run(work, len(self._X), search.grain, len(moved))
        sums = np.zeros((len(centers), self._grid.places, centers.shape[1] + 1), np.int64)
        digits.gather_digits(self._digits, self._slot_of, sums)
        return Tally(Sums(self._grid, sums), sum(moved))

    def labels(self) -> np.ndarray:
        labels = np.empty(len(self._X), np.int32)
        slots = self._search.slots.reshape(-1)
        for piece in self._backend.pieces(len(labels), 16):  # `take` widens its indices to int64.
            self._search.layout.label.take(slots[piece], out=labels[piece], mode="clip")
        return labels

    def _start(self, centers: np.ndarray) -> None:
        X = self._X
        self._search = self._bounds = None  # Free the old before making the new.
        search = self._search = Search(X, centers, 2 + X[0].nbytes // 3, self._allocate)
        self._bounds = search.bounds(len(search.slots), self._allocate or aligned)
        shape = search.blocks * LANES32, self._grid.places, digits.digit_width(X.shape[1] + 1)
        self._digits = aligned((sum_workers(X, shape, search.workers), *shape), np.int64)
        self._scratch = [search.scratch() for _ in self._digits]
        order = _grouped(centers, LANES32 * search.layout.group_blocks)
        self._seat(np.argsort(order))

    def _seat(self, slot_of: np.ndarray) -> None:
        self._slot_of = slot_of
        self._search.layout.label.fill(-1)
        self._search.layout.label[slot_of] = np.arange(len(slot_of))

    def _inherited_slots(self, centers: np.ndarray) -> np.ndarray:
        """Each centre takes the slot of its nearest forerunner, and so its bounds; the rest take free slots."""
        parents = nearest_center(centers, self._centers)
        order = np.argsort(self._backend.squared_errors(centers, self._centers, parents), kind="stable")
        heirs = order[np.unique(parents[order], return_index=True)[1]]
        slot_of = np.full(len(centers), -1)
        slot_of[heirs] = self._slot_of[parents[heirs]]
        free = np.setdiff1d(np.arange(self._search.blocks * LANES32), slot_of)
        slot_of[slot_of < 0] = free[::-1][: len(centers) - len(heirs)]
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
