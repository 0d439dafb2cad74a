"""The eight linkages against SciPy, the textbook and a replay of their merges."""

import tracemalloc

import numpy as np
import pytest
from scipy.cluster import hierarchy
from scipy.spatial.distance import pdist, squareform

import gpuclust
from gpuclust import linkage
from gpuclust.backend.dispatch import get_backend
from gpuclust.cluster.hierarchy.agglomerative import LINKAGES
from gpuclust.graph.of_means import weighted_ward
from gpuclust.space import Space
from tests.cluster.hierarchy import naive

OF_MEANS = ["ward", "centroid", "median"]
ANY_METRIC = [method for method in LINKAGES if method not in OF_MEANS]
every_linkage = pytest.mark.parametrize("method", LINKAGES)


def scipy_tree(condensed, method):
    if method != "rms_average":
        return hierarchy.linkage(condensed, method)
    Z = hierarchy.linkage(condensed**2, "average")
    Z[:, 2] **= 0.5
    return Z


def assert_same_tree(Z, expected):
    np.testing.assert_array_equal(Z[:, [0, 1, 3]], expected[:, [0, 1, 3]])
    np.testing.assert_allclose(Z[:, 2], expected[:, 2], rtol=1e-10)


def tied_tables():
    rng = np.random.default_rng(0)
    lattice = np.indices((9, 10)).reshape(2, -1).T
    return [
        rng.integers(4, size=(130, 3)),
        rng.integers(2, size=(90, 40)),
        lattice,
        np.eye(20),
        np.ones((7, 2)),
    ]


@every_linkage
@pytest.mark.parametrize(("n", "d"), [(2, 1), (3, 3), (500, 1), (1500, 2), (700, 17), (60, 5000)])
def test_scipys_tree_from_rows_and_matrices(method, n, d):
    X = np.random.default_rng(n).normal(size=(n, d))
    condensed = pdist(X)
    expected = scipy_tree(condensed, method)
    assert_same_tree(linkage(X, method), expected)
    assert_same_tree(linkage(condensed, method), expected)
    assert_same_tree(linkage(squareform(condensed), method, "precomputed"), expected)
    np.testing.assert_array_equal(condensed, pdist(X))


@pytest.mark.parametrize("method", ANY_METRIC)
@pytest.mark.parametrize("metric", ["cityblock", "sqeuclidean", "cosine", "correlation"])
def test_scipys_tree_under_other_metrics(method, metric):
    X = np.random.default_rng(1).normal(size=(300, 6))
    assert_same_tree(linkage(X, method, metric), scipy_tree(pdist(X, metric), method))


@every_linkage
@pytest.mark.parametrize(
    ("metric", "params"), [("euclidean", {"w": [3, 0, 0.5]}), ("minkowski", {"p": 2}), ("mahalanobis", {})]
)
def test_euclidean_metrics_by_other_names_suit_every_linkage(method, metric, params):
    X = np.random.default_rng(2).normal(size=(100, 3)) * [1, 10, 0.1]
    Z = linkage(X, method, metric, metric_params=params)
    assert_same_tree(Z, scipy_tree(pdist(X, metric, **params), method))


@pytest.mark.parametrize("method", ["single", "average"])
def test_series_of_unequal_length(method):
    rng = np.random.default_rng(3)
    series = [rng.normal(size=rng.integers(5, 12)) for _ in range(30)]
    assert_same_tree(linkage(series, method, "dtw"), scipy_tree(gpuclust.pdist(series, "dtw"), method))


@every_linkage
def test_each_merge_is_a_least_one_among_ties_and_duplicates(method):
    for X in tied_tables():
        D = squareform(pdist(X))
        naive.replay(linkage(X, method), D, method)
        naive.replay(linkage(D, method, "precomputed"), D, method)


@pytest.mark.parametrize("method", ["single", "complete", "weighted"])
def test_the_tie_rule_where_the_arithmetic_is_exact(method):
    for X in tied_tables():
        D = squareform(pdist(X, "cityblock"))
        expected = naive.kruskal(D) if method == "single" else naive.linkage(D, method)
        np.testing.assert_array_equal(linkage(X, method, "cityblock"), expected)
        np.testing.assert_array_equal(linkage(D, method, "precomputed"), expected)


@every_linkage
def test_ties_go_to_the_lowest_rows(method):
    Z = linkage([[10], [0], [21], [1], [20], [11], [0]], method)
    assert Z[:4, :2].tolist() == [
        [1, 6],
        [0, 5],
        *([[2, 4], [3, 7]] if method == "ward" else [[3, 7], [2, 4]]),
    ]


@every_linkage
def test_every_backend_gives_the_same_bits(backend, method):
    rng = np.random.default_rng(4)
    X = np.vstack([rng.integers(5, size=(60, 3)), rng.normal(size=(30, 3))])
    cases = [(X, "euclidean"), (pdist(X), "precomputed")] + [(X, "cityblock")] * (method in ANY_METRIC)
    for given, metric in cases:
        expected = linkage(given, method, metric, backend="cpu")
        np.testing.assert_array_equal(linkage(given, method, metric, backend=backend), expected)


