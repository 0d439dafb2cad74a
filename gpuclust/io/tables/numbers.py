"""Which cells are numbers, as people and spreadsheets write them."""

import math
import re
import unicodedata
from collections.abc import Iterable
from numbers import Real
from typing import Any

#: Cells that say "no value".
MISSING = frozenset(
    ["", "?", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NAN", "-nan", "NULL", "null", "<NA>"]
)

_WORDS = {"true": 1.0, "false": 0.0, "inf": math.inf, "infinity": math.inf}
_PLAIN = re.compile(r"-?[0-9]+\.[0-9]+")
_CURRENCY = r"(?:(?:us|r|ca?|au?|nz|hk|nt|s)?\$|[€£¥₹₩₽₺₪₫元円]|usd|eur|gbp|chf|cny|jpy|inr|brl|kr\.?|zł|kč)"
_MONEY = re.compile(rf"^\s*{_CURRENCY}\s*|\s*{_CURRENCY}\s*$")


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


def holds_numbers(cells: Iterable[Any]) -> bool:
    """Whether a column is one of numbers, stray words aside: half its cells, or most of its distinct ones.

    A bound such as "<0.1" counts as a number here, so that it is refused later and its column not dropped.
    """
    kinds = [(cell, kind(cell.lstrip("<>≤≥~ ") if isinstance(cell, str) else cell)) for cell in cells]
    every, different = [each for _, each in kinds], list(dict(kinds).values())
    numbers, words = every.count("number"), every.count("word")
    return numbers > 0 and (numbers >= words or different.count("number") > different.count("word"))


def decimal_sign(cells: Iterable[Any], file: str, points_may_group: bool) -> str | None:
    """The decimal sign that these cells show; None if it makes no difference to them.

    "1,234" alone could be either. "1.234" is doubted only if `points_may_group`, beside whole numbers.
    """
    votes, doubtful, bare = {".": 0, ",": 0}, dict[str, str](), False
    for cell in cells:
        if isinstance(cell, str):
            point, comma = number(cell, "."), number(cell, ",")
            if (point is None) != (comma is None):
                votes["," if point is None else "."] += 1
            elif point is not None and point != comma and not math.isnan(point):
                doubtful.setdefault("," if "," in cell else ".", cell.strip())
            else:
                bare |= cell.strip().isdecimal()
    if any(votes.values()):
        return "," if votes[","] > votes["."] else "."
    if example := doubtful.get(",") or (points_may_group and bare and doubtful.get(".")):
        raise ValueError(
            f"In {file}, {example!r} could have a decimal sign or a thousands sign. "
            "Say which is the decimal sign: --decimal point or --decimal comma."
        )
    return "." if doubtful else None
