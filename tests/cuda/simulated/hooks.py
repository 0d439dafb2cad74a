"""Leads the real CuPy to the simulated card.

CuPy finds the driver by its name. The runtime is linked into CuPy itself, and talks to a real driver in ways
that are not published, so each of its calls is overwritten with a jump to ours.
"""

import ctypes
import math
import mmap
import os
import re
import struct
import subprocess
from pathlib import Path

import numpy as np

from tests.cuda.simulated.build import cache_folder

#: It needs no driver, and its answer must be true to the wheel.
_KEPT_CALLS = {"cudaRuntimeGetVersion"}


def set_environment():
    """CuPy reads these when it is imported."""
    settings = {
        "CUPY_COMPILE_WITH_PTX": "1",
        "CUPY_ACCELERATORS": "",  # CUB's reductions come compiled for real cards.
        "CUPY_CACHE_DIR": str(cache_folder() / "cupy"),
        "CUDA_CACHE_DISABLE": "1",  # NVRTC would ask the driver for a cache of its own.
    }
    os.environ.update(settings)


def attach(library, on_allocation):
    """Make CuPy run on `library`. `on_allocation` is called after each new array."""
    from cupy_backends.cuda.api import runtime

    _redirect(Path(runtime.__file__).resolve(), library)
    import cupy

    _declare_arrays(cupy, library, on_allocation)
    _sort_on_the_host(cupy, library)


def _redirect(extension, library):
    maps = Path("/proc/self/maps").read_text().splitlines()
    base = min(int(line.partition("-")[0], 16) for line in maps if line.endswith(str(extension)))
    symbols = subprocess.check_output(["nm", extension], text=True)
    calls = re.findall(r"^(\w+) [tT] (cuda[A-Z]\w+)$", symbols, re.MULTILINE)
    assert calls, "this build of CuPy does not list the runtime's calls"
    for offset, name in calls:
        if name not in _KEPT_CALLS:
            _write_jump(base + int(offset, 16), getattr(library, name, library.unsupported_call))


def _write_jump(address, function):
    target = ctypes.cast(function, ctypes.c_void_p).value
    jump = b"\xff\x25" + struct.pack("<iQ", 0, target)  # jmp to the address that follows the instruction.
    page = address - address % mmap.PAGESIZE
    access = mmap.PROT_READ | mmap.PROT_WRITE | mmap.PROT_EXEC
    assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(page), address + len(jump) - page, access) == 0
    ctypes.memmove(address, jump, len(jump))


def _current_stream(cupy):
    return ctypes.c_void_p(cupy.cuda.get_current_stream().ptr)


def _declare_arrays(cupy, library, on_allocation):
    """CuPy's pool cuts many arrays from one allocation, so the card is told of each."""
    pool = cupy.get_default_memory_pool()

    def allocate(size):
        if not size:
            return pool.malloc(0)
        memory = pool.malloc(size + 1)  # No array may end where the next begins.
        extent = map(ctypes.c_uint64, (memory.ptr, size, memory.mem.size))
        library.declare_array(*extent, _current_stream(cupy))
        on_allocation(pool.used_bytes())
        return memory

    cupy.cuda.set_allocator(allocate)


def _sort_on_the_host(cupy, library):
    """Thrust's sorts come compiled for real cards. NumPy's are stable too, and also put NaN last."""

    def view(pointer, dtype, shape):
        assert library.finish_stream(_current_stream(cupy)) == 0
        size = math.prod(shape) * np.dtype(dtype).itemsize
        return np.frombuffer((ctypes.c_char * size).from_address(pointer), dtype).reshape(shape)

    def sort(dtype, values, keys, shape):
        view(values, dtype, shape).sort(kind="stable")

    def argsort(dtype, order, values, keys, shape):
        view(order, np.int64, shape)[...] = view(values, dtype, shape).argsort(kind="stable")

    cupy.cuda.thrust.sort = sort
    cupy.cuda.thrust.argsort = argsort
