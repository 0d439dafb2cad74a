"""Hennig's stability."""

import numpy as np
import pytest
from sklearn import cluster

import gpuclust
from gpuclust import stability
from gpuclust.cluster.selection.stability import best_jaccards
from tests.space.test_gower import survey

#: A round cloud of 150 rows, and far from it a group of 40.
X = np.random.default_rng(0).normal(size=(190, 2)) * np.repeat([[1], [0.1]], [150, 40], axis=0)
X[150:] += 30


def test_jaccards_by_their_definition():
    labels, others = np.random.default_rng(0).integers(-1, 4, (2, 50))
    expected = [
        max(np.sum((labels == a) & (others == b)) / np.sum((labels == a) | (others == b)) for b in range(4))
        for a in range(4)
    ]
    np.testing.assert_array_equal(best_jaccards(labels, others, 5), [*expected, np.nan])
    assert best_jaccards(labels, np.full(50, -1), 4).tolist() == [0] * 4


@pytest.mark.parametrize("kind", [gpuclust.KMeans, gpuclust.PAM, gpuclust.Agglomerative, cluster.KMeans])
def test_a_true_group_stays_and_slices_of_a_cloud_do_not(kind):
    model = kind(n_clusters=5)
    model.set_params(**({"random_state": 0} if hasattr(model, "random_state") else {})).fit(X)
    found = stability(model, X, n_resamples=30, random_state=0)
    assert found[model.labels_[-1]] == 1
    assert np.delete(found, model.labels_[-1]).mean() < 0.8
    np.testing.assert_array_equal(found, stability(model, X, n_resamples=30, random_state=0))


def test_a_matrix_a_mixed_table_and_noise():
    options = {"n_resamples": 5, "random_state": 0}
    assert stability(gpuclust.PAM(2, metric="precomputed"), gpuclust.cdist(X), **options).tolist() == [1, 1]
    assert stability(gpuclust.KPrototypes(3, random_state=0), survey(), **options).tolist() == [1, 1, 1]
    assert stability(gpuclust.DBSCAN(3), np.vstack([X, [[99, 99]]]), **options).tolist() == [1, 1]
