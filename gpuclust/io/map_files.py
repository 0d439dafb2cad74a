"""Reads a class map, ours or another program's, in strips."""

from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from gpuclust.io import aligning, class_maps, gdal
from gpuclust.io.grids import Grid, Window
from gpuclust.io.legends import LAST_CLASS, Legend
from gpuclust.plots.canvas import colors


class ClassMap:
    """One band of whole numbers. Opening it counts the pixels of each class, which takes a pass.

    Pixels are read as *codes*: 0 for nodata, and else the place of the class in `classes`, from 1.
    """

    def __init__(self, path: Path) -> None:
        if not path.exists():
            raise ValueError(f"There is no file {path}.")
        self.name, self._source = path.name, gdal.source_of(gdal.find_raster(path) or path)
        with gdal.quiet(), gdal.reading(self._source) as file:
            if file.count != 1:
                raise ValueError(f"A class map has one band, and {self.name} has {file.count}.")
            self.grid, self._nodata, stored = Grid.of(file), file.nodata, Legend.of(file)
            self._masked = "per_dataset" in {flag.name for flag in file.mask_flag_enums[0]}
        counts = self._count()
        self.classes = np.array(sorted(counts), np.int64)
        self.sizes = np.array([counts[number] for number in self.classes.tolist()], np.int64)
        self.code_type = np.min_scalar_type(len(counts))
        usual = dict(zip(self.classes.tolist(), map(tuple, colors(len(counts)).tolist()), strict=True))
        self.legend = Legend(usual | dict(stored.colors), stored.names)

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
        class_maps.check_format(path, self.grid, int(table.max()) if table.min() >= 0 else 2**31, self.name)
        table = table.astype(dtype)
        class_maps.write_class_map(
            path, self.grid, (table[each] for each in codes), Legend(colored, named), dtype, nodata
        )

    def _nodata_beside(self, numbers: np.ndarray) -> int:
        """0, unless that is a class."""
        return next(each for each in (0, 255, 65535, 2**31 - 1) if each not in numbers)

    def _read(self, window: Window) -> tuple[np.ndarray, np.ndarray]:
        with gdal.quiet(), gdal.reading(self._source) as file:
            values = file.read(1, window=window)
            missing = file.read_masks(1, window=window) == 0 if self._masked else np.zeros(values.shape, bool)
        if self._nodata is not None:
            missing |= values == self._nodata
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
                found, sizes = np.flatnonzero(sizes), sizes[sizes > 0]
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
        if not counts:
            raise ValueError(f"Every pixel of {self.name} is nodata.")
        return counts
