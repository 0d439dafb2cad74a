"""The index of every backend, against the whole matrix of distances."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.sparse.csgraph import connected_components

from gpuclust.backend.dispatch import get_backend
from gpuclust.backend.metrics import CHEBYSHEV, EUCLIDEAN, SQEUCLIDEAN, Metric
from gpuclust.backend.portable import Backend
from gpuclust.backend.portable.search import Cost
from gpuclust.graph.components import components_within, numbered
from gpuclust.space import Space
from tests.backend.test_distances import CASES, CITYBLOCK, rows


def check_nearest(backend, X, Y, metric, k, groups=None):
    matrix = np.hstack([Backend().pairwise(X, Y, metric), np.full((len(X), k), np.inf)])
    if groups is not None:
        matrix[:, : len(Y)][groups[0][:, None] == groups[1]] = np.inf
        groups = tuple(map(backend.asarray, groups))
    order = np.argsort(matrix, axis=1, kind="stable")[:, :k]
    least = np.take_along_axis(matrix, order, axis=1)
    found = backend.index(backend.asarray(Y), metric).nearest(backend.asarray(X), k, groups)
    np.testing.assert_array_equal(backend.to_host(found.distances), least, strict=True)
    np.testing.assert_array_equal(
        backend.to_host(found.indices), np.where(least < np.inf, order, -1), strict=True
    )


def check_within(backend, X, Y, metric, rank):
    """Each query's radius is one of its own distances, so the boundary is always met."""
    matrix = Backend().pairwise(X, Y, metric)
    radii = np.sort(matrix, axis=1)[:, rank]
    near = matrix <= radii[:, None]
    index, given = backend.index(backend.asarray(Y), metric), (backend.asarray(X), backend.asarray(radii))
    np.testing.assert_array_equal(backend.to_host(index.count_within(*given)), near.sum(axis=1), strict=True)
    batches = [tuple(map(backend.to_host, batch)) for batch in index.within(*given)]
    askers = [np.unique(batch[0]) for batch in batches]
    assert sum(map(len, askers)) == len(X)  # No query's pairs are split.
    for batch, some in zip(batches, askers, strict=True):
        assert len(batch[0]) <= backend.block_elements or len(some) == 1
    i, j, distances = map(np.concatenate, zip(*batches, strict=True))
    order = np.lexsort((j, i))
    np.testing.assert_array_equal([i[order], j[order]], np.nonzero(near), strict=True)
    np.testing.assert_array_equal(distances[order], matrix[near], strict=True)


def check_cheapest(backend, means, metric, cost, askers, groupings=None):
    costs, m = Backend().pairwise(means[askers], means, metric), len(means)
    if cost is not None:
        softness, spreads = cost
        costs = costs / (softness[askers, None] + softness) + (spreads[askers, None] + spreads)
        cost = Cost(*map(backend.asarray, cost))
    index = backend.index(backend.asarray(means), metric)
    halves = (np.argsort(np.argsort(means[:, 0])) < m // 2) + 2**60
    for groups in groupings or (np.arange(m), halves, np.arange(m) % 3, np.zeros(m, np.int64)):
        allowed = np.where(groups[askers, None] == groups, np.inf, costs)
        least = allowed.min(axis=1)
        for limits in (None, np.where(askers % 2, least, np.nextafter(least, -1))):
            given = backend.asarray(askers), backend.asarray(groups), cost
            found = index.cheapest_other(*given, None if limits is None else backend.asarray(limits))
            expected = least if limits is None else np.where(least <= limits, least, np.inf)
            near, cheapest = map(backend.to_host, found)
            np.testing.assert_array_equal(cheapest, expected, strict=True)
            np.testing.assert_array_equal(
                near, np.where(expected < np.inf, allowed.argmin(axis=1), -1), strict=True
            )


def check_merges(backend, m, d, tied, n_askers):
    rng = np.random.default_rng(m + d)
    means = rng.integers(4, size=(m, d)).astype(float) if tied else rng.normal(size=(m, d)) + 1e6
    cost = 0.5 / rng.integers(1, 3 if tied else 50, size=m), rng.integers(2, size=m) * 0.3
    check_cheapest(backend, means, SQEUCLIDEAN, cost, np.sort(rng.permutation(m)[:n_askers]))


def tied_rows(case):
    X, Y = np.ceil(rows(0, 35, 3, case) * 3), np.ceil(rows(1, 41, 3, case) * 3)
    return (np.sign(X), np.sign(Y)) if case == "jaccard" else (X, Y)


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("k", [1, 5, 50])
def test_nearest(backend, case, k):
    X, Y = tied_rows(case)
    check_nearest(backend, X, Y, CASES[case][0], k)
    check_nearest(backend, X, Y, CASES[case][0], k, (np.arange(35) % 3, np.arange(41) % 2))


@pytest.mark.parametrize("case", CASES)
def test_within_and_cheapest_other(backend, case):
    X, Y = tied_rows(case)
    check_within(backend, X, Y, CASES[case][0], 4)
    check_cheapest(backend, Y, CASES[case][0], None, np.arange(0, 41, 3))


@pytest.mark.parametrize("case", ["euclidean", "cityblock", "cube", "unequal"])
def test_weights(backend, case):
    metric = replace(CASES[case][0], weights=np.array([0.3, 2, 7, 1, 0.1]))
    check_nearest(backend, rows(0, 21, 5), rows(1, 19, 5), metric, 2)


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "int16", "float32"])
def test_stored_types_neither_wrap_nor_round(backend, dtype):
    X, Y = (rows(0, 20, 4) * 255).astype(dtype), rows(1, 18, 4) * 255
    for other in X, Y:
        check_nearest(backend, X, other, EUCLIDEAN, 1)


