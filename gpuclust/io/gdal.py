"""Opening files with GDAL, through rasterio, and telling which of them are rasters."""

import codecs
import glob
import gzip
import math
import re
import warnings
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from gpuclust.extras import MissingExtraError, require
from gpuclust.io import tables

_SETTINGS = {
    "GDAL_CACHEMAX": 32 << 20,  # The default, 5% of the memory, would only hold tiles that are done.
    # GDAL's pool of threads does not survive a fork, and a child waits for it forever. We bring our own.
    "GDAL_NUM_THREADS": 1,
    "VRT_NUM_THREADS": 1,
    "GDAL_ERROR_ON_LIBJPEG_WARNING": True,  # Otherwise a cut-off JPEG ends in grey.
    "GDAL_PNG_WHOLE_IMAGE_OPTIM": False,  # That path does not notice a cut-off PNG.
    "GDAL_ONE_BIG_READ": False,  # Nor that one a cut-off file of raw pixels.
    "GDAL_NETCDF_ASSUME_LONGLAT": True,  # Most files of latitudes and longitudes name no CRS.
    "CPL_VSIL_GZIP_WRITE_PROPERTIES": False,  # Or reading a .gz leaves a file beside it.
}

#: Endings that no table has. If GDAL cannot open such a file, it is damaged.
_ENDINGS = re.compile(r"\.(tiff?|png|jpe?g|jp2|vrt|img|bil|bsq|bip|webp|bmp|gif|p[gpn]m|sdat|flt|nc|ntf)")
#: The endings that are not offered to GDAL. ArcGIS writes its grids as .txt.
_NEVER_RASTERS = {*tables.ENDINGS, ".npy", ".npz"} - {".txt"}
#: Headers that GDAL reads only when it is given the file of pixels beside them.
_HEADERS = (".hdr", ".sgrd", ".rdc")
#: How the text grids of ESRI, GRASS and Surfer begin. Even if they cannot be read, they are no tables.
_TEXT_GRID = re.compile(rb"\s*(ncols\s+\d+\s+nrows|north: *-?\d|DSAA\s)", re.IGNORECASE)
#: The drivers that text is offered to: those of grids and headers with keywords of their own. Others, such as
#: XYZ, PNM and USGSDEM, also open tables that happen to form a grid or to begin as their files do.
_TEXT_DRIVERS = (
    *("AAIGrid", "GRASSASCIIGrid", "GSAG", "ISG", "GXF", "ZMap", "XPM", "VRT", "GTI"),
    *("ERS", "RRASTER", "ILWIS", "MRF", "MFF", "NDF", "TIL", "PDS", "PDS4", "ISIS2", "ISIS3", "VICAR"),
    *("DIMAP", "SENTINEL2", "SAFE", "RS2", "TSX", "STACIT"),
)
#: These take any file for raw pixels if a header of its name lies beside it.
_RAW_DRIVERS = ("ENVI", "EHdr", "RST")
_CONTROL_BYTES = re.compile(rb"[\x00-\x08\x0e-\x19]")


def _rasterio() -> ModuleType:
    return require("rasterio", "geo", "Reading or writing a raster")


def settings() -> Any:
    return _rasterio().Env(**_SETTINGS)


@contextmanager
def quiet() -> Iterator[None]:
    """Without the warning that a photo has no place. Filters are the process's: enter this in one thread."""
    with warnings.catch_warnings(action="ignore", category=_rasterio().errors.NotGeoreferencedWarning):
        yield


@contextmanager
def opened(source: str | Path, mode: str = "r", drivers: Sequence[str] = (), **options: Any) -> Iterator[Any]:
    """A file, or one of GDAL's names for a part of a file. Every failure is an OSError."""
    rasterio = _rasterio()
    if str(source).lower().endswith((".jpg", ".jpeg", ".jpe", ".jfif")):
        options["APPLY_ORIENTATION"] = "YES"  # A photo's map should stand as viewers show the photo.
    try:
        with settings() as environment:
            if mode == "r":
                drivers = list(drivers or environment.drivers().keys() - {"XYZ"})
                file = rasterio.io.DatasetReader(str(source), driver=drivers, **options)
            else:
                file = rasterio.open(source, mode, **options)
            with file:
                yield file
    except rasterio._err.CPLE_BaseError as error:  # rasterio lets some of GDAL's errors through as they are.
        raise OSError(str(error)) from error


