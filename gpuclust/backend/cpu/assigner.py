"""The host side of the CPU's assignment: which kernel runs, its memory, and which centre goes to which slot."""

import math
from typing import Any

import numpy as np

from gpuclust.backend.portable.centroids import Allocate, Centroids, Tally
from gpuclust.backend.sums import Grid, Sums
from gpuclust_cpu.compiling import read_only
from gpuclust_cpu.kernels import digits, direct, pruned, screen
from gpuclust_cpu.simd import LANES32, LANES64, aligned
from gpuclust_cpu.threads import grain_for, run, thread_count

NO_WEIGHTS = read_only(np.empty(0))
#: Up to this many centres × (features + 5), all distances cost less than keeping bounds does.
DIRECT_WORK = 1500
_STAGED_BYTES = 600_000  # A chunk's float32 rows share a core's L2 cache with a block of centres.


def _whole(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple


def _empty_layout(k: int, d: int, most_groups: int) -> screen.Layout:
    blocks = -(-k // LANES32)
    slots, group_blocks = blocks * LANES32, -(-blocks // most_groups)
    return screen.Layout(
        shift=aligned(_whole(d, LANES32), np.float64),
        scale=0.0,
        error=np.float32(math.expm1((2 * d + 32) * 2.0**-24)),
        group_blocks=group_blocks,
        label=np.where(np.arange(slots + 1) < k, np.arange(slots + 1, dtype=np.int32), np.int32(-1)),
        blocks=aligned((blocks, d + 1, LANES32), np.float32),
        panels=aligned((2 * blocks, d, LANES64), np.float64),
        scaled=aligned((slots + 1, _whole(d, LANES32)), np.float32),
        norm=np.full(slots + 1, np.inf, np.float32),
        drift=np.full(slots + 1, np.inf, np.float32),
        group_drift=np.zeros(-(-blocks // group_blocks), np.float32),
    )


def _placed(centers: np.ndarray, layout: screen.Layout) -> screen.Layout:
    """Write the centres to their slots, in a new frame if there is none or they have left it.

    The origin goes amid the centres, and the furthest near 2³⁰, mid-way in float32's range of squares.
    """
    if layout.scale and screen.place_centers(read_only(centers), layout) < 2.0**100:
        return layout
    sample = np.sort(centers[:: -(-len(centers) // 64)], axis=0)
    layout.shift[: centers.shape[1]] = origin = sample[len(sample) // 2]
    reach = float(np.abs(centers - origin).max()) or 1.0
    layout = layout._replace(scale=math.ldexp(1.0, min(30 - math.frexp(reach)[1], 400)))
    screen.place_centers(read_only(centers), layout)
    layout.drift.fill(np.inf)  # Any bounds are in the old scale.
    layout.group_drift.fill(np.inf)
    return layout


def _direct_scratch(d: int) -> direct.Scratch:
    return direct.Scratch(
        strip=aligned((direct.RUN, LANES64), np.float32),
        columns=aligned((direct.RUN // LANES32, _whole(d, LANES64), LANES32), np.float32),
        winner=np.zeros(direct.RUN, np.int32),
        listed=np.zeros(direct.RUN + LANES32, np.int32),
        exact=np.zeros(LANES32),
    )


def _pruned_scratch(d: int, size: int) -> pruned.Scratch:
    whole, real = aligned((4, size + LANES32), np.int32), aligned((3, size + LANES32), np.float32)
    return pruned.Scratch(
        staged=aligned((size, _whole(d, LANES32) + LANES32), np.float32),
        open=whole[0],
        queue=whole[1],
        before=whole[2],
        winner=whole[3],
        norm=real[0],
        nearest=real[1],
        runner=real[2],
        found=aligned((3, LANES32), np.float32),
        exact=np.zeros(LANES32),
    )


def nearest_center(X: np.ndarray, centers: np.ndarray) -> np.ndarray:
    """One search, which keeps no bounds and no sums."""
    X, layout = read_only(X), _placed(centers, _empty_layout(*centers.shape, 1))
    labels, no_sums = np.zeros(len(X), np.int32), np.empty((0, 0, 0), np.int64)
    grain = grain_for(len(X), centers.size / 4 + 30, direct.RUN)
    spaces = [_direct_scratch(X.shape[1]) for _ in range(min(thread_count(), -(-len(X) // grain)))]

    def work(worker: int, start: int, stop: int) -> None:
        direct.assign(X, NO_WEIGHTS, layout, labels, spaces[worker], no_sums, 1.0, start, stop)

    run(work, len(X), grain, len(spaces))
    return labels


class CpuAssigner:
    """Keeps each row's slot, the sums, and bounds where they pay, from step to step."""

    def __init__(self, backend: Centroids, X: np.ndarray, weights: np.ndarray | None, grid: Grid, allocate: Allocate | None) -> None:
        self._backend, self._X, self._grid = backend, read_only(X), grid
        self._allocate = allocate or aligned
        self._weights = NO_WEIGHTS if weights is None else read_only(weights)
        self._centers = np.empty((0, X.shape[1]))
        self._capacity = 0

    def step(self, centers: np.ndarray) -> Tally:
        if len(centers) > self._capacity:
            self._start(centers)
        elif len(centers) != len(self._centers):
            self._seat(self._inherited_slots(centers))
        self._centers, self._layout = centers.copy(), _placed(centers, self._layout)
        moved, shared = [0] * len(self._digits), (self._X, self._weights, self._layout, self._state)

        def work(worker: int, start: int, stop: int) -> None:
            own = self._scratch[worker], self._digits[worker]
            moved[worker] += self._kernel(*shared, *own, self._grid.scale, start, stop)

        run(work, len(self._X), self._grain, len(moved))
        sums = np.zeros((len(centers), self._grid.places, centers.shape[1] + 1), np.int64)
        digits.gather_digits(self._digits, self._slot_of, sums)
        return Tally(Sums(self._grid, sums), sum(moved))

    def labels(self) -> np.ndarray:
        labels, slots = np.empty(len(self._X), np.int32), self._slots.reshape(-1)
        for piece in self._backend.pieces(len(labels), 16):  # `take` widens its indices to int64.
            self._layout.label.take(slots[piece], out=labels[piece], mode="clip")
        return labels

    def _start(self, centers: np.ndarray) -> None:
        """Make room for this many centres. The bounds take at most 4/3 of the rows' memory, and 12 bytes a row."""
        (n, d), k = self._X.shape, len(centers)
        self._state: Any = None  # Free the old before making the new.
        self._layout: screen.Layout = _empty_layout(k, d, 2 + self._X[0].nbytes // 3)
        self._capacity = _whole(k, LANES32)
        # An odd number of cache lines, so that the groups' bounds of one row do not fight for a cache set.
        size = 16 * (min(max(_STAGED_BYTES // (4 * d), 64), 1024, n) // 16 | 1)
        chunks, groups = -(-n // size), len(self._layout.group_drift)
        self._slots = np.asarray(self._allocate((chunks, size), np.int32))
        self._slots.fill(self._capacity)
        self._grain = grain_for(n, d * k / 4 + 30, size)
        shape = self._capacity, self._grid.places, digits.digit_width(d + 1)
        workers = sum_workers(self._X, shape, min(thread_count(), -(-n // self._grain)))
        self._digits = aligned((workers, *shape), np.int64)
        self._scratch: list[Any]
        if k * (d + 5) <= DIRECT_WORK:
            self._kernel, self._state = direct.assign, self._slots.reshape(-1)
            self._scratch = [_direct_scratch(d) for _ in range(workers)]
            self._seat(np.arange(k))
        else:
            bounds = (np.asarray(self._allocate(each, np.float32)) for each in [(chunks, size), (chunks, groups, size)])
            self._kernel, self._state = pruned.assign, pruned.Chunk(self._slots, *bounds)
            self._scratch = [_pruned_scratch(d, size) for _ in range(workers)]
            self._seat(np.argsort(_grouped(centers, LANES32 * self._layout.group_blocks)))

    def _seat(self, slot_of: np.ndarray) -> None:
        self._slot_of = slot_of
        self._layout.label.fill(-1)
        self._layout.label[slot_of] = np.arange(len(slot_of))

    def _inherited_slots(self, centers: np.ndarray) -> np.ndarray:
        """Each centre takes the slot of its nearest forerunner, and so its bounds; the rest take free slots."""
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
