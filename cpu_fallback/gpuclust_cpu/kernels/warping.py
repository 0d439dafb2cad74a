"""Dynamic time warping of one series against a panel of others, a pair to a lane.

Cells past a series' end are computed from padding and never read: a cell depends only on earlier ones.
"""

from typing import Any

import numpy as np

from gpuclust_cpu.compiling import inline, kernel
from gpuclust_cpu.kernels.pairwise import doubles, run_blocks
from gpuclust_cpu.metric_tiles import PANEL, pack
from gpuclust_cpu.simd import LANES64, aligned, at, load, maximum, minimum, splat, store, where_less


def warp(X: np.ndarray, Y: np.ndarray, channels: int, radius: int) -> np.ndarray:
    """The (n, m) DTW distances of rows that hold a length and then the steps. A radius of -1 is no band."""
    n, m = len(X), len(Y)
    if m < min(PANEL, n):
        return np.ascontiguousarray(warp(Y, X, channels, radius).T)
    out = np.empty((n, m))
    order = np.argsort(Y[:, 0], kind="stable")  # A panel takes as long as its longest series.

    def fill(rows: slice, columns: slice) -> None:
        panel, cells = aligned((2, Y.shape[1] * PANEL), np.float64)
        _fill(doubles(X[rows]), Y[order[columns]], channels, radius, panel, cells, out[rows], order[columns])

    reach = Y.shape[1] if radius < 0 else min(Y.shape[1], (2 * radius + 1) * channels + np.ptp(Y[:, 0]))
    run_blocks(fill, n, m, max(X.shape[1], Y.shape[1]), 3.0 * X.shape[1] / channels * reach)
    return out


@kernel
def _fill(
    X: np.ndarray,
    Y: np.ndarray,
    channels: int,
    radius: int,
    panel: np.ndarray,
    cells: np.ndarray,
    out: np.ndarray,
    columns: np.ndarray,
) -> None:
    for first in range(0, len(Y), PANEL):
        last = min(first + PANEL, len(Y)) - 1
        pack(Y, first, last + 1, panel)
        lengths = int(Y[first, 0]), int(Y[last, 0])
        for row in range(len(X)):
            if channels == 1 and (radius < 0 or lengths[0] == lengths[1]):
                _sweep(X, row, panel, lengths, 1, radius, False, cells)
            else:
                _sweep(X, row, panel, lengths, channels, radius, radius >= 0, cells)
            for column in range(first, last + 1):
                out[row, columns[column]] = np.sqrt(cells[int(Y[column, 0]) * PANEL + column - first])


@inline
def _sweep(
    X: np.ndarray,
    row: int,
    panel: np.ndarray,
    lengths: tuple[int, int],
    channels: int,
    radius: int,
    masked: bool,
    cells: np.ndarray,
) -> None:
    """Leave the last row of the table in `cells`, step j at j + 1. `masked`: the lanes' bands differ."""
    x, (shortest, longest), never = row * X.shape[1], lengths, splat(np.inf)
    length = int(at(X, x))
    if radius < 0:
        radius = length + longest
    for place in range(0, (longest + 1) * PANEL, LANES64):
        store(cells, place, never)
    extra0, extra1 = load(panel, 0) - splat(at(X, x)), load(panel, LANES64) - splat(at(X, x))
    for i in range(length):
        start = max(i - radius - max(length - shortest, 0), 0)
        stop = min(i + radius + max(longest - length, 0) + 1, longest)
        corner0 = load(cells, start * PANEL) if i else splat(0.0)
        corner1 = load(cells, start * PANEL + LANES64) if i else splat(0.0)
        left0 = left1 = never
        for j in range(start, stop):
            cost0, cost1 = _costs(X, x + 1 + i * channels, panel, (1 + j * channels) * PANEL, channels)
            if masked:
                cost0, cost1 = _banded(cost0, j - i, extra0, radius), _banded(cost1, j - i, extra1, radius)
            place = (j + 1) * PANEL
            up0, up1 = load(cells, place), load(cells, place + LANES64)
            left0 = cost0 + minimum(minimum(up0, corner0), left0)
            left1 = cost1 + minimum(minimum(up1, corner1), left1)
            store(cells, place, left0)
            store(cells, place + LANES64, left1)
            corner0, corner1 = up0, up1


@inline
def _costs(X: np.ndarray, x: int, panel: np.ndarray, y: int, channels: int) -> Any:
    cost0 = cost1 = splat(-0.0)  # Adding to −0 changes nothing, so the compiler drops that addition.
    for channel in range(channels):
        value, place = splat(at(X, x + channel)), y + channel * PANEL
        gap0, gap1 = value - load(panel, place), value - load(panel, place + LANES64)
        cost0, cost1 = cost0 + gap0 * gap0, cost1 + gap1 * gap1
    return cost0, cost1


@inline
def _banded(cost: Any, lead: int, extra: Any, radius: int) -> Any:
    """inf in the lanes where j − i = `lead` is outside the band of a series that is `extra` steps longer."""
    offset, zero = splat(float(lead)), splat(0.0)
    outside = maximum(offset - maximum(extra, zero), minimum(extra, zero) - offset)
    return where_less(splat(float(radius)), outside, splat(np.inf), cost)
