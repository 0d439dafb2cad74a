"""Whether the CUDA backend can run here and, if not, why and what to do."""

import ctypes
import os
import sys
from dataclasses import dataclass, field, replace
from functools import cache
from importlib import metadata
from pathlib import Path

import numpy as np

OLDEST_CARD = (7, 5)
OLDEST_CUDA = 12
OLDEST_CUPY = 14
_NOT_INITIALIZED, _STUB_LIBRARY, _NO_DEVICE = 3, 34, 100  # The driver's error codes.
_CAPABILITY = (75, 76)  # Its numbers for the major and minor compute capability.
_PCI_DEVICES = Path("/sys/bus/pci/devices")
_DRIVER_REMEDY = "Install NVIDIA's driver, version 525 or later. In Docker, run with --gpus all."


@dataclass(frozen=True)
class Diagnosis:
    """What `diagnose` found."""

    #: Whether the machine has an NVIDIA card, usable or not.
    present: bool
    #: The card's name, where the driver gave it.
    name: str | None = None
    #: Versions by title, as far as the search got.
    versions: dict[str, str] = field(default_factory=dict)
    #: Why the backend cannot run, and what to do: a sentence or two each. None if it can.
    cause: str | None = None
    remedy: str | None = None

    @property
    def usable(self) -> bool:
        return self.cause is None


@cache
def diagnose() -> Diagnosis:
    """Ask the driver, then CuPy, then run a kernel. A machine with no card never imports CuPy."""
    found = find_card()
    if not found.usable:
        return found
    driver_major = int(found.versions["Driver's CUDA"].partition(".")[0])
    found = replace(found, versions=dict(found.versions))
    if fault := _try_cupy(driver_major, found.versions):
        crowded = "out of memory" in fault.lower() or "busy" in fault
        remedy = "See in nvidia-smi what else is using the card." if crowded else _reinstall(driver_major)
        return replace(found, cause=fault, remedy=remedy)
    return found


def has_started() -> bool:
    """Whether this process has already paid for starting CUDA."""
    return bool(diagnose.cache_info().currsize) and diagnose().usable


@cache
def find_card() -> Diagnosis:
    """As much of `diagnose` as the driver alone can say."""
    try:
        driver = _load_driver()
    except OSError:
        return _without_driver()
    status, count = driver.cuInit(0), ctypes.c_int()
    status = status or driver.cuDeviceGetCount(ctypes.byref(count))
    if status == _STUB_LIBRARY:
        return _without_driver()
    if status == _NOT_INITIALIZED:
        cause = "CUDA cannot start in a process forked from one that has used it."
        return Diagnosis(True, cause=cause, remedy='Start workers with "spawn" or "forkserver".')
    if status not in (0, _NO_DEVICE):
        remedy = "See what nvidia-smi says. A driver that was just updated needs a restart."
        return Diagnosis(True, cause=f"NVIDIA's driver failed to start, with error {status}.", remedy=remedy)
    if not count.value:
        remedy = "Check CUDA_VISIBLE_DEVICES, and that nvidia-smi lists a card."
        return Diagnosis(False, cause="NVIDIA's driver sees no card.", remedy=remedy)
    return _examine(driver)


def forget() -> None:
    """Ask anew next time."""
    find_card.cache_clear()
    diagnose.cache_clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=forget)


def _load_driver() -> ctypes.CDLL:
    return ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")


def _without_driver() -> Diagnosis:
    for device in _PCI_DEVICES.glob("*"):  # NVIDIA's vendor number, and the class of display controllers.
        if (device / "vendor").read_text().strip() == "0x10de" and (device / "class").read_text()[
            :4
        ] == "0x03":
            return Diagnosis(True, cause="There is an NVIDIA card but no driver.", remedy=_DRIVER_REMEDY)
    remedy = "gpuclust needs no card. If this machine has one: " + _DRIVER_REMEDY
    return Diagnosis(False, cause="No NVIDIA card or driver was found.", remedy=remedy)


def _examine(driver: ctypes.CDLL) -> Diagnosis:
    name, version, major, minor = ctypes.create_string_buffer(256), *(ctypes.c_int() for _ in range(3))
    driver.cuDriverGetVersion(ctypes.byref(version))
    driver.cuDeviceGetName(name, len(name), 0)
    for value, attribute in zip((major, minor), _CAPABILITY, strict=True):
        driver.cuDeviceGetAttribute(ctypes.byref(value), attribute, 0)
    versions = {"Compute capability": f"{major.value}.{minor.value}", "Driver's CUDA": _dotted(version.value)}
    found = Diagnosis(True, name.value.decode(), versions)
    if (major.value, minor.value) < OLDEST_CARD:
        cause = f"{found.name} has compute capability {major.value}.{minor.value}, and the kernels need 7.5."
        return replace(found, cause=cause, remedy="Use a card of the Turing generation or later.")
    if version.value // 1000 < OLDEST_CUDA:
        cause = f"The driver supports CUDA {_dotted(version.value)}, and CuPy needs {OLDEST_CUDA}."
        return replace(found, cause=cause, remedy=_DRIVER_REMEDY)
    return found


def _try_cupy(driver_major: int, versions: dict[str, str]) -> str | None:
    """Why CuPy cannot run our kernels, or None. Adds what it learns to `versions`."""
    try:
        import cupy

        runtime = cupy.cuda.runtime.runtimeGetVersion()
        versions.update({"CuPy": cupy.__version__, "CuPy's CUDA": _dotted(runtime)})
        if int(cupy.__version__.partition(".")[0]) < OLDEST_CUPY:
            return f"CuPy is version {cupy.__version__}, and gpuclust needs {OLDEST_CUPY}."
        if runtime // 1000 > driver_major:
            return f"CuPy is built for CUDA {runtime // 1000}, and the driver supports {driver_major}."
        _run_a_kernel()
    except Exception as error:  # CuPy, NVRTC and the loader of libraries each have errors of their own.
        if isinstance(error, ModuleNotFoundError) and error.name == "cupy":
            return "CuPy is not installed."
        return f"CuPy cannot run a kernel ({type(error).__name__}: {' '.join(str(error).split())[:300]})."
    return None


def _run_a_kernel() -> None:
    from gpuclust.backend.cuda import CudaBackend

    backend = CudaBackend()
    # One of CuPy's kernels and one of ours, both of which a fit needs anyway.
    backend.extent(backend.asarray(np.ones((1, 1), np.float32), backend.xp.float64))


def _reinstall(driver_major: int) -> str:
    """Two builds of CuPy overwrite each other's files, so those that are there must go first."""
    installed = " ".join(sorted(set(metadata.packages_distributions().get("cupy", []))))
    removal = f"pip uninstall -y {installed} && " if installed else ""
    return f'In the gpuclust folder, run: {removal}pip install ".[cuda{min(driver_major, 13)}]"'


def _dotted(version: int) -> str:
    return f"{version // 1000}.{version % 1000 // 10}"
