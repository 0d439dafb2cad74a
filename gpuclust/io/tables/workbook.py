"""One sheet of an .xlsx workbook."""

import datetime
import warnings
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import closing
from itertools import chain, islice
from pathlib import Path
from typing import Any

import pandas as pd

from gpuclust.extras import require
from gpuclust.io.reading import Reading, select
from gpuclust.io.tables.header import HEAD_ROWS, Row
from gpuclust.io.tables.numbers import is_blank, kind


class WorkbookCells:
    """The values that the spreadsheet last showed.

    They are of the sheet asked for, else of the first with three rows of numbers, else of the largest.
    """

    separator: str | None = None

    def __init__(self, path: Path, reading: Reading) -> None:
        self.path = path
        try:
            self._read(reading.sheet)
            if not (reading.columns or reading.exclude):
                self._refuse_uncalculated()
        except (zipfile.BadZipFile, zlib.error, KeyError, SyntaxError, EOFError) as error:
            raise ValueError(
                f"{path.name} is cut short, damaged, locked or not a workbook: {error}"
            ) from error

    def _load(self, **options: bool) -> Any:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", UserWarning)  # About styles and extensions that it does not know.
            return require("openpyxl", "tables", "Reading a workbook").load_workbook(self.path, **options)

    def _read(self, wanted: str | None) -> None:
        with closing(self._load(read_only=True, data_only=True)) as book:
            sheets = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
            if wanted is not None:
                titles = [sheet.title for sheet in book.worksheets]
                sheets = [book.worksheets[select([wanted], titles, self.path.name, "sheet")[0]]]
            self.title, self._rows = "", list[list[Any]]()
            for sheet in sheets:
                sheet.reset_dimensions()  # Some programs write wrong ones, which would hide rows.
                rows = [_trimmed(row) for row in sheet.values]
                if sum(len(row) for row in rows) > sum(len(row) for row in self._rows):
                    self.title, self._rows = sheet.title, rows
                if sum(any(kind(cell) == "number" for cell in row) for row in rows[:HEAD_ROWS]) > 2:
                    self.title, self._rows = sheet.title, rows
                    break
            self.notes = [f"Read the sheet {self.title!r}; --sheet picks another."] * (len(sheets) > 1)
        width = max(map(len, self._rows), default=0)
        self._rows = [row + [None] * (width - len(row)) for row in self._rows]
        for n in range(width):  # openpyxl gives a date as its midnight.
            dated = [row for row in self._rows if isinstance(row[n], datetime.datetime)]
            if all(row[n].time() == datetime.time() for row in dated):
                for row in dated:
                    row[n] = row[n].date()

    def _refuse_uncalculated(self) -> None:
        """A script saves formulas without their values, and such a column would pass for an empty one."""
        head = self._rows[:HEAD_ROWS]
        gaps = {n for n, column in enumerate(zip(*head, strict=True)) if column.count(None) > len(head) / 2}
        if not gaps:
            return
        with (
            closing(self._load(read_only=True)) as book,
            closing(self._load(read_only=True, data_only=True)) as shown,
        ):
            rows = zip(*(each[self.title].iter_rows(min_row=1) for each in (book, shown)), strict=True)
            pairs = (pair for both in islice(rows, HEAD_ROWS) for pair in zip(*both, strict=True))
            # A formula whose value is "" has the type "str".
            bare = [a for a, b in pairs if (a.data_type, b.data_type, b.value) == ("f", "n", None)]
        if len(bare := [cell for cell in bare if cell.column - 1 in gaps]) > 1:
            raise ValueError(
                f"Cell {bare[0].coordinate} of {self.path.name} has a formula that was never calculated. "
                "Open the file in a spreadsheet and save it, or leave the column out with --exclude."
            )

    def rows(self) -> Iterator[Row]:
        return iter(self._rows)

    def frame(self, first: int, width: int, decimal: str) -> pd.DataFrame:
        rows = [[None if is_blank(cell) else cell for cell in row] for row in self._rows[first:]]
        return pd.DataFrame(rows, columns=range(width))

    def copy(self, path: Path, width: int, added: Iterator[Any]) -> bool:
        """With its formats and other sheets.

        openpyxl cannot keep both a formula and its value. This sheet keeps the values, so that it can be read
        again at once; the others keep their formulas.
        """
        if path.suffix.lower() != ".xlsx":
            return False
        book = self._load(rich_text=True)
        for cells, values in zip(book[self.title].iter_rows(min_row=1, min_col=1), self._rows, strict=False):
            for cell, value in zip(cells, values, strict=False):
                if cell.data_type == "f" and value is not None:
                    cell.value = value
                    cell.data_type = "s" if isinstance(value, str) else cell.data_type
        for cell in chain.from_iterable(book[self.title].iter_rows(min_col=width + 1, max_col=width + 1)):
            if (mark := next(added, None)) not in (None, "") and type(cell).__name__ != "MergedCell":
                cell.value = mark
        book.save(path)
        return True


def _trimmed(row: Row) -> list[Any]:
    cells = list(row)
    while cells and cells[-1] is None:
        cells.pop()
    return cells
