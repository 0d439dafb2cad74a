"""Tables: text files, workbooks and Parquet."""

from dataclasses import replace
from pathlib import Path

from gpuclust.io.reading import Reading
from gpuclust.io.tables.arff import ArffCells
from gpuclust.io.tables.parquet import ParquetTable
from gpuclust.io.tables.sheet import SheetTable
from gpuclust.io.tables.table import Table
from gpuclust.io.tables.text import TextCells
from gpuclust.io.tables.workbook import WorkbookCells

_PARQUET, _WORKBOOKS = (".parquet", ".pq"), (".xlsx", ".xlsm", ".xls", ".xlsb", ".ods")
#: The endings that are surely a table's.
ENDINGS = (".csv", ".tsv", ".txt", ".arff", *_PARQUET, *_WORKBOOKS)


def open_table(path: Path, reading: Reading) -> Table:
    """With the reader that its name calls for. An unknown ending is taken for text."""
    if path.suffix.lower() in _PARQUET:
        return ParquetTable(path, reading)
    if path.name.lower().endswith((".arff", ".arff.gz")):
        return SheetTable(path, ArffCells(path, reading), replace(reading, header_row=1))
    reader = WorkbookCells if path.suffix.lower() in _WORKBOOKS else TextCells
    return SheetTable(path, reader(path, reading), reading)
