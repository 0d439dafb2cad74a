"""The host side of the CPU's two nearest-centre kernels: their frame, their memory and their threads."""

import math
from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from gpuclust.backend.portable.centroids import Allocate
from gpuclust_cpu.compiling import read_only
from gpuclust_cpu.kernels import codes, direct, pruned
from gpuclust_cpu.kernels.slots import TAME, Slots
from gpuclust_cpu.simd import LANES32, LANES64, aligned
from gpuclust_cpu.threads import grain_for, run, thread_count

_CHUNK_BYTES = 400_000  # A chunk's codes stay in a core's L2 cache while every group goes by.


def _whole(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple


class Search(ABC):
    """Finds the slot of each row's nearest centre, for up to `capacity` centres."""

    #: How many slots lie together under one bound.
    group_slots: int

    def __init__(self, X: np.ndarray, k: int, chunk: int, allocate: Allocate) -> None:
        (n, d), self.X, self.capacity = X.shape, read_only(X), _whole(k, LANES32)
        label = np.arange(self.capacity + 1, dtype=np.int32)
        label[k:] = -1
        panels = np.asarray(allocate((self.capacity // LANES64, d, LANES64), np.float64))
        self.slots = Slots(aligned(_whole(d, LANES64), np.float64), 0.0, label, panels)
        self.chosen = np.asarray(allocate((_whole(n, chunk),), np.int32))
        self.chosen.fill(self.capacity)
        self._grain = grain_for(n, d * k / 4 + 30, chunk)
        self.workers = min(thread_count(), -(-n // self._grain))

    def step(self, centers: np.ndarray, weights: np.ndarray, digits: np.ndarray, digit_scale: float) -> int:
        """Assign the rows, keep each worker's `digits` up to date, and return how many rows changed slot."""
        centers, moved = read_only(centers), [0] * len(digits)
        new_frame = not (self.slots.scale and self._pack(centers, False) < TAME)
        if new_frame:
            self._frame(centers)
            self._pack(centers, True)
        kernel, shared = self._kernel(new_frame)
        scratch = [self._new_scratch() for _ in digits]  # Not kept: a stream has a search for every block.

        def work(worker: int, start: int, stop: int) -> None:
            own = scratch[worker], digits[worker], digit_scale
            moved[worker] += kernel(self.X, weights, self.slots, *shared, *own, start, stop)

        run(work, len(self.X), self._grain, len(digits))
        return sum(moved)

    def _frame(self, centers: np.ndarray) -> None:
        """Put the origin amid the centres, and the furthest near 2³⁰, where float32 has room for squares."""
        sample = np.sort(centers[:: -(-len(centers) // 64)], axis=0)
        self.slots.shift[: centers.shape[1]] = origin = sample[len(sample) // 2]
        reach = float(np.abs(centers - origin).max()) or 1.0
        self.slots = self.slots._replace(scale=math.ldexp(1.0, min(30 - math.frexp(reach)[1], 400)))

    @abstractmethod
    def _pack(self, centers: np.ndarray, new_frame: bool) -> float:
        """Lay the centres out for the kernel, and return their largest |c|² in the frame."""

    @abstractmethod
    def _kernel(self, new_frame: bool) -> tuple[Any, tuple[Any, ...]]:
        """The kernel, and the arguments that only it has."""

    @abstractmethod
    def _new_scratch(self) -> Any: ...


class DirectSearch(Search):
    """Every distance, each time."""

    def __init__(self, X: np.ndarray, k: int, allocate: Allocate) -> None:
        super().__init__(X, k, direct.RUN, allocate)
        self.group_slots = self.capacity
        self._blocks = aligned((self.capacity // LANES32, X.shape[1] + 1, LANES32), np.float32)

    def _pack(self, centers: np.ndarray, new_frame: bool) -> float:
        return direct.pack(centers, self.slots, self._blocks)

    def _kernel(self, new_frame: bool) -> tuple[Any, tuple[Any, ...]]:
        return direct.assign, (self._blocks, self.chosen)

    def _new_scratch(self) -> direct.Scratch:
        return direct.Scratch(
            strip=aligned((direct.RUN, LANES64), np.float32),
            columns=aligned((direct.RUN // LANES32, len(self.slots.shift), LANES32), np.float32),
            winner=np.zeros(direct.RUN, np.int32),
            listed=np.zeros(direct.RUN + LANES32, np.int32),
            exact=np.zeros(LANES32),
        )


class PrunedSearch(Search):
    """Keeps 20 bytes a row, and codes and lower bounds in at most 5/3 of the rows' own memory."""

    def __init__(self, X: np.ndarray, k: int, allocate: Allocate) -> None:
        (n, d), width, budget = X.shape, _whole(X.shape[1], LANES64) // 2, X[0].nbytes * 5 // 3
        # An odd number of cache lines, so that the groups' bounds of one row do not fight for a cache set.
        size = 16 * (min(max(_CHUNK_BYTES // (4 * width), 64), 1024, n) // 16 | 1)
        super().__init__(X, k, size, allocate)
        chunks, blocks, kept = -(-n // size), self.capacity // LANES32, 4 * width <= budget * 2 // 3
        group_blocks = -(-blocks // max(1, (budget - 4 * width * kept) // 4))
        groups, self.group_slots = -(-blocks // group_blocks), group_blocks * LANES32
        self._book = codes.Codebook(
            group_blocks=group_blocks,
            coarseness=codes.coarseness(d),
            pairs=np.asarray(allocate((blocks, -(-d // 2), LANES32), np.int32)),
            factor=aligned(self.capacity, np.float32),
            norm=aligned(self.capacity, np.float32),
            drift=np.full(self.capacity + 1, np.inf, np.float32),
            group_drift=np.zeros(groups, np.float32),
            spare=np.zeros(width, np.int32),
        )

        def by_chunk(*shape: int, dtype: type = np.float32) -> np.ndarray:
            return np.asarray(allocate((chunks, *shape), dtype))

        self._state = pruned.Chunk(
            slot=self.chosen.reshape(chunks, size),
            upper=by_chunk(size),
            lower=by_chunk(groups, size),
            blur=by_chunk(size),
            terms=by_chunk(size, 2),
            words=by_chunk(size, width, dtype=np.int32) if kept else np.empty((0, size, width), np.int32),
        )

    def _pack(self, centers: np.ndarray, new_frame: bool) -> float:
        largest = codes.pack(centers, self.slots, self._book)
        if new_frame:
            self._book.drift.fill(np.inf)
            self._book.group_drift.fill(np.inf)
        return largest

    def _kernel(self, new_frame: bool) -> tuple[Any, tuple[Any, ...]]:
        return pruned.assign, (self._book, self._state, new_frame)

    def _new_scratch(self) -> pruned.Scratch:
        _, size, width = self._state.words.shape
        whole, real = aligned((4, size + LANES32), np.int32), aligned((2, size + LANES32), np.float32)
        return pruned.Scratch(
            words=aligned((0 if len(self._state.words) else size, width), np.int32),
            open=whole[0],
            queue=whole[1],
            before=whole[2],
            winner=whole[3],
            nearest=real[0],
            runner=real[1],
            found=aligned((3, LANES32), np.float32),
            exact=np.zeros(LANES32),
        )
