"""Brings rasters of several resolutions onto one grid, a window at a time. GDAL does the resampling."""

import math
from collections.abc import Callable
from typing import Any, Literal

import numpy as np

from gpuclust.io.grids import Grid, Window

#: A grid of more pixels than this comes of a resolution in the wrong unit.
_MOST_PIXELS = 2**32
#: GDAL resamples only between grids that have a CRS. Any will do for two that have none.
_ANY_CRS = "EPSG:3857"

Method = Literal["nearest", "average", "max"]


def at_resolution(grid: Grid, size: float) -> Grid:
    """The grid with the same corner and square pixels of this size, which covers as much."""
    if not 0 < size < math.inf:
        raise ValueError(f"The resolution must be a size above 0, not {size}.")
    across, down = (size / side for side in grid.pixel_size)
    height, width = (
        max(math.ceil(n / step - 1e-6), 1) for n, step in zip(grid.shape, (down, across), strict=True)
    )
    if height * width > _MOST_PIXELS or (across > grid.shape[1] and down > grid.shape[0]):
        raise ValueError(
            f"A resolution of {size:g} would give {width:,} × {height:,} pixels. Give it in the units of the "
            f"scene's CRS, in which a pixel now measures {grid.pixel_size[0]:g}."
        )
    return Grid.plain((height, width), grid.crs, grid.transform @ grid.transform.scale(across, down))


def window_over(source: Grid, target: Grid, margin: int = 0) -> Window | None:
    """The part of `source` that lies under `target`, with so many pixels around it; None if none does."""
    from rasterio.warp import transform

    height, width = target.shape
    # Straight lines bend in another CRS, so a net of points is taken there, and not just the corners.
    net = np.meshgrid(np.linspace(0, width, 21), np.linspace(0, height, 21))
    xs, ys = target.transform @ (net[0].ravel(), net[1].ravel())
    if source.crs and target.crs and source.crs != target.crs:
        xs, ys = map(np.array, transform(target.crs, source.crs, xs, ys))
    return window_around(source, xs, ys, margin)


def window_around(grid: Grid, xs: np.ndarray, ys: np.ndarray, margin: int = 0) -> Window | None:
    """The pixels that the box around these points meets; None if it meets none."""
    finite = np.isfinite(xs) & np.isfinite(ys)
    if not finite.any():
        return None
    columns, lines = ~grid.transform @ (xs[finite], ys[finite])
    spans = []
    for places, length in zip((lines, columns), grid.shape, strict=True):
        first, last = math.floor(places.min() + 1e-6), math.ceil(places.max() - 1e-6)
        if max(first, 0) >= min(last, length):
            return None
        spans.append((max(first - margin, 0), min(last + margin, length)))
    return spans[0], spans[1]


def resample(
    values: np.ndarray, source: Grid, target: Grid, method: Method, outside: float = 0
) -> np.ndarray:
    """(bands, lines, columns) values on another grid, with `outside` where they do not reach."""
    from rasterio.warp import Resampling, reproject

    result = np.full((len(values), *target.shape), outside, values.dtype)
    crs = target.crs or source.crs or _ANY_CRS
    places: dict[str, Any] = {"src_transform": source.transform, "dst_transform": target.transform}
    places |= {"src_crs": source.crs or crs, "dst_crs": crs}
    reproject(
        np.ascontiguousarray(values), result, **places, resampling=Resampling[method], init_dest_nodata=False
    )
    return result


def by_nearest(read: Callable[[Window], np.ndarray], source: Grid, target: Grid) -> np.ndarray:
    """What `read` gives of one band, at the pixel nearest to each of `target`'s; 0 where there is none."""
    if (window := source.window_of(target)) is not None:
        return read(window)
    if (window := window_over(source, target, margin=2)) is None:
        return np.zeros(target.shape, np.uint8)
    return resample(read(window)[None], source.cut(window), target, "nearest")[0]


def require_overlap(source: Grid, target: Grid, name: str, other: str) -> None:
    """Refuse a raster that cannot be laid over another, or that misses it."""
    if source.window_of(target) is not None:
        return
    for grid, title in (source, name), (target, other):
        if not grid.on_map:
            raise ValueError(f"{name} is not on the grid of {other}, and {title} has no place on a map.")
    if window_over(source, target) is None:
        raise ValueError(f"{name} misses {other}: the two do not overlap. Is it of another tile?")


def pixels_under(source: Grid, target: Grid) -> float:
    """About how many of the source's pixels are read for each of the target's, and at least 1."""
    window = None if source.window_of(target) else window_over(source, target)
    return (
        max(math.prod(last - first for first, last in window) / math.prod(target.shape), 1) if window else 1
    )
