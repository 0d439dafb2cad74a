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
    r"|unnamed: \d+|index level \d+|.*(编号|学号|工号)"
)
_CODE = re.compile(
    r"(.+ )?(zip|zip ?code|post(al)? ?code|plz|fips|sku|ean|isbn|tags)|(tel|(tele)?phone)( number)?|.*邮编"
)
#: Names that a measurement may have too: "Bedroom No" is a count, and "No" may be votes.
_MAYBE_IDENTIFIER = re.compile(rf"(.+ )?({_NUMBER}|code|key)|id\w+|\w+(nummer|nr)")
_MAYBE_ROW_NUMBER = re.compile(rf"{THINGS}|(.+ )?(index|idx)|number|nummer|numero|[in]|序号")
#: In "sales to date" and "due date balance" the date only says when.
_DAY = "date|datum|datetime|timestamp|fecha"
_DATE = re.compile(
    rf"(?!.+ (to|at|by|on|per|since) )(.+ )?({_DAY})( time| utc| m?s| \(.*)?|({_DAY}) .+|.*日期"
)
TIME = re.compile(r"time|year|month|week|day|hour|period|when|ts|dt|dob|(start|end) time|.+ed (at|on)")
#: Measurements that often go in steps of one, or into millions. A single letter is a variable.
_MEASURE = re.compile(
    r"[a-z]|n ?\d+|n .+|(.+ )?(age|level|dose|depth|size|count|score|grade|year|day|hour|population|area|"
    r"price|income|sale|revenue|cost|amount|value|total)s?( .+)?"
)
_LEAST_COUNT = 6  # Fewer measurements may count up by chance.


def words(name: str) -> str:
    """A name in plain words: "customer id" for "CustomerID" or "customer_id"."""
    return plain(re.sub(r"(?<=[a-z])(?=[A-Z])|[_.'-]", " ", name))


def is_identifier(name: str) -> bool:
    """Whether a name, in `words`, can be nothing else."""
    return bool(_IDENTIFIER.fullmatch(name) or _CODE.fullmatch(name))


def why_no_feature(column: pd.Series, name: str, vectors: bool, decimal: str, categories: bool) -> str | None:
    """Why a column is no feature, or a doubt, or None if it is one. `name` is in `words`; "" for none."""
    if vectors:
        return "codes" if is_identifier(name) else None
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
    return None if values.dtype.kind == "b" else _unmeasured(values, name, column.name == 0, categories)


def _unmeasured(values: np.ndarray, name: str, first: bool, categories: bool) -> str | None:
    """Among `categories`, codes and dates that recur are features."""
    if values.dtype.kind == "f":
        if (values[:100] > np.floor(values[:100])).any() and not _DATE.fullmatch(name):  # As most columns.
            return None
        values = values[np.isfinite(values)]
    if not len(values):
        return None
    if not categories and (dated := _dates(values, name)):
        return dated
    if values.dtype.kind == "f" and (values % 1).any():
        return None
    rising = (values[1:] > values[:-1]).all()
    n_distinct = len(values) if rising else len(pd.unique(values))
    distinct = 2 * n_distinct > len(values)
    if is_identifier(name):
        if distinct and not _CODE.fullmatch(name):
            return NUMBERS_THE_ROWS
        return None if categories and not distinct else "codes"
    if not distinct or len(values) < 3:
        return None
    least, most = int(values.min()), int(values.max())
    consecutive = rising and most - least == len(values) - 1
    counts = consecutive and least in (0, 1)
    dense = n_distinct >= _LEAST_COUNT and most - least < 2 * n_distinct
    digits = len(str(most)) if least > 0 and len(str(least)) == len(str(most)) else 0
    # The less a name says, the more its values have to show.
    if re.fullmatch(f"{_NUMBER}|index", name) and (rising or dense or name in ("#", "index")):
        return NUMBERS_THE_ROWS
    if _MAYBE_ROW_NUMBER.fullmatch(name) and (counts or (dense and len(name) > 1 and " " not in name)):
        return NUMBERS_THE_ROWS
    if _MAYBE_IDENTIFIER.fullmatch(name) and most >= 20 and (dense or digits >= 3):
        return NUMBERS_THE_ROWS if dense or digits >= 5 else DOUBTFUL
    if len(values) < _LEAST_COUNT:
        return None
    if (consecutive and TIME.fullmatch(name)) or (counts and first and not name):
        return NUMBERS_THE_ROWS
    if _MEASURE.fullmatch(name):  # Past here, only the values speak.
        return None
    if counts or (consecutive and least >= 1000):
        return DOUBTFUL
    return LONG if digits >= (7 if name else 5) else None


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
