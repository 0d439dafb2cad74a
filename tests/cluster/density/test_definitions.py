"""The density methods against their definitions, against scikit-learn and against R."""

import numpy as np
import pytest
import sklearn.cluster
from scipy.cluster.hierarchy import cophenet, is_valid_linkage, linkage
from scipy.spatial.distance import squareform

import gpuclust
from gpuclust import DBSCAN, HDBSCAN, OPTICS, MeanShift
from gpuclust.bench.mixtures import normal_groups
from gpuclust.cluster.density import optics
from gpuclust.space import as_space, density
from gpuclust.space.metrics import METRICS
from tests.cluster.density import naive
from tests.reference import family_cases

pytestmark = pytest.mark.filterwarnings("ignore:Every row is noise")
equal = np.testing.assert_array_equal


def table(kind, n, d, seed=0):
    """Groups in noise, sorted by rank. "pixels" has ties everywhere, and "copies" many equal rows."""
    rng = np.random.default_rng(seed)
    X = normal_groups(n, d, 4, gap=7, seed=seed).rows
    X[::8] = rng.uniform(X.min(axis=0), X.max(axis=0), X[::8].shape)
    if kind == "pixels":
        X = np.round(X * 2)
    if kind == "copies":
        X = X[rng.zipf(1.3, n) % n]
    return naive.by_rank(X)


def distances(X, metric="euclidean"):
    return gpuclust.cdist(X, X, metric, backend="cpu")


def check_dbscan(X, D, backend, share, min_samples, **metric):
    eps = np.quantile(np.sort(D, axis=1)[:, min_samples - 1], share, method="lower")  # It meets the boundary.
    model = DBSCAN(eps, min_samples=min_samples, backend=backend, **metric).fit(X)
    labels, cores = naive.dbscan(D, eps, min_samples)
    equal(model.core_sample_indices_, cores)
    equal(model.labels_, labels)
    return model


def check_hdbscan(X, D, backend, size, min_samples, **metric):
    model = HDBSCAN(size, min_samples=min_samples, backend=backend, **metric).fit(X)
    M, cores = naive.mutual_reachability(D, min_samples)
    equal(model.core_distances_, cores)
    assert is_valid_linkage(model.linkage_matrix_)
    equal(cophenet(model.linkage_matrix_), cophenet(linkage(squareform(M, checks=False), "single")))
    equal(model.labels_, naive.hdbscan(D, size, min_samples))
    return model


def check_optics(X, D, backend, min_samples, max_eps=np.inf, **metric):
    model = OPTICS(min_samples=min_samples, max_eps=max_eps, backend=backend, **metric).fit(X)
    found = model.ordering_, model.reachability_, model.core_distances_, model.predecessor_
    for ours, expected in zip(found, naive.optics(D, min_samples, max_eps), strict=True):
        equal(ours, expected)
    return model


KINDS = ["floats", "pixels", "copies"]


@pytest.mark.parametrize("kind", KINDS)
def test_every_backend(backend, kind):
    X = table(kind, 130, 2)
    D = distances(X)
    for model in (
        check_dbscan(X, D, backend, 0.7, 5),
        check_hdbscan(X, D, backend, 8, 4),
        check_optics(X, D, backend, 4),
    ):
        equal(model.predict(X), model.labels_)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("n", "d"), [(700, 1), (1100, 2), (800, 3), (700, 9), (750, 40)])
def test_enough_rows_for_trees_and_screens(kind, n, d):
    X = table(kind, n, d, seed=d)
    D = distances(X)
    for share, min_samples in (0.3, 3), (0.8, 10), (1, 1), (0.6, 150):
        check_dbscan(X, D, "cpu", share, min_samples)
    check_hdbscan(X, D, "cpu", 15, 5 if d % 2 else 30)
    check_optics(X, D, "cpu", 5)
    check_optics(X, D, "cpu", 120 if d % 2 else 12, np.quantile(D, 0.08))


@pytest.mark.parametrize("metric", sorted(set(METRICS) - {"precomputed", "mahalanobis", "russellrao"}))
def test_every_metric(metric):
    X = table("pixels", 140, 2 if metric == "haversine" else 5)
    X = (X - X.min() + np.arange(1, X.shape[1] + 1)) / 100
    X = np.median(X, axis=0) < X if metric == "jaccard" else X
    space = as_space(X, metric, backend="cpu")
    X = X[np.lexsort(space.rows.T[::-1])]  # Rank goes by the rows as the metric prepares them.
    D, given = as_space(X, metric, backend="cpu").block(), {"metric": metric}
    models = check_dbscan(X, D, "cpu", 0.7, 5, **given), check_hdbscan(X, D, "cpu", 8, 4, **given)
    for model in (*models, check_optics(X, D, "cpu", 4, **given)):
        equal(model.predict(X), model.labels_)


