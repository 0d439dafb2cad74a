"""Checks of rows and parameters. Each failure is a ValueError that names the row, column or parameter."""

import math
import numbers
from collections.abc import Collection
from typing import Any

import numpy as np
from sklearn.utils import check_array

from gpuclust.backend.arrays import STORED_TYPES, Array, Arrays, is_bfloat16, is_half
from gpuclust.backend.portable import Backend
from gpuclust.backend.sums import Extent
from gpuclust.data.vectors import spread_vectors
from gpuclust.errors import InputError, Parameter, RowCount

#: Past this size a sum of squared differences could overflow float64; below its inverse, vanish.
LARGEST_VALUE = 1e120
LARGEST_WEIGHT = 1e30


def check_count(name: str, value: Any, least: int = 1) -> int:
    """A whole number, `least` or more."""
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < least:
        raise InputError(Parameter(name), f" must be a whole number, {least} or more, not {value!r}.")
    return int(value)


def check_number(
    name: str, value: Any, low: float = 0.0, high: float = math.inf, *, above: bool = False
) -> float:
    """A number from `low` (or, with `above`, greater than it) to `high`."""
    real = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if not real or not low <= value <= high or (above and value == low):
        limits = f"{'above' if above else 'at least'} {low:g}" + f" and at most {high:g}" * (high < math.inf)
        raise InputError(Parameter(name), f" must be a number {limits}, not {value!r}.")
    return float(value)


def check_flag(name: str, value: Any) -> None:
    if not isinstance(value, bool | np.bool_):
        raise InputError(Parameter(name), f" must be True or False, not {value!r}.")


