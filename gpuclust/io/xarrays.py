"""The bands of xarray's arrays, lazy or backed by Dask."""

import itertools
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from gpuclust.extras import require
from gpuclust.io.bands import Band, Layer, nanometres
from gpuclust.io.grids import Grid, Window

ACROSS, DOWN = ("x", "lon", "longitude", "easting"), ("y", "lat", "latitude", "northing")
_NODATA_TAGS = ("_FillValue", "nodata", "missing_value")


@dataclass(frozen=True, eq=False)
class ArrayLayer(Layer):
    array: Any = None
    #: The dimensions of the lines and of the columns. All others are bands.
    axes: tuple[str, ...] = ()

    @contextmanager
    def opened(self) -> Iterator[Any]:
        yield self

    def read(self, numbers: list[int], window: Window, out: np.ndarray | None = None) -> np.ndarray:
        """As rasterio's. Only what is asked for is computed."""
        others = _band_dims(self.array, self.axes)
        places = np.unravel_index(np.array(numbers) - 1, list(others.values())) if others else ()
        wanted: dict[str, Any] = {axis: slice(*span) for axis, span in zip(self.axes, window, strict=True)}
        picks = []
        for dim, along in zip(others, places, strict=True):
            wanted[dim], pick = np.unique(along, return_inverse=True)
            picks.append(pick)
        # To transpose it unread, xarray would make an index for every value: 60 times the memory of int16.
        part = self.array.variable.isel(wanted).compute().transpose(*others, *self.axes).values
        values = part[tuple(picks)] if picks else part[None]
        marks = _stored_marks(self.array)
        if len(marks) > 1:  # A band has one nodata.
            values = np.where(np.isin(values, marks[1:]), marks[0], values)
        values = values.astype(_value_type(self.array), copy=False)
        if out is not None:
            out[...] = values
        return values


def _band_dims(array: Any, axes: Sequence[str]) -> dict[str, int]:
    """And their lengths."""
    return {dim: length for dim, length in array.sizes.items() if dim not in axes}


def _value_type(array: Any) -> np.dtype:
    """Classic NetCDF has no unsigned types, so a tag says when a signed one stands for one."""
    unsigned = array.dtype.kind == "i" and str(array.attrs.get("_Unsigned")).lower() == "true"
    return np.dtype(f"u{array.dtype.itemsize}") if unsigned else array.dtype


def _stored_marks(array: Any) -> list[float]:
    """The values that stand for a missing one."""
    tagged = [array.attrs[key] for key in _NODATA_TAGS if array.attrs.get(key) is not None]
    return list(dict.fromkeys(float(mark) for marks in tagged for mark in np.ravel(marks)))


def _nodata(array: Any) -> float | None:
    marks = _stored_marks(array)
    if marks and _value_type(array) != array.dtype:
        return marks[0] % 2 ** (8 * array.dtype.itemsize)
    return marks[0] if marks else None


def xarray() -> Any:
    require("rioxarray", "xarray", "Reading what xarray made")  # It gives arrays their `rio`.
    return require("xarray", "xarray", "Reading what xarray made")


def files_behind(data: Any) -> list[Path]:
    """The files that xarray remembers to have opened for it. Other objects have none."""
    if not hasattr(data, "coords"):
        return []
    arrays = [data, *getattr(data, "data_vars", {}).values()]
    return [Path(array.encoding["source"]) for array in arrays if array.encoding.get("source")]


def bands_of(data: Any, name: str) -> list[Band]:
    """Those of a DataArray, or of all variables of a Dataset that are maps."""
    if isinstance(data, xarray().DataArray):
        return _bands(data, name, "")
    images = {key: array for key, array in data.data_vars.items() if array.ndim >= 2}
    maps = {key: array for key, array in images.items() if named_axes(array.dims)} or images
    if not maps:
        raise ValueError(f"{name} has no variable with lines and columns.")
    return [band for key, array in maps.items() for band in _bands(array, f"{key} in {name}", str(key))]


def named_axes(dims: Sequence[str]) -> tuple[str, str] | None:
    """Those of the lines and of the columns, if their names tell."""
    down = [dim for dim in dims if str(dim).lower() in DOWN]
    across = [dim for dim in dims if str(dim).lower() in ACROSS]
    return (down[0], across[0]) if down and across else None