@pytest.mark.parametrize("form", [lambda D: D, squareform], ids=["square", "condensed"])
@pytest.mark.parametrize("kind", KINDS)
def test_precomputed(backend, kind, form):
    D, given = distances(table(kind, 90, 2)), {"metric": "precomputed"}
    models = (
        check_dbscan(form(D), D, backend, 0.7, 5, **given),
        check_hdbscan(form(D), D, backend, 8, 4, **given),
    )
    for model in (*models, check_optics(form(D), D, backend, 4, **given)):
        equal(model.predict(D), model.labels_)


def test_searches_in_many_batches(monkeypatch):
    monkeypatch.setattr(density, "_MOST_NEIGHBORS", 500)
    monkeypatch.setattr(optics, "_STEPS", 37)
    X = table("pixels", 300, 3)
    check_hdbscan(X, distances(X), "cpu", 10, 20)
    check_optics(X, distances(X), "cpu", 6)


@pytest.mark.parametrize("d", [2, 40])
def test_weights_count_as_rows(backend, d):
    X = table("floats", 120, d)
    D, weights = distances(X), np.random.default_rng(0).integers(d > 2, 5, len(X))
    eps = np.median(np.sort(D, axis=1)[:, 4])
    labels, cores = naive.dbscan(D, eps, 10, weights)
    for scale, min_samples in (1, 10), (0.1, 1):  # In floats, ten times 0.1 is less than 1.
        model = DBSCAN(eps, min_samples=min_samples, backend=backend).fit(X, sample_weight=weights * scale)
        equal(model.core_sample_indices_, cores)
        equal(naive.renumbered(model.labels_), labels)


def test_the_default_eps_follows_the_weights():
    X = table("floats", 400, 2)
    weights = np.random.default_rng(0).integers(4, size=len(X))
    assert DBSCAN().fit(X, sample_weight=weights).eps_ == DBSCAN().fit(np.repeat(X, weights, axis=0)).eps_
    halves = DBSCAN(min_samples=5).fit(np.repeat(X, 2, axis=0), sample_weight=0.25)
    assert halves.eps_ == pytest.approx(DBSCAN(min_samples=10).fit(X).eps_, rel=0.2)


@pytest.mark.parametrize("d", [1, 2, 5])
def test_mean_shift(backend, d):
    X = table("copies" if d == 2 else "floats", 100, d)
    model = MeanShift(1.5 * d**0.5, backend=backend).fit(X)
    np.testing.assert_allclose(model.cluster_centers_, naive.mean_shift(X, 1.5 * d**0.5), rtol=0, atol=1e-12)
    equal(model.cluster_centers_, MeanShift(1.5 * d**0.5, backend="portable").fit(X).cluster_centers_)
    equal(model.labels_, gpuclust.cdist(X, model.cluster_centers_, backend="cpu").argmin(axis=1))


@pytest.mark.parametrize(
    "options", [{}, {"bin_seeding": True}, {"cluster_all": False}, {"seeds": [[0, 0], [1e3, 0]]}]
)
def test_mean_shift_is_scikit_learns(options):
    X = normal_groups(600, 2, 3, gap=8).rows
    ours, theirs = (
        module.MeanShift(bandwidth=2.0, **options).fit(X) for module in (gpuclust, sklearn.cluster)
    )
    np.testing.assert_allclose(ours.cluster_centers_, theirs.cluster_centers_, atol=0.03)
    assert np.mean(ours.labels_ == theirs.labels_) > 0.995


@pytest.mark.parametrize("kind", ["floats", "pixels"])
@pytest.mark.parametrize("options", [{"xi": 0.05}, {"xi": 0.1, "min_cluster_size": 20}, {"eps": 1.1}])
def test_optics_is_scikit_learns_on_sorted_rows(kind, options):
    X = np.unique(table(kind, 250, 3), axis=0)
    ours = OPTICS(min_samples=6, **options).fit(X)
    method = "xi" if "xi" in options else "dbscan"
    theirs = sklearn.cluster.OPTICS(min_samples=6, cluster_method=method, **options).fit(X)
    equal(ours.ordering_, theirs.ordering_)
    np.testing.assert_allclose(ours.reachability_, theirs.reachability_, atol=1e-14)
    equal(ours.labels_, naive.renumbered(theirs.labels_))


