"""Gives the `gpu` and `emulated` tests a card. Every other test sees the machine as it is.

A process can load only one driver. So with a real card the `gpu` tests use that and the `emulated` ones skip,
and without one the simulated card serves both.
"""

import os
import subprocess
import sys
from functools import cache
from pathlib import Path

import pytest

from tests.cuda.simulated import build, hooks

_COUNT_CARDS = """
import ctypes, sys
driver, count = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1"), ctypes.c_int()
sys.exit(driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count)) or not count.value)
"""


@cache
def uses_real_card():
    if os.environ.get("GPUCLUST_TEST_CARD") == "simulated":
        return False
    if os.environ.get("GPUCLUST_BACKEND") == "cuda":  # A card is demanded, so its absence must fail.
        return True
    return subprocess.run([sys.executable, "-S", "-c", _COUNT_CARDS], capture_output=True).returncode == 0


@cache
def _obstacle():
    if uses_real_card():
        return "a real card is in use; set GPUCLUST_TEST_CARD=simulated"
    return build.obstacle()


def pytest_configure():
    if not _obstacle():
        hooks.set_environment()


def pytest_itemcollected(item):
    if item.get_closest_marker("gpu") and not item.get_closest_marker("large") and not uses_real_card():
        item.add_marker(pytest.mark.emulated)


def pytest_collection_finish(session):
    """Take the driver's name before any test can load a real one that has no card."""
    if any(item.get_closest_marker("emulated") for item in session.items) and not _obstacle():
        from tests.cuda.simulated.card import simulated_card

        simulated_card()


@pytest.fixture
def simulated(monkeypatch):
    """The simulated card, plugged in. For tests marked `emulated`."""
    if _obstacle():
        refuse = pytest.fail if os.environ.get("CI") and not uses_real_card() else pytest.skip
        refuse(f"the simulated card cannot run: {_obstacle()}")
    from gpuclust.backend.cuda.card import Card
    from tests.cuda.simulated.card import simulated_card

    monkeypatch.setattr(Card, "launch", _checked(Card.launch))
    with simulated_card().plugged_in() as card:
        yield card


def _checked(launch):
    """The driver gets bare pointers, so it sees neither the number of arguments nor their strides."""

    def checked(card, kernel, blocks, shared, arguments):
        assert len(arguments) == len(kernel.parameters), f"{kernel.name} got {len(arguments)} arguments"
        for position, argument in enumerate(arguments):
            assert argument.flags.c_contiguous, f"Argument {position} of {kernel.name} is not contiguous"
        launch(card, kernel, blocks, shared, arguments)

    return checked


@pytest.fixture
def python_with_card():
    """Runs a script, or "-m" and a module, in a new process that has this test's card. Returns its output."""

    def run(*arguments):
        launcher = [] if uses_real_card() else ["-m", "tests.cuda.simulated"]
        command = [sys.executable, *launcher, *map(str, arguments)]
        done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return run


@pytest.fixture(autouse=True)
def _card_for_marked_tests(request):
    if request.node.get_closest_marker("emulated"):
        request.getfixturevalue("simulated")
    elif request.node.get_closest_marker("gpu") and not uses_real_card():
        pytest.skip("too large for the simulated card")
