"""Exact sums, which therefore do not depend on order, threads, blocks or backend.

A number is cut into signed digits of 31 bits, at fixed places: digit p counts units of 2^(31p - 15).
Digits are added in int64, which holds 2³² of them. Every backend cuts a float64 value v in the same way:

    rest = v * grid.scale
    for each place, from the highest:  digit = trunc(rest);  rest = (rest - digit) * 2³¹

Each step is exact. A row that leaves a cluster takes away the very digits that it brought.
"""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from array_api_compat import array_namespace, device

from gpuclust.backend.arrays import Array, Arrays

DIGIT_BITS = 31
MAX_ROWS = 2**32
_OFFSET = 15  # Place 0 spans 2^-15 to 2^16, so 16-bit pixels take one digit.
_LOWEST_PLACE = -32  # Its unit, 2^-1007, is still a normal float64, and so is the inverse.


class Extent(NamedTuple):
    """The range of some numbers: none is larger in size than `peak`, and all are multiples of `unit`.

    `unit` is a power of two. `peak` is NaN or inf if one of the numbers is.
    """

    peak: float
    unit: float

    @classmethod
    def of(cls, peak: float, floor: float, digits: int) -> "Extent":
        """From the largest and the least non-zero size (inf if none) of floats of `digits` bits."""
        if not 0 < floor < math.inf:
            return cls(peak, 1.0)
        return cls(peak, math.ldexp(1.0, max(math.frexp(floor)[1] - digits, -1074)))

    def union(self, other: "Extent") -> "Extent":
        return Extent(max(self.peak, other.peak), min(self.unit, other.unit))

    def times(self, other: "Extent") -> "Extent":
        """The extent of products, also once they are rounded."""
        return Extent(self.peak * other.peak, self.unit * other.unit)

    def gaps(self) -> "Extent":
        """The extent of differences from a mean, as far as they matter.

        Numbers that differ at all differ by a unit, so digits this far below it cannot tip a decision.
        """
        return Extent(2 * self.peak, self.unit * 2.0**-16)


ONES = Extent(1.0, 1.0)


class Grid(NamedTuple):
    """A run of digit places, from place `top` down."""

    top: int
    places: int

    @classmethod
    def covering(cls, extent: Extent) -> "Grid":
        top, bottom = _place(max(extent.peak, extent.unit)), _place(extent.unit)
        return cls(top, top - bottom + 1)

    @property
    def scale(self) -> float:
        """The inverse of the highest place's unit."""
        return math.ldexp(1.0, _OFFSET - DIGIT_BITS * self.top)

    @property
    def unit(self) -> float:
        """The lowest place's unit."""
        return math.ldexp(1.0, DIGIT_BITS * (self.top - self.places + 1) - _OFFSET)


def _place(size: float) -> int:
    if size == 0:
        return _LOWEST_PLACE
    return max((math.frexp(size)[1] - 1 + _OFFSET) // DIGIT_BITS, _LOWEST_PLACE)


@dataclass(frozen=True)
class Sums:
    """Exact sums by label. `digits` is int64, of shape (..., labels, grid.places, columns)."""

    grid: Grid
    digits: Array

    def values(self, backend: Arrays) -> Array:
        """The sums as float64, of shape (..., labels, columns): the same bits on every backend."""
        xp, last = backend.xp, self.grid.places - 1
        unit = self.grid.unit
        total = xp.astype(self.digits[..., last, :], xp.float64)
        total *= unit
        for place in reversed(range(last)):
            unit *= 2.0**DIGIT_BITS
            total += xp.astype(self.digits[..., place, :], xp.float64) * unit
        return total

    def __add__(self, other: "Sums") -> "Sums":
        top = max(self.grid.top, other.grid.top)
        grid = Grid(top, max(top - each.grid.top + each.grid.places for each in (self, other)))
        return Sums(grid, self._on(grid) + other._on(grid))

    def _on(self, grid: Grid) -> Array:
        if grid == self.grid:
            return self.digits
        xp: Any = np if isinstance(self.digits, np.ndarray) else array_namespace(self.digits)
        shape = (*self.digits.shape[:-2], grid.places, self.digits.shape[-1])
        wider = xp.zeros(shape, dtype=xp.int64, device=device(self.digits))
        first = grid.top - self.grid.top
        wider[..., first : first + self.grid.places, :] = self.digits
        return wider
