"""Turns `backend=` into a backend."""

import os
import warnings
from functools import cache
from typing import Any

import array_api_compat
import numpy as np

from gpuclust.backend.cuda import CudaBackend
from gpuclust.backend.cuda.diagnosis import diagnose
from gpuclust.backend.portable import Backend

BACKENDS = ("auto", "cuda", "cpu", "portable")


class CudaUnavailableError(ValueError):
    """The CUDA backend was asked for and cannot run. The message gives the cause and the remedy."""


def get_backend(choice: str | Backend = "auto", like: Any = None) -> Backend:
    """The backend that `choice` names. "portable" works in the namespace and on the device of `like`."""
    if isinstance(choice, Backend):
        return choice
    origin = "backend"
    if choice == "auto" and os.environ.get("GPUCLUST_BACKEND"):
        choice, origin = os.environ["GPUCLUST_BACKEND"], "GPUCLUST_BACKEND"
    if choice not in BACKENDS:
        raise ValueError(f"{origin} must be one of {', '.join(BACKENDS)}, not {choice!r}.")
    if choice == "portable":
        foreign = hasattr(like, "__dlpack__") and not isinstance(like, np.ndarray)
        if foreign and array_api_compat.is_array_api_obj(like):
            return Backend(array_api_compat.array_namespace(like), array_api_compat.device(like))
        return Backend()
    if choice != "cpu":
        found = diagnose()
        if found.usable:
            return CudaBackend()
        if choice == "cuda":
            raise CudaUnavailableError(f'{origin} is "cuda", which cannot run. {found.cause} {found.remedy}')
        if found.present:
            _warn_once(f"gpuclust is running on the CPU. {found.cause} {found.remedy}")
    from gpuclust.backend.cpu import CpuBackend  # Importing Numba takes time that a card need not wait for.

    return CpuBackend()


@cache
def _warn_once(message: str) -> None:
    warnings.warn(f"{message} (GPUCLUST_BACKEND=cpu silences this.)", RuntimeWarning, stacklevel=3)
