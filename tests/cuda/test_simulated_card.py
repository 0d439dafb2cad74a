"""The simulated card finds the faults that it is there for, and its rarer instructions follow the manual."""

import numpy as np
import pytest

pytestmark = pytest.mark.emulated


def launch(body, values, threads=64, blocks=1, shared=0):
    """Run a kernel with this body, in which `a` is `values` and `t` the thread. Returns `a` as it is left."""
    import cupy

    code = f'extern "C" __global__ void probe(int* a) {{ const int t = threadIdx.x; {body} }}'
    array = cupy.asarray(np.array(values, np.int32))
    cupy.RawKernel(code, "probe")((blocks,), (threads,), (array,), shared_mem=shared)
    return array.get()


@pytest.mark.parametrize(
    ("body", "complaint"),
    [
        ("a[t] = a[t + 65];", "out of bounds, by thread 63"),
        ("a[t - 1] = 0;", "out of bounds, by thread 0"),
        (
            "__shared__ int s[63], u[9]; s[t] = u[t % 9] = t; __syncthreads(); a[t] = s[a[t]] + u[a[0]];",
            "bounds",
        ),
        ("extern __shared__ int s[]; s[t + 1] = 0;", "out of bounds, by thread 63"),
        ("*(long long*)(a + t) = a[0];", "misaligned access, by thread 1"),
        ("if (t < 32) __syncthreads();", "warps left while others waited"),
        ("if (t % 2) a[t] = __ballot_sync(~0u, a[t]); __syncthreads(); a[t] += 1;", "diverged"),
        ('asm volatile("nanosleep.u32 1;");', "lacks the instruction nanosleep"),
    ],
)
def test_a_faulty_kernel_is_refused(body, complaint):
    with pytest.raises(RuntimeError, match=complaint):
        launch(body, np.zeros(128), shared=256)  # The pool cuts the array in 512 bytes, so it has no padding.


def test_a_launch_is_held_to_the_limits_of_a_card():
    with pytest.raises(RuntimeError, match="more shared memory than it asked for"):
        launch("a[t] = 0;", np.zeros(64), shared=49 << 10)
    with pytest.raises(RuntimeError, match="impossible size"):
        launch("a[t] = 0;", np.zeros(64), threads=1025)


def test_fresh_memory_holds_garbage():
    import cupy

    cupy.zeros(9, np.int32)
    assert cupy.empty(9, np.int32).get().all()
    assert launch("extern __shared__ int s[]; a[t] = s[t];", np.zeros(64), shared=256).all()


def test_blocks_and_threads_run_in_both_orders(simulated):
    body = "a[1 + atomicAdd(a, 1)] = blockIdx.x * 64 + t;"
    assert launch(body, np.zeros(129), blocks=2)[1:].tolist() == list(range(128))
    simulated.settings.backwards = True
    assert launch(body, np.zeros(129), blocks=2)[1:].tolist() == list(range(128))[::-1]


@pytest.mark.parametrize(("barrier", "distance"), [("__syncthreads();", 32), ("__syncwarp();", 1)])
def test_a_race_in_shared_memory_is_found(simulated, barrier, distance):
    simulated.settings.backwards = True
    body = f"__shared__ int s[64]; s[t] = t; {barrier} a[t] = s[t ^ {distance}];"
    np.testing.assert_array_equal(launch(body, np.zeros(64)), np.arange(64) ^ distance)
    with pytest.raises(RuntimeError, match="a race"):
        launch(body.replace(barrier, ""), np.zeros(64))


def test_the_capacity_is_kept(simulated):
    import cupy

    simulated.leave_free(1 << 20)
    cupy.empty(1 << 19, np.uint8)
    with pytest.raises(cupy.cuda.memory.OutOfMemoryError):
        cupy.empty(1 << 21, np.uint8)


def test_traffic_is_counted(simulated):
    with simulated.counting() as counts:
        launch("a[t] += 12345;", np.zeros(64))
    assert (counts.launches, counts.waits, counts.bytes_to_card, counts.bytes_to_host) == (1, 1, 256, 256)
    assert (counts.modules, counts.kernels, counts.peak_bytes, counts.held_bytes) == (1, ["probe"], 512, 0)


LANES = np.arange(32)
VALUES = np.random.default_rng(0).integers(-(2**31), 2**31, 32).astype(np.int32)


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("__dp4a(a[t], a[t], 7)", (VALUES.view(np.int8).reshape(32, 4).astype(int) ** 2).sum(axis=1) + 7),
        ("__reduce_min_sync(t < 16 ? 0xffff : ~0xffff, a[t])", VALUES.reshape(2, 16).min(axis=1).repeat(16)),
        ("__match_any_sync(~0u, t / 8)", (0xFF << LANES // 8 * 8).astype(np.int32)),
        ("t < 4 ? __activemask() : 0", np.where(LANES < 4, 0xF, 0)),
        ("__shfl_up_sync(~0u, a[t], 3, 8)", VALUES[np.where(LANES % 8 < 3, LANES, LANES - 3)]),
        ("__float_as_int(__fadd_ru(1.f, t * 1e-20f))", 0x3F800000 + (LANES > 0)),
        ("__float2int_rn(t + 0.5f)", np.rint(LANES + 0.5)),
    ],
)
def test_instructions_follow_the_manual(expression, expected):
    np.testing.assert_array_equal(launch(f"a[t] = {expression};", VALUES, threads=32), expected)


