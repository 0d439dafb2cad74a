"""Tables of numbers, ordinals and categories with gaps, as rows for the terms "mixed" and "mixed_square"."""

import warnings
from collections.abc import Iterable, Mapping
from decimal import Decimal, InvalidOperation
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.utils import check_array

from gpuclust.backend.arrays import to_numpy
from gpuclust.backend.metrics import ABSENT, CATEGORY, MISSING
from gpuclust.data.checks import LARGEST_VALUE, refuse_sparse
from gpuclust.data.inputs import in_memory, is_dask
from gpuclust.data.source import Source, opened
from gpuclust.data.vectors import as_frame, spread_vectors
from gpuclust.errors import InputError, Row
from gpuclust.space.categories import spell

KINDS = INTERVAL, ORDINAL, NOMINAL, ASYMMETRIC = "interval", "ordinal", "nominal", "asymmetric"
_PRESENT = ("1", "true", "t", "yes", "y", "present", "positive", "+")
_ABSENT = ("0", "false", "f", "no", "n", "absent", "negative", "-")
_TRUTHS = {"false": "0", "true": "1"}
#: Text of more levels than codes usually have, of which nine in ten are numbers, is taken for a slip.
_MANY_LEVELS, _MOSTLY = 20, 0.9


class Table(NamedTuple):
    """The user's rows on the host, but for those masked throughout; and which they are (None: all)."""

    frame: pd.DataFrame
    kept: np.ndarray | None

    def user_rows(self, rows: Any) -> Any:
        return rows if self.kept is None else np.flatnonzero(self.kept)[rows]


def read_table(X: Any, name: str = "X") -> Table:
    """X as a DataFrame in which a missing cell is null. A masked cell is missing."""
    X = opened(X)
    refuse_sparse(X, name)
    if isinstance(X, Source) or (is_dask(X) and not hasattr(X, "columns")):
        source = in_memory(X)
        return Table(pd.DataFrame(source.backend.to_host(source.rows)), source.kept)
    frame = _with_orders(as_frame(spread_vectors(X.compute() if is_dask(X) else X, name)), X)
    kept: Any = None
    if not isinstance(frame, pd.DataFrame):
        values = np.array(frame, object) if isinstance(frame, list | tuple) else frame
        values = values if isinstance(values, np.ndarray) else to_numpy(values)
        # For the usual words on a wrong shape or type.
        if values.dtype.kind not in "OUSMm" or values.ndim != 2:
            check_array(np.ma.getdata(values), dtype=None, ensure_all_finite=False, input_name=name)
        frame = pd.DataFrame(np.ma.getdata(values))
        if np.ma.is_masked(values):
            masked = np.ma.getmaskarray(values)
            whole = ~masked.all(axis=1)
            frame = frame.mask(masked)[whole]
            kept = None if whole.all() else whole
    if not frame.size:
        raise ValueError(f"{name} must have a row and a column or more, not the shape {frame.shape}.")
    return Table(_without_blanks(frame).infer_objects(), kept)


def _without_blanks(frame: pd.DataFrame) -> pd.DataFrame:
    """An empty cell among numbers or dates would make them text. It becomes a null."""
    frame = frame.copy(deep=False)
    for place in np.flatnonzero([pd.api.types.is_object_dtype(dtype) for dtype in frame.dtypes]):
        column = frame.iloc[:, place]
        if pd.api.types.infer_dtype(column, skipna=True).startswith("mixed"):
            blank = [isinstance(cell, str) and not cell.strip() for cell in column]
            frame.isetitem(place, np.where(blank, None, column.to_numpy()))
    return frame


def _with_orders(frame: Any, X: Any) -> Any:
    """An Enum of polars, and an ordered dictionary of Arrow, become ordered categoricals."""
    if frame is X or not isinstance(frame, pd.DataFrame) or not hasattr(type(X), "schema"):
        return frame
    for title in frame.columns.intersection(list(getattr(X, "column_names", X.columns))):
        kind = getattr(X[title], "dtype", None) or X[title].type
        if type(kind).__name__ == "Enum":
            frame[title] = pd.Categorical(frame[title], kind.categories.to_list(), ordered=True)
        elif getattr(kind, "ordered", False):
            frame[title] = X[title].to_pandas()
    return frame


