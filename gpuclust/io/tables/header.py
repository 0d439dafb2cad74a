"""Finds the column names among a sheet's first rows, below any titles."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

from gpuclust.io.reading import listing
from gpuclust.io.tables.numbers import holds_numbers, is_blank, kind, number

Row = Sequence[Any]

#: How many rows, and how many cells in all, a look at the top of a sheet takes in.
HEAD_ROWS, HEAD_CELLS = 200, 20_000


class Layout(NamedTuple):
    """Positions from 0. Rows between the header and the first of the data, such as units, are not data."""

    header: int | None
    first: int


def find_layout(head: Sequence[Row], header_row: int | None, file: str) -> Layout:
    used = [index for index, row in enumerate(head) if _filled(row)]
    if not used:
        raise ValueError(f"{file} is empty.")
    if header_row == 0:
        return Layout(None, 0)
    # Titles are at the top, so the lower rows show what data looks like.
    body = [head[index] for index in used[max(len(used) // 3, len(used) > 1) :]]
    full = sorted(map(_filled, body))[len(body) // 2]
    numeric = [n for n in range(max(map(len, body))) if holds_numbers(row[n] for row in body if n < len(row))]
    kinds = {index: [kind(head[index][n]) for n in numeric if n < len(head[index])] for index in used}
    if header_row is not None:
        header: int | None = header_row - 1
        if header not in kinds:
            raise ValueError(f"--header-row is {header_row}, but {file} has nothing in that row.")
    else:
        start = next((n for n in used if _filled(head[n]) >= full and "number" in kinds[n]), None)
        if start is None:  # A table of words: its first full row is the last that can be the header.
            start = next(n for n in used if _filled(head[n]) >= full) + 1
        above = [n for n in used if n < start and "number" not in kinds[n] and _spans(head[n], full)]
        header = max(above, key=lambda n: len(set(head[n]) - {"", None}), default=None)
        if header is None:
            first = next((n for n in used if "number" in kinds[n] and len(head[n]) >= full), start)
            rows = [[head[n][at] for at in numeric if at < len(head[n])] for n in used if n >= first]
            if not _names_columns(rows, first + 1, file):
                return Layout(None, first)
            header = first
    below = next((n for n in used if n > header), None)
    if below is not None and "number" not in kinds[below] and kinds[below].count("word") > 1:
        return Layout(header, below + 1)
    return Layout(header, header + 1)


def _filled(row: Row) -> int:
    return sum(not is_blank(cell) for cell in row)


def _spans(row: Row, full: int) -> bool:
    """Whether a row is as wide as a header. One over an unnamed column of row names starts with a gap."""
    return 2 * _filled(row) > full or (len(row) >= full and not is_blank(row[full - 1]))


def _names_columns(rows: list[list[Any]], place: int, file: str) -> bool:
    """Whether the first of these rows is names though it has numbers: years, or pandas' 0, 1, 2."""
    (values, *others), kinds = map(_rising, rows), [kind(cell) for cell in rows[0]]
    if len(values) > 1 and _years(values) and not any(map(_years, others)):
        return True
    if len(values) > 1 and values == list(range(len(values))) and values not in others:
        fractions = len(rows) > 1 and any(kind(cell) == "number" and _value(cell) % 1 for cell in rows[1])
        if fractions or kinds[0] != "number":
            return True
    even = len(values) > 2 and len({b - a for a, b in pairwise(values)}) == 1
    if "word" in kinds or ((even or len(values) > 5) and others and not any(others)):
        raise ValueError(
            f"Row {place} of {file} ({listing([str(cell) for cell in rows[0]], 6)}) could be column names or "
            f"data. Pass --header-row {place} if it is names, or --header-row 0 if the table has none."
        )
    return False


def _value(cell: Any) -> float:
    return number(cell, ".") or number(cell, ",") or 0.0


def _rising(row: Row) -> list[float]:
    """A row's numbers if each is above the last; else none."""
    values = [_value(cell) for cell in row if kind(cell) == "number"]
    return values if all(a < b for a, b in pairwise(values)) else []


def _years(values: list[float]) -> bool:
    return bool(values) and all(value.is_integer() and 1800 <= value <= 2200 for value in values)
