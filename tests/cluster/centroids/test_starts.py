"""The start for many centres: a summary of the rows, merged down to k."""

import numpy as np
import pytest
from sklearn.datasets import make_blobs
from sklearn.exceptions import ConvergenceWarning

from gpuclust import KMeans, stream
from gpuclust.backend.dispatch import get_backend
from gpuclust.cluster.centroids import cover, seeding
from gpuclust.cluster.centroids.merging import merge_cells
from gpuclust.data.inputs import in_memory
from tests.reference import points, same_partition


def grid_of_groups(rng, side=7, size=40):
    """Groups of deviation 1, ten apart, and their labels."""
    labels = np.arange(side * side * size) % (side * side)
    return 10.0 * np.c_[labels // side, labels % side] + rng.normal(size=(len(labels), 2)), labels


def test_it_is_the_same_on_every_backend(backend, monkeypatch):
    monkeypatch.setattr(seeding, "_FEW_ROWS", 0)
    X = make_blobs(300, 3, centers=5, random_state=2)[0].astype(np.float32)
    weights = np.random.default_rng(0).integers(3, size=300)
    ours, plain = (
        KMeans(33, random_state=0, max_iter=1, backend=each).fit(X, sample_weight=weights)
        for each in (backend, "portable")
    )
    np.testing.assert_array_equal(ours.cluster_centers_, plain.cluster_centers_)


def test_it_is_the_same_streamed_and_summed_by_parts(monkeypatch):
    X = make_blobs(1500, 40, centers=50, random_state=3)[0]
    whole = KMeans(50, random_state=0, max_iter=1).fit(X)
    monkeypatch.setattr(cover, "_SUM_BYTES", 0)
    cut = KMeans(50, random_state=0, max_iter=1).fit(stream(np.array_split(X, 3)))
    np.testing.assert_array_equal(cut.cluster_centers_, whole.cluster_centers_)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1e-6, 0), (1, 1.7e9)])
def test_it_finds_every_group_beside_a_fill_value(seed, scale, offset):
    X, labels = grid_of_groups(np.random.default_rng(seed))
    X = X * scale + offset
    X[:3], labels[:3] = -3.4e38, 49
    assert same_partition(KMeans(50, random_state=seed).fit(X).labels_, labels)


def test_it_nears_the_best_sse_of_a3(data):
    """Greedy k-means++ ends 14% above it on average."""
    X, _ = points(data, "a3")
    assert np.mean([KMeans(50, random_state=seed).fit(X).inertia_ for seed in range(8)]) < 1.05 * 2.89374e10


@pytest.mark.parametrize("distinct", [1, 39, 40, 45])
def test_few_distinct_rows_of_uneven_counts(distinct):
    values = np.arange(distinct, dtype=np.uint8)
    X = np.append(np.repeat(values, 1 + 3000 // (1 + values.astype(int)) ** 2), values)[:, None]
    if distinct < 40:
        with pytest.warns(ConvergenceWarning, match="too few distinct rows"):
            assert KMeans(40, random_state=0).fit(X).n_clusters_ == distinct
    else:
        assert KMeans(40, random_state=0).fit(X).n_clusters_ == 40


def test_merges_keep_the_weighted_mean_and_spare_heavy_cells():
    means, weights = np.array([[0.0], [1], [50], [53]]), np.array([1000.0, 1000, 1, 2])
    found = [
        merge_cells(get_backend("cpu"), means.copy(), weights.copy(), 3, np.random.default_rng(seed))
        for seed in range(5)
    ]
    assert [sorted(each.ravel()) for each in found] == [[0, 1, 52]] * 5


def test_a_fit_of_days_is_refused_unless_it_can_resume(monkeypatch, tmp_path):
    monkeypatch.setenv("GPUCLUST_MAX_HOURS", "1e-12")
    X, _ = grid_of_groups(np.random.default_rng(0))
    with pytest.raises(ValueError, match=r"49 clusters on 1,960 rows would take.*Fit a sample"):
        KMeans(49).fit(X)
    assert KMeans(49, checkpoint=tmp_path / "fit.npz").fit(X).n_clusters_ == 49


def test_a_summary_has_one_cell_for_a_fill_value():
    X, _ = grid_of_groups(np.random.default_rng(0))
    X[1::3] = -9999
    means, weights = cover.summarize(in_memory(X, "cpu"), X[:1], 2, 50, np.random.default_rng(0))
    assert weights[means[:, 0] == -9999].tolist() == [len(X[1::3])]
    assert weights.all()


@pytest.mark.parametrize("on_fill", [6, 9])
def test_a_start_mostly_on_a_fill_value_does_not_end_the_run(on_fill):
    X = np.random.default_rng(0).random((1000, 2))
    X[:600] = -3.4e38
    start = X[600 - on_fill : 610 - on_fill]
    assert KMeans(10, init=start).fit(X).inertia_ == KMeans(10, init=start, tol=0).fit(X).inertia_


@pytest.mark.parametrize("fill", [-9999, 65535])
def test_a_few_fill_values_do_not_end_the_fit_early(fill):
    X = 255 * np.random.default_rng(0).random((20_000, 3))
    clean = KMeans(8, init=X[:8]).fit(X)
    filled = np.vstack([X, np.full((6, 3), fill)])
    model = KMeans(9, init=np.vstack([X[:8], filled[-1:]])).fit(filled)
    assert abs(model.n_iter_ - clean.n_iter_) <= 1
    assert np.mean(model.labels_[:-6] == clean.labels_) > 0.995


@pytest.mark.parametrize("seed", range(3))
def test_a_sketch_keeps_a_far_group_that_its_sample_misses(monkeypatch, seed):
    monkeypatch.setattr("gpuclust.cluster.centroids.seeding.SKETCHED_ROWS", 50_000)
    monkeypatch.setattr("gpuclust.cluster.centroids.seeding._SKETCH_ROWS", 2500)
    truth = np.arange(100_000) % 4
    X = np.random.default_rng(seed).normal(size=(100_000, 2)) + 30 * truth[:, None]
    X[[5, 50_001]], truth[[5, 50_001]] = [[9000, 0], [9001, 0]], 4
    labels = KMeans(5, random_state=seed).fit_predict(X)
    assert len(set(zip(labels, truth, strict=True))) == len(set(labels)) == 5
    np.testing.assert_array_equal(
        KMeans(5, random_state=seed).fit_predict(stream(np.split(X, [777]))), labels
    )
