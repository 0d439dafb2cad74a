"""Sets kept as bits, and distinct rows in the order of their values."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from gpuclust.space import as_space
from gpuclust.space.baskets import as_baskets
from gpuclust.space.ranks import ranked
from gpuclust.space.sets import SetSpace


@pytest.mark.parametrize("theta", [0.2, 1 / 3, 1.0])
def test_a_set_space_has_the_jaccard_distance(backend, theta):
    X = np.random.default_rng(0).random((30, 70)) < 0.4
    X[20] = X[3]
    baskets = as_baskets(X, "baskets", ())
    sets = SetSpace(backend, baskets.bits(slice(0, 30), np.arange(70), 70), baskets.sizes)
    np.testing.assert_allclose(backend.to_host(sets.block()), cdist(X, X, "jaccard"))
    assert backend.to_host(sets.nearest(skip_self=True).indices)[3].tolist() == [20]
    assert sets.distinct().inverse[20] == 3
    similar = backend.to_host(sets.similar(None, theta)) >> np.arange(30) & 1
    np.testing.assert_array_equal(
        similar, (X[:, None] & X).sum(axis=2) / (X[:, None] | X).sum(axis=2) >= theta
    )


@pytest.mark.parametrize("levels", [3, 10**9])
def test_ranks_are_those_of_the_sorted_rows(backend, levels):
    X = np.random.default_rng(0).integers(levels, size=(40, 3)).astype(float)
    rows, inverse, counts = np.unique(X, axis=0, return_inverse=True, return_counts=True)
    for found, expected in zip(ranked(as_space(X, backend=backend)), (rows, counts, inverse), strict=True):
        np.testing.assert_array_equal(found, expected)
