"""Sizes at which the kernels change course, which small contract tests do not reach."""

import ml_dtypes
import numpy as np
import pytest

from gpuclust.backend.cuda.screened import FloatScreen
from gpuclust.backend.metrics import EUCLIDEAN, SQEUCLIDEAN, TERMS, Metric
from gpuclust.backend.portable import Backend
from gpuclust.backend.portable.medoids import Ranks
from gpuclust.backend.screening import Question
from gpuclust.backend.sums import Grid
from tests.backend.test_search import check_cheapest, check_nearest

PLAIN = Backend()


def same(backend, primitive, *given):
    """Hold a primitive to the bits of its portable form."""

    def there(value):
        if isinstance(value, tuple) and not isinstance(value, Grid):
            return value._make(map(there, value)) if hasattr(value, "_make") else tuple(map(there, value))
        return backend.asarray(value) if isinstance(value, np.ndarray) else value

    results = getattr(backend, primitive)(*map(there, given)), getattr(PLAIN, primitive)(*given)
    found, expected = (
        each if isinstance(each, tuple) else (getattr(each, "digits", each),) for each in results
    )
    for ours, plain in zip(found, expected, strict=True):
        np.testing.assert_array_equal(backend.to_host(ours), plain, strict=True)


@pytest.mark.parametrize("d", [*range(1, 19), 31, 32, 33, 48, 49, 64, 65, 128, 129])
def test_every_width_and_type(kernels, d):
    rng = np.random.default_rng(d)
    for dtype in ("uint8", "uint16", "int16", "float32", "float64"):
        X = rng.integers(-9 * (dtype[0] != "u"), 200, size=(37, d)).astype(dtype)
        same(kernels, "nearest_center", X, 200 * rng.random((131 if dtype == "float32" else 5, d)))
    for half in np.float16, ml_dtypes.bfloat16:  # Fractions, of which an integer would keep nothing.
        same(kernels, "nearest_center", rng.random((37, d)).astype(half), rng.random((5, d)))


def test_an_array_of_the_wrong_type_never_reaches_a_kernel(kernels):
    X = kernels.asarray(np.ones((4, 2), np.float32))
    with pytest.raises(TypeError, match="takes const double"):
        kernels.nearest_center(X, X)


def test_rows_that_start_between_pairs(kernels):
    values = np.random.default_rng(0).normal(size=601).astype(np.float32)
    X, centers = values[1:].reshape(100, 6), values[:30].reshape(5, 6).astype(np.float64)
    labels = kernels.nearest_center(kernels.asarray(values)[1:].reshape(100, 6), kernels.asarray(centers))
    np.testing.assert_array_equal(kernels.to_host(labels), PLAIN.nearest_center(X, centers))


def test_blocks_that_take_several_batches(kernels):
    X = np.random.default_rng(1).normal(size=(40_000, 2)).astype(np.float32)
    same(kernels, "nearest_center", X, X[:5].astype(np.float64))


@pytest.mark.parametrize("n_labels", [2, 700], ids=["in shared memory", "in global memory"])
def test_sums_carry_in_both_directions(kernels, n_labels):
    rng = np.random.default_rng(2)
    X = rng.uniform(60_000, 65_535, size=(4000, 3)) * [1, -1, 1]
    X[::2, 2] *= -1
    same(
        kernels,
        "sum_by_label",
        X,
        rng.integers(n_labels, size=4000).astype(np.int32),
        n_labels,
        None,
        Grid(0, 3),
    )


@pytest.mark.parametrize("kind", ["random", "equal", "off the sample"])
@pytest.mark.parametrize(("n", "count"), [(5, 9), (90_000, 1), (30_000, 40)])
def test_the_largest_keys_through_several_samples(kernels, n, count, kind):
    keys = np.zeros(n) if kind == "equal" else np.random.default_rng(n).integers(999, size=n) - 5.0
    if kind == "off the sample":  # So the bar is far too low.
        keys[::64] = -9
    same(kernels, "largest", keys, count)


def test_a_start_across_many_runs_of_rows(kernels):
    rng = np.random.default_rng(8)
    X, weights = rng.normal(size=(9000, 2)), np.linspace(0, 1, 9000) ** 8
    same(kernels, "plus_plus", X, weights, rng.random((2, 4, 3)))


