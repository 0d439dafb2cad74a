"""SSE, the silhouette, and the precomputed matrices that they and the estimators read."""

import numpy as np
import pytest
from scipy.spatial import distance
from sklearn.metrics import silhouette_samples

from gpuclust import cdist, pdist, silhouette, sse
from gpuclust.backend.portable import Backend
from gpuclust.measures.items import as_items

X = np.random.default_rng(0).random((45, 3))
LABELS = np.r_[np.arange(44) % 3, 8]  # The last row is alone.


def test_sse_leaves_out_unlabelled_rows_and_ignores_an_offset(backend):
    rows = np.array([[0], [2], [1e6], [10], [14]]) + 1.7e9
    assert sse(rows, [4, 4, -1, 1, 1], backend=backend) == 10


@pytest.mark.parametrize(("value", "copies"), [(-3.4e38, 4999), (0.1, 6)])
def test_equal_rows_add_nothing_to_the_sse(value, copies):
    assert sse(np.full((copies, 1), value), np.zeros(copies)) == 0


def test_a_nan_in_a_list_of_texts_is_a_missing_label():
    assert sse([[0], [2], [10], [50]], ["a", "a", np.nan, np.nan]) == 2


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "dtw"])
def test_silhouette_is_scikit_learns(backend, metric):
    expected = silhouette_samples(cdist(X, metric=metric), LABELS, metric="precomputed")
    np.testing.assert_allclose(
        silhouette(X, LABELS, metric, per_row=True, backend=backend), expected, atol=1e-13
    )
    for matrix in cdist(X, metric=metric), pdist(X, metric):
        assert silhouette(matrix, LABELS, "precomputed", backend=backend) == pytest.approx(expected.mean())


def test_silhouette_does_not_depend_on_the_blocks():
    small = Backend()
    small.block_elements = 100
    assert silhouette(X, LABELS, backend=small) == pytest.approx(silhouette(X, LABELS), abs=1e-14)


def test_silhouette_leaves_out_masked_and_unlabelled_rows():
    masked, labels = np.ma.masked_array(X), LABELS.copy()
    masked[0, 1], labels[1] = np.ma.masked, -1
    expected = np.r_[np.nan, np.nan, silhouette_samples(X[2:], LABELS[2:])]
    np.testing.assert_allclose(silhouette(masked, labels, per_row=True), expected, atol=1e-13)


def test_silhouette_of_equal_rows_and_of_one_cluster():
    assert silhouette(np.ones((4, 1)), [0, 0, 1, 1]) == 0
    with pytest.raises(ValueError, match="2 clusters or more"):
        silhouette(X, np.zeros(45))


def test_a_matrix_with_rounding_is_read_from_above_its_diagonal(backend):
    exact = distance.cdist(X, X)
    rounded = exact + np.tril(np.full((45, 45), 1e-9))
    items = as_items(rounded, "precomputed", backend=backend)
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
