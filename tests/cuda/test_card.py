"""Large arrays, full grids, streams and forks: what the tests of every backend leave out."""

import multiprocessing
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import gpuclust
from gpuclust.backend import dispatch
from gpuclust.backend.dispatch import get_backend
from gpuclust.backend.metrics import SQEUCLIDEAN
from gpuclust.backend.sums import Grid

pytestmark = pytest.mark.gpu


def card_with(gibibytes):
    backend = get_backend("cuda")
    if backend.free_memory() < gibibytes << 30:
        pytest.skip(f"needs {gibibytes} GiB on the card")
    return backend


def rows(n=600, d=24):
    return np.random.default_rng(0).normal(size=(n, d)).astype(np.float32)


def labels_of(X, backend):
    return gpuclust.KMeans(X.shape[0] // 400 + 5, max_iter=15, random_state=0, backend=backend).fit(X).labels_


@pytest.mark.large
@pytest.mark.parametrize("d", [16, 64])
def test_rows_past_2_to_the_31_elements(d):
    backend, n = card_with(10), 2**31 // d + 1000
    X = backend.zeros((n, d), np.uint8)
    X[-300:] = 200
    centers = backend.asarray(np.repeat([[1.0], [190.0]], d, axis=1))
    assigner = backend.assigner(X, None, Grid(0, 1))
    sums = backend.to_host(assigner.step(centers).sums.values(backend))
    np.testing.assert_array_equal(sums, [[0] * d + [n - 300], [200 * 300] * d + [300]])
    errors = backend.squared_errors(X, centers, assigner.labels())
    assert backend.to_host(errors[-301:-299]).tolist() == [d, 100 * d]


@pytest.mark.large
def test_a_matrix_past_2_to_the_31_elements():
    backend = card_with(10)
    X = backend.asarray(np.arange(46_400, dtype=np.float32)[:, None])
    last = backend.pairwise(X, X, SQEUCLIDEAN, np.float32)[-1]
    np.testing.assert_allclose(backend.to_host(last), np.arange(46_400.0)[::-1] ** 2, rtol=1e-5)


@pytest.mark.large
def test_a_triangle_past_2_to_the_31_elements():
    backend, m = card_with(18), 66_000
    triangle = backend.full(m * (m - 1) // 2, 2.0, np.float64)
    triangle[-1] = 1
    closest, _ = backend.closest_in_triangle(triangle, backend.full(m, 0.5, np.float64), backend.arange(m))
    assert backend.to_host(closest[-3:]).tolist() == [0, m - 1, m - 2]


@pytest.mark.large
@pytest.mark.parametrize("d", [6, 108, 768])
def test_a_full_grid_gives_the_cpus_labels_on_every_run(d):
    X = rows(60_000, d)
    expected = labels_of(X, "cpu")
    with ThreadPoolExecutor(3) as pool:
        for labels in pool.map(labels_of, [X] * 3, ["cuda"] * 3):
            np.testing.assert_array_equal(labels, expected)


class Tensor:
    """Another library's array, which offers only DLPack."""

    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__
        self.shape = array.shape


def test_tensors_and_views_on_a_stream_of_the_users():
    import cupy

    X = rows()
    expected = labels_of(X, "cpu")
    with cupy.cuda.Stream(non_blocking=True):
        for given in (Tensor(cupy.asarray(X)), cupy.asarray(X, order="F")):
            labels = labels_of(given, "cuda")
            assert isinstance(labels, cupy.ndarray)
            np.testing.assert_array_equal(labels.get(), expected)
    np.testing.assert_array_equal(labels_of(cupy.asarray(X), "cpu"), expected)


def test_an_array_of_halves():
    """CuPy compiles its cast with a header of the runtime's, which the extras must therefore install."""
    import cupy

    X = rows().astype(np.float16)
    np.testing.assert_array_equal(labels_of(cupy.asarray(X), "cuda").get(), labels_of(X, "cpu"))


@pytest.mark.emulated
@pytest.mark.parametrize("d", [6, 70])
def test_the_kernels_of_the_oldest_card_take_rows_from_another(simulated, d):
    """sm_75 has neither asynchronous copies nor the larger `mma`, so its kernels are other code."""
    import cupy

    X = rows(400, d)
    elsewhere, centers = cupy.asarray(X), X[:140].astype(np.float64)
    simulated.settings.backwards = True
    with cupy.cuda.Device(1) as device:
        backend = get_backend("cuda")
        labels = backend.nearest_center(backend.asarray(elsewhere), backend.asarray(centers))
        assert (device.compute_capability, labels.device) == ("75", device)
        np.testing.assert_array_equal(labels.get(), get_backend("portable").nearest_center(X, centers))


def test_a_forked_child_finishes_on_the_cpu(monkeypatch):
    X = rows()
    expected = labels_of(X, "cuda")
    monkeypatch.delenv("GPUCLUST_BACKEND", raising=False)
    monkeypatch.setattr(dispatch, "pays", lambda job: True)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        np.testing.assert_array_equal(pool.apply_async(labels_of, (X, "auto")).get(timeout=300), expected)
