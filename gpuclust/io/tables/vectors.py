"""Columns whose cells are vectors: Parquet's lists, or text such as "[0.1, 0.2]" or "{1 2}"."""

from typing import Any

import numpy as np
import pandas as pd

from gpuclust.io.tables.numbers import kind, spaced


def vector(cell: Any) -> np.ndarray | None:
    """A cell's numbers, if it is a vector."""
    text = cell.strip() if isinstance(cell, str) else ""
    ends = text[:1] + text[-1:]
    if ends in ("[]", "{}") or (ends == "()" and text.count(", ") > 1):  # "(52.1, 4.3)" is a place.
        try:
            return np.array(text[1:-1].replace(",", " ").split(), float)
        except ValueError:
            return None
    return cell if isinstance(cell, np.ndarray) else None


def vector_length(column: pd.Series, padded: bool) -> int:
    """The length of most of a column's cells or, for series, of the longest. 0 if they are no vectors."""
    some = (spaced(column, 30) or spaced(column.dropna(), 30)) if column.dtype.kind == "O" else []
    lengths = [len(found) for found in map(vector, some) if found is not None and len(found) > 1]
    if 2 * len(lengths) <= len(some):
        return 0
    if padded:
        return max(len(found) for found in map(vector, column) if found is not None)
    usual = max(set(lengths), key=lengths.count)
    return usual if 2 * lengths.count(usual) > len(some) else 0


def parse_vectors(column: pd.Series, length: int, padded: bool, dtype: Any) -> tuple[np.ndarray, list[int]]:
    """A column's vectors as rows, with NaN where one is missing; and the positions of any other cells."""
    rows, others = np.full((len(column), length), np.nan, dtype), []
    for row, cell in enumerate(column.tolist()):
        found = vector(cell)
        if found is not None and (len(found) in (0, length) or (padded and len(found) < length)):
            rows[row, : len(found)] = found
        elif kind(cell) != "missing":
            others.append(row)
    return rows, others
