"""Soft memberships and grids on every backend, against their definitions."""

import numba
import numpy as np
import pytest
from scipy.special import logsumexp, softmax

from gpuclust.backend.dispatch import get_backend
from gpuclust.backend.portable.cells import Axis
from gpuclust.backend.portable.memberships import Components
from gpuclust_cpu import elementary
from gpuclust_cpu.simd import LANES64, load, store


def case(n, d, k, kind, dtype=np.float64):
    rng = np.random.default_rng(n + d)
    X = (rng.random((n, d)) * 9).astype(dtype)
    means = X[rng.integers(n, size=k)].astype(float)  # So that some rows lie on a centre.
    if kind == "full":
        return X, Components(means, np.triu(rng.normal(size=(k, d, d))) / d, rng.normal(size=k))
    if kind == "diagonal":
        return X, Components(means, rng.random((k, d)), rng.normal(size=k))
    means[-1] = means[0]
    return X, Components(means, np.ones((k, d)), np.zeros(k), kind)


def by_definition(X, model):
    gaps = X[:, None] - model.means
    white = np.einsum("nkd,kde->nke", gaps, model.whiteners) if model.full else gaps * model.whiteners
    costs, m = (white**2).sum(axis=2) + model.offsets, model.fuzziness
    if not m:
        return costs, softmax(-costs / 2, axis=1), logsumexp(-costs / 2, axis=1)
    with np.errstate(divide="ignore"):
        ratios = np.where((costs == 0).any(axis=1, keepdims=True), costs == 0, costs ** (-1 / (m - 1)))
    memberships = ratios / ratios.sum(axis=1, keepdims=True)
    return costs, memberships, (memberships**m * costs).sum(axis=1)


def check(backend, X, model, weights):
    costs, memberships, scores = by_definition(X, model)
    placed, rows = Components(*map(backend.asarray, model[:3]), model.fuzziness), backend.asarray(X)
    found = [backend.to_host(each) for each in backend.memberships(rows, placed, True)]
    np.testing.assert_array_equal(found[0], costs.argmin(axis=1).astype(np.int32), strict=True)
    np.testing.assert_allclose(found[1], scores, rtol=1e-12, atol=1e-13)
    np.testing.assert_allclose(found[2], memberships, rtol=1e-11, atol=1e-300)
    assert backend.memberships(rows, placed, False).memberships.shape == (len(X), 0)
    factors = np.ones(len(X)) if weights is None else weights
    shares, gaps = memberships ** (model.fuzziness or 1) * factors[:, None], X[:, None] - (model.means + 1)
    seconds = np.einsum("nk,nkd,nke->kde" if model.full else "nk,nkd,nkd->kd", shares, gaps, gaps)
    expected = shares.sum(axis=0), np.einsum("nk,nkd->kd", shares, gaps), seconds, [scores @ factors]
    sums = backend.soft_sums(
        rows, None if weights is None else backend.asarray(weights), placed, placed.means + 1
    )
    for ours, right in zip(sums, expected, strict=True):
        np.testing.assert_allclose(backend.to_host(ours), right, rtol=1e-10, atol=1e-9)


@pytest.mark.parametrize("kind", ["full", "diagonal", 2.0, 1.3])
@pytest.mark.parametrize(
    ("n", "d", "k", "dtype"), [(1, 1, 1, "f8"), (300, 3, 5, "u1"), (70, 17, 3, "f4"), (40, 8, 9, "f8")]
)
def test_memberships_and_their_sums(backend, n, d, k, dtype, kind):
    X, model = case(n, d, k, kind, dtype)
    check(backend, X, model, np.arange(n) % 3 * 0.7 if d == 3 else None)


@pytest.mark.parametrize("kind", ["full", "diagonal", 2.0])
def test_many_chunks_give_the_same_bits_on_any_threads(kind, monkeypatch):
    from gpuclust.backend.cpu import memberships

    monkeypatch.setattr(memberships, "_MOST_WORK", 1e5)
    (X, model), cpu = case(20_000, 5, 6, kind), get_backend("cpu")
    check(cpu, X, model, np.arange(len(X)) % 3.0)
    found = []
    for count in "13":
        monkeypatch.setenv("OMP_NUM_THREADS", count)
        found.append(cpu.soft_sums(X, None, model, model.means))
    np.testing.assert_equal(*found)


@pytest.mark.filterwarnings("ignore:overflow")
@pytest.mark.parametrize("shape", [(2, 1), (2, 1, 1)])
def test_a_distance_that_overflows_gives_no_nan(backend, shape):
    model = Components(*map(backend.asarray, (np.array([[0.0], [1.0]]), np.full(shape, 1e100), np.zeros(2))))
    found = backend.memberships(backend.asarray(np.array([[1e100]])), model, True)
    assert backend.to_host(found.memberships).tolist() == [[0.5, 0.5]]


@pytest.mark.parametrize(
    ("name", "x"),
    [
        ("exp", np.linspace(-700, 700, 40_000)),
        ("log", np.geomspace(1e-300, 1e300, 40_000)),
        ("log", np.linspace(0.5, 3, 4000)),
    ],
)
def test_the_vector_exp_and_log(name, x):
    function = getattr(elementary, name)

    @numba.njit
    def apply(x, out):
        for place in range(0, len(x), LANES64):
            store(out, place, function(load(x, place)))

    out = np.empty_like(x)
    apply(x, out)
    np.testing.assert_allclose(out, getattr(np, name)(x), rtol=6e-16)


@pytest.mark.parametrize("dtype", ["int16", "float32", "float64"])
def test_cells_are_half_open_but_for_the_last(backend, dtype):
    X = np.array([[0, 9, 0], [2, 9, 5], [4, 9, 10], [5, 9, 0], [100, 9, 7], [1, 9, -1]], dtype)
    axes = (
        Axis(2, np.array([[0.0, 10, 5, 0, 1]])),
        Axis(0, np.array([[0.0, 4, 2, 0, 1], [100, 100, 2, 3, 3]])),
    )
    keys = backend.cell_keys(backend.asarray(X), axes)
    assert backend.to_host(keys).tolist() == [0, 5, 5, -1, 7, -1]
    assert backend.histogram(keys, 8).tolist() == [1, 0, 0, 0, 0, 2, 0, 1]
