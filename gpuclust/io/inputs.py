"""Opens an input with the reader that it calls for."""

from collections.abc import Sequence
from pathlib import Path

from gpuclust.io import masks, stores
from gpuclust.io.arrays import ArrayFile
from gpuclust.io.dataset import Dataset
from gpuclust.io.rasters import Raster
from gpuclust.io.reading import Reading
from gpuclust.io.sparse import SparseFile, is_sparse_file
from gpuclust.io.tables import open_table

#: Unless GDAL finds a raster in one of these, it is not tried as text.
_UNREAD = (".numbers", ".zip", ".json", ".jsonl", ".h5", ".hdf5", ".gpkg", ".mat", ".pkl")


def open_dataset(paths: Sequence[Path], reading: Reading | None = None) -> Dataset:
    """One table, array or raster, or the band files of one scene. What is none of the others is text."""
    reading = reading or Reading()
    for path in paths:
        if not path.exists():
            raise ValueError(f"There is no file {path}.")
    if len(paths) == 1 and is_sparse_file(paths[0]) and not reading.framing.asked:
        return SparseFile(paths[0], reading)
    paths = masks.without_masks(paths, reading.framing)
    rasters = [stores.raster_at(path) for path in paths]
    if all(rasters):
        files = list(dict.fromkeys(filter(None, rasters)))
        alone = len(files) == 1
        return Raster({file: stores.bands_in(file, reading, alone) for file in files}, reading)
    path = paths[rasters.index(None)]
    if path.is_dir():
        raise ValueError(f"{path} is a folder; name the file, or the band files, in it.")
    if len(paths) > 1:
        raise ValueError(
            f"Several inputs must all be rasters, the bands of one scene, and {path.name} is none. Give "
            "tables one at a time."
        )
    if reading.framing.asked:
        raise ValueError(f"--mask, --aoi and --resolution are for rasters, and {path.name} is none.")
    suffix = path.suffix.lower()
    if suffix in _UNREAD:
        raise ValueError(
            f"Cannot read {suffix} files; save {path.name} as .csv, .xlsx, .parquet, .npy or .tif."
        )
    return ArrayFile(path, reading) if suffix == ".npy" else open_table(path, reading)


def is_table(path: Path) -> bool:
    """Whether `open_dataset` would take it for a table, and not for an array or a raster."""
    return path.suffix.lower() != ".npy" and stores.raster_at(path) is None
