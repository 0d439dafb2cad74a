"""A table's features, each of its own kind: numbers, dates or text, with nulls for gaps."""

import copy
import re
from collections.abc import Iterable
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from gpuclust.io.reading import Reading
from gpuclust.io.tables.numbers import NO_VALUE, is_numeric, parse

_TRUTHS = {1.0: "True", 0.0: "False"}
#: The rows in which a column of booleans is known by its words.
_FIRST_ROWS = 200


def mixed_frame(table: Any) -> pd.DataFrame:
    """`table` is a `Table`. A stray word among numbers is an error, unless they are named as levels."""
    stored = pd.concat(table.frames(table._sources())).reset_index(drop=True)
    chosen = set(table.chosen)
    texts = [place for place, column in stored.items() if place in chosen and _holds_text(column, table)]
    codes = sorted(table.of_codes.intersection(chosen, stored.columns).difference(texts))
    as_typed = table.texts(texts + codes) if texts or codes else {}  # This reads the whole file.
    texts += [place for place in codes if has_leading_zeros(as_typed[place].unique())]
    others = chosen.intersection(stored.columns).difference(texts)
    columns = _booleans(table, stored[sorted(others)])
    for place in texts:
        if stored[place].dtype.kind in "Mm" or getattr(stored[place].dtype, "ordered", False):
            columns[place] = stored[place]
        else:
            columns[place] = _dates_or_text(without_marks(as_typed[place], table.reading))
    numeric = copy.copy(table)
    numeric.chosen = [place for place in table.chosen if place not in columns]
    numeric.categorical = False
    if numeric.chosen:
        rows = np.concatenate([np.ma.getdata(block) for block in numeric.blocks()])
        columns |= dict(zip(numeric.chosen, rows.T, strict=True))
    return pd.DataFrame({table.columns[place]: columns[place] for place in table.chosen})


def _holds_text(column: pd.Series, table: Any) -> bool:
    if isinstance(column.dtype, pd.CategoricalDtype) or not is_numeric(column):
        return True
    if column.name not in table.of_levels or column.name in table._entries or column.dtype.kind != "O":
        return False
    return bool(parse(column, table.decimal or ".")[1])


def has_leading_zeros(codes: Iterable[str]) -> bool:
    return any(re.match(r"\s*0\d", code) for code in codes)


def _booleans(table: Any, stored: pd.DataFrame) -> dict[Any, Any]:
    """The columns of true and false, as text. With a gap they are stored as numbers, so the cells tell."""
    first_rows = islice(table.rows(), 1, _FIRST_ROWS)
    worded = {
        place
        for row in first_rows
        for place, cell in enumerate(row)
        if str(cell).strip().title() in _TRUTHS.values()
    }
    found = {}
    for place, column in stored.items():
        if place in worded or column.dtype.kind == "b":
            values, others = parse(column, table.decimal or ".")
            values = pd.Series(values, dtype=np.float64)
            if not others and values.dropna().isin(_TRUTHS).all():
                found[place] = values.map(_TRUTHS).astype(object)
    return found


def without_marks(cells: pd.Series, reading: Reading) -> pd.Series:
    """Text with a null for each missing cell. "None" and "-" may well be answers."""
    cells = cells.reset_index(drop=True).astype(object).map(str.strip)
    return cells.mask(cells.isin([*NO_VALUE, "?", *reading.nodata_marks]))


def in_order(cells: pd.Series) -> pd.Series:
    """Levels that are all numbers get their order, in which 2 comes before 10."""
    levels = cells.dropna().unique()
    values = pd.to_numeric(levels, errors="coerce")
    if np.isnan(values).any():
        return cells
    return cells.astype(pd.CategoricalDtype(levels[np.argsort(values)]))


def _dates_or_text(cells: pd.Series) -> pd.Series:
    if not cells.dropna().str.match(r"\d{4}-\d\d-\d\d").all():
        return cells
    dates = pd.to_datetime(cells, format="ISO8601", errors="coerce", utc=True)
    return dates if dates.count() == cells.count() else cells
