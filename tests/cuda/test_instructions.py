"""What the tensor cores' loop costs beside its `mma`, counted in the machine code for sm_90."""

import os
import re
import subprocess
from importlib import metadata

import pytest

from gpuclust.backend.cuda.catalog import OPTIONS, source

if not os.environ.get("CI"):
    pytest.importorskip("cuda.bindings.nvrtc")

from cuda.bindings import nvrtc

from tests.cuda.nvrtc import CUPY_OPTIONS

pytestmark = pytest.mark.nvrtc


def machine_code(kernel):
    _, program = nvrtc.nvrtcCreateProgram(source("tensor.cu").encode(), b"tensor.cu", 0, [], [])
    nvrtc.nvrtcAddNameExpression(program, kernel.encode())
    options = [option.encode() for option in (*OPTIONS, *CUPY_OPTIONS, "-arch=sm_90")]
    nvrtc.nvrtcCompileProgram(program, len(options), options)
    cubin = bytes(nvrtc.nvrtcGetCUBINSize(program)[1])
    nvrtc.nvrtcGetCUBIN(program, cubin)
    return cubin


def disassembled(kernel, folder):
    """The kernel's lines: instructions, and labels that end in a colon."""
    try:
        files = metadata.files("nvidia-cuda-nvdisasm")
    except metadata.PackageNotFoundError:
        if os.environ.get("CI"):
            raise
        pytest.skip("needs nvidia-cuda-nvdisasm, from the dev extra")
    program = next(file.locate() for file in files if file.stem == "nvdisasm")
    (folder / "kernel.cubin").write_bytes(machine_code(kernel))
    listing = subprocess.check_output([program, "--print-code", folder / "kernel.cubin"], text=True)
    return re.findall(r"^(?:\s+/\*\w+\*/\s+)?(\.L_\w+:|(?<=\s)\S.* ;)", listing, re.MULTILINE)


def loops_around_mma(lines):
    """The count of `mma` and of other instructions in each loop that holds all `mma`, the innermost first."""
    products = [place for place, line in enumerate(lines) if line.startswith("IMMA")]
    sizes = []
    for end in range(products[-1], len(lines)):
        if jump := re.search(r"BRA.*\((\.L_\w+)\)", lines[end]):
            start = lines.index(jump[1] + ":")
            if start < products[0]:
                sizes.append(sum(line.endswith(";") for line in lines[start : end + 1]))
    return [(len(products), size - len(products)) for size in sorted(sizes)]


def test_a_tile_of_128_features(tmp_path):
    products, others = loops_around_mma(disassembled("assign_tensor<false>", tmp_path))[0]
    print(f"{products} mma and {others} others")
    assert products == 64
    assert others <= 370


def test_a_tile_of_768_features(tmp_path):
    slab, tile = loops_around_mma(disassembled("assign_tensor<true>", tmp_path))[:2]
    others = tile[1] + 5 * slab[1]
    print(f"{6 * slab[0]} mma and {others} others")
    assert slab[0] == 64
    assert others <= 1150
