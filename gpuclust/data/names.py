"""Column names, where no estimator keeps them."""

from typing import Any

import pandas as pd

from gpuclust.data.inputs import header


def column_names(X: Any) -> list[str] | None:
    """The names of X's columns if, as scikit-learn asks, all are text."""
    names = list(getattr(header(X), "columns", ()))
    return names if names and all(isinstance(each, str) for each in names) else None


def check_names(X: Any, expected: list[str] | None, name: str = "X") -> None:
    """Refuse a table that has one of the expected columns in another place."""
    places = {column: place for place, column in enumerate(expected or ())}
    for place, (column, wanted) in enumerate(zip(column_names(X) or (), expected or (), strict=False)):
        if column != wanted and column in places:
            raise ValueError(
                f"Column {column!r} is number {place} in {name}, but is expected as number "
                f"{places[column]}. Put the columns in the same order."
            )


def check_parameter_names(X: Any, parameters: dict[str, Any] | None) -> None:
    """Refuse a parameter, such as a Series of weights, that names X's columns in another order."""
    for name, value in (parameters or {}).items():
        table = value.to_frame().T if isinstance(value, pd.Series) else value
        check_names(table, column_names(X), name)