class Columns(NamedTuple):
    """What was learnt of a table. A model file can hold each field."""

    kinds: list[str]
    #: For each column but one of intervals, its levels as text: in their order, or absent and then present.
    levels: list[Any]

    @classmethod
    def of(cls, frame: pd.DataFrame, nominal: Any = (), ordinal: Any = (), asymmetric: Any = ()) -> "Columns":
        """Numbers and dates are intervals, ordered categoricals ordinal and the rest nominal, unless named.

        `ordinal` may map columns to their levels, in order.
        """
        asked: dict[int, str] = {}
        for kind, named in (NOMINAL, nominal), (ORDINAL, ordinal), (ASYMMETRIC, asymmetric):
            for place in places(frame, named, kind):
                if asked.setdefault(place, kind) != kind:
                    raise ValueError(
                        f"Column {frame.columns[place]!r} is named as {asked[place]} and as {kind}."
                    )
        orders = {}
        if isinstance(ordinal, Mapping):
            orders = dict(zip(places(frame, ordinal, ORDINAL), ordinal.values(), strict=True))
        kinds, levels = [], []
        for place, (_, column) in enumerate(frame.items()):
            kinds.append(asked.get(place) or _usual_kind(column))
            levels.append(_levels(column, kinds[-1], orders.get(place)))
        return cls(kinds, levels)

    def warn_of_numbers_as_text(self, frame: pd.DataFrame, nominal: Any) -> None:
        """A stray word, such as "?", makes pandas and polars read a whole column as text."""
        asked = places(frame, nominal, NOMINAL)
        for place, levels in enumerate(self.levels):
            if self.kinds[place] != NOMINAL or len(levels) <= _MANY_LEVELS or place in asked:
                continue
            if isinstance(frame.iloc[:, place].dtype, pd.CategoricalDtype):
                continue
            words = np.array(levels, object)[np.isnan(pd.to_numeric(levels, errors="coerce"))]
            if len(words) <= (1 - _MOSTLY) * len(levels):
                beside = f", beside {words[0]!r}" if len(words) else ""
                warnings.warn(
                    f"Column {frame.columns[place]!r} holds numbers as text{beside}, so each is a category. "
                    "Convert it to numbers, or name it as nominal.",
                    stacklevel=3,
                )

    @property
    def measured(self) -> np.ndarray:
        """Which columns have differences, and not only mismatches."""
        return np.isin(self.kinds, (INTERVAL, ORDINAL))

    def values(self, table: Table, name: str = "X") -> np.ndarray:
        """The numbers, and the places of the levels: NaN for a missing cell, past the last for a new one."""
        frame = table.frame
        if frame.shape[1] != len(self.kinds):
            raise ValueError(
                f"{name} has {frame.shape[1]} features, but is measured against {len(self.kinds)}."
            )
        values = np.empty(frame.shape, order="F")
        for place, (title, column) in enumerate(frame.items()):
            kind, levels = self.kinds[place], self.levels[place]
            values[:, place], wrong = _numbers(column) if kind == INTERVAL else _places(column, kind, levels)
            if wrong.any():
                row = int(wrong.argmax())
                wanted = "a finite number" if kind == INTERVAL else f"one of its levels, {', '.join(levels)}"
                cell = column.iloc[row : row + 1].tolist()[0]
                raise InputError(
                    Row(int(table.user_rows(row)), name),
                    f" holds {cell!r} in column {title!r}, which is not {wanted}.",
                )
        return values

    def prepared(self, values: np.ndarray, origin: np.ndarray, scales: np.ndarray) -> np.ndarray:
        """Rows for the kernels. A measured value x becomes (x − origin) / scale."""
        with np.errstate(over="ignore"):
            measures = np.clip((values - origin) / scales, -LARGEST_VALUE, LARGEST_VALUE)
        rows = np.where(self.measured, measures, values * CATEGORY)
        rows[(values == 0) & (np.array(self.kinds) == ASYMMETRIC)] = ABSENT
        rows[np.isnan(values)] = MISSING
        return np.ascontiguousarray(rows)

    def cells(self, values: np.ndarray) -> np.ndarray:
        """`values` undone: numbers and the texts of levels, as objects, with None for a missing one."""
        cells = np.full(values.shape, None, object)
        for place, levels in enumerate(self.levels):
            known = ~np.isnan(values[:, place])
            found = values[known, place]
            cells[known, place] = found if levels is None else np.array(levels)[found.round().astype(int)]
        return cells


def places(frame: pd.DataFrame, named: Any, parameter: str) -> list[int]:
    """The positions of columns that are given by name or, where no column has such a name, by position."""
    if isinstance(named, str) or not isinstance(named, Iterable):
        named = [] if named is None else [named]
    titles, found = list(frame.columns), []
    for each in named:
        if each not in titles and not (isinstance(each, int | np.integer) and 0 <= each < len(titles)):
            raise ValueError(f"{parameter} names the column {each!r}, and there is none such.")
        found.append(titles.index(each) if each in titles else int(each))
    return found


def _usual_kind(column: pd.Series) -> str:
    if isinstance(column.dtype, pd.CategoricalDtype):
        return ORDINAL if column.cat.ordered else NOMINAL
    held = pd.api.types.infer_dtype(column, skipna=True)
    numbers = ("integer", "floating", "mixed-integer-float", "decimal", "empty")
    return INTERVAL if held in numbers or time_kind(column) else NOMINAL


