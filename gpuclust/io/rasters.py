"""GeoTIFFs, photos and whatever else GDAL reads, in strips of whole lines."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from gpuclust.data.checks import stored_type
from gpuclust.io import class_maps, gdal
from gpuclust.io.bands import Band, Layer, find_bands
from gpuclust.io.dataset import marked, write_labels_npy, write_values_npy
from gpuclust.io.grids import Grid
from gpuclust.io.imaging import POSITION, band_code
from gpuclust.io.reading import Reading, distinct, listing
from gpuclust.io.strips import Strip, StripDataset
from gpuclust_cpu import threads

#: A thread opens the file anew, which pays from about this many values on.
_VALUES_PER_THREAD = 1 << 19

#: The first and last line of a window, and its first and last column; the last are not part of it.
Window = tuple[tuple[int, int], tuple[int, int]]


class Raster(StripDataset):
    """One file with all bands, or several on one grid."""

    suffixes = (*class_maps.FORMATS, ".npy")
    first_label = 1

    def __init__(self, paths: Sequence[Path], reading: Reading) -> None:
        self.name = paths[0].name + f" and {len(paths) - 1} more" * (len(paths) > 1)
        self.notes = []
        #: What the numbers in a class map stand for, where that is not the number itself.
        self.legend: dict[int, object] = {}
        self._nodata = reading.nodata_numbers(self.name)
        self._complete_rows = reading.complete_rows
        with gdal.quiet():
            files = {path: find_bands(path, reading, alone=len(paths) == 1) for path in paths}
        self.bands = [band for bands in files.values() for band in bands]
        self.columns = distinct([name for path in files for name in _names(path, files[path], len(files))])
        self.named = len(files) == 1 and not any(map(POSITION.fullmatch, self.columns))
        self._choose(reading, range(len(self.bands)), "band")
        if not reading.columns:
            self._leave_out_marked(ask=reading.imaging.band_count is None)
        self._note_units(stored=reading.imaging.values == "stored")
        # Of bands on several grids, a model may yet choose some that share one.
        if not (reading.columns or reading.imaging.version_1 or self._misfit()):
            self._leave_out_empty()

    @property
    def grid(self) -> Grid:
        return self.bands[self.chosen[0]].layer.grid

    @property
    def shape(self) -> tuple[int, ...]:  # type: ignore[override]
        return self.grid.shape

    @property
    def dtype(self) -> np.dtype:  # type: ignore[override]
        bands = [self.bands[index] for index in self.chosen]
        return stored_type(np.result_type(*{"float64" if band.scaled else band.dtype for band in bands}))

    @property
    def roles(self) -> Sequence[str]:  # type: ignore[override]
        return [self.bands[index].role for index in self.chosen]

    @property
    def bad_bands(self) -> Sequence[str]:  # type: ignore[override]
        return [self.columns[index] for index in self.chosen if self.bands[index].bad]

    @property
    def n_columns(self) -> int:
        return sum(band.role != "alpha" or band.layer.alpha_in_doubt for band in self.bands)

    def _leave_out_marked(self, ask: bool) -> None:
        """Without `ask`, a band that may be alpha is left out until a model takes it."""
        alpha = [index for index in self.chosen if self.bands[index].role == "alpha"]
        for index in alpha:
            if ask and self.bands[index].layer.alpha_in_doubt:
                raise ValueError(
                    f"In {self.name}, {self.columns[index]} is marked as alpha, but varies as data does. "
                    f"If it is data, pass --bands 1-{len(self.bands)}; if not, --exclude {index + 1}."
                )
        self._leave_out(alpha, "alpha, which masks")
        self._leave_out([index for index in self.chosen if self.bands[index].bad], "listed as bad")
        if not self.chosen:
            raise ValueError(f"Every band of {self.name} is alpha, or listed as bad. Name some with --bands.")

    def _misfit(self) -> str | None:
        """What keeps the chosen bands from forming one scene, if anything does."""
        first, *others = dict.fromkeys(self.bands[index].layer for index in self.chosen)
        for layer in others:
            if difference := first.grid.difference(layer.grid):
                return (
                    f"{layer.name} is not on the grid of {first.name}: {difference}. Resample it, as with "
                    f"gdalwarp, or choose among {listing(self.columns)} with --bands."
                )
        return None

    def _spans(self) -> list[tuple[int, int]]:
        if misfit := self._misfit():
            raise ValueError(misfit)
        return super()._spans()

    def _note_units(self, stored: bool) -> None:
        if any(self.bands[index].scaled for index in self.chosen):
            physical = "Values are physical: the file's scales and offsets are applied."
            self.notes.append(
                "Values are as stored, without the file's scales and offsets." if stored else physical
            )
        if stored:
            self.bands = [replace(band, scale=1.0, offset=0.0) for band in self.bands]

    def _lines_per_strip(self) -> int:
        step, block = super()._lines_per_strip(), self.bands[self.chosen[0]].layer.block[0]
        # A block is decoded for each strip that meets it, so strips grow up to fourfold to hold whole ones.
        lines = math.ceil(block / math.ceil(block / (4 * step)))
        return max(1, step // lines) * lines

    def _strip(self, features: Sequence[int], top: int, bottom: int) -> Strip:
        width = self.shape[1]
        pixels = np.empty((bottom - top, width, len(features)), self.dtype)
        lacking = np.zeros((len(features), bottom - top, width), bool)
        layers: dict[Layer, dict[int, Band]] = {}
        for place, index in enumerate(features):
            layers.setdefault(self.bands[index].layer, {})[place] = self.bands[index]
        jobs = [(layer, window) for layer in layers for window in _windows(layer, top, bottom, pixels.size)]

        def read(worker: int, job: int, stop: int) -> None:
            layer, window = jobs[job]
            lines, columns = slice(window[0][0] - top, window[0][1] - top), slice(*window[1])
            with gdal.reading(layer.source) as file:
                _read_values(file, layers[layer], window, pixels[lines, columns])
                _read_masks(file, layers[layer], window, lacking[:, lines, columns])
            for place, band in layers[layer].items():
                _decode(band, self._nodata, pixels[lines, columns, place], lacking[place, lines, columns])

        with gdal.quiet():
            threads.run(read, len(jobs), 1, workers=None if all(layer.divisible for layer in layers) else 1)
        return Strip(pixels.reshape(-1, len(features)), lacking.reshape(len(features), -1))

    def check_output(self, path: Path, n_clusters: int) -> None:
        if path.suffix.lower() != ".png":
            return
        if n_clusters > 255:
            raise ValueError(f"A PNG holds 255 classes, not {n_clusters:,}; write a .tif.")
        if self.grid.geolocation and self.grid.transform.is_identity:
            raise ValueError(f"A PNG cannot hold the geolocation of the swath {self.name}; write a .tif.")

    def write(self, path: Path, labels: Iterable[np.ndarray], colors: np.ndarray) -> None:
        if path.suffix.lower() == ".npy":
            write_labels_npy(path, self, labels)
            return
        class_maps.write_class_map(path, self.grid, labels, colors, self.legend)

    def write_values(self, path: Path, values: Iterable[np.ndarray], names: Sequence[str]) -> None:
        if path.suffix.lower() == ".npy":
            write_values_npy(path, self, values, len(names))
        else:
            class_maps.write_bands(path, self.grid, values, names)


def _names(path: Path, bands: list[Band], n_files: int) -> list[str]:
    names = [band.description or f"band {number}" for number, band in enumerate(bands, 1)]
    if len(bands) == 1 and (n_files > 1 or (POSITION.fullmatch(names[0]) and band_code(path.stem))):
        return [path.name if POSITION.fullmatch(path.stem) else path.stem]  # Its number is no position.
    if n_files == 1:
        return names
    return [
        f"{path.stem} {name if band.lookup is None else band.role}"
        for name, band in zip(names, bands, strict=True)
    ]


def _windows(layer: Layer, top: int, bottom: int, n_values: int) -> list[Window]:
    """A strip in pieces of whole blocks, one for each thread: side by side if the blocks are tiles."""
    (block_height, block_width), width = layer.block, layer.grid.shape[1]
    count = min(threads.thread_count(), 1 + n_values // _VALUES_PER_THREAD) if layer.divisible else 1
    if block_width < width:
        return [((top, bottom), columns) for columns in _cut(0, width, block_width, count)]
    return [(lines, (0, width)) for lines in _cut(top, bottom, block_height, count)]


def _cut(start: int, stop: int, block: int, count: int) -> list[tuple[int, int]]:
    step = math.ceil((stop - start) / block / count) * block
    return [(first, min(first + step, stop)) for first in range(start, stop, step)]


def _read_values(file: Any, bands: dict[int, Band], window: Window, pixels: np.ndarray) -> None:
    """Fill the places of one layer's bands in `pixels`, which is (lines, columns, features)."""
    places, numbers = list(bands), [band.number for band in bands.values()]
    if len({band.dtype for band in bands.values()}) > 1:
        for place, number in zip(places, numbers, strict=True):
            pixels[..., place] = file.read(number, window=window)
    elif len(bands) == pixels.shape[2]:
        file.read(numbers, out=pixels.transpose(2, 0, 1), window=window)  # GDAL interleaves; no copy is made.
    else:
        pixels[..., places] = file.read(numbers, window=window).transpose(1, 2, 0)


