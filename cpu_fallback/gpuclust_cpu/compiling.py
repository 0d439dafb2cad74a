"""How kernels are compiled: without the GIL, cached on disk, and with a notice the first time."""

import hashlib
import logging
import re
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.core import event

from gpuclust_cpu.simd import HALVES

Kernel = Callable[..., Any]

_COMMON = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}


@cache
def _digest(module: str) -> str:
    """Of a module's source, and that of all which it imports from this package."""
    text = Path(str(sys.modules[module].__file__)).read_text("utf-8")
    imported = []
    for origin, names in re.findall(rf"^from ({__package__}[\w.]*) import (.*)", text, re.MULTILINE):
        candidates = [origin, *(f"{origin}.{name}" for name in names.split(", "))]
        imported += [name for name in candidates if name in sys.modules]
    return hashlib.sha256("".join([text, *map(_digest, imported)]).encode()).hexdigest()[:12]


def _cached(function: Kernel, **options: Any) -> Kernel:
    """Numba's cache does not see a change to a callee in another file, so the kernel's name has to."""
    function.__qualname__ += f"_{_digest(function.__module__)}"
    return numba.njit(cache=True, **options, **_COMMON)(function)


def kernel(function: Kernel) -> Kernel:
    """Compile a function that Python calls. Arithmetic is IEEE's, in the order written."""
    return _cached(function)


def helper(function: Kernel) -> Kernel:
    """Compile a function that only kernels call. It is cached as part of them."""
    return numba.njit(no_cpython_wrapper=True, **_COMMON)(function)


def lean_kernel(function: Kernel) -> Kernel:
    """A `kernel` that allocates nothing. It counts no references, which in a loop cost atomic operations."""
    return _cached(function, _nrt=False)


def lean_helper(function: Kernel) -> Kernel:
    """A `helper` that allocates nothing."""
    return numba.njit(no_cpython_wrapper=True, forceinline=False, _nrt=False, **_COMMON)(function)


def inline(function: Kernel) -> Kernel:
    """A `lean_helper` that is a step of an inner loop."""
    return numba.njit(no_cpython_wrapper=True, forceinline=True, _nrt=False, **_COMMON)(function)


class _Notice(event.Listener):
    """Says once that the wait is a compilation. Numba sends no event when its cache has the code."""

    given = False

    def on_start(self, started: Any) -> None:
        if not self.given and started.data["dispatcher"].py_func.__module__.startswith(__package__):
            self.given = True
            logging.getLogger("gpuclust").warning("Compiling CPU kernels; they are cached for later runs.")

    def on_end(self, ended: Any) -> None:
        """Numba requires this method."""


event.register("numba:compile", _Notice())


def read_only(array: np.ndarray) -> np.ndarray:
    """A read-only, C-contiguous view. Numba would compile a kernel again for each other kind of array."""
    view = np.ascontiguousarray(array).view()
    if view.itemsize == 2 and view.dtype.kind not in "iu" and not view.dtype.names:
        view = view.view(HALVES[view.dtype.name]) if view.dtype.name in HALVES else view.astype(np.float32)
    view.flags.writeable = False
    return view
