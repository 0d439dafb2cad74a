"""Finds the rows that only sum up the others, and the footnotes below a table.

A row is a summary if its name says so and its numbers bear that out, since Total is also a firm and Max a
person. Numbers alone can only raise a doubt.
"""

import re
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from gpuclust.io.reading import plain

_SUM = (
    r"(grand |sub ?)?(total(s|e|es|t)?|sum(me|ma|a)?|somme|(ins)?gesamt\w*|totaal|razem|ogółem|celkem|"
    r"итого|всего)|[合总總小][计計]"
)
_MEAN = r"average|avg|mean|mittel(wert)?|durchschnitt|moyenne|promedio|среднее|平均值?"
#: What a row is called, and what it then holds.
_STATISTICS: dict[str, Callable[..., Any]] = {
    rf".*\b({_SUM})\b.*|all|overall": np.nansum,
    rf"(\w+ )?({_MEAN})|({_MEAN}) \w+|m[eé]dia": np.nanmean,
    r"median[ae]?": np.nanmedian,
    r"count|n|anzahl": lambda rows, axis: np.sum(~np.isnan(rows), axis),
    r"std?( ?dev)?|sd|standard deviation": partial(np.nanstd, ddof=1),
    r"var(iance)?": partial(np.nanvar, ddof=1),
    r"min(imum)?": np.nanmin,
    r"max(imum)?": np.nanmax,
}
_FOOTNOTE = re.compile(r"^[*#(©†`]|[^\W\d]:(\s|$)|^(source|note)s?\b")
_LAST_ROWS = 12
_ROUNDING = 0.01  # The rows, or their total, may be shown with fewer digits than they had.
_FEW_ROWS = 20_000  # Past this, names inside a table are searched only if one at its ends is a summary's.


@np.errstate(all="ignore")
def summary_rows(frame: pd.DataFrame, columns: list[np.ndarray]) -> tuple[set[int], set[int]]:
    """The positions of the rows that are not data, and of those that may not be. `columns` are numbers."""
    n, texts = len(frame), frame[[index for index, dtype in frame.dtypes.items() if dtype.kind == "O"][:3]]
    ends = sorted({0, *range(max(n - _LAST_ROWS, 0), n)})
    named = _named(texts, ends)
    named = _named(texts, range(n)) if named or n <= _FEW_ROWS else named
    empty = {row for row in ends if all(np.isnan(column[row]) for column in columns)}
    found = set()
    for row in reversed(ends):
        cells = frame.iloc[row].dropna().tolist() if row in empty else []
        if not (cells and row in named) and not (len(cells) == 1 and _FOOTNOTE.search(plain(str(cells[0])))):
            break
        found.add(row)
    data = [row for row in ends if row not in empty]
    if named:
        last = max(set(data) - set(named), default=0)
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # About empty columns.
            found |= _confirmed(named, np.column_stack(columns), last)
    totals = [row for row in sorted(found) if row in named and row not in empty]
    below = [row for row in data if len(totals) == 1 and n - 4 < totals[0] < row]
    unexplained = [row for row in data[:1] + data[-3:] if not totals and _sums_up(columns, row, row in named)]
    unexplained += [row for row in data[-1:] if row >= _LAST_ROWS and _averages(columns, row)]
    return (found, {*below, *unexplained} - found) if len(found) < n else (set(), set())


def _named(texts: pd.DataFrame, rows: Any) -> dict[int, tuple[str, Callable[..., Any]]]:
    """Those of these rows that are called a summary, with that name and what it promises."""
    found: dict[int, tuple[str, Any]] = {}
    for _, column in texts.iloc[rows].set_axis(rows).items():
        names = {cell: plain(cell).rstrip(" .:") for cell in column.unique() if isinstance(cell, str)}
        held = {
            cell: (name, statistic)
            for pattern, statistic in _STATISTICS.items()
            for cell, name in names.items()
            if re.fullmatch(pattern, name)
        }
        found |= {row: held[cell] for row, cell in column[column.isin(held)].items()}
    return found


def _confirmed(named: dict[int, tuple[str, Any]], values: np.ndarray, last: int) -> set[int]:
    """The named rows that hold what they say. `last` is the last row of numbers that has no such name."""
    sums = sorted(row for row, (_, statistic) in named.items() if statistic is np.nansum)
    bounds = [-1, *sums, len(values)]
    subtotals = {
        row
        for before, row, after in zip(bounds, sums, bounds[2:], strict=False)
        if any(
            _agrees(values[row], np.nansum(run, 0))
            for run in (values[before + 1 : row], values[row + 1 : after])
        )
    }
    subtotals = subtotals if 2 * len(subtotals) >= len(sums) and len(values) > 2 else set()
    outer = {row for row in named if row == 0 or row > last or sums == [row]}
    data, found = np.delete(values, sorted(outer | subtotals), axis=0), set(subtotals)
    names = [name for name, _ in named.values()]
    for row in outer if len(data) > 1 else ():
        name, statistic = named[row]
        # A row called just "Total" may hold a mean or a rate in some columns. "Average" may be a grade.
        share = 0 if re.fullmatch(_SUM, name) else 0.5
        if (row in sums or names.count(name) == 1) and _agrees(values[row], statistic(data, axis=0), share):
            found.add(row)
    if len(found) == 1 and named[min(found)][1] in (np.nanmin, np.nanmax):  # Max may have the top score.
        return set()
    return found | {row for row in outer if any(last < other < row for other in found)}


def _agrees(row: np.ndarray, expected: np.ndarray, share: float = 0.5) -> bool:
    """Whether more than this share of a row's numbers are as expected. A zero proves nothing."""
    given = np.abs(row) > 0
    return bool(np.isclose(expected, row, rtol=_ROUNDING, atol=0)[given].sum() > share * given.sum())


def _sums_up(columns: list[np.ndarray], row: int, named: bool) -> bool:
    """Whether a row holds the sums of those above it (the first: below it) or, if `named`, at least those."""
    given, agreeing = [column for column in columns if abs(column[row]) > 0], 0
    for column in given:
        value, others = column[row], column[:row] if row else column[1:]
        if not (abs(others[:200]) >= abs(value)).any() and np.count_nonzero(abs(others) > 0) > 3:
            excess = value / np.nansum(others) - 1
            agreeing += abs(excess) < (_ROUNDING if len(given) > 1 else 1e-9) or (named and excess > 0)
    return agreeing > 0 and 2 * agreeing > len(given) - (agreeing > 1)


def _averages(columns: list[np.ndarray], row: int) -> bool:
    """Whether a row holds the means of those above it in three columns or more, as data hardly can."""
    varied = [column for column in columns if np.isfinite(column[row]) and len(set(column[:_LAST_ROWS])) > 2]
    return len(varied) > 2 and all(
        abs(column[row] - np.nanmean(column[:row])) < _ROUNDING * np.nanstd(column[:row]) for column in varied
    )
