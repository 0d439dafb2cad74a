"""NumPy's .npy files, read through a memory map."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from gpuclust.backend.arrays import is_bfloat16, is_half, with_bfloat16
from gpuclust.data.checks import is_unnamed_bfloat16, stored_type
from gpuclust.io.dataset import Dataset, marked, write_labels_npy, write_values_npy
from gpuclust.io.imaging import Imaging
from gpuclust.io.reading import Reading
from gpuclust.io.strips import Strip, StripDataset
from gpuclust.io.tables.writers import WRITERS, added_cells, check_fits, label_column, value_columns

#: A photo has up to this many channels, and no image is so narrow.
_MOST_CHANNELS = 4
#: Imaging spectrometers have up to about this many bands, and few images are narrower than this.
_MOST_BANDS, _LEAST_WIDTH = 512, 32
#: Windows calls a map that is longer than its file "not enough memory".
_WINDOWS_MAP_TOO_LONG = 8


class PlainRows(Dataset):
    """Rows with nothing beside their features, so that an output holds the results alone."""

    suffixes = (".npy", *WRITERS)

    def check_output(self, path: Path, n_clusters: int) -> None:
        check_fits(path, self.n_rows + 1, 1)

    def write(self, path: Path, labels: Iterable[np.ndarray], colors: np.ndarray) -> None:
        if path.suffix.lower() == ".npy":
            write_labels_npy(path, self, labels)
        else:
            WRITERS[path.suffix.lower()](path, ["cluster"], added_cells(label_column(labels)))

    def write_values(self, path: Path, values: Iterable[np.ndarray], names: Sequence[str]) -> None:
        if path.suffix.lower() == ".npy":
            write_values_npy(path, self, values, len(names))
        else:
            WRITERS[path.suffix.lower()](path, names, added_cells(value_columns(values, names)))


class ArrayFile(StripDataset, PlainRows):
    """An array of shape (rows,) or (rows, features), or an image with its bands first or last."""

    def __init__(self, path: Path, reading: Reading) -> None:
        self.path, self.name, self.notes = path.absolute(), path.name, []
        self._nodata = reading.nodata_numbers(self.name)
        self._imaging = reading.imaging
        self.shape = self._array.shape[:-1]
        self.dtype = stored_type(self._array.dtype)
        if is_bfloat16(self._array):
            self.dtype = np.dtype(np.float32)  # The writers of tables, maps and plots know no bfloat16.
            self.notes.append("Its values are pairs of bytes, and are read as bfloat16.")
        self.columns = [f"{self.noun} {number + 1}" for number in range(self._array.shape[-1])]
        self._choose(reading, range(len(self.columns)), self.noun)
        self.padded = reading.cells == "series" and len(self.shape) == 1
        if self.padded and self._nodata:
            self.dtype = np.promote_types(self.dtype, np.float32)  # NaN will stand for the padding.
        matrix = reading.cells == "matrix"  # Its gaps are refused one by one.
        self._complete_rows = reading.complete_rows or matrix
        if not (reading.columns or matrix or self.padded or reading.imaging.version_1):
            self._leave_out_empty()

    @cached_property
    def _array(self) -> np.ndarray:
        """With the features last. One map serves all blocks, so that a stream can use them where they lie."""
        try:
            array = np.asarray(np.lib.format.open_memmap(self.path, mode="r"))
        except (ValueError, EOFError, OSError) as error:
            if isinstance(error, OSError) and getattr(error, "winerror", None) != _WINDOWS_MAP_TOO_LONG:
                raise
            raise ValueError(
                f"{self.name} is cut short, or is not a .npy file of numbers: {error}"
            ) from error
        if is_unnamed_bfloat16(array):
            array = with_bfloat16(array)
        is_real = array.dtype.kind in "biuf" or is_half(array)
        if not is_real or not 1 <= array.ndim <= 3 or not array.size:
            raise ValueError(
                f"{self.name} holds {array.dtype} in shape {array.shape}; it must hold real numbers in "
                "shape (rows, features), (height, width, bands) or (bands, height, width)."
            )
        if array.ndim == 3 and _band_axis(array.shape, self._imaging, self.name) == "first":
            return np.moveaxis(array, 0, -1)
        return array[:, None] if array.ndim == 1 else array

    def __getstate__(self) -> dict[str, Any]:
        """Without the map, which would be pickled as all its values."""
        return {name: value for name, value in vars(self).items() if name != "_array"}

    def _strip(self, features: Sequence[int], top: int, bottom: int) -> Strip:
        lines = self._array[top:bottom]
        if list(features) != list(range(len(self.columns))):
            lines = lines[..., features]
        stored = np.ascontiguousarray(lines).reshape(-1, len(features))
        gaps = [marked(stored, value) for value in self._nodata]
        if self.padded:
            rows = np.where(np.logical_or.reduce(gaps), np.nan, stored) if gaps else stored
            return Strip(rows.astype(self.dtype, copy=False), None)
        if self.dtype.kind == "f" and not np.isfinite(stored).all():
            # In rows, as in any table, infinity is a mistake to be pointed out. In an image it is a gap.
            gaps.append(~np.isfinite(stored) if len(self.shape) == 2 else np.isnan(stored))
        lacking = np.ascontiguousarray(np.logical_or.reduce(gaps).T) if gaps else None
        return Strip(stored.astype(self.dtype, copy=False), lacking)


def _band_axis(shape: tuple[int, ...], imaging: Imaging, name: str) -> str:
    """The bands are last if that axis is the shortest, or the other two form a square. Else it asks."""
    first, middle, last = shape
    if imaging.band_axis or imaging.version_1:
        return imaging.band_axis or "last"
    if first != last and imaging.band_count in (first, last):
        return "first" if first == imaging.band_count else "last"
    # A small cut of a hyperspectral scene has more bands than columns.
    may_be_cut = first <= _MOST_BANDS and last >= _LEAST_WIDTH and middle <= 2 * last
    if first == middle and (first != last or last <= _MOST_CHANNELS):
        return "last"
    if last < middle and last <= max(first, _MOST_CHANNELS) and not may_be_cut:
        return "last"
    raise ValueError(
        f"{name} has the shape {shape}, which could be {first} bands of {last} × {middle} pixels, or {last} "
        f"bands of {middle} × {first}. Pass --band-axis first or --band-axis last."
    )