@contextmanager
def reading(source: str) -> Iterator[Any]:
    """As `opened`, with a failure put down to the file."""
    try:
        with opened(source) as file:
            yield file
    except OSError as error:
        cause = error.__cause__ or error
        raise ValueError(f"{Path(source).name} is cut short, damaged or not a raster: {cause}") from error


def source_of(path: Path) -> str:
    """GDAL's name for a file."""
    return "/vsigzip/" * (path.suffix.lower() == ".gz") + str(path.absolute())


def find_raster(path: Path) -> Path | None:
    """The raster that `path` is, or is the header of. None if it is neither."""
    if not (path.is_file() or path.is_dir()):  # A pipe can be read only once.
        return None
    if path.is_dir() and (products := sorted(path.glob("MTD_MSIL*.xml"))):  # A .SAFE of Sentinel-2.
        return products[0]
    if Path(path.name.lower().removesuffix(".gz")).suffix in _NEVER_RASTERS:
        return None
    if path.is_file() and _ENDINGS.fullmatch(path.suffix.lower()):
        return path
    try:
        _rasterio()
    except MissingExtraError:
        if path.suffix.lower() in _HEADERS or _claims_to_be_raster(path):
            raise
        return None
    with quiet():
        if _files_of_raster(path):
            return path
        if path.suffix.lower() in _HEADERS:
            return _described_by(path)
    return path if _claims_to_be_raster(path) else None  # Reading it will tell what is wrong with it.


def _claims_to_be_raster(path: Path) -> bool:
    """Whether it begins as a text grid does, or is no text and has a header beside it."""
    if not path.is_file():
        return False
    headers = path.with_suffix(".hdr"), Path(f"{path}.hdr")
    return bool(_TEXT_GRID.match(_head(path))) or (any(map(Path.exists, headers)) and not _is_text(path))


def _files_of_raster(path: Path) -> list[str]:
    """The files that GDAL reads for `path`; none if that is no raster."""
    try:
        text = path.is_file() and path.suffix.lower() != ".dem" and _is_text(path)
        with opened(source_of(path), drivers=(*_TEXT_DRIVERS, *_RAW_DRIVERS) if text else ()) as file:
            # Pixels of 8 bits can look like text, but then the file has just the size that they need.
            if text and file.driver in _RAW_DRIVERS and path.stat().st_size != raw_bytes(file):
                return []
            return file.files or [str(path)]
    except OSError:
        return []


def _described_by(header: Path) -> Path:
    beside = sorted(header.parent.glob(f"{glob.escape(header.stem)}*"))
    namesakes = [path for path in beside if header.stem in (path.name, path.stem) and path.is_file()]
    found = [path for path in namesakes if str(header.absolute()) in _files_of_raster(path)]
    if len(found) > 1:  # ENVI would take the header for that of a .prj or a .sta too.
        found = [path for path in found if _has_its_size(path)] or found
    if len(found) != 1:
        cause = f"it could describe {' or '.join(path.name for path in found)}"
        cause = cause if found else "no raster that it describes lies beside it"
        raise ValueError(f"{header.name} is a header, and {cause}. Name the file that has the pixels.")
    return found[0]


def _has_its_size(path: Path) -> bool:
    with opened(source_of(path)) as file:
        return path.stat().st_size == raw_bytes(file)


def raw_bytes(file: Any) -> int:
    """The size of a raster's file if that holds its pixels with no compression."""
    header = int(file.tags(ns="ENVI").get("header_offset", 0))
    return header + math.prod(file.shape) * sum(np.dtype(dtype).itemsize for dtype in file.dtypes)


def _head(path: Path) -> bytes:
    try:
        with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as file:
            return file.read(1 << 16)
    except (OSError, EOFError, zlib.error):  # The reader of tables will report it.
        return b""


def _is_text(path: Path) -> bool:
    head = _head(path)
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):  # Its zeros are no controls.
        return True
    return (b"\n" in head or b"\r" in head) and not _CONTROL_BYTES.search(head)
