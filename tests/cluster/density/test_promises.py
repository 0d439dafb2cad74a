"""The density methods and the detectors at their defaults: on real point sets, and on hard inputs."""

import tracemalloc

import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score
from sklearn.utils.estimator_checks import check_estimator

import gpuclust
from gpuclust.bench.mixtures import noisy_groups, normal_groups
from tests.cluster.density.test_definitions import KINDS, table
from tests.reference import points, same_partition

CLUSTERERS = ["DBSCAN", "HDBSCAN", "OPTICS", "MeanShift"]
DETECTORS = ["LocalOutlierFactor", "NeighborDistance", "MinCovDet"]
each_clusterer = pytest.mark.parametrize("name", CLUSTERERS)
equal = np.testing.assert_array_equal


def fit(name, X, **params):
    return getattr(gpuclust, name)(**params).fit(X)


def result(model):
    return model.labels_ if hasattr(model, "labels_") else model.scores_


def recovers(labels, truth):
    """Whether the clusters are the groups, and leave under a fifth of any as noise."""
    found = labels >= 0
    return (
        same_partition(labels[found], truth[found])
        and min(np.bincount(truth, found) / np.bincount(truth)) > 0.8
    )


@pytest.mark.parametrize(
    ("name", "least"),
    [
        ("chameleon_t4_8k", {"DBSCAN": 0.9, "HDBSCAN": 0.9, "OPTICS": 0.9}),
        ("chameleon_t7_10k", {"DBSCAN": 0.8, "HDBSCAN": 0.85, "OPTICS": 0.85}),
        ("s1", {"DBSCAN": 0.85, "HDBSCAN": 0.9, "OPTICS": 0.9, "MeanShift": 0.95}),
        ("a3", {"DBSCAN": 0.6, "HDBSCAN": 0.55, "OPTICS": 0.8, "MeanShift": 0.9}),
        ("unbalance", {"DBSCAN": 0.95, "HDBSCAN": 0.99, "OPTICS": 0.99, "MeanShift": 0.99}),
    ],
)
def test_defaults_find_the_groups_also_beside_fill_values(data, name, least):
    X, truth = points(data, name)
    wild = np.vstack([X, [[-3.4e38, X[0, 1]], [X[0, 0], 1e12]], np.full((15, 2), -9e9)])
    for algorithm, bar in least.items():
        for rows in X, wild:
            assert adjusted_rand_score(truth, fit(algorithm, rows).labels_[: len(X)]) > bar, algorithm


@pytest.mark.filterwarnings("ignore:Every row is noise")
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", CLUSTERERS + DETECTORS)
def test_neither_order_nor_units_nor_threads_matter(name, kind, monkeypatch):
    X = table(kind, 2500, 3)
    order, expected = np.random.default_rng(0).permutation(len(X)), result(fit(name, X))
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    equal(result(fit(name, X[order])), expected[order])
    equal(result(fit(name, X * 2.0**-40)), expected * (2.0**-40 if name == "NeighborDistance" else 1))


@pytest.mark.parametrize("d", [2, 10])
@pytest.mark.parametrize("name", ["HDBSCAN", "OPTICS"])
@pytest.mark.parametrize("groups", [1, 3])
def test_a_small_clear_cluster_in_a_large_table(name, d, groups):
    rng = np.random.default_rng(0)
    truth = np.append(rng.integers(groups, size=12_000), [groups] * 20)
    X = rng.normal(size=(len(truth), d))
    X[:, 0] += 20 * truth
    model = fit(name, X)
    assert model.min_cluster_size_ > 100
    assert recovers(model.labels_, truth)
    equal(model.predict(X[-20:] + 0.01), model.labels_[-20:])


@pytest.mark.parametrize("name", ["HDBSCAN", "OPTICS"])
def test_many_small_clusters_alone_and_in_noise(name):
    rng = np.random.default_rng(0)
    truth = np.repeat(np.arange(100), 25)
    X = np.column_stack(np.divmod(truth, 10)) * 100 + rng.normal(size=(2500, 2))
    assert recovers(fit(name, X).labels_, truth)
    labels = fit(name, np.vstack([X[:500], rng.uniform(0, 900, (3000, 2))])).labels_
    assert recovers(labels[:500], truth[:500])
    assert np.mean(labels[500:] < 0) > 0.9


