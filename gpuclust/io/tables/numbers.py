"""Which cells are numbers, as people and spreadsheets write them."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping
from functools import lru_cache
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

#: Cells that say "no value" in any column.
NO_VALUE = frozenset(["", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NAN", "-nan", "NULL", "null", "<NA>"])
#: Those that say so among numbers. Among words, "-" or "None" may be a category.
MISSING = NO_VALUE.union(
    r"? : . .. ... … - -- --- ---- – — * ** *** **** na n.a. N.A. None missing \N".split()  # noqa: SIM905
)
#: So many distinct cells of one kind, of 1,000 from all over a column, show what it holds.
MANY_CELLS = 400
#: How a workbook gives a formula that has no value.
UNCALCULATED = re.compile(r"=.* \(cell (\w+), never calculated\)", re.DOTALL)

_WORDS = {"true": 1.0, "false": 0.0, "inf": math.inf, "infinity": math.inf}
_PLAIN = re.compile(r"-?[0-9]+\.[0-9]+")
_CURRENCY = r"(?:(?:us|r|ca?|au?|nz|hk|nt|s)?\$|[€£¥₹₩₽₺₪₫元円]|usd|eur|gbp|chf|cny|jpy|inr|brl|kr\.?|zł|kč)"
_MONEY = re.compile(rf"^\s*{_CURRENCY}\s*|\s*{_CURRENCY}\s*$")
#: A unit is a short word after a space, but not that of a time of day. Only the usual ones need no space.
WITH_UNIT = re.compile(
    r"\s*[-+−]?[\d.,]*\d(?:\s+(?!(?i:[ap]m)\b)|(?=(?:[kcm]?[mg]|°.?)\s*$))((?:[^\W\d]|[°/]){1,8})\s*"
)


def _pattern(decimal: str, thousands: str) -> re.Pattern[str]:
    indian = r"|[1-9]\d?(?:,\d\d)+,\d{3}" if thousands == "," else ""
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:[{thousands} '’]\d{{3}})+{indian})"
    return re.compile(rf"(?:{whole}(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:e[+-]?\d+)?")


_UNSIGNED = {".": _pattern(".", ","), ",": _pattern(",", ".")}
_TO_PLAIN = {".": str.maketrans("", "", ", '’"), ",": str.maketrans(",", ".", ". '’")}


def is_blank(cell: Any) -> bool:
    return cell is None or (isinstance(cell, str) and not cell.strip())


def number(cell: Any, decimal: str) -> float | None:
    """A cell's value: NaN if it is missing, None if it is a word."""
    if not isinstance(cell, str):
        return math.nan if cell is None else float(cell) if isinstance(cell, Real) else None
    return _written(cell, decimal)


@lru_cache(1 << 14)  # The first rows are looked at several times.
def _written(cell: str, decimal: str) -> float | None:
    if cell.isdecimal() or (decimal == "." and _PLAIN.fullmatch(cell)):  # Most are, and this is quick.
        return float(cell)
    if cell.strip() in MISSING:
        return math.nan
    text, money = _MONEY.subn("", unicodedata.normalize("NFKC", cell).lower().replace("−", "-").strip())
    if money and text == "-":  # How the accounting format shows zero.
        return 0.0
    sign = "-" if text.startswith("-") or (text.startswith("(") and text.endswith(")")) else ""
    if text.startswith(("-", "+")):
        text = text[1:]
    elif sign:
        text = text[1:-1]
    elif text.endswith("-"):
        sign, text = "-", text[:-1]
    if text in _WORDS:
        return -_WORDS[text] if sign else _WORDS[text]
    digits = _MONEY.sub("", text.removesuffix("%")).strip()
    if not _UNSIGNED[decimal].fullmatch(digits):
        return None
    value = float(sign + digits.translate(_TO_PLAIN[decimal]))
    return value / 100 if text.endswith("%") else value


def kind(cell: Any) -> str:
    """What a cell is: "missing", "number" (with either decimal sign) or "word"."""
    value = number(cell, ".")
    value = number(cell, ",") if value is None else value
    return "word" if value is None else "missing" if math.isnan(value) else "number"


