import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import combinations

import numpy as np
import pytest
from sklearn.datasets import make_blobs, make_circles, make_moons

from gpuclust import Chameleon
from gpuclust.bench.mixtures import normal_groups
from gpuclust.bench.shapes import noisy_shapes, unequal_discs
from gpuclust.extras import MissingExtraError
from gpuclust_cpu.sequential.parts import Bond, merge_parts
from tests.cluster.hierarchy.naive_shapes import score
from tests.reference import points, same_partition


@pytest.mark.parametrize(("name", "k"), [("chameleon_t4_8k", 6), ("chameleon_t7_10k", 9)])
def test_the_papers_sets(data, name, k):
    X, truth = points(data, name)
    labels, order = Chameleon(k).fit_predict(X), np.random.default_rng(0).permutation(len(X))
    assert score(truth, labels) > 0.98
    np.testing.assert_array_equal(Chameleon(k).fit_predict(X[order]), labels[order])
    for rows in (order[500:], order[:-500]):  # Other graphs, so other parts: the score is no accident.
        assert score(truth[rows], Chameleon(k).fit_predict(X[rows] / 7)) > 0.98


def linked_rings(n=3000):
    rng = np.random.default_rng(0)
    angle, ring = rng.uniform(0, 2 * np.pi, n), rng.integers(2, size=n)
    X = np.column_stack([np.cos(angle) + ring, np.sin(angle) * ring, np.sin(angle) * (1 - ring)])
    return X + rng.normal(0, 0.17, X.shape), ring


def slanted_blobs():
    X, truth = make_blobs(2000, random_state=170)
    return X @ [[0.6, -0.6], [-0.4, 0.8]], truth


@pytest.mark.parametrize(
    "make",
    [
        linked_rings,
        slanted_blobs,
        lambda: noisy_shapes(6000, 1),
        lambda: noisy_shapes(30_000, 2),
        lambda: unequal_discs(6000, 3),
        lambda: make_moons(600, noise=0.09, random_state=5),
        lambda: make_circles(2000, noise=0.08, factor=0.5, random_state=5),
    ],
)
def test_other_shapes(make):
    X, truth = make()
    assert score(truth, Chameleon(truth.max() + 1).fit_predict(X)) > 0.95


@pytest.mark.parametrize(("k", "spread"), [(3, 10), (5, 12), (8, 10)])
def test_no_cluster_swallows_the_rest_in_many_dimensions(k, spread):
    X, truth = make_blobs(2000, 64, centers=k, cluster_std=spread, random_state=k)
    assert score(truth, Chameleon(k).fit_predict(X)) > 0.8


@pytest.mark.parametrize(("k", "gap", "least"), [(2, 4, 0.75), (5, 5, 0.92)])
@pytest.mark.parametrize("seed", range(2))
def test_overlapping_groups_in_64_features(k, gap, least, seed):
    X, truth, _ = normal_groups(2000, 64, k, gap=gap, seed=seed)
    assert score(truth, Chameleon(k).fit_predict(X)) > least


def test_merge_order():
    rng, m = np.random.default_rng(0), 25
    edges = np.triu(rng.random((m, m)) * (rng.random((m, m)) < 0.2)) + np.eye(m)
    closeness = edges * rng.random((m, m))
    edges, closeness = edges + edges.T, closeness + closeness.T
    bonds = [{j: Bond(edges[i, j], closeness[i, j]) for j in np.flatnonzero(edges[i])} for i in range(m)]
    clusters = {i: [i] for i in range(m)}

    def similarity(pair):
        a, b = map(clusters.get, pair)
        count, total = (
            [each[np.ix_(*sides)].sum() for sides in ((a, b), (a, a), (b, b))] for each in (edges, closeness)
        )
        mean = np.divide(total, np.maximum(count, 1e-300))
        return count[0] / (min(count[1:]) ** 3 * max(count[1:])) ** 0.25 * (mean[0] / min(mean[1:])) ** 1.5

    for i, j in merge_parts(bonds, 1.5):
        assert (i, j) == max(combinations(clusters, 2), key=similarity)
        clusters[i] += clusters.pop(j)
    assert len(clusters) == 1


@pytest.mark.parametrize(
    ("k", "groups"), [(1, [0] * 5), (2, [0, 0, 0, 1, 1]), (3, [0, 0, 1, 2, 2]), (5, range(5))]
)
def test_a_graph_in_pieces_joins_the_nearest(k, groups):
    X, truth = make_blobs(500, centers=[[0, 0], [15, 0], [45, 0], [200, 0], [220, 0]], random_state=0)
    assert same_partition(Chameleon(k).fit_predict(X), np.array(groups)[truth])


def test_copies_of_every_row_change_nothing():
    X = noisy_shapes(1500)[0]
    labels = Chameleon(5).fit_predict(np.tile(X, (30, 1)))
    np.testing.assert_array_equal(labels, np.tile(Chameleon(5).fit_predict(X), 30))


def test_copies_count_as_density():
    X, truth = make_blobs(20_000, centers=[[0, 0], [5, 0], [0, 6]], random_state=0)
    assert score(truth, Chameleon(3).fit_predict(np.round(2 * X))) > 0.95


@pytest.mark.parametrize(
    "parameters", [{"n_neighbors": 1}, {"n_neighbors": 99}, {"partition_size": 1}, {"partition_size": 99}]
)
def test_any_sizes_give_the_clusters_asked_for(parameters):
    X = np.random.default_rng(0).random((23, 2))
    for k in (1, 2, 7, 22, 23):
        assert set(Chameleon(k, **parameters).fit_predict(X)) == set(range(k))


def test_threads_do_not_disturb_the_generator_of_metis():
    X = np.random.default_rng(0).random((3000, 2))
    with ThreadPoolExecutor(3) as pool:
        fits = list(pool.map(lambda _: Chameleon(7).fit_predict(X), range(3)))
    np.testing.assert_array_equal(fits, [Chameleon(7).fit_predict(X)] * 3)


def test_the_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "pymetis", None)
    with pytest.raises(MissingExtraError, match=r"pip install .*\[chameleon\]"):
        Chameleon().fit([[0], [1]])
