"""WaveCluster and CLIQUE against their definitions, and on hard inputs."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from scipy import ndimage
from sklearn.datasets import load_iris
from sklearn.metrics import adjusted_rand_score

from gpuclust import CLIQUE, WaveCluster
from gpuclust.cluster.grid.wave_cluster import low_pass
from tests.reference import points, same_partition

TRUTH = np.arange(2000) % 4
X = 100 * np.array([[0, 0], [1, 0], [0, 1], [1, 1]])[TRUTH] + np.random.default_rng(0).normal(0, 5, (2000, 2))
BOTH = pytest.mark.parametrize("model", [WaveCluster(), CLIQUE(5, density=0.1)], ids=["wave", "clique"])


def cells_of(rows, count):
    places = (rows - rows.min(axis=0)) / np.ptp(rows, axis=0)
    return np.minimum((places * count).astype(int), count - 1)


def test_haar_is_block_sums():
    counts = np.random.default_rng(0).integers(9, size=(6, 8, 4))
    np.testing.assert_array_equal(low_pass(counts, "haar"), counts.reshape(3, 2, 4, 2, 2, 2).sum((1, 3, 5)))


@pytest.mark.parametrize("d", [1, 2, 3])
def test_wave_cluster_by_its_definition(backend, d):
    rows = np.random.default_rng(d).random((900, d))
    cells, counts = cells_of(rows, 16), np.zeros((16,) * d)
    np.add.at(counts, tuple(cells.T), 1)
    for axis in range(d):
        counts = ndimage.correlate1d(counts, [1, 4, 6, 4, 1], axis).take(range(0, 16, 2), axis)
    expected = ndimage.label(counts > counts.mean())[0][tuple(cells.T // 2)] - 1
    model = WaveCluster(16, min_cluster_size=1, backend=backend).fit(rows)
    assert same_partition(model.labels_, expected)
    np.testing.assert_array_equal(model.labels_ < 0, expected < 0)
    np.testing.assert_array_equal(model.predict(rows), model.labels_)


@pytest.mark.parametrize(("name", "least"), [("chameleon_t4_8k", 0.85), ("s1", 0.8), ("unbalance", 0.95)])
def test_wave_clusters_defaults(data, name, least):
    rows, truth = points(data, name)
    assert adjusted_rand_score(truth, WaveCluster().fit_predict(rows)) > least


@pytest.mark.parametrize("seed", range(3))
def test_clique_against_all_subspaces(backend, seed):
    rng = np.random.default_rng(seed)
    rows = np.vstack([rng.random((200, 4)), rng.normal(0.5, [0.05, 0.1, 0.1, 0.1], (100, 4)).clip(0, 1)])
    cells, expected = cells_of(rows, 5), set()
    for subspace in (each for size in range(1, 5) for each in combinations(range(4), size)):
        counts, places = np.zeros((5,) * len(subspace)), tuple(cells[:, subspace].T)
        np.add.at(counts, places, 1)
        parts, count = ndimage.label(counts > 0.045 * len(rows))
        expected |= {(subspace, (parts[places] == part + 1).tobytes()) for part in range(count)}
    model = CLIQUE(5, density=0.045, backend=backend).fit(rows)
    held = model.memberships(rows).T
    assert {
        (subspace, mine.tobytes()) for subspace, mine in zip(model.subspaces_, held, strict=True)
    } == expected
    np.testing.assert_array_equal(model.sizes_, held.sum(axis=1))


def test_clique_finds_and_describes_a_hidden_box():
    rng = np.random.default_rng(0)
    rows = rng.random((10_000, 8))
    rows[:1500, [1, 4, 6]] = rng.uniform(0.31, 0.39, (1500, 3))
    rows[-2:] = [[0], [1]]
    model = CLIQUE(density=0.12).fit(pd.DataFrame(rows, columns=list("abcdefgh")))
    assert set(model.subspaces_) == {each for size in (1, 2, 3) for each in combinations((1, 4, 6), size)}
    assert model.describe()[0] == "0.3 ≤ b < 0.4 and 0.3 ≤ e < 0.4 and 0.3 ≤ g < 0.4"
    assert (model.labels_[:1500] == 0).all()


@BOTH
@pytest.mark.parametrize(("factor", "offset"), [(1e-6, 0), (1, 1.7e9), ([1e9, 1e-3], 0)])
def test_units_and_row_order_change_nothing(model, factor, offset):
    order = np.random.default_rng(0).permutation(len(X))
    expected = model.fit_predict(X)[order]
    np.testing.assert_array_equal(model.fit_predict(X[order] * factor + offset), expected)


@BOTH
@pytest.mark.parametrize(("count", "fill"), [(1, -9999), (200, -3.4e38), (2000, 0)])
def test_fill_values_leave_the_groups(model, count, fill):
    rows = np.vstack([X + 5000, np.full((count, 2), fill)]).astype(np.float32)
    labels = model.fit_predict(rows)
    assert adjusted_rand_score(TRUTH, labels[: len(X)]) > 0.8
    np.testing.assert_array_equal(model.predict(rows), labels)


@BOTH
def test_a_constant_column_changes_nothing(model):
    assert adjusted_rand_score(TRUTH, model.fit_predict(np.column_stack([X, np.ones(len(X))]))) > 0.9


def test_what_would_explode_is_refused():
    with pytest.raises(ValueError, match="use CLIQUE or HDBSCAN"):
        WaveCluster().fit(np.tile(X, 10))
    with pytest.raises(ValueError, match="Raise density or intervals"):
        CLIQUE().fit(np.tile(X, 20))


def test_intervals_that_would_not_fit_are_refused(monkeypatch):
    monkeypatch.setattr("gpuclust.cluster.grid.clique.free_host_memory", lambda: 1000)
    with pytest.raises(ValueError, match="fewer intervals"):
        CLIQUE(100).fit(X)


def test_all_noise_comes_with_a_hint():
    with pytest.warns(Warning, match="Lower density"):
        assert set(CLIQUE(density=0.9).fit_predict(X)) == {-1}


@BOTH
def test_scattered_wild_rows_leave_the_groups(model):
    wild = 1e6 * np.random.default_rng(1).normal(size=(60, 2))
    labels = model.fit_predict(np.vstack([X, wild]))
    assert adjusted_rand_score(TRUTH, labels[: len(X)]) > 0.8


def test_a_small_far_group_is_a_cluster():
    labels = WaveCluster().fit_predict(np.vstack([X, X[:60:4] / 10 + 1e4]))
    assert set(labels[len(X) :]) == {4}


def test_a_tiny_table_is_not_cut_at_every_gap():
    truth = np.arange(12) % 3
    rows = np.array([[0, 0], [10, 0], [0, 10]])[truth] + np.random.default_rng(0).normal(size=(12, 2))
    model = WaveCluster().fit(rows)
    assert max(map(len, model.stretches_)) <= 2
    assert adjusted_rand_score(truth, model.labels_) > 0.6


def test_the_default_grid_suits_one_feature_and_four():
    assert WaveCluster().fit(X[:, :1]).n_clusters_ == 2
    assert WaveCluster().fit(load_iris().data).n_clusters_ == 2


def test_constant_columns_take_no_cells():
    padded = np.column_stack([X, np.ones((len(X), 12))])
    np.testing.assert_array_equal(WaveCluster().fit_predict(padded), WaveCluster().fit_predict(X))
    assert WaveCluster().fit_predict(np.ones((5, 2))).tolist() == [0] * 5


def test_a_default_grid_over_many_features_is_refused():
    with pytest.raises(ValueError, match="over 12 features is too coarse"):
        WaveCluster().fit(np.tile(X, 6))


@pytest.mark.parametrize(
    ("values", "text"),
    [
        ([-0.3, -0.25, -0.15, *[-0.05] * 20, 0.05, 0.15, 0.25, 0.7], "-0.1 ≤ x0 < 0"),
        ([1.7e9, *[1.7e9 + 1] * 20], "x0 = 1700000001"),
    ],
)
def test_a_description_shows_no_rounding(values, text):
    assert CLIQUE().fit(np.array(values)[:, None]).describe() == [text]
