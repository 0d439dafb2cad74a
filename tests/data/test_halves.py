"""float16 and bfloat16 give what the same values give as float32, and are not copied."""

import tracemalloc

import ml_dtypes
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gpuclust
from gpuclust import KMeans

TYPES = pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
ESTIMATORS = sorted(name for name in gpuclust.__all__ if hasattr(getattr(gpuclust, name), "fit"))


def rows(n, d, dtype):
    """Three groups, so large that squares overflow float16, with a value that is subnormal in the type."""
    X = (np.random.default_rng(0).normal(size=(n, d)) + np.arange(n)[:, None] % 3 * 6) * 300
    X[0, 0] = ml_dtypes.finfo(dtype).smallest_subnormal
    return X.astype(dtype)


@TYPES
@pytest.mark.parametrize(("n", "d", "k"), [(300, 3, 4), (150, 40, 24)])
def test_kmeans_and_distances(backend, dtype, n, d, k):
    X = rows(n, d, dtype)
    found = KMeans(k, init="random", n_init=1, max_iter=4, random_state=0, backend=backend).fit(X)
    wide = KMeans(**found.get_params() | {"backend": "cpu"}).fit(X.astype(np.float32))
    assert_array_equal(found.cluster_centers_, wide.cluster_centers_)
    assert_array_equal(found.predict(X), wide.labels_)
    assert found.inertia_ == wide.inertia_
    few, others = X[:20], X[:20].astype(np.float64)
    assert_array_equal(gpuclust.cdist(few, backend=backend), gpuclust.cdist(others))
    assert_array_equal(gpuclust.neighbors(few, 3, backend=backend), gpuclust.neighbors(others, 3))


@TYPES
@pytest.mark.parametrize("d", [5, 24, 70])
def test_fractions_keep_their_digits(backend, dtype, d):
    """Embeddings lie between -1 and 1, and have no groups that would hide a coarse reading."""
    X = np.random.default_rng(d).uniform(-1, 1, size=(200, d)).astype(dtype)
    on = {"backend": backend}
    jobs = [
        lambda X: KMeans(9, max_iter=3, random_state=0, **on).fit(X).cluster_centers_,
        lambda X: KMeans(4, random_state=0, **on).partial_fit(X).cluster_centers_,
        lambda X: gpuclust.kmeans_batch(X.reshape(2, 100, d), 4, max_iter=2, random_state=0, **on)[0],
        lambda X: gpuclust.neighbors(X, 3, **on),
        lambda X: gpuclust.WaveCluster(8, **on).fit_predict(X[:, :2]),
        lambda X: gpuclust.CLIQUE(3, density=0.2, **on).fit_predict(X[:, :3]),
        lambda X: gpuclust.cdist(X[:20], metric="manhattan", **on),
        lambda X: gpuclust.Signatures.from_labels(X, np.arange(200) % 2, **on).covariances,
    ]
    for job in jobs:
        assert_allclose(job(X), job(X.astype(np.float64)), rtol=0, atol=1e-12)


@pytest.mark.filterwarnings("ignore")
@TYPES
@pytest.mark.parametrize("name", ESTIMATORS)
def test_every_estimator(name, dtype):
    X, model = rows(120, 3, dtype), getattr(gpuclust, name)()
    model.set_params(**{"random_state": 0} if "random_state" in model.get_params() else {})
    assert_array_equal(model.fit_predict(X), model.fit_predict(X.astype(np.float32)))


@TYPES
def test_functions_streams_and_maps(dtype, tmp_path):
    X, labels = rows(3000, 30, dtype), np.arange(3000) % 3
    mapped = np.memmap(tmp_path / "rows", dtype, "w+", shape=X.shape)
    mapped[:] = X
    jobs = [
        lambda X: KMeans(40, random_state=0, max_iter=3).fit(X).cluster_centers_,
        lambda X: KMeans(3, random_state=0, metric="cosine").fit(gpuclust.stream([X[:99], X[99:]])).labels_,
        lambda X: gpuclust.neighbors(X, 2, metric="cosine"),
        lambda X: gpuclust.neighbors(X, 2),
        lambda X: gpuclust.silhouette(X, labels),
        lambda X: gpuclust.Signatures.from_labels(X, labels).covariances,
        lambda X: gpuclust.profile(X, labels).table.effect,
    ]
    for job in jobs:
        assert_array_equal(job(mapped), job(X.astype(np.float32)))


@TYPES
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_value_that_is_not_finite_is_named(backend, dtype, value):
    X = rows(9, 2, dtype)
    X[4, 1] = value
    with pytest.raises(ValueError, match="at row 4, column 1"):
        KMeans(2, backend=backend).fit(X)


@TYPES
def test_no_copy_is_made(dtype):
    X, model = rows(100_000, 128, dtype), KMeans(3, max_iter=3, random_state=0, backend="cpu")
    model.fit(X)
    tracemalloc.start()
    model.fit(X).predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 2


def test_tensors_of_pytorch():
    torch = pytest.importorskip("torch")
    X = torch.from_numpy(rows(300, 5, np.float32)).bfloat16()
    assert_array_equal(*(KMeans(3, random_state=0).fit(each).cluster_centers_ for each in (X, X.float())))


@pytest.mark.filterwarnings("ignore")
@TYPES
@pytest.mark.parametrize("name", ["PAM", "Leader", "DBSCAN", "NeighborDistance"])
def test_a_model_that_holds_rows_is_loaded_again(name, dtype, tmp_path):
    X = rows(120, 3, dtype)
    model = getattr(gpuclust, name)().fit(X)
    gpuclust.save(model, tmp_path / "m.npz")
    assert_array_equal(gpuclust.load(tmp_path / "m.npz").predict(X), model.predict(X))


@TYPES
@pytest.mark.parametrize("form", [list, pd.DataFrame, lambda X: pd.Series(list(X))])
def test_lists_and_frames_of_vectors(form, dtype):
    X = rows(9, 3, dtype)
    assert_array_equal(gpuclust.cdist(form(X)), gpuclust.cdist(X))


def test_bfloat16_that_has_lost_its_name_is_explained(tmp_path):
    np.save(tmp_path / "rows.npy", rows(9, 3, ml_dtypes.bfloat16))
    with pytest.raises(ValueError, match=r"X.view\(ml_dtypes.bfloat16\)"):
        KMeans(2).fit(np.load(tmp_path / "rows.npy"))
