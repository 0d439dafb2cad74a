"""Arrays on the card, and the launch of a kernel."""

from collections.abc import Iterable, Iterator
from functools import cache
from typing import Any

import numpy as np

from gpuclust.backend.arrays import STORED_TYPES, Array, Arrays, to_numpy
from gpuclust.backend.cuda.card import Card
from gpuclust.backend.cuda.catalog import THREADS, Kernel, kernels

_SCALARS = {"int": np.int32, "i64": np.int64, "u64": np.uint64, "float": np.float32, "double": np.float64}
_WAVES = 12  # Divides evenly whether 1, 2, 3, 4 or 6 blocks fit on a multiprocessor at once.


@cache
def _stored_code(dtype: np.dtype) -> int:
    return STORED_TYPES.index(dtype.name)


class CudaArrays(Arrays):
    """Arrays of one card."""

    name = "cuda"
    block_elements = 1 << 24
    #: Queries × rows × features from which a search repays the launches of a screen.
    screened_work = 1 << 28

    def __init__(self, card: Card | None = None) -> None:
        self.card = card or Card()
        super().__init__(self.card.xp, self.card.device)
        self._pointed = {f"{kind}*": getattr(self.xp, each.__name__) for kind, each in _SCALARS.items()}
        # A step may hold a dozen float64 temporaries at once, and they should leave most of the memory free.
        self.block_elements = max(1 << 12, min(self.block_elements, self.free_memory() // 512))

    def __reduce__(self) -> tuple[type, tuple[Card]]:
        return type(self), (self.card,)

    def run(self, name: str, threads: int, *given: Any, shared: int = 0, waves: int = _WAVES) -> None:
        """Launch a kernel that has work for `threads` threads, with `shared` dynamic bytes for each block."""
        kernel = kernels()[name]
        if threads:
            blocks = self.blocks(threads, waves, kernel.threads)
            self.card.launch(kernel, blocks, shared, self._arguments(kernel, given))

    def blocks(self, threads: int, waves: int = _WAVES, block_threads: int = THREADS) -> int:
        """The size of a grid. Blocks stride over the work, so a multiprocessor gets at most `waves`."""
        return min(-(-threads // block_threads), waves * self.card.multiprocessors)

    def _arguments(self, kernel: Kernel, given: tuple[Any, ...]) -> list[Any]:
        """CuPy passes arguments on unconverted and without strides, so cast, check and pack them.

        None is a null pointer. A `Stored` parameter is not given: it is the type of the array before it.
        """
        values = list(given)
        for position, kind in enumerate(kernel.parameters):
            if kind == "Stored":
                values.insert(position, np.int32(_stored_code(values[position - 1].dtype)))
            elif kind in _SCALARS:
                values[position] = _SCALARS[kind](values[position])
            elif values[position] is None:
                values[position] = np.uint64(0)
            elif values[position].dtype != self._pointed.get(
                kind.removeprefix("const "), values[position].dtype
            ):
                raise TypeError(f"{kernel.name} takes {kind}, not an array of {values[position].dtype}.")
            elif kind.startswith("const "):
                values[position] = self.card.packed(values[position])
        return values

    def empty(self, shape: int | tuple[int, ...], dtype: Any) -> Array:
        return self.card.empty(shape, dtype)

    def owns(self, array: Any) -> bool:
        return self.card.holds(array)

    def asarray(self, values: Any, dtype: Any = None) -> Array:
        array = self.card.adopt(values if self.owns(values) else to_numpy(values))
        return array if dtype is None else self.xp.astype(array, dtype, copy=False)

    def to_host(self, array: Array) -> np.ndarray:
        return self.card.to_host(array) if self.owns(array) else to_numpy(array)

    def upload(self, blocks: Iterable[np.ndarray]) -> Iterator[Array]:
        return self.card.upload(blocks)

    def free_memory(self) -> int:
        return self.card.free_memory()

    def synchronize(self) -> None:
        self.card.synchronize()
