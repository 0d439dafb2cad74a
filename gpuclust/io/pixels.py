"""Reads the values of some bands on a grid, and finds those that are missing."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from gpuclust.io import aligning
from gpuclust.io.bands import Band, Layer
from gpuclust.io.dataset import marked
from gpuclust.io.grids import Grid, Window
from gpuclust_cpu import threads

#: A thread opens the file anew, which pays from about this many values on.
_VALUES_PER_THREAD = 1 << 19
#: The columns that are searched for marks together.
_RUN = 128


def read_pixels(
    bands: list[Band], grid: Grid, dtype: np.dtype, nodata: Sequence[float]
) -> tuple[np.ndarray, np.ndarray]:
    """The (lines, columns, bands) values, and the (bands, lines, columns) marks of the missing ones."""
    pixels = np.empty((*grid.shape, len(bands)), dtype)
    lacking = np.zeros((len(bands), *grid.shape), bool)
    layers: dict[Layer, dict[int, Band]] = {}
    for place, band in enumerate(bands):
        layers.setdefault(band.layer, {})[place] = band
    jobs = []
    for layer, own in layers.items():
        whole = layer.grid.window_of(grid)
        if whole is None:
            jobs.append(partial(_read_resampled, layer, own, nodata, grid, pixels, lacking))
            continue
        (top, _), (left, _) = whole
        for window in _windows(layer, whole, pixels.size):
            lines = slice(window[0][0] - top, window[0][1] - top)
            columns = slice(window[1][0] - left, window[1][1] - left)
            parts = pixels[lines, columns], lacking[:, lines, columns]
            jobs.append(partial(_read, layer, own, nodata, window, *parts))
    workers = None if all(layer.divisible for layer in layers) else 1
    threads.run(lambda worker, job, stop: jobs[job](), len(jobs), 1, workers)
    return pixels, lacking


def _read(
    layer: Layer,
    bands: dict[int, Band],
    nodata: Sequence[float],
    window: Window,
    pixels: np.ndarray,
    lacking: np.ndarray,
) -> None:
    """Fill the places of one layer's bands in `pixels` and `lacking`."""
    with layer.opened() as file:
        _read_values(file, bands, window, pixels)
        _read_masks(file, bands, window, lacking)
    for columns in _columns_to_decode(bands, nodata, pixels):
        for place, band in bands.items():
            _decode(band, nodata, pixels[:, columns, place], lacking[place, :, columns])


def _columns_to_decode(bands: dict[int, Band], nodata: Sequence[float], pixels: np.ndarray) -> list[slice]:
    """Plain integers need it only where a mark occurs. That is seen ten times faster in all bands at once."""
    own = bands.values()
    if len(own) < pixels.shape[2] or pixels.dtype.kind == "f" or any(band.lookup is not None for band in own):
        return [slice(None)]
    marks = {*nodata, *(band.nodata for band in own if band.nodata is not None)}
    lows, highs = pixels.min(axis=0), pixels.max(axis=0)
    runs = (slice(first, first + _RUN) for first in range(0, pixels.shape[1], _RUN))
    return [run for run in runs if any(lows[run].min() <= mark <= highs[run].max() for mark in marks)]


def _read_resampled(
    layer: Layer,
    bands: dict[int, Band],
    nodata: Sequence[float],
    grid: Grid,
    pixels: np.ndarray,
    lacking: np.ndarray,
) -> None:
    """As `_read`, for a layer on another grid.

    A coarser band is repeated, so that no spectrum is made up. A finer one is averaged, and a mean is missing
    if any of its values is.
    """
    places = list(bands)
    window = aligning.window_over(layer.grid, grid, margin=1)
    if window is None:
        pixels[..., places] = 0
        lacking[places] = True
        return
    own = layer.grid.cut(window)
    values = np.empty((len(bands), *own.shape), pixels.dtype)
    gaps = np.zeros(values.shape, bool)
    _read(layer, dict(enumerate(bands.values())), nodata, window, values.transpose(1, 2, 0), gaps)
    finer = math.prod(own.pixel_size) < 0.999 * math.prod(grid.pixel_size)
    values = aligning.resample(values, own, grid, "average" if finer else "nearest")
    for place, band in zip(places, values, strict=True):
        pixels[..., place] = band
    lacking[places] = aligning.resample(
        gaps.view(np.uint8), own, grid, "max" if finer else "nearest", outside=1
    )


