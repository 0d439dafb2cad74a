"""Parquet files, read and written in batches."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import accumulate, chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gpuclust.extras import require
from gpuclust.io import dataset
from gpuclust.io.reading import Reading, distinct
from gpuclust.io.tables.numbers import MANY_CELLS, kind, spaced
from gpuclust.io.tables.table import Table
from gpuclust.io.tables.writers import WRITERS, Added, added_cells


class ParquetTable(Table):
    """A file that may be larger than memory. No more than one of its columns is held whole."""

    named = True

    def __init__(self, path: Path, reading: Reading) -> None:
        self.path, self.name, self.reading, self.notes = path.absolute(), path.name, reading, []
        self.decimal, self._units = reading.decimal, {}
        with self._opened() as file:
            self._schema, self.shape = file.schema_arrow, (file.metadata.num_rows,)
            group = file.metadata.row_group(0) if self.n_rows else None
        self.columns = self._schema.names
        if group is None or distinct(self.columns) != self.columns:
            raise ValueError(f"{self.name} has {'two columns of one name' if self.n_rows else 'no rows'}.")
        if reading.skip_rows:
            raise ValueError(f"--skip-rows is for text and workbooks; every row of {self.name} is data.")
        longest = max(group.column(n).num_values for n in range(group.num_columns)) // max(group.num_rows, 1)
        self._step = max(1, dataset.BLOCK_BYTES // (8 * max(len(self.columns), longest)))
        indexes = (self._schema.pandas_metadata or {}).get("index_columns", ())
        if self.columns[0] == "column 1" and self.columns[1:2] not in ([], ["column 2"], ["cluster"]):
            indexes = ["column 1"]  # How we write a sheet's row names.
        declared = {n: "index" for n, name in enumerate(self.columns) if name in indexes}
        self._choose_features(self._evidence(), declared)

    def _evidence(self) -> Iterator[pd.Series]:
        """Each column in turn: whole, unless its first run has fractions, vectors or hundreds of words."""
        with self._opened() as file:
            for n, run in next(self.frames(list(range(len(self._schema))))).items():
                some = spaced(run, 1000)
                if some and isinstance(some[0], np.ndarray):
                    settled = not self.padded  # The longest series may come last.
                else:
                    fractions = any(isinstance(cell, float) and cell % 1 > 0 for cell in some)
                    settled = fractions or sum(kind(cell) == "word" for cell in set(some)) > MANY_CELLS
                enough = settled or len(run) == self.n_rows
                yield run if enough else self._frame(file.read([self.columns[n]]), [n], 0)[n]

    @property
    def dtype(self) -> np.dtype:  # type: ignore[override]
        """float32 where that holds every feature; a float, so that NaN can stand for a null."""
        narrow = {"bool", "int8", "uint8", "int16", "uint16", "halffloat", "float"}
        types = (self._schema.field(index).type for index in self._sources())
        fits = all(str(getattr(each, "value_type", each)) in narrow for each in types)
        return np.dtype("float32" if fits else "float64")

    @contextmanager
    def _opened(self) -> Iterator[Any]:
        arrow = require("pyarrow", "tables", "Reading Parquet")
        parquet = require("pyarrow.parquet", "tables", "Reading Parquet")
        try:
            # Without a buffer size, a row group is read whole.
            with parquet.ParquetFile(self.path, buffer_size=1 << 20, pre_buffer=False) as file:
                yield file
        except (arrow.ArrowException, OSError) as error:
            raise ValueError(f"{self.name} is cut short, damaged or not Parquet: {error}") from error

    def batches(self, names: list[str] | None = None) -> Iterator[Any]:
        """Runs of equal length, whichever columns are read and wherever the row groups end."""
        arrow, rest = require("pyarrow", "tables", "Reading Parquet"), list[Any]()
        step = self.n_rows if self.categorical else self._step  # Categories come in one block.
        with self._opened() as file:
            for batch in file.iter_batches(step, columns=names):
                table = arrow.Table.from_batches([*rest, batch])
                if len(table) >= step:
                    yield table.slice(0, step)
                    table = table.slice(step)
                rest = table.to_batches()
            if sum(map(len, rest)):
                yield arrow.Table.from_batches(rest)

    def frames(self, columns: list[int]) -> Iterator[pd.DataFrame]:
        for number, batch in enumerate(self.batches([self.columns[index] for index in columns])):
            yield self._frame(batch, columns, number * self._step)

    def _frame(self, batch: Any, columns: list[int], start: int) -> pd.DataFrame:
        frame = pd.DataFrame({index: _series(batch[self.columns[index]]) for index in columns})
        return self._cleaned(frame.set_axis(pd.RangeIndex(start + 1, start + 1 + len(frame))))

    def parts(self) -> list[Callable[[], np.ndarray]]:
        """A row group each."""
        self._ask()
        with self._opened() as file:
            sizes = [file.metadata.row_group(group).num_rows for group in range(file.num_row_groups)]
        return [partial(self._group, *each) for each in enumerate(accumulate(sizes[:-1], initial=0))]

    def _group(self, group: int, start: int) -> np.ndarray:
        with self._opened() as file:
            batch = file.read_row_group(group, [self.columns[index] for index in self._sources()])
        return self._block(self._frame(batch, self._sources(), start), start)

    def texts(self, columns: list[int]) -> pd.DataFrame:
        with self._opened() as file:
            table = file.read([self.columns[index] for index in columns])
        cells = {index: table[self.columns[index]].to_pylist() for index in columns}
        return pd.DataFrame({n: ["" if c is None else str(c) for c in each] for n, each in cells.items()})

    def place(self, row: int) -> str:
        return f"row {row + 1}"

    def rows(self) -> Iterator[Sequence[Any]]:
        yield self._schema.names
        for piece in (piece for batch in self.batches() for piece in batch.to_batches(1 << 14)):
            yield from zip(*(column.to_pylist() for column in piece), strict=True)

    def write_cells(self, path: Path, added: Added) -> None:
        rows = zip(self.rows(), chain([tuple(added)], added_cells(added)), strict=True)
        WRITERS[path.suffix.lower()](path, None, ([*row, *cells] for row, cells in rows))


def _series(column: Any) -> pd.Series:
    types = require("pyarrow", "tables", "Reading Parquet").types
    inner = getattr(column.type, "value_type", column.type)
    if types.is_nested(column.type) and not (
        types.is_floating(inner) or types.is_integer(inner) or types.is_boolean(inner)
    ):
        return pd.Series(f"a {column.type}", range(len(column)))  # pandas cannot compare such cells.
    if types.is_decimal(column.type):
        column = column.cast("string").cast("float64")
    return column.to_pandas()
