"""Chooses between GDAL and xarray for a file's bands, and reads NetCDF and Zarr through the latter."""

import re
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from gpuclust.extras import MissingExtraError, require
from gpuclust.io import gdal, xarrays
from gpuclust.io.bands import Band, find_bands
from gpuclust.io.grids import Grid
from gpuclust.io.reading import Reading

_STORE_FILES = ("zarr.json", ".zgroup", ".zarray")


def is_zarr(path: Path) -> bool:
    return any((path / name).is_file() for name in _STORE_FILES)


def raster_at(path: Path) -> Path | None:
    """As `gdal.find_raster`, to which Zarr is not offered."""
    return path if is_zarr(path) else gdal.find_raster(path)


def bands_in(path: Path, reading: Reading, alone: bool) -> list[Band]:
    """As `find_bands`, by whichever library reads the file rightly."""
    if is_for_xarray(path):
        return bands_of_store(path)
    with gdal.quiet():
        return find_bands(path, reading, alone)


def is_for_xarray(path: Path) -> bool:
    """Whether it is a store that GDAL would misread.

    In Zarr, GDAL misses the CRS that xarray writes. In NetCDF it trusts a GeoTransform over the coordinates,
    and xarray leaves that as it was when an array is cut or thinned. And it takes the last two dimensions for
    lines and columns, whatever they are, and knows an x and a y only by their tags.
    """
    if is_zarr(path):
        return True
    with gdal.quiet(), gdal.reading(gdal.source_of(path)) as file:
        if file.driver not in ("netCDF", "HDF5") or "NC_GLOBAL#GDAL" in file.tags():
            return False
        sources = [*file.subdatasets] or [file.name]
    placed = False
    for source in sources:
        with gdal.quiet(), gdal.reading(source) as file:
            if any(key.endswith("#GeoTransform") for key in file.tags()):
                return True
            placed = placed or Grid.of(file).georeferenced
    in_order = _orders_of_axes(path)
    return bool(in_order) and not (placed and all(in_order))


def _orders_of_axes(path: Path) -> list[bool]:
    """For each variable with coordinates along x and y, whether its last two dimensions are y and x."""
    try:
        file = require("netCDF4", "xarray", f"Reading {path.name}").Dataset(path.absolute())
    except (MissingExtraError, OSError):
        return []
    in_order = []
    with file:
        for variable in file.variables.values():
            axes = xarrays.named_axes(variable.dimensions)
            if axes is not None and all(axis in file.variables for axis in axes):
                in_order.append(axes == variable.dimensions[-2:])
    return in_order


def bands_of_store(path: Path) -> list[Band]:
    """The variables come in the order of their names, since a Zarr store has none of its own."""
    store = _open(path)
    store = store[sorted(store.data_vars, key=_with_even_numbers)]
    for name in store.sizes.keys() & store.coords.keys():
        if name.lower() in xarrays.DOWN and store[name][0] < store[name][-1]:  # North is up, as GDAL has it.
            store = store.isel({name: slice(None, None, -1)})
    if crs := _crs_beside(path):
        for array in store.data_vars.values():
            array.attrs.setdefault("_CRS", {"wkt": crs})
    bands = xarrays.bands_of(store, path.name)
    if not bands[0].layer.grid.on_map:
        raise ValueError(
            f"{path.name} has no place on the ground, and could be an image or rows. Save it as .npy."
        )
    return bands


def _crs_beside(path: Path) -> str | None:
    """GDAL keeps that of a Zarr array of several bands in a file of its own."""
    try:
        return ElementTree.parse(path / "pam.aux.xml").findtext("Array/SRS")
    except (OSError, ElementTree.ParseError):
        return None


def _with_even_numbers(name: str) -> str:
    """So that B2 sorts before B11."""
    return re.sub(r"\d+", lambda run: run[0].zfill(9), name)


def _open(path: Path) -> Any:
    """Values stay as they are stored. Times only name bands, so those that are no dates stay numbers."""
    require("zarr" if is_zarr(path) else "netCDF4", "xarray", f"Reading {path.name}")
    options: dict[str, Any] = (
        {"engine": "zarr", "consolidated": False} if is_zarr(path) else {"engine": "netcdf4"}
    )
    options |= {"chunks": None, "mask_and_scale": False, "decode_coords": "all", "decode_timedelta": False}
    for as_dates in True, False:
        try:
            return xarrays.xarray().open_dataset(path.absolute(), decode_times=as_dates, **options)
        except (KeyError, ValueError, OSError) as error:
            cause = error
    raise ValueError(f"{path.name} is damaged, or has no named dimensions: {cause}") from cause
