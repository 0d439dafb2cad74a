"""The arguments and attributes that the density methods share with scikit-learn's mean the same."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn import cluster

import gpuclust
from gpuclust.cli import main
from tests.cluster.density import naive
from tests.cluster.density.naive import renumbered

pytestmark = pytest.mark.filterwarnings("ignore:Every row is noise")
equal = np.testing.assert_array_equal
close = np.testing.assert_allclose

_rng = np.random.default_rng(3)
_GROUPS = [((1, 1), 0.3, 60), ((2.5, 1), 0.3, 50), ((8, 6), 0.6, 40), ((5, 4), 4, 15)]
#: Sorted, since scikit-learn's results depend on the order.
X = naive.by_rank(np.vstack([_rng.normal(mean, spread, (n, 2)) for mean, spread, n in _GROUPS]))
ONE_GROUP = naive.by_rank(_rng.normal(size=(90, 2)))
#: With copies, and in no order.
COPIES = X[_rng.integers(len(X), size=220)]


def both(name, rows, **params):
    theirs = getattr(cluster, name)(**params, **{"copy": True} if name == "HDBSCAN" else {})
    return getattr(gpuclust, name)(**params).fit(rows), theirs.fit(rows)


@pytest.mark.parametrize(
    ("name", "params"),
    [
        ("DBSCAN", {"algorithm": "brute", "leaf_size": 2, "n_jobs": -1}),
        ("HDBSCAN", {"algorithm": "ball_tree", "leaf_size": 2, "n_jobs": 2, "copy": False}),
        ("OPTICS", {"algorithm": "kd_tree", "leaf_size": 2, "n_jobs": 2, "memory": "unused"}),
        ("MeanShift", {"n_jobs": 2}),
    ],
)
def test_arguments_of_the_search_change_nothing(name, params):
    kind = getattr(gpuclust, name)
    assert getattr(cluster, name)().get_params().keys() <= kind().get_params().keys()
    equal(kind(**params).fit_predict(X), kind().fit_predict(X))


@pytest.mark.parametrize(
    "params",
    [
        {"eps": 0.3},
        {"eps": 0.3, "metric": "minkowski", "p": 1},
        {"eps": 0.3, "metric": "minkowski", "p": 3},
        {"eps": 1e-4, "metric": "cosine"},
        {"eps": 1e-9, "min_samples": 50},
    ],
)
def test_components_are_the_core_rows(params):
    ours, theirs = both("DBSCAN", COPIES, **params)
    equal(ours.core_sample_indices_, theirs.core_sample_indices_)
    equal(ours.components_, theirs.components_, strict=True)


def test_components_need_rows():
    masked = np.ma.masked_greater(COPIES, 8)
    model = gpuclust.DBSCAN(0.3).fit(masked)
    equal(model.components_, COPIES[model.core_sample_indices_])
    assert not hasattr(model.set_params(metric="precomputed").fit(cdist(X, X)), "components_")


@pytest.mark.parametrize("params", [{}, {"metric": "minkowski", "metric_params": {"p": 2}}])
def test_an_idle_power_is_warned_of(params):
    with pytest.warns(UserWarning, match="p=1 has no effect"):
        labels = gpuclust.DBSCAN(0.3, p=1, **params).fit_predict(X)
    equal(labels, gpuclust.DBSCAN(0.3).fit_predict(X))


@pytest.mark.parametrize("rows", [X, ONE_GROUP], ids=["groups", "one"])
@pytest.mark.parametrize(
    "params",
    [
        {"max_cluster_size": 45},
        {"max_cluster_size": 45, "cluster_selection_method": "leaf"},
        {"allow_single_cluster": True},
    ],
    ids=str,
)
def test_hdbscan_selects_the_same(rows, params):
    # With one sample no edges tie, and scikit-learn cuts ties one by one.
    ours, theirs = both("HDBSCAN", rows, min_cluster_size=8, min_samples=1, **params)
    equal(ours.labels_, renumbered(theirs.labels_))
    close(ours.probabilities_, theirs.probabilities_)
    equal(ours.predict(rows), ours.labels_)


def test_near_clusters_are_joined_up_to_the_root():
    rows = [[0], [1], [2], [12], [13], [14], [50]]
    assert gpuclust.HDBSCAN(3, 1, 11.0).fit_predict(rows).tolist() == [0, 0, 0, 1, 1, 1, -1]
    assert gpuclust.HDBSCAN(3, 1, 11.0, allow_single_cluster=True).fit_predict(rows).tolist() == [0] * 6 + [
        -1
    ]


@pytest.mark.parametrize("method", ["eom", "leaf"])
def test_a_single_cluster_takes_near_rows_only(method):
    params = {"allow_single_cluster": True, "cluster_selection_method": method}
    model = gpuclust.HDBSCAN(50, 5, 1.0, **params).fit(ONE_GROUP)
    assert model.predict([[0, 0], [9, 9]]).tolist() == [0, -1]
    assert gpuclust.HDBSCAN(91, 5, **params).fit(ONE_GROUP).n_clusters_ == 0


@pytest.mark.parametrize("alpha", [0.3, 1.7])
def test_alpha_divides_distances_but_not_core_distances(alpha):
    ours, theirs = both("HDBSCAN", COPIES, min_cluster_size=8, min_samples=4, alpha=alpha)
    close(ours.linkage_matrix_[:, 2], theirs._single_linkage_tree_["value"])
    D = cdist(COPIES, COPIES)
    cores = np.sort(D, axis=1)[:, 3]
    equal(
        ours.linkage_matrix_[:, 2], naive.tree_weights(np.maximum(D / alpha, np.maximum.outer(cores, cores)))
    )


def test_alpha_holds_for_new_rows():
    rows = np.array([[0.0], [1], [2], [12], [13], [14]])
    # The clusters are born at 10 / alpha, and a new row's edges are divided too.
    assert gpuclust.HDBSCAN(3, 1, alpha=2).fit(rows).predict([[23], [25]]).tolist() == [1, -1]


@pytest.mark.parametrize("metric", ["euclidean", "cityblock", "cosine"])
def test_centres(metric):
    model = gpuclust.HDBSCAN(10, metric=metric, store_centers="both").fit(COPIES)
    assert len(model.centroids_) == len(model.medoids_) == model.n_clusters_ > 1
    for label in range(model.n_clusters_):
        rows = COPIES[model.labels_ == label]
        weights = model.probabilities_[model.labels_ == label]
        close(model.centroids_[label], np.average(rows, axis=0, weights=weights))
        equal(model.medoids_[label], rows[(cdist(rows, rows, metric) @ weights).argmin()])
    assert not hasattr(model.set_params(store_centers="centroid").fit(COPIES), "medoids_")


def test_order_backend_and_masked_rows_change_nothing():
    params = {"alpha": 1.3, "store_centers": "both", "max_cluster_size": 100}
    model = gpuclust.HDBSCAN(10, **params).fit(COPIES)
    masked = np.ma.masked_invalid(np.vstack([[np.nan, 0], COPIES[::-1]]))
    other = gpuclust.HDBSCAN(10, **params, backend="portable").fit(masked)
    equal(other.centroids_, model.centroids_)
    equal(other.medoids_, model.medoids_)
    equal(other.dbscan_clustering(0.4), np.append(-1, model.dbscan_clustering(0.4)[::-1]))


def test_dbscan_clustering():
    ours, theirs = both("HDBSCAN", X, min_cluster_size=5)
    for distance in 0.0, 0.2, 0.7, np.inf:
        for size in 1, 5, 45:
            equal(
                ours.dbscan_clustering(distance, size), renumbered(theirs.dbscan_clustering(distance, size))
            )
    assert gpuclust.HDBSCAN(2, 1).fit([[0], [1], [3]]).dbscan_clustering(2, 2).tolist() == [0, 0, -1]


@pytest.mark.parametrize(
    "params",
    [
        {"cluster_method": "xi"},
        {"cluster_method": "xi", "xi": 0.2, "eps": 0.3},
        {"cluster_method": "xi", "p": 1},
        {"predecessor_correction": False},
        {"cluster_method": "dbscan", "max_eps": 0.4},
        {"cluster_method": "dbscan", "eps": 0.3, "xi": 0.2},
    ],
    ids=str,
)
def test_optics_extracts_the_same(params):
    ours, theirs = both("OPTICS", X, **params)
    equal(ours.labels_, renumbered(theirs.labels_))
    equal(getattr(ours, "cluster_hierarchy_", None), getattr(theirs, "cluster_hierarchy_", None))


def test_the_stable_valleys_are_in_the_hierarchy():
    model = gpuclust.OPTICS().fit(COPIES)
    spans = model.cluster_hierarchy_.tolist()
    assert spans[-1] == [0, len(COPIES) - 1]
    assert model.n_clusters_ > 1
    for label in range(model.n_clusters_):
        places = np.flatnonzero(model.labels_[model.ordering_] == label)
        assert [places[0], places[-1]] in spans


@pytest.mark.parametrize(
    "params", [{"bin_seeding": True, "min_bin_freq": 4}, {"max_iter": 0}, {"max_iter": 2}], ids=str
)
def test_mean_shift_finds_the_same_modes(params):
    ours, theirs = both("MeanShift", np.vstack([X[50:100]] * 2), bandwidth=0.7, **params)
    close(naive.by_rank(ours.cluster_centers_), naive.by_rank(theirs.cluster_centers_), rtol=1e-3)
    assert ours.n_iter_ == theirs.n_iter_


def test_thin_cells_get_no_seed():
    rows = [[0], [0], [0], [5], [5.1], [10]]
    counts = [
        gpuclust.MeanShift(1, bin_seeding=True, min_bin_freq=n).fit(rows).n_clusters_ for n in (1, 2, 3)
    ]
    assert counts == [3, 2, 1]


@pytest.mark.parametrize(
    ("name", "params"),
    [
        ("DBSCAN", {"metric": "minkowski", "p": -1}),
        ("HDBSCAN", {"alpha": 0}),
        ("HDBSCAN", {"max_cluster_size": 0}),
        ("HDBSCAN", {"allow_single_cluster": "yes"}),
        ("HDBSCAN", {"store_centers": "mean"}),
        ("HDBSCAN", {"metric": "dtw", "store_centers": "medoid"}),
        ("OPTICS", {"cluster_method": "eom"}),
        ("MeanShift", {"bin_seeding": True, "min_bin_freq": 999}),
    ],
)
def test_bad_values_are_named(name, params):
    with pytest.raises(ValueError, match=rf"\b{list(params)[-1]}\b"):
        getattr(gpuclust, name)(**params).fit(X)


def test_model_files(tmp_path):
    def reloaded(model):
        gpuclust.save(model.fit(COPIES), tmp_path / "model.npz")
        return gpuclust.load(tmp_path / "model.npz")

    for model in gpuclust.DBSCAN(0.3), gpuclust.DBSCAN(1e-4, metric="cosine"):
        equal(reloaded(model).components_, model.components_)
    model = gpuclust.HDBSCAN(8, alpha=2.0, store_centers="medoid")
    loaded = reloaded(model)
    equal(loaded.medoids_, model.medoids_)
    equal(loaded.dbscan_clustering(0.3), model.dbscan_clustering(0.3))
    equal(loaded.predict(X + 0.1), model.predict(X + 0.1))


@pytest.mark.parametrize("command", [["dbscan"], ["dbscan", "--metric", "cosine"], ["optics"]], ids=" ".join)
def test_the_command_saves_no_more_rows(command, tmp_path):
    np.save(tmp_path / "rows.npy", COPIES)
    assert main([*command, str(tmp_path / "rows.npy"), "--save", str(tmp_path / "model.npz")]) == 0
    model = gpuclust.load(tmp_path / "model.npz")
    assert not hasattr(model, "components_")
    assert not hasattr(model, "cluster_hierarchy_")
