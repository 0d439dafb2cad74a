"""GeoTIFFs, photos and whatever else GDAL reads, in strips of whole lines."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from gpuclust.data.checks import stored_type
from gpuclust.io import class_maps, gdal, masks
from gpuclust.io.bands import Band, Layer
from gpuclust.io.dataset import present, write_labels_npy, write_values_npy
from gpuclust.io.frames import Frame, misfit
from gpuclust.io.grids import Grid
from gpuclust.io.imaging import POSITION, band_code
from gpuclust.io.legends import Legend
from gpuclust.io.pixels import read_pixels
from gpuclust.io.reading import Reading, distinct, listing
from gpuclust.io.strips import Strip, StripDataset

#: The middles of red, green and blue in nanometres, and how far from one a band may be to stand for it.
_COLORS, _COLOR_WIDTH = {"red": 650, "green": 550, "blue": 470}, 50
#: So many pixels of each block are looked at for an untagged collar, and it is noted from this share on.
_FILL_SAMPLE, _FILL_SHARE = 4096, 0.005


class Raster(StripDataset):
    """One file with all bands, or several of one scene.

    Bands of other resolutions are aligned as they are read.
    """

    suffixes = (*class_maps.FORMATS, ".npy")
    first_label = 1

    def __init__(self, files: Mapping[Path, list[Band]], reading: Reading) -> None:
        self.name = next(iter(files)).name + f" and {len(files) - 1} more" * (len(files) > 1)
        self.notes = []
        #: What the numbers in a class map stand for, where that is not the number itself.
        self.legend: dict[int, object] = {}
        self._nodata, self._framing = reading.nodata_numbers(self.name), reading.framing
        self._complete_rows = reading.complete_rows
        self._frames: dict[tuple[Layer, ...], Frame] = {}
        self.bands = [band for bands in files.values() for band in bands]
        self.columns = distinct([name for path in files for name in _names(path, files[path], len(files))])
        self.named = len(files) == 1 and not any(map(POSITION.fullmatch, self.columns))
        self._choose(reading, range(len(self.bands)), "band")
        if not reading.columns:
            self._leave_out_marked(ask=reading.imaging.band_count is None)
        if not (reading.columns or reading.imaging.version_1):
            self._leave_out_masks(files)
        self._note_units(stored=reading.imaging.values == "stored")
        # Of bands that make no scene together, a model may yet choose some that do.
        if not (reading.columns or reading.imaging.version_1 or misfit(self.layers, self._framing)):
            self._leave_out_empty()

    @property
    def layers(self) -> tuple[Layer, ...]:
        return tuple(dict.fromkeys(self.bands[index].layer for index in self.chosen))

    @property
    def frame(self) -> Frame:
        """It follows the chosen bands, which a model may change."""
        if (layers := self.layers) not in self._frames:
            if fault := misfit(layers, self._framing):
                raise ValueError(
                    f"{fault}. Resample it, as with gdalwarp, or choose among {listing(self.columns)} "
                    "with --bands."
                )
            self._frames[layers] = frame = Frame.of(layers, self._framing, self.name)
            earlier = [note for each in self._frames.values() for note in each.notes]
            self.notes[:] = [note for note in self.notes if note not in earlier] + frame.notes
        return self._frames[layers]

    @property
    def grid(self) -> Grid:
        return self.frame.grid

    @property
    def shape(self) -> tuple[int, ...]:  # type: ignore[override]
        return self.grid.shape

    @property
    def dtype(self) -> np.dtype:  # type: ignore[override]
        bands = [self.bands[index] for index in self.chosen]
        return stored_type(np.result_type(*{"float64" if band.scaled else band.dtype for band in bands}))

    @property
    def roles(self) -> Sequence[str]:  # type: ignore[override]
        """Wavelengths win, since GDAL marks the first three bands of many files as red to blue."""
        bands = [self.bands[index] for index in self.chosen]
        wavelengths = np.array([band.wavelength or np.inf for band in bands])
        gaps = np.abs(wavelengths - np.array(list(_COLORS.values()))[:, None])
        colors = dict(zip(gaps.argmin(axis=1).tolist(), _COLORS, strict=True))
        if len(colors) == 3 and gaps.min(axis=1).max() <= _COLOR_WIDTH:
            return [colors.get(place, "undefined") for place in range(len(bands))]
        return [band.role for band in bands]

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

    def _leave_out_masks(self, files: Mapping[Path, list[Band]]) -> None:
        """Their values are codes. A scene of nothing else is meant as it is."""
        masking = [masks.masking_band(self._framing, path, bands) for path, bands in files.items()]
        coded = []
        for index in self.chosen:
            name = self.columns[index]
            is_mask = any(band is self.bands[index] for band in masking)
            if masks.is_quality_layer(name) or (is_mask and not masks.is_measured(name)):
                coded.append(index)
        if coded != self.chosen:
            self._leave_out(coded, "a mask or a layer of quality")

    def blocks(self) -> Iterator[np.ndarray]:
        """After the last, it notes a collar that no tag marks, as Sentinel-2's band files have."""
        bands = [self.bands[index] for index in self.chosen]
        marked = self._nodata or any(band.nodata is not None for band in bands)
        if marked or len(bands) < 2 or not self.grid.georeferenced:
            yield from super().blocks()
            return
        stored_zero = [band.offset for band in bands]
        n_seen = n_zero = 0
        for block in super().blocks():
            step = len(block) // _FILL_SAMPLE + 1
            n_rows, n_filled = _count_equal(block[::step], stored_zero)
            n_seen += step * n_rows
            n_zero += step * n_filled
            yield block
            del block  # Or it would stay while the next is read.
        if n_zero > _FILL_SHARE * n_seen:
            note = (
                f"About {n_zero / n_seen:.0%} of the pixels are stored as 0 in every band, and count as "
                "data. If they are missing, pass --nodata 0."
            )
            if note not in self.notes:
                self.notes.append(note)

    def why_empty(self) -> str:
        if not self.frame.hiders:
            return super().why_empty()
        hiders = " and ".join(each.name for each in self.frame.hiders)
        return f"No pixel of {self.name} that has all its values is left by {hiders}."

    def _note_units(self, stored: bool) -> None:
        if any(self.bands[index].scaled for index in self.chosen):
            physical = "Values are physical: the file's scales and offsets are applied."
            self.notes.append(
                "Values are as stored, without the file's scales and offsets." if stored else physical
            )
        if stored:
            self.bands = [replace(band, scale=1.0, offset=0.0) for band in self.bands]

    def _lines_per_strip(self) -> int:
        step, first = super()._lines_per_strip(), self.frame.finest
        if (under := self.frame.pixels_under) > 1:
            return max(1, int(step / under))
        # A block is decoded for each strip that meets it, so strips grow up to fourfold to hold whole ones.
        block = first.block[0]
        lines = math.ceil(block / math.ceil(block / (4 * step)))
        return max(1, step // lines) * lines

    def _strip(self, features: Sequence[int], top: int, bottom: int) -> Strip:
        grid = self.grid.lines(top, bottom)
        with gdal.quiet():
            pixels, lacking = read_pixels(
                [self.bands[index] for index in features], grid, self.dtype, self._nodata
            )
            for hider in self.frame.hiders:
                lacking |= hider.hides(grid)
        return Strip(pixels.reshape(-1, len(features)), lacking.reshape(len(features), -1))

    def check_output(self, path: Path, n_clusters: int) -> None:
        class_maps.check_format(path, self.grid, n_clusters, self.name)

    def write(self, path: Path, labels: Iterable[np.ndarray], colors: np.ndarray) -> None:
        if path.suffix.lower() == ".npy":
            write_labels_npy(path, self, labels)
            return
        dtype = np.min_scalar_type(len(colors))
        names = {number: str(name) for number, name in self.legend.items()}
        legend = Legend(dict(enumerate(map(tuple, colors.tolist()), 1)), names)
        classes = ((np.maximum(block, -1) + 1).astype(dtype) for block in labels)
        class_maps.write_class_map(path, self.grid, classes, legend, dtype)

    def write_values(self, path: Path, values: Iterable[np.ndarray], names: Sequence[str]) -> None:
        if path.suffix.lower() == ".npy":
            write_values_npy(path, self, values, len(names))
        else:
            class_maps.write_bands(path, self.grid, values, names)


def _count_equal(block: np.ndarray, row: list[float]) -> tuple[int, int]:
    """How many rows are whole, and how many of those equal `row`."""
    whole = present(block)[0]
    return len(whole), int(np.count_nonzero((whole == row).all(axis=1)))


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