def time_kind(column: pd.Series) -> str | None:
    """Whether it holds a "date" or a "duration" in each cell."""
    held = pd.api.types.infer_dtype(column, skipna=True)
    if held.startswith("date") or isinstance(column.dtype, pd.PeriodDtype):
        return "date"
    return "duration" if held.startswith("timedelta") else None


def in_seconds(times: pd.Series) -> pd.Series:
    """Durations, or dates since 1970."""
    if time_kind(times) == "duration":
        return pd.to_timedelta(times).dt.total_seconds()
    dates = times.dt.to_timestamp() if isinstance(times.dtype, pd.PeriodDtype) else times
    epoch = pd.Timestamp(0, tz="UTC").as_unit("s")  # Nanoseconds would not reach the usual 9999-12-31.
    return (pd.to_datetime(dates, utc=True) - epoch).dt.total_seconds()


def from_seconds(seconds: Any, like: pd.Series) -> list[Any]:
    """`in_seconds` undone, to the microsecond and in UTC. NaN gives NaT."""
    spans = pd.to_timedelta(np.round(1e6 * np.asarray(seconds, np.float64)).astype("m8[us]"))
    return list(spans if time_kind(like) == "duration" else pd.Timestamp(0).as_unit("us") + spans)


def _levels(column: pd.Series, kind: str, order: Any) -> list[str] | None:
    if kind == INTERVAL:
        return None
    if order is None and isinstance(column.dtype, pd.CategoricalDtype) and column.cat.ordered:
        order = column.cat.categories
    if kind == ORDINAL and order is None:
        if _usual_kind(column.astype(object)) != INTERVAL:
            raise ValueError(f"Column {column.name!r} is text, so the order of its levels must be given.")
        order = np.unique(column.dropna().to_numpy())
    levels = sorted(set(_texts(column.dropna().unique())) - {""}) if order is None else _texts(order)
    if len(set(levels)) < len(levels):
        raise ValueError(f"The order of column {column.name!r} has a level twice.")
    if kind != ASYMMETRIC or (order is not None and len(levels) == 2):
        return levels
    if strange := [level for level in levels if level.lower() not in _ABSENT + _PRESENT]:
        raise ValueError(
            f"Column {column.name!r} is asymmetric, so it must hold 0 and 1, or no and yes; "
            f"not {strange[0]!r}."
        )
    # Absent and then present, as the column spells them.
    spellings = ([level for level in levels if level.lower() in words] for words in (_ABSENT, _PRESENT))
    return [found[0] if found else usual for found, usual in zip(spellings, "01", strict=True)]


def _texts(values: Any) -> list[str]:
    """Spaces around a level are no part of it."""
    return [text.strip() for text in spell(pd.Index(list(values), dtype=object), missing=False).tolist()]


def _numbers(column: pd.Series) -> tuple[np.ndarray, np.ndarray]:
    """And which cells are none. A date or a duration counts in seconds."""
    if time_kind(column):
        column = in_seconds(column)
    numbers = pd.to_numeric(column, errors="coerce").to_numpy(np.float64, na_value=np.nan)
    return numbers, column.notna().to_numpy() & ~(np.abs(numbers) <= LARGEST_VALUE)


def _places(column: pd.Series, kind: str, levels: list[str]) -> tuple[np.ndarray, np.ndarray]:
    """And which cells hold a new level, where there can be none."""
    codes, distinct = pd.factorize(column)
    known = {level: float(place) for place, level in enumerate(levels)} | {"": np.nan}
    texts = _texts(distinct)
    if kind == ASYMMETRIC:
        words = dict.fromkeys(_ABSENT, 0.0) | dict.fromkeys(_PRESENT, 1.0)
        known = {text: words[text.lower()] for text in texts if text.lower() in words} | known
    elif new := [(cell, text) for cell, text in zip(distinct, texts, strict=True) if text not in known]:
        # One table's 01 or TRUE may be read as text, and the next one's as a number or a boolean.
        by_number = {_as_number(level): place for level, place in known.items()}
        for cell, text in new:
            number = None if isinstance(cell, str) and text.lower() not in _TRUTHS else _as_number(text)
            if number is not None and number in by_number:
                known[text] = by_number[number]
    found = [known.get(text, len(levels)) for text in texts]
    values = np.array([*found, np.nan])[codes]
    return values, (values == len(levels)) & (kind != NOMINAL)


def _as_number(text: str) -> Decimal | None:
    """Exactly, so that long codes stay apart. False is 0, and true 1."""
    try:
        number = Decimal(_TRUTHS.get(text.lower(), text))
    except InvalidOperation:
        return None
    return number if number.is_finite() else None
