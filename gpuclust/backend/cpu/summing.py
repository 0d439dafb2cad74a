"""Spreads exact sums by label over the threads.

Small sums stay in a core's cache, so each worker adds to a copy of its own. Large ones are shared: the rows
are then sorted by label, and no two workers get the same label.
"""

from collections.abc import Callable

import numpy as np

from gpuclust.backend.portable.centroids import Allocate
from gpuclust.backend.sums import Grid
from gpuclust_cpu.compiling import read_only
from gpuclust_cpu.kernels import digits as kernels
from gpuclust_cpu.simd import aligned
from gpuclust_cpu.threads import grain_for, run, workers_for

NO_WEIGHTS = read_only(np.empty(0))
#: Half of a usual L2 cache.
_SMALL_BYTES = 1 << 19
#: The rows sorted at a time.
_BATCH = 1 << 20


def empty_digits(n_labels: int, columns: int, grid: Grid, allocate: Allocate = aligned) -> np.ndarray:
    """Sums of 0, with their columns padded as the kernels need."""
    return np.asarray(allocate((n_labels, grid.places, kernels.digit_width(columns)), np.int64))


def add_in_copies(digits: np.ndarray, kernel: Callable[..., None], n: int, *inputs: object) -> None:
    """Run `kernel(*inputs, sums, start, stop)` on pieces of n items. The copies take at most 16 MB."""
    grain = grain_for(n, 8 * digits[0].size)
    workers = min(len(workers_for(n, grain)), 1 + (1 << 24) // digits.nbytes)
    copies = [digits, *(aligned(digits.shape, np.int64) for _ in range(workers - 1))]
    run(lambda worker, start, stop: kernel(*inputs, copies[worker], start, stop), n, grain, len(copies))
    for copy in copies[1:]:
        digits += copy


def add_rows(
    digits: np.ndarray, X: np.ndarray, weights: np.ndarray | None, labels: np.ndarray, grid: Grid
) -> None:
    """Add every row to the sums of its label."""
    if digits.nbytes <= _SMALL_BYTES:
        inputs = read_only(X), _weights(weights), read_only(labels.astype(np.int32, copy=False))
        add_in_copies(digits, kernels.sum_rows, len(X), *inputs, grid.scale)
        return
    for start in range(0, len(X), _BATCH):
        batch = labels[start : start + _BATCH]
        _add_entries(digits, X, weights, _entries(batch, np.arange(start, start + len(batch))), grid)


def add_moves(
    digits: np.ndarray, X: np.ndarray, weights: np.ndarray | None, moves: np.ndarray, grid: Grid
) -> None:
    """Take each of the `Moves.listed` rows out of its old label's sums, and add it to its new one's."""
    if digits.nbytes <= _SMALL_BYTES:
        add_in_copies(
            digits, kernels.move_rows, len(moves), read_only(X), _weights(weights), moves, grid.scale
        )
        return
    for start in range(0, len(moves), _BATCH // 8):
        batch = moves[start : start + _BATCH // 8]
        entries = _entries(batch[:, 1:], batch[:, :1])
        entries[:, 0] += 1
        _add_entries(digits, X, weights, entries.ravel(), grid)


def _entries(labels: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """See `kernels.sum_listed_rows`."""
    return labels.astype(np.int64) << 33 | rows.astype(np.int64) << 1


def _add_entries(
    digits: np.ndarray, X: np.ndarray, weights: np.ndarray | None, entries: np.ndarray, grid: Grid
) -> None:
    inputs = read_only(X), _weights(weights), entries, grid.scale
    entries.sort()
    edges = np.searchsorted(entries, np.arange(len(digits) + 1) << 33)
    grain = grain_for(len(digits), 8 * digits[0].size * len(entries) / len(digits))
    run(
        lambda _, start, stop: kernels.sum_listed_rows(*inputs, digits, edges[start], edges[stop]),
        len(digits),
        grain,
    )


def _weights(weights: np.ndarray | None) -> np.ndarray:
    return NO_WEIGHTS if weights is None else read_only(weights)
