"""neighbors and pairs_within, against the matrix that cdist gives."""

import numpy as np
import pandas as pd
import pytest

from gpuclust import cdist, neighbors, pairs_within, pdist
from gpuclust.errors import InputError, Parameter
from gpuclust.measures import searches
from gpuclust.space.metrics import METRICS


def check(X, k, Y=None, backend="cpu", metric="euclidean", **params):
    matrix = cdist(X, Y, metric, backend="cpu", **params)
    options = {"metric": metric, "metric_params": params, "backend": backend}
    ranked = np.where(np.eye(len(matrix), dtype=bool), np.inf, matrix) if Y is None else matrix.T
    order = np.argsort(ranked, axis=1, kind="stable")[:, :k]
    distances, indices = neighbors(X, k, Y, **options)
    np.testing.assert_array_equal(indices, order, strict=True)
    np.testing.assert_array_equal(distances, np.take_along_axis(ranked, order, axis=1), strict=True)

    for radius in (0.0, float(np.sort(distances[:, -1])[len(distances) // 2])):
        near = np.triu(matrix <= radius, 1) if Y is None else matrix <= radius
        i, j, distances = pairs_within(X, radius, Y, **options)
        np.testing.assert_array_equal([i, j], np.nonzero(near), strict=True)
        np.testing.assert_array_equal(distances, matrix[near], strict=True)


def tied_rows(seed, n, d=4):
    X = np.random.default_rng(seed).integers(4, size=(n, d)).astype(float)
    X[:, 0] += 4  # No row is constant or zero.
    return X


@pytest.mark.parametrize("metric", sorted(set(METRICS) - {"precomputed", "russellrao", "haversine"}))
def test_every_metric(metric):
    params = {"minkowski": {"p": 3}, "dtw": {"radius": 1}, "cityblock": {"w": [1, 0, 2, 3]}}.get(metric, {})
    check(tied_rows(0, 600), 4, metric=metric, **params)
    check(tied_rows(0, 600), 3, tied_rows(1, 270), metric=metric, **params)


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "hamming"])
def test_every_backend(backend, metric):
    check(tied_rows(2, 70), 3, backend=backend, metric=metric)
    check(tied_rows(2, 70), 70, tied_rows(3, 9), backend=backend, metric=metric)


@pytest.mark.parametrize("metric", ["cosine", "correlation", "mahalanobis"])
@pytest.mark.parametrize("d", [5, 40])
def test_rows_that_differ_by_less_than_their_transform_rounds(metric, d):
    rng = np.random.default_rng(d)
    X = np.repeat(rng.normal(size=(60, d)), 10, axis=0)
    X += X * rng.integers(-3, 4, size=X.shape) * 2.0**-52
    check(X, 3, metric=metric)
    check(X, 3, X[::7], metric=metric)


@pytest.mark.parametrize("d", [2, 40])
def test_copies_and_fill_values_beside_map_coordinates(d):
    X = (np.random.default_rng(d).normal(size=(900, d)) * 5 + 5e6).astype(np.float32)
    X[::3] = 0
    X[::10] = -3.4e38
    check(X.astype(float), 6)
    np.testing.assert_array_equal(neighbors(X, 6), neighbors(X.astype(float), 6))


def test_a_million_copies_of_few_rows():
    X = (np.arange(1_000_000) % 7).astype(np.uint8)[:, None]
    distances, indices = neighbors(X, 2, metric="hamming")
    assert not distances.any()
    assert indices[[0, 7, 15, 999_999]].tolist() == [[7, 14], [0, 14], [1, 8], [0, 7]]


def test_masked_rows():
    X = np.ma.masked_equal([[0.0], [-9999], [1], [5], [-9999]], -9999)
    distances, indices = neighbors(X, 1)
    assert indices[:, 0].tolist() == [2, -1, 0, 2, -1]
    np.testing.assert_array_equal(distances[:, 0], [1, np.nan, 1, 4, np.nan])
    assert neighbors(X, 1, X[::-1])[1][:, 0].tolist() == [-1, 3, 2, -1, 0]
    assert np.array(pairs_within(X, 4)).tolist() == [[0, 2], [2, 3], [1, 4]]
    assert np.array(pairs_within(X, 0, X[1:])).tolist() == [[2, 3], [1, 2], [0, 0]]


def test_matrices_series_and_text():
    X = tied_rows(4, 50)
    for matrix in (cdist(X), pdist(X)):
        np.testing.assert_array_equal(neighbors(matrix, 3, metric="precomputed"), neighbors(X, 3))
        np.testing.assert_array_equal(pairs_within(matrix, 1, metric="precomputed"), pairs_within(X, 1))
    check([np.arange(3.0 + n % 5) * n for n in range(12)], 2, [np.ones(9), np.ones(2)], metric="dtw")
    check(pd.DataFrame({"a": list("xxyzx"), "b": list("ppqpp")}), 2, metric="hamming")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda X: neighbors(X, 5), "the 4 other rows"),
        (lambda X: neighbors(X, 6, X), "the 5 rows"),
        (lambda X: neighbors(X, 0), "k must be"),
        (lambda X: neighbors(X, 1, X[:, :2]), "Y has 2 features"),
        (lambda X: neighbors(cdist(X), 1), "looks like a matrix"),
        (lambda X: neighbors(cdist(X), 1, X, metric="precomputed"), "takes no Y"),
        (lambda X: pairs_within(X, np.nan), "radius must be"),
        (lambda X: pairs_within(X, -1), "radius must be"),
    ],
)
def test_mistakes(call, message):
    with pytest.raises(ValueError, match=message):
        call(tied_rows(5, 5))


def test_an_answer_that_cannot_fit_is_refused_with_its_size():
    X = np.random.default_rng(6).random((1_000_000, 1))
    with pytest.raises(ValueError, match=r"about 499,999,500,000 pairs.* GiB"):
        pairs_within(X, 2)
    with pytest.raises(ValueError, match=r"900,000 nearest.* GiB"):
        neighbors(X, 900_000)


def test_a_clump_that_the_sample_missed_is_refused_too(monkeypatch):
    monkeypatch.setattr(searches, "free_host_memory", lambda: 100_000)
    monkeypatch.setattr(searches, "_estimate_pairs", lambda *given: 0)
    with pytest.raises(ValueError, match="at least 4,950 pairs"):
        pairs_within(np.ones((100, 2)), 0)


def test_a_search_of_many_hours_is_refused():
    X = np.random.default_rng(7).random((2_000_000, 4), np.float32)
    with pytest.raises(ValueError, match="or more here"):
        neighbors(X, 1, metric="minkowski", metric_params={"p": 3}, backend="cpu")


def test_too_many_neighbours_are_refused_by_the_parameter():
    X = np.ma.masked_invalid([[0.0], [1.0], [np.nan], [5.0]])
    with pytest.raises(InputError, match="k=3 is more than the 2 other rows") as refusal:
        neighbors(X, 3)
    assert Parameter("k", 3) in refusal.value.parts
