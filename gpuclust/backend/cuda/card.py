"""The only code that calls CuPy's own interface."""

import logging
from collections.abc import Iterable, Iterator
from functools import cache
from typing import Any

import numpy as np

from gpuclust.backend.arrays import Array, as_bits, is_bfloat16, is_on_card, with_bfloat16
from gpuclust.backend.cuda.catalog import OPTIONS, Kernel, companions, source
from gpuclust.backend.cuda.upload import overlapped


class Card:
    """CuPy's current device, and its current stream."""

    def __init__(self) -> None:
        import array_api_compat.cupy
        import cupy

        self.cupy = cupy
        self.xp: Any = array_api_compat.cupy
        self.device: Any = cupy.cuda.Device()
        self.multiprocessors: int = self.device.attributes["MultiProcessorCount"]

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return type(self), ()

    def launch(self, kernel: Kernel, blocks: int, shared: int, arguments: list[Any]) -> None:
        function = _compiled(self.cupy, kernel, self.cupy.cuda.runtime.getDevice())
        function((blocks,), (kernel.threads,), tuple(arguments), shared_mem=shared)

    def holds(self, array: Any) -> bool:
        """Whether `array` is in a card's memory, and can be adopted from there."""
        return hasattr(array, "__dlpack__") and is_on_card(array)

    def adopt(self, array: Any) -> Array:
        """A NumPy array, or one that the card holds, as a C-contiguous array on the current device."""
        if not isinstance(array, np.ndarray | self.cupy.ndarray):
            wrapped = is_bfloat16(array)
            array = (
                with_bfloat16(self.cupy.from_dlpack(as_bits(array)))
                if wrapped
                else self.cupy.from_dlpack(array)
            )
        elif isinstance(array, np.ndarray) and array.nbytes > 1 << 20:
            # cupy.asarray would pin a second copy on the host, and keep that memory.
            copy = self.cupy.empty(array.shape, array.dtype.newbyteorder("="))
            copy.set(np.ascontiguousarray(array, copy.dtype))
            self.synchronize()
            return copy
        return self.cupy.asarray(array, order="C")

    def packed(self, array: Array) -> Array:
        """A CuPy array, copied if it is not C-contiguous."""
        return array if array.flags.c_contiguous else array.copy(order="C")

    def empty(self, shape: int | tuple[int, ...], dtype: Any) -> Array:
        return self.cupy.empty(shape, dtype)

    def reinterpret(self, array: Array, dtype: Any) -> Array:
        """The same memory, read as another type of the same size."""
        return array.view(dtype)

    def to_host(self, array: Array) -> np.ndarray:
        return self.adopt(array).get()

    def upload(self, blocks: Iterable[np.ndarray]) -> Iterator[Array]:
        return overlapped(self.cupy, blocks)

    def free_memory(self) -> int:
        return self.device.mem_info[0] + self.cupy.get_default_memory_pool().free_bytes()

    def synchronize(self) -> None:
        self.cupy.cuda.get_current_stream().synchronize()


class _Notice:
    """Says once that the wait is a compilation. CuPy writes no log when its cache has the code."""

    given = False

    def write(self, log: str) -> None:
        if not _Notice.given:
            _Notice.given = True
            logging.getLogger("gpuclust").warning("Compiling CUDA kernels; they are cached for later runs.")

    # CuPy keeps a loaded module under its log. Passing for no log saves it from loading each one twice.
    def __eq__(self, other: object) -> bool:
        return other is None or other is self

    def __hash__(self) -> int:
        return hash(None)


@cache
def _compiled(cupy: Any, kernel: Kernel, device: int) -> Any:
    return _module(cupy, kernel.file, companions(kernel), device).get_function(kernel.name)


@cache
def _module(cupy: Any, file: str, names: tuple[str, ...], device: int) -> Any:
    """Each module is compiled when it is first needed. CuPy keeps the result on disk."""
    module = cupy.RawModule(code=source(file), options=OPTIONS, name_expressions=names)
    module.compile(log_stream=_Notice())
    return module