def _read_masks(file: Any, bands: dict[int, Band], window: Window, lacking: np.ndarray) -> None:
    """Mark what a layer's masks hide. Its alpha is a mask unless it is one of the features."""
    alpha = next(iter(bands.values())).layer.alpha
    if alpha and all(band.number != alpha for band in bands.values()):
        lacking[list(bands)] |= file.read(alpha, window=window) == 0
    for mask in {band.mask for band in bands.values()} - {None}:
        places = [place for place, band in bands.items() if band.mask == mask]
        lacking[places] |= file.read_masks(mask, window=window) == 0


def _decode(band: Band, nodata: Sequence[float], values: np.ndarray, lacking: np.ndarray) -> None:
    """Turn a band's stored values into what they stand for, and mark the missing ones; both in place."""
    floating = np.dtype(band.dtype).kind == "f"
    if band.nodata is not None and not math.isnan(band.nodata):
        lacking |= _near(values, band) if floating else marked(values, band.nodata)
    if band.lookup is not None:
        colors = band.lookup.take(values.astype(np.intp), mode="clip")
        lacking |= colors < 0
        values[...] = colors
    for value in nodata:
        lacking |= marked(values.astype(band.dtype, copy=False) if floating else values, value)
    if band.scaled:
        with np.errstate(over="ignore", invalid="ignore"):
            values *= band.scale
            values += band.offset
    if floating or band.scaled:
        lacking |= ~np.isfinite(values)


def _near(values: np.ndarray, band: Band) -> np.ndarray:
    """GDAL's nodata mask of a floating band, without decoding the file again as GDAL would.

    It allows a few last digits of float32, and its sum overflows for a nodata near the type's extreme. So
    -3.4e38, as files state it, covers the least float32, which they hold.
    """
    with np.errstate(over="ignore", invalid="ignore"):
        stored, nodata = values.astype(band.dtype, copy=False), np.dtype(band.dtype).type(band.nodata)
        close = np.abs(stored - nodata) < 2 * np.finfo(np.float32).eps * np.abs(stored + nodata)
    return close | marked(stored, float(nodata))
