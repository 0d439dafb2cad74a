"""How a feature is cut into cells. It depends on the values alone, and not on their order.

Cells are of one width, half-open, and the last one closed. A fill value or a far group would leave all other
rows one cell, so a very long empty gap is left out, and the *stretches* on its two sides share the cells.
"""

import numpy as np

from gpuclust.backend.portable.cells import Axis
from gpuclust.data.source import ArraySource
from gpuclust.data.wild import wild_beyond
from gpuclust.stats.moments import column_ends

#: A gap is left out if it is this many times as long as all shorter ones together. So many can be.
_LONG_GAP, _MOST_GAPS = 3, 15
#: Up to this share of wild values lies in no cell.
_FEW_WILD = 0.01


def plain_axes(source: ArraySource, cells: list[int]) -> list[Axis]:
    """From each feature's least value to its greatest. A constant one has one cell."""
    lows, highs = (
        source.backend.to_host(end).astype(np.float64) for end in column_ends(source.backend, source.rows)
    )
    return [
        Axis(feature, np.array([[low, high, (high - low) / count or 1, 0, (count - 1) * (high > low)]]))
        for feature, (low, high, count) in enumerate(zip(lows, highs, cells, strict=True))
    ]


def closer_look(source: ArraySource, axis: Axis, counts: np.ndarray, apart: int, snap: bool) -> Axis:
    """The axis, or one without its long gaps if half of its cells are empty. `counts` are the cells' rows.

    `apart` empty cells stand for a gap. With `snap`, no cell is narrower than the step between the values.
    """
    if 2 * np.count_nonzero(counts) > len(counts):
        return axis
    values = np.sort(source.backend.to_host(source.rows[:, axis.feature])).astype(np.float64)
    from_middle = np.abs(values - values[len(values) // 2])
    tame = from_middle <= wild_beyond(from_middle)
    values = np.unique(values[tame] if tame.mean() >= 1 - _FEW_WILD else values)
    cuts = _long_gaps(np.diff(values))
    lows, highs = values[np.append(0, cuts + 1)], values[np.append(cuts, -1)]
    width = (highs - lows).sum() / axis.size
    steps = np.delete(np.diff(values), cuts)
    if snap and len(steps) and width < (step := np.quantile(steps, 0.5, method="lower")):
        lows, highs, width = lows - step / 2, highs + step / 2, step
    sizes = np.maximum(np.ceil((highs - lows) / (width or 1) - 1e-3), 1)
    firsts = np.cumsum(sizes + apart) - sizes - apart
    return Axis(
        axis.feature,
        np.column_stack([lows, highs, np.full(len(lows), width or 1), firsts, firsts + sizes - 1]),
    )


def _long_gaps(gaps: np.ndarray) -> np.ndarray:
    """Their places, rising."""
    longest = np.argsort(-gaps, kind="stable")[:_MOST_GAPS]
    shorter = (
        np.delete(gaps, longest).sum()
        + np.append(np.cumsum(gaps[longest][::-1])[::-1][1:], 0)[: len(longest)]
    )
    long = np.flatnonzero(gaps[longest] > _LONG_GAP * shorter)
    if len(long) and len(gaps) > 2:  # The least of a few gaps is no long one, but a step of their grid.
        long = long[shorter[long] > 0]
    return np.sort(longest[: long.max(initial=-1) + 1])


def edges(axis: Axis, first: int, last: int) -> tuple[float, float]:
    """The values at which a run of cells in one stretch begins and ends."""
    low, high, width, start, end = axis.stretches[np.searchsorted(axis.stretches[:, 4], first)].tolist()
    return low + (first - start) * width, high if last == end else low + (last + 1 - start) * width
