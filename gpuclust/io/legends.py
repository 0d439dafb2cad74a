"""The names and colours of a map's classes, and the sidecar in which GDAL and QGIS look for the names."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

#: The last class that a map can have a colour and a name for.
LAST_CLASS = 65535

Color = tuple[int, int, int]


class Legend(NamedTuple):
    """By the number of each class. Either may lack some."""

    colors: Mapping[int, Color]
    names: Mapping[int, str]

    @classmethod
    def of(cls, file: Any) -> "Legend":
        """That of a raster that rasterio has open."""
        has_palette = file.colorinterp[0].name == "palette"
        colors = {number: color[:3] for number, color in file.colormap(1).items()} if has_palette else {}
        tagged = {int(key[6:]): name for key, name in file.tags(1).items() if re.fullmatch(r"CLASS_\d+", key)}
        return cls(colors, _envi_names(file) | _category_names(_sidecar(Path(file.name))) | tagged)

    def title(self, number: int) -> str:
        return self.names.get(number, f"class {number}")


def _envi_names(file: Any) -> dict[int, str]:
    """Without those that ENVI gives to the classes that nobody has named."""
    listed = file.tags(ns="ENVI").get("class_names", "").strip("{ }")
    names = dict(enumerate(name.strip() for name in listed.split(",")))
    return {at: name for at, name in names.items() if not re.fullmatch(r"|Unclassified|Class \d+", name)}


def _sidecar(path: Path) -> Path:
    return Path(f"{path}.aux.xml")


def _category_names(sidecar: Path) -> dict[int, str]:
    try:
        categories = ElementTree.parse(sidecar).iterfind("PAMRasterBand/CategoryNames/Category")
    except (OSError, ElementTree.ParseError):  # GDAL does without one that it cannot read, too.
        return {}
    return {number: each.text for number, each in enumerate(categories) if each.text}


def write_category_names(path: Path, names: Mapping[int, str]) -> None:
    """rasterio has no call for these. A PNG has a sidecar already, which holds its place."""
    sidecar = _sidecar(path)
    root = ElementTree.parse(sidecar).getroot() if sidecar.exists() else ElementTree.Element("PAMDataset")
    band = root.find("PAMRasterBand")
    band = ElementTree.SubElement(root, "PAMRasterBand", band="1") if band is None else band
    categories = ElementTree.SubElement(band, "CategoryNames")
    for number in range(max(names) + 1):
        legal = re.sub(r"[\x00-\x1f]", " ", names.get(number, ""))  # XML has no control characters.
        ElementTree.SubElement(categories, "Category").text = legal
    sidecar.write_text(ElementTree.tostring(root, "unicode"), encoding="utf-8")
