"""Turns `backend=` into a backend."""

import os
import warnings
from collections.abc import Callable
from functools import cache
from typing import Any

import array_api_compat
import numpy as np

from gpuclust.backend.arrays import is_on_card
from gpuclust.backend.choice import fits, pays
from gpuclust.backend.cuda import CudaBackend
from gpuclust.backend.cuda.diagnosis import diagnose
from gpuclust.backend.jobs import Job, Rows, one_pass
from gpuclust.backend.portable import Backend

BACKENDS = ("auto", "cuda", "cpu", "portable")


class CudaUnavailableError(ValueError):
    """The CUDA backend was asked for and cannot run. The message gives the cause and the remedy."""


class Auto(str):
    """The choice "auto", for a known kind of job. It goes wherever a backend's name goes."""

    estimate: Callable[[Rows], Job]


def for_job(
    choice: str | Backend, estimate: Callable[[Rows], Job] = one_pass, beside: Any = None
) -> str | Backend:
    """`choice`, with what the job would ask of a machine if it is a plain "auto". See choice.py.

    `beside` is a second table of rows. If that is on the card, the job goes there too.
    """
    if choice != "auto" or isinstance(choice, Auto):
        return choice
    if is_on_card(beside):
        return get_backend(choice, beside)
    auto = Auto(choice)
    auto.estimate = estimate
    return auto


def get_backend(
    choice: str | Backend = "auto", like: Any = None, rows: Rows | None = None, streamed: bool = False
) -> Backend:
    """The backend that `choice` names, for the input `like`.

    "portable" works in the namespace and on the device of `like`. A plain "auto" is the card if one works.
    One from `for_job` is the card if `like` is there, or if the job pays for its shape, or else for `rows`.
    `streamed` says that those come from disk.
    """
    if isinstance(choice, Backend):
        return choice
    origin = "backend"
    if choice == "auto" and os.environ.get("GPUCLUST_BACKEND", "auto") not in ("", "auto"):
        choice, origin = os.environ["GPUCLUST_BACKEND"], "GPUCLUST_BACKEND"
    if choice not in BACKENDS:
        raise ValueError(f"{origin} must be one of {', '.join(BACKENDS)}, not {choice!r}.")
    if choice == "portable":
        foreign = hasattr(like, "__dlpack__") and not isinstance(like, np.ndarray)
        if foreign and array_api_compat.is_array_api_obj(like):
            return Backend(array_api_compat.array_namespace(like), array_api_compat.device(like))
        return Backend()
    if choice == "cuda":
        if not (found := diagnose()).usable:
            raise CudaUnavailableError(f'{origin} is "cuda", which cannot run. {found.cause} {found.remedy}')
        return CudaBackend()
    if choice == "cpu":
        return _cpu(by_default=False)
    if not isinstance(choice, Auto) or is_on_card(like):
        return _working_card() or _cpu(by_default=False)
    job = choice.estimate(rows or Rows.of(like))
    if pays(job) and (card := _working_card()) and fits(job, card.free_memory(), streamed):
        return card
    return _cpu(by_default=True)


def _working_card() -> Backend | None:
    found = diagnose()
    if found.present and not found.usable:
        _warn_once(f"gpuclust is running on the CPU. {found.cause} {found.remedy}")
    return CudaBackend() if found.usable else None


def _cpu(by_default: bool) -> Backend:
    from gpuclust.backend.cpu import CpuBackend  # Importing Numba takes time that a card need not wait for.

    backend = CpuBackend()
    backend.by_default = by_default
    return backend


@cache
def _warn_once(message: str) -> None:
    warnings.warn(f"{message} (GPUCLUST_BACKEND=cpu silences this.)", RuntimeWarning, stacklevel=4)