@each_clusterer
@pytest.mark.parametrize("zeros", [0, 1200])
def test_float32_map_coordinates(name, zeros):
    truth = np.append(np.arange(1200) % 4, [4] * zeros).astype(int)
    X = np.column_stack(np.divmod(truth, 2)) * 100 + np.random.default_rng(0).normal(size=(len(truth), 2)) * 5
    X = (X + np.array([500_000, 5_000_000])).astype(np.float32) * (truth < 4)[:, None]
    model = fit(name, X)
    assert recovers(model.labels_, truth)
    equal(model.predict(X), model.labels_)


@each_clusterer
def test_a_tenth_of_the_rows_at_a_fill_value(name):
    truth = np.minimum(np.arange(2000) // 900, 2)
    X = np.array([100, 200, -3.4e38], np.float32)[truth, None] + np.random.default_rng(0).normal(
        size=(2000, 2)
    )
    model = fit(name, X.astype(np.float32))
    assert recovers(model.labels_, truth)
    if name == "MeanShift":
        np.testing.assert_allclose(np.sort(model.cluster_centers_[:, 0]), [-3.4e38, 100, 200], rtol=0.01)


@each_clusterer
def test_three_rows_repeated_thousands_of_times(name):
    truth = np.arange(9000) % 3
    assert same_partition(fit(name, np.array([[0, 0], [5, 0], [50, 9]], np.uint8)[truth]).labels_, truth)


@each_clusterer
@pytest.mark.parametrize("d", [1, 2])
def test_integer_pixels_with_hundreds_of_copies_each(name, d):
    truth = np.arange(60_000) % 3
    X = (50 + 60 * truth[:, None] + 3 * np.random.default_rng(0).normal(size=(len(truth), d))).astype(
        np.uint8
    )
    labels = fit(name, X).labels_
    assert adjusted_rand_score(truth, labels) > 0.97
    equal(labels, fit(name, X.astype(np.float64)).labels_)


def three_groups(n):
    truth = np.arange(n) % 3
    return 20.0 * np.array([[0, 0], [1, 0], [2, 1]])[truth] + np.random.default_rng(0).normal(
        size=(n, 2)
    ), truth


@each_clusterer
@pytest.mark.parametrize("change", ["unlike steps", "imputed"])
def test_a_grid_that_is_scaled_or_has_rows_off_it(name, change):
    X, truth = three_groups(3000)
    X = X.round()
    if change == "imputed":
        X[::50, 1] += 0.37
    else:
        X *= [1, 1.7]
    assert recovers(fit(name, X).labels_, truth)


def test_an_evenly_spaced_column_that_parts_the_groups_is_no_grid():
    truth = np.arange(2000) % 10
    X = np.column_stack([100 * truth, np.random.default_rng(0).normal(size=(2000, 2))])
    assert recovers(fit("HDBSCAN", X).labels_, truth)


@pytest.mark.parametrize("rounded", [False, True])
def test_the_default_eps_beside_a_fill_value_in_most_rows(rounded):
    X, truth = three_groups(1500)
    X = np.round(X * 10) if rounded else X
    labels = fit("DBSCAN", np.vstack([X, np.full((30_000, 2), -9999)])).labels_
    assert adjusted_rand_score(truth, labels[:1500]) > 0.85


def test_the_default_eps_where_every_row_is_heavy():
    X, _ = three_groups(300)
    expected = fit("DBSCAN", X).eps_
    assert fit("DBSCAN", np.repeat(X, 20, axis=0)).eps_ == expected
    assert gpuclust.DBSCAN().fit(X, sample_weight=500).eps_ == expected


def test_optics_reaches_no_new_row_beyond_max_eps():
    X, _ = three_groups(600)
    model = fit("OPTICS", X, max_eps=3)
    assert model.predict([[0, 0.1], [0, -9], [1e6, 0]]).tolist() == [0, -1, -1]


def test_optics_under_an_infinite_eps_has_one_cluster():
    assert set(fit("OPTICS", three_groups(60)[0], eps=np.inf).labels_) == {0}


def test_repeated_fractions_are_their_own_modes():
    modes = [[0.1, 0.2], [5.3, 0], [50, 9.7]]
    assert fit("MeanShift", np.repeat(modes, 300, axis=0)).cluster_centers_.tolist() == modes
    assert fit("MeanShift", np.full((9, 1), 1e-30)).cluster_centers_.tolist() == [[1e-30]]


def test_binned_seeds_among_many_features():
    rng = np.random.default_rng(0)
    truth = np.arange(600) % 4
    X = rng.uniform(-10, 10, (4, 40))[truth] + rng.normal(size=(600, 40))
    assert same_partition(fit("MeanShift", X, bandwidth=9, bin_seeding=True).labels_, truth)


def test_times_since_1970():
    X = 1.7e9 + np.array([[0.0], [1], [5], [20]])
    assert fit("NeighborDistance", X, n_neighbors=1).scores_.tolist() == [1, 1, 4, 15]
    assert fit("DBSCAN", X, eps=1, min_samples=2).labels_.tolist() == [0, 0, -1, -1]
    assert fit("MeanShift", X, bandwidth=2).cluster_centers_.ravel().tolist() == [
        1.7e9 + 0.5,
        1.7e9 + 5,
        1.7e9 + 20,
    ]


@pytest.mark.filterwarnings("ignore:Every row is noise")
@pytest.mark.parametrize("name", CLUSTERERS + DETECTORS)
def test_masks_layouts_and_a_constant_column(name):
    X = table("floats", 200, 2)
    expected = result(fit(name, X))
    masked = np.ma.masked_equal(np.insert(X, [0, 50], -9999, axis=0), -9999)
    found = result(fit(name, masked))
    equal(np.delete(found, [0, 51]), expected)
    equal(found[[0, 51]], -1 if name in CLUSTERERS else np.nan)
    equal(result(fit(name, np.asfortranarray(X).astype(">f8"))), expected)
    np.testing.assert_allclose(result(fit(name, np.insert(X, 1, 7, axis=1))), expected, rtol=1e-6)


@pytest.mark.filterwarnings("ignore:Every row is noise")
@pytest.mark.parametrize("shape", [(1, 1), (2, 3), (6, 1), (30, 5000)])
@pytest.mark.parametrize("name", CLUSTERERS + DETECTORS)
def test_odd_shapes_get_an_answer_or_a_clear_error(name, shape):
    for X in np.random.default_rng(0).random(shape), np.ones(shape):
        too_few = shape[0] < {"OPTICS": 5, "MinCovDet": shape[1] + 2}.get(name, 1 + (name in DETECTORS))
        if too_few:
            with pytest.raises(ValueError, match=f"n_samples={shape[0]}"):
                fit(name, X)
        else:
            assert np.isfinite(result(fit(name, X))).sum() == shape[0]


@pytest.mark.parametrize(
    ("name", "params", "hint"),
    [
        ("DBSCAN", {"eps": 1e-4}, r"needs eps=0\.\d+ to have 5 rows"),
        ("DBSCAN", {"min_samples": 999}, "fewer rows than min_samples=999"),
        ("HDBSCAN", {"min_cluster_size": 150}, "lower min_cluster_size"),
        ("OPTICS", {"max_eps": 1e-4}, "no valleys"),
    ],
)
def test_all_noise_is_a_result_with_a_hint(name, params, hint, tmp_path):
    X = normal_groups(200, 2, 1).rows
    with pytest.warns(ConvergenceWarning, match=hint):
        model = fit(name, X, **params)
    gpuclust.save(model, tmp_path / "model.npz")
    assert model.n_clusters_ == 0
    assert set(model.labels_) == set(gpuclust.load(tmp_path / "model.npz").predict(X + 0.001)) == {-1}


@pytest.mark.parametrize(("name", "params"), [("DBSCAN", {"eps": 70}), ("MeanShift", {"bandwidth": 70})])
def test_a_radius_that_holds_most_rows_takes_linear_memory(name, params):
    X = noisy_groups(40_000, 2)
    fit(name, X[:2000], **params)  # Compiling takes memory too.
    tracemalloc.start()
    model = fit(name, X, **params)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert model.n_clusters_ == 1
    assert peak < 400 * len(X)


@pytest.mark.parametrize("name", CLUSTERERS + DETECTORS)
def test_a_job_of_many_hours_is_refused(name, monkeypatch):
    monkeypatch.setenv("GPUCLUST_MAX_HOURS", "1e-9")
    with pytest.raises(ValueError, match="would take"):
        fit(name, np.random.default_rng(0).random((3000, 20)))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("name", "params"), [*((name, {}) for name in DETECTORS), (DETECTORS[0], {"novelty": True})]
)
def test_the_detectors_keep_scikit_learns_conventions(name, params):
    results = check_estimator(getattr(gpuclust, name)(**params))
    assert sum(each["status"] == "passed" for each in results) > 30


def test_row_order_changes_no_bit_under_mahalanobis():
    rng = np.random.default_rng(0)
    X = rng.integers(12, size=(600, 3)) @ np.array([[1, 1, 0], [0, 1, 1], [0, 0, 1]])
    order = rng.permutation(len(X))
    plain, shuffled = (gpuclust.HDBSCAN(metric="mahalanobis").fit(rows) for rows in (X, X[order]))
    np.testing.assert_array_equal(plain.outlier_scores_[order], shuffled.outlier_scores_)
