"""Tables whose cells hold vectors, as embeddings often come. Each entry of a vector is a feature."""

from typing import Any

import numpy as np
import pandas as pd


def spread_vectors(X: Any, name: str = "X") -> Any:
    """X as a DataFrame with a column for each entry of its vectors, or X itself if it holds none."""
    if not any(map(_holds_vectors, _columns(X))):
        return X
    parts = [_spread(each, name) if _holds_vectors(each) else each for each in _pandas_columns(X)]
    return pd.concat(parts, axis=1).rename(columns=str)


def is_flat(X: Any) -> bool:
    """Whether X is one run of numbers. A Series of vectors has one dimension too, but is a table."""
    if isinstance(X, list | tuple):
        return bool(X) and np.isscalar(X[0])
    shape = getattr(X, "__cuda_array_interface__", {}).get("shape", getattr(X, "shape", ()))
    return len(shape) == 1 and not any(map(_holds_vectors, _columns(X)))


def with_feature_names(X: Any) -> Any:
    """A table whose columns are named as X's features are: "embedding[0]" and so on for a vector's."""
    if not (isinstance(X, pd.DataFrame) or _has_schema(X)) or not any(map(_holds_vectors, _columns(X))):
        return X
    return spread_vectors(getattr(X, "iloc", X)[:1])


def as_frame(X: Any) -> Any:
    """A table of polars or Arrow as a DataFrame of pandas, with every value kept. Any other X is returned."""
    if not _has_schema(X):
        return X
    return pd.concat(_pandas_columns(X), axis=1)


def _has_schema(X: Any) -> bool:
    """Whether X is a table of polars or Arrow. The class is asked, as pandas answers for its columns too."""
    return hasattr(type(X), "schema") and hasattr(type(X), "shape")


def _columns(X: Any) -> list[Any]:
    """The columns of a table of pandas, polars or Arrow, or X itself if it is one column."""
    if isinstance(X, pd.DataFrame):
        numeric = all(dtype.kind in "biuf" for dtype in X.dtypes)  # Spares a wide table the walk.
        return [] if numeric else [column for _, column in X.items()]
    if _has_schema(X):
        return X.get_columns() if hasattr(X, "get_columns") else list(X.columns)
    if isinstance(X, np.ndarray):
        return [X] if X.ndim == 1 and X.dtype == object else []
    return [X] if hasattr(X, "to_numpy") and len(getattr(X, "shape", [0])) == 1 else []


def _pandas_columns(X: Any) -> list[pd.Series]:
    columns = [_as_pandas(column) for column in _columns(X)]
    if hasattr(type(X), "column_names"):  # Arrow's columns do not know their own.
        return [column.rename(title) for column, title in zip(columns, X.column_names, strict=True)]
    return columns


def _as_pandas(column: Any) -> pd.Series:
    if isinstance(column, pd.Series):
        return column.reset_index(drop=True)
    values = np.asarray(column)
    if values.ndim > 1:  # Polars' arrays of one width.
        values = np.fromiter(values, object, len(values))
    elif values.dtype.kind == "f" and np.isnan(values).any():  # Perhaps integers, rounded for a gap's sake.
        values = np.array(column.to_pylist() if hasattr(column, "to_pylist") else column.to_list(), object)
    return pd.Series(values, name=getattr(column, "name", None))


def _holds_vectors(column: Any) -> bool:
    """Judged by the first cell that is not missing. Any other cell that differs is then an error."""
    cells = (cell.as_py() if hasattr(cell, "as_py") else cell for cell in column)
    first = next((cell for cell in cells if isinstance(cell, str) or np.ndim(cell) or not pd.isna(cell)), 0)
    return not isinstance(first, str) and np.ndim(first) > 0


def _spread(column: pd.Series, name: str) -> pd.DataFrame:
    vectors = [np.asarray(cell) for cell in column]
    shape = next(vector.shape for vector in vectors if vector.ndim)
    where = name if column.name is None else f"column {column.name!r} of {name}"
    if len(shape) > 1:
        raise ValueError(f"The cells of {where} have the shape {shape}. Flatten each to a vector.")
    for row, vector in enumerate(vectors):
        if vector.shape != shape:
            held = f"a vector of {vector.size} values" if vector.ndim else "no vector"
            raise ValueError(f"Row {row} of {where} holds {held}, but the first vector has {shape[0]}.")
    titles = [f"{'' if column.name is None else column.name}[{entry}]" for entry in range(shape[0])]
    return pd.DataFrame(np.stack(vectors), columns=titles, copy=False)
