"""NumPy's .npy files, read through a memory map."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path

import numpy as np

from gpuclust.data.checks import stored_type
from gpuclust.io import dataset
from gpuclust.io.dataset import Dataset, write_labels_npy
from gpuclust.io.reading import Reading
from gpuclust.io.tables.writers import WRITERS, cell_labels, check_fits


class ArrayFile(Dataset):
    """An array of shape (rows,), (rows, features) or, for an image, (height, width, bands)."""

    suffixes = (".npy", *WRITERS)

    def __init__(self, path: Path, reading: Reading) -> None:
        self.path, self.name, self.notes = path.absolute(), path.name, []
        self._nodata = reading.nodata_numbers(self.name)
        array = self._open()
        self.shape, self.dtype = array.shape[:-1], stored_type(array.dtype)
        self._width = array.shape[1] if array.ndim == 3 else 1
        noun = "band" if array.ndim == 3 else "column"
        self.columns = [f"{noun} {number + 1}" for number in range(array.shape[-1])]
        self._choose(reading, range(array.shape[-1]), noun)

    def _open(self) -> np.ndarray:
        try:
            array = np.lib.format.open_memmap(self.path, mode="r")
        except (ValueError, EOFError) as error:
            raise ValueError(
                f"{self.name} is cut short, or is not a .npy file of numbers: {error}"
            ) from error
        if array.dtype.kind not in "biuf" or not 1 <= array.ndim <= 3 or not array.size:
            raise ValueError(
                f"{self.name} holds {array.dtype} in shape {array.shape}; it must hold real numbers in "
                "shape (rows, features) or (height, width, bands)."
            )
        return np.asarray(array[:, None] if array.ndim == 1 else array)

    def parts(self) -> list[Callable[[], np.ndarray]]:
        step = max(1, dataset.BLOCK_BYTES // (self._width * len(self.columns) * self.dtype.itemsize))
        return [partial(self._block, start, start + step) for start in range(0, self.shape[0], step)]

    def blocks(self) -> Iterator[np.ndarray]:
        array = self._open()  # One map for all blocks, so that a stream can use them where they lie.
        return (part(array) for part in self.parts())  # type: ignore[call-arg]

    def _block(self, start: int, stop: int, array: np.ndarray | None = None) -> np.ndarray:
        rows = (self._open() if array is None else array)[start:stop].reshape(-1, len(self.columns))
        if self.chosen != list(range(len(self.columns))):
            rows = rows[:, self.chosen]
        rows = np.ascontiguousarray(rows, self.dtype)
        return self._masked(rows, start * self._width, self._nodata)

    def check_output(self, path: Path, n_clusters: int) -> None:
        check_fits(path, self.n_rows + 1, 1)

    def write(self, path: Path, labels: Iterable[np.ndarray], colors: np.ndarray) -> None:
        if path.suffix.lower() == ".npy":
            write_labels_npy(path, self, labels)
        else:
            WRITERS[path.suffix.lower()](path, ["cluster"], ([label] for label in cell_labels(labels)))
