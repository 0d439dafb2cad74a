"""Covariances by label from exact sums, and their factors."""

import os
import threading
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
from threadpoolctl import ThreadpoolController

from gpuclust.backend.arrays import Array, free_host_memory, require_memory
from gpuclust.backend.sums import ONES, Grid, Sums
from gpuclust.data.source import Block, Source
from gpuclust.data.spreads import as_integers, exact_means

#: The int32 labels of a block's rows, from 0, on the block's backend.
Labeller = Callable[[Block], Array]


class Whitening(NamedTuple):
    """The factors of k covariances C, on the host."""

    #: (k, d, d), with W Wᵀ the (pseudo-)inverse of C. Columns from the rank on are 0.
    whiteners: np.ndarray
    #: log det C; it has no meaning where the rank is below d.
    log_determinants: np.ndarray
    ranks: np.ndarray


def whiten(
    matrices: np.ndarray,
    name: str,
    noise: np.ndarray | None = None,
    inverse: bool = False,
    labels: np.ndarray | None = None,
) -> Whitening:
    """Factor (k, d, d) covariances (or, with `inverse`, their inverses) in one batched call.

    That is done on the host, so that every backend works from the same bits. Ranks are judged on the
    correlation scale, where units do not matter. `noise` (k, d) is the variance that rounding alone has
    put into each feature. `name.format(labels[i])` names matrix i in an error; the labels default to i.
    """

    def require(fine: Array, fault: str) -> None:
        if not fine.all():
            raise ValueError(
                f"{name.format(fine.argmin() if labels is None else labels[fine.argmin()])} {fault}."
            )

    d = matrices.shape[-1]
    precision = 4 * np.finfo(np.float32 if matrices.dtype == np.float32 else np.float64).eps + d * 2.0**-49
    matrices = matrices.astype(np.float64)
    require(np.isfinite(matrices).all(axis=(1, 2)), "holds NaN or inf")
    variances = np.diagonal(matrices, axis1=1, axis2=2)
    require((variances >= 0).all(axis=1), "has a negative number on its diagonal")
    flat = (variances == 0)[:, :, None] & (matrices != 0)
    require(~flat.any(axis=(1, 2)), "is not positive semi-definite")
    spreads = np.sqrt(np.where(variances > 0, variances, 1))
    correlations = matrices / spreads[:, :, None] / spreads[:, None, :]
    mirrored = correlations.transpose(0, 2, 1)
    require((np.abs(correlations - mirrored) <= 1e-4).all(axis=(1, 2)), "is not symmetric")
    values, vectors = _eigh((correlations + mirrored) / 2)
    values, vectors = values[:, ::-1], vectors[:, :, ::-1] * (variances > 0)[:, :, None]
    floor = precision * values[:, :1]
    # A singular matrix that was printed to six digits has eigenvalues this far on either side of 0.
    require((values >= -1e-5 * values[:, :1]).all(axis=1), "is not positive semi-definite")
    if noise is not None:
        floor = floor + np.minimum(np.einsum("kf,kfj->kj", noise / spreads**2, vectors**2), 1e-6)
    real = values > floor
    values = np.where(real, values, 1)
    factors = vectors * spreads[:, :, None] ** (1 if inverse else -1)
    factors *= (real * values ** (0.5 if inverse else -0.5))[:, None, :]
    order = np.argsort(~real, axis=1, kind="stable")[:, None, :]
    log_determinants = np.log(values).sum(axis=1) + 2 * np.log(spreads).sum(axis=1)
    return Whitening(np.take_along_axis(factors, order, axis=2), log_determinants, real.sum(axis=1))


def _eigh(matrices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """On one thread. With more, the bits depend on their number, and they spin on while our kernels run."""
    lock, libraries = _blas(os.getpid())
    with lock, libraries.limit(limits=1):
        return np.linalg.eigh(matrices)


@cache
def _blas(process: int) -> tuple[threading.Lock, ThreadpoolController]:
    """The limit is the whole process's, hence the lock. A forked child gets its own, which is not held."""
    return threading.Lock(), ThreadpoolController().select(user_api="blas")


def scatter_grid(source: Source, weighted: bool = True) -> Grid:
    """A grid for `scatter_by_label` about centres that lie within the range of the rows."""
    gaps = source.extent.gaps()
    return Grid.covering(gaps.times(gaps).times((source.weight_extent if weighted else None) or ONES))


def unpack(triangles: np.ndarray, d: int) -> np.ndarray:
    """The (k, d, d) symmetric matrices whose lower triangles `scatter_by_label` lists."""
    first, second = np.tril_indices(d)
    matrices = np.empty((len(triangles), d, d))
    matrices[:, first, second] = matrices[:, second, first] = triangles
    return matrices


class Moments(NamedTuple):
    """Per label, on the host. A label with no row has means of 0, and with under two, covariances of 0."""

    counts: np.ndarray
    means: np.ndarray
    #: With divisor count − 1.
    covariances: np.ndarray
    #: For `whiten`.
    noise: np.ndarray


def moments(source: Source, labeller: Labeller, k: int) -> Moments:
    """Counts, means and covariances of k labels. They do not depend on the backend or on the blocks.

    Products of integers and of float32 values are exact in float64, so one pass of exact sums gives
    n Σxy − Σx Σy with no cancellation. Float64 products are rounded: such rows are summed first, and
    their products are then taken about the means.
    """
    d, extent = source.n_features, source.extent
    grid, square_grid = Grid.covering(extent.union(ONES)), Grid.covering(extent.times(extent))
    # The digits, Python's integers made of them, and the matrices that are factored.
    if (needed := k * d * d * (8 * square_grid.places + 64)) > 1 << 26:
        what = f"Measuring {k:,} × {d:,} × {d:,} covariances"
        require_memory(needed, free_host_memory(), what, "Use fewer classes or features.")

    def first_pass(block: Block) -> tuple[Sums, Sums, int, int]:
        backend, labels, xp = block.backend, labeller(block), block.backend.xp
        sums = backend.sum_by_label(block.rows, labels, k, None, grid)
        if block.rows.dtype == xp.float64:
            return sums, sums, 1, 0
        squares = backend.scatter_by_label(
            block.rows, backend.zeros((k, d), xp.float64), labels, None, square_grid
        )
        return sums, squares, 0, int(block.rows.dtype == xp.float32)

    sums, squares, doubles, singles = source.reduce(first_pass)
    totals, unit = as_integers(sums)
    means, counts = exact_means(sums), totals[:, -1:] // unit
    if doubles:
        scatter = _scatter_about(source, labeller, means)
    else:
        products, square_unit = as_integers(squares)
        (first, second), divisors = np.tril_indices(d), np.maximum(counts, 1) * unit
        centred = products * (divisors * unit) - totals[:, first] * totals[:, second] * square_unit
        scatter = (centred / (divisors * unit * square_unit)).astype(np.float64)
    counts = counts[:, 0].astype(np.int64)
    covariances = unpack(scatter, d) / np.maximum(counts - 1, 1)[:, None, None]
    rounding = 2.0**-52 if doubles else 2.0**-23 if singles else 0.0
    noise = rounding**2 * (means**2 + np.diagonal(covariances, axis1=1, axis2=2))
    return Moments(counts, means, covariances, noise)


def _scatter_about(source: Source, labeller: Labeller, means: np.ndarray) -> np.ndarray:
    grid = scatter_grid(source, weighted=False)

    def scatter(block: Block) -> Sums:
        return block.backend.scatter_by_label(
            block.rows, block.backend.asarray(means), labeller(block), None, grid
        )

    return source.backend.to_host(source.reduce(scatter).values(source.backend))
