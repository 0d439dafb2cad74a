"""What hides pixels of a scene: a mask of clouds or the like, and the ground outside an area of interest."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from gpuclust.io import aligning, gdal, shapes, xarrays
from gpuclust.io.bands import Band, find_bands
from gpuclust.io.grids import Grid, Window
from gpuclust.io.imaging import Framing, Imaging
from gpuclust.io.reading import Reading

#: The layers of quality that Sentinel-2 and Landsat come with. In those, clear ground is not 0.
_SCENE_CLASSES = re.compile(r"(?<![a-z])scl(?![a-z])", re.IGNORECASE)
_QUALITY_BITS = re.compile(r"qa_pixel|pixel_qa|(?<![a-z])bqa", re.IGNORECASE)


class Mask:
    """A raster of one band, on any grid. Beyond its edges it hides nothing."""

    def __init__(self, framing: Framing, scene: Grid, scene_name: str) -> None:
        self.name = framing.mask.name if isinstance(framing.mask, Path) else "the array"
        bands = self._bands(framing.mask)
        if len(bands) != 1:
            raise ValueError(f"A mask has one band, and {self.name} has {len(bands)}.")
        self._layer, self.grid, dtype = bands[0].layer, bands[0].layer.grid, np.dtype(bands[0].dtype)
        self._values, self._bits = framing.mask_values, sum(1 << bit for bit in set(framing.mask_bits))
        if self._bits and (dtype.kind not in "iu" or self._bits >> 8 * dtype.itemsize):
            raise ValueError(f"{self.name} holds {dtype}, which has no bit {max(framing.mask_bits)}.")
        if not (self._values or self._bits):
            _refuse_quality_layer(self.name)
        if self.grid.shape == scene.shape and not (self.grid.on_map and scene.on_map):
            self.grid = scene  # As one that was painted over a picture of the scene.
        aligning.require_overlap(self.grid, scene, f"The mask {self.name}", scene_name)

    def hides(self, grid: Grid) -> np.ndarray:
        return aligning.by_nearest(self._read, self.grid, grid).view(bool)

    def _bands(self, mask: Any) -> list[Band]:
        if not isinstance(mask, Path):
            return xarrays.bands_of(
                mask if hasattr(mask, "coords") else xarrays.xarray().DataArray(mask), "The mask"
            )
        if not mask.exists():
            raise ValueError(f"There is no file {mask}.")
        with gdal.quiet():
            return find_bands(
                gdal.find_raster(mask) or mask, Reading(imaging=Imaging(palette="indices")), alone=False
            )

    def _read(self, window: Window) -> np.ndarray:
        with self._layer.opened() as file:
            values = file.read([1], window=window)[0]
        hidden = np.zeros(values.shape, bool) if self._values or self._bits else values != 0
        for value in self._values:
            hidden |= values == value
        if self._bits:
            hidden |= values.view(f"u{values.itemsize}") & self._bits != 0
        return hidden.view(np.uint8)


def _refuse_quality_layer(name: str) -> None:
    if _SCENE_CLASSES.search(name):
        advice = (
            "Sentinel-2's scene classes. For no data, faults, shadow and cloud pass --mask-values 0,1,3,8-10"
        )
    elif _QUALITY_BITS.search(name):
        advice = "Landsat's quality bits. For Collection 2's fill, cloud and shadow pass --mask-bits 0-4"
    else:
        return
    raise ValueError(f"In {name} clear ground is not 0, if it holds {advice}; for 0 and 1, --mask-values 1.")


class Area:
    """Polygons. A pixel is inside if its centre is."""

    def __init__(self, given: Any, scene: Grid, scene_name: str) -> None:
        found = shapes.read_shapes(given)
        self.name = found.name
        if not len(shapes.parts_of(found.geometries, shapes.POLYGONS)[0]):
            raise ValueError(f"An area is made of polygons, and {self.name} has none.")
        self._polygons = shapes.on_grid(found, shapes.POLYGONS, scene, scene_name)[0]
        window = aligning.window_around(scene, *shapes.coordinates(self._polygons))
        if window is None or not self._holds_a_pixel(scene.cut(window)):
            hint = "" if found.crs else " It names no CRS, and so was taken to be in the scene's."
            raise ValueError(f"{self.name} misses {scene_name}: it holds the centre of no pixel.{hint}")
        #: The scene's grid, cut to the polygons.
        self.grid = scene.cut(window)

    def hides(self, grid: Grid) -> np.ndarray:
        return shapes.burn(self._polygons, np.ones(len(self._polygons), np.uint8), grid) == 0

    def _holds_a_pixel(self, grid: Grid) -> bool:
        return not all(self.hides(grid.lines(*span)).all() for span in grid.strips())
