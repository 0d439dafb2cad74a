"""GeoTIFFs, photos and whatever else GDAL reads, in strips of whole pixel rows; and their class maps."""

import math
import warnings
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gpuclust.data.checks import stored_type
from gpuclust.extras import require
from gpuclust.io import dataset
from gpuclust.io.dataset import UNUSED, Dataset, marked, write_labels_npy
from gpuclust.io.reading import Reading, distinct

_GDAL = {
    "GDAL_CACHEMAX": 32 << 20,  # The default, 5% of the memory, would only hold tiles that are done.
    "GDAL_NUM_THREADS": "ALL_CPUS",
    "GDAL_ERROR_ON_LIBJPEG_WARNING": True,  # Otherwise a cut-off JPEG ends in grey.
    "GDAL_PNG_WHOLE_IMAGE_OPTIM": False,  # That path does not notice a cut-off PNG.
}
_CLASS_MAPS: dict[str, dict[str, Any]] = {
    ".tif": {"driver": "GTiff", "compress": "deflate", "zlevel": 1, "bigtiff": "if_safer"},
    ".png": {"driver": "PNG"},
}
_CLASS_MAPS[".tiff"] = _CLASS_MAPS[".tif"]


class Band(NamedTuple):
    """A band of a file, or one colour of a band that indexes a palette."""

    path: Path
    number: int
    name: str
    role: str
    dtype: str
    nodata: float | None
    #: The kinds of GDAL mask that it has, such as "alpha" and "per_dataset".
    masks: set[str]
    #: For a palette, the colour's value at each index; -1 where the entry is transparent.
    lookup: np.ndarray | None = None


@contextmanager
def _opened(path: Path, mode: str = "r", **options: Any) -> Iterator[Any]:
    rasterio = require("rasterio", "geo", "Reading or writing a raster")
    if path.suffix.lower() in (".jpg", ".jpeg"):
        options["APPLY_ORIENTATION"] = "YES"  # A photo's map should stand as viewers show the photo.
    try:
        with rasterio.Env(**_GDAL):
            with warnings.catch_warnings(action="ignore", category=rasterio.errors.NotGeoreferencedWarning):
                file = rasterio.open(path.absolute(), mode, **options)
            with file:
                yield file
    except rasterio._err.CPLE_BaseError as error:  # rasterio lets some of GDAL's errors through as they are.
        raise OSError(str(error)) from error


@contextmanager
def _reading(path: Path) -> Iterator[Any]:
    try:
        with _opened(path) as file:
            yield file
    except OSError as error:
        cause = error.__cause__ or error
        raise ValueError(f"{path.name} is cut short, damaged or not a raster: {cause}") from error


