"""Reads a class map, ours or another program's, in strips."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from gpuclust.io import aligning, class_maps, gdal, stores
from gpuclust.io.bands import Band
from gpuclust.io.dataset import marked
from gpuclust.io.grids import Grid, Window
from gpuclust.io.legends import LAST_CLASS, Legend
from gpuclust.plots.canvas import colors

#: Of a reference, the part under the map is kept, and a rim of so many pixels for the edges that bend.
_RIM = 64


class ClassMap:
    """One band of whole numbers. Opening it counts the pixels of each class, which takes a pass.

    Pixels are read as *codes*: 0 for nodata, and else the place of the class in `classes`, from 1.

    `nodata` adds to the file's own. With `under`, the map is cut to what lies under that grid, so that the
    pass over a continent's map takes no longer than that over a scene's.
    """

    def __init__(self, path: Path, nodata: Sequence[int] = (), under: Grid | None = None) -> None:
        if not path.exists():
            raise ValueError(f"There is no file {path}.")
        self.name = path.name
        stored = self._open(stores.raster_at(path) or path)
        self._marks = [*nodata] if self._nodata is None else [*nodata, self._nodata]
        self._corner = (0, 0)
        if under is not None:
            self._cut_to(under)
        counts = self._count()
        if not counts:
            where = "" if under is None else " where the map lies"
            raise ValueError(f"Every pixel of {self.name} is nodata{where}.")
        self.classes = np.array(sorted(counts), np.int64)
        self.sizes = np.array([counts[number] for number in self.classes.tolist()], np.int64)
        self.code_type = np.min_scalar_type(len(counts))
        usual = dict(zip(self.classes.tolist(), map(tuple, colors(len(counts)).tolist()), strict=True))
        self.legend = Legend(usual | dict(stored.colors), stored.names)

    def _open(self, path: Path) -> Legend:
        self._source = gdal.source_of(path)
        #: Set if xarray reads it, and not GDAL.
        self._band: Band | None = None
        if stores.is_for_xarray(path):
            bands = stores.bands_of_store(path)
            self._require_one_band(len(bands))
            self._band = bands[0]
            self.grid = bands[0].layer.grid
            self._nodata = bands[0].nodata
            return Legend({}, {})
        with gdal.quiet(), gdal.reading(self._source) as file:
            self._require_one_band(file.count or len(file.subdatasets))
            self.grid = Grid.of(file)
            self._nodata = file.nodata
            self._masked = "per_dataset" in {flag.name for flag in file.mask_flag_enums[0]}
            return Legend.of(file)

    def _require_one_band(self, count: int) -> None:
        if count != 1:
            raise ValueError(f"A class map has one band, and {self.name} has {count}.")

    def _cut_to(self, grid: Grid) -> None:
        if not (self.grid.on_map and grid.on_map):
            return
        turned = aligning.around_the_globe(self.grid)
        windows = [window for each in turned if (window := aligning.window_over(each, grid, _RIM))]
        if len(windows) == 1:
            (top, _), (left, _) = windows[0]
            self._corner = top, left
            self.grid = self.grid.cut(windows[0])

    def likely_nodata(self) -> list[int]:
        """The unnamed classes that programs write for nodata, unless the file has told what that is."""
        classes = set(self.classes.tolist())
        usual = {number for number in classes if number <= 0}
        usual |= {last for last in (255, 65535) if last in classes and last - 1 not in classes}
        return sorted(usual - self.legend.names.keys()) if self._nodata is None else []

    def codes(self, window: Window) -> np.ndarray:
        values, missing = self._read(window)
        if values.dtype.kind == "u" and values.itemsize <= 2:
            table = np.zeros(np.iinfo(values.dtype).max + 1, self.code_type)
            table[self.classes] = np.arange(1, len(self.classes) + 1)
            codes = table[values]
        else:
            codes = (np.searchsorted(self.classes, values) + 1).astype(self.code_type)
        codes[missing] = 0
        return codes

    def lines(self, top: int, bottom: int) -> np.ndarray:
        return self.codes(((top, bottom), (0, self.grid.shape[1])))

    def strips(self) -> Iterator[np.ndarray]:
        return (self.lines(*span) for span in self.grid.strips())

    def on(self, grid: Grid) -> np.ndarray:
        """The code nearest to each pixel of another grid."""
        return aligning.by_nearest(self.codes, self.grid, grid)

    def lay_over(self, grid: Grid, name: str) -> None:
        """Refuse a grid that it misses. One of its own size stands for it, if either has no place."""
        if self.grid.shape == grid.shape and not (self.grid.on_map and grid.on_map):
            self.grid = grid
        aligning.require_overlap(self.grid, grid, self.name, name)

    def write(self, path: Path, codes: Iterable[np.ndarray], numbers: np.ndarray, legend: Legend) -> None:
        """A map on the same grid, in which code i + 1 is the class `numbers[i]`, and code 0 is nodata."""
        nodata = self._nodata_beside(numbers)
        table = np.append(nodata, numbers)
        dtype = np.min_scalar_type(table.max()) if table.min() >= 0 else np.dtype(np.int32)
        named = {number: name for number, name in legend.names.items() if 0 <= number <= LAST_CLASS}
        colored = {number: legend.colors[number] for number in numbers.tolist()}
        last_class = int(table.max()) if table.min() >= 0 else 2**31
        class_maps.check_format(path, self.grid, last_class, self.name)
        table = table.astype(dtype)
        strips = (table[each] for each in codes)
        class_maps.write_class_map(path, self.grid, strips, Legend(colored, named), dtype, nodata)

    def _nodata_beside(self, numbers: np.ndarray) -> int:
        """0, unless that is a class."""
        return next(each for each in (0, 255, 65535, 2**31 - 1) if each not in numbers)

    def _read(self, window: Window) -> tuple[np.ndarray, np.ndarray]:
        """The values, and which are missing."""
        (top, bottom), (left, right) = window
        down, across = self._corner
        window = (top + down, bottom + down), (left + across, right + across)
        missing = np.zeros((bottom - top, right - left), bool)
        if self._band is not None:
            with self._band.layer.opened() as file:
                values = file.read([1], window=window)[0]
        else:
            with gdal.quiet(), gdal.reading(self._source) as file:
                values = file.read(1, window=window)
                if self._masked:
                    missing = file.read_masks(1, window=window) == 0
        for mark in self._marks:
            missing |= marked(values, mark)
        if values.dtype.kind == "f":
            missing |= np.isnan(values)
        return values, missing

    def _count(self) -> Counter[int]:
        counts = Counter[int]()
        for span in self.grid.strips():
            values, missing = self._read((span, (0, self.grid.shape[1])))
            values = values[~missing] if missing.any() else values.ravel()
            if values.dtype.kind == "u" and values.itemsize <= 2:
                sizes = np.bincount(values)
                found = np.flatnonzero(sizes)
                sizes = sizes[found]
            else:
                found, sizes = np.unique(values, return_counts=True)
            wrong = found[(np.abs(found.astype(np.float64)) >= 2**31 - 1) | (found != np.round(found))]
            if len(wrong):
                raise ValueError(
                    f"{self.name} is no class map: it holds {wrong[0]:g}. If that marks nodata, tag it so."
                )
            counts.update(dict(zip(found.astype(np.int64).tolist(), sizes.tolist(), strict=True)))
            if len(counts) > LAST_CLASS:
                raise ValueError(f"{self.name} is no class map: it has over {LAST_CLASS:,} values.")
        return counts
