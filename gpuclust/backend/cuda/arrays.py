"""Arrays on the card, and the launch of a kernel."""

from typing import Any

import numpy as np

from gpuclust.backend.arrays import STORED_TYPES, Array, Arrays, to_numpy
from gpuclust.backend.cuda.card import Card
from gpuclust.backend.cuda.catalog import THREADS, kernels


class CudaArrays(Arrays):
    """Arrays of one card."""

    name = "cuda"
    block_elements = 1 << 24

    def __init__(self, card: Card | None = None) -> None:
        self.card = card or Card()
        super().__init__(self.card.xp, self.card.device)
        self._stored_types = [getattr(self.xp, name) for name in STORED_TYPES]

    def __reduce__(self) -> tuple[type, tuple[Card]]:
        return type(self), (self.card,)

    def run(self, name: str, threads: int, *given: Any, shared: int = 0, waves: int = 12) -> None:
        """Launch a kernel that has work for `threads` threads, with `shared` bytes of dynamic shared memory.

        Blocks stride over the work, so a multiprocessor gets at most `waves` of them. Twelve divide evenly
        whether 1, 2, 3, 4 or 6 fit on it at once.
        """
        kernel = kernels()[name]
        if blocks := min(-(-threads // THREADS), waves * self.card.multiprocessors):
            self.card.launch(kernel, blocks, shared, kernel.arguments(given, self._stored_types))

    def empty(self, shape: int | tuple[int, ...], dtype: Any) -> Array:
        return self.card.empty(shape, dtype)

    def owns(self, array: Any) -> bool:
        return self.card.holds(array)

    def asarray(self, values: Any, dtype: Any = None) -> Array:
        array = self.card.adopt(values if self.owns(values) else to_numpy(values))
        return array if dtype is None else self.xp.astype(array, dtype, copy=False)

    def to_host(self, array: Array) -> np.ndarray:
        return self.card.to_host(array) if self.owns(array) else to_numpy(array)

    def free_memory(self) -> int:
        return self.card.free_memory()

    def synchronize(self) -> None:
        self.card.synchronize()
