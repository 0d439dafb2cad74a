"""Many problems in one call."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gpuclust import KMeans, kmeans_batch

RNG = np.random.default_rng(0)
TABLES = {
    "floats": RNG.normal(size=(3, 90, 5)).astype(np.float32),
    "ties": RNG.integers(4, size=(3, 90, 3), dtype=np.uint8),
    "timestamps": 1.7e9 + RNG.normal(size=(3, 90, 2)),
    "scales": RNG.normal(size=(3, 90, 2)) * np.array([1e-30, 1, 1e12])[:, None, None],
    "huge": RNG.normal(size=(3, 90, 2)) * 1e40,
}


def check(X, k, backend):
    start = X[:, :k].astype(np.float64)
    start[1, 1] = start[1, 0]  # So that a cluster is empty.
    centers, labels = kmeans_batch(X, k, init=start, max_iter=6, backend=backend)
    for table, first, own_centers, own_labels in zip(X, start, centers, labels, strict=True):
        alone = KMeans(k, init=first, max_iter=6, tol=0, backend="cpu").fit(table)
        assert_array_equal(own_labels, alone.labels_)
        assert_array_equal(own_centers, alone.cluster_centers_)


@pytest.mark.parametrize("name", TABLES)
def test_each_problem_gets_the_result_of_kmeans(backend, name):
    check(TABLES[name], 11, backend)


@pytest.mark.parametrize("d", [4, 24])
def test_subspaces_of_long_tables(d):
    vectors = RNG.normal(size=(6000, 3 * d)).astype(np.float16)
    check(vectors.reshape(6000, 3, d).transpose(1, 0, 2), 120, "cpu")


def test_the_start_finds_groups_and_is_the_same_everywhere(backend):
    X = RNG.normal(size=(6, 48, 2)) + 40 * (np.arange(48) % 8)[:, None]
    centers, labels = kmeans_batch(X, 8, random_state=0, backend=backend)
    assert_array_equal(np.sort(np.round(centers[..., 0] / 40)), [range(8)] * 6)
    assert_array_equal(labels, kmeans_batch(X, 8, random_state=0, backend="cpu")[1])


def test_a_constant_table_among_others():
    X = TABLES["floats"].copy()
    X[1] = 7
    centers, labels = kmeans_batch(X, 4, random_state=0)
    assert (centers[1] == 7).all()
    assert [len(set(each)) for each in labels] == [4, 1, 4]


@pytest.mark.emulated
def test_problems_share_their_launches(simulated, kernels):
    def launches(count):
        X = np.tile(TABLES["floats"][:1], (count, 1, 1))
        with simulated.counting() as counts:
            kmeans_batch(X, 4, init=X[:, :4], max_iter=3, backend=kernels)
        return counts.launches

    assert launches(12) == launches(2)


@pytest.mark.parametrize(
    ("X", "options", "message"),
    [
        (np.zeros((9, 2)), {}, r"shape \(problems, rows, features\)"),
        (np.zeros((2, 1, 2)), {}, "n_clusters=2 is more than the rows"),
        (np.zeros((2, 4, 2)), {"init": np.zeros((2, 3, 2))}, r"init must have the shape \(2, 2, 2\)"),
        (np.where(np.arange(16).reshape(2, 4, 2) == 13, np.nan, 0), {}, "NaN at row 6, column 1"),
    ],
)
def test_bad_input_is_named(X, options, message):
    with pytest.raises(ValueError, match=message):
        kmeans_batch(X, 2, **options)


def test_long_tables_start_alike_in_turn_and_side_by_side(monkeypatch):
    X = RNG.normal(size=(4, 2000, 3))
    in_turn = kmeans_batch(X, 20, max_iter=3, random_state=0, backend="cpu")
    monkeypatch.setattr("gpuclust.cluster.centroids.batch._FEW_PAIRS", np.inf)
    for ours, theirs in zip(
        in_turn, kmeans_batch(X, 20, max_iter=3, random_state=0, backend="cpu"), strict=True
    ):
        assert_array_equal(ours, theirs)


def test_a_gap_in_a_long_table_is_named():
    X = RNG.normal(size=(4, 2000, 3))
    X[2, 70, 1] = np.nan
    with pytest.raises(ValueError, match=r"X\[2\] holds NaN at row 70, column 1"):
        kmeans_batch(X, 20, backend="cpu")
