"""What hides pixels of a scene: a mask of clouds or the like, and the ground outside an area of interest."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from gpuclust.io import aligning, shapes, stores, xarrays
from gpuclust.io.bands import Band
from gpuclust.io.grids import Grid, Window
from gpuclust.io.imaging import Framing, Imaging, band_code, file_and_layer
from gpuclust.io.reading import Reading, listing, select

#: The layers of quality that Sentinel-2 and Landsat come with. In those, clear ground is not 0.
_SCENE_CLASSES = re.compile(r"(?<![a-z])scl(?![a-z])", re.IGNORECASE)
_QUALITY_BITS = re.compile(r"qa_pixel|pixel_qa|(?<![a-z])bqa", re.IGNORECASE)
#: The ends of the names of such layers.
_QUALITY = re.compile(
    r"(?<![a-z])(scl|qa_pixel|pixel_qa|bqa|qa_radsat|qa_aerosol|qa60|fmask)(_\d+m)?$", re.IGNORECASE
)
_MASK_WORDS = re.compile(r"ma?sk|cloud", re.IGNORECASE)


def is_quality_layer(name: str) -> bool:
    return bool(_QUALITY.search(name)) and not band_code(name)


def is_measured(name: str) -> bool:
    """Whether it is named as a sensor's band. Such a one stays a feature when its values also mask."""
    return bool(band_code(name)) and not _MASK_WORDS.search(name)


def without_masks(paths: Sequence[Path], framing: Framing) -> Sequence[Path]:
    """The inputs less the mask and the area, which a pattern such as *.jp2 names too."""
    given = [Path(each) for each in (framing.mask, framing.aoi) if isinstance(each, str | Path)]
    hiders = [path for path in given if path.exists() and not is_measured(path.stem)]
    return [path for path in paths if not any(map(path.samefile, hiders))] or paths


def masking_band(framing: Framing, path: Path, bands: list[Band]) -> Band | None:
    """The one of a file's bands that is the mask, as in cube.nc:SCL, if one is."""
    if not isinstance(framing.mask, Path):
        return None
    file, part = file_and_layer(framing.mask)
    if part is None or not (path.exists() and path.samefile(file)):
        return None
    return _pick(bands, part, file.name)


def _pick(bands: list[Band], part: str | None, name: str) -> Band:
    names = [band.description or f"band {number}" for number, band in enumerate(bands, 1)]
    places = range(len(bands)) if part is None else select([part], names, name, "band")
    if len(places) != 1:
        raise ValueError(
            f"A mask has one band, and {name} has {len(places)}: {listing([names[at] for at in places])}. "
            f"Name one, as in {name}:{len(bands)}."
        )
    return bands[places[0]]


def _band_of(mask: Any) -> Band:
    if not isinstance(mask, Path):
        array = mask if hasattr(mask, "coords") else xarrays.xarray().DataArray(mask)
        bands = xarrays.bands_of(array, "The mask")
        if len(bands) != 1:
            raise ValueError(f"A mask has one band, and the array has {len(bands)}.")
        return bands[0]
    path, part = file_and_layer(mask)
    if not path.exists():
        raise ValueError(f"There is no file {mask}.")
    reading = Reading(imaging=Imaging(palette="indices"))
    return _pick(stores.bands_in(stores.raster_at(path) or path, reading, alone=False), part, path.name)


class Mask:
    """A raster of one band, on any grid. Beyond its edges it hides nothing."""

    def __init__(self, framing: Framing, scene: Grid, scene_name: str) -> None:
        self.name = framing.mask.name if isinstance(framing.mask, Path) else "the array"
        self._band = _band_of(framing.mask)
        self._values = framing.mask_values
        self._bits = sum(1 << bit for bit in set(framing.mask_bits))
        self.grid = self._band.layer.grid
        dtype = np.dtype(self._band.dtype)
        if self._bits and (dtype.kind not in "iu" or self._bits >> 8 * dtype.itemsize):
            raise ValueError(f"{self.name} holds {dtype}, which has no bit {max(framing.mask_bits)}.")
        if not (self._values or self._bits):
            _refuse_quality_layer(self.name)
        if self.grid.shape == scene.shape and not (self.grid.on_map and scene.on_map):
            self.grid = scene  # As one that was painted over a picture of the scene.
        aligning.require_overlap(self.grid, scene, f"The mask {self.name}", scene_name)

    def hides(self, grid: Grid) -> np.ndarray:
        return aligning.by_nearest(self._read, self.grid, grid).view(bool)

    def _read(self, window: Window) -> np.ndarray:
        with self._band.layer.opened() as file:
            values = file.read([self._band.number], window=window)[0]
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
