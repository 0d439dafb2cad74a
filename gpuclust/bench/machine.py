"""What the benchmark knows of the machine: its name, its limits as measured, and the memory in use."""

import ctypes
import platform
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import psutil

from gpuclust.backend.cuda.diagnosis import diagnose
from gpuclust.backend.portable import Backend
from gpuclust.extras import MissingExtraError
from gpuclust_cpu.simd import has_feature
from gpuclust_cpu.threads import run, thread_count

_PACKAGES = "gpuclust numpy numba scipy scikit-learn faiss-cpu superkmeans kmedoids fastcluster dtaidistance"
_PACKAGES += " betula-cluster dask torch flash-kmeans"


class Limits(NamedTuple):
    """Per second: bytes read and written by a large copy, and operations of a large matrix product."""

    bandwidth: float
    arithmetic: float


def describe() -> dict[str, Any]:
    """The hardware's names and the software's versions."""
    processor, card, versions = platform.processor() or platform.machine(), diagnose(), {}
    with suppress(OSError, StopIteration):
        lines = Path("/proc/cpuinfo").read_text().splitlines()
        processor = next(line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    for package in _PACKAGES.split():
        with suppress(metadata.PackageNotFoundError):
            versions[package] = metadata.version(package)
    return {
        "processor": processor,
        "threads": thread_count(),
        "vectors": "AVX-512"
        if has_feature("avx512f")
        else "AVX2"
        if has_feature("avx2")
        else platform.machine(),
        "card": card.name if card.usable else None,
        "versions": {"python": platform.python_version(), **versions, **card.versions},
    }


def measure_limits(backend: Backend) -> Limits:
    """The product is in float32 on the host and in float16 on a card, as the fastest peers' are."""
    xp, on_card = backend.xp, backend.name == "cuda"
    source, target = (backend.full(2**27 if on_card else 2**26, 1, xp.float32) for _ in range(2))
    square = backend.full(
        (8192, 8192) if on_card else (2048, 2048), 0.01, xp.float16 if on_card else xp.float32
    )

    def copy() -> None:
        if on_card:
            xp.copyto(target, source)
        else:
            run(lambda _, start, stop: np.copyto(target[start:stop], source[start:stop]), len(source), 2**24)

    try:
        seconds = [min(timed(job, backend)[0] for _ in range(4)) for job in (copy, lambda: square @ square)]
    except ImportError as error:  # CuPy loads cuBLAS at the first product.
        remedy = 'In the gpuclust folder, run: pip install ".[bench-cuda13]" (or bench-cuda12)'
        raise MissingExtraError(f"Timing a card needs cuBLAS. {remedy}") from error
    return Limits(2 * source.nbytes / seconds[0], 2 * len(square) ** 3 / seconds[1])


def timed(job: Callable[[], Any], card: Backend | None) -> tuple[float, Any]:
    """The seconds that a job takes, until the card too is idle, and its result."""
    wait = card.synchronize if card else lambda: None
    wait()
    start = time.perf_counter()
    result = job()
    wait()
    return time.perf_counter() - start, result


def _heap() -> int:
    """Resident bytes, less those that only mirror a file."""
    used = psutil.Process().memory_info()
    return used.rss - getattr(used, "shared", 0)


@contextmanager
def peak_memory(card: Backend | None) -> Iterator[list[int]]:
    """Yields a list whose one item becomes the most extra memory in use, on the card if one is given."""
    if card:
        card.xp.get_default_memory_pool().free_all_blocks()
        if "torch" in sys.modules:
            sys.modules["torch"].cuda.empty_cache()
    elif platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)  # Or memory that an earlier run freed would be reused unseen.
    used = (lambda: -card.device.mem_info[0]) if card else _heap
    before, peak, done = used(), [0], threading.Event()

    def watch() -> None:
        while not done.wait(0.005):
            peak[0] = max(peak[0], used() - before)

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield peak
        peak[0] = max(peak[0], used() - before)
    finally:
        done.set()
        watcher.join()
