"""What a user, or a model, can say about how to read a raster or an image in an array."""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

#: A name that only says where a feature is.
POSITION = re.compile(r"(band|column) \d+", re.IGNORECASE)
#: A sensor's number for a band, as in B04, SR_B4, B8A and band_4, set off from the rest of a name.
_CODE = re.compile(r"(?<![a-z\d])b(?:and[ _]?)?0*(\d{1,3}a?)(?![a-z\d])", re.IGNORECASE)


@dataclass(frozen=True)
class Imaging:
    """Each field left at None is worked out from the file. The first three mirror the command's options."""

    #: Whether a band's scale and offset are applied, as they are by default.
    values: Literal["physical", "stored"] | None = None
    #: What a band with a palette gives.
    palette: Literal["colors", "indices"] | None = None
    #: Where an array of three axes has its bands.
    band_axis: Literal["first", "last"] | None = None
    #: How many bands the image had that a model was fitted to. The model then says which are features.
    band_count: int | None = None
    #: Read as for the models of format 1, whose maps must not change: a band that is marked as alpha masks,
    #: a TIFF's palette and a list of bad bands are not used, and an array has its bands last.
    version_1: bool = False


@dataclass(frozen=True, eq=False)
class Framing:
    """Which pixels of a scene are wanted, and on what grid."""

    resolution: float | None = None
    #: A file; in Python also an array. It hides its pixels other than 0, or those with these values or bits.
    mask: Any = None
    mask_values: tuple[int, ...] = ()
    mask_bits: tuple[int, ...] = ()
    #: Polygons, as `shapes.read_shapes` takes them.
    aoi: Any = None

    @classmethod
    def of(cls, resolution: float | None, mask: Any, values: Any, bits: Any, aoi: Any) -> "Framing":
        """`values` and `bits` are as the user gave them."""
        if mask is None and (values is not None or bits is not None):
            raise ValueError("The values or bits of a mask are given, but no mask.")
        mask = Path(mask) if isinstance(mask, str | os.PathLike) else mask
        values = whole_numbers("A mask's values", values, most=2**32)
        bits = whole_numbers("A mask's bits", bits, most=63, least=0)
        return cls(resolution, mask, values, bits, aoi)

    @property
    def asked(self) -> bool:
        return any(each is not None for each in (self.resolution, self.mask, self.aoi))

    @property
    def files(self) -> list[Path]:
        return [
            file_and_layer(each)[0] for each in (self.mask, self.aoi) if isinstance(each, str | os.PathLike)
        ]


def file_and_layer(given: str | os.PathLike[str]) -> tuple[Path, str | None]:
    """A layer, variable or band of a file that has several is named as in farms.gpkg:fields."""
    file, _, layer = str(given).rpartition(":")
    if file and Path(file).exists() and not Path(given).exists():
        return Path(file), layer
    return Path(given), None


def whole_numbers(what: str, given: Any, most: int, least: int | None = None) -> tuple[int, ...]:
    """From nothing, a number, a list, or text such as "3,8-10"."""
    if isinstance(given, str):
        items: Iterable[Any] = re.split(r"[,;\s]+", re.sub(r"\s+[-–]\s+", "-", given.strip()))
    else:
        items = given if isinstance(given, Iterable) else [] if given is None else [given]
    least = -most if least is None else least
    numbers: list[int] = []
    for item in items:
        span = re.fullmatch(r"(-?\d{1,10})(?:\.0)?(?:[-–](\d{1,5}))?", str(item))
        first, last = (int(span[1]), int(span[2] or span[1])) if span else (1, 0)
        if not least <= first <= last <= min(most, first + 65535):
            raise ValueError(
                f"{what} must be whole numbers up to {most:,}, or ranges as in 3,8-10; not {given!r}."
            )
        numbers += range(first, last + 1)
    return tuple(numbers)


def band_code(name: str) -> str | None:
    """The number of the band that a name stands for, such as "4" for T33UUP_20240601_B04_10m."""
    codes = _CODE.findall(name)
    return codes[-1].lower() if codes else None
