"""Writes the labels, or other values, of a raster's pixels as a raster on the same grid."""

import tempfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from gpuclust.io import gdal, provenance
from gpuclust.io.grids import Grid
from gpuclust.io.legends import Legend, write_category_names

FORMATS = (".tif", ".tiff", ".png")


def check_format(path: Path, grid: Grid, last_class: int, name: str) -> None:
    if path.suffix.lower() != ".png":
        return
    if last_class > 255:
        raise ValueError(f"A PNG holds 255 classes, not {last_class:,}; write a .tif.")
    if grid.geolocation and not grid.on_map:
        raise ValueError(f"A PNG cannot hold the geolocation of the swath {name}; write a .tif.")


def write_class_map(
    path: Path,
    grid: Grid,
    classes: Iterable[np.ndarray],
    legend: Legend,
    dtype: np.dtype,
    nodata: int | None = 0,
) -> None:
    """`classes` come in whole lines."""

    def describe(file: Any) -> None:
        file.update_tags(1, **{f"CLASS_{number}": name for number, name in legend.names.items()})
        if dtype in (np.uint8, np.uint16):  # TIFF has no colour table for other types.
            table = {number: (*color, 255) for number, color in legend.colors.items()}
            file.write_colormap(1, table | ({} if nodata is None else {nodata: (0, 0, 0, 0)}))

    blocks = (block.reshape(-1, 1) for block in classes)
    _write(path, grid, blocks, describe, {"dtype": dtype, "count": 1, "nodata": nodata})
    if legend.names:
        write_category_names(path, legend.names)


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
    create = _png if path.suffix.lower() == ".png" else _cloud_optimised
    with gdal.quiet(), create(path, height=height, width=width, **bands) as file:
        _place(file, grid)
        file.update_tags(**provenance.tags() if file.driver == "GTiff" else {})
        describe(file)
        for block in blocks:
            lines = np.ascontiguousarray(block).reshape(-1, width, block.shape[1])
            file.write(lines.transpose(2, 0, 1), window=((top, top + len(lines)), (0, width)))
            top += len(lines)
            checksum = zlib.crc32(lines.data, checksum)
    # rasterio does not report a write that fails as the file is closed.
    if not _reads_back(path, grid, checksum):
        raise OSError("it came out incomplete, as when the disk is full")


def _png(path: Path, **profile: Any) -> Any:
    return gdal.opened(path, "w", driver="PNG", **profile)


@contextmanager
def _cloud_optimised(path: Path, **profile: Any) -> Iterator[Any]:
    """GDAL makes such a file only as a copy of another.

    An overview takes the nearest pixel, as classes need.
    """
    from rasterio.shutil import copy

    tile = 512 if max(profile["height"], profile["width"]) > 4096 else 256
    with tempfile.TemporaryDirectory(prefix=".", dir=path.parent) as folder:
        plain = Path(folder, "plain.tif")
        with gdal.opened(plain, "w", driver="GTiff", bigtiff="if_safer", **profile) as file:
            yield file
        with gdal.opened(plain) as file:
            options = {"compress": "deflate", "level": 1, "resampling": "nearest", "bigtiff": "if_safer"}
            if file.tags(ns="GEOLOCATION"):  # With this, GDAL copies those tags but not the band's own.
                options["copy_src_mdd"] = "yes"
            copy(file, Path(folder, "tiled.tif"), driver="COG", blocksize=tile, **options)
        Path(folder, "tiled.tif").replace(path)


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
            for span in grid.strips(4 * file.count):
                lines = np.ascontiguousarray(file.read(window=(span, (0, file.width))).transpose(1, 2, 0))
                checksum = zlib.crc32(lines.data, checksum)
            # A PNG's place is in a file beside it, which is written last.
            return checksum == expected and Grid.of(file).georeferenced >= grid.georeferenced
    except OSError:
        return False
