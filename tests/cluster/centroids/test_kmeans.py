import numpy as np
import pytest
import sklearn.cluster
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score

from gpuclust import KMeans, choose_k
from gpuclust.cluster.centroids import restarts, seeding
from tests.cluster.centroids import naive
from tests.reference import points, r_cases, same_partition, textbook


def test_textbook(data, backend):
    case = textbook(data, "kmeans_20")
    X = np.array(case["X"], float)
    model = KMeans(case["params"]["k"], init=X[case["params"]["init_rows"]], tol=0, backend=backend).fit(X)
    assert model.labels_.tolist() == case["expected"]["labels"]
    np.testing.assert_allclose(model.cluster_centers_, case["worked"]["centers"], atol=1e-5)
    assert (model.n_iter_, model.inertia_) == (case["worked"]["passes"], pytest.approx(case["worked"]["sse"]))


def test_results_of_r(data):
    for table, case in r_cases(data, "kmeans"):
        model, expected = (
            KMeans(case["params"]["k"], init=case["params"]["init_centers"], tol=0).fit(table),
            case["expected"],
        )
        if case["stable"].get("labels", True):
            assert model.labels_.tolist() == expected["labels"]
            np.testing.assert_allclose(model.cluster_centers_, expected["centers"], rtol=1e-9)
            assert model.inertia_ == pytest.approx(expected["tot_withinss"], rel=1e-9)


def test_restarts_reach_the_best_of_r(data):
    for table, case in r_cases(data, "kmeans_best"):
        for k, best in zip(case["params"]["ks"], case["expected"]["tot_withinss"], strict=True):
            assert KMeans(k, n_init=1000, random_state=0).fit(table).inertia_ <= best * 1.001


@pytest.mark.parametrize(("n", "d", "k"), [(20_000, 2, 30), (3000, 24, 70)])
def test_pruning_changes_nothing(n, d, k):
    X = make_blobs(n, d, centers=k // 2, cluster_std=4, random_state=0)[0].astype(np.float32)
    model = KMeans(k, init=X[:k], max_iter=15, tol=0).fit(X)
    centers, labels = naive.lloyd(X.astype(float), X[:k].astype(float), 15)
    np.testing.assert_array_equal(model.labels_, labels)
    np.testing.assert_allclose(model.cluster_centers_, centers, rtol=1e-11)


@pytest.mark.parametrize("tol", [0, 1e-4, 1e-2])
def test_tol_weights_and_empty_clusters_mean_what_they_do_in_scikit_learn(tol):
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(900, 3)), rng.random(900)
    start = np.vstack([X[:6], [[50, 50, 50]]])
    ours, theirs = (
        kind(7, init=start, n_init=1, tol=tol).fit(X, sample_weight=weights)
        for kind in (KMeans, sklearn.cluster.KMeans)
    )
    np.testing.assert_array_equal(ours.labels_, theirs.labels_)
    np.testing.assert_allclose(ours.transform(X), theirs.transform(X), atol=1e-9)
    assert ours.n_iter_ == theirs.n_iter_
    assert ours.score(X, sample_weight=weights) == pytest.approx(-theirs.inertia_) == -ours.inertia_


OPTIONS = [
    {},
    {"init": "random", "n_init": 3},
    {"init": "maxmin"},
    {"metric": "cosine", "n_init": 2},
    {"metric": "mahalanobis", "n_init": 2},
    {"refine": True},
]


@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_every_backend_gives_the_same_bits(backend, options):
    X = make_blobs(120, 3, centers=4, random_state=1)[0].astype(np.float32)
    weights = np.arange(120) % 3 * 0.7
    ours, plain = (
        KMeans(4, random_state=5, max_iter=6, backend=each, **options).fit(X, None, weights)
        for each in (backend, "portable")
    )
    np.testing.assert_array_equal(ours.labels_, plain.labels_)
    np.testing.assert_array_equal(ours.cluster_centers_, plain.cluster_centers_)
    np.testing.assert_array_equal(ours.predict(X), ours.labels_)
    np.testing.assert_array_equal(ours.transform(X).argmin(axis=1), ours.labels_)
    assert ours.inertia_ == plain.inertia_


