"""Cuts, DIANA, and the two estimators against R and the textbook."""

import numpy as np
import pytest
from scipy.cluster import hierarchy
from scipy.spatial.distance import pdist, squareform
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.estimator_checks import check_estimator

from gpuclust import DIANA, Agglomerative, cut, linkage
from gpuclust.cluster.hierarchy.agglomerative import LINKAGES
from tests.cluster.hierarchy import naive
from tests.reference import r_cases, same_partition, textbook

MODELS = [*(Agglomerative(linkage=method) for method in LINKAGES), DIANA()]
every_model = pytest.mark.parametrize("model", MODELS, ids=[*LINKAGES, "diana"])


def fitted(model, X, **params):
    return type(model)(**model.get_params() | params).fit(X)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("algorithm", ["linkage", "diana"])
def test_rs_heights_cuts_and_coefficients(data, algorithm):
    for frame, case in r_cases(data, algorithm):
        metric, expected = case["params"]["metric"], case["expected"]
        if metric == "hamming":
            frame, metric = frame.apply(lambda column: column.factorize()[0]), "hamming_count"
        model = DIANA() if algorithm == "diana" else Agglomerative(linkage=case["params"]["method"])
        model = fitted(model, frame, metric=metric)
        Z, stable = model.linkage_matrix_, case["stable"]
        if stable["heights"]:
            np.testing.assert_allclose(np.sort(Z[:, 2]), expected["heights"], rtol=1e-9, err_msg=case["id"])
        if stable["coefficient"] and expected["coefficient"] is not None:
            assert model.coefficient_ == pytest.approx(expected["coefficient"], rel=1e-9), case["id"]
        for k in range(2, 7):
            if stable[f"labels_k{k}"]:
                assert same_partition(cut(Z, n_clusters=k), expected[f"labels_k{k}"]), (case["id"], k)


def test_the_textbook_example(data):
    case = textbook(data, "single_linkage_6x5")
    model = Agglomerative(3, linkage="single").fit(case["X"])
    np.testing.assert_allclose(model.linkage_matrix_[:, 2] ** 2, case["expected"]["squared_heights"])
    assert model.labels_.tolist() == case["expected"]["labels"]
    assert cut(model.linkage_matrix_, threshold=5**0.5).tolist() == case["expected"]["labels"]


@pytest.mark.parametrize("kind", ["normal", "tied", "one by one", "fill value"])
def test_diana_splits_as_the_book_does(kind):
    rng = np.random.default_rng(0)
    X = {
        "normal": rng.normal(size=(200, 3)),
        "tied": rng.integers(3, size=(200, 4)),
        "one by one": np.diag(rng.uniform(1, 9, size=120)),
        "fill value": np.vstack([np.full((1, 2), -3.4e38), rng.normal(size=(100, 2))]),
    }[kind]
    Z = DIANA(metric="cityblock").fit(X).linkage_matrix_
    assert naive.splits_of(Z) == pytest.approx(naive.diana(squareform(pdist(X, "cityblock"))), rel=1e-12)
    assert hierarchy.is_monotonic(Z)


def test_diana_is_the_same_on_every_backend_and_from_a_matrix(backend):
    X = np.random.default_rng(1).integers(6, size=(70, 3))
    expected, condensed = DIANA(backend="cpu").fit(X).linkage_matrix_, pdist(X)
    for given, metric in [
        (X, "euclidean"),
        (condensed, "precomputed"),
        (squareform(condensed), "precomputed"),
    ]:
        np.testing.assert_array_equal(
            DIANA(metric=metric, backend=backend).fit(given).linkage_matrix_, expected
        )


def test_diana_refuses_a_matrix_that_cannot_fit():
    with pytest.raises(ValueError, match=r"2,000,000 rows needs .* GiB.*ward"):
        DIANA().fit(np.arange(2e6)[:, None])


def test_cuts_match_scipys_and_are_numbered_by_first_row():
    Z = hierarchy.linkage(np.random.default_rng(2).normal(size=(60, 2)), "average")
    for k in (1, 2, 17, 60):
        labels = cut(Z, n_clusters=k)
        assert same_partition(labels, hierarchy.cut_tree(Z, k)[:, 0])
        assert list(dict.fromkeys(labels)) == list(range(k))
    assert cut(Z, threshold=Z[40, 2]).max() + 1 == 19
    assert cut(Z, threshold=np.nextafter(Z[40, 2], 0)).max() + 1 == 20
    assert not cut(Z, threshold=np.inf).any()


