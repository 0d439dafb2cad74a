"""The error bounds of the screens for the nearest centre. docs/cuda.md derives them.

A score of row x and centre c is off by less than m(x) + m(c), where m(v) is
slope × |v|²/2 + weight × (the squared length of what rounding to halves takes from v) + floor.
"""

from typing import NamedTuple

#: Past this many features the bounds, which are of first order, are not claimed.
MAX_FEATURES = 1 << 16

_FLOAT = 2.0**-24
#: What a tensor core may lose for each product, as a share of the sum of all sizes. Cutting every term to
#: the 24 bits of the largest, four products at a time, loses at most 5/8 of this.
TENSOR_LOSS = 2.0**-22
#: The typical share of a vector's length that rounding to halves takes. Any value gives a true bound.
_HALF = 2.0**-12


class Margin(NamedTuple):
    slope: float
    weight: float
    floor: float


def _shared(d: int) -> float:
    """The tag in a score's last four bits, the move into the frame, the norms, and the verdict's own sums."""
    return (128 + d / 32) * _FLOAT


def direct_margin(d: int) -> Margin:
    """d fused multiply-adds in float32."""
    return Margin(_shared(d) + 2 * d * _FLOAT, 0.0, 2.0**-60)


def half_margin(d: int) -> Margin:
    """One sum of d products of halves, on tensor cores."""
    return Margin(_shared(d) + _HALF + 2 * (d + 16) * TENSOR_LOSS, 1.05 * (0.5 / _HALF + 0.5), d * 2.0**-28)


def split_margin(d: int) -> Margin:
    """Sums of 16 features' products of high and low halves on tensor cores, added up in float32."""
    return Margin(_shared(d) + 8 * 2.0**-22 + 18 * TENSOR_LOSS + 2 * (d / 16 + 1) * _FLOAT, 0.0, d * 2.0**-28)
