"""Cleans the codes of a class map, which come and go in strips. Nodata never changes, and never spreads."""

from collections.abc import Iterable, Iterator

import numpy as np

from gpuclust.data.spill import Spill
from gpuclust.io import gdal
from gpuclust.io.map_files import ClassMap
from gpuclust_cpu import threads
from gpuclust_cpu.sequential.majority import majority


def majority_filter(classes: ClassMap, size: int) -> Iterator[np.ndarray]:
    """Each pixel takes the commonest class of the `size` × `size` around it."""
    reach = size // 2
    height = classes.grid.shape[0]
    for top, bottom in classes.grid.strips():
        above = min(reach, top)  # A strip is read with the lines that its windows reach, so there is no seam.
        codes = classes.lines(top - above, min(bottom + reach, height))
        yield _filtered(codes, above, bottom - top, reach, len(classes.classes) + 1)


def _filtered(codes: np.ndarray, first: int, n_lines: int, reach: int, n_codes: int) -> np.ndarray:
    out = np.empty((n_lines, codes.shape[1]), codes.dtype)

    def work(_worker: int, start: int, stop: int) -> None:
        majority(codes, first + start, reach, n_codes, out[start:stop])

    threads.run(work, n_lines, threads.grain_for(n_lines, codes.shape[1] * (20 * reach + 20)))
    return out


def sieve(
    classes: ClassMap, strips: Iterable[np.ndarray], size: int, connectivity: int
) -> Iterator[np.ndarray]:
    """Each patch of under `size` pixels joins its largest neighbour.

    GDAL goes over the map line by line, and keeps 20 bytes for each patch. A patch may span any number of
    strips, so the codes wait in temporary files.
    """
    from rasterio.features import sieve as gdal_sieve

    shape = classes.grid.shape
    if size >= shape[0] * shape[1]:
        raise ValueError(
            f"--sieve {size} is not less than the {shape[0] * shape[1]:,} pixels of {classes.name}."
        )
    spill = Spill()
    before = spill.zeros(shape, classes.code_type)
    after = spill.zeros(shape, classes.code_type)
    valid = before if before.itemsize == 1 else spill.zeros(shape, np.uint8)  # Any value but 0 is valid.
    for span, codes in zip(classes.grid.strips(), strips, strict=True):
        valid[slice(*span)] = codes > 0
        before[slice(*span)] = codes
    with gdal.quiet(), gdal.settings():
        gdal_sieve(before, size, out=after, mask=valid, connectivity=connectivity)
    return (after[slice(*span)] for span in classes.grid.strips())
