"""exp and log of float64 vectors, to within a few last digits. The C library's take one number at a time."""

import math
from typing import Any

from llvmlite import ir
from numba.extending import intrinsic

from gpuclust_cpu.compiling import inline
from gpuclust_cpu.simd import LANES64, fma, maximum, splat, where_less

#: Adding this rounds a float to a whole number, which is then the sum's lowest bits.
_ROUNDER = 1.5 * 2.0**52
#: ln 2 in two parts, of which the first times any exponent is exact.
_LN2_HIGH = math.ldexp(round(math.ldexp(math.log(2), 32)), -32)
_LN2_LOW = -4.2009150726810846e-11
#: exp of less is under the least normal float64.
_LEAST = -708.0
#: Taylor's coefficients, the last first: of exp up to ±ln 2 / 2, and of 2 atanh(s) / s in s² up to 0.03.
_EXP = tuple(1 / math.factorial(n) for n in range(13, -1, -1))
_ATANH = tuple(2 / (2 * n + 1) for n in range(10, -1, -1))


def _whole(value: int) -> Any:
    return ir.Constant(ir.VectorType(ir.IntType(64), LANES64), [value] * LANES64)


@intrinsic
def _power_of_two(typer: Any, rounded: Any) -> Any:
    """2^n, from n + _ROUNDER."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        bits = builder.add(builder.bitcast(args[0], _whole(0).type), _whole(1023))
        return builder.bitcast(builder.shl(bits, _whole(52)), args[0].type)

    return rounded(rounded), emit


@intrinsic
def _exponent(typer: Any, x: Any) -> Any:
    """2⁵² + 1023 + ⌊log₂ x⌋, for a positive, normal x."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        bits = builder.lshr(builder.bitcast(args[0], _whole(0).type), _whole(52))
        return builder.bitcast(builder.or_(bits, _whole(1075 << 52)), args[0].type)

    return x(x), emit


@inline
def exp(x: Any) -> Any:
    """For x up to 709. It is 0 below -708."""
    bounded = maximum(x, splat(_LEAST))
    rounded = fma(bounded, splat(1 / math.log(2)), splat(_ROUNDER))
    n = rounded - splat(_ROUNDER)
    rest = fma(n, splat(-_LN2_LOW), fma(n, splat(-_LN2_HIGH), bounded))
    return where_less(x, splat(_LEAST), splat(0.0), _polynomial(_EXP, rest) * _power_of_two(rounded))


@inline
def log(x: Any) -> Any:
    """For x up to 1e307. Anything under 1e-307 counts as that."""
    x = maximum(x, splat(1e-307))
    n = _exponent(x * splat(math.sqrt(2))) - splat(2.0**52 + 1023)
    fraction = x * _power_of_two(splat(_ROUNDER) - n)  # From √½ to √2.
    s = (fraction - splat(1.0)) / (fraction + splat(1.0))
    return fma(n, splat(_LN2_HIGH), fma(n, splat(_LN2_LOW), s * _polynomial(_ATANH, s * s)))


@inline
def _polynomial(coefficients: Any, x: Any) -> Any:
    result = splat(coefficients[0])
    for place in range(1, len(coefficients)):
        result = fma(result, x, splat(coefficients[place]))
    return result
