"""Rows of cells into a new text file or workbook. Text stays text in each."""

import csv
import datetime
import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from gpuclust.extras import require
from gpuclust.io.dataset import FLAG, LEFT_OUT
from gpuclust.io.tables.numbers import WITH_UNIT, kind

Rows = Iterable[Sequence[Any]]
#: Columns to add to a table, by name. A row that was left out is masked.
Added = dict[str, np.ma.MaskedArray]

_SHEET_ROWS, _SHEET_COLUMNS, _CELL_LENGTH = 1_048_576, 16_384, 32_767
#: What XML cannot hold, and text that would be taken for the escape that stands for it.
_NOT_XML = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")


def label_column(blocks: Iterable[np.ndarray]) -> Added:
    return {"cluster": np.ma.masked_equal(np.concatenate(list(blocks)).astype(np.int32), LEFT_OUT)}


def value_columns(blocks: Iterable[np.ndarray], names: Sequence[str]) -> Added:
    values = np.concatenate(list(blocks))
    left_out = np.isnan(values[:, 0])
    return {
        name: np.ma.MaskedArray((column > 0).astype(np.int32) if name == FLAG else column.copy(), left_out)
        for name, column in zip(names, values.T, strict=True)
    }


def added_cells(added: Added) -> Iterator[tuple[Any, ...]]:
    """The cells of each row, which are empty for one that was left out."""
    for start in range(0, len(next(iter(added.values()))), 1 << 16):
        yield from zip(
            *(column[start : start + (1 << 16)].tolist() for column in added.values()), strict=True
        )


def check_fits(path: Path, n_rows: int, n_columns: int, rows: Rows = ()) -> None:
    """Refuse, before any work, a format whose extra is missing or that is too small for these rows."""
    if path.suffix.lower() == ".parquet":
        require("pyarrow", "tables", "Writing Parquet")
    if path.suffix.lower() == ".xlsx":
        require("openpyxl", "tables", "Writing a workbook")
        for place, row in enumerate(rows if n_rows <= _SHEET_ROWS else (), 1):
            n_rows = max(n_rows, place)
            for cell in row:
                _cell_text(cell, place)
        if n_rows > _SHEET_ROWS or n_columns > _SHEET_COLUMNS:
            raise ValueError(
                f"A workbook holds {_SHEET_ROWS:,} rows and {_SHEET_COLUMNS:,} columns, and {path.name} "
                f"needs {n_rows:,} and {n_columns:,}. Write a .csv or .parquet."
            )


def _cell_text(cell: Any, row: int) -> str:
    text = _NOT_XML.sub(lambda bad: f"_x{ord(bad[0]):04X}_", str(cell))
    if len(text) > _CELL_LENGTH:
        raise ValueError(
            f"A workbook's cell holds {_CELL_LENGTH:,} characters, and one in row {row} has {len(text):,}. "
            "Write a .csv or .parquet."
        )
    return text


def inert(cell: Any) -> Any:
    """A cell for a text file. Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    risky = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")) and len(cell.strip()) > 1
    return f"'{cell}" if risky and kind(cell) == "word" and not WITH_UNIT.fullmatch(cell) else cell


def write_text(path: Path, header: Sequence[Any] | None, rows: Rows, separator: str = ",") -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        lines = chain([header] if header else [], rows)
        csv.writer(file, delimiter=separator).writerows(map(inert, row) for row in lines)


def write_workbook(path: Path, header: Sequence[Any] | None, rows: Rows) -> None:
    write_sheets(path, {"clusters": chain([header] if header else [], rows)})


def write_sheets(path: Path, sheets: Mapping[str, Rows]) -> None:
    openpyxl = require("openpyxl", "tables", "Writing a workbook")
    book = openpyxl.Workbook(write_only=True)

    def stored(cell: Any, row: int) -> Any:
        if cell is None or (isinstance(cell, int) and abs(cell) < 10**15):  # A longer one would be rounded.
            return cell
        dated = isinstance(cell, datetime.date | datetime.time) and getattr(cell, "year", 1900) >= 1900
        if dated and not getattr(cell, "tzinfo", None) and not getattr(cell, "microsecond", 0) % 1000:
            return cell
        # Left to itself, openpyxl would drop a number's 17th digit, and take "=A1" for a formula.
        written = openpyxl.cell.WriteOnlyCell(sheet, _cell_text(cell, row))
        written.data_type = "n" if isinstance(cell, float) and math.isfinite(cell) else "s"
        return written

    for title, rows in sheets.items():
        with closing(book.create_sheet(title)) as sheet:
            for place, row in enumerate(rows, 1):
                sheet.append([stored(cell, place) for cell in row])
    book.save(path)


#: By ending: `write(path, header, rows)`.
WRITERS: dict[str, Callable[[Path, Sequence[Any] | None, Rows], None]] = {
    ".csv": write_text,
    ".tsv": partial(write_text, separator="\t"),
    ".txt": partial(write_text, separator="\t"),
    ".xlsx": write_workbook,
}
