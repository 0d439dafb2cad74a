"""What all tables share: their features as numbers or as categories, and the labelled table."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gpuclust.extras import require
from gpuclust.io.dataset import UNUSED, Dataset, marked, write_labels_npy, write_values_npy
from gpuclust.io.reading import Reading, distinct, listing, ranges, select
from gpuclust.io.tables import numbers
from gpuclust.io.tables.columns import DOUBTFUL, LONG, NUMBERS_THE_ROWS, TIME, why_no_feature, words
from gpuclust.io.tables.gaps import too_few_rows
from gpuclust.io.tables.mixed import in_order, mixed_frame, without_marks
from gpuclust.io.tables.numbers import NO_VALUE, UNCALCULATED, is_numeric, kind, number
from gpuclust.io.tables.vectors import parse_vectors, vector_length
from gpuclust.io.tables.writers import WRITERS, Added, check_fits, label_column, value_columns

#: A table of these alone is baskets, like one of 0 and 1.
_FLAGS = {"True": "1", "TRUE": "1", "true": "1", "False": "0", "FALSE": "0", "false": "0"}
_MOST_NAMED = 100_000  # Past so many rows, a search for a column of names would be a real cost.
_FEW_VALUES = 30


class Table(Dataset):
    """Rows and named columns. A frame's columns are positions, and its index is the user's row numbers.

    After the file's own columns come the entries of its vectors, such as "embedding[0]".
    """

    suffixes: tuple[str, ...] = (*WRITERS, ".parquet", ".npy")
    dtype = np.dtype(np.float64)
    #: None if each run of rows has to show it.
    decimal: str | None = None
    reading: Reading
    #: By column, the unit that its numbers are written with.
    _units: dict[int, str]
    #: The columns that are known to hold levels. Such may have words among numbers, as in 1, 2, 3+.
    of_levels: frozenset[int] = frozenset()
    #: Those of them whose levels have no order, so that 010 is another level than 10.
    of_codes: frozenset[int] = frozenset()
    #: What the user must settle before rows are given, unless `use` names the features first.
    _question: str | None = None

    @abstractmethod
    def frames(self, columns: list[int]) -> Iterator[pd.DataFrame]:
        """These columns in runs of rows. One of plain numbers has a number type; a missing cell is null."""

    @abstractmethod
    def texts(self, columns: list[int]) -> pd.DataFrame:
        """These columns as they were typed."""

    @abstractmethod
    def rows(self) -> Iterator[Sequence[Any]]:
        """The cells of every row in the file, names included."""

    @abstractmethod
    def batches(self) -> Iterator[Any]:
        """All columns as Arrow tables, in the runs of `frames`."""

    @abstractmethod
    def write_cells(self, path: Path, added: Added) -> None:
        """Write every row and column, and the added ones, to a text file or a workbook."""

    def _choose_features(self, columns: Iterable[pd.Series], declared: Mapping[int, str]) -> None:
        """Take the columns that the user named, or else those that measure something.

        `declared` is what the file's structure says of some: "index", or why they are no features.
        """
        cells, self._n_own = self.reading.cells, len(self.columns)
        self.padded = cells == "series"
        self._entries: dict[int, range] = {}
        reasons = {}
        for n, column in enumerate(columns):
            if cells != "categories" and (length := vector_length(column, self.padded)):
                self._entries[n] = range(len(self.columns), len(self.columns) + length)
                self.columns = self.columns + [f"{self.columns[n]}[{at}]" for at in range(length)]
            reasons[n] = self._reason(column, declared.get(n))
        asked = select(self.reading.columns, self.columns, self.name)
        excluded = select(self.reading.exclude, self.columns, self.name)
        reasons = {n: reasons[n] for n in asked or reasons if n in reasons and n not in excluded}
        if LONG in reasons.values():  # Beside other large numbers, long ones are ordinary.
            features = [n for n in reasons if reasons[n] is None and n not in self._entries]
            large = 10_000 if reasons.get(0) == LONG else 1000  # A code is likelier to come first.
            small = features and not any((run >= large).any() for run in self._sizes(features))
            doubt = DOUBTFUL if small else None
            reasons = {n: doubt if reason == LONG else reason for n, reason in reasons.items()}
        texts = [n for n in reasons if reasons[n] == "text"]
        worded = bool(texts) and (bool(asked) or None not in reasons.values())
        self.categorical = cells in ("categories", "mixed") or (cells == "either" and worded)
        for n, column in next(self.frames(texts)).items() if self.categorical and texts else ():
            reasons[n] = "names the rows" if self.n_rows > 2 and column.is_unique else None
        self._choose(self.reading, [] if asked else self._usual(reasons), "column")
        self.chosen = [at for n in self.chosen for at in self._entries.get(n, [n]) if at not in excluded]
        if cells == "either" and not self.categorical and max(self.chosen) < self._n_own:
            # As in Python, a missing cell is one more category. And floats cannot tell huge integers apart.
            exact = all((run < 2**53).all() for run in self._sizes(self.chosen))
            self.categorical = bool(self.reading.nodata) or not exact

    def _sizes(self, columns: list[int]) -> Iterator[np.ndarray]:
        """The absolute values in these columns, a run at a time. Words are NaN."""
        for frame in self.frames(columns):
            yield from (abs(numbers.parse(run, self.decimal or ".")[0]) for _, run in frame.items())

    def _reason(self, column: pd.Series, declared: str | None) -> str | None:
        """Why a column is not a feature, if it is not."""
        n, title = column.name, self.columns[column.name]
        if self.reading.cells == "matrix":  # Only its first column can be anything but distances.
            if n or not column.count() or is_numeric(column):
                return NUMBERS_THE_ROWS if not n and self._n_own == self.n_rows + 1 else None
        elif declared not in (None, "index"):
            return declared
        from_r = title == "X" and "Y" not in self.columns  # Its name for row names that were read back.
        name = "id" if declared else "" if from_r else words(title)
        categories = self.reading.cells == "categories"
        return why_no_feature(column, name, n in self._entries, self.decimal or ".", categories)

    def _usual(self, reasons: dict[int, str | None]) -> list[int]:
        """The features, given why each column is none. The rest are noted, and doubts become a question."""
        vectors = [n for n in reasons if n in self._entries and reasons[n] is None]
        for n in [n for n in reasons if vectors and reasons[n] is None and n not in vectors]:
            reasons[n] = "dates" if TIME.fullmatch(words(self.columns[n])) else DOUBTFUL
        usual = [n for n in reasons if reasons[n] in (None, DOUBTFUL)]
        usual = usual or [n for n in reasons if reasons[n] == NUMBERS_THE_ROWS][-1:]
        if not usual:
            raise ValueError(
                f"{self.name} has no column of numbers to cluster; it has {listing(self.columns)}. If it was "
                "split wrongly, pass --separator. "
                "For categories, use gpuclust rock, kprototypes or --metric gower."
            )
        doubtful = [n for n in usual if reasons[n] == DOUBTFUL]
        if doubtful and len(usual) > 1:
            names = listing([repr(self.columns[n]) for n in doubtful])
            other = (
                f"describe the vectors in {self.columns[vectors[0]]!r}" if vectors else "be a code or date"
            )
            self._question = (
                f"In {self.name}, {names} could be a feature, or could {other}. Pass --exclude "
                f"{ranges(doubtful)} to leave it out, or --columns {ranges(usual)} to keep it."
            )
        for reason in dict.fromkeys(filter(None, reasons.values())):
            if unused := [self.columns[n] for n in reasons if reasons[n] == reason and n not in usual]:
                self.notes.append(f"{UNUSED} ({reason}): {listing(unused)}.")
        return usual

    def use(self, chosen: list[int]) -> None:
        super().use(chosen)
        self._question = None

    def why_empty(self) -> str:
        return super().why_empty() if self.reading.cells == "matrix" else too_few_rows(self, 0)

    def _sources(self) -> list[int]:
        """The file's columns that hold the features."""
        owners = {entry: column for column, entries in self._entries.items() for entry in entries}
        return list(dict.fromkeys(owners.get(index, index) for index in self.chosen))

    def _ask(self) -> None:
        if self._question:
            raise ValueError(self._question)

    def blocks(self) -> Iterator[Any]:
        self._ask()
        if self.categorical:
            yield mixed_frame(self) if self.reading.cells == "mixed" else self._categories()
            return
        start = 0
        for frame in self.frames(self._sources()):
            yield self._block(frame, start)
            start += len(frame)

    def _block(self, frame: pd.DataFrame, start: int) -> np.ndarray:
        values: dict[int, np.ndarray] = {}
        for n, column in frame.items():
            found = self._values(column)
            values.update(zip(self._entries.get(n, [n]), np.atleast_2d(found.T), strict=True))
        rows = np.empty((len(frame), len(self.chosen)), self.dtype)
        pieces = [slice(top, top + 8192) for top in range(0, len(rows), 8192)]  # These stay in the cache.
        with ThreadPoolExecutor(2) as pool:
            list(pool.map(lambda at: np.stack([values[n][at] for n in self.chosen], 1, rows[at]), pieces))
        for entry in self.reading.nodata:  # Commas join a list, unless they are the table's decimal sign.
            for mark in [entry] if self.decimal == "," and kind(entry) == "number" else entry.split(","):
                if (value := number(mark, self.decimal or ".") or number(mark, ".")) is not None:
                    rows[marked(rows, value)] = np.nan
        if self.reading.cells == "matrix" and len(rows) == len(self.chosen):  # It may be a triangle.
            if len(rows) > 1 and np.isnan(rows[[0, -1], [-1, 0]]).any() and (rows.diagonal() > 0).all():
                raise ValueError(
                    f"{self.name} is a triangle without a diagonal of zeros. Give it a row and a column for "
                    "every item, as R's as.matrix does. It must hold distances, not similarities."
                )
            rows = np.where(np.isnan(rows), rows.T, rows)
            np.fill_diagonal(rows, np.nan_to_num(rows.diagonal()))
        return self._masked(rows, start)

    def _values(self, column: pd.Series) -> np.ndarray:
        """A column's numbers, or its vectors as rows, with NaN where missing. Any other cell is an error."""
        length = len(self._entries.get(column.name, ()))
        if not length and column.dtype == object and np.ndarray in map(type, column):
            raise ValueError(
                f"The lists in {self.columns[column.name]!r} differ in length. Try --metric dtw."
            )
        if length:
            values, others = parse_vectors(column, length, self.padded, self.dtype)
        else:
            cells = column.unique() if column.dtype.kind == "O" and not self.decimal else ()
            values, others = numbers.parse(column, self.decimal or numbers.decimal_sign(cells, self.name))
        if not others:
            return values
        cell, name = column.iloc[others[0]], self.columns[column.name]
        if formula := UNCALCULATED.fullmatch(str(cell)):
            raise ValueError(
                f"Cell {formula[1]} of {self.name} has a formula that was never calculated. Open the file in "
                f"a spreadsheet and save it, or leave the column {name!r} out with --exclude."
            )
        wanted = f"a vector of {length} numbers" if length else "a number"
        remedy = "give the sign with --decimal" if kind(cell) == "number" else "name it with --nodata"
        if self.reading.cells == "mixed" and not length:
            remedy += ", name the column with --nominal or --ordinal"
        raise ValueError(
            f"Row {column.index[others[0]]}, column {name!r} of {self.name} holds {str(cell)[:60]!r}, which "
            f"is not {wanted} like the rest. Correct it, {remedy}, or leave the column out with --exclude."
        )

    def _cleaned(self, frame: pd.DataFrame) -> pd.DataFrame:
        """With nulls for the text that the user has marked as missing, and numbers without their unit."""
        marks = self.reading.nodata_words
        for n in [n for n, dtype in frame.dtypes.items() if dtype.kind == "O"]:
            if marks:
                missing = [isinstance(cell, str) and cell.strip() in marks for cell in frame[n]]
                frame[n] = frame[n].astype(object).mask(missing)
            if not self.reading.by_category:
                frame[n] = numbers.without_unit(frame[n], self._units)
        return frame

    def _categories(self) -> pd.DataFrame:
        """The features as text, with "" for a missing value."""
        frame = self.texts(self.chosen).map(str.strip).set_axis(self.features, axis=1)
        frame = frame.mask(frame.isin(self.reading.nodata_marks), "")
        if self.reading.cells == "categories":
            frame = frame.mask(frame.isin([*NO_VALUE, "?"]), "")
            return frame.replace(_FLAGS) if frame.isin([*_FLAGS, ""]).all(axis=None) else frame
        same = frame.mask(frame.isin(NO_VALUE), "").replace(r"^(-?\d+)\.0+$", r"\1", regex=True)
        if all(is_numeric(column) for _, column in frame.items()):
            return same
        # A saved model knows words as they were typed, so "NA" or "1.0" changes only beside "" or "1".
        return frame.apply(lambda column: column.groupby(same[column.name]).transform("min"))

    def left_out_categories(self) -> dict[str, pd.Series]:
        """Up to 20 of the columns that are no features, and have a few values each."""
        others = sorted(set(range(self._n_own)) - set(self._sources()))[:20] * (self.n_rows <= _MOST_NAMED)
        found = {}
        for place, cells in self.texts(others).items() if others else ():
            if 1 < cells.nunique() <= min(_FEW_VALUES, self.n_rows / 2):
                found[self.columns[place]] = in_order(without_marks(cells, self.reading))
        return found

    def has_categories(self) -> bool:
        """Whether a column that is no feature could be one.

        It is taken so, if the table is too long to look.
        """
        return self.n_rows > _MOST_NAMED or bool(self.left_out_categories())

    def row_names(self, column: str | None = None) -> Sequence[str]:
        """From `column`, or else from the first that was left out and tells all rows apart."""
        others = sorted(set(range(self._n_own)) - set(self._sources())) * (self.n_rows <= _MOST_NAMED)
        candidates = select([column], self.columns[: self._n_own], self.name) if column else others
        for _, names in self.texts(candidates).items() if candidates else ():
            if column or names.is_unique:
                return [name.strip() for name in names]
        return super().row_names()

    def check_output(self, path: Path, n_clusters: int) -> None:
        check_fits(path, self.n_rows + 1, self._n_own + 1, self.rows())

    def write(self, path: Path, labels: Iterable[np.ndarray], colors: np.ndarray) -> None:
        if path.suffix.lower() == ".npy":
            write_labels_npy(path, self, labels)
        else:
            self._write_with(path, label_column(labels))

    def write_values(self, path: Path, values: Iterable[np.ndarray], names: Sequence[str]) -> None:
        if path.suffix.lower() == ".npy":
            write_values_npy(path, self, values, len(names))
        else:
            self._write_with(path, value_columns(values, names))

    def _write_with(self, path: Path, added: Added) -> None:
        names = distinct([*self.columns, *added])[-len(added) :]
        write = self._write_parquet if path.suffix.lower() == ".parquet" else self.write_cells
        write(path, dict(zip(names, added.values(), strict=True)))

    def _write_parquet(self, path: Path, added: Added) -> None:
        arrow = require("pyarrow", "tables", "Writing Parquet")
        parquet = require("pyarrow.parquet", "tables", "Writing Parquet")
        with ExitStack() as stack:
            writer, start = None, 0
            for table in self.batches():
                for name, column in added.items():
                    table = table.append_column(name, arrow.array(column[start : start + len(table)]))
                writer = writer or stack.enter_context(parquet.ParquetWriter(path, table.schema))
                writer.write_table(table)
                start += len(table)
