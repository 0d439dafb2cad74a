"""An input as the commands see it: named features, rows in blocks, and a way to write their labels."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from gpuclust.data.checks import LARGEST_VALUE
from gpuclust.io.reading import Reading, listing, select

#: The size that readers give their blocks.
BLOCK_BYTES = 32 << 20

#: In a block of labels, a row that was not clustered. An outlier is -1.
LEFT_OUT = -2
#: The one column of `Dataset.write_values` that holds whole numbers.
FLAG = "outlier"

#: How a note about columns that are not features begins.
UNUSED = "Left out of the features"


class Dataset(ABC):
    """A table, an image or an array. Opening one reads no more than it must to know these fields."""

    #: The file's name, for messages.
    name: str
    #: Everything that could be a feature, and the positions of those that are.
    columns: list[str]
    chosen: list[int]
    #: Whether the file gives those names. If not, they only number the columns.
    named: bool = False
    #: (rows,) or, for an image, (height, width). Pixels are rows, from the top left.
    shape: tuple[int, ...]
    dtype: np.dtype
    #: Whether blocks are DataFrames of text, not arrays.
    categorical = False
    #: Whether rows are series, in which NaN before the first value and after the last is only padding.
    padded = False
    #: What the reader decided that the user should know, a sentence each.
    notes: list[str]
    #: The endings of the files that `write` can make.
    suffixes: tuple[str, ...]
    #: What an image's features show, such as "red", where its file says.
    roles: Sequence[str] = ()
    #: The features that the file lists as bad bands.
    bad_bands: Sequence[str] = ()
    #: What the first cluster is called in the output.
    first_label = 0

    @property
    def features(self) -> list[str]:
        return [self.columns[index] for index in self.chosen]

    @property
    def n_columns(self) -> int:
        """How many columns or bands there are to choose from. A mask is none."""
        return len(self.columns)

    @property
    def n_rows(self) -> int:
        """All rows, those with a missing value included."""
        return int(np.prod(self.shape))

    @cached_property
    def uneven(self) -> bool:
        """Whether rows are series of unequal length, which `as_series` takes out of a block."""
        return self.padded and any(np.isnan(present(block)[0]).any() for block in self.blocks())

    @abstractmethod
    def parts(self) -> list[Callable[[], np.ndarray]]:
        """Functions that each read a run of rows, in order. They can be pickled, and called on any machine
        that has the file at the same path.
        """

    def blocks(self) -> Iterator[Any]:
        """The features of all rows, in order. A block with a missing value is a masked array."""
        return (part() for part in self.parts())

    @abstractmethod
    def write(self, path: Path, labels: Iterable[np.ndarray], colors: np.ndarray) -> None:
        """Write the labels, which come in the same blocks as the rows. `colors` is RGB, one per cluster."""

    @abstractmethod
    def write_values(self, path: Path, values: Iterable[np.ndarray], names: Sequence[str]) -> None:
        """Write float64 values as named columns or bands. A row that was left out has NaN.

        They come in order, in (rows, names) blocks that are whole lines of an image.
        """

    def write_scores(self, path: Path, scores: Iterable[np.ndarray], threshold: float) -> None:
        """Write a detector's scores, and its `FLAG`: 1 above the threshold, and else 0."""
        both = (
            np.column_stack([each, np.where(np.isnan(each), np.nan, each > threshold)]) for each in scores
        )
        self.write_values(path, both, ("score", FLAG))

    def check_output(self, path: Path, n_clusters: int) -> None:  # noqa: B027  (Most have nothing to refuse.)
        """Refuse an output that cannot hold this input's labels."""

    def why_empty(self) -> str:
        """The refusal of a dataset in which no row is whole."""
        return (
            f"Every row of {self.name} lacks a value in one of {listing(self.features)}. "
            "Leave out those that are mostly empty with --exclude."
        )

    def use(self, chosen: list[int]) -> None:
        """Take these columns for the features, whatever was chosen before."""
        self.chosen, self.notes = chosen, [note for note in self.notes if not note.startswith(UNUSED)]

    def row_names(self, column: str | None = None) -> Sequence[str]:
        """A name for each row: from `column`, or else its place."""
        if column is not None:
            raise ValueError(f"--names needs a table with a column of names; {self.name} has none.")
        return _Places(self)

    def place(self, row: int) -> str:
        """Where a row is, as the user would look for it: in arrays and images, counted from 0."""
        return "pixel {},{}".format(*divmod(row, self.shape[1])) if len(self.shape) == 2 else f"row {row}"

    def _choose(self, reading: Reading, usual: Sequence[int], noun: str) -> None:
        """Take the columns that were asked for, or else the `usual` ones, less the excluded."""
        excluded = set(select(reading.exclude, self.columns, self.name, noun))
        asked = select(reading.columns, self.columns, self.name, noun)
        self.chosen = [index for index in asked or usual if index not in excluded]
        if not self.chosen:
            raise ValueError(f"{self.name} has no {noun} left to cluster.")

    def _masked(self, rows: np.ndarray, start: int, missing: np.ndarray | None = None) -> np.ndarray:
        """`rows`, masked where `missing` or NaN. The rest must be finite."""
        missing = np.zeros(len(rows), bool) if missing is None else missing
        if rows.dtype.kind == "f" and rows.size:
            limit = min(LARGEST_VALUE, float(np.finfo(rows.dtype).max))
            if not -limit <= rows.min() <= rows.max() <= limit:  # NaN fails this too.
                missing |= _broken(np.isnan(rows)) if self.padded else np.isnan(rows).any(axis=1)
                wrong = (np.abs(rows) > limit) & ~missing[:, None]
                if wrong.any():
                    row, feature = divmod(int(wrong.argmax()), rows.shape[1])
                    value, place = (
                        rows[row, feature],
                        f"{self.place(start + row)}, {self.features[feature]!r}",
                    )
                    raise ValueError(
                        f"{self.name} holds {value:g} at {place}, which is too large to cluster. "
                        f"If it marks a missing value, pass --nodata={value}."
                    )
        if not missing.any():
            return rows
        return np.ma.MaskedArray(rows, np.broadcast_to(missing[:, None], rows.shape))


