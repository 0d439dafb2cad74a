"""The bands of a raster: their names, and what the file says that their values mean."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from gpuclust.io import dataset, gdal
from gpuclust.io.grids import Grid
from gpuclust.io.imaging import Imaging
from gpuclust.io.reading import Reading

#: Drivers of pictures. Where those have no place on the ground, their alpha is opacity and nothing else.
_PICTURES = ("PNG", "GIF", "BIGGIF", "BMP", "WEBP", "TGA")
#: Drivers of arrays of any kind, which may as well hold a row for each sample as a line of pixels.
_ARRAYS = ("netCDF", "HDF4Image", "HDF5Image", "Zarr", "R")
#: What programs write for "opaque".
_OPAQUE = (1, 255, 32767, 65535)
#: Of the pixels that are not 0, a mask has at least the first share opaque: the rest are its soft edges. A
#: measured band has at most the second at that value, where it is saturated.
_MASK_SHARE, _SATURATED_SHARE = 3 / 4, 1 / 3
_WAVELENGTH_TAGS = ("wavelength", "central_wavelength_um", "central_wavelength", "netcdf_dim_wavelength")


@dataclass(frozen=True, eq=False)
class Layer:
    """What GDAL opens in one call: most files, or one variable or page of a file."""

    source: str
    #: For messages.
    name: str
    grid: Grid
    #: The lines and columns that are decoded together.
    block: tuple[int, int]
    #: Whether threads can share the work: its library allows that, and a block needs none of the others.
    divisible: bool
    #: The number of the band that holds opacity, if one does.
    alpha: int | None
    #: Whether that band could as well be a measured one.
    alpha_in_doubt: bool

    def opened(self) -> AbstractContextManager[Any]:
        """What has rasterio's `read`."""
        return gdal.reading(self.source)


@dataclass(frozen=True)
class Band:
    """A band of a layer, or one colour of a band that indexes a palette."""

    layer: Layer
    number: int
    #: The file's name for it, or "".
    description: str
    #: What it shows, such as "red" or "alpha".
    role: str
    dtype: str
    nodata: float | None
    #: The band whose GDAL mask it has, if that mask says more than nodata and alpha do.
    mask: int | None
    #: A stored value x stands for x × scale + offset.
    scale: float
    offset: float
    #: Whether the file lists it as bad.
    bad: bool
    #: Its middle, in nanometres, if the file tells.
    wavelength: float | None = None
    #: For a palette, the colour's value at each index; -1 where the entry is transparent.
    lookup: np.ndarray | None = None

    @property
    def scaled(self) -> bool:
        return (self.scale, self.offset) != (1, 0)


def find_bands(path: Path, reading: Reading, alone: bool) -> list[Band]:
    """The bands of a file, or of all its variables or pages. `alone`: it is not one of several band files."""
    with gdal.reading(gdal.source_of(path)) as file:
        _check_size(file, path)
        listed = file.tags(ns="SUBDATASETS")
        sources = [listed[f"SUBDATASET_{number + 1}_NAME"] for number in range(len(file.subdatasets))]
        if file.count:
            bands = _bands(file, path.name, reading, alone)
            has_pages = file.driver == "GTiff" and not reading.imaging.version_1
            return bands + _further_pages(sources[1:] if has_pages else [], bands[0].layer, reading)
    if not sources:
        raise ValueError(f"{path.name} has no bands.")
    if "SENTINEL2" in sources[0].partition(":")[0]:
        return _spectral_bands(sources, path, reading)
    maps = [source for source in sources if _is_map(source)]  # Not the bounds of a time, or the like.
    return [band for source in maps or sources for band in _variable(source, path, reading)]


def _is_map(source: str) -> bool:
    with gdal.reading(source) as file:
        return file.count > 0 and Grid.of(file).georeferenced


def _spectral_bands(sources: Sequence[str], path: Path, reading: Reading) -> list[Band]:
    """Those of a Sentinel-2 product, from blue up: without its picture, its aerosols and its classes."""
    bands: dict[float, Band] = {}
    by_number = replace(reading, imaging=Imaging(palette="indices"))
    for source in sources:
        if ":TCI:" in source or ":PREVIEW:" in source:
            continue
        with gdal.reading(source) as file:
            found = _bands(file, path.name, by_number, alone=False)
        for band in found:
            if band.wavelength and band.wavelength not in bands:
                name = band.description.partition(",")[0]
                # The product's specification keeps 0 for no data, and GDAL does not tag it.
                bands[band.wavelength] = replace(band, description=name, nodata=0)
    return [bands[wavelength] for wavelength in sorted(bands)]


