import numpy as np
import pytest
from sklearn.datasets import load_iris, make_blobs

from gpuclust import ISODATA, KMeans
from tests.centroids import naive
from tests.reference import points, textbook


def events(model):
    return np.array([sum(step[kind] for step in model.history_) for kind in ("splits", "merges", "drops")])


@pytest.mark.parametrize("tol", [0, 1e-3])
def test_textbook(data, backend, tol):
    case = textbook(data, "isodata_8")
    X, given = np.array(case["X"], float), case["params"]
    names = {
        "min_size": "theta_N",
        "max_std": "theta_S",
        "min_distance": "theta_C",
        "max_merges": "L",
        "max_iter": "I",
    }
    options = {name: given[symbol] for name, symbol in names.items()}
    model = ISODATA(
        given["K"],
        init=X[given["init_rows"]],
        split_factor=given["split_factor"],
        tol=tol,
        backend=backend,
        **options,
    ).fit(X)
    assert model.labels_.tolist() == case["expected"]["labels"]
    np.testing.assert_allclose(model.cluster_centers_, case["expected"]["centers"])


def test_equals_the_naive_steps(backend):
    total = np.zeros(3, int)
    for seed in range(40 if backend.name == "cpu" else 9):
        rng = np.random.default_rng(seed)
        X = make_blobs(
            200, int(rng.choice([1, 2, 5, 60])), centers=6, cluster_std=rng.uniform(0.5, 3), random_state=seed
        )[0]
        K, size, L, iterations = (
            int(rng.integers(*limits)) for limits in [(2, 12), (1, 20), (0, 4), (4, 10)]
        )
        std, distance, factor = (
            rng.uniform(0.5, 3),
            rng.uniform(1, 4) * X.shape[1] ** 0.5,
            rng.uniform(0.2, 1),
        )
        start = X[: rng.integers(1, 2 * K + 3)]
        centers, labels, counts = naive.isodata(X, start, K, size, std, distance, L, factor, iterations)
        options = {
            "min_size": size,
            "max_std": std,
            "min_distance": distance,
            "max_merges": L,
            "split_factor": factor,
        }
        model = ISODATA(K, init=start, max_iter=iterations, tol=0, backend=backend, **options).fit(X)
        used, labels = np.unique(labels, return_inverse=True)
        np.testing.assert_array_equal(model.labels_, labels)
        np.testing.assert_allclose(model.cluster_centers_, centers[used], atol=1e-10)
        np.testing.assert_array_equal(events(model), counts)
        total += counts
    assert total.all()


def test_defaults_are_the_same_on_every_backend(backend):
    X = make_blobs(150, 2, centers=5, random_state=3)[0]
    ours, plain = (
        ISODATA(3, random_state=0, max_iter=10, backend=each).fit(X) for each in (backend, "portable")
    )
    np.testing.assert_array_equal(ours.cluster_centers_, plain.cluster_centers_)
    assert ours.history_ == plain.history_


def test_defaults_find_the_clusters_of_s1_in_any_units(data):
    X = points(data, "s1")[0]
    models = [ISODATA(target, random_state=seed).fit(X) for target in (10, 15, 20) for seed in range(10)]
    assert sum(model.n_clusters_ == 15 and model.inertia_ < 8.91765e12 * 1.01 for model in models) >= 24
    for model in models[::7]:
        scaled = ISODATA(**model.get_params()).fit(X * 1024)
        np.testing.assert_array_equal(scaled.labels_, model.labels_)
        assert scaled.max_std_ == model.max_std_ * 1024


@pytest.mark.parametrize("name", ["L7_ETMs.tif", "RGB.byte.tif"])
@pytest.mark.parametrize("target", [5, 10])
def test_defaults_suit_satellite_scenes(data, name, target):
    with pytest.importorskip("rasterio").open(data / "rasters" / name) as scene:
        X = scene.read(masked=True).reshape(scene.count, -1).T
    for seed in range(6):
        model = ISODATA(target, random_state=seed).fit(X)
        assert abs(model.n_clusters_ - target) <= 0.3 * target
        assert model.inertia_ <= 1.05 * KMeans(model.n_clusters_, n_init=3, random_state=0).fit(X).inertia_


def test_luck_in_a_small_table_splits_nothing():
    assert {ISODATA(4, random_state=seed).fit(load_iris().data).n_clusters_ for seed in range(4)} == {4}


def test_a_cycle_ends_early_on_settled_centres():
    X = np.random.default_rng(0).normal(size=(2000, 1))
    options = {
        "init": [[0.0]],
        "min_clusters": 1,
        "max_std": 0.7,
        "min_distance": 5,
    }  # Splits, merges, splits...
    model = ISODATA(2, **options).fit(X)
    assert model.n_iter_ < 10
    np.testing.assert_allclose(model.cluster_centers_, [X.mean(axis=0)])
    assert events(ISODATA(2, tol=0, max_iter=21, **options).fit(X)).tolist() == [10, 10, 0]


def test_class_bounds_hold():
    X = np.random.default_rng(1).normal(size=(600, 2))
    assert ISODATA(6, max_clusters=7, max_std=0, min_distance=0, random_state=0).fit(X).n_clusters_ == 7
    assert ISODATA(6, min_clusters=4, max_std=99, min_distance=99, random_state=0).fit(X).n_clusters_ == 4
    assert ISODATA(6, max_clusters=3, random_state=0).fit(X).n_clusters_ <= 3
    assert ISODATA(2, min_clusters=5, random_state=0).fit(X).n_clusters_ >= 5


def test_warm_start_goes_on_from_the_fitted_centres():
    X = make_blobs(400, centers=[[0, 0], [4, 0], [30, 0], [30, 30]], cluster_std=0.5, random_state=0)[0]
    model = ISODATA(4, max_std=3, min_distance=1, warm_start=True, random_state=0).fit(X)
    before = model.cluster_centers_
    model.set_params(min_distance=5).fit(X)
    assert (len(before), model.n_clusters_, model.history_[0]["merges"]) == (4, 3, 1)
    np.testing.assert_array_equal(
        model.cluster_centers_, ISODATA(4, init=before, max_std=3, min_distance=5).fit(X).cluster_centers_
    )
    with pytest.raises(ValueError, match="expecting 2 features"):
        model.fit(X[:, :1])
