"""The error bounds of the screens for the nearest centre. docs/cuda-kernels.md derives them.

A score of row x and centre c is off by less than m(x) + m(c), where m(v) is slope × |v|²/2 + floor, plus
a weight times the terms for what coding takes from v.
"""

from typing import NamedTuple

#: Past this many features the bounds, which are of first order, are not claimed.
MAX_FEATURES = 1 << 16

_FLOAT = 2.0**-24
#: Covers all that underflows, in a screen or in a reference distance.
_FLOOR = 2.0**-60


class Margin(NamedTuple):
    slope: float
    weight: float
    floor: float


def _shared(d: int) -> float:
    """A tag in a score's last four bits, the move into the frame, the norms, and the bounds' own sums."""
    return (128 + d / 8) * _FLOAT


def direct_margin(d: int) -> Margin:
    """d fused multiply-adds in float32."""
    return Margin(_shared(d) + 2 * d * _FLOAT, 0.0, _FLOOR)


def code_margin(d: int) -> Margin:
    """An exact product of codes times both steps. The conversion may lose 3/4 of a unit, which is 2⁻¹⁴.

    The weight is of the residuals' terms in `Margin::of_coded`: a half, and room for their own rounding.
    """
    return Margin(_shared(d) + 2.0**-14, 0.53, _FLOOR)


def finalist_margin(d: int) -> Margin:
    """Half a squared distance H from float32 differences, over 4 lanes, of a row with h = |x|²/2.

    Its error is under slope × H + weight × (√(h H) + weight × h) + floor.
    """
    return Margin((32 + d / 4) * _FLOAT, 16 * _FLOAT, _FLOOR)
