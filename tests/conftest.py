"""Fixtures for all tests: every backend, and the reference data."""

import hashlib
import os
import tempfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent

# Numba's cache misses a change to a callee in another file, so each state of the kernels gets its own.
_kernels = b"".join(path.read_bytes() for path in sorted((ROOT / "cpu_fallback").rglob("*.py")))
_cache = Path(tempfile.gettempdir(), f"gpuclust-numba-{hashlib.sha256(_kernels).hexdigest()[:16]}")
os.environ.setdefault("NUMBA_CACHE_DIR", str(_cache))

BACKENDS = [
    "cpu",
    "strict",
    pytest.param("emulated", marks=pytest.mark.emulated),
    pytest.param("cuda", marks=pytest.mark.gpu),
]


def make_backend(name):
    from gpuclust.backend.dispatch import get_backend
    from gpuclust.backend.portable import Backend

    if name == "strict":  # The portable backend, on arrays that refuse NumPy calls and hidden copies.
        import array_api_strict

        return Backend(array_api_strict, array_api_strict.Device("device1"))
    if name == "emulated":
        from tests.cuda.emulator import emulated_backend

        return emulated_backend()
    return get_backend(name)


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and os.environ.get("GPUCLUST_BACKEND") != "cuda":
        from gpuclust.backend.dispatch import get_backend

        if get_backend("auto").name != "cuda":
            pytest.skip("no CUDA card")


@pytest.fixture(params=BACKENDS)
def backend(request):
    """Each backend in turn; estimators take it as `backend=`. Keep inputs small: emulation is slow."""
    return make_backend(request.param)


@pytest.fixture(scope="session")
def data():
    """The folder of real data and outside results."""
    if not os.environ.get("GPUCLUST_TEST_DATA"):
        pytest.skip("GPUCLUST_TEST_DATA is not set")
    return Path(os.environ["GPUCLUST_TEST_DATA"])