def nanometres(wavelength: Any) -> float | None:
    """No band is under 100 nm, so a lesser number is in micrometres."""
    found = re.match(r"\s*(\d+\.?\d*)", str(wavelength))
    return float(found[1]) * (1000 if float(found[1]) < 100 else 1) if found else None


def _wavelength(file: Any, number: int) -> float | None:
    tags = {
        key.lower(): value for key, value in (file.tags(number) | file.tags(number, ns="IMAGERY")).items()
    }
    return nanometres(next((tags[key] for key in _WAVELENGTH_TAGS if key in tags), None))


def _further_pages(sources: Sequence[str], first: Layer, reading: Reading) -> list[Band]:
    """Image libraries write a stack of bands as the pages of a TIFF. A page of another size is a preview."""
    bands = []
    for source in sources:
        with gdal.reading(source) as page:
            if page.shape == first.grid.shape:
                bands += _bands(page, first.name, reading, alone=False, grid=first.grid)
    return bands


def _variable(source: str, path: Path, reading: Reading) -> list[Band]:
    name = source.rpartition(f'{path.name}"')[2].rpartition(f"{path.name}:")[2].strip(":/")
    with gdal.reading(source) as file:
        bands = _bands(file, f"{name} in {path.name}", reading, alone=False)
    if len(bands) == 1:
        return [replace(bands[0], description=name)]
    return [replace(band, description=band.description or f"{name} {band.number}") for band in bands]


def _check_size(file: Any, path: Path) -> None:
    """GDAL reads zeros for what a file of ENVI's lacks."""
    if file.driver == "ENVI" and file.tags(ns="ENVI").get("file_compression", "0") == "0":
        size, needed = os.path.getsize(path), gdal.raw_bytes(file)
        if size < needed and path.suffix.lower() != ".gz":
            raise ValueError(
                f"{path.name} is cut short: it has {size:,} bytes, and its header needs {needed:,}."
            )


def _bands(file: Any, name: str, reading: Reading, alone: bool, grid: Grid | None = None) -> list[Band]:
    if any("complex" in dtype for dtype in file.dtypes):
        raise ValueError(f"{name} holds complex numbers; convert them to amplitudes first.")
    layer = _layer(file, name, grid or Grid.of(file), reading)
    good = [1.0] * file.count if reading.imaging.version_1 else _good_flags(file, name)
    # Each of these asks GDAL about every band.
    fields = file.colorinterp, file.descriptions, file.dtypes, file.nodatavals, file.mask_flag_enums
    units = list(zip(file.scales, file.offsets, strict=True))
    bands: list[Band] = []
    for index, (color, description, dtype, nodata, flags) in enumerate(zip(*fields, strict=True)):
        number, masks = index + 1, {flag.name for flag in flags}
        role = "undefined" if color.name == "alpha" and number != layer.alpha else color.name
        if masks == {"per_dataset", "nodata"}:  # One colour is transparent, not each of its values.
            nodata = None
        mask = None if masks & {"all_valid", "alpha"} or masks == {"nodata"} else number
        if mask and "per_dataset" in masks and bands:
            mask = bands[0].mask or number
        band = Band(
            layer, number, description or "", role, dtype, nodata, mask, *units[index], not good[index]
        )
        band = replace(band, wavelength=_wavelength(file, number))
        if role == "palette" and _stands_for_colors(file, band, reading, alone):
            bands += _colors(band, _palette(file, number))
        else:
            bands.append(band)
    return bands


def _layer(file: Any, name: str, grid: Grid, reading: Reading) -> Layer:
    if file.driver in _ARRAYS and not grid.georeferenced:
        raise ValueError(
            f"{name} is an array with no place on the ground, which could be an image or rows of features. "
            "Save it as .npy, or as a GeoTIFF with gdal_translate."
        )
    roles = [color.name for color in file.colorinterp]
    alpha = roles.index("alpha") + 1 if "alpha" in roles else None
    opacity = _holds_opacity(file, alpha, grid, reading) if alpha else False
    return Layer(
        source=file.name,
        name=name,
        grid=grid,
        # A VRT's own blocks say nothing of those of its sources, which most often are tiles of up to 512.
        block=(512, file.width) if file.driver == "VRT" else file.block_shapes[0],
        divisible=file.driver in ("GTiff", "JP2OpenJPEG", "VRT"),
        alpha=None if opacity is False else alpha,
        alpha_in_doubt=opacity is None,
    )


