"""How a feature is cut into cells. It depends on the values alone, and not on their order.

Cells are of one width, half-open, and the last one closed. A fill value or a far group would leave all other
rows one cell, so a very long empty gap is left out, and the *stretches* on its two sides share the cells.
"""

import numpy as np

from gpuclust.backend.portable.cells import Axis
from gpuclust.data.far_groups import MANY, far_groups
from gpuclust.data.sampling import on_host
from gpuclust.data.source import ArraySource
from gpuclust.data.wild import find_fence
from gpuclust.stats.moments import column_ends

#: A gap is left out if it is this many times as long as all shorter ones together. So many can be.
_LONG_GAP = 3
_MOST_GAPS = 15
#: The least few gaps of any values are often a third of the next. So with under 6 shorter ones, it takes a
#: factor that chance gives once in 1,000.
_FEW_GAPS = 6
_LONG_AMONG_FEW = 1000
#: So many far values that lie together are a part of the data, and not wild.
_GROUP_ROWS = 10


def feature_ends(source: ArraySource) -> np.ndarray:
    """The (d, 2) least and greatest values, on the host."""
    ends = column_ends(source.backend, source.rows)
    return np.column_stack([source.backend.to_host(end) for end in ends]).astype(np.float64)


def plain_axes(ends: np.ndarray, cells: list[int]) -> list[Axis]:
    """From each feature's least value to its greatest. A constant one has one cell."""
    axes = []
    for feature, ((low, high), count) in enumerate(zip(ends, cells, strict=True)):
        width = (high - low) / count or 1
        last = count - 1 if high > low else 0
        axes.append(Axis(feature, np.array([[low, high, width, 0, last]])))
    return axes


def closer_look(source: ArraySource, axis: Axis, counts: np.ndarray, apart: int, snap: bool) -> Axis:
    """The axis, or one without its long gaps if the rows use few of its cells.

    `counts` are the cells' rows. `apart` empty cells stand for a gap. With `snap`, no cell is narrower than
    the step between the values.
    """
    if not _is_hardly_used(counts):
        return axis
    values = np.sort(source.backend.to_host(source.rows[:, axis.feature])).astype(np.float64)
    values = np.unique(_tame(values))
    cuts = _long_gaps(np.diff(values))
    lows = values[np.append(0, cuts + 1)]
    highs = values[np.append(cuts, -1)]
    width = (highs - lows).sum() / axis.size
    steps = np.delete(np.diff(values), cuts)
    if snap and len(steps) and width < (step := np.quantile(steps, 0.5, method="lower")):
        lows = lows - step / 2
        highs = highs + step / 2
        width = step
    width = width or 1
    sizes = np.maximum(np.ceil((highs - lows) / width - 1e-3), 1)
    firsts = np.cumsum(sizes + apart) - sizes - apart
    lasts = firsts + sizes - 1
    return Axis(axis.feature, np.column_stack([lows, highs, np.full(len(lows), width), firsts, lasts]))


def _is_hardly_used(counts: np.ndarray) -> bool:
    """Whether half of the cells are empty, or hold only as many rows as could be scattered wild ones."""
    if 2 * np.count_nonzero(counts) <= len(counts):
        return True
    # The ordinary rows may straddle two cells.
    return len(counts) > 4 and np.sort(counts)[:-2].sum() <= MANY * counts.sum()


def _tame(values: np.ndarray) -> np.ndarray:
    """The values that are not wild. They come sorted, so the order of the rows changes no sample."""
    source = on_host(values[:, None])
    if (fence := find_fence(source)) is None:
        return values
    if (groups := far_groups(source, fence, _GROUP_ROWS)) is None:
        return values
    fence = fence.plus(*(group.ball for group in groups))
    return values[fence.holds(source.block)]


def _long_gaps(gaps: np.ndarray) -> np.ndarray:
    """Their places, rising."""
    if len(gaps) <= 2:  # So few values have a stretch each.
        return np.arange(len(gaps))
    longest = np.argsort(-gaps, kind="stable")[:_MOST_GAPS]
    shorter = np.delete(gaps, longest).sum()
    for rank in reversed(range(len(longest))):
        gap = gaps[longest[rank]]
        n_shorter = len(gaps) - 1 - rank
        factor = _LONG_GAP if n_shorter >= _FEW_GAPS else _LONG_AMONG_FEW
        if n_shorter and gap > factor * shorter:
            return np.sort(longest[: rank + 1])
        shorter += gap
    return longest[:0]


def edges(axis: Axis, first: int, last: int) -> tuple[float, float]:
    """The values at which a run of cells in one stretch begins and ends."""
    low, high, width, start, end = axis.stretches[np.searchsorted(axis.stretches[:, 4], first)].tolist()
    return low + (first - start) * width, high if last == end else low + (last + 1 - start) * width
