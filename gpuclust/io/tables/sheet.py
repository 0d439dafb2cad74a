"""A table laid out in a sheet of cells, perhaps with titles above it and totals below."""

import datetime
import json
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, islice, zip_longest
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gpuclust.extras import require
from gpuclust.io.dataset import BLOCK_BYTES
from gpuclust.io.reading import Reading, distinct, listing, select
from gpuclust.io.tables import numbers
from gpuclust.io.tables.header import HEAD_CELLS, HEAD_ROWS, Row, filled, find_layout
from gpuclust.io.tables.numbers import is_blank, kind
from gpuclust.io.tables.table import Table
from gpuclust.io.tables.totals import summary_rows
from gpuclust.io.tables.writers import WRITERS, Added, added_cells


class Cells:
    """A sheet of typed cells. A text file has its own way to give them."""

    separator: str | None = None
    #: Whether every row starts with a quote.
    quoted = False
    #: The columns that the file declares to be categories or text.
    nominal: Collection[int] = ()

    def __init__(self, grid: list[list[Any]], notes: list[str]) -> None:
        self.grid, self.notes = grid, notes

    def rows(self) -> Iterator[Row]:
        """Every row, empty ones included."""
        return iter(self.grid)

    def frame(self, first: int, width: int, decimal: str | None) -> pd.DataFrame:
        """The rows from `first` on, in `width` columns or more. Plain numbers have a number type."""
        return pd.DataFrame([[None if is_blank(cell) else cell for cell in row] for row in self.grid[first:]])

    def copy(self, path: Path, width: int, added: Iterable[Any]) -> bool:
        """If `path` is of this file's format, copy the file with cells added to each row (None: none)."""
        return False

    def save(self, path: Path, rows: Iterable[list[Any]]) -> None:
        """Write these rows to a file of another format."""
        WRITERS[path.suffix.lower()](path, None, rows)


