"""The covariance and Mahalanobis primitives of every backend."""

import numpy as np
import pytest

from gpuclust.backend.portable import Backend
from gpuclust.backend.sums import Extent, Grid
from gpuclust.stats.moments import unpack


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(("n", "d", "dtype"), [(1, 1, "float64"), (900, 3, "uint8"), (50, 17, "float32")])
def test_scatter_by_label(backend, n, d, dtype, weighted):
    rng = np.random.default_rng(0)
    X, centers = (rng.random((n, d)) * 255).astype(dtype), rng.random((4, d)) * 255
    labels = rng.choice([0, 1, 3], n).astype(np.int32)
    weights = rng.random(n) if weighted else None
    grid = Grid.covering(Extent(255.0**2, 2.0**-70))
    sums = backend.scatter_by_label(
        *map(backend.asarray, (X, centers, labels)), backend.asarray(weights) if weighted else None, grid
    )
    gaps = X - centers[labels]
    members = (labels == np.arange(4)[:, None]) * (weights if weighted else 1)
    found = unpack(backend.to_host(sums.values(backend)), d)
    np.testing.assert_allclose(found, np.einsum("kn,ni,nj->kij", members, gaps, gaps), rtol=1e-10)
    expected = Backend().scatter_by_label(X, centers, labels, weights, grid)
    np.testing.assert_array_equal(backend.to_host(sums.digits), expected.digits)
    diagonal = backend.scatter_by_label(
        *map(backend.asarray, (X, centers, labels)),
        backend.asarray(weights) if weighted else None,
        grid,
        True,
    )
    on_diagonal = np.equal(*np.tril_indices(d))
    np.testing.assert_array_equal(backend.to_host(diagonal.digits), expected.digits[..., on_diagonal])


@pytest.mark.parametrize(("n", "k", "d", "r"), [(1, 1, 1, 1), (70, 5, 6, 6), (21, 3, 17, 9)])
def test_mahalanobis(backend, n, k, d, r):
    rng = np.random.default_rng(0)
    X, means, whiteners = rng.random((n, d), np.float32), rng.random((k, d)), rng.normal(size=(k, d, r))
    offsets = rng.random(k)
    means[-1], whiteners[-1], offsets[-1] = means[0], whiteners[0], offsets[0]  # A tie for every row.
    given = [backend.asarray(each) for each in (X, means, whiteners)]
    found = backend.to_host(backend.squared_mahalanobis(*given))
    white = np.einsum("nkd,kdr->nkr", X[:, None] - means, whiteners)
    np.testing.assert_allclose(found, (white**2).sum(axis=2), rtol=1e-12)
    np.testing.assert_array_equal(found, Backend().squared_mahalanobis(X, means, whiteners))
    labels, squares = map(backend.to_host, backend.nearest_mahalanobis(*given, backend.asarray(offsets)))
    assert labels.dtype == np.int32
    np.testing.assert_array_equal(labels, np.argmin(found + offsets, axis=1))
    np.testing.assert_array_equal(squares, found[np.arange(n), labels])
