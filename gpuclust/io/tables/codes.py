"""Columns of whole numbers that measure nothing: row numbers, identifiers, codes and dates.

Their values are often the largest in a table, so as features they would decide the clusters alone.
"""

import re

import numpy as np
import pandas as pd

from gpuclust.io.reading import plain

NUMBERS_THE_ROWS = "numbers the rows"

_OWNERS = "row|object|customer|cust|client|user|order|product|item|sample|patient|account|invoice|serial"
#: These need every value to differ: "ID" is also an inner diameter.
_IDENTIFIER = re.compile(rf"f?id|#|index|row|unnamed: \d+|index level \d+|.+ (no|nr|#)|({_OWNERS}) number")
_RUNNING_NUMBER = re.compile(r"no|nr|n[°o]|序号")  # These must rise too: "No" is also a count of votes.
_CODE = re.compile(
    rf".+ id|id .+|({_OWNERS})id|(.+ )?(zip|zip ?code|post(al)? ?code|plz|fips|sku|ean|isbn)"
    r"|(tel|(tele)?phone)( number)?|.*(编号|学号|工号|邮编)"
)
_DATE = re.compile(r"(.+ )?(date|datum|datetime|timestamp|fecha)( .+)?|.*日期")
_LEAST_DATE = 20_000  # As a spreadsheet counts days, this is in 1954.


def unmeasured(values: np.ndarray, name: str, categories: bool) -> str | None:
    """Why these numbers are no feature, if so. Among `categories`, codes and dates that recur are one."""
    name = plain(re.sub(r"(?<=[a-z])(?=[A-Z])|[_.-]", " ", name))
    if values.dtype.kind == "f":
        if (values[:100] > np.floor(values[:100])).any():  # This settles most columns at once.
            return None
        values = values[np.isfinite(values)]
    if len(values) < 3:
        return None
    counts = float(values[-1]) - float(values[0]) == len(values) - 1 and (np.diff(values) == 1).all()
    if counts and (values[0] in (0, 1) or len(values) >= 10):  # A few measurements may do so by chance.
        return NUMBERS_THE_ROWS
    if _RUNNING_NUMBER.fullmatch(name) and (values[1:] > values[:-1]).all() and _whole(values):
        return NUMBERS_THE_ROWS
    code = _CODE.fullmatch(name)
    if (code or _IDENTIFIER.fullmatch(name)) and _whole(values) and pd.Index(values).is_unique:
        return "codes" if code and not re.search(r"^id |id$", name) else NUMBERS_THE_ROWS
    if categories:
        return None
    if code and _whole(values):
        return "codes"
    dated = (_DATE.fullmatch(name) and values.min() > _LEAST_DATE) or _calendar_days(values)
    return "dates" if dated and _whole(values) else None


def _whole(values: np.ndarray) -> bool:
    return bool((values % 1 == 0).all())


def _calendar_days(values: np.ndarray) -> bool:
    """Whether all are like 20240131."""
    if not (values[0] > 1900_00_00 and values.min() > 1900_00_00 and values.max() < 2100_00_00):
        return False
    months, days = values // 100 % 100, values % 100
    return bool(((months >= 1) & (months <= 12) & (days >= 1) & (days <= 31)).all())