class SheetTable(Table):
    """A text file or a workbook, held in memory."""

    def __init__(self, path: Path, cells: Cells, reading: Reading) -> None:
        self.name, self.cells, self.reading, self.notes = path.name, cells, reading, list(cells.notes)
        if path.suffix.lower() == ".xlsm":  # An .xlsx cannot hold its macros.
            self.suffixes = tuple(each.replace(".xlsx", ".xlsm") for each in self.suffixes)
        self._units = {}
        head = self._head()
        self.header, self.first = find_layout(head, reading, self.name)
        body = list(filter(filled, head[self.first :]))
        if self.first == 1 and cells.quoted and body and _lacks_a_first_name(head[0], body, sure=True):
            self.header = 0  # R's header of one name looks like a title.
        self.named = self.header is not None
        if not body:
            raise ValueError(f"{self.name} has no rows of data below its first row.")
        if not self.named and self.first and cells.separator == "," and reading.separator is None:
            _refuse_split_decimals(head[self.first - 1], body, self.name)
        names = [] if self.header is None else list(head[self.header])
        sure = cells.separator != "," or cells.quoted or reading.decimal == "."
        self._gap = bool(names) and _lacks_a_first_name(names, body, sure)
        names = [""] * self._gap + names
        self.width = max(map(len, [names, *body]))
        self.decimal = reading.decimal or self._evident_decimal(_titles(names, self.width), body)
        frame = cells.frame(self.first, self.width, self.decimal or ("." if cells.separator == "," else None))
        frame.index += self.first + 1
        self.width = max(self.width, frame.shape[1])
        self._frame = self._cleaned(self._trimmed(frame, names))
        self.columns = _titles(names, self._frame.shape[1])
        self._note_layout(head)
        self._drop_summaries(self._read_numbers())
        self.shape = (len(self._frame),)
        self._choose_features((column for _, column in self._frame.items()), self._declared(names))

    def _head(self) -> list[Row]:
        """The first rows, without what the user has marked as missing or as no data."""
        head, count, size, marks = list[Row](), 0, 0, self.reading.nodata_words
        for place, row in enumerate(self.cells.rows(), 1):
            row = ["NA" if _text(cell).strip() in marks else cell for cell in row] if marks else row
            head.append([] if place in (self.reading.skip_rows or ()) else row)
            if place > (self.reading.header_row or 0):
                count, size = count + bool(filled(row)), size + len(row)
            if count >= HEAD_ROWS or (size >= HEAD_CELLS and count >= 20):
                break
        return head

    def _evident_decimal(self, titles: list[str], body: Sequence[Row]) -> str | None:
        """The decimal sign, if the first rows prove it. Only what can be a feature has a say."""
        columns = [Counter(column) for column in zip_longest(*body[:30])]
        columns = [columns[n] for n in self._wanted(titles) if n < len(columns)]
        return numbers.decimal_signs(
            cell for each in columns if numbers.holds_numbers(each) for cell in each
        )[0]

    def _wanted(self, titles: list[str]) -> list[int]:
        """The columns that the options allow. An entry of a vector is none of these."""
        asked = [each for each in self.reading.columns if "[" not in each or each in titles]
        excluded = [each for each in self.reading.exclude if "[" not in each or each in titles]
        unwanted = select(excluded, titles, self.name)
        return [n for n in select(asked, titles, self.name) or range(len(titles)) if n not in unwanted]

    def _trimmed(self, frame: pd.DataFrame, names: Row) -> pd.DataFrame:
        """Without empty rows, and without the empty columns that trailing separators make."""
        frame = frame.drop(list(self.reading.skip_rows), errors="ignore") if self.reading.skip_rows else frame
        while frame.shape[1] > 1 and not (filled(names[frame.shape[1] - 1 :]) or frame.iloc[:, -1].count()):
            frame = frame.iloc[:, :-1]
        if names and frame.shape[1] > len(names) and self.cells.separator and self.reading.cells != "series":
            row = frame.iloc[:, len(names) :].notna().any(axis=1).idxmax()
            raise ValueError(
                f"Row {row} of {self.name} has more cells than the {len(names)} of the header in row "
                f"{(self.header or 0) + 1}. Put quotes around a cell with a separator in it, or pass "
                "--separator or --header-row. If each row starts with its name, pass --decimal point."
            )
        rest = frame.iloc[:, 1:] if frame.shape[1] > 1 else frame  # A line of spaces fills the first cell.
        if all(rest[column].hasnans for column in sorted(rest, key=lambda n: rest[n].dtype.kind != "f")):
            # Only the cells can tell an empty row from one that says "NA" throughout.
            blank = set(frame.index[rest.isna().all(axis=1)])
            rows = islice(enumerate(self.cells.rows(), 1), max(blank, default=0))
            frame = frame.drop([n for n, row in rows if n in blank and not filled(row)])
        return frame

    def _note_layout(self, head: Sequence[Row]) -> None:
        top = self.first if self.header is None else self.header
        if self.header is None:
            self.notes.append(f"There is no header; the data starts in row {self.first + 1}.")
        elif any(map(filled, head[:top])):
            self.notes.append(f"The header is row {top + 1}; the rows above it are not data.")
        if self.first > top + 1:
            self.notes.append(f"Row {self.first} has no numbers, as a row of units would; it is not data.")

    def _read_numbers(self) -> list[np.ndarray]:
        """Settle the decimal sign on whole columns, and parse the columns of numbers."""
        frame = self._frame
        texts = [n for n, dtype in frame.dtypes.items() if dtype.kind == "O"]
        # A column that shows only words in so many places is text, or will be refused.
        worded = {n for n in texts if set(map(kind, numbers.spaced(frame[n], 300))) == {"word"}}
        numeric = [n for n, column in frame.items() if n not in worded and numbers.is_numeric(column)]
        if self.decimal is None and self.reading.cells != "categories":
            wanted = [frame[n] for n in self._wanted(self.columns) if n in numeric]
            written = [column.dropna().unique().tolist() for column in wanted if column.dtype.kind == "O"]
            may_group = _may_group(written, len(written) < len(wanted), self.cells.separator)
            self.decimal = numbers.decimal_sign(chain(*written), self.name, may_group)
        parsed = {n: numbers.parse(frame[n], self.decimal or ".") for n in numeric}
        for n, (values, words) in parsed.items():
            if frame[n].dtype.kind == "O" and not words and not self.reading.by_category:
                frame[n] = values
        return [values for values, _ in parsed.values()]

    def _drop_summaries(self, columns: list[np.ndarray]) -> None:
        if not columns or self.reading.cells == "matrix" or self.reading.skip_rows is not None:
            return
        found, doubtful = (self._frame.index[sorted(each)] for each in summary_rows(self._frame, columns))
        if len(doubtful):
            without, kept = (",".join(map(str, rows)) for rows in (found.union(doubtful), found))
            raise ValueError(
                f"Row {doubtful[0]} of {self.name} could be data, or could sum up the other rows. Pass "
                f"--skip-rows {without} to leave it out, or --skip-rows {kept or 0} to keep it."
            )
        if len(found):
            places = "row" + "s" * (len(found) > 1) + " " + listing([str(row) for row in found])
            self.notes.append(f"Not data (totals or footnotes): {places}.")
            self._frame = self._frame.drop(found).infer_objects()

    def _declared(self, names: Row) -> dict[int, str]:
        """What the sheet's structure says of its columns."""
        declared, apart = dict.fromkeys(self.cells.nominal, "text"), False
        start = next((n for n, column in self._frame.items() if column.count()), 0)
        for n, column in self._frame.items() if self.reading.cells != "series" else ():
            unnamed = not filled(names[n : n + 1])
            if not unnamed and not apart:  # Counting a long column's cells takes time.
                continue
            count = column.count()
            if count and sum([unnamed and self.named, apart, 2 * count <= len(column)]) > 1:
                declared[n] = "beside the table"
            elif unnamed and self.named and n == start:  # Where pandas and R write the rows' names.
                declared[n] = "index"
            apart |= unnamed and n > start and not count
        return declared

    def parts(self) -> list[Callable[[], np.ndarray]]:
        """The rows themselves travel, since they have been read."""
        rows = next(self.blocks())
        return [partial(np.asanyarray, each) for each in np.array_split(rows, -(-rows.nbytes // BLOCK_BYTES))]

    def frames(self, columns: list[int]) -> Iterator[pd.DataFrame]:
        yield self._frame[columns]

    def rows(self) -> Iterator[Row]:
        return self.cells.rows()

    def _typed(self, columns: Iterable[int]) -> dict[int, list[Any]]:
        wanted = set(self._frame.index)
        rows = [row for n, row in enumerate(self.rows(), 1) if n in wanted]
        return {n: [row[n] if n < len(row) else None for row in rows] for n in columns}

    def texts(self, columns: list[int]) -> pd.DataFrame:
        return pd.DataFrame({n: list(map(_text, cells)) for n, cells in self._typed(columns).items()})

    def batches(self) -> Iterator[Any]:
        """The rows that are not data, such as titles and totals, go into the metadata."""
        arrow, arrays = require("pyarrow", "tables", "Writing Parquet"), []
        for index, cells in self._typed(self._frame.columns).items():
            cells = [None if is_blank(cell) else self._value(cell, index) for cell in cells]
            if index in self.chosen and not self.categorical:
                marks = self.reading.nodata_words
                cells = [None if kind(cell) == "missing" or cell in marks else cell for cell in cells]
            types = set(map(type, cells)) - {type(None)}
            if types == {datetime.date, datetime.datetime}:  # A workbook gives a midnight as a date.
                cells, types = [cell and pd.Timestamp(cell) for cell in cells], set()
            floats = types == {int, float} and all(float(cell) == cell for cell in cells if cell)
            if len(types) > 1 and not floats:
                cells = [cell if cell is None else _text(cell) for cell in cells]
            arrays.append(arrow.array(cells))
        data = {*self._frame.index, self.named and (self.header or 0) + 1}
        others = {n: row for n, row in enumerate(self.rows(), 1) if n not in data and filled(row)}
        metadata = {"other rows": json.dumps(others, default=str)} if others else None
        yield arrow.table(arrays, self.columns[: len(arrays)], metadata=metadata)

    def _value(self, cell: Any, column: int) -> Any:
        """A cell for a format that has types: a number if it is a feature's, or if that loses nothing."""
        value = numbers.number(cell, self.decimal or ".") if isinstance(cell, str) else None
        if value is None or not np.isfinite(value) or cell.strip().isalpha():
            return cell
        if re.fullmatch(r"0|-?[1-9][0-9]*", cell.strip()):
            return int(cell) if abs(value) < 1e18 else cell
        feature = column in self.chosen and not self.categorical
        return value if feature or repr(value) == cell.strip() else cell

    def place(self, row: int) -> str:
        return f"row {self._frame.index[row]}"

    def write_cells(self, path: Path, added: Added) -> None:
        typed = path.suffix.lower() in (".xlsx", ".xlsm")
        marks: list[Sequence[Any] | None] = [None] * self._frame.index[-1]
        for row, cells in zip(self._frame.index, added_cells(added), strict=True):
            if cells[0] is None:
                cells = ("",) * len(cells)
            elif self.decimal == "," and not typed:
                cells = tuple(str(cell).replace(".", ",") for cell in cells)
            marks[row - 1] = cells
        if self.header is not None:
            marks[self.header] = tuple(added)
        if self._gap or not self.cells.copy(path, self.width, marks):
            self.cells.save(path, self._converted(marks, typed))

    def _converted(self, added: Iterable[Any], typed: bool) -> Iterator[list[Any]]:
        for index, (cells, mark) in enumerate(zip_longest(self.rows(), added)):
            row = [""] * (self._gap and index == self.header) + list(cells)
            if typed and index >= self.first and self.cells.separator:
                row = [self._value(cell, n) for n, cell in enumerate(row)]
            if mark is not None:
                row += [None] * (self.width - len(row)) + list(mark)
            yield [None if cell == "" else cell for cell in row]


def _titles(names: Row, width: int) -> list[str]:
    titles = [" ".join(_text(cell).split()) for cell in names] + [""] * width
    return distinct([titles[n] or f"column {n + 1}" for n in range(width)])


def _may_group(columns: list[list[Any]], whole: bool, separator: str | None) -> bool:
    """Whether "1.234" could be a thousand: with semicolons, beside any `whole` numbers; or else in a column
    with both "900" and "1.200", since a program that keeps the zeros would write "900.000"."""
    bare = [cells for cells in columns if any(str(cell).strip().isdecimal() for cell in cells)]
    if separator == ";":
        return whole or bool(bare)
    return separator != "," and any(re.fullmatch(r"\d+\.\d\d0", str(cell)) for cell in chain(*bare))


def _refuse_split_decimals(above: Row, body: Sequence[Row], file: str) -> None:
    whole = all(len(row) <= 2 and cell.strip().lstrip("-").isdecimal() for row in body for cell in row)
    if len(above) == 1 and whole:
        raise ValueError(
            f"{file} could be one column with decimal commas, or two columns below a title. "
            "Pass --separator ';' for the first, or --separator ',' for the second."
        )


def _lacks_a_first_name(names: Row, body: Sequence[Row], sure: bool) -> bool:
    """Whether, as R writes it, the header has no cell above a column of distinct row names.

    Unless it is `sure` that no decimal comma was taken for a separator, the extra cell may be decimals.
    """
    if any(len(row) != len(names) + 1 for row in body) or not filled([row[-1] for row in body]):
        return False
    labels = [_text(row[0]).strip() for row in body]
    if not sure and all(row[-1].isdecimal() for row in body):
        return labels == [str(n + 1) for n in range(len(body))]
    return len(set(labels)) == len(labels) and all(
        each.isdecimal() or kind(each) == "word" for each in labels
    )


def _text(cell: Any) -> str:
    return "" if cell is None else str(cell)
