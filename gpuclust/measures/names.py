"""Column names, where no estimator keeps them."""

from typing import Any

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
