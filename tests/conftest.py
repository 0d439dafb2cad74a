"""Fixtures for all tests: every backend, and the reference data."""

import os
import signal
from importlib.util import find_spec
from pathlib import Path

import pytest

pytest_plugins = ["tests.cuda.plugin"]

CARDS = [
    pytest.param("cuda", marks=pytest.mark.gpu),
    pytest.param("cuda backwards", marks=pytest.mark.emulated),
]


def pytest_configure():
    # A shell's background job starts with SIGINT ignored, and Python then raises no KeyboardInterrupt.
    if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    """PyMetis has no wheel for Windows. There, whatever stops for the lack of it is skipped."""
    if os.name != "nt" or find_spec("pymetis"):
        return (yield)
    if "Chameleon" in item.name:
        pytest.skip("needs PyMetis")
    try:
        return (yield)
    except (ImportError, AssertionError) as error:
        if "CHAMELEON needs pymetis" in str(error):
            pytest.skip("needs PyMetis")
        raise


def make_backend(name, request):
    from gpuclust.backend.dispatch import get_backend
    from gpuclust.backend.portable import Backend

    if name == "strict":  # The portable backend, on arrays that refuse NumPy calls and hidden copies.
        import array_api_strict

        return Backend(array_api_strict, array_api_strict.Device("device1"))
    if name == "cpu":
        return get_backend("cpu")
    if name == "cuda backwards":
        request.getfixturevalue("simulated").settings.backwards = True
    backend = get_backend("cuda")
    backend.block_elements = 1 << 20  # With these two, small tests reach every path.
    backend.screened_work = 20_000
    return backend


@pytest.fixture(params=["cpu", "strict", *CARDS])
def backend(request):
    """Each backend in turn; estimators take it as `backend=`. Keep inputs small: simulation is slow."""
    return make_backend(request.param, request)


@pytest.fixture(params=CARDS)
def kernels(request):
    """The CUDA backend: on the card at hand, and on the simulated card with its threads in reverse order."""
    return make_backend(request.param, request)


@pytest.fixture(scope="session")
def data():
    """The folder of real data and outside results."""
    if not os.environ.get("GPUCLUST_TEST_DATA"):
        pytest.skip("GPUCLUST_TEST_DATA is not set")
    return Path(os.environ["GPUCLUST_TEST_DATA"])