@pytest.mark.parametrize("method", ["centroid", "median"])
def test_cuts_where_heights_fall(method):
    Z = linkage([[0, 0], [2, 0], [1, 1.8]], method)
    np.testing.assert_allclose(Z[:, 2], [2, 1.8])
    assert cut(Z, n_clusters=2).tolist() == [0, 0, 1]
    assert cut(Z, threshold=1.9).tolist() == [0, 1, 2]


def test_results_stay_on_the_device_of_the_input(backend):
    X = backend.asarray(np.array([[0.0], [5], [1], [7]]))
    model = Agglomerative(backend=backend).fit(X)
    for labels in (model.labels_, cut(linkage(X, "ward", backend=backend), n_clusters=2)):
        assert backend.owns(labels)
        assert backend.to_host(labels).tolist() == [0, 1, 0, 1]


@pytest.mark.parametrize(
    ("Z", "params", "message"),
    [
        ([[0, 1, 1, 2]], {}, "either n_clusters or threshold"),
        ([[0, 1, 1, 2]], {"n_clusters": 1, "threshold": 1}, "either n_clusters or threshold"),
        ([[0, 1, 1, 2]], {"n_clusters": 3}, "more than the rows"),
        ([[0, 1, 1, 2]], {"threshold": np.nan}, "threshold must be"),
        ([[0, 1, 1]], {"n_clusters": 1}, "must be a linkage matrix"),
        ([[0, 2, 1, 2]], {"n_clusters": 1}, "Row 0 of Z"),
        ([[0, 1, 1, 2], [1, 2, 2, 2]], {"n_clusters": 1}, "Row 1 of Z"),
        ([[0, 1, np.nan, 2]], {"threshold": 1}, "height of NaN"),
    ],
)
def test_bad_cuts_are_named(Z, params, message):
    with pytest.raises(ValueError, match=message):
        cut(Z, **params)


@every_model
def test_float32_map_coordinates_with_half_the_rows_at_the_origin(model):
    rng = np.random.default_rng(3)
    truth = rng.permutation(np.append(np.arange(200) % 4, np.full(200, 4)))
    centers = np.array([[0, 0], [0, 100], [100, 0], [100, 100], [-5e5, -5e6]]) + np.array([5e5, 5e6])
    X = centers[truth] + rng.normal(0, 5, size=(400, 2)) * (truth < 4)[:, None]
    assert same_partition(fitted(model, X.astype(np.float32), n_clusters=5).labels_, truth)


@every_model
def test_fill_values_are_a_cluster_or_left_out_if_masked(model):
    truth = np.minimum(np.arange(200) % 10, 1 + np.arange(200) % 2)
    X = (100 * truth[:, None] + np.random.default_rng(4).normal(size=(200, 2))).astype(np.float32)
    X[truth == 0] = -3.4e38
    assert same_partition(fitted(model, X, n_clusters=3).labels_, truth)
    masked = fitted(model, np.ma.masked_less(X, 0))
    assert same_partition(masked.labels_, truth)
    assert set(masked.labels_[truth == 0]) == {-1}
    assert len(masked.linkage_matrix_) == 179


@every_model
def test_few_rows_and_few_distinct_rows(model):
    one = fitted(model, [[1.0, 2.0]], n_clusters=1)
    assert (one.labels_.tolist(), one.linkage_matrix_.shape, one.coefficient_) == ([0], (0, 4), 0)
    X = np.tile([[0.0], [1.0], [5.0]], (4, 1))
    assert fitted(model, X, threshold=0).labels_.tolist() == [0, 1, 2] * 4
    assert fitted(model, X, n_clusters=None).n_clusters_ == 1
    with pytest.warns(ConvergenceWarning, match="distinct rows is 3"):
        assert fitted(model, X, n_clusters=5).n_clusters_ == 5


@pytest.mark.parametrize(
    ("X", "params", "message"),
    [
        (np.eye(3), {"n_clusters": 4}, "more than the rows"),
        (np.eye(3), {"n_clusters": 0}, "n_clusters must be"),
        (np.eye(3), {"n_clusters": 3, "threshold": 1}, "not both"),
        (np.eye(3), {"threshold": -1}, "threshold must be"),
        (np.eye(3), {"linkage": "upgma"}, "linkage must be one of single, "),
        (np.empty((0, 2)), {}, "0 sample"),
        ([[0, 1], [2, np.nan]], {}, "row 1, column 1"),
    ],
)
def test_bad_input_is_named(X, params, message):
    with pytest.raises(ValueError, match=message):
        Agglomerative(**params).fit(X)


@pytest.mark.parametrize("model", [Agglomerative(), Agglomerative(linkage="average"), DIANA()], ids=repr)
def test_scikit_learns_conventions(model):
    check_estimator(model)
