"""K-means of rows that are seen once."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.cluster import MiniBatchKMeans

import gpuclust
from gpuclust import KMeans
from gpuclust.backend.dispatch import get_backend
from tests.data.test_sparse import documents
from tests.reference import same_partition


def groups(truth, d, seed=0):
    """Round groups of spread 1, whose centres lie about 20 apart or more."""
    rng = np.random.default_rng(seed)
    places = np.arange(truth.max() + 1)
    means = (
        np.column_stack(np.divmod(places, 3)) * 20.0
        if d == 2
        else rng.normal(size=(len(places), d)) * 15 / d**0.5
    )
    return means[truth] + rng.normal(size=(len(truth), d))


def fed(X, k, size, **params):
    model = KMeans(k, random_state=0, **params)
    for start in range(0, X.shape[0], size):
        model.partial_fit(X[start : start + size])
    return model


def streams():
    rng = np.random.default_rng(1)
    early = rng.integers(7, size=20_000)
    yield "in the last batch", np.append(early, np.full(300, 7))
    yield (
        "one row in a hundred",
        np.append(early, np.where(rng.random(30_000) < 0.01, 7, rng.integers(7, size=30_000))),
    )
    yield "sorted", np.repeat(np.arange(8), 2500)


@pytest.mark.parametrize("d", [2, 100])
@pytest.mark.parametrize("size", [50, 1000, 6000])
@pytest.mark.parametrize("truth", [pytest.param(truth, id=name) for name, truth in streams()])
def test_a_late_cluster_is_found(truth, size, d):
    X = groups(truth, d)
    model = fed(X, 8, size)
    assert same_partition(model.predict(X), truth)
    assert -model.score(X) < 1.02 * gpuclust.sse(X, truth)
    assert model.cluster_weights_.sum() == len(X)


def test_old_clusters_keep_their_labels():
    truth = np.append(np.arange(3000) % 5, np.full(500, 5))
    X = groups(truth, 2)
    model = fed(X[:3000], 6, 500)
    before = model.predict(X[:3000])
    assert np.mean(model.partial_fit(X[3000:]).predict(X[:3000]) == before) > 0.89  # Two halves have merged.


@pytest.mark.parametrize("kind", ["uniform", "normal"])
def test_the_sse_is_no_higher_than_that_of_minibatches(kind):
    X, peer = getattr(np.random.default_rng(0), kind)(size=(40_000, 8)), MiniBatchKMeans(40, random_state=0)
    for start in range(0, len(X), 1000):
        peer.partial_fit(X[start : start + 1000])
    assert fed(X, 40, 1000).score(X) >= peer.score(X) * 1.002


def test_one_centre_is_the_weighted_mean():
    X, weights, model = groups(np.arange(900) // 300, 2) + 1.7e9, np.arange(900) % 3, KMeans(1)
    for rows in np.array_split(np.arange(900), 30):
        model.partial_fit(X[rows], sample_weight=weights[rows])
    assert_allclose(model.cluster_centers_[0], np.average(X, 0, weights), rtol=1e-14)


def test_a_fill_value_takes_one_centre_and_moves_no_other():
    truth = np.arange(6000) % 3
    X = groups(truth, 2)
    X[[2500, 4000], 0] = -3.4e38
    tame = X[:, 0] > -1e38
    assert same_partition(fed(X, 4, 500).predict(X[tame]), truth[tame])


def test_the_same_on_every_backend(backend):
    X = groups(np.repeat([0, 1, 0, 2], 40), 2)
    found, expected = (fed(X, 3, 40, backend=each) for each in (backend, "cpu"))
    assert_array_equal(found.cluster_centers_, expected.cluster_centers_)
    assert_array_equal(found.labels_, expected.predict(X[-40:]))


def test_labels_are_those_of_the_last_batch_even_if_its_buffer_is_reused():
    X = groups(np.arange(400) % 4, 2)
    batch = np.ma.masked_array(X[200:].copy(), np.arange(400).reshape(200, 2) == 7)
    model = KMeans(4, random_state=0).fit(X[:200]).partial_fit(batch)
    expected, cost = model.predict(batch), -model.score(batch)
    batch[:] = 0
    assert b"_last_batch" not in pickle.dumps(model)
    assert_array_equal(model.labels_, expected)
    assert (model.labels_[3], model.inertia_) == (-1, cost)


def test_a_model_file_goes_on_where_it_was(tmp_path):
    X = groups(np.repeat(np.arange(4), 500), 2)
    gpuclust.save(fed(X[:1000], 4, 250), tmp_path / "m.npz")
    model = gpuclust.load(tmp_path / "m.npz")
    for start in range(1000, 2000, 250):
        model.partial_fit(X[start : start + 250])
    assert_array_equal(model.cluster_centers_, fed(X, 4, 250).cluster_centers_)


def test_too_few_distinct_rows_at_first_and_single_rows_later():
    model = KMeans(3).partial_fit(np.zeros((5, 1)))
    for value in 0, 10, 20, 21:
        model.partial_fit([[value]])
    assert sorted(model.cluster_centers_.ravel()) == [0, 10, 20.5]


def test_the_state_is_bounded():
    model = fed(np.random.default_rng(0).standard_t(2, size=(400_000, 2)), 5, 2000)
    assert len(model.running_["pool"]) <= 4096


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_sparse_documents_whose_third_topic_comes_last(metric):
    X, truth = documents(3000, 300, 40), np.arange(3000) % 3
    truth[2] = 1
    order = np.argsort(truth == 2, kind="stable")
    model = fed(sparse.csr_array(X[order]), 3, 500, metric=metric)
    assert same_partition(model.predict(X), truth)


def test_a_direction_is_that_of_all_rows_so_far(tmp_path):
    X = np.array([[1.0, 1], [1, -1], [0, 1]])
    whole = KMeans(1, metric="cosine").fit(X)
    gpuclust.save(KMeans(1, metric="cosine").fit(X[:2]), tmp_path / "m.npz")
    for model in KMeans(1, metric="cosine").partial_fit(X[:2]), gpuclust.load(tmp_path / "m.npz"):
        model.partial_fit(X[2:])
        assert_allclose(model.cluster_centers_, whole.cluster_centers_)
        assert_allclose(model.mean_lengths_, whole.mean_lengths_)


@pytest.mark.parametrize("kind", [np.random.RandomState, np.random.default_rng])
def test_a_generator_repeats_its_result(kind):
    X = groups(np.repeat(np.arange(30), 100), 2)
    models = [KMeans(12, random_state=kind(0)) for _ in range(2)]
    for model in models:
        for batch in np.split(X, 6):
            model.partial_fit(batch)
    assert_array_equal(*(model.cluster_centers_ for model in models))


@pytest.mark.parametrize("k", [2, 6])
def test_n_clusters_may_change_between_batches(k):
    X = groups(np.arange(2000) % 4, 2)
    assert fed(X[:1500], 4, 500).set_params(n_clusters=k).partial_fit(X[1500:]).n_clusters_ == k


def test_the_start_of_a_wide_first_batch_finds_groups_in_its_last_features(backend):
    """The start is drawn from the rows folded to fewer features, of which none may be lost."""
    truth = np.arange(1020) % 34
    X = np.zeros((len(truth), 258), np.float32)
    X[:, -2:] = np.column_stack(np.divmod(truth, 6))
    model = KMeans(34, max_iter=1, random_state=0, backend=backend).partial_fit(X)
    assert same_partition(model.labels_, truth)


def test_a_pool_of_sparse_rows_that_would_not_fit_is_refused(monkeypatch):
    X, backend = sparse.eye_array(50, 1 << 16, format="csr"), get_backend("cpu")
    monkeypatch.setattr(backend, "free_memory", lambda: 50 << 20)
    KMeans(3, backend=backend).fit(X)
    with pytest.raises(ValueError, match="Drop rare terms"):
        KMeans(3, backend=backend).partial_fit(X)