def holds_numbers(counts: Mapping[Any, int]) -> bool:
    """Whether a column with these counts of cells is of numbers: half its cells, or half its distinct ones.

    A bound such as "<0.1" and a formula count as numbers, so that they are refused and their column not lost.
    """
    found: dict[str, list[int]] = {"number": [], "word": [], "missing": []}
    for cell, count in counts.items():
        if isinstance(cell, str):
            cell = "0" if UNCALCULATED.fullmatch(cell) else cell.lstrip("<>≤≥~ ")
        found[kind(cell)].append(count)
    numbers, words = found["number"], found["word"]
    return bool(numbers) and (sum(numbers) >= sum(words) or len(numbers) >= len(words))


def is_numeric(column: pd.Series) -> bool:
    """`holds_numbers` for a whole column."""
    if column.dtype.kind != "O":
        return column.dtype.kind in "biuf"
    some = set(spaced(column, 1000))
    # Cells of one kind settle it if they are too many to be outweighed, or are all that the column has.
    if len(set(map(kind, some))) == 1 and (len(some) > MANY_CELLS or column.isin([*some, np.nan]).all()):
        return holds_numbers(dict.fromkeys(some, 1))
    return holds_numbers(column.value_counts(sort=False).to_dict())


def without_unit(column: pd.Series, units: dict[int, str]) -> pd.Series:
    """Cells such as "5 kg" without their unit, if most have the same. One with another stays a word.

    `units` keeps it under the column's name, so that a later run of rows is held to the same.
    """
    cells = [cell for cell in spaced(column, 100) if isinstance(cell, str) and kind(cell) == "word"]
    found = Counter(match[1] for cell in cells if (match := WITH_UNIT.fullmatch(cell)))
    for unit, count in found.most_common(1):
        if 2 * count > len(cells):
            units.setdefault(column.name, unit)
    if column.name not in units:
        return column
    return column.astype(object).replace(rf"(?<=\d)\s*{units[column.name]}\s*$", "", regex=True)


def spaced(column: pd.Series, count: int) -> list[Any]:
    """Up to `count` cells from all over a column, without the nulls."""
    return column.iloc[:: len(column) // count + 1].dropna().tolist()


def parse(column: pd.Series, decimal: str) -> tuple[np.ndarray, list[int]]:
    """A column's values, with NaN for missing cells and for words; and the positions of the words."""
    if column.dtype.kind in "biuf":
        return column.to_numpy(), []
    codes, cells = pd.factorize(column)
    values = [*(number(cell, decimal) for cell in cells.tolist()), math.nan]  # A null's code is -1.
    words = np.array([value is None for value in values])
    return np.array(values, float)[codes], np.flatnonzero(words[codes]).tolist()


def decimal_signs(cells: Iterable[Any]) -> tuple[str | None, dict[str, str]]:
    """The decimal sign that most of these cells prove, if any does; and by sign, one such as "1,234"."""
    votes, doubtful = {".": 0, ",": 0}, dict[str, str]()
    for cell in cells:
        if isinstance(cell, str):
            point, comma = number(cell, "."), number(cell, ",")
            if (point is None) != (comma is None):
                votes["," if point is None else "."] += 1
            elif point is not None and point != comma and not math.isnan(point):
                doubtful.setdefault("," if "," in cell else ".", cell.strip())
    return max(votes, key=votes.__getitem__) if any(votes.values()) else None, doubtful


def decimal_sign(cells: Iterable[Any], file: str, points_may_group: bool = False) -> str:
    """The decimal sign of these cells. "1,234" alone could be either, and "1.234" if `points_may_group`."""
    proven, doubtful = decimal_signs(cells)
    if not proven and (example := doubtful.get(",") or (points_may_group and doubtful.get("."))):
        raise ValueError(
            f"In {file}, {example!r} could have a decimal sign or a thousands sign. "
            "Say which is the decimal sign: --decimal point or --decimal comma."
        )
    return proven or "."
