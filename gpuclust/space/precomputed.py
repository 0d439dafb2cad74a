"""Distance matrices that the user has computed: square, or condensed as by `pdist`."""

import math
from typing import Any

import numpy as np

from gpuclust.backend.arrays import Array, require_memory
from gpuclust.backend.portable import Backend
from gpuclust.data.inputs import in_memory
from gpuclust.data.source import ArraySource, Block
from gpuclust.data.vectors import spread_vectors

#: The negative values and the asymmetry that rounding may have left, as a share of a typical distance or of
#: the one at hand. The largest would not do: it may stand for "no path".
_ROUNDING = 1e-3
#: The diagonal may be off by this many times more: the root of a float32 rounding, as |x|² − 2x·y + |y|²
#: leaves, is 3e-4 of |x|.
_DIAGONAL_SLACK = 30
#: 1 − similarity is off by up to this many last digits of 1, however small the distances are.
_LAST_DIGITS = 64
_TILE = 512


def read_matrix(X: Any, backend: str | Backend) -> tuple[ArraySource, Array]:
    """A source with a row per item, and the checked matrix on its backend."""
    if np.ma.is_masked(X):
        raise ValueError("A precomputed matrix cannot have masked cells. Drop those rows and columns.")
    X = spread_vectors(X)
    if isinstance(X, list | tuple) or len(getattr(X, "shape", ())) == 1:
        X = X if hasattr(X, "__dlpack__") else np.asarray(X)
    condensed = getattr(X, "ndim", 2) == 1
    name = "the precomputed matrix" + " (condensed to one row)" * condensed
    given = in_memory(X[None, :] if condensed else X, backend, name=name.capitalize())
    chosen, matrix, xp = given.backend, given.rows, given.backend.xp
    n = (1 + math.isqrt(1 + 8 * given.n_features)) // 2 if condensed else given.n_rows
    if given.n_features != (n * (n - 1) // 2 if condensed else n):
        shape = matrix.shape[1:] if condensed else matrix.shape
        raise ValueError(
            f"A precomputed matrix must be square, or condensed as by pdist, not of shape {shape}."
        )
    matrix = without_negatives(chosen, matrix, name)
    if condensed:
        source = ArraySource(Block(chosen, chosen.zeros((n, 1), xp.uint8)), None, None, given.native)
        return source, matrix[0, :]
    fault, exact = _inspect(chosen, matrix)
    if fault:
        raise ValueError(f"The precomputed matrix {fault}")
    return given, matrix if exact else _mirrored(chosen, matrix)


def looks_precomputed(backend: Backend, rows: Array) -> bool:
    """Whether these rows would pass for a square matrix of distances. Two rows may do so by chance."""
    if not rows.shape[0] == rows.shape[1] > 2 or not backend.xp.any(rows > 0):
        return False
    return _inspect(backend, rows)[0] is None and _negative_cell(backend, rows) is None


def without_negatives(backend: Backend, matrix: Array, name: str, first_row: int = 0) -> Array:
    """The distances, with 0 for those that rounding has made negative. Any other negative is an error."""
    xp = backend.xp
    if not xp.min(matrix) < 0:
        return matrix
    if cell := _negative_cell(backend, matrix):
        raise ValueError(
            f"Negative values in data: {name} holds {float(matrix[cell]):g} at "
            f"row {first_row + cell[0]}, column {cell[1]}."
        )
    _require_copy(backend, matrix)
    return xp.clip(matrix, min=0)


def _negative_cell(backend: Backend, matrix: Array) -> tuple[int, int] | None:
    allowed = _allowance(backend, matrix)
    for rows in backend.pieces(*matrix.shape):
        if cell := _past_rounding(backend, -backend.xp.astype(matrix[rows, :], backend.xp.float64), allowed):
            return rows.start + cell[0], cell[1]
    return None


def _inspect(backend: Backend, matrix: Array) -> tuple[str | None, bool]:
    """What is wrong with a square matrix, past rounding; and whether it is right to the last bit."""
    xp, n = backend.xp, matrix.shape[0]
    allowed = _allowance(backend, matrix)
    diagonal = xp.astype(xp.reshape(matrix, (-1,))[:: n + 1], xp.float64)
    if cell := _past_rounding(backend, diagonal[:, None], _DIAGONAL_SLACK * allowed):
        place = f"{float(diagonal[cell[0]]):g} on its diagonal, at row {cell[0]}"
        return f"holds {place}. It must hold distances, not similarities.", False
    exact = not xp.any(diagonal > 0)
    tiles = [slice(start, min(start + _TILE, n)) for start in range(0, n, _TILE)]
    for at, rows in enumerate(tiles):
        for columns in tiles[at:]:
            above, below = matrix[rows, columns], matrix[columns, rows].T
            if xp.all(above == below):
                continue
            exact, above = False, xp.astype(above, xp.float64)
            gaps = xp.abs(above - xp.astype(below, xp.float64))
            if cell := _past_rounding(backend, gaps, allowed + _ROUNDING * xp.abs(above)):
                place = f"row {rows.start + cell[0]}, column {columns.start + cell[1]}"
                return f"is not symmetric at {place}. Use (D + D.T) / 2.", False
    return None, exact


def _allowance(backend: Backend, matrix: Array) -> float:
    """The error that is only rounding beside a typical distance: the lower quartile of a sample."""
    step = 1 + matrix.shape[0] // 64, 1 + matrix.shape[1] // 4096
    sample = backend.to_host(matrix[:: step[0], :: step[1]])
    sample = sample[sample > 0]
    return _ROUNDING * float(np.quantile(sample, 0.25, method="lower")) if len(sample) else 0.0


def _past_rounding(backend: Backend, errors: Array, allowed: Array | float) -> tuple[int, int] | None:
    """The row and column of the worst float64 error that is above `allowed` and no last digits of 1."""
    xp = backend.xp
    wrong = errors > allowed
    if xp.any(wrong):
        for digit in 2.0**-24, 2.0**-53:  # Just below 1, in float32 and in float64.
            digits = errors / digit
            whole = xp.round(digits)
            # Not exactly whole, if a file held it to a few places.
            wrong &= (whole < 1) | (whole > _LAST_DIGITS) | (xp.abs(digits - whole) > _ROUNDING)
    if not xp.any(wrong):
        return None
    return divmod(int(xp.argmax(xp.where(wrong, errors, 0.0))), errors.shape[1])


def _require_copy(backend: Backend, matrix: Array) -> None:
    needed = matrix.size * (4 if matrix.dtype == backend.xp.float32 else 8)
    advice = "Make it symmetric yourself, with 0 on the diagonal and nothing below 0."
    require_memory(needed, backend.free_memory(), "Mending the rounding in the precomputed matrix", advice)


def _mirrored(backend: Backend, matrix: Array) -> Array:
    """A copy with 0 on the diagonal and, below it, what is above it."""
    xp, n = backend.xp, matrix.shape[0]
    _require_copy(backend, matrix)
    mirrored = xp.zeros_like(matrix)
    for rows in backend.pieces(n, n):
        mirrored[rows, :] = xp.triu(matrix[rows, :], k=rows.start + 1) + xp.tril(
            matrix[:, rows].T, k=rows.start - 1
        )
    return mirrored
