"""Gives each peer its best BLAS kernel.

OpenBLAS picks a kernel as it is loaded. OPENBLAS_CORETYPE may hold it to an old one, which halves its speed;
without that variable, an old OpenBLAS does not know a new processor and falls back on a slower one still.
So a peer is tried in a process for each setting.
"""

import multiprocessing
import os
import platform
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

from joblib import wrap_non_picklable_objects
from threadpoolctl import threadpool_info

_VARIABLE = "OPENBLAS_CORETYPE"


def hold_to_avx2() -> None:
    """Have us and faiss use no more than AVX2. `settings` then holds the peers' BLAS to it too."""
    if platform.machine().lower() not in ("x86_64", "amd64") or "numba" in sys.modules:
        raise ValueError("--avx2 needs an x86 processor, and a process that has not imported Numba.")
    features = "+avx2,+fma,+f16c,+bmi,+bmi2,+lzcnt,+popcnt"
    os.environ.update(NUMBA_CPU_NAME="haswell", NUMBA_CPU_FEATURES=features, FAISS_SIMD_LEVEL="AVX2")


def settings() -> list[str]:
    """The kernels to try: the widest that our own code may use, and OpenBLAS's choice (an empty name)."""
    from gpuclust_cpu.simd import has_feature  # Only now: it imports Numba.

    if has_feature("avx512f"):
        return ["SkylakeX", ""]
    if not has_feature("avx2"):
        return [""]
    return ["Haswell"] if "NUMBA_CPU_FEATURES" in os.environ else ["Haswell", ""]


def kernel_of(package: str) -> str:
    """The kernel of the BLAS that this package brought, as far as that is loaded in this process."""
    libraries = [each for each in threadpool_info() if each["user_api"] == "blas"]
    own = [each for each in libraries if Path(each["filepath"]).parent.name.startswith(package)]
    return ", ".join(sorted({each.get("architecture") or each["internal_api"] for each in own or libraries}))


class Child:
    """A process whose OpenBLAS is loaded with one of the `settings`."""

    def __init__(self, setting: str) -> None:
        self._executor = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        with patch.dict(os.environ, {_VARIABLE: setting}):
            if not setting:  # On Arm, an empty name would choose the slowest kernel.
                del os.environ[_VARIABLE]
            self.call(int)  # The first call starts it.

    def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """The arguments may hold closures."""
        return self._executor.submit(wrap_non_picklable_objects(partial(function, *arguments))).result()

    def close(self) -> None:
        self._executor.shutdown()
