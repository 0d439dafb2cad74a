"""Matrices of distances: rounding is forgiven, faults are named, and they are not taken for rows."""

import numpy as np
import pandas as pd
import pytest
from scipy.spatial import distance
from sklearn.metrics.pairwise import cosine_similarity

from gpuclust import CLARA, CLARANS, DIANA, PAM, Agglomerative, Leader, MaxMin, cdist, linkage, silhouette
from gpuclust.space import as_space
from tests.reference import same_partition

X = np.random.default_rng(0).random((45, 3))
D = distance.cdist(X, X)

GROUPS = np.arange(60) % 3


def directions(spread, dtype):
    """Three tight bundles `spread` apart, with copies, whose distances round to either side of 0."""
    rng = np.random.default_rng(0)
    rows = 1 + spread * (rng.normal(size=(3, 24))[GROUPS] + 0.05 * rng.normal(size=(60, 24)))
    rows[30:] = rows[:30]
    return rows.astype(dtype)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("spread", [1, 0.005])
@pytest.mark.parametrize("form", ["square", "condensed", "printed"])
def test_one_less_a_similarity_is_a_distance(backend, dtype, spread, form):
    rounded = 1 - cosine_similarity(directions(spread, dtype))
    assert rounded.min() < 0
    if form == "printed":
        rounded = np.char.mod("%.6e", rounded).astype(float)
    given = distance.squareform(rounded, checks=False) if form == "condensed" else rounded.copy()
    model = PAM(3, metric="precomputed", random_state=0, backend=backend).fit(given)
    assert same_partition(model.labels_, GROUPS)
    np.testing.assert_array_equal(model.predict(rounded), model.labels_)
    assert linkage(given, "average", "precomputed", backend=backend)[:, 2].min() == 0
    assert given.min() < 0


def test_a_matrix_that_is_all_rounding():
    rounded = np.array([[1, -2, 2], [-4, 2, 0], [1, 0, -2]]) * 2.0**-53
    assert linkage(rounded, "single", "precomputed")[:, 2].tolist() == [0, 0]


def test_roots_of_float32_products_on_the_diagonal():
    rows = (np.random.default_rng(0).normal(size=(60, 64)) + 5).astype(np.float32)
    squares = (rows**2).sum(axis=1)
    rounded = np.sqrt(np.maximum(squares[:, None] - 2 * rows @ rows.T + squares, 0))
    assert rounded.diagonal().max() > 1e-3 * np.median(rounded)
    assert silhouette(rounded, GROUPS, "precomputed") == pytest.approx(silhouette(rows, GROUPS), abs=1e-5)


@pytest.mark.parametrize("unit", [1e-30, 1e-7, 1e30])
def test_faults_do_not_depend_on_the_unit(unit):
    for matrix, message in (D - 0.2, "Negative"), (np.triu(D), "not symmetric"), (2 - D, "not similarities"):
        with pytest.raises(ValueError, match=message):
            linkage(matrix * unit, metric="precomputed")


def test_predict_refuses_a_truly_negative_distance():
    with pytest.raises(ValueError, match=r"X holds -0\.2 at row 0, column 0"):
        PAM(2, metric="precomputed").fit(D).predict(D - 0.2)


@pytest.mark.parametrize(
    "matrix", [D, D.astype(np.float32), pd.DataFrame(D), D.tolist(), 1 - cosine_similarity(X), D > 0.5]
)
def test_a_matrix_given_as_rows_is_a_question(backend, matrix):
    with pytest.raises(ValueError, match=r"looks like a matrix of distances.*precomputed.*minkowski"):
        linkage(matrix, backend=backend)


@pytest.mark.parametrize("estimator", [Agglomerative, DIANA, PAM, CLARA, CLARANS, Leader, MaxMin])
def test_every_estimator_with_a_metric_asks(estimator):
    with pytest.raises(ValueError, match="looks like a matrix"):
        estimator().fit(D)


def test_rows_that_are_meant_as_rows_are_taken():
    with pytest.raises(ValueError, match="looks like a matrix"):
        silhouette(D, GROUPS[:45])
    np.testing.assert_allclose(linkage(D, "ward", "minkowski"), linkage(distance.pdist(D), "ward"))
    np.testing.assert_allclose(cdist(D), distance.cdist(D, D))
    for rows in np.eye(4), np.zeros((4, 4)), X[:3], np.triu(D), np.cov(X.T), [[0, 1], [1, 0]]:
        assert len(linkage(rows)) == len(rows) - 1


def test_a_matrix_with_rounding_is_read_from_above_its_diagonal(backend):
    exact = distance.cdist(X, X)
    rounded = exact + np.tril(np.full((45, 45), 1e-9))
    items = as_space(rounded, "precomputed", backend=backend)
    np.testing.assert_array_equal(backend.to_host(items.block()), exact)
    np.testing.assert_array_equal(backend.to_host(items.subset(slice(3, 9)).block()), exact[3:9, 3:9])
    assert rounded[0, 0] == 1e-9


@pytest.mark.parametrize(
    ("matrix", "message"),
    [
        (np.zeros((2, 3)), r"must be square.*\(2, 3\)"),
        (np.zeros(4), r"must be square.*\(4,\)"),
        ([[0, np.nan], [1, 0]], "NaN at row 0, column 1"),
        ([[0, 1], [-1, 0]], "holds -1 at row 1, column 0"),
        ([[0, 1], [2, 0]], "not symmetric at row 0, column 1"),
        ([[0, 1, 1e30], [2, 0, 1e30], [1e30, 1e30, 0]], "not symmetric at row 0, column 1"),
        ([[1, 0.2], [0.2, 1]], "not similarities"),
        (np.ma.masked_equal([[0, 1], [1, 0]], 1), "masked"),
    ],
)
def test_a_bad_matrix_is_named(matrix, message):
    with pytest.raises(ValueError, match=message):
        silhouette(matrix, [0, 1], "precomputed")
