"""Reading and labelling a file without a command."""

import numpy as np
import rasterio

from gpuclust.io.dataset import LEFT_OUT, present
from gpuclust.io.inputs import open_dataset
from gpuclust.io.reading import Reading
from gpuclust.plots import colors

GRID = {"crs": "EPSG:32633", "transform": rasterio.Affine(10, 0, 500_000, 0, -10, 5_000_000)}


def read(*paths, **options):
    """The dataset, and its features with NaN throughout each row that is left out."""
    dataset = open_dataset(paths, Reading(**options))
    return dataset, np.concatenate([np.ma.filled(b.astype(float), np.nan) for b in dataset.blocks()])


def write_numbered(dataset, path, k=1000):
    """Label each whole row with its number, modulo k."""

    def labels():
        start = 0
        for _, kept in map(present, dataset.blocks()):
            yield np.where(kept, np.arange(start, start + len(kept)) % k, LEFT_OUT).astype(np.int32)
            start += len(kept)

    dataset.write(path, labels(), colors(k))
    return path


def write_raster(path, bands, mask=None, **profile):
    """`bands` has the shape (bands, height, width)."""
    count, height, width = bands.shape
    shape = {"count": count, "height": height, "width": width, "dtype": bands.dtype}
    with rasterio.open(path, "w", **GRID | profile, **shape) as file:
        file.write(bands)
        if mask is not None:
            file.write_mask(mask)
    return path
