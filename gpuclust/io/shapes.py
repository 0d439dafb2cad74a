"""Points and polygons from GeoJSON, GeoPackage, shapefiles and the like, on a raster's map."""

import json
import os
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from gpuclust.extras import require
from gpuclust.io.grids import Grid
from gpuclust.io.imaging import file_and_layer
from gpuclust.io.reading import listing

#: An edge is straight in its own CRS. Cut to 5 km, or 0.05°, it is within a metre of that in another.
_LONGEST_EDGE, _LONGEST_EDGE_DEGREES = 5000, 0.05


class Shapes(NamedTuple):
    #: For messages.
    name: str
    #: An array of shapely's geometries; None for a feature that has none.
    geometries: np.ndarray
    #: None if they do not say. They are then taken to be in that of the raster.
    crs: Any
    fields: dict[str, np.ndarray]


def _shapely() -> Any:
    return require("shapely", "geo", "Reading points or polygons")


def read_shapes(given: Any) -> Shapes:
    """From a file, a dictionary of GeoJSON, a GeoDataFrame, or one of shapely's geometries."""
    if isinstance(given, Mapping):
        return _read(json.dumps(given).encode(), None, "the area")
    if isinstance(given, str | os.PathLike):
        path, layer = file_and_layer(given)
        if not path.exists():
            raise ValueError(f"There is no file {path}.")
        return _read(str(path.absolute()), layer, path.name)
    geometries = np.atleast_1d(np.asarray(getattr(given, "geometry", given), object))
    if not _shapely().is_valid_input(geometries).all():
        raise ValueError(f"An area must be a file, GeoJSON or geometries, not a {type(given).__name__}.")
    return Shapes("the area", geometries, getattr(given, "crs", None), {})


def _read(source: str | bytes, layer: str | None, name: str) -> Shapes:
    pyogrio = require("pyogrio", "geo", "Reading points or polygons")
    try:
        every = pyogrio.list_layers(source)
        layers = [title for title, kind in every if kind]
        if not layers:
            raise ValueError(f"{name} holds no points or polygons.")
        if layer not in layers and (layer or len(layers) > 1):
            raise ValueError(f"{name} has the layers {listing(layers)}. Name one, as in {name}:{layers[0]}.")
        about, _, stored, columns = pyogrio.raw.read(
            source, layer=layer or (layers[0] if len(every) > 1 else None), force_2d=True
        )
    except RuntimeError as error:  # The base of all of pyogrio's.
        raise ValueError(f"{name} is damaged, or holds no points or polygons: {error}") from error
    return Shapes(
        name, _shapely().from_wkb(stored), about["crs"], dict(zip(about["fields"], columns, strict=True))
    )


def on_grid(shapes: Shapes, grid: Grid, raster: str) -> np.ndarray:
    """The geometries in the grid's CRS, less what lies far beyond the grid and may have no place there."""
    from rasterio.crs import CRS
    from rasterio.warp import transform, transform_bounds

    if not grid.on_map:
        raise ValueError(f"{raster} has no place on a map, so {shapes.name} cannot be laid over it.")
    shapely, crs = _shapely(), shapes.crs and CRS.from_user_input(shapes.crs)
    geometries = shapely.make_valid(shapes.geometries)
    if not crs or not grid.crs or crs == grid.crs:
        return geometries
    if crs.is_geographic and np.abs(np.nan_to_num(shapely.bounds(geometries))).max(initial=0) > 360:
        raise ValueError(
            f"{shapes.name} is marked as in degrees, but its coordinates are none. Give it its CRS."
        )
    left, bottom, right, top = transform_bounds(grid.crs, crs, *grid.bounds)
    if left < right:  # If not, the grid lies across the date line.
        pad = (right - left + top - bottom) / 10
        geometries = shapely.intersection(
            geometries, shapely.box(left - pad, bottom - pad, right + pad, top + pad)
        )
    geometries = shapely.segmentize(geometries, _LONGEST_EDGE_DEGREES if crs.is_geographic else _LONGEST_EDGE)
    return shapely.transform(geometries, lambda points: np.column_stack(transform(crs, grid.crs, *points.T)))


def burn(polygons: np.ndarray, values: np.ndarray, grid: Grid) -> np.ndarray:
    """At each pixel, the value of the last polygon that holds its centre; 0 if none does."""
    from rasterio.features import rasterize

    shapely = _shapely()
    near = shapely.intersects(polygons, shapely.box(*grid.bounds))
    result = np.zeros(grid.shape, values.dtype)
    if near.any():
        rasterize(
            zip(polygons[near], values[near].tolist(), strict=True), out=result, transform=grid.transform
        )
    return result


def parts_of(geometries: np.ndarray, dimensions: int) -> tuple[np.ndarray, np.ndarray]:
    """The single points (0) or polygons (2) among the geometries, and which geometry each is a part of."""
    shapely = _shapely()
    members, owners = shapely.get_parts(geometries, return_index=True)
    parts, places = shapely.get_parts(members, return_index=True)  # A collection may hold multipolygons.
    kept = (shapely.get_dimensions(parts) == dimensions) & ~shapely.is_empty(parts)
    return parts[kept], owners[places][kept]


def coordinates(geometries: np.ndarray) -> np.ndarray:
    """The x and the y of all their points."""
    return _shapely().get_coordinates(geometries).T


def points_at(xs: np.ndarray, ys: np.ndarray) -> np.ndarray:
    return _shapely().points(xs, ys)
