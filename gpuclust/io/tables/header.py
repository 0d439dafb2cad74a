"""Finds the column names among a sheet's first rows, below any titles."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from gpuclust.io.reading import Reading, listing
from gpuclust.io.tables.columns import THINGS, is_identifier, words
from gpuclust.io.tables.numbers import holds_numbers, is_blank, kind, number

Row = Sequence[Any]

#: How many rows, and how many cells in all, a look at the top of a sheet takes in.
HEAD_ROWS, HEAD_CELLS = 200, 20_000

#: What stands above a column of the rows' names.
_HEADING = re.compile(rf"({THINGS}|country|land|region|state|city|gene|species|year|date)s?|.*\b(name|label)")


class Layout(NamedTuple):
    """Positions from 0. Rows between the header and the first of the data, such as units, are not data."""

    header: int | None
    first: int


def find_layout(head: Sequence[Row], reading: Reading, file: str) -> Layout:
    rows = {index: row for index, row in enumerate(head) if filled(row)}
    if not rows:
        raise ValueError(f"{file} is empty.")
    if reading.header_row == 0:
        return Layout(None, 0)
    if reading.header_row is not None and reading.header_row - 1 not in rows:
        raise ValueError(f"--header-row is {reading.header_row}, but {file} has nothing in that row.")
    # Titles are at the top, so the lower rows show what data looks like.
    body = list(rows.values())[max(len(rows) // 3, len(rows) > 1) :]
    width = max(map(len, body))
    numeric = [n for n in range(width) if holds_numbers(Counter(row[n] for row in body if n < len(row)))]
    kinds = {index: [kind(row[n]) for n in numeric if n < len(row)] for index, row in rows.items()}
    header: int | None
    if reading.header_row is not None:
        header, first = reading.header_row - 1, reading.header_row
    elif reading.cells == "matrix":
        return _matrix_layout(rows)
    else:
        full = sorted(map(filled, body))[0 if reading.cells == "series" else len(body) // 2]
        header, first = _above_the_numbers(rows, kinds, full)
        rest = [row for index, row in rows.items() if index >= first]
        names = _are_names(rest, numeric, header is not None) if len(rest) > 1 else False
        if names is None or (names is False and header is None and "word" in kinds.get(first, ())):
            raise ValueError(
                f"Row {first + 1} of {file} ({listing([str(cell) for cell in rest[0]], 6)}) could be column "
                f"names or data. Pass --header-row {first + 1} if it is names, or --header-row "
                f"{0 if header is None else header + 1} if it is data."
            )
        header = first if names else header
    if header is None:
        return Layout(None, first)
    below = next((n for n in rows if n > header), header)
    dashes = not "".join(str(cell or "") for cell in rows[below]).strip("- ")
    units = below > header and "number" not in kinds[below] and len(kinds[below]) > 1
    return Layout(header, below + 1 if units and (dashes or "word" in kinds[below]) else header + 1)


def filled(row: Row) -> int:
    return sum(not is_blank(cell) for cell in row)


def _above_the_numbers(rows: dict[int, Row], kinds: dict[int, list[str]], full: int) -> Layout:
    """The widest row of words above the first with `full` cells and a number; and where numbers begin."""
    wide = [n for n, row in rows.items() if filled(row) >= full]
    start = next((n for n in wide if "number" in kinds[n]), wide[0] + 1)  # Words: the first may be names.
    above = [n for n in rows if n < start and "number" not in kinds[n]]
    # A header over an unnamed column of row names starts with a gap, so its last cell counts too.
    end = full + min(next(at for at, cell in enumerate(rows[n]) if not is_blank(cell)) for n in wide)
    above = [n for n in above if 2 * filled(rows[n]) > full or filled(rows[n][end - 1 : end])]
    header = max(above, key=lambda n: len(set(rows[n]) - {"", None}), default=None)
    data = (n for n in rows if n > (header or -1) and "number" in kinds[n] and len(rows[n]) >= full)
    return Layout(header, next(data, start))


@np.errstate(all="ignore")  # About infinity, and the logarithm of zero.
def _are_names(rows: list[Row], numeric: list[int], has_header: bool) -> bool | None:
    """Whether the first row is names though it has numbers, as years or wavelengths; None if it may be."""
    numeric = [n for n in numeric if n < len(rows[0]) and kind(rows[0][n]) == "number"]
    values: Any = np.array([[_value(row[n]) if n < len(row) else np.nan for n in numeric] for row in rows])
    top, others = values[0], values[1:]
    # The evidence of a name: the first cell is a column's heading, or is left empty as in a corner.
    corner, labels = rows[0][0], [row[0] for row in rows[1:]]
    title = "" if is_blank(corner) or corner in labels else words(str(corner))
    heading = bool(_HEADING.fullmatch(title)) or is_identifier(title)
    gap = is_blank(corner) and corner not in labels
    if len(top) < 2 - heading or len(set(top)) < len(top):
        return False
    years = ((values % 1 == 0) & (values >= 1800) & (values <= 2200)).all(axis=1)
    if years[0] and not years[1:].any():
        return True if heading or gap or not has_header else None
    if has_header:
        return False
    # The evidence of values: they are in order, in even or round steps, where no others are;
    # or they are unlike their columns.
    steps, whole, fractions = np.diff(values), not (top % 1).any(), np.mean(others % 1 > 0)
    ordered = (steps > 0).all(axis=1) | (steps < 0).all(axis=1)
    even = ordered & (len(top) > 2) & np.isclose(steps, steps[:, :1]).all(axis=1)
    rounded = ordered & (len(top) > 2) & ((values % 5 == 0) | (np.log10(values) % 1 == 0)).all(axis=1)
    alone = any(trait[0] and not trait[1:].any() for trait in (even, rounded, ordered & (len(top) > 5)))
    least, most = np.fmin.reduce(others), np.fmax.reduce(others)
    apart = np.mean((top < 2 * least - most) | (top > 2 * most - least)) > 0.5
    numbered = [any(map(str.isdigit, str(label))) for label in (corner, *labels)]  # "Probe", "p1", "p2".
    unlike = len(others) > 3 and (
        apart or (whole and fractions > 0.8) or (not gap and all(numbered[1:]) and not numbered[0])
    )
    as_pandas = (top == np.arange(len(top))).all() and not (others == top).all(axis=1).any()
    if (heading and (whole or ordered[0])) or (gap and ordered[0] and (even[0] or unlike)):
        return True
    if as_pandas and (fractions or gap):
        return True
    return None if alone or heading or (unlike and (whole or ordered[0])) else False


def _matrix_layout(rows: dict[int, Row]) -> Layout:
    """A table of distances may be a triangle, and its names may be numbers. Its data starts with a zero."""
    used = [n for n, row in rows.items() if filled(row) > 1 or "number" in map(kind, row)] or list(rows)
    top, below = ([*rows[n], None] for n in (used[0], used[min(1, len(used) - 1)]))
    starts_below = 0 in map(_value, below[:2])
    if kind(top[0]) == "number":  # The header is one cell short, or the rows have no names.
        named = _value(top[1]) > 0 and starts_below and _value(below[0]) in (0, _value(top[0]))
    else:
        same_names = _value(below[0]) == _value(top[1]) and (starts_below or kind(top[0]) == "word")
        named = same_names or "number" not in map(kind, top)
    return Layout(used[0], used[0] + 1) if named else Layout(None, used[0])


def _value(cell: Any) -> float:
    return next((value for sign in ".," if (value := number(cell, sign)) is not None), np.nan)
