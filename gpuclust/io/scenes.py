"""A scene in Python: rasters or an xarray object as X, and the way back from labels to a map."""

import os
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np

from gpuclust.backend.arrays import to_numpy
from gpuclust.cluster.numbering import dark_to_bright
from gpuclust.data.checks import check_choice
from gpuclust.data.inputs import is_dask
from gpuclust.data.source import Deferred, Source
from gpuclust.io import xarrays
from gpuclust.io.imaging import POSITION, Framing, Imaging, band_code
from gpuclust.io.inputs import open_dataset
from gpuclust.io.origins import Origin, RowCheck
from gpuclust.io.outputs import check_outputs, check_suffix, staged
from gpuclust.io.rasters import Raster
from gpuclust.io.reading import Reading, listing, plain
from gpuclust.io.rows import read_rows
from gpuclust.plots.canvas import colors


def open_scene(
    source: Any,
    *,
    bands: Any = None,
    mask: Any = None,
    mask_values: Any = None,
    mask_bits: Any = None,
    aoi: Any = None,
    resolution: float | None = None,
    nodata: Any = None,
    values: Literal["physical", "stored"] = "physical",
) -> "Scene":
    """Open a scene as the commands do. It serves as X, with a row for each pixel, and makes maps of labels.

    Parameters
    ----------
    source : path, sequence of paths, or xarray DataArray or Dataset
        One raster with all bands, or one for each. An array may be lazy, or backed by Dask.
    bands : sequence or str, optional
        Names, or numbers from 1.
    mask : path, DataArray or array, optional
        Its pixels other than 0 are left out. A plain array has the height and width of the finest band.
        "cube.nc:SCL" names a variable or a band of a file.
    mask_values, mask_bits : sequence of int, optional
        Leave out the pixels that have one of these values, or one of these bits set, instead.
    aoi : path, GeoJSON dictionary, GeoDataFrame or geometry, optional
        Polygons. Only their window is read, and the pixels outside them are left out.
    resolution : float, optional
        A pixel's size, in the units of the CRS. By default that of the finest band.
    nodata : float or sequence of float, optional
        Stored values that are missing, beside the scene's own.
    values : {"physical", "stored"}, default="physical"
        Whether scales and offsets are applied.

    Returns
    -------
    Scene
        With `bands`, `shape`, `crs` and `transform`; `dark_to_bright(model)`, `write(labels, path)` and
        `to_xarray(labels)`. Its pixels are read when they are first needed.

    Examples
    --------
    >>> from gpuclust import KMeans, open_scene
    >>> scene = open_scene("examples/olinda.tif", bands=[3, 4, 5])
    >>> model = scene.dark_to_bright(KMeans(4, random_state=0).fit(scene))
    >>> scene.write(model.labels_, "classes.tif")
    >>> scene.shape, scene.to_xarray(model.labels_).dims
    ((352, 349), ('y', 'x'))
    """
    check_choice("values", values, ("physical", "stored"))
    framing = Framing.of(resolution, mask, mask_values, mask_bits, aoi)
    imaging = Imaging(values=None if values == "physical" else values)
    reading = Reading(columns=_texts(bands), nodata=_texts(nodata), imaging=imaging, framing=framing)
    files = [*framing.files, *xarrays.files_behind(source), *xarrays.files_behind(mask)]
    if hasattr(source, "coords"):
        name = "the array"
        raster = Raster({Path(name): xarrays.bands_of(source, name)}, reading)
        return Scene(raster, reading, files)
    given = [source] if isinstance(source, str | os.PathLike) or not np.iterable(source) else list(source)
    if not given or not all(isinstance(each, str | os.PathLike) for each in given):
        raise ValueError(
            "A scene is opened from a path, from one path or more in a list, or from a DataArray."
        )
    paths = [Path(each) for each in given]
    opened = open_dataset(paths, reading)
    if not isinstance(opened, Raster):
        raise ValueError(f"{opened.name} is no raster.")
    return Scene(opened, reading, [*paths, *files])