def test_a_cut_of_the_plot_parts_core_rows_as_dbscan_does():
    X = table("pixels", 900, 2)
    cut, flat = OPTICS(min_samples=7, eps=1.5).fit(X), DBSCAN(1.5, min_samples=7).fit(X)
    cores = flat.core_sample_indices_
    assert flat.n_clusters_ > 2
    equal(naive.renumbered(cut.labels_[cores]), naive.renumbered(flat.labels_[cores]))


@pytest.mark.parametrize("options", [{}, {"cluster_selection_method": "leaf"}])
def test_hdbscan_is_scikit_learns_where_nothing_ties(options):
    X = table("floats", 500, 3)  # With min_samples=1, mutual reachability is the distance.
    ours = HDBSCAN(12, min_samples=1, **options).fit(X)
    theirs = sklearn.cluster.HDBSCAN(12, min_samples=1, copy=True, **options).fit(X)
    equal(ours.labels_, naive.renumbered(theirs.labels_))
    np.testing.assert_allclose(ours.probabilities_, theirs.probabilities_, rtol=1e-12)


def test_clusters_nearer_than_epsilon_are_one():
    X = np.add.outer([0, 10, 100, 110], np.arange(5.0)).reshape(-1, 1)
    counts = [HDBSCAN(4, cluster_selection_epsilon=each).fit(X).n_clusters_ for each in (0, 5, 7, 1000)]
    assert counts == [4, 4, 2, 2]


def test_outlier_scores_and_the_condensed_tree():
    X = np.array([[90.0], [0], [1], [2], [20], [22], [24], [6]])
    model = HDBSCAN(3, min_samples=2).fit(X)
    np.testing.assert_allclose(model.outlier_scores_, [1 - 1 / 66, 0, 0, 0, 0, 0, 0, 1 - 1 / 4])
    np.testing.assert_allclose(model.probabilities_, [0, 1, 1, 1, 1, 1, 1, 1 / 4])
    lines = {child: (parent, level, size) for parent, child, level, size in model.condensed_tree_.tolist()}
    assert lines[0] == (8, 66, 1)
    assert lines[lines[7][0]] == (8, 14, 4)


def test_new_rows_join_under_the_clusters_birth():
    X = np.array([[0.0], [1], [2], [20], [21], [22]])
    new = [[3.0], [12], [-17.9], [-18], [500]]
    assert HDBSCAN(3, min_samples=2).fit(X).predict(new).tolist() == [0, 1, 0, -1, -1]
    assert OPTICS(min_samples=2).fit(X).predict(new).tolist() == [0, 1, 0, -1, -1]
    for model in OPTICS(min_samples=2, xi=0.1).fit(X), OPTICS(min_samples=2, eps=1).fit(X):
        assert model.predict([[3.0], [3.1], [19]]).tolist() == [0, -1, 1]


def test_r(data):
    checked = 0
    for X, case in family_cases(data, "dbscan", "hdbscan", "optics"):
        expected, derived = case["expected"], case.get("derived")
        if case["algorithm"] == "optics":
            model = OPTICS(**case["params"]).fit(X)
            np.testing.assert_allclose(model.core_distances_, expected["core_distances"], rtol=1e-12)
        elif case["algorithm"] == "hdbscan":
            model = HDBSCAN(**case["params"]).fit(X)
            np.testing.assert_allclose(model.core_distances_, expected["core_distances"], rtol=1e-12)
            np.testing.assert_allclose(model.linkage_matrix_[:, 2], expected["mst_weights"], rtol=1e-12)
            if derived["by_levels_robust_to_rounding"]:
                equal(naive.renumbered(model.labels_), derived["labels_by_levels"], case["id"])
        elif case["robust_to_rounding"]["core_rows"] or (X % 1 == 0).all():
            model = DBSCAN(**case["params"]).fit(X)
            equal(model.core_sample_indices_, expected["core_rows"], case["id"])
            equal(
                naive.renumbered(model.labels_), naive.renumbered(derived["labels_nearest_core"]), case["id"]
            )
        else:
            continue
        checked += 1
    assert checked >= 20