@pytest.mark.parametrize("method", ["single", "ward", "average"])
def test_the_thread_count_changes_nothing(method, monkeypatch):
    X, trees = np.random.default_rng(5).integers(5, size=(2500, 9)), []
    for count in "13":
        monkeypatch.setenv("OMP_NUM_THREADS", count)
        trees.append(linkage(X, method, backend="cpu"))
    np.testing.assert_array_equal(*trees)


@every_linkage
def test_a_line_that_gives_rounds_one_pair_at_a_time(method):
    X = np.cumsum(1.001 ** -np.arange(1200))[:, None]
    assert_same_tree(linkage(X, method), scipy_tree(pdist(X), method))


@pytest.mark.parametrize("method", ["single", "rms_average", *OF_MEANS])
@pytest.mark.parametrize("growth", [1e-4, 0, -1e-5])
def test_a_chain_of_50000_points_takes_few_rounds(method, growth, monkeypatch):
    gaps, backend, calls = 1 + growth * np.arange(49_999), get_backend("cpu"), []
    search = Space.cheapest_other
    monkeypatch.setattr(
        Space, "cheapest_other", lambda *given, **named: calls.append(1) or search(*given, **named)
    )
    X = np.append(0, np.cumsum(gaps))[:, None]
    Z = linkage(X, method, backend=backend)
    assert 0 < len(calls) < 40
    assert Z[-1, 3] == 50_000
    assert Z[0, 2] == pytest.approx(gaps.min())
    if method == "single":
        np.testing.assert_allclose(Z[:, 2], np.sort(gaps))
    if method == "ward":
        assert (Z[:, 2] ** 2).sum() / 2 == pytest.approx(X.var() * len(X))


@every_linkage
@pytest.mark.parametrize("far", ["all", "half", "fill"])
def test_heights_keep_their_digits_far_from_the_origin(method, far):
    X = np.random.default_rng(6).normal(size=(200, 2))
    if far == "fill":
        X[-1] = -3.4e38
    else:
        X[: 200 if far == "all" else 100] += 1.7e9
    assert_same_tree(linkage(X, method), scipy_tree(pdist(X), method))


@pytest.mark.parametrize("method", ["single", "rms_average", *OF_MEANS])
@pytest.mark.parametrize("scale", [2.0**-700, 2.0**390])
def test_units_do_not_matter(method, scale):
    X = np.random.default_rng(7).normal(size=(50, 3))
    for given in (X, pdist(X)):
        np.testing.assert_array_equal(
            linkage(given * scale, method), linkage(given, method) * [1, 1, scale, 1]
        )


@pytest.mark.parametrize("method", ["single", "ward", "average"])
def test_any_type_or_layout_is_as_plain_float64(method):
    X = np.random.default_rng(8).integers(256, size=(80, 4)).astype(float)
    X[:, 2] = 7
    frozen = X.copy()
    frozen.flags.writeable = False
    kinds = [X.astype(dtype) for dtype in ("uint8", "int16", "float32", ">f8")]
    for given in [*kinds, frozen, np.asfortranarray(X), np.repeat(X, 2, axis=1)[:, ::2], X.tolist()]:
        np.testing.assert_array_equal(linkage(given, method), linkage(X, method))
    np.testing.assert_array_equal(linkage(X > 99, method), linkage((X > 99) * 1.0, method))


def test_weighted_ward_is_ward_of_the_repeated_rows(backend):
    rng = np.random.default_rng(9)
    means, counts = rng.normal(size=(40, 3)), rng.integers(1, 9, size=40)
    expected = hierarchy.linkage(np.repeat(means, counts, axis=0), "ward")[-39:, 2]
    np.testing.assert_allclose(weighted_ward(means, counts, backend)[:, 2], expected, rtol=1e-10)
    assert weighted_ward(means[:1], counts[:1], backend).shape == (0, 4)


@pytest.mark.parametrize("method", OF_MEANS)
@pytest.mark.parametrize("metric", ["cityblock", "sqeuclidean", "cosine"])
def test_linkages_of_means_refuse_other_metrics(method, metric):
    with pytest.raises(ValueError, match=f"{method} linkage .* needs the euclidean metric, not '{metric}'"):
        linkage(np.eye(3), method, metric)


def test_only_the_linkages_that_need_the_matrix_are_refused_for_memory(monkeypatch):
    backend, X = get_backend("cpu"), np.random.default_rng(10).normal(size=(1000, 2))
    monkeypatch.setattr(backend, "free_memory", lambda: 10**6)
    for method in ("complete", "average", "weighted"):
        with pytest.raises(
            ValueError, match=rf"{method} linkage of 1,000 rows needs .* 500 rows would fit.*ward"
        ):
            linkage(X, method, backend=backend)
        assert len(linkage(np.round(X), method, backend=backend)) == 999  # Equal rows count once.
    for method in ("single", "rms_average", *OF_MEANS):
        assert len(linkage(X, method, backend=backend)) == 999
    assert len(linkage(X, "single", "cityblock", backend=backend)) == 999


@pytest.mark.parametrize("method", ["single", "rms_average", *OF_MEANS])
def test_memory_is_a_few_copies_of_the_rows(method):
    X = np.random.default_rng(11).normal(size=(4000, 16))  # Its matrix would be 125 copies.
    linkage(X[:100], method, backend="cpu")  # Compiling takes memory too.
    tracemalloc.start()
    linkage(X, method, backend="cpu")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 12 * X.nbytes
