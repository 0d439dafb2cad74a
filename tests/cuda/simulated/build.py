"""Builds machine/ into a library that goes by the driver's name. Builds are kept, by their content."""

import hashlib
import os
import platform
import shutil
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path

SOURCES = Path(__file__).with_name("machine")
FLAGS = [
    *("-std=c++20", "-fPIC", "-fno-semantic-interposition"),
    # Loops over the 32 lanes must become vector code.
    *("-O2", "-ftree-vectorize", "-march=native", "-mprefer-vector-width=512"),
    *("-fno-math-errno", "-fno-trapping-math"),
    # A card's integers wrap, its products are fused only when it is told to, and its memory has no types.
    *("-fwrapv", "-ffp-contract=off", "-fno-strict-aliasing"),
]
OLDEST_COMPILER = 12  # The first g++ with _Float16 on x86-64.


def obstacle():
    """Why the simulated card cannot be built here, or None."""
    if (platform.system(), platform.machine()) != ("Linux", "x86_64"):
        return "it needs Linux on x86-64"
    if not shutil.which("g++") or int(_run("g++", "-dumpversion").partition(".")[0]) < OLDEST_COMPILER:
        return f"it needs g++ {OLDEST_COMPILER} or later"
    if not find_spec("cupy"):
        return "it needs CuPy, from the dev extra"
    return None


def cache_folder():
    folder = Path(tempfile.gettempdir(), f"gpuclust-simulated-card-{os.getuid()}")
    folder.mkdir(mode=0o700, exist_ok=True)
    return folder


def library():
    """The path of the library."""
    headers = [path.read_text() for path in sorted(SOURCES.glob("*.h"))]

    def compiled(source):
        return _made(".o", (source.read_text(), headers, FLAGS), "-c", *FLAGS, source)

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        objects = list(pool.map(compiled, sorted(SOURCES.glob("*.cpp"))))
    return _made(".so", objects, "-shared", "-Wl,-soname,libcuda.so.1", "-Wl,-Bsymbolic-functions", *objects)


def _made(suffix, content, *arguments):
    """What g++ makes from `content`. Processes that need the same file wait for the first."""
    import fcntl  # Not on Windows, which must get as far as `obstacle`.

    path = cache_folder() / (hashlib.sha256(repr(content).encode()).hexdigest()[:20] + suffix)
    with path.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not path.exists():
            partial = path.with_suffix(".partial")
            _run("g++", *arguments, "-o", partial)
            partial.rename(path)
    return path


def _run(*command):
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout
