"""A table laid out in a sheet of cells, perhaps with titles above it and totals below."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import islice, zip_longest
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import pandas as pd

from gpuclust.extras import require
from gpuclust.io.dataset import BLOCK_BYTES, LEFT_OUT
from gpuclust.io.reading import Reading, distinct, listing, select
from gpuclust.io.tables.header import HEAD_CELLS, HEAD_ROWS, Row, find_layout
from gpuclust.io.tables.numbers import decimal_sign, holds_numbers, is_blank, kind, number
from gpuclust.io.tables.table import Table
from gpuclust.io.tables.totals import summary_rows
from gpuclust.io.tables.writers import WRITERS, cell_labels


class Cells(Protocol):
    """A sheet, whatever file holds it."""

    notes: list[str]
    #: None for a workbook.
    separator: str | None

    def rows(self) -> Iterator[Row]:
        """Every row, empty ones included."""

    def frame(self, first: int, width: int, decimal: str) -> pd.DataFrame:
        """The rows from `first` on, in `width` columns or more. Plain numbers have a number type."""

    def copy(self, path: Path, width: int, added: Iterator[Any]) -> bool:
        """If `path` is of this file's format, copy the file with a cell added to each row (None: none)."""


class SheetTable(Table):
    """A text file or a workbook, held in memory."""

    def __init__(self, path: Path, cells: Cells, reading: Reading) -> None:
        self.name, self.cells, self.reading, self.notes = path.name, cells, reading, list(cells.notes)
        head = _head(cells.rows(), reading.header_row or 0)
        self.header, self.first = find_layout(head, reading.header_row, self.name)
        self.named, self.points_may_group = self.header is not None, cells.separator == ";"
        body = [row for row in head[self.first :] if not all(map(is_blank, row))]
        if not body:
            raise ValueError(f"{self.name} has no rows of data below its first row.")
        if self.header is None and self.first and cells.separator == "," and reading.separator is None:
            _refuse_split_decimals(head[self.first - 1], body, self.name)
        names = [] if self.header is None else list(head[self.header])
        self._gap = bool(names) and _lacks_a_first_name(names, body, cells.separator)
        names = [""] * self._gap + names
        self.decimal = reading.decimal or (
            self._decimal(names, body) if reading.cells != "categories" else "."
        )
        frame = cells.frame(self.first, max(map(len, [names, *body])), self.decimal or ".")
        frame.index += self.first + 1
        self.width = frame.shape[1]
        self._frame = self._trimmed(frame, names)
        self.columns = _titles(names, self._frame.shape[1])
        self._note_layout(head)
        self._drop_totals()
        self.shape = (len(self._frame),)
        self._choose_features(dict(self._frame.items()))

    def _decimal(self, names: Row, body: Sequence[Row]) -> str | None:
        """From the first rows, where they settle it. If not, the features' own cells will have to.

        Only what can be a feature has a say: "1,2" among words must not turn 1.250 into 1250.
        """
        columns = list(zip_longest(*body))
        titles = _titles(names, max(len(columns), len(names)))
        asked, excluded = (
            select(each, titles, self.name) for each in (self.reading.columns, self.reading.exclude)
        )
        columns = [each for n, each in enumerate(columns) if n not in excluded and (not asked or n in asked)]
        columns = list(filter(holds_numbers, columns))
        self.points_may_group |= self.cells.separator == "\t" and any(map(_looks_grouped, columns))
        cells = [cell for column in columns for cell in column]
        try:
            return decimal_sign(cells, self.name, self.points_may_group)
        except ValueError:
            if any(isinstance(cell, str) and "," in cell and kind(cell) == "number" for cell in cells):
                return None
            raise

    def _trimmed(self, frame: pd.DataFrame, names: Row) -> pd.DataFrame:
        """Without empty rows, and without the empty columns that trailing separators make."""
        while frame.shape[1] > 1 and all(map(is_blank, names[frame.shape[1] - 1 :])):
            if frame.iloc[:, -1].notna().any():
                break
            frame = frame.iloc[:, :-1]
        if names and frame.shape[1] > len(names):
            row = frame.iloc[:, len(names) :].notna().any(axis=1).idxmax()
            raise ValueError(
                f"Row {row} of {self.name} has more cells than the {len(names)} of the header in row "
                f"{(self.header or 0) + 1}. Put quotes around a cell with a separator in it, or pass "
                "--separator or --header-row."
            )
        rest = frame.iloc[:, 1:] if frame.shape[1] > 1 else frame  # A line of spaces fills the first cell.
        if all(rest[column].hasnans for column in sorted(rest, key=lambda n: rest[n].dtype.kind != "f")):
            # Only the cells can tell an empty row from one that says "NA" throughout.
            blank = set(frame.index[rest.isna().all(axis=1)])
            rows = islice(enumerate(self.cells.rows(), 1), max(blank, default=0))
            frame = frame.drop([n for n, row in rows if n in blank and all(map(is_blank, row))])
        return frame

    def _note_layout(self, head: Sequence[Row]) -> None:
        top = self.first if self.header is None else self.header
        if self.header is None:
            self.notes.append(f"There is no header; the data starts in row {self.first + 1}.")
        elif any(not is_blank(cell) for row in head[:top] for cell in row):
            self.notes.append(f"The header is row {top + 1}; the rows above it are not data.")
        if self.first > top + 1:
            self.notes.append(f"Row {self.first} has words for numbers, as units would be; it is not data.")

    def _drop_totals(self) -> None:
        if self.reading.cells != "matrix" and (rows := summary_rows(self._frame, self.decimal or ".")):
            places = "row" + "s" * (len(rows) > 1) + " " + listing([str(row) for row in rows])
            self.notes.append(f"Not data (totals or footnotes): {places}.")
            self._frame = self._frame.drop(rows).infer_objects()

    def parts(self) -> list[Callable[[], np.ndarray]]:
        """The rows themselves travel, since they have been read."""
        rows = next(self.blocks())
        return [partial(np.asanyarray, each) for each in np.array_split(rows, -(-rows.nbytes // BLOCK_BYTES))]

    def frames(self, columns: list[int]) -> Iterator[pd.DataFrame]:
        yield self._frame[columns]

    def _typed(self, columns: Iterable[int]) -> dict[int, list[Any]]:
        wanted = set(self._frame.index)
        rows = [row for n, row in enumerate(self.cells.rows(), 1) if n in wanted]
        return {n: [row[n] if n < len(row) else None for row in rows] for n in columns}

    def texts(self, columns: list[int]) -> pd.DataFrame:
        cells = {n: [_text(cell) for cell in column] for n, column in self._typed(columns).items()}
        return pd.DataFrame(cells, self._frame.index)

    def batches(self) -> Iterator[Any]:
        arrow = require("pyarrow", "tables", "Writing Parquet")
        arrays = []
        for index, cells in self._typed(range(len(self.columns))).items():
            cells = [None if is_blank(cell) else self._value(cell, index) for cell in cells]
            if index in self.chosen and not self.categorical:
                cells = [None if kind(cell) == "missing" else cell for cell in cells]
            if (types := set(map(type, cells)) - {type(None)}) != {int, float} and len(types) > 1:
                cells = [cell if cell is None else _text(cell) for cell in cells]
            arrays.append(arrow.array(cells))
        yield arrow.table(arrays, self.columns)

    def _value(self, cell: Any, column: int) -> Any:
        """A cell for a format that has types: a number if it is a feature's, or if that loses nothing."""
        if not isinstance(cell, str) or self.cells.separator is None:
            return cell
        value = number(cell, self.decimal or ".")
        if value is None or not np.isfinite(value) or cell.strip().isalpha():
            return cell
        if re.fullmatch(r"0|-?[1-9][0-9]{0,17}", cell.strip()):
            return int(cell)
        return (
            value if (column in self.chosen and not self.categorical) or repr(value) == cell.strip() else cell
        )

    def place(self, row: int) -> str:
        return f"row {self._frame.index[row]}"

    def write_cells(self, path: Path, labels: Iterable[np.ndarray]) -> None:
        marks = np.full(self._frame.index[-1], LEFT_OUT, np.int32)
        marks[self._frame.index - 1] = np.concatenate(list(labels))
        added: list[Any] = list(cell_labels([marks]))
        for row in self._frame.index[marks[self._frame.index - 1] == LEFT_OUT]:
            added[row - 1] = ""
        if self.header is not None:
            added[self.header] = self.label_name
        if self._gap or not self.cells.copy(path, self.width, iter(added)):
            WRITERS[path.suffix.lower()](
                path, None, self._converted(iter(added), path.suffix.lower() == ".xlsx")
            )

    def _converted(self, added: Iterator[Any], typed: bool) -> Iterator[list[Any]]:
        for index, cells in enumerate(self.cells.rows()):
            row = [""] * (self._gap and index == self.header) + list(cells)
            if typed:
                row = [
                    None if c == "" else self._value(c, n) if index >= self.first else c
                    for n, c in enumerate(row)
                ]
            if (mark := next(added, None)) is not None:
                row += [None] * (self.width - len(row)) + [None if mark == "" else mark]
            yield row


def _titles(names: Row, width: int) -> list[str]:
    titles = [" ".join(_text(cell).split()) for cell in names] + [""] * width
    return distinct([titles[n] or f"column {n + 1}" for n in range(width)])


def _looks_grouped(cells: Row) -> bool:
    """Whether a column has both "900" and "1.200": a program that keeps the zeros would write "900.000"."""
    return all(any(re.fullmatch(form, _text(cell)) for cell in cells) for form in (r"\d+", r"\d+\.\d\d0"))


def _refuse_split_decimals(above: Row, body: Sequence[Row], file: str) -> None:
    whole = all(len(row) <= 2 and cell.strip().lstrip("-").isdecimal() for row in body for cell in row)
    if len(above) == 1 and whole:
        raise ValueError(
            f"{file} could be one column with decimal commas, or two columns below a title. "
            "Pass --separator ';' for the first, or --separator ',' for the second."
        )


def _lacks_a_first_name(names: Row, body: Sequence[Row], separator: str | None) -> bool:
    """Whether, as R writes it, the header has no cell above the column of row names."""
    if any(len(row) != len(names) + 1 for row in body) or all(is_blank(row[-1]) for row in body):
        return False
    if separator == "," and all(row[-1].isdecimal() for row in body):  # Those could be decimals.
        return False
    return all(kind(row[0]) == "word" for row in body) or all(
        row[0] == str(n) for n, row in enumerate(body, 1)
    )


def _head(rows: Iterator[Row], skipped: int) -> list[Row]:
    head: list[Row] = list(islice(rows, skipped))
    count = cells = 0
    for row in rows:
        head.append(row)
        count, cells = count + any(not is_blank(cell) for cell in row), cells + len(row)
        if count >= HEAD_ROWS or (cells >= HEAD_CELLS and count >= 20):
            break
    return head


def _text(cell: Any) -> str:
    return "" if cell is None else str(cell)
