"""What all tables share: which columns are features, and their cells as numbers."""

import re
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gpuclust.extras import require
from gpuclust.io.dataset import LEFT_OUT, UNUSED, Dataset, write_labels_npy
from gpuclust.io.reading import Reading, distinct, listing, plain, select
from gpuclust.io.tables.codes import NUMBERS_THE_ROWS, unmeasured
from gpuclust.io.tables.numbers import MISSING, decimal_sign, holds_numbers, kind, number
from gpuclust.io.tables.writers import WRITERS, check_fits

_EARLIER_LABELS = re.compile(r"cluster(_\d+)?")
#: A table of these alone is baskets, like one of 0 and 1.
_FLAGS = {"True": "1", "TRUE": "1", "true": "1", "False": "0", "FALSE": "0", "false": "0"}
_MOST_NAMED = 100_000  # Past so many rows, a search for a column of names would be a real cost.
_LOOK = 300  # The cells of a column that decide whether it is text.


class Table(Dataset):
    """Rows and named columns. A frame's columns are positions, and its index is the user's row numbers."""

    suffixes = (*WRITERS, ".parquet", ".npy")
    dtype = np.dtype(np.float64)
    #: None until the cells show it.
    decimal: str | None = None
    points_may_group = False
    reading: Reading

    @abstractmethod
    def frames(self, columns: list[int]) -> Iterator[pd.DataFrame]:
        """These columns in runs of rows. One of plain numbers has a number type; a missing cell is null."""

    @abstractmethod
    def texts(self, columns: list[int]) -> pd.DataFrame:
        """These columns as they were typed."""

    @abstractmethod
    def batches(self) -> Iterator[Any]:
        """All columns as Arrow tables, in the runs of `frames`."""

    @abstractmethod
    def write_cells(self, path: Path, labels: Iterable[np.ndarray]) -> None:
        """Write every row and column, and the labels, to a text file or a workbook."""

    @property
    def label_name(self) -> str:
        return distinct([*self.columns, "cluster"])[-1]

    def blocks(self) -> Iterator[Any]:
        if self.categorical:
            yield self._categories()
            return
        start = 0
        for frame in self.frames(self.chosen):
            yield self._block(frame, start)
            start += len(frame)

    def _block(self, frame: pd.DataFrame, start: int) -> np.ndarray:
        rows = np.empty((len(frame), len(self.chosen)), self.dtype)
        columns = [self._numbers(column) for _, column in frame.items()]
        for top in range(0, len(rows), 4096):  # In pieces that stay in the cache.
            np.stack([each[top : top + 4096] for each in columns], axis=1, out=rows[top : top + 4096])
        return self._masked(rows, start, self.reading.nodata_numbers(self.name))

    def _categories(self) -> pd.DataFrame:
        """The features as text. A null leaves its row out; "" is a missing value that does not."""
        frame = (
            self.texts(self.chosen).apply(lambda column: column.str.strip()).set_axis(self.features, axis=1)
        )
        if self.reading.cells == "either":
            return frame.mask(frame == "")
        frame = frame.mask(frame.isin(MISSING), "")
        return frame.replace(_FLAGS) if frame.isin([*_FLAGS, ""]).all(axis=None) else frame

    def row_names(self, column: str | None = None) -> Sequence[str]:
        """From `column`, or else from the first that was left out and tells all rows apart."""
        others = [index for index in range(len(self.columns)) if index not in self.chosen]
        candidates = (
            select([column], self.columns, self.name) if column else others * (self.n_rows <= _MOST_NAMED)
        )
        for _, names in self.texts(candidates).items() if candidates else ():
            if column or names.is_unique:
                return [name.strip() for name in names]
        return super().row_names()

    def check_output(self, path: Path, n_clusters: int) -> None:
        check_fits(path, self.n_rows + 1, len(self.columns) + 1)

    def write(self, path: Path, labels: Iterable[np.ndarray], colors: np.ndarray) -> None:
        if path.suffix.lower() == ".npy":
            write_labels_npy(path, self, labels)
        elif path.suffix.lower() == ".parquet":
            self._write_parquet(path, labels)
        else:
            self.write_cells(path, labels)

    def _write_parquet(self, path: Path, labels: Iterable[np.ndarray]) -> None:
        arrow = require("pyarrow", "tables", "Writing Parquet")
        parquet = require("pyarrow.parquet", "tables", "Writing Parquet")
        tables = (
            batch.append_column(self.label_name, arrow.array(block, arrow.int32(), mask=block == LEFT_OUT))
            for batch, block in zip(self.batches(), labels, strict=True)
        )
        first = next(tables)
        with parquet.ParquetWriter(path, first.schema) as writer:
            writer.write_table(first)
            for table in tables:
                writer.write_table(table)

    def _choose_features(self, frame: Mapping[int, pd.Series]) -> None:
        """Take the columns that the user named, or else those that measure something, and note the rest."""
        asked, excluded = (
            select(each, self.columns, self.name) for each in (self.reading.columns, self.reading.exclude)
        )
        reasons = {n: self._reason(frame[n]) for n in asked or frame if n not in excluded}
        texts = [index for index, reason in reasons.items() if reason == "text"]
        self.categorical = self.reading.cells == "categories" or (
            self.reading.cells == "either" and bool(texts) and (bool(asked) or None not in reasons.values())
        )
        if self.categorical:
            reasons |= {
                n: "names the rows" if self.n_rows > 2 and frame[n].is_unique else None for n in texts
            }
        reasons = {} if asked else reasons
        usual = [index for index, reason in reasons.items() if reason is None]
        usual = usual or [index for index, reason in reasons.items() if reason == NUMBERS_THE_ROWS][-1:]
        if not usual and not asked:
            raise ValueError(
                f"{self.name} has no column of numbers to cluster; it has {listing(self.columns)}. If it was "
                "split wrongly, pass --separator. For categories, use gpuclust rock or --metric hamming."
            )
        self._choose(self.reading, usual, "column")
        for reason in dict.fromkeys(filter(None, reasons.values())):
            if names := [self.columns[n] for n, each in reasons.items() if each == reason and n not in usual]:
                self.notes.append(f"{UNUSED} ({reason}): {listing(names)}.")

    def _reason(self, column: pd.Series) -> str | None:
        """Why a column is not a feature, if it is not."""
        name, numeric = plain(self.columns[column.name]), column.dtype.kind in "biuf"
        if len(look := _spaced(column)) < _LOOK // 10:  # It is short, or mostly empty.
            look = _spaced(pd.Series([cell for cell in column.dropna() if kind(cell) != "missing"]))
        if not look:
            return "empty"
        if _EARLIER_LABELS.fullmatch(name):
            return "labels of an earlier run"
        if not numeric and not holds_numbers(look):
            return "text"
        if not numeric and all(isinstance(cell, str) and cell.strip().isdecimal() for cell in look):
            column = pd.to_numeric(column, errors="coerce")
        if self.reading.cells == "matrix":  # Only a column too many in front of it can be its rows' numbers.
            return NUMBERS_THE_ROWS if column.name == 0 and len(self.columns) == self.n_rows + 1 else None
        if column.dtype.kind not in "iuf":
            return None
        # pandas and R leave the first column unnamed when it holds the numbers that the rows once had.
        title = (
            "index" if self.named and self.columns[column.name] == "column 1" else self.columns[column.name]
        )
        return unmeasured(column.to_numpy(), title, self.reading.cells == "categories")

    def _numbers(self, column: pd.Series) -> np.ndarray:
        """A column's values, NaN where missing. A word is an error."""
        if column.dtype.kind in "biuf":
            return column.to_numpy(self.dtype)
        codes, uniques = pd.factorize(column)
        cells = uniques.tolist()
        self.decimal = self.decimal or decimal_sign(cells, self.name, self.points_may_group)
        values = []
        for code, cell in enumerate(cells):
            if (value := number(cell, self.decimal or ".")) is None:
                where = f"Row {column.index[np.argmax(codes == code)]}, column {self.columns[column.name]!r}"
                remedy = "say which sign is meant with --decimal" if kind(cell) == "number" else "empty it"
                raise ValueError(
                    f"{where} of {self.name} holds {str(cell)[:60]!r}, which is not a number like the rest. "
                    f"Correct it, {remedy}, or leave the column out with --exclude."
                )
            values.append(value)
        return np.array([*values, np.nan], self.dtype)[codes]  # A null's code is -1.


def _spaced(column: pd.Series) -> list[Any]:
    """Cells from all over a column, without the missing ones."""
    return [
        cell for cell in column.iloc[:: len(column) // _LOOK + 1].dropna().tolist() if kind(cell) != "missing"
    ]