def _bands(array: Any, name: str, variable: str) -> list[Band]:
    if array.ndim < 2 or array.dtype.kind not in "biuf" or not array.size:
        raise ValueError(
            f"{name} must hold real numbers in lines and columns, not {array.dtype} in {array.shape}."
        )
    axes = named_axes(array.dims) or array.dims[-2:]
    grid = _grid(array, axes, name)
    stored_lines = array.encoding.get("preferred_chunks", {}).get(axes[0], 1)
    block = array.chunksizes.get(axes[0], [stored_lines])[0], grid.shape[1]
    layer = ArrayLayer(
        name, name, grid, block, divisible=False, alpha=None, alpha_in_doubt=False, array=array, axes=axes
    )
    count = math.prod(_band_dims(array, axes).values())
    scales = _for_each_band(array, array.attrs.get("scales", array.attrs.get("scale_factor", 1.0)), count)
    offsets = _for_each_band(array, array.attrs.get("offsets", array.attrs.get("add_offset", 0.0)), count)
    if scales is None or offsets is None:
        raise ValueError(
            f"The scales or offsets of {name} do not fit its {count} bands. Open it with mask_and_scale=True."
        )
    titles = _names(array, axes, variable, count)
    wavelengths = _wavelengths(array, count)
    plain = Band(
        layer,
        1,
        "",
        "undefined",
        _value_type(array).name,
        _nodata(array),
        mask=None,
        scale=1,
        offset=0,
        bad=False,
    )
    return [
        replace(
            plain,
            number=at + 1,
            description=titles[at],
            scale=scales[at],
            offset=offsets[at],
            wavelength=wavelengths[at],
        )
        for at in range(count)
    ]


def _for_each_band(array: Any, tag: Any, count: int) -> list[Any] | None:
    """A tag of one value, or of one for each band; None if it is neither.

    rioxarray lists a file's bands in its tags, and leaves those as they are when some bands are picked.
    """
    listed = np.ravel(tag).tolist()
    if len(listed) == 1:
        return listed * count
    numbers = np.ravel(array["band"]).tolist() if "band" in array.coords else []
    if len(numbers) == count and all(number in range(1, len(listed) + 1) for number in numbers):
        return [listed[int(number) - 1] for number in numbers]
    return listed if len(listed) == count else None


def _grid(array: Any, axes: tuple[str, ...], name: str) -> Grid:
    for dim in set(axes) & array.coords.keys():
        places = array[dim].values.astype(np.float64)
        even, step = np.linspace(places[0], places[-1], len(places), retstep=True)
        if np.abs(places - even).max() > abs(step) / 2:  # Less is float32's rounding, or a Gaussian grid.
            raise ValueError(f"The {dim} of {name} has uneven steps, so it is no raster. Resample it first.")
    down, across = axes
    shape = array.sizes[down], array.sizes[across]
    place = array.copy(deep=False).rio.set_spatial_dims(across, down).rio
    transform = place.transform(recalc=down in array.coords and min(shape) > 1)
    return Grid.plain(shape, place.crs or _implied_crs(array, down), transform)


def _implied_crs(array: Any, down: str) -> Any:
    """Where rioxarray finds none: that which GDAL writes in Zarr, or else that of latitudes."""
    from rasterio.crs import CRS

    if isinstance(stated := array.attrs.get("_CRS"), dict) and "wkt" in stated:
        return CRS.from_wkt(stated["wkt"])
    return CRS.from_epsg(4326) if str(down).lower().startswith("lat") else None


def _names(array: Any, axes: tuple[str, ...], variable: str, count: int) -> list[str]:
    """Each band's place along the other dimensions; "" if that is only its number."""
    if count == 1:
        return [variable]
    titles = array.attrs.get("long_name")
    if isinstance(titles, tuple | list) and (own := _for_each_band(array, titles, count)):
        return [title or "" for title in own]
    marks = [
        array.get_index(dim).astype(str) if dim in array.coords else map(str, range(1, length + 1))
        for dim, length in _band_dims(array, axes).items()
        if length > 1
    ]
    names = [" ".join(each) for each in itertools.product(*marks)]
    if variable:
        return [f"{variable} {name}" for name in names]
    return [""] * count if all(name.isdecimal() and int(name) <= count for name in names) else names


def _wavelengths(array: Any, count: int) -> list[float | None]:
    found = next((array[key].values for key in array.coords if "wavelength" in str(key).lower()), None)
    values = np.ravel(array.attrs.get("wavelength") if found is None else found)
    return [nanometres(value) for value in values] if len(values) == count else [None] * count


def as_data_array(classes: np.ndarray, grid: Grid, like: Layer) -> Any:
    """A class map. On the grid of an array that came from xarray, it has that array's own coordinates."""
    from rioxarray.rioxarray import affine_to_coords

    if isinstance(like, ArrayLayer) and like.grid == grid:
        dims = like.axes
        coords = {dim: like.array[dim].variable for dim in dims if dim in like.array.coords}
    else:
        dims = ("y", "x")
        coords = affine_to_coords(grid.transform, *grid.shape[::-1]) if grid.transform.is_rectilinear else {}
    result = xarray().DataArray(classes, coords, dims, name="class")
    result.rio.set_spatial_dims(dims[1], dims[0], inplace=True)
    if grid.crs:
        result.rio.write_crs(grid.crs, inplace=True)
    if grid.on_map:
        result.rio.write_transform(grid.transform, inplace=True)
    return result.rio.write_nodata(0, inplace=True)
