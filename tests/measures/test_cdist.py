"""cdist and pdist against SciPy and R, on hard inputs and on bad ones."""

import numpy as np
import pandas as pd
import pytest
from scipy.spatial import distance

from gpuclust import cdist, pdist
from gpuclust.backend.portable import Backend
from tests.reference import r_cases

W = [0.5, 0, 3, 1, 2]
VI = np.linalg.inv(np.cov(np.random.default_rng(9).random((5, 20))))
WEIGHTED = ["euclidean", "sqeuclidean", "cityblock", "chebyshev", "hamming"]
SCIPY = [
    *[(name, {}) for name in (*WEIGHTED, "jaccard", "cosine", "correlation")],
    *[(name, {"w": W}) for name in WEIGHTED],
    *[("minkowski", {"p": p}) for p in (0.5, 1, 1.7, 2, 3, np.inf)],
    ("minkowski", {"p": 3, "w": W}),
    ("mahalanobis", {"VI": VI}),
]


def table(seed, n):
    rng = np.random.default_rng(seed)
    return np.c_[rng.random((n, 2)), rng.integers(3, size=(n, 3))]


@pytest.mark.parametrize(("metric", "params"), SCIPY)
def test_scipys_values(backend, metric, params):
    X, Y = table(0, 23), table(1, 18)
    found = cdist(X, Y, metric, backend=backend, **params)
    np.testing.assert_allclose(found, distance.cdist(X, Y, metric, **params), rtol=1e-10)
    single = X.astype(np.float32)
    found = pdist(single, metric, backend=backend, **params)
    assert found.dtype == np.float32
    np.testing.assert_allclose(found, distance.pdist(single.astype(float), metric, **params), rtol=1e-5)


def test_rs_values(data):
    for frame, case in r_cases(data, "distances"):
        params, expected = dict(case["params"]), case["expected"]
        metric = params.pop("metric")
        metric = {"pearson": "correlation", "hamming": "hamming_count"}.get(metric, metric)
        found = pdist(frame, metric, **params)
        np.testing.assert_allclose([found.sum(), found.max()], [expected["sum"], expected["max"]], rtol=1e-10)
        row = cdist(frame[:1], frame[: len(expected["row0"])], metric, **params)[0]
        np.testing.assert_allclose(row, expected["row0"], rtol=1e-9, atol=1e-14)


@pytest.mark.parametrize(("metric", "params"), [*SCIPY, ("mahalanobis", {}), ("chi2", {}), ("dtw", {})])
def test_a_row_is_at_exactly_0_from_its_copy(metric, params):
    X = table(0, 40) * 1e3 + 0.1
    assert not np.diagonal(cdist(X, X[:7].copy(), metric, **params)).any()


def test_values_that_scipy_lacks(backend):
    assert cdist([[1, 0, 3]], [[3, 0, 3]], "chi2", backend=backend) == 1
    assert cdist([[1, -1, 1, 1]], [[-1, -1, -1, 1]], "hamming_count", backend=backend) == 2
    assert cdist([[0, 0]], [[0, 0]], "jaccard", backend=backend) == 0
    assert cdist([[0, 0, 0]], [[1, 1, 1]], "dtw", backend=backend) == np.sqrt(3)


def test_columns_in_another_order_are_refused():
    X = pd.DataFrame({"a": [0], "b": [1]})
    with pytest.raises(ValueError, match="'b' is number 0 in Y"):
        cdist(X, X[["b", "a"]])
    assert cdist(X, X.set_axis(["x", "y"], axis=1)) == 0


def test_dtw_takes_unequal_lengths_channels_and_a_band(backend):
    assert pdist([[0, 1, 2], [0, 0, 1, 1, 2], [2]], "dtw", backend=backend).tolist() == [0, 5**0.5, 10**0.5]
    X = np.random.default_rng(0).random((4, 6, 2))
    rigid = cdist(X, list(X[:2]), "dtw", radius=0, backend=backend)
    np.testing.assert_allclose(rigid, distance.cdist(X.reshape(4, -1), X[:2].reshape(2, -1)))


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "chebyshev"])
def test_a_large_offset_costs_no_digits(backend, metric):
    found = cdist([[1.7e9]], 1.7e9 + np.array([[1], [5], [20]]), metric, backend=backend)
    assert found.tolist() == [[1, 5, 20]]
    assert cdist([[1.7e9]], [[1.7e9 + 1]], "cityblock", w=[0.3], backend=backend) == 0.3


def test_minkowski_neither_overflows_nor_vanishes(backend):
    assert cdist([[0, 0]], [[1e4, 0], [0, 1e-4]], "minkowski", p=100, backend=backend).tolist() == [
        [1e4, 1e-4]
    ]
    assert cdist([[0, 0]], [[2, 1]], "minkowski", p=1e30, backend=backend) == 2


def test_cosine_of_a_small_angle(backend):
    found = cdist([[1e-200, 0]], [[7 * np.cos(1e-4), 7 * np.sin(1e-4)]], "cosine", backend=backend)
    np.testing.assert_allclose(found, 2 * np.sin(5e-5) ** 2, rtol=1e-10)


@pytest.mark.parametrize(("dtype", "rtol"), [(np.float64, 1e-9), (np.float32, 1e-3)])
def test_mahalanobis_with_a_dependent_and_a_constant_column(backend, dtype, rtol):
    free = (np.random.default_rng(0).normal(size=(60, 3)) * [1, 2, 1e-9] + [100, 0, 0]).astype(dtype)
    X = np.c_[free, free[:, 0] + free[:, 1], np.full(60, 0.1, dtype)]
    expected = distance.pdist(free / free.std(axis=0).astype(float), "mahalanobis")
    np.testing.assert_allclose(pdist(X, "mahalanobis", backend=backend), expected, rtol=rtol)


