"""Sparse rows give what the same rows give when they are dense, on every backend, and stay sparse."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import gpuclust
from gpuclust import KMeans, cdist, neighbors
from gpuclust.space.sparse import SPARSE_METRICS


def documents(n=60, d=90, terms=5, seed=0, unit=True):
    """Short, so that many pairs share no term and tie but for rounding. Rows 1 and 2 are equal."""
    rng = np.random.default_rng(seed)
    columns = (rng.zipf(1.3, (n, terms)) % (d // 3) + np.arange(n)[:, None] % 3 * (d // 3)).ravel()
    counts = sparse.csr_array((np.ones(n * terms), (np.repeat(np.arange(n), terms), columns)), shape=(n, d))
    counts = counts[[0, 1, 1, *range(3, n)]]
    return sparse.csr_array(counts / np.sqrt((counts**2).sum(axis=1))[:, None]) if unit else counts


def awkward():
    """With rows of zeros, a column of timestamps in some, a fill value and tiny values."""
    X = documents(unit=False).toarray()
    X[5:9], X[20:40, 7], X[44, 3] = 0, 1.7e9 + np.arange(20), -3.4e38
    X[50:] *= 1e-40
    return sparse.csr_array(X)


TABLES = {"unit": documents(), "counts": documents(unit=False).astype(np.uint8), "awkward": awkward()}


@pytest.mark.parametrize(
    ("table", "params"),
    [
        *((name, {"init": "random", "n_init": 1}) for name in TABLES),
        ("unit", {}),
        ("counts", {"metric": "cosine"}),
        ("counts", {"init": "maxmin"}),
    ],
    ids=str,
)
def test_kmeans(backend, table, params):
    X, weights = TABLES[table], np.random.default_rng(0).integers(4, size=60) / 2
    options = {"n_clusters": 7, "random_state": 0, "tol": 0, **params}
    found = KMeans(**options, backend=backend).fit(X, sample_weight=weights)
    dense = KMeans(**options, backend="cpu").fit(X.toarray(), sample_weight=weights)
    assert_array_equal(found.labels_, dense.labels_)
    assert_array_equal(found.cluster_centers_, dense.cluster_centers_)
    assert found.inertia_ == pytest.approx(dense.inertia_, rel=1e-10)
    assert_array_equal(found.predict(X[::-1]), dense.labels_[::-1])
    assert_allclose(found.transform(X), dense.transform(X.toarray()), rtol=1e-10, atol=1e-30)


@pytest.mark.parametrize("scale", [1, 1e-45, 1e25, 1e100])
def test_the_screen_at_any_scale_and_with_an_empty_cluster(scale):
    X = documents(2000, 600, 8) * scale
    start = X[:40].toarray()  # Two of these are equal.
    found, dense = (KMeans(40, init=start, max_iter=5, tol=0).fit(rows) for rows in (X, X.toarray()))
    assert_array_equal(found.labels_, dense.labels_)
    assert_array_equal(found.cluster_centers_, dense.cluster_centers_)


def test_refining_restarts_and_a_model_file(tmp_path):
    X = documents(300)
    model = KMeans(9, n_init=3, refine=True, random_state=0).fit(X)
    assert model.inertia_ < KMeans(9, random_state=0).fit(X).inertia_
    assert gpuclust.sse(X, model) == pytest.approx(model.inertia_) == -model.score(X)
    gpuclust.save(model, tmp_path / "m.npz")
    assert_array_equal(gpuclust.load(tmp_path / "m.npz").predict(X), model.labels_)


def test_a_wild_value_does_not_end_the_fit():
    X = documents(600, unit=False).tolil()
    X[7, 0] = 1e9
    usual, to_the_end = (KMeans(8, random_state=0, tol=tol).fit(X) for tol in (1e-4, 0))
    assert usual.inertia_ == pytest.approx(to_the_end.inertia_, rel=1e-3)


@pytest.mark.parametrize("metric", SPARSE_METRICS)
def test_distances_and_neighbours(backend, metric):
    X = TABLES["unit" if metric == "cosine" else "awkward"][:51]
    Y, dense = documents(9, seed=1), X.toarray()
    found = cdist(X, Y, metric, backend=backend)
    assert_allclose(found, cdist(dense, Y.toarray(), metric), rtol=1e-11, atol=1e-30)
    assert_array_equal(found, cdist(Y.toarray(), X, metric, backend="cpu").T)
    nearest = neighbors(X, 4, metric=metric, backend=backend)
    for ours, theirs in zip(nearest, neighbors(dense, 4, metric=metric), strict=True):
        assert_array_equal(ours, theirs)


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "jaccard"])
def test_many_rows_pairs_and_silhouettes(metric):
    X, labels = documents(700, 300), np.arange(700) % 3
    dense = X.toarray()
    assert_allclose(gpuclust.pdist(X, metric), gpuclust.pdist(dense, metric), rtol=1e-11, atol=1e-30)
    assert_array_equal(
        neighbors(X, 3, X[:70], metric=metric)[1], neighbors(dense, 3, dense[:70], metric=metric)[1]
    )
    for radius in 0, 0.51:
        assert_array_equal(*(gpuclust.pairs_within(rows, radius, metric=metric)[:2] for rows in (X, dense)))
    assert_allclose(
        *(gpuclust.silhouette(rows, labels, metric, per_row=True) for rows in (X, dense)), atol=1e-12
    )


def test_the_silhouette_on_every_backend(backend):
    X, labels = documents(30), np.arange(30) % 3
    assert gpuclust.silhouette(X, labels, backend=backend) == pytest.approx(
        gpuclust.silhouette(X.toarray(), labels)
    )


@pytest.mark.parametrize("form", [sparse.coo_array, sparse.csc_matrix, sparse.lil_array, sparse.dok_array])
def test_any_format(form):
    assert_array_equal(cdist(form(TABLES["unit"])), cdist(TABLES["unit"]))


def test_unsorted_and_repeated_entries_are_left_as_they_are():
    X = sparse.csr_array(([1.0, 2, 3, 0], [2, 0, 2, 1], [0, 3, 4]), shape=(2, 3))
    assert cdist(X, metric="cityblock").tolist() == [[0, 6], [6, 0]]
    assert cdist(X, metric="jaccard")[1, 1] == 0
    assert X.indices.tolist() == [2, 0, 2, 1]


@pytest.mark.parametrize("form", [sparse.csr_array, sparse.csc_array, sparse.coo_array])
def test_repeated_counts_do_not_wrap(form):
    counts = np.array([200, 200], np.uint8)
    entries = (counts, ([0, 0], [0, 0])) if form is sparse.coo_array else (counts, [0, 0], [0, 2, 2])
    assert cdist(form(entries, shape=(2, 2)))[0, 1] == 400


def test_sparse_centres_as_a_start_are_saved(tmp_path):
    X = documents()
    gpuclust.save(KMeans(2, init=X[:2]).fit(X), tmp_path / "m.npz")
    assert_array_equal(gpuclust.load(tmp_path / "m.npz").init, X[:2].toarray())


def test_nothing_is_made_dense():
    X = documents(20_000, 60_000, 10)  # 9.6 GB, if it were.
    jobs = (
        lambda: neighbors(X, 2, X[:100]),
        lambda: KMeans(4, metric="cosine", max_iter=3, random_state=0).fit(X),
    )
    for job in jobs:
        job()
        tracemalloc.start()
        job()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < 60e6


@pytest.mark.parametrize(
    "name", sorted(name for name in gpuclust.__all__ if hasattr(getattr(gpuclust, name), "fit"))
)
def test_other_estimators_say_what_to_use(name):
    if name not in ("KMeans", "ROCK"):
        with pytest.raises(ValueError, match=r"is sparse.*KMeans.*TruncatedSVD"):
            getattr(gpuclust, name)().fit(TABLES["unit"])


def test_bad_input_is_named():
    X = documents().tolil()
    X[4, 7] = np.nan
    with pytest.raises(ValueError, match="NaN at row 4, column 7"):
        KMeans(2).fit(X)
    with pytest.raises(ValueError, match="Row 5 of X is all zeros"):
        KMeans(2, metric="cosine").fit(awkward())
    with pytest.raises(ValueError, match="only the metrics euclidean"):
        cdist(awkward(), metric="correlation")
    with pytest.raises(ValueError, match="Drop rare terms"):
        KMeans(5000).fit(sparse.eye_array(5000, 2**30))
    with pytest.raises(ValueError, match="Drop rare terms"):
        gpuclust.sse(sparse.eye_array(5000, 2**30), np.arange(5000))
    with pytest.raises(ValueError, match="allow_missing takes dense rows"):
        KMeans(2).fit(documents()).predict(documents(), allow_missing=True)
