"""What a user, or a model, can say about how to read a raster or an image in an array."""

import re
from dataclasses import dataclass
from typing import Literal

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


def band_code(name: str) -> str | None:
    """The number of the band that a name stands for, such as "4" for T33UUP_20240601_B04_10m."""
    codes = _CODE.findall(name)
    return codes[-1].lower() if codes else None
