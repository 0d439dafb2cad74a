"""Code that was written for scikit-learn gives the same results with only its import changed."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import cluster, metrics
from sklearn.feature_extraction.image import grid_to_graph
from sklearn.neighbors import kneighbors_graph

import gpuclust

X = np.random.default_rng(0).normal(size=(120, 3)) + 7 * (np.arange(120) % 3)[:, None]
GRAPHS = {"none": None, "grid": grid_to_graph(10, 12), "in parts": kneighbors_graph(X, 4)}


@pytest.mark.filterwarnings("ignore:.*connected components")
@pytest.mark.parametrize("graph", GRAPHS)
@pytest.mark.parametrize("linkage", ["ward", "single", "complete", "average"])
@pytest.mark.parametrize("cut", [{"n_clusters": 7}, {"n_clusters": None, "distance_threshold": 2.5}], ids=str)
def test_agglomerative_clustering(graph, linkage, cut):
    params = {
        "linkage": linkage,
        "connectivity": GRAPHS[graph],
        "compute_distances": True,
        "compute_full_tree": True,
    }
    params["metric"] = "l1" if linkage == "complete" else "euclidean"
    ours, theirs = (each.AgglomerativeClustering(**params, **cut).fit(X) for each in (gpuclust, cluster))
    assert_allclose(ours.distances_, theirs.distances_, rtol=1e-10)
    assert_array_equal(ours.children_, np.sort(theirs.children_))
    assert (ours.n_clusters_, ours.n_leaves_) == (theirs.n_clusters_, theirs.n_leaves_)
    if linkage == "single":  # There a merge's two children are in no order, and the numbers follow that.
        assert metrics.adjusted_rand_score(ours.labels_, theirs.labels_) == 1
    else:
        assert_array_equal(ours.labels_, theirs.labels_)


def test_a_graph_on_every_backend_and_in_a_model_file(backend, tmp_path):
    model = gpuclust.AgglomerativeClustering(5, linkage="average", connectivity=GRAPHS["grid"])
    expected = model.fit(X).children_
    gpuclust.save(model.set_params(backend=backend).fit(X), tmp_path / "m.npz")
    assert_array_equal(gpuclust.load(tmp_path / "m.npz").children_, expected)


def test_kmeans_with_a_function_for_its_start(tmp_path):
    calls = []

    def first_rows(rows, n_clusters, random_state):
        calls.append(random_state.randint(9))
        return rows[:n_clusters].copy()

    params = {"init": first_rows, "n_init": 3, "algorithm": "lloyd", "copy_x": False, "verbose": 0}
    ours = gpuclust.KMeans(5, **params).fit(X)
    assert len(calls) == 3
    assert_array_equal(ours.labels_, cluster.KMeans(5, **params).fit(X).labels_)
    gpuclust.save(ours, tmp_path / "m.npz")
    assert_array_equal(gpuclust.load(tmp_path / "m.npz").predict(X), ours.labels_)


@pytest.mark.parametrize("last_step", [3, None, cluster.AgglomerativeClustering(3)], ids=str)
def test_birch(last_step):
    model = gpuclust.Birch(n_clusters=last_step, threshold=1, compute_labels=True).fit(X)
    distances = model.transform(X)
    assert_allclose(distances, metrics.pairwise_distances(X, model.subcluster_centers_), atol=1e-6)
    assert_array_equal(model.subcluster_labels_[distances.argmin(axis=1)], model.labels_)
    assert len(model.get_feature_names_out()) == distances.shape[1] > 3
    assert model.set_params(n_clusters=2).partial_fit().n_clusters_ == 2


def test_the_silhouette_of_a_sample():
    labels, options = (
        np.arange(120) % 3 - 1,
        {"sample_size": 50, "random_state": 3, "metric": "minkowski", "p": 3},
    )
    assert gpuclust.silhouette_score(X, labels, **options) == pytest.approx(
        metrics.silhouette_score(X, labels, **options)
    )
    assert_allclose(gpuclust.silhouette_samples(X, labels), metrics.silhouette_samples(X, labels))


def test_the_silhouette_takes_the_keywords_of_how_to_run():
    labels = np.arange(120) % 3
    options = {"metric": "minkowski", "p": 3, "n_jobs": 1, "working_memory": 64}
    expected = metrics.silhouette_samples(X, labels, **options)
    assert_allclose(gpuclust.silhouette_samples(X, labels, backend="cpu", **options), expected)
    assert gpuclust.silhouette_score(X, labels, backend="cpu", **options) == pytest.approx(expected.mean())


def test_birch_with_a_last_step_that_finds_only_noise():
    model = gpuclust.Birch(cluster.DBSCAN(1e-9), threshold=1).fit(X)
    assert model.n_clusters_ == 0
    assert_array_equal(model.labels_, -1)
    assert_array_equal(model.predict(X), -1)


def test_a_connectivity_of_too_many_components_is_refused():
    n = 500_000
    with pytest.raises(ValueError, match=r"500,000 connected components.*more neighbours"):
        gpuclust.AgglomerativeClustering(connectivity=sparse.eye_array(n)).fit(np.arange(n)[:, None])


def test_a_function_as_init_gets_an_array_of_a_stream():
    X = np.repeat([[0.0], [9]], 50, axis=0)
    model = gpuclust.KMeans(2, init=lambda rows, k, random_state: rows[[0, -1]], n_init=1)
    assert model.fit(gpuclust.stream([X[:30], X[30:]])).cluster_centers_.tolist() == [[0], [9]]
