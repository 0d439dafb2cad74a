"""Means and scatter by label, and masked weights."""

import numpy as np
import pytest

from gpuclust import KMeans, cdist
from gpuclust.backend.sums import Grid
from gpuclust.data.inputs import as_source, stream
from gpuclust.stats.means import given
from gpuclust.stats.moments import Moments, spread_by_label


def diagonal_moments(backend, rows, labels, k):
    return Moments.of(as_source(rows, backend), given(labels), k, diagonal=True)


@pytest.mark.parametrize("diagonal", [False, True])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("dtype", ["uint16", "float32", "float64"])
def test_moments_far_from_the_origin(backend, dtype, weighted, diagonal):
    rng = np.random.default_rng(0)
    X, labels = (rng.normal(size=(70, 3)) * 9 + 60_000).astype(dtype), np.arange(70) // 25
    weights = rng.random(70) / 100 if weighted else None
    found = Moments.of(as_source(X, backend, weights), given(labels), 4, diagonal=diagonal)
    for label in range(3):
        rows, own = X[labels == label].astype(float), weights[labels == label] if weighted else None
        covariance = np.cov(rows.T, aweights=own, bias=True)
        assert found.counts[label] == pytest.approx(own.sum() if weighted else len(rows), rel=1e-14)
        np.testing.assert_allclose(found.means[label], np.average(rows, 0, own), rtol=1e-14)
        np.testing.assert_allclose(found.deviations[label] ** 2, np.diag(covariance), rtol=1e-10)
        if not diagonal:
            np.testing.assert_allclose(found.scatter[label] / found.counts[label], covariance, rtol=1e-9)
    assert not np.r_[found.counts[3], found.means[3], found.scatter[3].ravel()].any()
    blocks = as_source(stream(np.split(X, [7, 40])), "cpu", weights)
    np.testing.assert_array_equal(
        Moments.of(blocks, given(labels), 4, diagonal=diagonal).scatter, found.scatter
    )


def test_moments_of_parts_add_up(backend):
    X, labels = np.random.default_rng(0).normal(size=(70, 3)) + 1e6, np.arange(70) // 25
    total = Moments.none(4, 3)
    for part in (slice(0, 30), slice(30, 70)):
        total += diagonal_moments(backend, X[part], labels[part], 4)
    whole = diagonal_moments(backend, X, labels, 4)
    assert total.counts.tolist() == [25, 25, 20, 0]
    np.testing.assert_allclose(total.means, whole.means, rtol=1e-14)
    np.testing.assert_allclose(total.deviations, whole.deviations, atol=1e-9)


def test_spread(backend):
    rng = np.random.default_rng(8)
    X, centers, labels = rng.normal(size=(150, 11)), rng.normal(size=(4, 11)), rng.integers(4, size=150)
    block = as_source(X, backend).block
    found = spread_by_label(block, backend.asarray(centers), given(labels)(block), Grid(1, 4), Grid(0, 2))
    squares, distances = (backend.to_host(sums.values(backend)) for sums in found)
    gaps, members = X - centers[labels], np.eye(4)[labels].T
    np.testing.assert_allclose(squares, members @ gaps**2)
    np.testing.assert_allclose(distances[:, 0], members @ np.linalg.norm(gaps, axis=1))


@pytest.mark.parametrize("fill", [-3.4e38, 1e30, 0.1])
@pytest.mark.parametrize("cut", [5, 67])
def test_equal_rows_have_no_spread(backend, fill, cut):
    clean = np.random.default_rng(0).normal(size=(60, 2))
    rows, labels = np.r_[clean, np.full((13, 2), fill)], (np.arange(73) >= 60).astype(np.int32)
    first, second = (
        diagonal_moments(backend, rows[part], labels[part], 2) for part in (slice(cut), slice(cut, None))
    )
    both = first + second
    assert both.means[1].tolist() == [fill, fill]
    assert both.squares.sum() == pytest.approx(60 * clean.var(axis=0).sum(), rel=1e-13)


@pytest.mark.parametrize("hidden", [1000, -9999, np.nan])
def test_a_masked_weight_leaves_its_row_out(backend, hidden):
    rows, weights = [[0], [2], [7]], np.ma.array([1, 3, hidden], mask=[0, 0, 1])
    model = KMeans(1, backend=backend).fit(rows, sample_weight=weights)
    assert model.cluster_centers_.tolist() == [[1.5]]
    assert model.score(rows, sample_weight=weights) == -3
    assert cdist([[0, 0, 0]], [[2, 1, 7]], "cityblock", w=weights, backend=backend) == 5
