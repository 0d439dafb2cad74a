"""Finds the latitudes and longitudes that --metric haversine needs."""

import re

from gpuclust.io.dataset import Dataset
from gpuclust.io.reading import listing
from gpuclust.io.tables.columns import words

_LATITUDE = re.compile(r"lat(itude|itud)?|breite(ngrad)?|y")
_LONGITUDE = re.compile(r"(lon|long|lng|longitude?)|l(ä|a|ae)nge(ngrad)?|x")


def use_coordinates(dataset: Dataset, picked: bool) -> None:
    """Make the features the latitude and then the longitude, where the names tell which those are.

    `picked` says that the user chose the columns. Many files have the longitude first.
    """
    candidates = dataset.chosen if picked else range(len(dataset.columns))
    latitudes, longitudes = (
        [at for at in candidates if any(map(name.fullmatch, words(dataset.columns[at]).split()))]
        for name in (_LATITUDE, _LONGITUDE)
    )
    if len(latitudes) == len(longitudes) == 1 and latitudes != longitudes:
        dataset.use([*latitudes, *longitudes])
    elif len(dataset.chosen) != 2:
        raise ValueError(
            f"--metric haversine needs a latitude and a longitude, not {listing(dataset.features)}. "
            "Name the two with --columns, in that order."
        )
    latitude, longitude = dataset.features
    dataset.notes.append(
        f"Distances are in kilometres, with {latitude} as latitude and {longitude} as longitude."
    )
