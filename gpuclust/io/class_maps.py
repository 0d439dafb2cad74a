"""Writes the labels, or other values, of a raster's pixels as a raster on the same grid."""

import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from gpuclust.io import dataset, gdal
from gpuclust.io.grids import Grid

_GEOTIFF = {"driver": "GTiff", "compress": "deflate", "zlevel": 1, "bigtiff": "if_safer"}
FORMATS: dict[str, dict[str, Any]] = {".tif": _GEOTIFF, ".tiff": _GEOTIFF, ".png": {"driver": "PNG"}}


def write_class_map(
    path: Path, grid: Grid, labels: Iterable[np.ndarray], colors: np.ndarray, names: Mapping[int, object]
) -> None:
    """Classes count from 1, and 0 is nodata. `labels` come in whole lines; `colors` is RGB, one per class.

    `names` says what the numbers stand for, if the classes were called something else.
    """
    dtype = np.min_scalar_type(len(colors))

    def describe(file: Any) -> None:
        file.update_tags(1, **{f"CLASS_{number}": name for number, name in names.items()})
        if dtype.itemsize <= 2:  # TIFF has no colour table for wider types.
            table = {number: (*color, 255) for number, color in enumerate(colors.tolist(), 1)}
            file.write_colormap(1, {0: (0, 0, 0, 0)} | table)

    blocks = ((np.maximum(block, -1) + 1).astype(dtype)[:, None] for block in labels)
    _write(path, grid, blocks, describe, {"dtype": dtype, "count": 1, "nodata": 0})


def write_bands(path: Path, grid: Grid, values: Iterable[np.ndarray], names: Sequence[str]) -> None:
    """A float32 band of each name, with NaN for nodata."""

    def describe(file: Any) -> None:
        file.descriptions = tuple(names)

    blocks = (np.minimum(block, np.finfo(np.float32).max).astype(np.float32) for block in values)
    _write(path, grid, blocks, describe, {"dtype": np.float32, "count": len(names), "nodata": np.nan})


def _write(
    path: Path,
    grid: Grid,
    blocks: Iterable[np.ndarray],
    describe: Callable[[Any], None],
    bands: dict[str, Any],
) -> None:
    """`blocks` are (pixels, bands), in whole lines."""
    height, width = grid.shape
    top = checksum = 0
    profile = FORMATS[path.suffix.lower()] | bands
    with gdal.quiet(), gdal.opened(path, "w", height=height, width=width, **profile) as file:
        _place(file, grid)
        describe(file)
        for block in blocks:
            lines = block.reshape(-1, width, block.shape[1])
            file.write(lines.transpose(2, 0, 1), window=((top, top + len(lines)), (0, width)))
            top += len(lines)
            checksum = zlib.crc32(lines.data, checksum)
    # rasterio does not report a write that fails as the file is closed.
    if not _reads_back(path, grid, checksum):
        raise OSError("it came out incomplete, as when the disk is full")


def _place(file: Any, grid: Grid) -> None:
    from rasterio.crs import CRS

    if grid.points and file.driver == "GTiff" and not grid.transform.is_identity:
        # A GeoTIFF goes by one or the other. GDAL prefers the transform, so the points stay as text.
        options = (
            f"-gcp {point.col} {point.row} {point.x} {point.y} {point.z or 0}" for point in grid.points
        )
        file.update_tags(CONTROL_POINTS=" ".join(options), CONTROL_POINTS_CRS=str(grid.points_crs or ""))
    elif grid.points:
        file.gcps = grid.points, grid.points_crs or CRS()
    if grid.crs and not (grid.points and grid.transform.is_identity):
        file.crs = grid.crs
    if not grid.transform.is_identity:
        file.transform = grid.transform
    if grid.rpcs:
        file.rpcs = grid.rpcs
    if grid.geolocation:
        file.update_tags(ns="GEOLOCATION", **grid.geolocation)


def _reads_back(path: Path, grid: Grid, expected: int) -> bool:
    checksum = 0
    try:
        with gdal.quiet(), gdal.opened(path) as file:
            step = max(1, dataset.BLOCK_BYTES // (4 * file.width * file.count))
            for top in range(0, file.height, step):
                window = (top, min(top + step, file.height)), (0, file.width)
                lines = np.ascontiguousarray(file.read(window=window).transpose(1, 2, 0))
                checksum = zlib.crc32(lines.data, checksum)
            # A PNG's place is in a file beside it, which is written last.
            return checksum == expected and Grid.of(file).georeferenced >= grid.georeferenced
    except OSError:
        return False
