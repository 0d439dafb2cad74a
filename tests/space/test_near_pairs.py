"""Cosine, correlation and Mahalanobis distances of nearly equal rows, against 80 digits."""

from decimal import Decimal, localcontext

import numpy as np
import pytest

from gpuclust import cdist, linkage, pdist
from gpuclust.backend.portable import Backend

VI = np.linalg.inv(np.cov(np.random.default_rng(9).random((5, 20))))
METRICS = pytest.mark.parametrize(
    ("metric", "params"), [("cosine", {}), ("correlation", {}), ("mahalanobis", {"VI": VI})]
)


def precisely(x, y, metric):
    with localcontext(prec=80):
        x, y = (np.array([Decimal(float(value)) for value in row]) for row in (x, y))
        if metric == "mahalanobis":
            return float(((x - y) @ np.vectorize(Decimal)(VI) @ (x - y)).sqrt())
        if metric == "correlation":
            x, y = x - x.sum() / len(x), y - y.sum() / len(y)
        return round(float(1 - x @ y / ((x @ x) * (y @ y)).sqrt()), 70)


def rows(offset=0.0):
    """Far rows, and rows that agree with the last of them to ever more digits."""
    rng = np.random.default_rng(0)
    far = rng.normal(size=(14, 5)) + offset
    near = far[-1] * (1 + rng.normal(size=(7, 5)) * 10.0 ** -np.arange(3, 16, 2)[:, None])
    return np.r_[far, near, far[-1:], np.nextafter(far[-1:], 0), far[-1:] * 3]


@METRICS
@pytest.mark.parametrize("offset", [0, 1e6])
def test_nearly_equal_rows_are_within_the_promise(backend, metric, params, offset):
    X = rows(offset)
    expected = np.array([[precisely(x, y, metric) for y in X] for x in X])
    found = cdist(X, X.copy(), metric, backend=backend, **params)
    np.testing.assert_allclose(found, expected, rtol=1e-10, atol=1e-55)
    np.testing.assert_array_equal(found, cdist(X, metric=metric, backend="portable", **params))


@METRICS
def test_every_way_to_a_matrix_gives_those_values(metric, params):
    X, small = rows(), Backend()
    small.block_elements = 30
    square = cdist(X, metric=metric, **params)
    condensed = square[np.triu_indices(len(X), 1)]
    np.testing.assert_array_equal(square, square.T)
    np.testing.assert_array_equal(cdist(X, None, metric, out=square * 0, backend=small, **params), square)
    np.testing.assert_array_equal(pdist(X, metric, backend=small, **params), condensed)
    tree = linkage(X[:18], "complete", metric, metric_params=params)
    np.testing.assert_array_equal(tree, linkage(pdist(X[:18], metric, **params), "complete"))


@pytest.mark.parametrize("metric", ["cosine", "correlation"])
@pytest.mark.parametrize("scale", [1e-200, 1e100])
def test_the_size_of_the_rows_does_not_matter(metric, scale):
    X = rows()[[13, 18]] * scale
    assert pdist(X, metric)[0] == pytest.approx(precisely(*X, metric), rel=1e-10, abs=0)


def test_multiples_stay_at_exactly_0():
    x = np.array([3.0, 1, 7, 11])
    assert pdist([x, 3 * x], "cosine") == 0
    assert pdist([x, 3 * x + 5], "correlation") == 0
