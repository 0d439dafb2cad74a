"""The grid that a scene is read on, and what hides some of its pixels."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gpuclust.io import aligning
from gpuclust.io.bands import Layer
from gpuclust.io.grids import Grid
from gpuclust.io.imaging import Framing
from gpuclust.io.masks import Area, Mask
from gpuclust.io.reading import listing


class Frame(NamedTuple):
    grid: Grid
    finest: Layer
    hiders: list[Mask | Area]
    #: The most pixels of a band that are read for one of the grid.
    pixels_under: float
    notes: list[str]

    @classmethod
    def of(cls, layers: Sequence[Layer], framing: Framing, name: str) -> "Frame":
        finest = _finest(layers)
        grid = finest.grid
        hiders: list[Mask | Area] = []
        notes = []
        if framing.resolution is not None:
            grid = _at_resolution(layers, framing.resolution, name)
        others = dict.fromkeys(layer.name for layer in layers if layer.grid.window_of(grid) is None)
        if others:
            notes.append(f"Resampled to pixels of {grid.pixel_size[0]:g}: {listing(list(others))}.")
        if framing.mask is not None:
            mask = Mask(framing, finest.grid, name)
            hiders.append(mask)
            notes.append(f"The pixels that {mask.name} marks count as missing.")
        if framing.aoi is not None:
            area = Area(framing.aoi, grid, name)
            hiders.append(area)
            grid = area.grid
            notes.append(
                f"Cut to {area.name}: {grid.shape[1]:,} × {grid.shape[0]:,} pixels. "
                "Those outside it count as missing."
            )
        if framing.mask is not None and not _covers(mask.grid, grid):
            aligning.require_overlap(mask.grid, grid, f"The mask {mask.name}", "the area")
            notes.append(f"{mask.name} covers only a part of the scene. The rest is not masked.")
        pixels_under = max(aligning.pixels_under(layer.grid, grid) for layer in layers)
        return cls(grid, finest, hiders, pixels_under, notes)


def _at_resolution(layers: Sequence[Layer], size: float, name: str) -> Grid:
    """A band of that size keeps its own grid. Landsat's start half a pixel of the pan band before that."""
    finest = _finest(layers).grid
    if not finest.on_map:
        raise ValueError(f"{name} has no place on a map, so its pixels have no size to change.")
    grid = aligning.at_resolution(finest, size)
    own = (layer.grid for layer in layers if np.allclose(layer.grid.pixel_size, size, rtol=1e-6, atol=0))
    return next(own, grid)


def _finest(layers: Sequence[Layer]) -> Layer:
    """The first of those with the least pixels, which may differ in their last digits."""
    areas = [math.prod(layer.grid.pixel_size) for layer in layers]
    return next(layer for layer, area in zip(layers, areas, strict=True) if area <= 1.001 * min(areas))


def _covers(mask: Grid, scene: Grid) -> bool:
    """But for a rim of a hundredth."""
    if mask.window_of(scene):
        return True
    lines, columns = (np.zeros(length, bool) for length in scene.shape)
    for turned in aligning.around_the_globe(scene):
        if window := aligning.window_over(turned, mask):
            lines[slice(*window[0])] = True
            columns[slice(*window[1])] = True
    return min(lines.mean(), columns.mean()) >= 0.99


def misfit(layers: Sequence[Layer], framing: Framing) -> str | None:
    """What keeps the layers from forming one scene, if anything does.

    Another resolution does not. Another CRS does, and so does another place at the same resolution.
    """
    finest = _finest(layers)
    for layer in layers:
        if difference := finest.grid.difference(layer.grid):
            same_size = math.prod(layer.grid.pixel_size) <= 1.001 * math.prod(finest.grid.pixel_size)
            placed = layer.grid.on_map and finest.grid.on_map
            if placed and layer.grid.crs != finest.grid.crs:
                difference = f"its CRS is {layer.grid.crs}, not {finest.grid.crs}"
            elif placed and not aligning.window_over(layer.grid, finest.grid):
                difference = "the two do not overlap"
            elif placed and (not same_size or framing.resolution is not None):
                continue
            return f"{layer.name} is not on the grid of {finest.name}: {difference}"
    return None
