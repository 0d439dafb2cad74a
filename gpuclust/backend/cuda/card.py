"""The only code that calls CuPy's own interface. The tests put an emulator in its place."""

from collections.abc import Iterable, Iterator
from functools import cache
from typing import Any

import numpy as np

from gpuclust.backend.arrays import Array
from gpuclust.backend.cuda.catalog import OPTIONS, THREADS, Kernel, source
from gpuclust.backend.cuda.upload import overlapped


class Card:
    """CuPy's current device, and its current stream."""

    def __init__(self) -> None:
        import array_api_compat.cupy
        import cupy

        self.cupy = cupy
        self.xp: Any = array_api_compat.cupy
        self.device: Any = cupy.cuda.Device()
        attributes = self.device.attributes
        self.multiprocessors: int = attributes["MultiProcessorCount"]
        #: The shared memory of one multiprocessor, in bytes.
        self.shared_memory: int = attributes["MaxSharedMemoryPerMultiprocessor"]

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return type(self), ()

    def launch(self, kernel: Kernel, blocks: int, shared: int, arguments: list[Any]) -> None:
        function = _compiled(self.cupy, kernel, self.cupy.cuda.runtime.getDevice())
        if shared > 1 << 15:  # With the kernel's own, this may pass the 48 KB that need no asking.
            function.max_dynamic_shared_size_bytes = shared
        function((blocks,), (THREADS,), tuple(arguments), shared_mem=shared)

    def holds(self, array: Any) -> bool:
        """Whether `array` is in a card's memory: DLPack's device types kDLCUDA and kDLCUDAManaged."""
        return hasattr(array, "__dlpack_device__") and array.__dlpack_device__()[0] in (2, 13)

    def adopt(self, array: Any) -> Array:
        """A NumPy array, or one that the card holds, as a C-contiguous array on the current device."""
        if not isinstance(array, np.ndarray | self.cupy.ndarray):
            array = self.cupy.from_dlpack(array)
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


@cache
def _compiled(cupy: Any, kernel: Kernel, device: int) -> Any:
    """Each instance is compiled when it is first needed. CuPy keeps the result on disk."""
    module = cupy.RawModule(code=source(kernel.file), options=OPTIONS, name_expressions=[kernel.name])
    return module.get_function(kernel.name)
