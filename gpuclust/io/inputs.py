"""Opens an input with the reader that it calls for."""

from collections.abc import Sequence
from pathlib import Path

from gpuclust.io.arrays import ArrayFile
from gpuclust.io.dataset import Dataset
from gpuclust.io.gdal import find_raster
from gpuclust.io.rasters import Raster
from gpuclust.io.reading import Reading
from gpuclust.io.tables import open_table

#: Unless GDAL finds a raster in one of these, it is not tried as text.
_UNREAD = (".numbers", ".npz", ".zip", ".json", ".jsonl", ".h5", ".hdf5", ".gpkg", ".mat", ".pkl")


def open_dataset(paths: Sequence[Path], reading: Reading | None = None) -> Dataset:
    """One table, array or raster, or the band files of one scene. What is none of the others is text."""
    reading = reading or Reading()
    for path in paths:
        if not path.exists():
            raise ValueError(f"There is no file {path}.")
    rasters = [find_raster(path) for path in paths]
    if all(rasters):
        return Raster(list(dict.fromkeys(filter(None, rasters))), reading)
    path = paths[rasters.index(None)]
    if path.is_dir():
        raise ValueError(f"{path} is a folder; name the file, or the band files, in it.")
    if len(paths) > 1:
        raise ValueError(
            f"Several inputs must all be rasters, the bands of one scene, and {path.name} is none. Give "
            "tables one at a time."
        )
    suffix = path.suffix.lower()
    if suffix in _UNREAD:
        raise ValueError(
            f"Cannot read {suffix} files; save {path.name} as .csv, .xlsx, .parquet, .npy or .tif."
        )
    return ArrayFile(path, reading) if suffix == ".npy" else open_table(path, reading)


def is_table(path: Path) -> bool:
    """Whether `open_dataset` would take it for a table, and not for an array or a raster."""
    return path.suffix.lower() != ".npy" and find_raster(path) is None
