"""Brings rasters of several resolutions onto one grid, a window at a time. GDAL does the resampling."""

import math
from collections.abc import Callable
from numbers import Real
from typing import Literal

import numpy as np

from gpuclust.io import projections
from gpuclust.io.grids import Grid, Window

#: A grid of more pixels than this comes of a resolution in the wrong unit.
_MOST_PIXELS = 2**32
#: GDAL resamples only between grids that have a CRS. Any will do for two that share theirs.
_ANY_CRS = "EPSG:3857"
#: A centre on the edge between two pixels, as every other one of Landsat's pan band is, belongs to the later.
#: The coordinates' rounding would decide, and differently in each strip, but for this shift, in pixels.
_TIE_SHIFT = 1e-6

Method = Literal["nearest", "average", "max"]


def at_resolution(grid: Grid, size: float) -> Grid:
    """The grid with the same corner and square pixels of this size, which covers as much."""
    if not (isinstance(size, Real) and 0 < size < math.inf):
        raise ValueError(f"The resolution must be one size above 0, not {size!r}.")
    across = size / grid.pixel_size[0]
    down = size / grid.pixel_size[1]
    height = max(math.ceil(grid.shape[0] / down - 1e-6), 1)
    width = max(math.ceil(grid.shape[1] / across - 1e-6), 1)
    if height * width > _MOST_PIXELS or (across > grid.shape[1] and down > grid.shape[0]):
        raise ValueError(
            f"A resolution of {size:g} would give {width:,} × {height:,} pixels. Give it in the units of the "
            f"scene's CRS, in which a pixel now measures {grid.pixel_size[0]:g}."
        )
    return Grid.plain((height, width), grid.crs, grid.transform @ grid.transform.scale(across, down))


def window_over(source: Grid, target: Grid, margin: int = 0) -> Window | None:
    """The part of `source` that lies under `target`, with so many pixels around it; None if none does."""
    height, width = target.shape
    # Straight lines bend in another CRS, so a net of points is taken there, and not just the corners.
    net = np.meshgrid(np.linspace(0, width, 21), np.linspace(0, height, 21))
    points = np.column_stack(target.transform @ (net[0].ravel(), net[1].ravel()))
    if projections.differ(source.crs, target.crs):
        points = projections.reproject_points(points, target.crs, source.crs)
    return window_around(source, points[:, 0], points[:, 1], margin)


def around_the_globe(grid: Grid) -> list[Grid]:
    """The grid and, if it is in degrees, the same pixels a turn to the west and to the east."""
    shifts = (grid.transform.translation(turn, 0) for turn in projections.turns(grid.crs))
    return [grid._replace(transform=shift @ grid.transform) for shift in shifts]


def window_around(grid: Grid, xs: np.ndarray, ys: np.ndarray, margin: int = 0) -> Window | None:
    """The pixels that the box around these points meets; None if it meets none."""
    finite = np.isfinite(xs) & np.isfinite(ys)
    if not finite.any():
        return None
    columns, lines = ~grid.transform @ (xs[finite], ys[finite])
    spans = []
    for places, length in zip((lines, columns), grid.shape, strict=True):
        first = math.floor(places.min() + 1e-6)
        last = math.ceil(places.max() - 1e-6)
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
    reprojected = projections.differ(source.crs, target.crs)
    shift = -_TIE_SHIFT if method == "nearest" else 0
    reproject(
        np.ascontiguousarray(values),
        result,
        src_transform=source.transform @ source.transform.translation(shift, shift),
        src_crs=source.crs if reprojected else _ANY_CRS,
        dst_transform=target.transform,
        dst_crs=target.crs if reprojected else _ANY_CRS,
        resampling=Resampling[method],
        init_dest_nodata=False,
    )
    return result


def by_nearest(read: Callable[[Window], np.ndarray], source: Grid, target: Grid) -> np.ndarray:
    """What `read` gives of one band, at the pixel nearest to each of `target`'s; 0 where there is none.

    The values are unsigned. However fine the source is, about a block of it is read at a time.
    """
    if (window := source.window_of(target)) is not None:
        return read(window)
    result = np.zeros(target.shape, np.uint8)
    for turned in around_the_globe(source):
        if window_over(turned, target) is None:
            continue
        for top, bottom in target.strips(8 * pixels_under(turned, target)):
            strip = target.lines(top, bottom)
            if (window := window_over(turned, strip, margin=2)) is not None:
                values = resample(read(window)[None], turned.cut(window), strip, "nearest")[0]
                result = result.astype(values.dtype, copy=False)
                np.maximum(result[top:bottom], values, out=result[top:bottom])
    return result


def require_overlap(source: Grid, target: Grid, name: str, other: str) -> None:
    """Refuse a raster that cannot be laid over another, or that misses it."""
    if source.window_of(target) is not None:
        return
    for grid, title in (source, name), (target, other):
        if not grid.on_map:
            raise ValueError(f"{name} is not on the grid of {other}, and {title} has no place on a map.")
    if not any(window_over(turned, target) for turned in around_the_globe(source)):
        raise ValueError(f"{name} misses {other}: the two do not overlap. Is it of another tile?")


def pixels_under(source: Grid, target: Grid) -> float:
    """About how many of the source's pixels are read for each of the target's, and at least 1."""
    window = None if source.window_of(target) else window_over(source, target)
    if window is None:
        return 1
    count = math.prod(last - first for first, last in window)
    return max(count / math.prod(target.shape), 1)
