import numpy as np
import pytest
from sklearn.datasets import load_iris, make_blobs

from gpuclust import ISODATA, KMeans, stream
from tests.cluster.centroids import naive
from tests.reference import points, same_partition, textbook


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
        assert K / 2 <= model.n_clusters_ <= 2 * K
        if not K / 2 <= len(used) <= 2 * K:  # The steps end out of bounds, which is then mended.
            continue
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


@pytest.mark.parametrize(
    ("name", "groups", "least_sse", "targets"),
    [
        ("s1", 15, 8.91765e12, (8, 10, 15, 20, 30)),
        ("a3", 50, 2.89374e10, (30, 70)),
        ("unbalance", 8, 2.14492e11, (4, 8, 16)),
    ],
)
def test_distinct_groups_are_counted(data, name, groups, least_sse, targets):
    X = points(data, name)[0]
    for target in targets:
        for init in ("auto", "random"):
            model = ISODATA(target, init=init, random_state=target).fit(X)
            assert model.n_clusters_ == groups
            assert model.inertia_ < 1.01 * least_sse


@pytest.mark.parametrize(("n", "d"), [(12, 2), (600, 1), (600, 8), (90, 300)])
def test_three_groups_of_any_size_and_width(n, d):
    truth = np.arange(n) % 3
    X = np.random.default_rng(0).normal(size=(n, d)) + 15 * truth[:, None]
    for target in (2, 3, 6):
        assert same_partition(ISODATA(target).fit(X).labels_, truth)


@pytest.mark.parametrize("shape", [(20, 2), (2000, 2), (60, 200)])
def test_data_without_groups_gets_the_target(shape):
    rng = np.random.default_rng(0)
    assert [ISODATA(4).fit(draw(size=shape)).n_clusters_ for draw in (rng.normal, rng.uniform)] == [4, 4]


def test_iris_keeps_its_target():
    assert [ISODATA(k).fit(load_iris().data).n_clusters_ for k in (3, 4)] == [3, 4]


def pixels(data, name):
    with pytest.importorskip("rasterio").open(data / "rasters" / name) as scene:
        return np.ma.compress_rows(scene.read(masked=True).reshape(scene.count, -1).T)


@pytest.mark.parametrize("name", ["L7_ETMs.tif", "RGB.byte.tif"])
@pytest.mark.parametrize("target", [5, 16])
def test_any_start_ends_near_the_best_classes_of_a_scene(data, name, target):
    X = pixels(data, name)[::3]
    best = KMeans(target, n_init=10, random_state=0).fit(X).inertia_
    for init, first in [("auto", None), (X[: 3 * target], 3 * target), ("maxmin", 3)]:
        model = ISODATA(target, init=init, initial_clusters=first, random_state=0).fit(X)
        assert model.n_clusters_ == target
        assert model.inertia_ <= 1.03 * best
        assert model.labels_.min() == 0
        splits, merges, drops = events(model)
        assert (first or 1) + splits - merges - drops == target
        assert len(model.history_) == model.n_iter_


def test_yes_or_no_features_are_not_cut_up_to_the_bound():
    assert ISODATA(4).fit(np.random.default_rng(0).integers(2, size=(500, 10))).n_clusters_ == 4


def test_units_and_the_order_of_rows_change_nothing(data):
    X = pixels(data, "L7_ETMs.tif")[::5]
    plain = ISODATA(12).fit(X)
    for factor, offset in [(1024, 0), (1e-3, 0), (2.75e-5, -0.2)]:
        model = ISODATA(12).fit(X * float(factor) + offset)
        np.testing.assert_array_equal(model.labels_, plain.labels_)
        assert model.max_std_ == pytest.approx(factor * plain.max_std_)
    np.testing.assert_array_equal(ISODATA(12).fit(X[::-1]).labels_[::-1], plain.labels_)


