"""Turns `backend=` into a backend."""

import os
from typing import Any

import array_api_compat
import numpy as np

from gpuclust.backend.portable import Backend

BACKENDS = ("auto", "cuda", "cpu", "portable")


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
    from gpuclust.backend.cpu import CpuBackend

    return CpuBackend()