def _windows(layer: Layer, window: Window, n_values: int) -> list[Window]:
    """A window in pieces of whole blocks, one for each thread: side by side if the blocks are tiles."""
    (block_height, block_width), (lines, columns) = layer.block, window
    count = min(threads.thread_count(), 1 + n_values // _VALUES_PER_THREAD) if layer.divisible else 1
    if block_width < layer.grid.shape[1]:
        return [(lines, some) for some in _cut(*columns, block_width, count)]
    return [(some, columns) for some in _cut(*lines, block_height, count)]


def _cut(start: int, stop: int, block: int, count: int) -> list[tuple[int, int]]:
    step = math.ceil((stop - start) / block / count) * block
    return [(first, min(first + step, stop)) for first in range(start, stop, step)]


def _read_values(file: Any, bands: dict[int, Band], window: Window, pixels: np.ndarray) -> None:
    """Fill the places of one layer's bands in `pixels`, which is (lines, columns, features)."""
    places, numbers = list(bands), [band.number for band in bands.values()]
    if len({band.dtype for band in bands.values()}) > 1:
        for place, number in zip(places, numbers, strict=True):
            pixels[..., place] = file.read(number, window=window)
    elif len(bands) == pixels.shape[2]:
        file.read(numbers, out=pixels.transpose(2, 0, 1), window=window)  # GDAL interleaves; no copy is made.
    else:
        pixels[..., places] = file.read(numbers, window=window).transpose(1, 2, 0)


def _read_masks(file: Any, bands: dict[int, Band], window: Window, lacking: np.ndarray) -> None:
    """Mark what a layer's masks hide. Its alpha is a mask unless it is one of the features."""
    alpha = next(iter(bands.values())).layer.alpha
    if alpha and all(band.number != alpha for band in bands.values()):
        lacking[list(bands)] |= file.read(alpha, window=window) == 0
    for mask in {band.mask for band in bands.values()} - {None}:
        places = [place for place, band in bands.items() if band.mask == mask]
        lacking[places] |= file.read_masks(mask, window=window) == 0


def _decode(band: Band, nodata: Sequence[float], values: np.ndarray, lacking: np.ndarray) -> None:
    """Turn a band's stored values into what they stand for, and mark the missing ones; both in place."""
    floating = np.dtype(band.dtype).kind == "f"
    if band.nodata is not None and not math.isnan(band.nodata):
        lacking |= _near(values, band) if floating else marked(values, band.nodata)
    if band.lookup is not None:
        colors = band.lookup.take(values.astype(np.intp), mode="clip")
        lacking |= colors < 0
        values[...] = colors
    for value in nodata:
        lacking |= marked(values.astype(band.dtype, copy=False) if floating else values, value)
    if band.scaled:
        with np.errstate(over="ignore", invalid="ignore"):
            values *= band.scale
            values += band.offset
    if floating or band.scaled:
        lacking |= ~np.isfinite(values)


def _near(values: np.ndarray, band: Band) -> np.ndarray:
    """GDAL's nodata mask of a floating band, without decoding the file again as GDAL would.

    It allows a few last digits of float32, and its sum overflows for a nodata near the type's extreme. So
    -3.4e38, as files state it, covers the least float32, which they hold.
    """
    with np.errstate(over="ignore", invalid="ignore"):
        stored, nodata = values.astype(band.dtype, copy=False), np.dtype(band.dtype).type(band.nodata)
        close = np.abs(stored - nodata) < 2 * np.finfo(np.float32).eps * np.abs(stored + nodata)
    return close | marked(stored, float(nodata))
