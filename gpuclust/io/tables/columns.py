"""Columns that are no features: text, and numbers that only identify, count or date the rows.

Such numbers are often the largest in a table, so as features they would decide the clusters alone. A column
holds them if its name says so and its values bear that out. Values alone can only raise a doubt.
"""

import re

import numpy as np
import pandas as pd

from gpuclust.io.reading import plain
from gpuclust.io.tables.numbers import is_numeric, parse, spaced

NUMBERS_THE_ROWS = "numbers the rows"
#: Values that are like an identifier's; and those that are so only if all the features are small.
DOUBTFUL, LONG = "doubtful", "long"

#: What a row can stand for.
THINGS = (
    "row|line|record|entry|obs|observation|case|object|item|sample|specimen|subject|participant|respondent|"
    "patient|person|student|employee|member|user|customer|cust|client|account|order|invoice|product|serial|"
    "site|station|plot|district|point|node|study|trial|run|pair|rank|seq|roll|s|sl|sr"
)
_NUMBER = "no|nr|num|n[°o]|#"
_IDENTIFIER = re.compile(
    rf"[ofgu]?id\d*|.+ ids?|id .+|({_NUMBER}) ({THINGS})|({THINGS}) ?(id|{_NUMBER}|number|key|code)"
    r"|unnamed: [\d ]+|level 0|index level \d+|row ?names?|.*(编号|学号|工号)"
)
_CODE = re.compile(
    r"(.+ )?(zip|zip ?code|post(al)? ?code|plz|fips|sku|ean|isbn)|(tel|(tele)?phone)( number)?|.*邮编"
)
#: Names that a measurement may have too: "Bedroom No" is a count, and "No" may be votes.
_MAYBE_IDENTIFIER = re.compile(rf"(.+ )?({_NUMBER}|code|key)|id\w+|\w+(nummer|nr)")
_MAYBE_ROW_NUMBER = re.compile(rf"{THINGS}|(.+ )?(index|idx)|number|nummer|numero|[int]|序号")
#: In "sales to date" and "due date balance" the date only says when.
_DAY = "date|datum|datetime|timestamp|fecha"
_DATE = re.compile(
    rf"(?!.+ (to|at|by|on|per|since) )(.+ )?({_DAY})( time| utc| m?s| \(.*)?|({_DAY}) .+|.*日期"
)
TIME = re.compile(r"time|year|month|week|day|hour|period|when|ts|dt|dob|(start|end) time|.+ed (at|on)")
#: Measurements that often go in steps of one, or into millions. A single letter is a variable.
_MEASURE = re.compile(
    r"[a-z]|n ?\d+|n .+|(.+ )?(age|level|dose|depth|size|count|score|grade|year|day|hour|population|area|"
    r"price|income|salary|salarie|wage|budget|profit|turnover|sale|revenue|cost|amount|value|total)s?( .+)?"
)
#: What we, Excel, R and Spark call a column that has no name.
_MADE_UP = re.compile(r"([Cc]olumn ?|[VX]|_c|\.\.\.)\d+")
_LEAST_COUNT = 6  # Fewer measurements may count up by chance.


def words(name: str) -> str:
    """A name in plain words: "customer id" for "CustomerID" or "customer_id". A made-up one has none."""
    return "" if _MADE_UP.fullmatch(name) else plain(re.sub(r"(?<=[a-z])(?=[A-Z])|[_.'-]", " ", name))


def is_identifier(name: str) -> bool:
    """Whether a name, in `words`, can be nothing else."""
    return bool(_IDENTIFIER.fullmatch(name) or _CODE.fullmatch(name))


def why_no_feature(column: pd.Series, name: str, vectors: bool, decimal: str, categories: bool) -> str | None:
    """Why a column is no feature, or a doubt, or None if it is one. `name` is in `words`; "" for none.

    Among `categories`, codes and dates that recur are features.
    """
    if vectors:
        return "codes" if is_identifier(name) or name == "tags" else None
    some = spaced(column, 10) or spaced(column.dropna(), 10)
    if not some:
        return "empty"
    if isinstance(some[0], np.ndarray):
        return "lists of unequal length"
    if re.fullmatch(r"cluster( \d+)?", name):
        return "labels of an earlier run"
    if not is_numeric(column):
        return "text"
    values = parse(column, decimal)[0]
    if values.dtype.kind == "f":
        if (values[:100] > np.floor(values[:100])).any() and not _DATE.fullmatch(name):  # As most columns.
            return None
        values = values[np.isfinite(values)]
    if not len(values) or values.dtype.kind == "b":
        return None
    if not categories and (dated := _dates(values, name)):
        return dated
    if values.dtype.kind == "f" and (values % 1).any():
        return None
    return _identifies(values, name, column.name == 0, categories)


def _identifies(values: np.ndarray, name: str, first: bool, categories: bool) -> str | None:
    """Whether whole numbers are identifiers. The less a name says, the more its values have to show."""
    n, least, most = len(values), int(values.min()), int(values.max())
    rising = (values[1:] > values[:-1]).all()
    n_distinct = n if rising else len(pd.unique(values))
    distinct = 2 * n_distinct > n
    if is_identifier(name) and (distinct or most > 1):  # Zeros and ones say who has an id or a phone.
        if distinct and not _CODE.fullmatch(name):
            return NUMBERS_THE_ROWS
        return None if categories and not distinct else "codes"
    if not distinct or n < 3:
        return None
    # A list of rows may have a few of them twice, and lack others.
    dense = n_distinct >= max(_LEAST_COUNT, 0.9 * n) and most - least < 2 * n
    consecutive = (rising or (dense and (values[1:] >= values[:-1]).all())) and most - least < n
    counts = consecutive and least in (0, 1)
    digits = len(str(most)) if least > 0 and len(str(least)) == len(str(most)) else 0
    if re.fullmatch(f"{_NUMBER}|index", name) and (rising or dense or name in ("#", "index")):
        return NUMBERS_THE_ROWS
    if _MAYBE_ROW_NUMBER.fullmatch(name) and (counts or (dense and len(name) > 1 and " " not in name)):
        return NUMBERS_THE_ROWS
    if _MAYBE_IDENTIFIER.fullmatch(name) and most >= 20 and (dense or digits >= 3):
        return NUMBERS_THE_ROWS if dense or digits >= 5 else DOUBTFUL
    if n < _LEAST_COUNT:
        return None
    if (consecutive and TIME.fullmatch(name)) or (counts and first and not name):
        return NUMBERS_THE_ROWS
    if _MEASURE.fullmatch(name):  # Past here, only the values speak.
        return None
    if counts or (consecutive and least >= 1000):
        return DOUBTFUL
    leading = first and not name and np.median(values) >= 100_000  # Such codes need not be of one length.
    return LONG if leading or digits >= (7 if name else 5) else None


def _dates(values: np.ndarray, name: str) -> str | None:
    """Dates are like 20240131, or count days as spreadsheets do, or seconds or less since 1970."""
    named = _DATE.fullmatch(name)
    if named and values.min() > 20_000:  # That day is in 1954.
        return "dates"
    named = named or TIME.fullmatch(name)
    if named and values[0] > 1e8 and values.max() < 2 * values.min():
        return "dates"
    if not (values[0] > 1900_00_00 and values.min() > 1900_00_00 and values.max() < 2100_00_00):
        return None
    if pd.to_datetime(pd.unique(values).astype(int).astype(str), format="%Y%m%d", errors="coerce").hasnans:
        return None
    return "dates" if named else DOUBTFUL