def _broken(gaps: np.ndarray) -> np.ndarray:
    """Which rows do not have their values in one unbroken run."""
    starts = ~gaps[:, 0] + np.sum(gaps[:, :-1] & ~gaps[:, 1:], axis=1)
    return starts != 1


def marked(values: np.ndarray, nodata: float) -> np.ndarray:
    """Where `values` are `nodata`, once that is rounded to their type as GDAL does."""
    with np.errstate(over="ignore"):
        if 1e30 < abs(nodata) < np.inf:  # A type's extreme is shown in as few digits as -3.4e+38.
            return np.isclose(values.astype(np.float64), nodata, rtol=1e-3)
        return values == nodata


class _Places(Sequence[str]):
    """The places of a dataset's rows, as names that are made only when they are asked for."""

    def __init__(self, dataset: Dataset) -> None:
        self._dataset, self._rows = dataset, range(dataset.n_rows)

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, row: Any) -> Any:
        return self._dataset.place(self._rows[row])


def present(block: Any) -> tuple[Any, np.ndarray]:
    """The rows of a block that have every value, and which they are."""
    if not isinstance(block, np.ndarray):
        kept = block.notna().any(axis=1).to_numpy()  # Categories and mixed columns may have gaps.
        return block[kept], kept
    if not isinstance(block, np.ma.MaskedArray):
        return block, np.ones(len(block), bool)
    kept = ~np.ma.getmaskarray(block)[:, 0]
    return block.data.compress(kept, axis=0), kept


def as_series(rows: np.ndarray) -> list[np.ndarray]:
    """Padded rows without their padding."""
    return [row[~np.isnan(row)] for row in rows]


def write_npy(
    path: Path, shape: tuple[int, ...], dtype: np.dtype | type, blocks: Iterable[np.ndarray]
) -> None:
    """Write an array block by block. Unlike a memory map, this reports a full disk as an error."""
    with path.open("wb") as file:
        header = {"descr": np.dtype(dtype).str, "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(file, header)
        for block in blocks:
            file.write(np.ascontiguousarray(block, dtype).data)


def write_labels_npy(path: Path, dataset: Dataset, labels: Iterable[np.ndarray]) -> None:
    write_npy(
        path, dataset.shape, np.int32, (np.maximum(block, -1) + dataset.first_label for block in labels)
    )


def write_values_npy(path: Path, dataset: Dataset, values: Iterable[np.ndarray], count: int) -> None:
    write_npy(path, (*dataset.shape, count), np.float64, values)
