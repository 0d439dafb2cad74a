from functools import partial

import numpy as np
import pytest
from sklearn.datasets import make_blobs

from gpuclust import CURE, Agglomerative, KMeans
from gpuclust.backend.dispatch import get_backend
from gpuclust.bench.mixtures import normal_groups
from gpuclust.bench.shapes import unequal_discs
from gpuclust.cluster.hierarchy.cure import Merger, Sample
from gpuclust.data.inputs import stream
from tests.cluster.hierarchy.naive_shapes import cure_merges, representatives, score
from tests.reference import points, same_partition


@pytest.mark.parametrize(
    ("d", "c", "shrink"), [(1, 2, 0.2), (2, 4, 0.3), (3, 10, 0.0), (5, 1, 1.0), (19, 3, 0.6)]
)
def test_merge_order(d, c, shrink):
    X = np.random.default_rng(d).normal(size=(45, d))
    merges = Merger(get_backend("cpu"), c, shrink).merges(Sample(X, np.ones(45)), np.arange(45), 44)
    assert merges.tolist() == cure_merges(X, c, shrink)


def test_the_estimator_is_the_papers_hierarchy(backend):
    X, labels = np.random.default_rng(0).random((50, 2)), np.arange(50)
    for kept, gone in cure_merges(X, 4, 0.3)[:-2]:
        labels[labels == gone] = kept
    expected = np.concatenate([representatives(X[labels == each], 4, 0.3) for each in set(labels)])
    model = CURE(3, n_representatives=4, remove_outliers=False, ward_starts=False, backend=backend).fit(X)
    np.testing.assert_allclose(np.unique(model.representatives_, axis=0), np.unique(expected, axis=0))


@pytest.mark.parametrize("seed", range(3))
def test_unequal_discs_with_a_chain_and_outliers(seed):
    X, truth = unequal_discs(20_000, seed)
    assert score(truth, CURE(5, random_state=seed).fit_predict(X)) > 0.95
    assert score(truth, KMeans(5, random_state=seed).fit_predict(X)) < 0.7
    assert score(truth, Agglomerative(5, linkage="single").fit_predict(X)) < 0.7


@pytest.mark.parametrize("seed", range(10))
def test_few_rows_are_enough(seed):
    X, truth = unequal_discs(1500, seed)
    assert score(truth, CURE(5).fit_predict(X)) > 0.95


def test_no_cluster_swallows_the_rest_in_many_dimensions():
    X, truth = make_blobs(1000, 32, centers=4, cluster_std=7, random_state=0)
    assert score(truth, CURE(4, ward_starts=False).fit_predict(X)) < 0.5
    assert score(truth, CURE(4).fit_predict(X)) > 0.85


@pytest.mark.parametrize("d", [32, 64])
def test_overlapping_groups_in_many_features_get_a_stronger_shrink(d):
    X, truth, _ = normal_groups(1200, d, 5, gap=5)
    model = CURE(5).fit(X)
    assert score(truth, model.labels_) > 0.93
    assert model.shrink_ > 0.3
    assert score(truth, CURE(5, shrink=0.3).fit_predict(X)) < 0.85


def test_shapes_among_idle_features_keep_their_shrink():
    X, truth = unequal_discs(3000)
    model = CURE(5).fit(np.c_[X, np.random.default_rng(0).normal(0, 0.01, (3000, 6))])
    assert score(truth, model.labels_) > 0.95


def test_partitions_and_outlier_removal():
    (X, truth), papers = unequal_discs(20_000), partial(CURE, 5, ward_starts=False, random_state=0)
    whole, parted = (papers(sample_size=9000, n_partitions=p).fit(X) for p in (1, 3))
    assert score(truth, parted.labels_) > 0.95
    assert not np.array_equal(whole.representatives_, parted.representatives_)
    assert score(truth, papers(remove_outliers=False).fit_predict(X)) < 0.95


def test_sparse_groups_are_no_outliers(data):
    X, truth = points(data, "unbalance")
    assert score(truth, CURE(8, random_state=0).fit_predict(X)) > 0.999


def test_a_stream_gives_the_same_labels():
    X = unequal_discs(3000)[0]
    model = CURE(5, sample_size=800, random_state=0)
    streamed = model.fit_predict(stream(np.split(X, [7, 1000])))
    np.testing.assert_array_equal(streamed, model.fit_predict(X))


def test_more_partitions_than_rows():
    assert same_partition(CURE(2, n_partitions=50).fit_predict([[0], [1], [9], [10]]), [0, 0, 1, 1])
