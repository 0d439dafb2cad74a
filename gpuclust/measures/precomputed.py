"""Distance matrices that the user has computed: square, or condensed as by `pdist`."""

import math
from typing import Any

import numpy as np

from gpuclust.backend.arrays import Array, require_memory
from gpuclust.backend.portable import Backend
from gpuclust.data.inputs import in_memory
from gpuclust.data.source import ArraySource, Block

#: The asymmetry, and the diagonal, that rounding may have left, as a share of a typical distance or of the
#: one at hand. The largest would not do: it may stand for "no path".
_ROUNDING = 1e-3
_TILE = 512


def read_matrix(X: Any, backend: str | Backend) -> tuple[ArraySource, Array]:
    """A source with a row per item, and the checked matrix on its backend."""
    if np.ma.is_masked(X):
        raise ValueError("A precomputed matrix cannot have masked cells. Drop those rows and columns.")
    if isinstance(X, list | tuple) or getattr(X, "ndim", 2) == 1:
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
    if xp.min(matrix) < 0:
        row, column = divmod(int(xp.argmin(matrix)), given.n_features)
        raise ValueError(
            f"Negative values in data: {name} holds {float(matrix[row, column]):g} at "
            f"row {row}, column {column}."
        )
    if not condensed:
        return given, matrix if _is_exact(chosen, matrix) else _mirrored(chosen, matrix)
    return ArraySource(Block(chosen, chosen.zeros((n, 1), xp.uint8)), None, None, given.native), matrix[0, :]


def _is_exact(backend: Backend, matrix: Array) -> bool:
    """Whether it is symmetric and 0 on the diagonal to the last bit. Worse than by rounding is an error."""
    xp, n = backend.xp, matrix.shape[0]
    sample = backend.to_host(matrix[:: 1 + n // 64, :])
    allowed = (
        _ROUNDING * float(np.quantile(sample[sample > 0], 0.25, method="lower")) if sample.any() else 0.0
    )
    diagonal = xp.astype(xp.reshape(matrix, (-1,))[:: n + 1], xp.float64)
    if xp.max(diagonal) > allowed:
        row = int(xp.argmax(diagonal))
        raise ValueError(
            f"The precomputed matrix holds {float(diagonal[row]):g} on its diagonal, at row {row}. "
            "It must hold distances, not similarities."
        )
    exact = not xp.any(diagonal > 0)
    tiles = [slice(start, min(start + _TILE, n)) for start in range(0, n, _TILE)]
    for at, rows in enumerate(tiles):
        for columns in tiles[at:]:
            above, below = matrix[rows, columns], matrix[columns, rows].T
            if xp.all(above == below):
                continue
            exact, above = False, xp.astype(above, xp.float64)
            gaps = xp.abs(above - xp.astype(below, xp.float64)) - _ROUNDING * above
            if xp.max(gaps) > allowed:
                row, column = divmod(int(xp.argmax(gaps)), gaps.shape[1])
                raise ValueError(
                    f"The precomputed matrix is not symmetric at row {rows.start + row}, column "
                    f"{columns.start + column}. Use (D + D.T) / 2."
                )
    return exact


def _mirrored(backend: Backend, matrix: Array) -> Array:
    """A copy with 0 on the diagonal and, below it, what is above it."""
    xp, n = backend.xp, matrix.shape[0]
    needed = n * n * xp.finfo(xp.float32 if matrix.dtype == xp.float32 else xp.float64).bits // 8
    advice = "Make it symmetric yourself, with 0 on the diagonal."
    require_memory(needed, backend.free_memory(), "Mending the rounding in the precomputed matrix", advice)
    mirrored = xp.zeros_like(matrix)
    for rows in backend.pieces(n, n):
        mirrored[rows, :] = xp.triu(matrix[rows, :], k=rows.start + 1) + xp.tril(
            matrix[:, rows].T, k=rows.start - 1
        )
    return mirrored


def copy_block(backend: Backend, matrix: Array, rows: slice | None, columns: slice | None) -> Array:
    """A block of a square matrix, as a new float64 array."""
    view = matrix[tuple(slice(*(side or slice(None)).indices(matrix.shape[0])) for side in (rows, columns))]
    return backend.asarray(backend.xp.astype(view, backend.xp.float64))


def square_block(backend: Backend, matrix: Array, n: int, rows: Array, columns: Array) -> Array:
    """The float64 distances between the items with these numbers, from a square or condensed matrix."""
    xp, flat = backend.xp, backend.xp.reshape(matrix, (-1,))
    out = backend.zeros((rows.shape[0], columns.shape[0]), xp.float64)

    def starts(items: Array) -> Array:
        return items * (2 * n - items - 3) // 2 - 1

    for piece in backend.pieces(*out.shape):
        here = rows[piece][:, None]
        if matrix.ndim == 2:
            places = here * n + columns
        else:
            places = xp.where(here < columns, starts(here) + columns, starts(columns) + here)
        values = backend.asarray(
            xp.reshape(xp.take(flat, xp.reshape(places, (-1,))), places.shape), xp.float64
        )
        out[piece, :] = values if matrix.ndim == 2 else xp.where(here == columns, 0.0, values)
    return out
