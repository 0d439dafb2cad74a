"""A stand-in for the card: the real launch code drives the real kernels, built by g++ for this CPU.

It proves logic, never speed.
"""

import ctypes
import fcntl
import hashlib
import os
import platform
import re
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

import numpy as np

from gpuclust.backend.arrays import STORED_TYPES, free_host_memory
from gpuclust.backend.cuda import CudaBackend
from gpuclust.backend.cuda.card import Card
from gpuclust.backend.cuda.catalog import kernels, source
from gpuclust.backend.cuda.upload import overlapped
from tests.cuda.streams import LazyCupy

HERE = Path(__file__).parent
CACHE = Path(tempfile.gettempdir(), f"gpuclust-emulator-{os.getuid()}")
FLAGS = ["-std=c++17", "-shared", "-fPIC", "-ffp-contract=off", "-fno-math-errno", "-fno-strict-aliasing"]
FLAGS += ["-march=native"] * (platform.machine() == "x86_64")
SANITIZERS = ["-g1", "-fsanitize=address,alignment,bounds", "-fno-sanitize-recover=all"]

#: g++'s names of the types of parameters.
TYPES = {
    "bool": "bool",
    "unsigned char": "uint8",
    "short int": "int16",
    "short unsigned int": "uint16",
    "int": "int32",
    "Stored": "int32",
    "unsigned int": "uint32",
    "long long int": "int64",
    "long long unsigned int": "uint64",
    "float": "float32",
    "float2": "float32",
    "float4": "float32",
    "double": "float64",
}


def emulated_backend(**options):
    """The CUDA backend on an `EmulatedCard`. In a process that `run_sanitized` starts, on the harsh one."""
    if os.environ.get("GPUCLUST_TEST_SANITIZED"):
        options = {"backwards": True, "sanitized": True, "shared_memory": 64 << 10, **options}
    backend = CudaBackend(EmulatedCard(**options))
    backend.block_elements, backend.screened_work = 1 << 20, 20_000  # Small tests reach every path.
    return backend


def run_sanitized(*arguments):
    """Run Python under AddressSanitizer, with threads in reverse order and the shared memory of sm_75."""
    runtimes = [
        subprocess.check_output(["g++", f"-print-file-name={name}"], text=True).strip()
        for name in (
            "libasan.so",
            "libstdc++.so",
        )  # The first must find the second's exceptions at its start.
    ]
    added = {
        "LD_PRELOAD": " ".join(runtimes),
        "ASAN_OPTIONS": "detect_leaks=0",
        "GPUCLUST_TEST_SANITIZED": "1",
    }
    command = [sys.executable, *arguments]
    return subprocess.run(
        command, cwd=HERE.parent.parent, env=os.environ | added, capture_output=True, text=True
    )


class EmulatedCard(Card):
    """`backwards` reverses the order of blocks and threads. `sanitized` needs libasan to be preloaded."""

    xp, device = np, None
    multiprocessors = 1

    def __init__(self, backwards=False, sanitized=False, shared_memory=228 << 10):
        self.backwards, self.sanitized, self.shared_memory = backwards, sanitized, shared_memory

    def __reduce__(self):
        return type(self), (self.backwards, self.sanitized, self.shared_memory)

    def launch(self, kernel, blocks, shared, arguments):
        entry, parameters = _entry(kernel, self.sanitized)
        assert len(arguments) == len(parameters), f"{kernel.name} takes {len(parameters)} arguments"
        assert 0 < blocks < 2**31
        assert shared <= self.shared_memory
        values = [
            _passed(argument, parameter, f"Argument {position} of {kernel.name}")
            for position, (argument, parameter) in enumerate(zip(arguments, parameters, strict=True))
        ]
        pointers = (ctypes.c_void_p * len(values))(*map(ctypes.addressof, values))
        if fault := entry(pointers, blocks, shared, self.backwards):
            raise RuntimeError(f"In {kernel.name}, {fault.decode()}.")

    def holds(self, array):
        return isinstance(array, np.ndarray)

    def adopt(self, array):
        return np.asarray(array, order="C")

    def empty(self, shape, dtype):
        array = np.empty(shape, dtype)
        array.reshape(-1).view(np.uint8)[:] = 0xFB  # Fresh memory on a card holds anything.
        return array

    def to_host(self, array):
        return np.array(array)

    def upload(self, blocks):
        return map(np.asarray, overlapped(LazyCupy(), blocks))

    def free_memory(self):
        return free_host_memory()

    def synchronize(self):
        """Each launch has finished when it returns."""


