"""Finds the rows that only sum up the others, and the footnotes below a table."""

import re
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from gpuclust.io.reading import plain
from gpuclust.io.tables.numbers import holds_numbers, number

Statistic = Callable[..., Any]

_SUM = r"(grand |sub ?)?(totals?|sum|summe|gesamt\w*|totale|totaal|suma|итого|всего)|[合总小][计計]"
_NAMES_A_SUM = re.compile(rf"\b({_SUM})\b")
#: What a row is called, and what it then holds.
_STATISTICS: dict[str, Statistic] = {
    r"all|overall": np.nansum,
    r"average|avg|mean|mittelwert|moyenne|promedio|среднее|平均值?": np.nanmean,
    r"median": np.nanmedian,
    r"min(imum)?": np.nanmin,
    r"max(imum)?": np.nanmax,
    r"std?|sd|stdev|standard deviation": lambda rows, axis: np.nanstd(rows, axis, ddof=1),
}
_FOOTNOTE = re.compile(r"^[*#(©†]|[^\W\d]:(\s|$)|^(source|note)s?\b")
_LAST_ROWS = 12
_ROUNDING = 0.01  # The rows, or their total, may be shown with fewer digits than they had.
_FEW_ROWS = 10_000  # Up to here it is cheap to parse numbers such as "$5" on the chance of a total.


def summary_rows(frame: pd.DataFrame, decimal: str) -> list[int]:
    """The index of each such row. A name is never enough, since Total is a firm: the numbers must agree."""
    n = len(frame)
    ends = sorted({0, *range(max(n - _LAST_ROWS, 0), n)})
    names = dict(zip(ends, _names(frame.iloc[ends]), strict=True))
    named = {row: held for row in ends if (held := _statistic(names[row]))}
    values = _values(frame, decimal, parse=bool(named) or n <= _FEW_ROWS)
    if not values:
        return []
    empty, last = {row for row in ends if all(np.isnan(column[row]) for column in values)}, n - 1
    while (
        last in empty and frame.iloc[last].count() == 1 and (_FOOTNOTE.search(names[last]) or last in named)
    ):
        last -= 1
    found, last_of_data = set(range(last + 1, n)), max(set(ends) - empty - set(named), default=0)
    if named := {row: each for row, each in named.items() if row == 0 or row > last_of_data}:
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # About empty columns.
            found |= _confirmed(named, _names(frame), np.column_stack(values))
    last = max(set(ends) - empty, default=0)
    exact = [np.isclose(np.nansum(c[:last]), c[last], rtol=1e-6, atol=0) for c in values if abs(c[last]) > 0]
    if last > 4 and len(exact) > 1 and all(exact):  # It needs no name.
        found.add(last)
    return frame.index[sorted(found)].tolist() if len(found) < n else []


def _confirmed(named: dict[int, Statistic], names: list[str], values: np.ndarray) -> set[int]:
    """Those of the named rows that hold what they say, and with a total its subtotals."""
    for subtotals in (set(_subtotals(values, names)), set()):
        data, found = np.delete(values, sorted({*named, *subtotals}), axis=0), set()
        for row in set(named) - subtotals if len(data) > 1 else ():
            # A row called just "Total" may hold a mean or a rate in some columns. "Average" may be a grade.
            share = 0 if re.fullmatch(rf"({_SUM})[ :]*", names[row]) else 0.5
            unique = named[row] is np.nansum or names.count(names[row]) == 1
            if unique and _agrees(values[row], named[row](data, axis=0), share):
                found.add(row)
        if any(named[row] is np.nansum for row in found):
            return found | subtotals
    # On his own, Max is somebody with the top score.
    return found if len(found) > 1 or any(named[row] is np.nanmean for row in found) else set()


def _subtotals(values: np.ndarray, names: list[str]) -> Iterator[int]:
    """The rows that are called a total and sum those since the last such row. The grand total comes last."""
    start, named = 0, [row for row, name in enumerate(names) if _NAMES_A_SUM.search(name)]
    for row in named[:-1]:
        if _agrees(values[row], np.nansum(values[start:row], axis=0), 0.5):
            yield row
            start = row + 1


def _agrees(row: np.ndarray, expected: np.ndarray, share: float) -> bool:
    """Whether more than this share of a row's numbers are as expected. A zero proves nothing."""
    given = np.abs(row) > 0
    return bool(np.isclose(expected, row, rtol=_ROUNDING, atol=0)[given].sum() > share * given.sum())


def _statistic(name: str) -> Statistic | None:
    if _NAMES_A_SUM.search(name):
        return np.nansum
    return next(
        (each for words, each in _STATISTICS.items() if re.fullmatch(words, name.rstrip(" .:"))), None
    )


def _names(frame: pd.DataFrame) -> list[str]:
    """Each row's first text."""
    texts = frame[[index for index, dtype in frame.dtypes.items() if dtype.kind == "O"][:3]].to_numpy(object)
    return [plain(next((cell for cell in row if isinstance(cell, str)), "")) for row in texts]


def _values(frame: pd.DataFrame, decimal: str, parse: bool) -> list[np.ndarray]:
    """The columns of numbers, with NaN for words. Without `parse`, only those that are numbers already."""
    values = []
    for _, column in frame.items():
        if column.dtype.kind in "iuf":
            values.append(column.to_numpy())
        elif parse and column.dtype.kind == "O" and holds_numbers(column.dropna().iloc[:20]):
            values.append(np.array([number(cell, decimal) for cell in column.tolist()], float))
    return values