@pytest.mark.parametrize("copies", [1, 400])
def test_ties_are_on_the_distance_and_not_on_its_square(backend, copies):
    X, Y = np.zeros((8 * copies, 2))[:600], np.repeat([[1, 2.0**-26], [1, 0]], copies, axis=0)
    assert Backend().pairwise(X, Y, SQEUCLIDEAN)[0, 0] > 1
    check_nearest(backend, X, Y, EUCLIDEAN, 1)
    check_within(backend, X, Y, EUCLIDEAN, 0)


@pytest.mark.parametrize("metric", [EUCLIDEAN, CITYBLOCK, CHEBYSHEV], ids=lambda metric: metric.name)
@pytest.mark.parametrize("levels", [2, 30, 10**9])
def test_enough_rows_to_prune(backend, metric, levels):
    X, Y = np.ceil(rows(0, 530, 2) * levels), np.ceil(rows(1, 700, 2) * levels)
    check_nearest(backend, X, Y, metric, 4)
    check_within(backend, X, Y, metric, 9)
    halves = (Y[:, 0] > levels / 2) + 2**60
    check_nearest(backend, Y, Y, metric, 1, (halves, halves))


@pytest.mark.parametrize("tied", [False, True])
@pytest.mark.parametrize(
    ("m", "d", "askers"), [(2, 1, 2), (33, 3, 33), (300, 2, 300), (270, 17, 5), (40, 300, 9)]
)
def test_cheapest_merges(backend, m, d, askers, tied):
    check_merges(backend, m, d, tied, askers)


@pytest.mark.parametrize("tied", [False, True])
@pytest.mark.parametrize(("m", "d"), [(17_000, 2), (5000, 16), (300, 2100)])
def test_deep_and_wide_trees_match_a_full_scan(m, d, tied):
    check_merges(get_backend("cpu"), m, d, tied, 200)


def test_series_are_searched_too(backend):
    X, Y = (np.column_stack([np.full(n, 6.0), rows(n, n, 6)]) for n in (7, 19))
    check_nearest(backend, X, Y, Metric("dtw", "dtw", radius=1), 2)
    check_within(backend, X, Y, Metric("dtw", "dtw"), 3)


@pytest.mark.parametrize("metric", [EUCLIDEAN, CITYBLOCK, CHEBYSHEV], ids=lambda metric: metric.name)
@pytest.mark.parametrize("d", [1, 3, 30])
def test_the_tree_on_copies_fill_values_and_weights(metric, d, monkeypatch):
    cpu, Y = get_backend("cpu"), np.round(rows(d, 2500, d), 2).astype(np.float32)
    Y[::5] = Y[1]
    Y[::11] = -3.4e38
    monkeypatch.setattr(cpu, "block_elements", 5000)
    weighted = metric if metric is CHEBYSHEV else replace(metric, weights=np.linspace(0.1, 3, d))
    for k in (3, 70):  # A sorted list, and a heap.
        check_nearest(cpu, Y[:300], Y, weighted, k)
    check_nearest(cpu, Y[:300], Y[:600], metric, 700, (np.arange(300), np.arange(600)))
    check_within(cpu, Y[:300], Y, weighted, 20)
    check_cheapest(cpu, Y, metric, None, np.arange(0, 2500, 7))


def check_balls(backend, X, Y, metric, radius, width):
    near, links = (Backend().pairwise(each, Y, metric) <= radius for each in (X, Y))
    index, rng = backend.index(backend.asarray(Y), metric), np.random.default_rng(0)
    values, weights = rng.integers(-(2**63), 2**63, (len(Y), width)), rng.integers(0, 4, (len(Y), 1))
    for queries, counted in (backend.asarray(X), near), (index.rows, links):
        sums = index.sum_within(queries, radius, backend.asarray(values))
        np.testing.assert_array_equal(backend.to_host(sums), counted @ values, strict=True)
        totals = counted @ weights
        for enough in (1, 9, 40, 400):
            sums = index.sum_within(queries, radius, backend.asarray(weights), enough)
            np.testing.assert_array_equal(backend.to_host(sums), np.minimum(totals, enough), strict=True)
    for among in np.ones(len(Y), bool), (rng.random(len(Y)) < 0.8) & (Y[:, 0] >= np.median(Y[:, 0])):
        found = components_within(Space(backend, backend.asarray(Y), metric), radius, among)
        np.testing.assert_array_equal(numbered(found), connected_components(links[among][:, among])[1])


@pytest.mark.parametrize("case", CASES)
def test_sums_and_components_within_a_radius(backend, case):
    X, Y = tied_rows(case)
    radius = np.quantile(Backend().pairwise(X, Y, CASES[case][0]), 0.1, method="lower")
    check_balls(backend, X, Y, CASES[case][0], float(radius), 35 if case == "euclidean" else 2)


@pytest.mark.parametrize("metric", [EUCLIDEAN, CITYBLOCK, CHEBYSHEV], ids=lambda metric: metric.name)
@pytest.mark.parametrize(("m", "d", "levels"), [(2600, 2, 10**9), (2300, 2, 60), (1000, 7, 9), (900, 30, 3)])
def test_the_tree_sums_and_links_at_every_radius(metric, m, d, levels):
    Y = np.ceil(rows(0, m, d) * levels)
    Y[::50] = -3.4e38
    spaced = np.sort(Backend().pairwise(Y[:99], Y, metric), axis=1)
    for radius in (0.0, *np.sort(spaced[:, [1, 4, 9, m // 2]], axis=0)[50], np.inf):
        check_balls(get_backend("cpu"), Y[:300], Y, metric, float(radius), 3)