def _passed(argument, parameter, title):
    """The bytes that CuPy would pass. It checks nothing; this checks all against the true signature."""
    wanted = parameter.removeprefix("const ").removesuffix("*")
    if not parameter.endswith("*"):
        assert isinstance(argument, np.generic), f"{title} must be a NumPy scalar"
        assert argument.dtype == TYPES[wanted], f"{title} is {argument.dtype}, not {parameter}"
        return ctypes.create_string_buffer(argument.tobytes(), 8)
    if isinstance(argument, np.uint64) and argument == 0:
        return ctypes.c_void_p()
    assert isinstance(argument, np.ndarray), f"{title} must be an array"
    allowed = STORED_TYPES if wanted == "void" else [TYPES[wanted]]
    assert argument.dtype in allowed, f"{title} is {argument.dtype}, not {parameter}"
    assert argument.flags.c_contiguous, f"{title} is not contiguous"
    assert argument.flags.writeable or parameter.startswith("const "), f"{title} is read-only"
    return ctypes.c_void_p(argument.ctypes.data)


@cache
def _entry(kernel, sanitized):
    library, number = _library(kernel.file, sanitized), _instances(kernel.file).index(kernel.name)
    entry, signature = library[f"run_{number}"], library[f"signature_{number}"]
    entry.restype = signature.restype = ctypes.c_char_p
    parameters = re.search(r"Parameters = \{(.*)\}", signature().decode())[1]
    return entry, parameters.replace("{anonymous}::", "").split(", ")


def _instances(file):
    return [kernel.name for kernel in kernels().values() if kernel.file == file]


@cache
def _library(file, sanitized):
    # Without internal linkage, AddressSanitizer skips the shared arrays of templates.
    code = f"namespace {{\n{source(file)}\n}}\n"
    for number, name in enumerate(_instances(file)):
        code += f"""
        extern "C" const char* signature_{number}() {{ return signature({name}); }}
        extern "C" const char* run_{number}(void** arguments, int blocks, int shared, int backwards) {{
          return run_grid(Entry<{name}>::body, arguments, blocks, shared, backwards);
        }}"""
    extra = SANITIZERS * sanitized
    # PyDLL keeps the interpreter's lock, so launches from several threads take turns.
    return ctypes.PyDLL(build(f'#include "shim.h"\n{code}', "-Og" if sanitized else "-O1", *extra, machine()))


def machine():
    return build((HERE / "machine.cpp").read_text(), "-O3", "-fno-semantic-interposition", "-Wl,-Bsymbolic")


def build(code, *flags):
    """The path of a library built from `code`. Builds are kept, and processes wait for each other's."""
    key = hashlib.sha256(repr((code, (HERE / "shim.h").read_text(), FLAGS, flags)).encode()).hexdigest()[:20]
    CACHE.mkdir(mode=0o700, exist_ok=True)
    library = CACHE / f"{key}.so"
    with (CACHE / f"{key}.cpp").open("a+") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        if not library.exists():
            file.truncate(0)
            file.write(code)
            file.flush()
            partial = library.with_suffix(".partial")
            command = ["g++", *FLAGS, f"-I{HERE}", file.name, *flags, "-o", partial]
            plain = {name: value for name, value in os.environ.items() if name != "LD_PRELOAD"}
            done = subprocess.run(command, capture_output=True, text=True, env=plain)
            assert done.returncode == 0, done.stderr
            partial.rename(library)
    return str(library)
