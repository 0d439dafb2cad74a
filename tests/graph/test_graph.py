"""Spanning trees against Kruskal's method, the order of merges, and components."""

from itertools import combinations

import numpy as np
import pytest
from scipy.cluster.hierarchy import DisjointSet
from scipy.spatial.distance import squareform

from gpuclust.backend.condensed import place
from gpuclust.backend.portable import Backend
from gpuclust.graph.components import components
from gpuclust.graph.merges import Merges
from gpuclust.graph.spanning import spanning_tree


@pytest.mark.parametrize("levels", [1, 4, 10**9])
@pytest.mark.parametrize("n", [1, 2, 3, 17, 150])
def test_the_spanning_tree_is_kruskals_under_any_weights(n, levels):
    weights = squareform(np.random.default_rng(n).integers(levels, size=n * (n - 1) // 2) / 3)

    def search(groups, askers, limits):
        allowed = np.where(groups[askers, None] == groups, np.inf, weights[askers])
        over = allowed.min(axis=1) > limits
        return np.where(over, -1, allowed.argmin(axis=1)), np.where(over, np.inf, allowed.min(axis=1))

    joined = DisjointSet(range(n))
    edges = sorted(combinations(range(n), 2), key=lambda pair: (weights[pair], pair))
    expected = [pair for pair in edges if joined.merge(*pair)]
    tree = spanning_tree(Backend(), search, n)
    assert list(map(tuple, tree.pairs.tolist())) == expected
    assert tree.heights.tolist() == [weights[pair] for pair in expected]


def test_ties_go_to_the_lowest_rows():
    rng = np.random.default_rng(0)
    pairs, heights = rng.permutation(600).reshape(-1, 2), rng.integers(200, size=300) / 7
    assert Merges(pairs, heights).order().tolist() == sorted(
        range(300), key=lambda i: (heights[i], *pairs[i])
    )


def test_components_are_numbered_by_their_first_nodes():
    assert components(np.array([[6, 4], [5, 1], [3, 0], [6, 1]]), 8).tolist() == [0, 1, 2, 0, 1, 1, 1, 3]


def test_condensed_places_are_scipys():
    assert place(*np.triu_indices(7, 1), 7).tolist() == list(range(21))
