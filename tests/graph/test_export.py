"""Newick text, as DendroPy reads it, and the best order of leaves."""

import itertools

import dendropy
import numpy as np
import pytest
from scipy.cluster import hierarchy
from scipy.spatial.distance import squareform

from gpuclust import cdist, linkage, newick, order_leaves, pdist

NAMES = ["New York", "a_b", "O'Hara", "x(1):2;", "[note]", "a,b", 'say "hi"', "東京", "1e5", "'"]


def test_names_and_heights_survive():
    Z = linkage(np.random.default_rng(0).random((len(NAMES), 3)), "average")
    tree = dendropy.Tree.get(data=newick(Z, NAMES), schema="newick")
    taxa = {taxon.label: taxon for taxon in tree.taxon_namespace}
    assert sorted(taxa) == sorted(NAMES)
    paths = tree.phylogenetic_distance_matrix()
    found = [paths.distance(taxa[a], taxa[b]) for a, b in itertools.combinations(NAMES, 2)]
    np.testing.assert_allclose(found, 2 * hierarchy.cophenet(Z))


def test_a_tree_too_deep_for_recursion():
    text = newick(linkage(np.arange(3000.0)[:, None] ** 2, "single"))
    assert text.count("(") == text.count(")") == text.count(",") == 2999


def orders(node):
    if node.is_leaf():
        return [[node.id]]
    return [each for a in orders(node.left) for b in orders(node.right) for each in (a + b, b + a)]


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("method", ["single", "complete"])
def test_no_order_is_better(seed, method):
    X = np.random.default_rng(seed).integers(6, size=(2 + 2 * seed, 3))
    Z, D = linkage(X, method, "cityblock"), cdist(X, metric="cityblock")
    ordered = order_leaves(Z, X, "cityblock")
    found = hierarchy.leaves_list(ordered)
    assert D[found[:-1], found[1:]].sum() == min(
        D[each[:-1], each[1:]].sum() for each in orders(hierarchy.to_tree(Z))
    )
    np.testing.assert_array_equal(hierarchy.cophenet(ordered), hierarchy.cophenet(Z))
    np.testing.assert_array_equal(ordered, linkage(X, method, "cityblock", optimal_ordering=True))


def test_at_least_as_good_as_scipy():
    distances = pdist(np.random.default_rng(0).random((300, 4)))
    Z, D = linkage(distances, "average"), squareform(distances)
    ours, theirs = (
        hierarchy.leaves_list(order(Z, distances))
        for order in (order_leaves, hierarchy.optimal_leaf_ordering)
    )
    assert D[ours[:-1], ours[1:]].sum() <= D[theirs[:-1], theirs[1:]].sum() + 1e-9
