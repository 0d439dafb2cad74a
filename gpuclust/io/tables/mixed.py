"""A table's features, each of its own kind: numbers, dates or text, with nulls for gaps."""

import copy
from typing import Any

import numpy as np
import pandas as pd

from gpuclust.io.reading import Reading
from gpuclust.io.tables.numbers import NO_VALUE, is_numeric


def mixed_frame(table: Any) -> pd.DataFrame:
    """`table` is a `Table`. Numbers are read as they always are, so a stray word among them is an error."""
    stored = pd.concat(table.frames(table._sources())).reset_index(drop=True)
    texts = [
        place for place, column in stored.items() if place in table.chosen and not _holds_numbers(column)
    ]
    columns = {}
    for place, cells in table.texts(texts).items() if texts else ():
        typed = stored[place].dtype.kind in "Mm" or getattr(stored[place].dtype, "ordered", False)
        columns[place] = stored[place] if typed else _dates_or_text(without_marks(cells, table.reading))
    numeric = copy.copy(table)
    numeric.chosen, numeric.categorical = [place for place in table.chosen if place not in texts], False
    if numeric.chosen:
        rows = np.concatenate([np.ma.getdata(block) for block in numeric.blocks()])
        columns |= dict(zip(numeric.chosen, rows.T, strict=True))
    return pd.DataFrame({table.columns[place]: columns[place] for place in table.chosen})


def _holds_numbers(column: pd.Series) -> bool:
    return (
        not isinstance(column.dtype, pd.CategoricalDtype) and column.dtype.kind != "b" and is_numeric(column)
    )


def without_marks(cells: pd.Series, reading: Reading) -> pd.Series:
    """Text with a null for each missing cell. "None" and "-" may well be answers."""
    cells = cells.reset_index(drop=True).astype(object).map(str.strip)
    return cells.mask(cells.isin([*NO_VALUE, "?", *reading.nodata_marks]))


def _dates_or_text(cells: pd.Series) -> pd.Series:
    if not cells.dropna().str.match(r"\d{4}-\d\d-\d\d").all():
        return cells
    dates = pd.to_datetime(cells, format="ISO8601", errors="coerce", utc=True)
    return dates if dates.count() == cells.count() else cells
