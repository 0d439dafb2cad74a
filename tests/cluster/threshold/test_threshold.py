"""Leader and MaxMin against their sequential definitions."""

import numpy as np
import pytest

from gpuclust import Leader, MaxMin, cdist
from gpuclust.cluster.threshold import leader
from tests.reference import textbook


def naive_leader(D, threshold):
    centers, labels = [], []
    for row in range(len(D)):
        if not centers or D[row, centers].min() > threshold:
            centers.append(row)
        labels.append(D[row, centers].argmin())
    return centers, labels


def naive_max_min(D, theta, first):
    centers = [first, D[first].argmax()]
    while (nearest := D[:, centers].min(axis=1)).max() > theta * D[first].max():
        centers.append(nearest.argmax())
    return centers, D[:, centers].argmin(axis=1)


def grid_points(n):
    """Many equal rows, ties, and distances exactly at a threshold."""
    return np.random.default_rng(0).integers(1, 12, (n, 3))


@pytest.mark.parametrize(
    ("metric", "threshold"),
    [("euclidean", 3), ("manhattan", 0), ("cosine", 0.02), ("dtw", 4), ("precomputed", 5)],
)
def test_leader_is_sequential(backend, metric, threshold, monkeypatch):
    monkeypatch.setattr(leader, "_CANDIDATES", 16)  # Many windows, some of them cut short.
    X = grid_points(130)
    D = cdist(X, metric="euclidean" if metric == "precomputed" else metric)
    model = Leader(threshold, metric=metric, backend=backend).fit(D if metric == "precomputed" else X)
    centers, labels = naive_leader(D, threshold)
    assert model.center_indices_.tolist() == centers
    assert model.labels_.tolist() == labels


def test_leader_with_many_centres():
    X = np.random.default_rng(0).random((3000, 2))
    centers, labels = naive_leader(cdist(X), 0.015)
    assert len(centers) > 1024
    assert Leader(0.015).fit(X).labels_.tolist() == labels


@pytest.mark.parametrize("most_pairs", [64, 3])
@pytest.mark.parametrize(("metric", "threshold", "d"), [("euclidean", 1, 3), ("cosine", 0.02, 40)])
def test_leader_of_near_duplicates(metric, threshold, d, most_pairs, monkeypatch):
    """By the list of all pairs; and by windows after all, where a clump makes that list too long."""
    monkeypatch.setattr(leader, "_MOST_PAIRS", most_pairs)
    monkeypatch.setattr(leader, "_is_sparse", lambda *given: True)
    rng = np.random.default_rng(d)
    X = rng.integers(1, 14, (500, d))[rng.integers(500, size=1500)] + rng.integers(2, size=(1500, d))
    X[-120:] = X[400]
    centers, labels = naive_leader(cdist(X, metric=metric), threshold)
    model = Leader(threshold, metric=metric).fit(X)
    assert len(centers) > 400
    assert model.center_indices_.tolist() == centers
    assert model.labels_.tolist() == labels


def test_leaders_own_threshold_does_not_depend_on_units():
    X = grid_points(700)
    plain, scaled = Leader().fit(X), Leader().fit(X * 1024.0 + 5)
    assert plain.n_clusters_ > 1
    assert scaled.threshold_ == 1024 * plain.threshold_
    np.testing.assert_array_equal(plain.labels_, scaled.labels_)


@pytest.mark.parametrize("theta", [0.3, 1])
@pytest.mark.parametrize("metric", ["euclidean", "chebyshev", "mahalanobis"])
def test_max_min_is_sequential(backend, metric, theta):
    X = grid_points(80)
    model = MaxMin(theta, first=5, metric=metric, backend=backend).fit(X)
    centers, labels = naive_max_min(cdist(X, metric=metric), theta, 5)
    assert model.center_indices_.tolist() == centers
    np.testing.assert_array_equal(model.labels_, labels)
    np.testing.assert_array_equal(model.predict(X), labels)


@pytest.mark.parametrize("metric", ["euclidean", "hamming", "precomputed"])
@pytest.mark.parametrize("theta", [0, 0.1])
def test_max_min_with_many_centres_and_ties(metric, theta):
    X = grid_points(600)
    D = cdist(X, metric="manhattan" if metric == "precomputed" else metric)
    model = MaxMin(theta, metric=metric).fit(D if metric == "precomputed" else X)
    centers, labels = naive_max_min(D, theta, 0)
    assert model.center_indices_.tolist() == centers
    np.testing.assert_array_equal(model.labels_, labels)


def test_a_model_of_text_knows_its_values_in_any_type(backend):
    model = Leader(0, metric="hamming", backend=backend).fit([["red", 5], [7, 6], [8, 7.5]])
    assert model.predict(model.cluster_centers_).tolist() == [0, 1, 2]
    assert model.predict(np.ma.masked_equal([[8, 7.5], [7, 6], [0, 5]], 0)).tolist() == [2, 1, -1]


def test_the_textbooks_max_min(data):
    case = textbook(data, "maxmin_10")
    model = MaxMin(case["params"]["theta"]).fit(case["X"])
    assert model.center_indices_.tolist() == case["expected"]["center_rows"]
    assert model.labels_.tolist() == case["expected"]["labels"]
    assert model.threshold_ == pytest.approx(case["worked"]["threshold"])


@pytest.mark.parametrize("model", [Leader(), MaxMin()], ids=repr)
def test_masked_single_and_equal_rows(model):
    X = np.ma.masked_equal([[-9999], [0], [1], [-9999], [10]], -9999)
    assert model.fit_predict(X).tolist() == model.predict(X).tolist() == [-1, 0, 0, -1, 1]
    assert model.center_indices_.tolist() == [1, 4]
    assert model.fit_predict([[3]]).tolist() == [0]
    assert model.fit_predict([[3]] * 4).tolist() == [0] * 4


@pytest.mark.parametrize(
    ("model", "name"), [(Leader(-1), "threshold"), (MaxMin(2), "theta"), (MaxMin(first=2), "first")]
)
def test_bad_parameters_are_named(model, name):
    with pytest.raises(ValueError, match=name):
        model.fit([[0], [1]])


def test_a_fill_value_does_not_set_the_default_threshold():
    truth = np.arange(200) % 2
    X = (100 + 100 * truth[:, None] + np.random.default_rng(0).normal(size=(200, 2))).astype(np.float32)
    X[9::10], truth[9::10] = -3.4e38, 2
    np.testing.assert_array_equal(Leader().fit_predict(X), truth)


def test_a_default_that_makes_nearly_every_row_a_centre_is_refused():
    noise = np.random.default_rng(0).normal(size=(500, 64))
    with pytest.raises(ValueError, match="The default theta would make about"):
        MaxMin().fit(noise)
    assert MaxMin(0.5).fit(noise).n_clusters_ > 400