@pytest.mark.parametrize("m", [15, 16, 65])
@pytest.mark.parametrize("term", TERMS)
def test_every_term_in_tiles_and_out(kernels, term, m):
    rng = np.random.default_rng(m)
    X, Y = rng.integers(2, size=(70, 35)).astype(np.uint8), rng.integers(2, size=(m, 35)).astype(np.float32)
    metric = Metric(term, term, p=2.5, weights=None if term == "jaccard" else rng.random(35))
    same(kernels, "pairwise", X, Y, metric)
    check_nearest(kernels, X, Y, metric, 1)


@pytest.mark.parametrize("term", ["square", "absolute", "peak"])
def test_float32_distances_are_mended_where_float32_fails(kernels, term):
    rng = np.random.default_rng(3)
    X = (rng.normal(size=(66, 40)) * np.repeat([1, 1e-30, 1e30], 22)[:, None]).astype(np.float32)
    metric, rows = Metric(term, term, root=term == "square"), kernels.asarray(X)
    found = kernels.to_host(kernels.pairwise(rows, rows, metric, kernels.xp.float32))
    np.testing.assert_allclose(found, PLAIN.pairwise(X, X, metric), rtol=1e-5, atol=0)


@pytest.mark.parametrize(("m", "k"), [(1500, 1), (1500, 40), (17_000, 3), (20, 25)])
def test_neighbours_across_runs_of_columns(kernels, m, k):
    rng = np.random.default_rng(4)
    X, Y = (rng.integers(30, size=(size, 2)).astype(np.float32) for size in (9, m))
    check_nearest(kernels, X, Y, EUCLIDEAN, k, (rng.integers(3, size=9), rng.integers(3, size=m)))


def awkward_points(kind, rng, n=500):
    X = rng.normal(size=(n, 3))
    if kind == "near ties":  # A lattice, shaken by less than float32 can see.
        return rng.integers(9, size=(n, 3)) * 0.1 + X * 10 ** rng.uniform(-12, -5, (n, 1))
    if kind == "far clump":  # Neighbours are closer than float32 can tell apart at that distance.
        X[: n // 4] = 100 + X[: n // 4] * 10 ** rng.uniform(-6, -2, (n // 4, 1))
    if kind == "outliers":
        X[:8] *= 10.0 ** np.arange(15, 120, 14)[:, None]
    return X * (1e-165 if kind == "vanishing" else 1)


@pytest.mark.parametrize("kind", ["plain", "near ties", "far clump", "outliers", "vanishing"])
def test_the_float32_shortlist_changes_no_result(kernels, kind):
    rng, kernels.screened_work = np.random.default_rng(6), 0
    X, groups = awkward_points(kind, rng), rng.integers(300, size=500)
    check_nearest(kernels, X, X, EUCLIDEAN, 1, (groups, groups))
    check_nearest(kernels, X[::2], X[1::2], Metric("cosine", "square", divisor=2.0), 1)
    for softness, spreads in [(0.5 / rng.integers(1, 900, 500), 0), (0.5, rng.random(500) * X[-1, 0] ** 2)]:
        cost = softness + np.zeros(500), spreads + np.zeros(500)
        check_cheapest(kernels, X, SQEUCLIDEAN, cost, rng.permutation(500)[:400], [groups])


def test_the_float32_screen_settles_nearly_all_rows(kernels):
    X, Y = map(kernels.asarray, 1e6 + np.random.default_rng(7).normal(size=(2, 700, 16)))
    _, certain = FloatScreen(kernels.index(Y, EUCLIDEAN), Y).nearest(Question(X, k=3), crowded=False)
    assert certain.mean() > 0.98


@pytest.mark.parametrize("radius", [-1, 0, 3, 2**40])
@pytest.mark.parametrize("channels", [1, 2])
def test_series_across_strips(kernels, radius, channels):
    X = np.random.default_rng(5).normal(size=(7, 1 + 27 * channels))
    X[:, 0] = [1, 7, 8, 9, 16, 26, 27]
    same(kernels, "pairwise", X, X, Metric("dtw", "dtw", radius=radius, channels=channels))


def test_losses_past_int64_are_no_gain(kernels):
    n = 2**11  # This many times the limit of 2^53 is 2^64, which wraps to 0.
    block = np.tile([np.inf, 0.0], (n + 1, 1))
    block[0, 0] = 0
    ranks = Ranks(np.zeros(n + 1, np.int32), np.r_[5.0, np.zeros(n)], np.full(n + 1, np.inf))
    same(kernels, "swap_gains", block, ranks, 1, 1.0)
