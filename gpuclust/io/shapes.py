"""Points and polygons from GeoJSON, GeoPackage, shapefiles and the like, on a raster's map."""

import json
import os
from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gpuclust.extras import require
from gpuclust.io import projections
from gpuclust.io.grids import Grid
from gpuclust.io.imaging import file_and_layer
from gpuclust.io.reading import listing

#: An edge is straight in its own CRS. Cut to 5 km, or 0.05°, it is within a metre of that in another.
_LONGEST_EDGE, _LONGEST_EDGE_DEGREES = 5000, 0.05
#: Their dimensions.
POINTS, POLYGONS = 0, 2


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
        if len(every) > 1:  # The others are tables.
            layer = layer or layers[0]
        about, _, stored, columns = pyogrio.raw.read(source, layer=layer, force_2d=True)
    except RuntimeError as error:  # The base of all of pyogrio's.
        raise ValueError(f"{name} is damaged, or holds no points or polygons: {error}") from error
    try:
        geometries = _shapely().from_wkb(stored)
    except _shapely().errors.ShapelyError as error:
        raise ValueError(f"{name} has a broken shape, such as a ring that is not closed: {error}") from error
    return Shapes(name, geometries, about["crs"], dict(zip(about["fields"], columns, strict=True)))


def on_grid(shapes: Shapes, dimensions: int, grid: Grid, raster: str) -> tuple[np.ndarray, np.ndarray]:
    """As `parts_of`, in the grid's CRS, less what lies far beyond the grid and may have no place there."""
    from rasterio.crs import CRS

    if not grid.on_map:
        raise ValueError(f"{raster} has no place on a map, so {shapes.name} cannot be laid over it.")
    shapely = _shapely()
    crs = shapes.crs and CRS.from_user_input(shapes.crs)
    parts, owners = parts_of(shapes.geometries, dimensions)
    parts = shapely.make_valid(parts)  # Each on its own, or the overlap of two would become a hole.
    if projections.differ(crs, grid.crs):
        if crs.is_geographic and np.abs(shapely.bounds(parts)).max(initial=0) > 360:
            raise ValueError(
                f"{shapes.name} is marked as in degrees, but its coordinates are none. Give it its CRS."
            )
        if grid.crs.is_projected:
            parts, owners = _within(parts, owners, _surroundings(grid, crs), crs)
        parts = shapely.segmentize(parts, _LONGEST_EDGE_DEGREES if crs.is_geographic else _LONGEST_EDGE)
        parts = shapely.transform(parts, lambda points: projections.reproject_points(points, crs, grid.crs))
    if grid.crs and grid.crs.is_geographic:
        parts, owners = _within(shapely.make_valid(parts), owners, grid.bounds, grid.crs)
    parts, places = parts_of(parts, dimensions)
    return parts, owners[places]


def _surroundings(grid: Grid, crs: Any) -> tuple[float, ...]:
    """The grid's bounds in another CRS, with a margin. In degrees they span one turn at most."""
    from rasterio._err import CPLE_BaseError
    from rasterio.warp import transform_bounds

    try:
        left, bottom, right, top = transform_bounds(grid.crs, crs, *grid.bounds)
    except CPLE_BaseError as error:
        raise ValueError(f"No transformation leads from the CRS {crs} to {grid.crs}.") from error
    if right < left:  # It lies across the date line.
        right += 360
    margin = (right - left + top - bottom) / 10
    sideways = min(margin, (360 - right + left) / 2) if crs.is_geographic else margin
    return left - sideways, bottom - margin, right + sideways, top + margin


def _within(
    parts: np.ndarray, owners: np.ndarray, bounds: tuple[float, ...], crs: Any
) -> tuple[np.ndarray, np.ndarray]:
    """What lies in the bounds, or comes there by a turn of the globe; and each piece's owner."""
    if not np.isfinite(bounds).all():
        return parts, owners
    shapely = _shapely()
    turns = projections.turns(crs)
    turned = [shapely.transform(parts, partial(np.add, [turn, 0])) for turn in turns]
    pieces = shapely.intersection(np.concatenate(turned), shapely.box(*bounds))
    kept = ~shapely.is_empty(pieces)
    return pieces[kept], np.tile(owners, len(turns))[kept]


def burn(polygons: np.ndarray, values: np.ndarray, grid: Grid) -> np.ndarray:
    """At each pixel, the value of the last polygon that holds its centre; 0 if none does."""
    from rasterio.features import rasterize

    shapely = _shapely()
    near = shapely.intersects(polygons, shapely.box(*grid.bounds))
    result = np.zeros(grid.shape, values.dtype)
    if near.any():
        pairs = zip(polygons[near], values[near].tolist(), strict=True)
        rasterize(pairs, out=result, transform=grid.transform)
    return result


def parts_of(geometries: np.ndarray, dimensions: int) -> tuple[np.ndarray, np.ndarray]:
    """The single `POINTS` or `POLYGONS` among the geometries, and which geometry each is a part of."""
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
