"""The bands of xarray's arrays, lazy or backed by Dask, and so of Zarr stores."""

import itertools
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from gpuclust.extras import require
from gpuclust.io import gdal
from gpuclust.io.bands import Band, Layer, nanometres
from gpuclust.io.grids import Grid, Window

_ACROSS, _DOWN = ("x", "lon", "longitude", "easting"), ("y", "lat", "latitude", "northing")
_STORE_FILES = ("zarr.json", ".zgroup", ".zarray")


@dataclass(frozen=True, eq=False)
class ArrayLayer(Layer):
    #: With the lines and the columns as its last two dimensions. All before them are bands.
    array: Any = None

    @contextmanager
    def opened(self) -> Iterator[Any]:
        yield self

    def read(self, numbers: list[int], window: Window, out: np.ndarray | None = None) -> np.ndarray:
        """As rasterio's. Only what is asked for is computed."""
        part = self.array.variable[..., slice(*window[0]), slice(*window[1])]
        places = np.array(numbers) - 1
        if part.ndim == 2:
            values = part.values[None]
        else:
            indices = zip(part.dims, np.unravel_index(places, part.shape[:-2]), strict=False)
            values = (
                part.isel({name: type(part)("_", index) for name, index in indices})
                .transpose("_", ...)
                .values
            )
        if out is not None:
            out[...] = values
        return values


def xarray() -> Any:
    require("rioxarray", "xarray", "Reading what xarray made")  # It gives arrays their `rio`.
    return require("xarray", "xarray", "Reading what xarray made")


def is_zarr(path: Path) -> bool:
    return any((path / name).is_file() for name in _STORE_FILES)


def is_for_xarray(path: Path) -> bool:
    """Whether it is a store that GDAL would misread.

    In Zarr, GDAL misses the CRS that xarray writes. In NetCDF it trusts a GeoTransform over the coordinates,
    and xarray leaves that as it was when an array is cut or thinned.
    """
    if is_zarr(path):
        return True
    with gdal.quiet(), gdal.reading(gdal.source_of(path)) as file:
        if file.driver not in ("netCDF", "HDF5") or "NC_GLOBAL#GDAL" in file.tags():
            return False
        sources = [*file.subdatasets] or [file.name]
    for source in sources:
        with gdal.quiet(), gdal.reading(source) as file:
            if any(key.endswith("#GeoTransform") for key in file.tags()):
                return True
    return False


def bands_of_store(path: Path) -> list[Band]:
    """The variables come in the order of their names, since a Zarr store has none of its own."""
    engine = {"engine": "zarr", "consolidated": False} if is_zarr(path) else {"engine": "netcdf4"}
    require("zarr" if is_zarr(path) else "netCDF4", "xarray", f"Reading {path.name}")
    try:
        store = xarray().open_dataset(
            path.absolute(), chunks=None, mask_and_scale=False, decode_coords="all", **engine
        )
    except (KeyError, ValueError, OSError) as error:
        raise ValueError(f"{path.name} is damaged, or has no named dimensions: {error}") from error
    store = store[sorted(store.data_vars, key=lambda name: re.sub(r"\d+", lambda run: run[0].zfill(9), name))]
    for name in store.sizes.keys() & store.coords.keys():
        if name.lower() in _DOWN and store[name][0] < store[name][-1]:  # North is up, as GDAL has it.
            store = store.isel({name: slice(None, None, -1)})
    bands = bands_of(store, path.name)
    if not bands[0].layer.grid.on_map:
        raise ValueError(
            f"{path.name} has no place on the ground, and could be an image or rows. Save it as .npy."
        )
    return bands


def bands_of(data: Any, name: str) -> list[Band]:
    """Those of a DataArray, or of all variables of a Dataset that are maps."""
    if isinstance(data, xarray().DataArray):
        return _bands(data, name, "")
    images = {key: array for key, array in data.data_vars.items() if array.ndim >= 2}
    maps = {key: array for key, array in images.items() if _named_axes(array)} or images
    if not maps:
        raise ValueError(f"{name} has no variable with lines and columns.")
    return [band for key, array in maps.items() for band in _bands(array, f"{key} in {name}", str(key))]


def _named_axes(array: Any) -> tuple[str, str] | None:
    down, across = ([dim for dim in array.dims if str(dim).lower() in names] for names in (_DOWN, _ACROSS))
    return (down[0], across[0]) if down and across else None


def _bands(array: Any, name: str, variable: str) -> list[Band]:
    if array.ndim < 2 or array.dtype.kind not in "biuf" or not array.size:
        raise ValueError(
            f"{name} must hold real numbers in lines and columns, not {array.dtype} in {array.shape}."
        )
    down, across = _named_axes(array) or array.dims[-2:]
    array = array.transpose(..., down, across)
    chunk = array.chunksizes.get(down, [array.encoding.get("preferred_chunks", {}).get(down, 1)])[0]
    layer = ArrayLayer(name, name, _grid(array, name), (chunk, array.shape[-1]), False, None, False, array)
    count, tags = array.size // (array.shape[-2] * array.shape[-1]), array.attrs
    nodata = next((tags[key] for key in ("_FillValue", "nodata", "missing_value") if key in tags), None)
    nodata = None if nodata is None else float(np.ravel(nodata)[0])
    scales = np.broadcast_to(tags.get("scales", tags.get("scale_factor", 1.0)), count).tolist()
    offsets = np.broadcast_to(tags.get("offsets", tags.get("add_offset", 0.0)), count).tolist()
    about = zip(_names(array, variable, count), scales, offsets, _wavelengths(array, count), strict=True)
    return [
        Band(
            layer,
            number,
            title,
            "undefined",
            array.dtype.name,
            nodata,
            None,
            scale,
            offset,
            False,
            wavelength,
        )
        for number, (title, scale, offset, wavelength) in enumerate(about, 1)
    ]


def _grid(array: Any, name: str) -> Grid:
    down, across = array.dims[-2:]
    for dim in {down, across} & array.coords.keys():
        steps = np.diff(array[dim].values.astype(np.float64))
        if len(steps) and np.ptp(steps) >= np.abs(steps).min() / 2:  # Less is float32's rounding.
            raise ValueError(f"The {dim} of {name} has uneven steps, so it is no raster. Resample it first.")
    place = array.rio.set_spatial_dims(across, down).rio
    crs = place.crs or (
        require("rasterio.crs", "geo", "A scene").CRS.from_epsg(4326)
        if str(down).lower().startswith("lat")
        else None
    )
    return Grid.plain(
        array.shape[-2:], crs, place.transform(recalc=down in array.coords and min(array.shape[-2:]) > 1)
    )


def _names(array: Any, variable: str, count: int) -> list[str]:
    """Each band's place along the dimensions before the last two; "" if that is only its number."""
    if count == 1:
        return [variable]
    titles = array.attrs.get("long_name")
    if isinstance(titles, tuple | list) and len(titles) == count:
        return [title or "" for title in titles]
    marks = [array.get_index(dim).astype(str) for dim in array.dims[:-2] if array.sizes[dim] > 1]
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
        dims = like.array.dims[-2:]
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