class Raster(Dataset):
    """One file with all bands, or several on one grid. A pixel that lacks any chosen band is left out."""

    suffixes = (".tif", ".tiff", ".png", ".npy")
    first_label = 1

    def __init__(self, paths: Sequence[Path], reading: Reading) -> None:
        self.name = paths[0].name + f" and {len(paths) - 1} more" * (len(paths) > 1)
        self.notes, self._nodata = [], reading.nodata_numbers(paths[0].name)
        self.bands: list[Band] = []
        for path in paths:
            with _reading(path) as file:
                if not self.bands:
                    self.shape, self._tile_height = file.shape, file.block_shapes[0][0] if file.count else 1
                    self._placing = _placing(file)
                    grid = file.crs, file.transform
                _check_grid(file, self.shape, *grid, paths[0].name)
                self.bands += _bands(file, path.absolute(), alone=len(paths) == 1)
                self.named = len(paths) == 1 and all(file.descriptions)
        self.columns = distinct([band.name for band in self.bands])
        self._choose(reading, [n for n, band in enumerate(self.bands) if band.role != "alpha"], "band")
        if not reading.columns:
            self.notes += [
                f"{UNUSED} (marked as alpha, so it masks): {band.name}. If it holds data, pass --bands."
                for band in self.bands
                if band.role == "alpha"
            ]

    @property
    def dtype(self) -> np.dtype:  # type: ignore[override]
        return stored_type(np.result_type(*(self.bands[index].dtype for index in self.chosen)))

    @property
    def roles(self) -> Sequence[str]:  # type: ignore[override]
        return [self.bands[index].role for index in self.chosen]

    def parts(self) -> list[Callable[[], np.ndarray]]:
        (height, width), bands = self.shape, [self.bands[index] for index in self.chosen]
        step = max(1, dataset.BLOCK_BYTES // (width * len(bands) * self.dtype.itemsize))
        # A tile is decoded for each strip that meets it, so strips grow up to fourfold to hold whole ones.
        tile = math.ceil(self._tile_height / math.ceil(self._tile_height / (4 * step)))
        step = max(1, step // tile) * tile
        return [partial(self._strip, bands, top, min(top + step, height)) for top in range(0, height, step)]

    def _strip(self, bands: list[Band], top: int, bottom: int) -> np.ndarray:
        window = (top, bottom), (0, self.shape[1])
        pixels = np.empty((bottom - top, self.shape[1], len(bands)), self.dtype)
        missing = np.zeros(pixels.shape[:2], bool)
        for path in dict.fromkeys(band.path for band in bands):
            own = {place: band for place, band in enumerate(bands) if band.path == path}
            with _reading(path) as file:
                _read(file, own, window, pixels, missing)
        for index, band in enumerate(bands):
            if band.nodata is not None and not self._nodata:
                missing |= marked(pixels[..., index], band.nodata)
        return self._masked(
            pixels.reshape(-1, len(bands)), top * self.shape[1], self._nodata, missing.ravel()
        )

    def check_output(self, path: Path, n_clusters: int) -> None:
        if n_clusters > 255 and path.suffix.lower() == ".png":
            raise ValueError(f"A PNG holds 255 classes, not {n_clusters:,}; write a .tif.")

    def write(self, path: Path, labels: Iterable[np.ndarray], colors: np.ndarray) -> None:
        if path.suffix.lower() == ".npy":
            return write_labels_npy(path, self, labels)
        dtype = np.min_scalar_type(len(colors))
        (height, width), top, checksum = self.shape, 0, 0
        profile = _CLASS_MAPS[path.suffix.lower()] | self._placing | {"height": height, "width": width}
        with _opened(path, "w", count=1, dtype=dtype, nodata=0, **profile) as file:
            if dtype.itemsize <= 2:  # TIFF has no colour table for wider types.
                table = {number: (*color, 255) for number, color in enumerate(colors.tolist(), 1)}
                file.write_colormap(1, {0: (0, 0, 0, 0)} | table)
            for block in labels:
                classes = (np.maximum(block, -1) + 1).astype(dtype).reshape(-1, width)
                file.write(classes, 1, window=((top, top + len(classes)), (0, width)))
                top, checksum = top + len(classes), zlib.crc32(classes.data, checksum)
        return _verify(path, checksum)


def _bands(file: Any, path: Path, alone: bool) -> list[Band]:
    if not file.count:
        raise ValueError(
            f"{path.name} has no bands of its own; take out the layer you want with gdal_translate."
        )
    if any("complex" in dtype for dtype in file.dtypes):
        raise ValueError(f"{path.name} holds complex numbers; convert them to amplitudes first.")
    bands = []
    for index, role in enumerate(each.name for each in file.colorinterp):
        name = file.descriptions[index] or f"band {index + 1}"
        if not alone:
            name = path.stem if file.count == 1 else f"{path.stem} {name}"
        masks = {flag.name for flag in file.mask_flag_enums[index]}
        band = Band(path, index + 1, name, role, file.dtypes[index], file.nodatavals[index], masks)
        if role == "palette" and file.driver != "GTiff":  # In a GeoTIFF a palette only displays the values.
            entries = np.array(list(file.colormap(index + 1).values()))
            for channel, color in enumerate(("red", "green", "blue")):
                lookup = np.where(entries[:, 3] > 0, entries[:, channel], -1)
                name = f"band {channel + 1}" if alone else f"{path.stem} {color}"
                bands.append(band._replace(name=name, role=color, nodata=None, lookup=lookup))
        else:
            bands.append(band)
    return bands


def _read(file: Any, bands: dict[int, Band], window: Any, pixels: np.ndarray, missing: np.ndarray) -> None:
    """Fill the places of one file's bands in `pixels`, and mark what its masks hide."""
    places, numbers = list(bands), [band.number for band in bands.values()]
    if len(bands) == pixels.shape[2] and len(set(file.dtypes)) == 1:
        file.read(numbers, out=pixels.transpose(2, 0, 1), window=window)  # GDAL interleaves; no copy is made.
    elif len(set(file.dtypes)) == 1:
        pixels[..., places] = file.read(numbers, window=window).transpose(1, 2, 0)
    else:
        for place, number in zip(places, numbers, strict=True):
            pixels[..., place] = file.read(number, window=window)
    roles = [role.name for role in file.colorinterp]
    if "alpha" in roles and roles.index("alpha") + 1 not in numbers:
        missing |= file.read(roles.index("alpha") + 1, window=window) == 0
    for place, band in bands.items():
        if band.lookup is not None:
            values = band.lookup.take(pixels[..., place].astype(np.intp), mode="clip")
            missing |= values < 0
            pixels[..., place] = values
        # Alpha and plain nodata are seen to from the values, and a mask that all bands share is read once.
        stored = band.masks.isdisjoint({"all_valid", "alpha"}) and band.masks != {"nodata"}
        if stored and (place == places[0] or "per_dataset" not in band.masks):
            missing |= file.read_masks(band.number, window=window) == 0


def _placing(file: Any) -> dict[str, Any]:
    """What ties a raster to the ground, as options for a new one."""
    points, crs = file.gcps
    if points and file.transform.is_identity:
        return {"gcps": points, "crs": crs}
    placing = {"crs": file.crs, "transform": None if file.transform.is_identity else file.transform}
    return {key: value for key, value in (placing | {"rpcs": file.rpcs}).items() if value is not None}


def _check_grid(file: Any, shape: tuple[int, ...], crs: Any, transform: Any, first: str) -> None:
    corners = np.array([[0, shape[1], 0], [0, 0, shape[0]], [1, 1, 1]])
    ours, theirs = (np.reshape(each, (3, 3)) for each in (transform, file.transform))
    if file.shape != shape:
        difference = f"it has {file.width} × {file.height} pixels, not {shape[1]} × {shape[0]}"
    elif file.crs != crs:
        difference = f"its CRS is {file.crs}, not {crs}"
    elif (shift := np.abs(np.linalg.solve(ours, theirs @ corners) - corners).max()) > 0.01:
        difference = f"its corners lie up to {shift:.3g} pixels away"
    else:
        return
    raise ValueError(
        f"{Path(file.name).name} is not on the grid of {first}: {difference}. Resample it, as with gdalwarp."
    )


def _verify(path: Path, expected: int) -> None:
    """Read a new map back, because rasterio does not report a write that fails as the file is closed."""
    checksum = 0
    with ExitStack() as stack:
        try:
            file = stack.enter_context(_opened(path))
            step = max(1, dataset.BLOCK_BYTES // (4 * file.width))
            for top in range(0, file.height, step):
                window = (top, min(top + step, file.height)), (0, file.width)
                checksum = zlib.crc32(file.read(1, window=window).data, checksum)
        except OSError:
            checksum = -1
    if checksum != expected:
        raise OSError("it came out incomplete, as when the disk is full")