def _good_flags(file: Any, name: str) -> list[float]:
    """ENVI's bad-band list, which has 1 for a good band and 0 for a bad one."""
    listed = {key.lower(): value for key, value in file.tags(ns="ENVI").items()}.get("bbl", "")
    flags = [float(flag) for flag in re.findall(r"[\d.]+(?:e[-+]?\d+)?", listed, re.IGNORECASE)]
    if flags and len(flags) != file.count:
        raise ValueError(f"The header of {name} is damaged: bbl lists {len(flags)} bands, not {file.count}.")
    return flags or [1.0] * file.count


def _holds_opacity(file: Any, number: int, grid: Grid, reading: Reading) -> bool | None:
    """Whether the values bear out a band's mark as alpha, or None if they leave it open.

    The mark alone proves little: GDAL gives it to the last of any four bands of 8 bits.
    """
    if reading.imaging.version_1 or (file.driver in _PICTURES and not grid.georeferenced):
        return True
    marks = [*reading.nodata_numbers(Path(file.name).name), file.nodatavals[number - 1]]
    n_valid = n_shown = n_opaque = 0
    levels = set()
    for values in _lines(file, number):
        valid = np.ones(values.shape, bool)
        for mark in marks:
            valid &= values != mark
        n_valid += int(np.count_nonzero(valid))
        shown = values[valid & (values > 0)]
        if shown.size:
            greatest = shown.max()
            levels |= {shown.min(), greatest}
            n_shown += shown.size
            n_opaque += int(np.count_nonzero(shown == greatest)) if greatest in _OPAQUE else 0
    if not n_valid:  # It is an empty band, and is left out as that.
        return False
    if n_opaque >= _MASK_SHARE * n_shown:
        return True
    if len(levels) == 1:  # If it is even all over, it tells nothing either way.
        return True if n_shown == n_valid else None
    return False if grid.georeferenced and n_opaque <= _SATURATED_SHARE * n_shown else None


def _lines(file: Any, number: int) -> Iterator[np.ndarray]:
    step = max(file.block_shapes[0][0], dataset.BLOCK_BYTES // (8 * file.width))
    for top in range(0, file.height, step):
        yield file.read(number, window=((top, min(top + step, file.height)), (0, file.width)))


def _palette(file: Any, number: int) -> np.ndarray:
    """(entries, 4): red, green, blue and opacity. A band can be marked as having one and lack it."""
    try:
        return np.array(list(file.colormap(number).values()))
    except ValueError:
        return np.empty((0, 4), int)


def _stands_for_colors(file: Any, band: Band, reading: Reading, alone: bool) -> bool:
    """Whether a palette holds a picture's colours. If not, it only displays the band's values."""
    imaging, palette = reading.imaging, _palette(file, band.number)
    if not len(palette) or imaging.palette:
        return bool(len(palette)) and imaging.palette == "colors"
    if imaging.version_1:
        return file.driver != "GTiff"
    if file.driver in _PICTURES or (alone and not band.layer.grid.georeferenced):
        return True
    if not alone or band.scaled or _is_ramp(palette):
        return False
    raise ValueError(
        f"{band.layer.name} has a palette, and could be a picture or a map of numbers. Pass --palette colors "
        "to cluster its colours, or --palette indices for the numbers."
    )


def _is_ramp(palette: np.ndarray) -> bool:
    """Whether most colours lie midway between their neighbours, as when a palette displays a quantity."""
    changes = np.flatnonzero(np.diff(palette[:, :3], axis=0).any(axis=1))
    used = palette[: changes.max(initial=0) + 1, :3]  # A TIFF fills its palette up with one colour.
    bends = np.abs(np.diff(used, 2, axis=0)).max(axis=1, initial=0)
    return int(np.count_nonzero(bends <= 2)) >= len(bends) / 2  # Rounding to 8 bits bends a line by up to 2.


def _colors(band: Band, palette: np.ndarray) -> list[Band]:
    plain = replace(band, description="", scale=1.0, offset=0.0)
    return [
        replace(plain, role=color, lookup=np.where(palette[:, 3] > 0, palette[:, channel], -1))
        for channel, color in enumerate(("red", "green", "blue"))
    ]
