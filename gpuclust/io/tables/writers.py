"""Rows of cells into a new text file or workbook. Text stays text in each."""

import csv
import datetime
import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from gpuclust.extras import require
from gpuclust.io.dataset import LEFT_OUT
from gpuclust.io.tables.numbers import kind

Rows = Iterable[Sequence[Any]]

_SHEET_ROWS, _SHEET_COLUMNS = 1_048_576, 16_384
_NOT_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def cell_labels(blocks: Iterable[np.ndarray]) -> Iterator[int | None]:
    """Each label as a cell: empty for a row that was left out."""
    for block in blocks:
        for start in range(0, len(block), 1 << 16):
            yield from (
                None if label == LEFT_OUT else label for label in block[start : start + (1 << 16)].tolist()
            )


def check_fits(path: Path, n_rows: int, n_columns: int) -> None:
    """Refuse, before any work, a format whose extra is missing or that is too small."""
    if path.suffix.lower() == ".parquet":
        require("pyarrow", "tables", "Writing Parquet")
    if path.suffix.lower() == ".xlsx":
        require("openpyxl", "tables", "Writing a workbook")
        if n_rows > _SHEET_ROWS or n_columns > _SHEET_COLUMNS:
            raise ValueError(
                f"A workbook holds {_SHEET_ROWS:,} rows and {_SHEET_COLUMNS:,} columns, and {path.name} "
                f"needs {n_rows:,} and {n_columns:,}. Write a .csv or .parquet."
            )


def inert(cell: Any) -> Any:
    """A cell for a text file. Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    risky = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")) and len(cell.strip()) > 1
    return f"'{cell}" if risky and kind(cell) == "word" else cell


def write_text(path: Path, header: Sequence[Any] | None, rows: Rows, separator: str = ",") -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        lines = chain([header] if header else [], rows)
        csv.writer(file, delimiter=separator).writerows(map(inert, row) for row in lines)


def write_workbook(path: Path, header: Sequence[Any] | None, rows: Rows) -> None:
    openpyxl = require("openpyxl", "tables", "Writing a workbook")
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet("clusters")

    def stored(cell: Any) -> Any:
        if cell is None or isinstance(cell, bool) or (isinstance(cell, float) and math.isfinite(cell)):
            return cell
        if isinstance(cell, int) and abs(cell) < 10**15:  # A spreadsheet would round a longer one.
            return cell
        if isinstance(cell, datetime.date | datetime.time) and not getattr(cell, "tzinfo", None):
            return cell
        text = openpyxl.cell.WriteOnlyCell(
            sheet, _NOT_XML.sub(lambda bad: f"_x{ord(bad[0]):04X}_", str(cell))
        )
        text.data_type = "s"  # Whatever it starts with.
        return text

    try:
        for row in chain([header] if header else [], rows):
            sheet.append([stored(cell) for cell in row])
    finally:
        sheet.close()
    book.save(path)


#: By ending: `write(path, header, rows)`.
WRITERS: dict[str, Callable[[Path, Sequence[Any] | None, Rows], None]] = {
    ".csv": write_text,
    ".tsv": partial(write_text, separator="\t"),
    ".txt": partial(write_text, separator="\t"),
    ".xlsx": write_workbook,
}
