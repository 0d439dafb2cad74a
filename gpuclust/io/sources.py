"""The files that an input is made of: sidecars and headers, and the sources of a VRT at any depth."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from gpuclust.extras import MissingExtraError
from gpuclust.io import gdal, stores
from gpuclust.io.grids import COORDINATE_FILES, geolocation_of

#: What GDAL puts before the path of an archive to name a file in it.
_IN_ARCHIVE = re.compile(r"(/vsi(zip|gzip|tar|7z|rar)/\{?)+")
#: Names of files on other machines, or in memory.
_ELSEWHERE = re.compile(r"/vsi(?!zip|gzip|tar|7z|rar)|(https?|ftp|s3|gs|az)://")
#: What holds no raster, and is not worth a try.
_SIDECARS = (".xml", ".hdr", ".prj")


def files_of(path: Path) -> Iterator[Path]:
    """Every file that is read for the input `path`, which comes first. Some may come twice."""
    yield path
    if stores.is_zarr(path):
        yield from filter(Path.is_file, path.rglob("*"))
        return
    try:
        raster = gdal.find_raster(path)
    except MissingExtraError:  # Opening the input will say so.
        return
    waiting = [] if raster is None else [gdal.source_of(raster)]
    seen = set()
    while waiting:
        name = waiting.pop()
        if (real := Path(name).resolve()) in seen or _ELSEWHERE.search(name):
            continue
        seen.add(real)
        yield from _on_disk(name)
        if len(seen) == 1 or not name.lower().endswith(_SIDECARS):
            waiting += _parts(name)


def _on_disk(name: str) -> list[Path]:
    """The file of this name, or the archive that holds it."""
    path = Path(_IN_ARCHIVE.sub("", name).replace("}", "") if _IN_ARCHIVE.match(name) else name)
    return [each for each in (path, *path.parents) if each.is_file()]


def _parts(name: str) -> list[str]:
    try:
        with gdal.quiet(), gdal.opened(name) as file:
            if file.driver == "GTI":
                raise ValueError(
                    f"{Path(name).name} is an index of tiles, and any file could be one of them. Give each "
                    "output a name that no file has yet."
                )
            coordinates = [name for key, name in geolocation_of(file).items() if key in COORDINATE_FILES]
            return [*file.files, *file.subdatasets, *coordinates, *_vrt_sources(file)]
    except (OSError, MissingExtraError):  # A raw file that a VRT describes is no raster by itself.
        return []


def _vrt_sources(file: Any) -> Iterator[str]:
    """GDAL's own list lacks the sources of masks, and those with a name such as vrt://a.tif?bands=1."""
    for text in file.tags(ns="xml:VRT").values():
        for element in ElementTree.fromstring(text[text.find("<") :]).iter():
            if element.tag in ("SourceFilename", "SourceDataset") and element.text:
                relative = element.get("relativeToVRT") == "1"
                yield str(Path(file.name).resolve().parent / element.text) if relative else element.text
