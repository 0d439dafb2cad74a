"""The k-medoids primitives of every backend, against costs in Python's integers."""

import numpy as np
import pytest


@pytest.mark.parametrize("far", [1.0, 1e38])
@pytest.mark.parametrize(("n", "k", "b"), [(1, 1, 1), (30, 1, 9), (300, 7, 35)])
def test_swap_gains_are_the_exact_changes_in_cost(backend, n, k, b, far):
    rng = np.random.default_rng(0)
    distances, block, scale = rng.random((k, n)), rng.random((n, b)) ** 2, 2.0**43
    distances[1:, 0] *= far  # Row 0 has nowhere else to go.
    block[0, ::2] *= far
    ticks = np.vectorize(lambda distance: int(distance * scale), otypes=[object])
    held, offered = ticks(distances), ticks(block)
    expected = np.zeros((k, b))
    for slot, candidate in np.ndindex(k, b):
        after = np.vstack([np.delete(held, slot, axis=0), offered[:, candidate]])
        expected[slot, candidate] = max(held.min(axis=0).sum() - after.min(axis=0).sum(), 0)
    ranks = backend.rank_medoids(backend.asarray(distances))
    gains = backend.swap_gains(backend.asarray(block), ranks, k, scale)
    np.testing.assert_array_equal(backend.to_host(gains), expected)


@pytest.mark.parametrize("k", [1, 2, 6])
def test_ranks_follow_swaps(backend, k):
    rng = np.random.default_rng(0)
    distances = rng.integers(5, size=(k, 90)).astype(float)
    ranks = backend.rank_medoids(backend.asarray(distances))
    for slot in rng.integers(k, size=5).tolist():
        old = distances[slot].copy()
        distances[slot] = rng.integers(5, size=90)
        ranks = backend.rank_medoids(backend.asarray(distances), ranks, backend.asarray(old), slot)
        ordered = np.sort(np.vstack([distances, np.full(90, np.inf)]), axis=0)
        for found, expected in zip(ranks, (distances.argmin(axis=0), ordered[0], ordered[1]), strict=True):
            np.testing.assert_array_equal(backend.to_host(found), expected)