def _texts(given: Any) -> list[str]:
    return [] if given is None else [str(each) for each in ([given] if np.isscalar(given) else given)]


class Scene(Deferred):
    """What `open_scene` returns. Rows are pixels, line by line; one that is left out is labelled -1."""

    def __init__(self, raster: Raster, reading: Reading, files: Sequence[Path]) -> None:
        self._raster = raster
        self._files = [path.absolute() for path in files]
        #: The names of the features.
        self.bands = raster.features
        #: The height and width of the map.
        self.shape = raster.shape
        self.crs = raster.grid.crs
        self.transform = raster.grid.transform
        #: What the reader decided, such as the bands that it left out.
        self.notes = raster.notes
        self.memory = RowCheck(raster.features, raster.named, Origin.of(raster, reading), None, force=False)

    def __repr__(self) -> str:
        return f"<Scene of {self.shape[1]:,} × {self.shape[0]:,} pixels: {listing(self.bands)}>"

    @cached_property
    def source(self) -> Source:
        return read_rows(self._raster, "auto", streams=True)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "source"}

    def check_features(self, features: list[str]) -> None:
        if not features or any(map(POSITION.fullmatch, [*features, *self.bands])):
            return
        fitted, own = ([band_code(name) or plain(name) for name in names] for names in (features, self.bands))
        numbered = all(map(band_code, [*features, *self.bands]))
        if fitted != own and (numbered or sorted(fitted) == sorted(own)):
            raise ValueError(
                f"The model was fitted to {listing(features, 20)}, and the scene has "
                f"{listing(self.bands, 20)}. "
                "Open it with the same bands in the same order."
            )

    def dark_to_bright(self, model: Any) -> Any:
        """Number the classes of a model that was fitted to this scene by their mean over the bands.

        The model is changed in place, and returned.
        """
        if getattr(getattr(model, "labels_", None), "shape", None) != (self._raster.n_rows,):
            raise ValueError(
                f"This {type(model).__name__} has no labels_ for the scene's pixels. Give a clusterer that "
                "was fitted to the scene; a model from --save is numbered already."
            )
        dark_to_bright(model, self.source)
        return model

    def write(self, labels: Any, path: str | os.PathLike[str]) -> None:
        """Write a label for each pixel as a .tif, .png or .npy. Classes count from 1, and 0 is no class."""
        path = Path(path)
        labels = self._checked(labels)
        count = int(labels.max()) + 1
        check_suffix(path, self._raster.suffixes, "a class map")
        check_outputs([path], self._files)
        self._raster.check_output(path, count)
        with staged() as put:
            put(path, lambda draft: self._raster.write(draft, self._strips(labels), colors(count)))

    def to_xarray(self, labels: Any) -> Any:
        """The map that `write` would write, as a DataArray with its coordinates and CRS."""
        labels = self._checked(labels)
        dtype = np.min_scalar_type(max(int(labels.max()) + 1, 0))
        classes = np.concatenate([(strip + 1).astype(dtype) for strip in self._strips(labels)])
        return xarrays.as_data_array(classes.reshape(self.shape), self._raster.grid, self._raster.layers[0])

    def _checked(self, labels: Any) -> Any:
        if np.ma.isMA(labels):
            labels = np.where(np.ma.getmaskarray(labels), np.int8(-1), labels.data)
        elif not is_dask(labels):
            labels = to_numpy(labels)
        if labels.shape not in (self.shape, (self._raster.n_rows,)) or labels.dtype.kind not in "iu":
            raise ValueError(
                f"labels must be whole numbers, one for each of the scene's {self._raster.n_rows:,} pixels; "
                f"not {labels.dtype} in the shape {labels.shape}."
            )
        return labels.reshape(-1)

    def _strips(self, labels: Any) -> Iterator[np.ndarray]:
        width = self.shape[1]
        for top, bottom in self._raster.grid.strips():
            yield np.maximum(np.asarray(labels[top * width : bottom * width], np.int64), -1)
