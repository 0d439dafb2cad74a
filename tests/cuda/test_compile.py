"""Every instance of every kernel compiles for each generation of card, and keeps the rules."""

import os
import re

import pytest

from gpuclust.backend.cuda.catalog import FOLDER, kernels

if not os.environ.get("CI"):
    pytest.importorskip("cuda.bindings.nvrtc")

from tests.cuda.nvrtc import compile_file

pytestmark = pytest.mark.nvrtc

FILES = sorted(path.name for path in FOLDER.glob("*.cu"))
FORBIDDEN = {
    "a fused float64 product changes the bits of a distance": r"fma\.\w+\.f64|(?:add|sub|mul)\.f64",
    "this conversion loses subnormal float32 input": r"cvt\.ftz\.f64\.f32",
    "a float atomic depends on the order of the threads": r"\b(?:atom|red)\.\S*\.f(?:32|64)",
}


@pytest.mark.parametrize("architecture", [75, 80, 90, 120])
@pytest.mark.parametrize("file", FILES)
def test_kernels_compile_without_spills(file, architecture):
    ptx, usages = compile_file(file, architecture)
    assert ptx.count(".entry ") == len(usages) > 0, "the catalog has missed a kernel"
    assert {name: usage.local_bytes for name, usage in usages.items() if usage.local_bytes} == {}
    faults = [reason for reason, pattern in FORBIDDEN.items() if re.search(pattern, ptx)]
    assert faults == list(FORBIDDEN)[: file == "memberships.cu"]  # Memberships are not defined to the bit.
    if file == "tensor.cu":
        assert f"mma.sync.aligned.{'m8n8k16' if architecture == 75 else 'm16n8k32'}.row.col.s32.s8" in ptx
        # No need to ask for more than 48 KB, and room for two blocks in 100 KB.
        assert max(usage.shared_bytes for usage in usages.values()) <= 48 << 10


def test_the_catalog_has_every_kernel():
    declared = sum(
        len(re.findall(r"^KERNEL", (FOLDER / file).read_text("utf-8"), re.MULTILINE)) for file in FILES
    )
    assert len({name.partition("<")[0] for name in kernels()}) == declared
