"""Opens an input with the reader that its name calls for."""

from collections.abc import Sequence
from pathlib import Path

from gpuclust.io.arrays import ArrayFile
from gpuclust.io.dataset import Dataset
from gpuclust.io.rasters import Raster
from gpuclust.io.reading import Reading
from gpuclust.io.tables.parquet import ParquetTable
from gpuclust.io.tables.sheet import SheetTable
from gpuclust.io.tables.text import TextCells
from gpuclust.io.tables.workbook import WorkbookCells

RASTERS = (
    ".tif",
    ".tiff",
    ".png",
    ".jpg",
    ".jpeg",
    ".jp2",
    ".vrt",
    ".img",
    ".bil",
    ".bsq",
    ".bip",
    ".webp",
    ".bmp",
)
_UNREAD = (
    ".xls",
    ".xlsb",
    ".ods",
    ".numbers",
    ".npz",
    ".zip",
    ".json",
    ".jsonl",
    ".h5",
    ".nc",
    ".mat",
    ".pkl",
)


def open_dataset(paths: Sequence[Path], reading: Reading | None = None) -> Dataset:
    """One table, array or raster, or the band files of one scene. An unknown ending is taken for text."""
    reading = reading or Reading()
    for path in paths:
        if not path.exists():
            raise ValueError(f"There is no file {path}.")
        if path.is_dir():
            raise ValueError(f"{path} is a folder; name the file, or the band files, in it.")
    if all(path.suffix.lower() in RASTERS for path in paths):
        return Raster(paths, reading)
    if len(paths) > 1:
        raise ValueError(
            "Several inputs must all be rasters, the bands of one scene; give tables one at a time."
        )
    path, suffix = paths[0], paths[0].suffix.lower()
    if suffix in _UNREAD:
        raise ValueError(
            f"Cannot read {suffix} files; save {path.name} as .csv, .xlsx, .parquet, .npy or .tif."
        )
    if suffix == ".npy":
        return ArrayFile(path, reading)
    if suffix in (".parquet", ".pq"):
        return ParquetTable(path, reading)
    cells = WorkbookCells(path, reading) if suffix in (".xlsx", ".xlsm") else TextCells(path, reading)
    return SheetTable(path, cells, reading)
