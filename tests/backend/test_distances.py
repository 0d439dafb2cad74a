"""The distance primitives of every backend: right by brute force, and with the portable backend's bits."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial import distance

from gpuclust.backend.metrics import CHEBYSHEV, EUCLIDEAN, SQEUCLIDEAN, Metric
from gpuclust.backend.portable import Backend

CITYBLOCK = Metric("cityblock", "absolute")

#: Each term, and what SciPy calls it.
CASES = {
    "euclidean": (EUCLIDEAN, ("euclidean", {})),
    "halved": (replace(SQEUCLIDEAN, divisor=2.0), (lambda x, y: ((x - y) ** 2).sum() / 2, {})),
    "cityblock": (CITYBLOCK, ("cityblock", {})),
    "chebyshev": (CHEBYSHEV, ("chebyshev", {})),
    "cube": (Metric("minkowski", "power", p=3.0), ("minkowski", {"p": 3})),
    "fraction": (Metric("minkowski", "power", p=1.25), ("minkowski", {"p": 1.25})),
    "unequal": (Metric("hamming_count", "unequal"), (lambda x, y: (x != y).sum(), {})),
    "jaccard": (Metric("jaccard", "jaccard"), ("jaccard", {})),
    "chi2": (Metric("chi2", "chi2"), (lambda x, y: ((x - y) ** 2 / np.maximum(x + y, 1e-300)).sum(), {})),
}


def rows(seed, n, d, case="euclidean"):
    rng = np.random.default_rng(seed)
    if case == "jaccard":
        return (rng.random((n, d)) < 0.3).astype(np.uint8)
    return rng.random((n, d)) * (rng.random((n, d)) < 0.8)


def pairwise(backend, X, Y, metric, dtype=None):
    return backend.to_host(backend.pairwise(backend.asarray(X), backend.asarray(Y), metric, dtype))


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize(("n", "m", "d"), [(1, 1, 1), (37, 3, 17), (5, 70, 3)])
def test_pairwise(backend, case, n, m, d):
    metric, (name, params) = CASES[case]
    X, Y = rows(0, n, d, case), rows(1, m, d, case)
    found = pairwise(backend, X, Y, metric)
    np.testing.assert_allclose(found, distance.cdist(X, Y, name, **params), rtol=1e-13)
    np.testing.assert_array_equal(found, Backend().pairwise(Y, X, metric).T)
    single = pairwise(backend, X, Y, metric, backend.xp.float32)
    assert single.dtype == np.float32
    np.testing.assert_allclose(single, found, rtol=1e-5)


@pytest.mark.parametrize("case", ["euclidean", "cityblock", "cube", "unequal"])
def test_weights(backend, case):
    metric = replace(CASES[case][0], weights=np.array([0.3, 2, 7, 1, 0.1]))
    X, Y = rows(0, 21, 5), rows(1, 19, 5)
    np.testing.assert_array_equal(pairwise(backend, X, Y, metric), Backend().pairwise(X, Y, metric))


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "int16", "float32"])
def test_stored_types_neither_wrap_nor_round(backend, dtype):
    X, Y = (rows(0, 20, 4) * 255).astype(dtype), rows(1, 18, 4) * 255
    for other in X, Y:
        expected = Backend().pairwise(X.astype(float), other.astype(float), EUCLIDEAN)
        np.testing.assert_array_equal(pairwise(backend, X, other, EUCLIDEAN), expected)


def test_float32_output_survives_squares_that_float32_cannot_hold(backend):
    X = np.array([[-3.4e38, 0], [100, 0], [0, 1e-30], [0, 3e-30]], np.float32)
    found = pairwise(backend, X, X, EUCLIDEAN, backend.xp.float32)
    np.testing.assert_allclose(found, distance.cdist(X, X), rtol=1e-5)


def test_wide_rows(backend):
    X, Y = rows(0, 5, 5000), rows(1, 18, 5000)
    np.testing.assert_allclose(pairwise(backend, X, Y, EUCLIDEAN), distance.cdist(X, Y), rtol=1e-13)


def naive_dtw(x, y, radius):
    table = np.full((len(x) + 1, len(y) + 1), np.inf)
    table[0, 0] = 0
    for i, j in np.ndindex(len(x), len(y)):
        if radius < 0 or -radius - max(len(x) - len(y), 0) <= j - i <= radius + max(len(y) - len(x), 0):
            table[i + 1, j + 1] = ((x[i] - y[j]) ** 2).sum() + min(
                table[i, j], table[i + 1, j], table[i, j + 1]
            )
    return np.sqrt(table[-1, -1])


@pytest.mark.parametrize("radius", [-1, 0, 2])
@pytest.mark.parametrize(("channels", "shortest"), [(1, 1), (1, 8), (3, 2)])
def test_dtw(backend, radius, channels, shortest):
    rng = np.random.default_rng(0)
    sets, packed = [], []
    for count, longest in (5, 11), (19, 8):
        series = [rng.random((n, channels)) for n in rng.integers(shortest, longest + 1, count)]
        sets.append(series)
        packed.append(
            np.array([np.r_[len(x), x.ravel(), np.zeros(longest * channels - x.size)] for x in series])
        )
    metric = Metric("dtw", "dtw", radius=radius, channels=channels)
    expected = np.array([[naive_dtw(x, y, radius) for y in sets[1]] for x in sets[0]])
    np.testing.assert_array_equal(pairwise(backend, *packed, metric), expected)
    np.testing.assert_array_equal(pairwise(backend, *packed[::-1], metric), expected.T)


@pytest.mark.parametrize(("n", "d", "r"), [(1, 1, 1), (40, 5, 3), (9, 20, 20)])
def test_project(backend, n, d, r):
    X, origin, matrix = rows(0, n, d).astype(np.float32), rows(1, 1, d)[0], rows(2, d, r)
    found = backend.to_host(backend.project(*map(backend.asarray, (X, origin, matrix))))
    np.testing.assert_allclose(found, (X - origin) @ matrix, atol=1e-13)
    np.testing.assert_array_equal(found, Backend().project(X, origin, matrix))


@pytest.mark.parametrize("case", ["euclidean", "jaccard"])
def test_distance_sums(backend, case):
    X, Y, labels = rows(0, 43, 5, case), rows(1, 37, 5, case), np.arange(43, dtype=np.int32) % 3 * 2
    found = backend.distance_sums(
        backend.asarray(X), backend.asarray(labels), 5, backend.asarray(Y), CASES[case][0]
    )
    expected = (labels == np.arange(5)[:, None]) @ distance.cdist(X, Y, case)
    np.testing.assert_allclose(backend.to_host(found), expected, rtol=1e-13)
