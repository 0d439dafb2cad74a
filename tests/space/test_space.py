"""What a Space adds to its index: selections, copies, and matrices."""

import numpy as np
import pytest

from gpuclust import cdist, pdist
from gpuclust.space import Space, as_space
from gpuclust.space.ranks import ranked


@pytest.mark.parametrize("form", [None, cdist, pdist])
def test_rows_and_matrices_answer_alike(backend, form):
    X = np.random.default_rng(0).integers(6, size=(30, 2)).astype(float)
    whole = (
        as_space(X, backend=backend) if form is None else as_space(form(X), "precomputed", backend=backend)
    )
    some, host = np.array([29, 4, 11, 5, 20, 0]), backend.to_host
    space, matrix = whole.subset(some), cdist(X[some])
    np.testing.assert_array_equal(host(space.block(slice(1, 4))), matrix[1:4])
    np.testing.assert_array_equal(host(space.count_within(None, 2)), (matrix <= 2).sum(axis=1))
    np.testing.assert_array_equal(host(space.nearest(whole).indices)[:, 0], cdist(X, X[some]).argmin(axis=1))
    others = (matrix + np.diag(np.full(6, np.inf))).argmin(axis=1)
    np.testing.assert_array_equal(host(space.nearest(slice(2, 5), skip_self=True).indices)[:, 0], others[2:5])
    np.testing.assert_array_equal(host(space.cheapest_other(np.arange(6))[0]), others)


def test_distinct_rows_beside_a_fill_value_and_a_signed_zero(backend):
    X = np.array([[3e38, 1], [0.0, 2], [3e38, 0], [-0.0, 2], [3e38, -0.0], [3e38, 1], [3e38, 5]], np.float32)
    firsts, counts, inverse = as_space(X, backend=backend).distinct()
    assert firsts.tolist() == [0, 1, 2, 6]
    assert counts.tolist() == [2, 2, 2, 1]
    assert inverse.tolist() == [0, 1, 2, 1, 2, 0, 3]


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int16])
def test_ranks_follow_the_values_column_by_column(backend, dtype):
    values = [-3.0, -1 - 2**-52, -1, -0.0, 0.0, 5e-324, 1, 1 + 2**-52, 2]
    X = np.random.default_rng(0).choice(values, (300, 3)).astype(dtype)
    rows, counts, inverse = ranked(Space(backend, backend.asarray(X)))
    expected = np.unique(X + 0, axis=0, return_inverse=True, return_counts=True)
    for found, right in zip((rows, inverse, counts), expected, strict=True):
        np.testing.assert_array_equal(found, right)