def test_the_large_start_is_the_same_everywhere(backend, monkeypatch):
    monkeypatch.setattr(seeding, "PLUS_PLUS_ROWS", 100)
    X = make_blobs(400, 2, centers=5, random_state=2)[0]
    ours, plain = (
        KMeans(5, random_state=0, max_iter=1, backend=each).fit(X) for each in (backend, "portable")
    )
    np.testing.assert_array_equal(ours.cluster_centers_, plain.cluster_centers_)


def test_arrays_of_another_namespace_stay_on_their_device():
    xp = pytest.importorskip("array_api_strict")
    X = xp.asarray([[0.0], [1.0], [9.0]], device=xp.Device("device1"))
    model = KMeans(2, init=[[0], [9]], backend="portable").fit(X)
    assert model.labels_.device == model.cluster_centers_.device == model.predict(X).device == X.device


@pytest.mark.parametrize("seed", range(3))
def test_the_start_finds_a_small_far_group(seed):
    X = np.random.default_rng(seed).normal(size=(200_000, 3)).astype(np.float32)
    X[77_000:77_004] += 3000
    assert np.bincount(KMeans(4, random_state=seed).fit(X).labels_).min() == 4


def test_restarts_side_by_side_pick_what_one_by_one_would(monkeypatch):
    X = np.random.default_rng(0).random((200, 2))
    together = KMeans(9, n_init=30, tol=0, random_state=0).fit(X)
    monkeypatch.setattr(restarts, "SMALL_STEP", 0)
    assert KMeans(9, n_init=30, tol=0, random_state=0).fit(X).inertia_ == together.inertia_
    assert together.inertia_ < KMeans(9, tol=0, random_state=0).fit(X).inertia_


def test_rows_of_no_weight_are_labelled_but_pull_nothing():
    X, weights = np.array([[0.0], [1], [10], [11], [1000]]), [1, 1, 1, 3, 0]
    for init in seeding.STARTS:
        model = KMeans(2, init=init, random_state=0).fit(X, sample_weight=weights)
        assert sorted(model.cluster_centers_.ravel()) == [0.5, 10.75]
        assert model.labels_[4] == model.labels_[3]


def test_cosine_ignores_lengths():
    rng = np.random.default_rng(0)
    truth = rng.integers(3, size=300)
    X = (np.eye(3, 8)[truth] + 0.1 * rng.normal(size=(300, 8))) * 10.0 ** rng.uniform(-9, 9, (300, 1))
    model = KMeans(3, metric="cosine", random_state=0).fit(X)
    cosines = X / np.linalg.norm(X, axis=1, keepdims=True) @ model.cluster_centers_.T
    assert same_partition(model.labels_, truth)
    np.testing.assert_allclose(model.transform(X), 1 - cosines, atol=1e-12)
    assert model.inertia_ == pytest.approx((1 - cosines.max(axis=1)).sum())
    with pytest.raises(ValueError, match="Row 1 of X is all zeros"):
        model.fit([[1, 2], [0, 0], [3, 1]])


def cigars(rng):
    truth = np.arange(600) % 2
    return (rng.normal(size=(600, 2)) * [20, 0.4] + np.outer(truth, [0, 4])) @ [
        [0.8, 0.6],
        [-0.6, 0.8],
    ], truth


@pytest.mark.parametrize("extra", ["none", "constant", "sum"])
def test_mahalanobis_finds_long_parallel_clusters(extra):
    X, truth = cigars(np.random.default_rng(0))
    X = {"none": X, "constant": np.c_[X, np.ones(600)], "sum": np.c_[X, X.sum(axis=1)]}[extra]
    model = KMeans(2, metric="mahalanobis", random_state=0).fit(X)
    assert same_partition(model.labels_, truth)
    assert adjusted_rand_score(KMeans(2, random_state=0).fit_predict(X), truth) < 0.1
    if extra == "none":
        np.testing.assert_allclose(np.linalg.det(model.covariances_), 1)


@pytest.mark.parametrize("rows", [600, 16])  # With 16, some clusters are too small to have a covariance.
def test_the_mahalanobis_objective_never_rises(rows):
    X = cigars(np.random.default_rng(1))[0][:rows]
    costs = [
        KMeans(5, metric="mahalanobis", init=X[:5], max_iter=i, tol=0).fit(X).inertia_ for i in range(1, 10)
    ]
    assert (np.diff(costs) <= 1e-9).all()
    assert costs[-1] < 0.9 * costs[0]


