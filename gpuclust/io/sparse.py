"""Sparse matrices: SciPy's .npz, and Matrix Market."""

import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse
from scipy.io import mmread

from gpuclust.data.sparse import host_matrix
from gpuclust.io.arrays import PlainRows
from gpuclust.io.reading import Reading

_DAMAGE = (ValueError, KeyError, EOFError, OSError, OverflowError, TypeError, zipfile.BadZipFile, zlib.error)


def is_sparse_file(path: Path) -> bool:
    return path.name.lower().endswith((".npz", ".mtx", ".mtx.gz"))


def _read(path: Path) -> Any:
    if path.suffix.lower() != ".npz":
        return sparse.coo_array(mmread(path, spmatrix=False))  # The format also holds dense arrays.
    with path.open("rb") as file:
        with zipfile.ZipFile(file) as archive:
            members = archive.namelist()
        if "format.npy" not in members:
            raise ValueError("it is a model" if "model.json" in members else "it holds other arrays")
        file.seek(0)
        return sparse.load_npz(file)


class SparseFile(PlainRows):
    """A row for each document, and a column for each term. It has no dense blocks."""

    def __init__(self, path: Path, reading: Reading) -> None:
        self.name, self.notes = path.name, []
        if reading.columns or reading.exclude or reading.nodata:
            raise ValueError(
                f"{self.name} is a sparse matrix, which takes no --columns, --exclude or --nodata."
            )
        try:
            self.matrix = host_matrix(_read(path), "it")
        except _DAMAGE as error:
            raise ValueError(
                f"{self.name} is damaged, or is no sparse matrix of scipy.sparse.save_npz or Matrix Market: "
                f"{str(error).rstrip('.')}. Save a dense array as .npy."
            ) from error
        self.shape, self.dtype = self.matrix.shape[:1], self.matrix.dtype
        self.columns, self.chosen = [], []  # A hashed vocabulary has millions, so they get no names.
        self.notes.append(f"Sparse: {self.matrix.shape[1]:,} columns, {self.matrix.nnz:,} entries.")

    def usable(self, metric: str) -> tuple[sparse.csr_array, np.ndarray]:
        """The rows and their numbers. An empty document has no direction, so "cosine" leaves it out."""
        if metric != "cosine":
            return self.matrix, np.arange(self.n_rows)
        places = np.flatnonzero((self.matrix != 0).sum(axis=1))
        if not len(places):
            raise ValueError(f"Every row of {self.name} is all zeros, and so has no cosine distance.")
        if len(places) == self.n_rows:
            return self.matrix, places
        self.notes.append("Rows of zeros have no direction, and count as missing.")
        return self.matrix[places], places

    def parts(self) -> list[Callable[[], np.ndarray]]:
        raise ValueError(self.refusal)

    @property
    def refusal(self) -> str:
        return (
            f"{self.name} is a sparse matrix, which only kmeans, predict, distances and neighbors take. "
            "For other commands, reduce it to dense columns with scikit-learn's TruncatedSVD, and save those "
            "as .npy."
        )
