"""The k-medoids primitives of every backend, against costs in Python's integers."""

import numpy as np
import pytest

from gpuclust.backend.dispatch import get_backend
from gpuclust.backend.metrics import EUCLIDEAN, SQEUCLIDEAN
from gpuclust.cluster.medoids.search import tick_scale
from gpuclust.space.metrics import METRICS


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


def tables():
    rng = np.random.default_rng(0)
    noise, half = rng.normal(size=(203, 5)), np.arange(203)[:, None] % 2 == 0
    return {
        "noise": noise,
        "wide": rng.normal(size=(203, 300)).astype(np.float32),
        "lattice": rng.integers(4, size=(203, 2)).astype(np.uint8),
        "tiny": noise * 1e-110,
        "huge": noise * 1e110,
        "offset": noise + 1.7e9,
        "one wild": np.r_[noise[1:], np.full((1, 5), -3.4e38)],
        "half wild": np.where(half, noise, -1e100),
        "two scales": np.where(half, noise * 1e-9, noise + 1e3),
        "equal": np.ones((203, 1)),
    }


def screened(screen, n, *state):
    places, start = [], 0
    while start < n:
        found, start = screen(start, min(start + 50, n), *state)
        places += found
    return places


@pytest.mark.parametrize("metric", [EUCLIDEAN, SQEUCLIDEAN, METRICS["cosine"][0]], ids=lambda m: m.name)
@pytest.mark.parametrize("name", tables())
def test_the_cpu_screen_leaves_every_candidate_that_gains(name, metric):
    cpu, X, rng = get_backend("cpu"), tables()[name], np.random.default_rng(1)
    order = rng.permutation(len(X))
    screen, block = cpu.swap_screen(X, order, metric, 1 << 30), cpu.pairwise(X, X[order], metric)
    for k in 1, 2, 9:
        medoids = rng.choice(len(X), k, replace=False)
        for _ in range(40):  # Down to a local optimum, near which gains are slight.
            ranks = cpu.rank_medoids(cpu.pairwise(X[medoids], X, metric))
            state = ranks, k, tick_scale(ranks.nearest, np)
            gains, left = cpu.swap_gains(block, *state), screened(screen, len(X), *state)
            helpful = np.flatnonzero(gains.any(axis=0))
            assert set(helpful) <= set(left)
            if not len(helpful):
                break
            medoids[gains[:, helpful[0]].argmax()] = order[helpful[0]]
        if name in ("noise", "tiny", "huge", "offset", "one wild") and k == 9:
            assert len(left) <= len(helpful) + 2 * k
