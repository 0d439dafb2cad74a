"""Series for DTW, as rows: a series' length, then its steps, then padding."""

from typing import Any

import numpy as np

from gpuclust.backend.arrays import free_host_memory, require_memory, to_numpy
from gpuclust.backend.dispatch import get_backend
from gpuclust.backend.portable import Backend
from gpuclust.data.checks import LARGEST_VALUE
from gpuclust.data.source import ArraySource, Block


def is_table(X: Any) -> bool:
    """Whether X is a plain table, each row a series of one channel, and not a collection of series."""
    if isinstance(X, list | tuple):
        return False
    ndim = getattr(X, "ndim", 2)
    return not (ndim == 3 or (ndim == 1 and getattr(X, "dtype", None) == np.dtype(object)))


def pack_series(X: Any, backend: str | Backend, name: str = "X") -> tuple[ArraySource, int, bool]:
    """The prepared rows of some series, their number of channels, and whether all are float32.

    X is a list or an (n, steps, channels) array. As in a table, a series with a masked value is left out.
    """
    chosen = get_backend(backend, X)
    native = not isinstance(X, np.ndarray) and hasattr(X, "__dlpack__") and chosen.owns(X)
    given = list(to_numpy(X) if hasattr(X, "__dlpack__") and not isinstance(X, np.ndarray) else X)
    kept = np.array([not np.ma.is_masked(each) for each in given], bool)
    if not kept.any():
        raise ValueError(f"{name} holds no series to work on.")
    series = {index: _check(given[index], f"Series {index} of {name}") for index in np.flatnonzero(kept)}
    channels = next(iter(series.values())).shape[1]
    width = 1 + max(each.size for each in series.values())
    what = f"Padding {len(series):,} series to the longest"
    require_memory(8 * len(series) * width, free_host_memory(), what, "Shorten the longest.")
    rows = np.zeros((len(series), width))
    for row, (index, each) in zip(rows, series.items(), strict=True):
        if each.shape[1] != channels:
            raise ValueError(
                f"Series {index} of {name} has {each.shape[1]} channels, but the first has {channels}."
            )
        row[0], row[1 : 1 + each.size] = len(each), each.ravel()
    source = ArraySource(Block(chosen, chosen.asarray(rows)), None, None if kept.all() else kept, native)
    return source, channels, all(each.dtype == np.float32 for each in series.values())


def _check(series: Any, name: str) -> np.ndarray:
    steps = to_numpy(series)
    if steps.ndim not in (1, 2) or not steps.size or steps.dtype.kind not in "biuf":
        raise ValueError(
            f"{name} must hold real numbers in the shape (steps,) or (steps, channels), "
            f"not {steps.dtype} in the shape {steps.shape}."
        )
    steps = steps.reshape(len(steps), -1)
    bad = np.argwhere(~(np.abs(steps, dtype=np.float64) <= LARGEST_VALUE))
    if len(bad):
        raise ValueError(
            f"{name} holds {steps[tuple(bad[0])]} at step {bad[0, 0]}; the limit is ±{LARGEST_VALUE:g}. "
            "Give series of unequal length as a list, without padding."
        )
    return steps


def unpack_series(rows: np.ndarray, channels: int) -> list[np.ndarray]:
    """The series in prepared rows, each of shape (steps,), or (steps, channels) if there are several."""
    shape = (-1,) if channels == 1 else (-1, channels)
    return [row[1 : 1 + int(row[0]) * channels].reshape(shape).copy() for row in rows]
