"""The primitives of linkages, on every backend, against the same arithmetic in NumPy."""

import numpy as np
import pytest
from scipy.spatial.distance import squareform

from gpuclust.backend.dispatch import get_backend
from gpuclust.backend.portable.hierarchy import Unions


def check_least(backend, found, costs):
    near, cost = map(backend.to_host, found)
    assert near.dtype == np.int64
    np.testing.assert_array_equal(near, costs.argmin(axis=1))
    np.testing.assert_array_equal(cost, costs.min(axis=1))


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