def check_choice(name: str, value: Any, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise InputError(Parameter(name), f" must be one of {', '.join(choices)}, not {value!r}.")
    return value


def check_enough_rows(n_rows: int, n_clusters: int, name: str = "n_clusters") -> None:
    if n_rows < n_clusters:
        raise InputError(
            Parameter(name, n_clusters), " is more than the rows to cluster (", RowCount(n_rows), ")."
        )


def generator(random_state: Any) -> np.random.Generator:
    """The host generator that all of a fit's randomness comes from."""
    if isinstance(random_state, np.random.RandomState):
        random_state = random_state.randint(2**31)
    elif random_state is not None and not isinstance(random_state, np.random.Generator):
        check_count("random_state", random_state, 0)
    return np.random.default_rng(random_state)


def stored_type(dtype: Any) -> np.dtype:
    """The type in which kernels read a NumPy type: one of `STORED_TYPES` that holds its values."""
    name = np.dtype(dtype).name
    return np.dtype(name if name in STORED_TYPES else {"bool": "uint8", "int8": "int16"}.get(name, "float64"))


def is_unnamed_bfloat16(array: np.ndarray) -> bool:
    """A .npy file has no name for bfloat16, so numpy.save writes it as raw pairs of bytes."""
    return array.dtype == np.dtype("V2") and not is_bfloat16(array)


def refuse_sparse(X: Any, name: str = "X") -> None:
    if is_sparse(X):
        raise ValueError(
            f"{name} is sparse, which only KMeans, ROCK, the distances, searches and scores take. "
            "For any other method, first reduce it to a hundred or so dense columns with "
            "sklearn.decomposition.TruncatedSVD, or give pdist(X, 'cosine') as metric='precomputed'."
        )


def is_sparse(X: Any) -> bool:
    """Whether X is a sparse matrix of SciPy or of CuPy."""
    return hasattr(type(X), "tocsr")


def host_rows(X: Any, name: str = "X") -> tuple[np.ndarray, np.ndarray | None]:
    """The rows of a host table that have no masked cell, in a stored type, and which they are (None: all)."""
    kept = None
    if isinstance(X, np.ma.MaskedArray):
        if X.ndim == 2 and np.ma.is_masked(X):
            mask: Any = X.mask  # Readers of rasters give one for all bands, broadcast along the row.
            kept = ~(mask[:, 0] if mask.strides[1] == 0 else mask.any(axis=1))
        X = X.data
    if not (type(X) is np.ndarray and X.ndim == 2 and X.size and (X.dtype.kind in "biuf" or is_half(X))):
        X = _parse(X, name)
    X = np.ascontiguousarray(X if kept is None else X.compress(kept, axis=0), stored_type(X.dtype))
    return X, kept


def _parse(X: Any, name: str) -> np.ndarray:
    refuse_sparse(X, name)
    X = spread_vectors(X, name)
    if isinstance(X, list | tuple) and X and is_bfloat16(X[0]):
        X = np.asarray(X)
    if isinstance(X, np.ndarray) and is_unnamed_bfloat16(X):
        raise ValueError(
            f"{name} holds pairs of bytes, as numpy.load gives for bfloat16. "
            f"Pass {name}.view(ml_dtypes.bfloat16)."
        )
    if isinstance(X, np.ndarray) and X.ndim == 2 and X.size and is_half(X):  # Such as a memory map.
        return np.asarray(X)
    if hasattr(X, "columns") and hasattr(X, "items"):
        for title, column in X.items():
            try:
                if column.dtype.kind not in "biufc":
                    column.astype(np.float64)
            except (TypeError, ValueError) as error:
                raise ValueError(f"Column {title!r} of {name} does not hold numbers: {error}") from error
        if any(is_bfloat16(column) for _, column in X.items()):  # scikit-learn would take it for text.
            X = X.astype(np.float64)
    rows = check_array(X, ensure_all_finite=False, input_name=name)
    if rows.dtype.kind in "mM":
        raise ValueError(f"{name} holds dates or durations; convert them to numbers first.")
    return rows if rows.dtype.kind in "biuf" else rows.astype(np.float64)


def native_rows(X: Array, backend: Backend, name: str = "X") -> Array:
    """Rows that are already on the backend, in a stored type."""
    xp, X = backend.xp, backend.asarray(X)
    if X.ndim != 2 or 0 in X.shape:
        raise ValueError(
            f"{name} must be a 2D array with a row and a column or more, not of shape {X.shape}."
        )
    if is_half(X):
        return X if backend.name == "cuda" else xp.astype(X, xp.float64)
    if xp.isdtype(X.dtype, "complex floating"):
        raise ValueError(f"Complex data not supported: {name} must hold real numbers.")
    if any(X.dtype == getattr(xp, stored, None) for stored in STORED_TYPES):
        return X
    return xp.astype(X, xp.float64)


def check_values(
    rows: Array, backend: Backend, kept: np.ndarray | None = None, first_row: int = 0, name: str = "X"
) -> Extent:
    """The extent of `rows`, which must all be finite. `kept` and `first_row` say where they lie in X."""
    extent = backend.extent(rows)
    if extent.peak <= LARGEST_VALUE:
        return extent
    xp = backend.xp
    for piece in backend.pieces(*rows.shape):
        fine = xp.abs(xp.astype(rows[piece, :], xp.float64)) <= LARGEST_VALUE
        if not xp.all(fine):
            row, column = divmod(int(xp.argmin(xp.astype(fine, xp.uint8))), rows.shape[1])
            row += piece.start
            break
    value = float(rows[row, column])
    place = f"row {first_row + (row if kept is None else np.flatnonzero(kept)[row])}, column {column}"
    if math.isfinite(value):
        raise ValueError(
            f"{name} holds {value:g} at {place}; the limit is ±{LARGEST_VALUE:g}. Mask it or rescale."
        )
    raise ValueError(
        f"{name} holds {'NaN' if math.isnan(value) else value} at {place}. "
        "Drop or fill such rows, or mask them with numpy.ma.masked_invalid."
    )


def check_not_vanishing(extent: Extent) -> None:
    if 0 < extent.peak < 1 / LARGEST_VALUE:
        raise ValueError(
            f"No value of X is larger than {extent.peak:g}, so squared distances would vanish. Rescale it."
        )


def unmasked_weights(weights: Any) -> Any:
    """A masked weight is 0, which leaves its row or feature out."""
    return weights.filled(0) if np.ma.isMaskedArray(weights) else weights


def check_weights(sample_weight: Any, n_rows: int, kept: np.ndarray | None, backend: Backend) -> Array:
    """The float64 weights of the kept rows, on the backend. `n_rows` counts the masked rows too."""
    sample_weight = unmasked_weights(sample_weight)
    if isinstance(sample_weight, numbers.Real):
        sample_weight = np.full(n_rows, sample_weight)
    if not hasattr(sample_weight, "__dlpack__"):
        sample_weight = np.asarray(sample_weight, np.float64)
    holder = backend if backend.owns(sample_weight) else Arrays()  # A card would compile each check.
    xp = holder.xp
    weights = holder.asarray(sample_weight, xp.float64)
    if weights.shape != (n_rows,):
        raise ValueError(f"sample_weight must have shape ({n_rows},), one for each row, not {weights.shape}.")
    fine = (weights >= 0) & (weights <= LARGEST_WEIGHT)
    if kept is not None:
        fine = fine | holder.asarray(~kept)
    if not xp.all(fine):
        row = int(xp.argmin(xp.astype(fine, xp.uint8)))
        raise ValueError(
            f"sample_weight must be from 0 to {LARGEST_WEIGHT:g}, but row {row} has {float(weights[row])}."
        )
    if kept is not None:
        weights = xp.take(weights, holder.asarray(np.flatnonzero(kept)))
    if not xp.any(weights > 0):
        raise ValueError("sample_weight is zero for every row; at least one weight must be above zero.")
    return backend.asarray(weights)
