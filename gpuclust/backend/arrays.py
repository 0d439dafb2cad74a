"""What every backend has before any primitive: an array namespace, a device, and ways on and off it."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeAlias

import array_api_compat
import numpy as np
import psutil

from gpuclust.errors import InputError, Words
from gpuclust.extras import require

#: An array of any array-API namespace.
Array: TypeAlias = Any

HALVES = ("float16", "bfloat16")
#: The types that kernels read as they are stored. Rows of any other type are converted once.
STORED_TYPES = ("uint8", "uint16", "int16", "float32", "float64", *HALVES)


class Arrays:
    """Arrays of one namespace on one device."""

    name = "portable"

    #: The size, in elements, that code written once gives its temporary arrays.
    block_elements = 1 << 20

    #: Whether "auto" took this backend for want of a reason to use a card. A larger job may move the rows.
    by_default = False

    def __init__(self, xp: Any = np, device: Any = None) -> None:
        self.xp = xp
        self.device = device

    def owns(self, array: Any) -> bool:
        """Whether `array` is of this backend's namespace."""
        if isinstance(array, np.ndarray):
            return self.xp is np
        return array_api_compat.is_array_api_obj(array) and array_api_compat.array_namespace(array) is self.xp

    def asarray(self, values: Any, dtype: Any = None) -> Array:
        """`values` on this backend, C-contiguous. It is copied only if it must be."""
        if not self.owns(values):
            values = to_numpy(values)
        if isinstance(values, np.ndarray):
            values = np.asarray(values, order="C")
            if self.xp is not np and is_half(values):  # The standard has no such types.
                values = values.astype(np.float64)
        array = self.xp.asarray(values, device=self.device)
        return array if dtype is None else self.xp.astype(array, dtype, copy=False)

    def to_host(self, array: Array) -> np.ndarray:
        """A NumPy array. On a card this waits for all work, so loops call it once, on something small."""
        return to_numpy(array)

    def upload(self, blocks: Iterable[np.ndarray]) -> Iterator[Array]:
        """Each host block in turn, on this backend. A block is valid until the next is asked for."""
        return (self.asarray(block) for block in blocks)

    def zeros(self, shape: int | tuple[int, ...], dtype: Any) -> Array:
        return self.xp.zeros(shape, dtype=dtype, device=self.device)

    def full(self, shape: int | tuple[int, ...], value: float, dtype: Any) -> Array:
        return self.xp.full(shape, value, dtype=dtype, device=self.device)

    def arange(self, start: int, stop: int | None = None) -> Array:
        return self.xp.arange(start, stop, dtype=self.xp.int64, device=self.device)

    def take(self, X: Array, rows: Array) -> Array:
        """Some rows of a table, in its own form."""
        return self.xp.take(X, rows, axis=0)

    def take_dense(self, X: Array, rows: Array) -> Array:
        """A few rows as an array, also if the table is sparse."""
        return self.take(X, rows)

    def pieces(self, n: int, width: int) -> Iterator[slice]:
        """Cut `n` rows so that a temporary of `width` elements a row stays near `block_elements`."""
        step = max(1, self.block_elements // max(width, 1))
        return (slice(start, min(start + step, n)) for start in range(0, n, step))

    def free_memory(self) -> int:
        """The bytes that new arrays of this backend can take."""
        return free_host_memory()

    def synchronize(self) -> None:
        """Wait for the work in flight. The host has none."""


def is_on_card(array: Any) -> bool:
    """Whether `array` is in a card's memory: of DLPack's types kDLCUDA or kDLCUDAManaged, or CUDA's own."""
    if hasattr(array, "__dlpack_device__"):
        return array.__dlpack_device__()[0] in (2, 13)
    return hasattr(array, "__cuda_array_interface__")


def with_dlpack(array: Any) -> Any:
    """`array` itself or, if it offers only `__cuda_array_interface__`, a CuPy array of the same memory."""
    if hasattr(array, "__dlpack__") or not hasattr(array, "__cuda_array_interface__"):
        return array
    return require("cupy", "cuda13", "Reading an array on a card").asarray(array)


def to_numpy(array: Any) -> np.ndarray:
    """An array of any namespace and device, or a list, as a NumPy array."""
    array = with_dlpack(array)
    if isinstance(array, np.ndarray | np.generic) or not hasattr(array, "__dlpack__"):
        return np.asarray(array)
    if is_bfloat16(array):
        return with_bfloat16(np.from_dlpack(as_bits(array), device="cpu"))
    return np.from_dlpack(array, device="cpu")


def is_half(array: Any) -> bool:
    """Whether an array of any library holds float16 or bfloat16."""
    return getattr(array.dtype, "itemsize", 2) == 2 and str(array.dtype).endswith("float16")


def is_bfloat16(array: Any) -> bool:
    return str(getattr(array, "dtype", "")).endswith("bfloat16")


def as_bits(array: Any) -> Any:
    """Values of two bytes as int16, in which form DLPack can hand bfloat16 to NumPy and CuPy."""
    return array.view(array_api_compat.array_namespace(array).int16)


def with_bfloat16(bits: Any) -> Any:
    """`as_bits` undone, for an array of NumPy or CuPy."""
    import ml_dtypes

    return bits.view(ml_dtypes.bfloat16)


def free_host_memory() -> int:
    """The bytes that this process can still take: the least of the machine's, its container's and its cap."""
    free = [psutil.virtual_memory().available]
    if sys.platform == "linux":
        process = psutil.Process()
        used = process.memory_info()
        for limit, taken in ((psutil.RLIMIT_AS, used.vms), (psutil.RLIMIT_DATA, used.data)):
            if (cap := process.rlimit(limit)[0]) != psutil.RLIM_INFINITY:
                free.append(cap - taken)
        for path in ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"):
            with suppress(OSError, ValueError):  # No such controller, or "max".
                free.append(int(Path(path).read_text()) - used.rss)
    return max(min(free), 0)


def require_memory(needed: int, free: int, what: str, advice: Words) -> None:
    """Refuse, before any work, a job that will not fit."""
    if needed > free:
        size, unit = (2**30, "GiB") if needed >= 2**30 else (2**20, "MiB")
        raise InputError(
            f"{what} needs {needed / size:.1f} {unit}, and {free / size:.1f} {unit} is free. ", advice
        )