@pytest.mark.parametrize("options", [{}, {"max_std": 0.6, "min_distance": 0.5}, {"init": "random"}], ids=str)
def test_weights_count_rows(backend, options):
    rng = np.random.default_rng(0)
    X, counts = rng.normal(size=(300, 2)), rng.integers(4, size=300)
    X[np.flatnonzero(counts == 0)[:20]] += 8  # A group that is not there.
    model = ISODATA(5, max_iter=20, random_state=0, **options)
    repeated = vars(model.fit(np.repeat(X, counts, axis=0))).copy()
    model.set_params(backend=backend).fit(X, sample_weight=counts)
    np.testing.assert_array_equal(np.repeat(model.labels_, counts), repeated["labels_"])
    np.testing.assert_allclose(model.cluster_centers_, repeated["cluster_centers_"], atol=1e-12)
    assert model.inertia_ == pytest.approx(repeated["inertia_"])
    assert model.history_ == repeated["history_"]


def test_a_histogram_gives_the_classes_of_its_scene(data):
    X = pixels(data, "RGB.byte.tif")[::4]
    colors, counts = np.unique(X, axis=0, return_counts=True)
    model = ISODATA(9).fit(stream(np.array_split(colors, 3)), sample_weight=counts)
    np.testing.assert_array_equal(model.cluster_centers_, ISODATA(9).fit(X).cluster_centers_)


def test_weights_that_add_up_to_one_are_shares():
    X, truth = make_blobs(400, centers=[[0, 0], [9, 0], [0, 9]], random_state=0)
    model = ISODATA(5).fit(X, sample_weight=np.full(400, 1 / 400))
    assert same_partition(model.labels_, truth)
    assert model.inertia_ == pytest.approx(ISODATA(5).fit(X).inertia_ / 400)


def test_a_range_needs_no_target(data):
    ranged = ISODATA(min_clusters=5, max_clusters=20)
    assert ranged.fit(points(data, "s1")[0]).n_clusters_ == 15
    assert ranged.fit(np.random.default_rng(0).random((900, 3))).n_clusters_ == 10
    assert ranged.fit(np.eye(7)).n_clusters_ >= 5
    assert ISODATA(min_clusters=20, max_clusters=80).fit(points(data, "a3")[0]).n_clusters_ == 50


def test_the_bounds_hold_whatever_else_is_asked():
    for seed in range(150):
        rng = np.random.default_rng(seed)
        X = rng.choice([0.3, 2]) * rng.normal(size=(60, 2)) + 9 * rng.integers(2, size=(60, 2))
        X = X[rng.integers(rng.choice([6, 60]), size=rng.choice([25, 300]))]
        X[: rng.integers(4)] *= 1e4
        low = int(rng.integers(1, 12))
        high, count = low + int(rng.integers(3)), int(rng.integers(1, 25))
        choices = {
            "target_clusters": [None, 1, 4, 20],
            "init": ["auto", "maxmin", X[:count], rng.normal(500, 1, (count, 2))],
            "max_iter": [1, 2, 7, 30],
            "tol": [0, 1e-3],
            "min_size": [None, 1, 40, 1000],
            "max_std": [None, 0, 1e9],
            "min_distance": [None, 0, 1e9],
            "max_merges": [None, 0, 1],
        }
        options = {name: values[rng.integers(len(values))] for name, values in choices.items()}
        model = ISODATA(min_clusters=low, max_clusters=high, random_state=0, **options).fit(X)
        assert min(low, len(np.unique(X, axis=0))) <= model.n_clusters_ <= high, seed
        assert set(model.labels_) - {-1} == set(range(model.n_clusters_)), seed
        assert model.history_[-1]["n_clusters"] == model.n_clusters_, seed
        assert model.n_iter_ <= options["max_iter"], seed
        np.testing.assert_array_equal(model.predict(X), model.labels_)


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


@pytest.mark.parametrize(("first", "count"), [(1, 3), (20, 12)])
def test_the_default_bounds_hold_after_the_steps_of_the_book(first, count):
    X = np.random.default_rng(1).normal(size=(600, 2))
    model = ISODATA(6, init=X[:first], max_std=99, min_distance=0, tol=0, max_iter=6).fit(X)
    assert [step["n_clusters"] for step in model.history_] == [first] * 5 + [count]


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