def test_mahalanobis_ignores_the_queries_and_takes_cov_or_its_inverse():
    X, Y = table(0, 30), table(1, 4)
    found = cdist(X, Y, "mahalanobis")
    np.testing.assert_array_equal(cdist(X, np.r_[Y, Y[:1] + 1e9], "mahalanobis")[:, :4], found)
    np.testing.assert_allclose(cdist(X, Y, "mahalanobis", cov=np.cov(X.T)), found, rtol=1e-12)
    far = np.r_[np.full((1, 5), -3.4e38), X]
    np.testing.assert_allclose(cdist(far, Y, "mahalanobis", cov=np.cov(X.T))[1:], found, rtol=1e-12)


@pytest.mark.parametrize("metric", ["euclidean", "chi2", "cosine", "mahalanobis", "dtw"])
def test_any_type_and_layout_gives_the_plain_answer_and_is_left_alone(metric):
    X = np.random.default_rng(0).integers(1, 255, (20, 4)).astype(float)
    frozen = X.copy()
    frozen.flags.writeable = False
    for other in frozen, X.astype(np.uint8), X.astype(">i2"), np.asfortranarray(X), X.repeat(2, 1)[:, ::2]:
        np.testing.assert_allclose(cdist(other, other[:3], metric), cdist(X, X[:3], metric), rtol=1e-12)
    np.testing.assert_array_equal(X, frozen)


def test_masked_rows_give_nan():
    X = np.ma.masked_equal([[0.0], [-9999], [3], [7]], -9999)
    expected = np.abs(X - X.T).filled(np.nan)
    np.testing.assert_array_equal(cdist(X), expected)
    np.testing.assert_array_equal(pdist(X), expected[np.triu_indices(4, 1)])


def test_out_takes_a_memory_map_block_by_block(tmp_path):
    X, small = table(0, 90), Backend()
    small.block_elements = 200
    square = np.lib.format.open_memmap(tmp_path / "square.npy", "w+", np.float64, (90, 90))
    assert cdist(X, out=square, backend=small) is square
    np.testing.assert_array_equal(square, cdist(X))
    np.testing.assert_array_equal(pdist(X, out=np.empty(4005), backend=small), square[np.triu_indices(90, 1)])


def test_blocks_of_every_shape_fit_together():
    X = np.random.default_rng(0).random((9000, 70))
    for Y in X[:1], X[:17], X[:300]:
        np.testing.assert_allclose(cdist(X, Y), distance.cdist(X, Y), rtol=1e-13)
        np.testing.assert_array_equal(cdist(Y, X), cdist(X, Y).T)


def test_one_row_has_no_pairs():
    assert pdist([[1, 2]]).shape == (0,)


@pytest.mark.parametrize(
    ("arguments", "params", "message"),
    [
        (([[1, 2]], [[1, 2, 3]]), {}, "Y has 3 features"),
        (([[1, 2]], [[1, np.nan]]), {}, "Y holds NaN at row 0, column 1"),
        (([[1, 2]], None, "euclid"), {}, "metric must be one of euclidean"),
        (([[1, 2]], None, "precomputed"), {}, "is for estimators"),
        (([[1, 2]], None, "chi2"), {"p": 3}, "takes no parameters, not 'p'"),
        (([[1, 2]], None, "minkowski"), {"p": 0}, "p must be"),
        (([[1, 2]],), {"w": [1]}, r"w must have shape \(2,\)"),
        (([[1, 2]],), {"w": [1, -1]}, "w must hold numbers from 0"),
        (([[1, 2], [1, -2]], None, "chi2"), {}, "Row 1 of X holds a negative"),
        (([[1, 2]], [[1, 1], [0, 0]], "cosine"), {}, "Row 1 of Y is all zeros"),
        (
            (np.ma.masked_equal([[9, 1, 2], [0.1, 0.1, 0.1]], 9), None, "correlation"),
            {},
            "Row 1 of X is constant",
        ),
        (([[1, 2]], None, "mahalanobis"), {}, "from one row"),
        (([[1, 2]], None, "mahalanobis"), {"cov": [[1, 2], [2, 1]]}, "cov is not positive"),
        (([[1, 2]], None, "mahalanobis"), {"cov": [[0, 1e-9], [1e-9, 1e-18]]}, "cov is not positive"),
        (([[1, 2]], None, "mahalanobis"), {"VI": np.eye(3)}, r"VI must have shape \(2, 2\)"),
        (([[1, 2], []], None, "dtw"), {}, "Series 1 of X must hold"),
        (([[1, 2], [1, np.nan, 3]], None, "dtw"), {}, "Series 1 of X holds nan at step 1"),
        ((np.ones((2, 3, 2)), [[1, 2]], "dtw"), {}, "have 1 channels"),
        (([[1, 2]],), {"out": np.empty((2, 2))}, r"out must have shape \(1, 1\)"),
        (([[1, 2]],), {"out": np.empty((1, 1), int)}, "of floats"),
        ((square := np.ones((2, 2)),), {"out": square}, "must not overlap"),
    ],
)
def test_bad_input_is_named(arguments, params, message):
    with pytest.raises(ValueError, match=message):
        cdist(*arguments, **params)


@pytest.mark.parametrize("function", [cdist, pdist])
def test_a_matrix_too_large_is_refused(function):
    with pytest.raises(ValueError, match=r"GiB.*memory map"):
        function(np.zeros((3_000_000, 1), np.uint8))