def multiply(shape, types, A, B, C):
    """A B + C by one `mma`, with the fragments laid out as the PTX manual draws them."""
    group, place = LANES // 4, LANES % 4
    a, b, c = (np.ascontiguousarray(each).view(np.int32) for each in (A, B.T, C))
    tops, steps = range(0, len(A), 8), range(0, a.shape[1], 4)
    sums = [c[top + group, 2 * place + half] for top in tops for half in (0, 1)]
    lefts = [a[top + group, step + place] for step in steps for top in tops]
    rights = [b[group, step + place] for step in steps]
    numbers = iter(range(len(sums + lefts + rights)))
    d, x, y = ("{" + ",".join(f"%{next(numbers)}" for _ in each) + "}" for each in (sums, lefts, rights))
    registers = [f"(a[{32 * number} + t])" for number in range(len(sums + lefts + rights))]
    results = ",".join('"+r"' + each for each in registers[: len(sums)])
    sources = ",".join('"r"' + each for each in registers[len(sums) :])
    body = f'asm("mma.sync.aligned.{shape}.row.col.{types} {d},{x},{y},{d};" : {results} : {sources});'
    found = launch(body, sums + lefts + rights, threads=32)[: len(sums)]
    return found.reshape(-1, 2, 8, 4).transpose(0, 2, 3, 1).reshape(C.shape).view(C.dtype)


@pytest.mark.parametrize(("m", "k"), [(8, 16), (16, 16), (16, 32)])
def test_products_of_bytes_are_exact(m, k):
    rng = np.random.default_rng(k)
    A, B = (rng.integers(-128, 128, shape, np.int8) for shape in ((m, k), (k, 8)))
    C = rng.integers(-999, 999, (m, 8), np.int32)
    np.testing.assert_array_equal(multiply(f"m{m}n8k{k}", "s32.s8.s8.s32", A, B, C), A.astype(int) @ B + C)


@pytest.mark.parametrize("k", [8, 16])
def test_products_of_halves_are_cut_to_the_largest_term(k):
    rng = np.random.default_rng(k)
    A, B = (rng.integers(-9, 9, shape).astype(np.float16) for shape in ((16, k), (k, 8)))
    kind = f"m16n8k{k}", "f32.f16.f16.f32"
    np.testing.assert_array_equal(multiply(*kind, A, B, np.ones((16, 8), np.float32)), A @ B + 1)
    large = np.full((16, 8), 2.0**23, np.float32)  # Its last bit is worth 1, and each product 0.75.
    np.testing.assert_array_equal(multiply(*kind, np.full_like(A, 0.75), np.ones_like(B), large), large)


MUTANT = """
import re
import numpy as np
from gpuclust.backend.dispatch import get_backend
from tests.cuda.simulated import card

assemble = card.assemble
mutated = lambda ptx: re.sub({pattern!r}, {replacement!r}, ptx, count=1)
card.assemble = lambda ptx: assemble(mutated(ptx) if "mma" in ptx else ptx)
rng = np.random.default_rng(0)
X, centers = rng.normal(size=(300, 70)).astype(np.float32), rng.normal(size=(150, 70))
backend = get_backend("cuda")
for backwards in (False, True):
    card.simulated_card().settings.backwards = backwards
    try:
        labels = backend.nearest_center(backend.asarray(X), backend.asarray(centers)).get()
        print(np.array_equal(labels, get_backend("portable").nearest_center(X, centers)))
    except RuntimeError as fault:
        print(False if re.search("a race|out of bounds", str(fault)) else fault)
"""


@pytest.mark.parametrize(
    ("pattern", "replacement", "passes"),
    [
        pytest.param("^", "", True, id="unchanged"),
        pytest.param(
            r"(?s)(cp\.async\.wait_group.*?)bar(rier)?\.sync\s+0;", r"\1", False, id="a barrier removed"
        ),
        pytest.param(r"(mma\.sync[^}]*\},\s*\{)(%\w+),\s*(%\w+)", r"\1\3,\2", False, id="operands swapped"),
    ],
)
def test_one_fault_in_the_tensor_kernel_fails_it(python_with_card, tmp_path, pattern, replacement, passes):
    script = tmp_path / "mutant.py"
    script.write_text(MUTANT.format(pattern=pattern, replacement=replacement))
    verdicts = python_with_card(script).split()
    assert verdicts == ["True", "True"] if passes else "False" in verdicts
