"""The emulator finds the faults that it is there for, and the kernels have none of them."""

import ctypes

import numpy as np
import pytest

from gpuclust.backend.cuda.catalog import kernels
from tests.cuda.emulator import EmulatedCard, build, machine, run_sanitized

pytestmark = pytest.mark.emulated


def test_the_contract_holds_backwards_and_under_the_sanitizers():
    tests = "tests/backend", "tests/cuda/test_screens.py", "tests/cuda/test_shapes.py"
    done = run_sanitized(
        "-m", "pytest", "-xq", "--capture=sys", "-p", "no:cacheprovider", "-m", "emulated", *tests
    )
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[:3000]


def test_the_sanitizers_see_a_read_past_an_array():
    done = run_sanitized(
        "-c",
        "import numpy as np; from tests.cuda.emulator import emulated_backend;"
        "emulated_backend().run('lottery_keys', 301, np.ones(300), 301, 0, 0, np.ones(301))",
    )
    assert "heap-buffer-overflow" in done.stderr


@pytest.mark.parametrize(
    ("position", "wrong", "complaint"),
    [
        (0, np.ones(4, np.float32), "is float32, not const double"),
        (0, np.ones(8)[::2], "not contiguous"),
        (1, np.int32(4), "is int32, not long long int"),
        (1, 4, "must be a NumPy scalar"),
        (4, np.broadcast_to(np.ones(4), 4), "read-only"),
    ],
)
def test_arguments_are_held_to_the_signature(position, wrong, complaint):
    arguments = [np.ones(4), np.int64(4), np.int64(0), np.uint64(1), np.ones(4)]
    arguments[position] = wrong
    with pytest.raises(AssertionError, match=complaint):
        EmulatedCard().launch(kernels()["lottery_keys"], 1, 0, arguments)


FAULTY = """
#include "shim.h"
static int seen;
static void (*bodies[])(void**) = {
    [](void**) { if (threadIdx.x < 64) __syncthreads(); },
    [](void**) { if (threadIdx.x % 2) __syncwarp(); },
    [](void**) { if (threadIdx.x == 0) seen = 1; else if (threadIdx.x == 32 && !seen) __syncwarp(); },
};
extern "C" const char* run(int body, int backwards) {
  return seen = 0, run_grid(bodies[body], nullptr, 1, 0, backwards);
}
"""


def test_divergence_and_races_are_found():
    run = ctypes.PyDLL(build(FAULTY, machine())).run
    run.restype = ctypes.c_char_p
    assert b"barrier" in run(0, False)
    assert b"diverged" in run(1, False)
    assert run(2, False) is None  # A missing barrier goes unseen in one order,
    assert run(2, True) is not None  # but not in both.