@pytest.mark.parametrize("scale", [1e-3, 1e3])
def test_a_constant_column_changes_no_mahalanobis_cost(scale):
    X = cigars(np.random.default_rng(1))[0][:40] * scale
    plain, padded = (
        KMeans(9, metric="mahalanobis", init=rows[:9], tol=0).fit(rows)
        for rows in (X, np.c_[np.full(40, 0.1), X])
    )
    np.testing.assert_array_equal(padded.labels_, plain.labels_)
    assert padded.inertia_ == pytest.approx(plain.inertia_)


def test_covariances_in_very_different_units():
    X = np.random.default_rng(0).normal(size=(200, 3)) @ np.tri(3) * [1e-9, 1, 1e9]
    model, covariance = KMeans(1, metric="mahalanobis").fit(X), np.cov(X.T)
    np.testing.assert_allclose(model.covariances_[0], covariance / np.linalg.det(covariance) ** (1 / 3))
    assert not hasattr(model.set_params(metric="euclidean").fit(X), "covariances_")


@pytest.mark.parametrize("metric", ["euclidean", "mahalanobis"])
@pytest.mark.parametrize("weight", [0, 1])
def test_fill_values_neither_end_a_fit_nor_flatten_it(metric, weight):
    X = np.random.default_rng(0).normal(100, 5, size=(400, 2))
    filled, weights = np.vstack([X, np.full((49, 2), -3.4e38)]), np.repeat([1, weight], [400, 49])
    plain = KMeans(6, init=X[:6], metric=metric, tol=0).fit(X)
    model = KMeans(6 + weight, init=np.vstack([X[:6], filled[400 : 400 + weight]]), metric=metric)
    assert model.fit(filled, sample_weight=weights).inertia_ == pytest.approx(plain.inertia_, rel=1e-3)


def test_a_direction_does_not_swing_by_its_last_digit():
    assert KMeans(1, metric="cosine").fit([[0.1 * 3, 0.1 * 3, 0.1, 0.1 * 3, 0.1]] * 2).n_iter_ == 1


def test_refine_finds_the_best_known_sse_of_a3(data):
    X = points(data, "a3")[0]
    costs = np.array([KMeans(50, refine=True, random_state=seed).fit(X).inertia_ for seed in range(20)])
    assert (costs < 2.89374e10 * 1.001).sum() >= 19


def test_choose_k_on_known_sets(data):
    ruspini = next(table for table, _ in r_cases(data, "kmeans") if len(table) == 75)
    choice = choose_k(ruspini, range(1, 11))
    assert choice.k == choice.ks[np.nanargmax(choice.silhouette)] == 4
    assert choose_k(points(data, "s1")[0], range(1, 26), silhouette_rows=300).k == 15


@pytest.mark.parametrize("d", [1, 2, 3, 10])
@pytest.mark.parametrize("shape", ["normal", "uniform"])
def test_choose_k_finds_no_bend_in_one_cloud(shape, d):
    assert choose_k(getattr(np.random.default_rng(d), shape)(size=(1000, d)), silhouette_rows=50).k is None


def test_a_cluster_for_each_row_is_no_bend():
    assert choose_k([[x + dx] for x in (0, 10, 20) for dx in (0, 0.1, 0.2, 0.3)]).k == 3
    assert choose_k([[0], [1], [2]], [1, 2, 3]).k is None


def test_choose_k_on_every_backend(backend):
    X = np.repeat([[0.0], [5], [9]], 6, axis=0)
    assert choose_k(X, [2, 3, 4], backend=backend).k == 3


def test_verbose_shows_progress(capsys):
    KMeans(2, verbose=True).fit(np.eye(5))
    assert "K-means" in capsys.readouterr().err
    KMeans(2).fit(np.eye(5))
    assert "K-means" not in capsys.readouterr().err


def test_a_centre_that_moves_to_a_float64_fill_value_lands_on_it(backend):
    for count in (9, 13):  # Dividing a rounded sum misses the value at some counts.
        X = np.r_[np.full(count, -3.4e38), 1.0, 3.0][:, None]
        model = KMeans(2, init=[[-1e38], [0]], backend=backend).fit(X)
        assert (model.cluster_centers_.ravel().tolist(), model.inertia_) == ([-3.4e38, 2], 2)
