"""SciPy's less common metrics, their weights, and a function as a metric."""

import numpy as np
import pytest
from scipy.spatial import distance

import gpuclust
from gpuclust.space.metrics import BOOLEAN

WEIGHTED = ["braycurtis", "canberra", "cosine", "correlation", *BOOLEAN]
W = np.array([0.5, 2, 0, 1, 3, 1, 0.25, 1, 4, 1, 1])


def tables(metric):
    """With zeros, and in the boolean ones rows of all 0 and all 1."""
    rows = np.random.default_rng(0).normal(size=(42, len(W)))
    if metric in BOOLEAN:
        rows = rows > 0.2
        rows[[0, 30]], rows[[1, 31]] = False, True
    else:
        rows[:, 1:] *= np.random.default_rng(1).random((42, len(W) - 1)) < 0.7
    return np.split(np.abs(rows) if metric == "jensenshannon" else rows, [23])


@pytest.mark.parametrize(
    ("metric", "params"),
    [
        *((name, {}) for name in [*WEIGHTED, "jensenshannon"]),
        *((name, {"w": W}) for name in WEIGHTED),
        ("seuclidean", {"V": W + 1}),
    ],
    ids=lambda each: each if isinstance(each, str) else "".join(each),
)
def test_as_scipy(backend, metric, params):
    X, Y = tables(metric)
    found = gpuclust.cdist(X, Y, metric, backend=backend, **params)
    # SciPy divides 0 by 0 between two rows of zeros.
    np.testing.assert_allclose(
        found, np.nan_to_num(distance.cdist(X, Y, metric, **params)), rtol=1e-12, atol=1e-15
    )
    np.testing.assert_array_equal(found, gpuclust.cdist(X, Y, metric, backend="portable", **params))
    condensed = gpuclust.pdist(X, metric, backend=backend, **params)
    np.testing.assert_allclose(
        condensed, np.nan_to_num(distance.pdist(X, metric, **params)), rtol=1e-12, atol=1e-15
    )


def test_seuclidean_takes_the_variances_of_x_and_skips_a_constant():
    X = tables("seuclidean")[0]
    with_constant = np.column_stack([X, np.full(len(X), 1.7e9)])
    np.testing.assert_allclose(gpuclust.pdist(with_constant, "seuclidean"), distance.pdist(X, "seuclidean"))


def test_jensenshannon_of_nearly_equal_rows():
    [found] = gpuclust.pdist([[0.5, 0.5], [0.5 + 2**-30, 0.5 - 2**-30]], "jensenshannon", base=2)
    assert found == pytest.approx(2**-30 / np.sqrt(2 * np.log(2)), rel=1e-8)


@pytest.mark.parametrize("metric", ["canberra", "braycurtis", "jensenshannon", "dice", "yule"])
def test_searches(backend, metric):
    X, Y = tables(metric)
    found, _ = gpuclust.neighbors(X, 4, Y, metric=metric, backend=backend)
    np.testing.assert_array_equal(found, np.sort(gpuclust.cdist(Y, X, metric))[:, :4])


def test_a_function(backend):
    def gap(x, y, scale=1):
        return scale * np.abs(x - y).sum()

    X = tables("cityblock")[0].round(1) * 10
    np.testing.assert_allclose(
        gpuclust.pdist(X, gap, scale=2, backend=backend), 2 * distance.pdist(X, "cityblock")
    )
    ours, named = (
        gpuclust.PAM(3, metric=each, random_state=0, backend=backend).fit(X) for each in (gap, "cityblock")
    )
    np.testing.assert_array_equal(ours.predict(X), named.labels_)


@pytest.mark.parametrize("answer", [np.nan, -1.0])
def test_a_function_that_gives_no_distance(answer):
    with pytest.raises(ValueError, match="metric"):
        gpuclust.PAM(2, metric=lambda x, y: answer).fit([[0], [1], [2]])
