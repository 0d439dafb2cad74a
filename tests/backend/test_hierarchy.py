"""The primitives of linkages, on every backend, against the same arithmetic in NumPy."""

import numpy as np
import pytest
from scipy.spatial.distance import squareform

from gpuclust.backend.dispatch import get_backend
from gpuclust.backend.portable.hierarchy import Clusters, Unions


def check_least(backend, found, costs):
    near, cost = map(backend.to_host, found)
    assert near.dtype == np.int64
    np.testing.assert_array_equal(near, costs.argmin(axis=1))
    np.testing.assert_array_equal(cost, costs.min(axis=1))


def check_clusters(backend, m, d, tied, n_queries):
    rng = np.random.default_rng(m + d)
    means = rng.integers(4, size=(m, d)).astype(float) if tied else rng.normal(size=(m, d)) + 1e6
    softness = 0.5 / rng.integers(1, 3 if tied else 50, size=m)
    spreads = rng.integers(2, size=m) * 0.3
    queries = np.sort(rng.permutation(m)[:n_queries])
    costs = sum((column[queries, None] - column) ** 2 for column in means.T)
    costs = costs / (softness[queries, None] + softness) + (spreads[queries, None] + spreads)
    search = backend.cluster_search(Clusters(*map(backend.asarray, (means, softness, spreads))))
    halves = (np.argsort(np.argsort(means[:, 0])) < m // 2).astype(np.int64)
    for groups in (np.arange(m), halves, np.arange(m) % 3):
        found = search(backend.asarray(queries), backend.asarray(groups))
        check_least(backend, found, np.where(groups[queries, None] == groups, np.inf, costs))


@pytest.mark.parametrize("tied", [False, True])
@pytest.mark.parametrize(
    ("m", "d", "n_queries"), [(2, 1, 2), (33, 3, 33), (300, 2, 300), (270, 17, 5), (40, 300, 9)]
)
def test_closest_clusters(backend, m, d, n_queries, tied):
    check_clusters(backend, m, d, tied, n_queries)


@pytest.mark.parametrize("tied", [False, True])
@pytest.mark.parametrize(("m", "d"), [(17_000, 2), (5000, 16), (300, 2100)])
def test_deep_and_wide_box_trees_match_a_full_scan(m, d, tied):
    check_clusters(get_backend("cpu"), m, d, tied, 200)


@pytest.mark.parametrize("levels", [3, 10**9])
@pytest.mark.parametrize("m", [2, 9, 64, 201])
def test_closest_in_triangle(backend, m, levels):
    rng = np.random.default_rng(m)
    triangle, softness = rng.integers(levels, size=m * (m - 1) // 2) / 7, 0.5 / rng.integers(1, 4, size=m)
    costs = squareform(triangle) / (softness[:, None] + softness)
    for groups in (np.arange(m), np.arange(m) % 2):
        found = backend.closest_in_triangle(*map(backend.asarray, (triangle, softness, groups)))
        check_least(backend, found, np.where(groups[:, None] == groups, np.inf, costs))


def check_merge(backend, m, n_pairs, greatest):
    rng = np.random.default_rng(m)
    triangle = rng.random(m * (m - 1) // 2)
    lower, upper = np.sort(rng.permutation(m)[: 2 * n_pairs].reshape(-1, 2)).T
    partner, first = np.arange(m), np.delete(np.arange(m), upper)
    partner[lower] = upper
    second = partner[first]
    shares, shifts = rng.random((2, len(first))) * (second != first)

    def merge_columns(square):
        x, y = square[:, first], square[:, second]
        return np.maximum(x, y) if greatest else (x + (y - x) * shares) - shifts

    expected = merge_columns(merge_columns(squareform(triangle)).T).T[np.triu_indices(len(first), 1)]
    unions = Unions(*map(backend.asarray, (first, second, shares, shifts)))
    merged = backend.merge_triangle(backend.asarray(triangle), m, unions, greatest)
    np.testing.assert_array_equal(backend.to_host(merged), expected)


@pytest.mark.parametrize("greatest", [False, True])
@pytest.mark.parametrize(("m", "n_pairs"), [(2, 1), (3, 1), (64, 32), (201, 1), (201, 40)])
def test_merge_triangle(backend, m, n_pairs, greatest, monkeypatch):
    monkeypatch.setattr(backend, "block_elements", 3000)  # Several blocks, so that overwriting matters.
    check_merge(backend, m, n_pairs, greatest)


@pytest.mark.parametrize("n_pairs", [1, 150])
def test_the_cpu_overwrites_only_what_it_has_read(n_pairs, monkeypatch):
    monkeypatch.setattr("gpuclust.backend.cpu.hierarchy.MERGE_BLOCK", 3000)
    check_merge(get_backend("cpu"), 500, n_pairs, False)
