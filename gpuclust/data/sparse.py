"""A sparse matrix as a `Source`: one block, of which only single rows are ever made dense."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from gpuclust.backend.arrays import Array, require_memory
from gpuclust.backend.dispatch import for_job, get_backend
from gpuclust.backend.jobs import Rows
from gpuclust.backend.portable import Backend
from gpuclust.backend.portable.sparse import SparseRows
from gpuclust.backend.sparse import SparseBackend
from gpuclust.backend.sums import Extent
from gpuclust.data.checks import LARGEST_VALUE, is_sparse
from gpuclust.data.inputs import in_memory
from gpuclust.data.source import ArraySource, Block

#: A centre is dense. With its next value, the CPU's table and a copy, a feature of it takes so many bytes
#: beside its exact sums.
_CENTER_BYTES = 32


class SparseSource(ArraySource):
    """Its block has a `SparseBackend`, and `SparseRows`."""

    def __init__(
        self, block: Block, extent: Extent | None = None, kept: np.ndarray | None = None, native: bool = False
    ) -> None:
        super().__init__(block, extent, kept, native)
        self.backend = getattr(block.backend, "inner", block.backend)

    def take(self, rows: np.ndarray) -> Array:
        return self.block.backend.take_dense(self.rows, self.backend.asarray(rows))

    def require_room_for(self, k: int) -> None:
        needed = k * self.n_features * (_CENTER_BYTES + 8 * self.grid.places)
        what = f"Holding {k:,} centres of {self.n_features:,} features"
        require_memory(needed, self.backend.free_memory(), what, "Drop rare terms, or use fewer clusters.")


def sparse_source(X: Any, backend: str | Backend, sample_weight: Any = None, name: str = "X") -> SparseSource:
    """A matrix of SciPy or CuPy in any format, checked. Or a dense table that is to meet one."""
    native = is_sparse(X) and not type(X).__module__.startswith("scipy")
    matrix = host_matrix(X.get() if native else X, name)
    chosen = get_backend(for_job(backend), X.data if native else None, Rows.of(matrix))
    chosen = getattr(chosen, "inner", chosen)
    single = chosen.xp.float32 if matrix.dtype == np.float32 else None
    block = Block(SparseBackend(chosen), SparseRows.of(chosen, matrix, single))
    source = SparseSource(block, native=native and chosen.name == "cuda")
    if not source.extent.peak <= LARGEST_VALUE:
        place = int(np.argmin(np.abs(matrix.data, dtype=np.float64) <= LARGEST_VALUE))
        row = np.searchsorted(matrix.indptr, place, "right") - 1
        column = matrix.indices[place]
        value = matrix.data[place]
        raise ValueError(
            f"{name} holds {'NaN' if np.isnan(value) else value} at row {row}, column {column}. "
            f"Values must be finite and at most {LARGEST_VALUE:g} in size."
        )
    return source if sample_weight is None else source.weighted(sample_weight)


def host_matrix(X: Any, name: str = "X") -> csr_array:
    """By rows, with sorted and distinct entries. X is left as it is."""
    if not is_sparse(X):
        dense = in_memory(X, "cpu", name=name)
        if dense.kept is not None:
            raise ValueError(f"{name} has masked rows, which cannot meet a sparse matrix. Leave them out.")
        return csr_array(dense.rows.astype(np.promote_types(dense.rows.dtype, np.float32)))
    if X.ndim != 2 or 0 in X.shape or X.shape[1] >= 2**31 - 1:
        raise ValueError(f"{name} must be 2D, with a row and 1 to 2³¹ − 2 columns, not of shape {X.shape}.")
    if X.dtype.kind not in "biuf":
        raise ValueError(f"Complex data not supported: {name} must hold real numbers.")
    is_integer = X.dtype.kind in "iu"  # Repeated entries add up, and must not wrap.
    if X.format == "coo" and is_integer:
        X = X.astype(np.float64)
    matrix = csr_array(X, dtype=np.float64 if X.dtype.itemsize > 8 else None)
    matrix.check_format()  # Kernels do not check a column's number.
    if not matrix.has_canonical_format:
        values = matrix.data.astype(np.float64 if is_integer else matrix.dtype)
        matrix = csr_array((values, matrix.indices.copy(), matrix.indptr.copy()), shape=matrix.shape)
        matrix.sum_duplicates()
    return matrix


def with_values(block: Block, values: np.ndarray) -> SparseRows:
    """The rows of a whole matrix with other host values in their entries."""
    backend = getattr(block.backend, "inner", block.backend)
    rows = replace(block.rows, values=backend.asarray(values))
    return rows.measured(backend)


def like(X: Any, other: Any) -> Any:
    """X as a sparse matrix, if the other table that it is to meet is one."""
    return host_matrix(X) if is_sparse(other) and not is_sparse(X) else X
