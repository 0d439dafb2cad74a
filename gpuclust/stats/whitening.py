"""The factors of covariances, which turn Mahalanobis distances into Euclidean ones."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import NamedTuple

import numpy as np
from threadpoolctl import ThreadpoolController

from gpuclust.backend.arrays import Array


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
    with one_blas_thread():
        values, vectors = np.linalg.eigh((correlations + mirrored) / 2)
    values = values[:, ::-1]
    vectors = vectors[:, :, ::-1] * (variances > 0)[:, :, None]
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


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """With more, the bits depend on their number, and they spin on while our kernels run."""
    lock, libraries = _blas(os.getpid())
    with lock, libraries.limit(limits=1):
        yield


@cache
def _blas(process: int) -> tuple[threading.Lock, ThreadpoolController]:
    """The limit is the whole process's, hence the lock. A forked child gets its own, which is not held."""
    return threading.Lock(), ThreadpoolController().select(user_api="blas")
