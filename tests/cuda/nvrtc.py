"""Compiles kernels as CuPy would, but with no driver."""

import re
from typing import NamedTuple

from cuda.bindings import nvrtc

from gpuclust.backend.cuda.catalog import OPTIONS, kernels, source

CUPY_OPTIONS = ("-ftz=true", "--device-as-default-execution-space")


class Usage(NamedTuple):
    registers: int
    local_bytes: int
    shared_bytes: int


def compile_file(file, architecture):
    """The file's PTX, and what each of its instances uses, by name."""
    names = [kernel.name for kernel in kernels().values() if kernel.file == file]
    _, program = nvrtc.nvrtcCreateProgram(source(file).encode(), file.encode(), 0, [], [])
    for name in names:
        nvrtc.nvrtcAddNameExpression(program, name.encode())
    options = [*OPTIONS, *CUPY_OPTIONS, f"-arch=sm_{architecture}", "--ptxas-options=-v"]
    (status,) = nvrtc.nvrtcCompileProgram(program, len(options), [option.encode() for option in options])
    log = _text(program, nvrtc.nvrtcGetProgramLogSize, nvrtc.nvrtcGetProgramLog)
    assert status == nvrtc.nvrtcResult.NVRTC_SUCCESS, log
    assert "warning" not in log, log
    usages = {
        name: _usage(log, nvrtc.nvrtcGetLoweredName(program, name.encode())[1].decode()) for name in names
    }
    ptx = _text(program, nvrtc.nvrtcGetPTXSize, nvrtc.nvrtcGetPTX)
    nvrtc.nvrtcDestroyProgram(program)
    return ptx, usages


def _text(program, measure, fetch):
    text = b" " * measure(program)[1]
    fetch(program, text)
    return text.decode()


def _usage(log, symbol):
    report = re.search(rf"Function properties for {symbol}\n(.*\n.*)", log)[1]
    local = sum(map(int, re.findall(r"(\d+) bytes (?:stack frame|spill)", report)))
    shared = sum(map(int, re.findall(r"(\d+) bytes smem", report)))
    return Usage(int(re.search(r"Used (\d+) registers", report)[1]), local, shared)
