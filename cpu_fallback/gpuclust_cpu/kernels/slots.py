"""The centres as both assignment kernels see them, and the float64 search that settles what they cannot.

Each centre sits in a *slot*, and LANES32 slots are a *block*. The screens work in a frame of their own,
x → (x - shift) × scale, which is computed in float64.
"""

from typing import NamedTuple

import numpy as np

from gpuclust_cpu.compiling import inline, lean_helper
from gpuclust_cpu.kernels.reference import one_row
from gpuclust_cpu.simd import LANES32, LANES64, at, least, minimum, put, store

#: Covers underflow in a squared distance.
TINY = np.float32(2.0**-100)
#: A row whose |x|² in the frame is not below this is left to float64.
WILD = np.float32(2.0**120)
#: A centre whose |c|² in the frame is not below this calls for a new frame.
TAME = 2.0**100
#: The score of an empty slot. It is finite, so that no step makes a NaN of it.
FAR = np.float32(2.0**126)


class Slots(NamedTuple):
    shift: np.ndarray  # float64, padded with zeros to whole vectors
    scale: float
    label: np.ndarray  # int32 by slot, and one more for the rows that have no centre yet; -1 if empty
    panels: np.ndarray  # float64 (2 × blocks, d, LANES64): the centres as given; inf if empty


@inline
def seat(centers: np.ndarray, slots: Slots, slot: int) -> float:
    """Write a slot's centre to the panels. Returns how far it has moved, in the frame; inf if it is empty."""
    d, label, moved = centers.shape[1], at(slots.label, slot), 0.0
    offset = (slot & -LANES64) * d + (slot & (LANES64 - 1))
    for feature in range(d):
        value = at(centers, label * d + feature) if label >= 0 else np.inf
        step = (value - at(slots.panels, offset + feature * LANES64)) * slots.scale
        moved += step * step
        put(slots.panels, offset + feature * LANES64, value)
    return np.sqrt(moved) if label >= 0 else np.inf


@lean_helper
def exact_search(
    X: np.ndarray, row: int, slots: Slots, start: int, stop: int, space: np.ndarray
) -> tuple[int, float, float]:
    """The nearest of these slots (the lowest label in a tie), its reference distance, and the next least."""
    winner, best, second = start, np.inf, np.inf
    for first in range(start, stop, LANES32):
        low, high = one_row(X, row, slots.panels, first // LANES64)
        if least(minimum(low, high)) > second:
            continue
        store(space, 0, low)
        store(space, LANES64, high)
        for lane in range(LANES32):
            distance = at(space, lane)
            second = min(second, max(best, distance))
            if distance < best or (distance == best and slots.label[first + lane] < slots.label[winner]):
                winner, best = first + lane, distance
    return winner, best, second
