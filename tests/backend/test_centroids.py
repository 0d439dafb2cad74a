"""Every backend's K-means primitives, held to float64 brute force and to exact rational sums."""

from fractions import Fraction

import numpy as np
import pytest

from gpuclust.backend.portable import Backend
from gpuclust.backend.sums import ONES, Extent, Grid, Sums
from gpuclust.bench.mixtures import normal_groups

PLAIN = Backend()


def brute_distances(X, centers):
    gaps = X.astype(np.float64)[:, None, :] - centers
    return np.cumsum(gaps * gaps, axis=2)[:, :, -1]


def grid_for(X, weights=None):
    extent = PLAIN.extent(X).union(ONES)
    return Grid.covering(extent if weights is None else extent.times(PLAIN.extent(weights[:, None])))


def blobs(rng, n, d, dtype=np.float32):
    X = normal_groups(n, d, 12, spread=3, seed=rng).rows
    return (X if np.dtype(dtype).kind == "f" else np.clip(8 * X + 128, 0, 255)).astype(dtype)


def hard_rows(kind, rng, n=300, d=3):
    X = blobs(rng, n, d, np.float64)
    if kind == "map":
        X = 5 * X + 5e6
        X[::2] = 0
    elif kind == "fill":
        X[::10] = -3.4e38
    elif kind == "lattice":  # Ties everywhere.
        X = rng.integers(3, size=(n, d))
    elif kind == "epoch":
        return X + 1.7e9
    elif kind in ("tiny", "huge"):
        return X * (1e-100 if kind == "tiny" else 1e100)
    elif kind == "outlier":
        X[-1] = 1e30
    return X.astype(np.float32)


def check_steps(backend, X, steps, weights=None):
    """Hold each step to brute force. `steps` maps the last means to the next centres."""
    grid, on = grid_for(X, weights), backend.asarray
    assigner = backend.assigner(on(X), None if weights is None else on(weights), grid)
    means = before = None
    for step in steps:
        centers = step(means)
        tally = assigner.step(on(centers))
        labels = brute_distances(X, centers).argmin(axis=1).astype(np.int32)
        np.testing.assert_array_equal(backend.to_host(assigner.labels()), labels)
        expected = PLAIN.sum_by_label(X, labels, len(centers), weights, grid)
        np.testing.assert_array_equal(backend.to_host(tally.sums.digits), expected.digits)
        if means is not None and len(means) == len(centers):
            assert int(tally.moved) == np.count_nonzero(labels != before)
        sums, before = expected.values(PLAIN), labels
        means = np.divide(sums[:, :-1], sums[:, -1:], out=centers.copy(), where=sums[:, -1:] > 0)


def lloyd_from(X, k, iterations=4):
    return [lambda _: X[:k].astype(np.float64)] + [lambda means: means] * iterations


@pytest.mark.parametrize(
    ("n", "d", "k"), [(1, 1, 1), (203, 1, 5), (1100, 3, 17), (301, 17, 70), (150, 130, 33), (21, 1200, 3)]
)
def test_steps_equal_brute_force(backend, n, d, k):
    X = blobs(np.random.default_rng(d), n, d)
    check_steps(backend, X, lloyd_from(X, k))


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "int16", "float64"])
def test_rows_are_read_as_stored(backend, dtype):
    rng = np.random.default_rng(1)
    X = blobs(rng, 257, 6, dtype)
    if dtype.endswith("16"):
        X = (X.astype(np.int64) * 257 + np.iinfo(dtype).min).astype(dtype)
    check_steps(backend, X, lloyd_from(X, 19), weights=rng.random(len(X)) * (rng.random(len(X)) < 0.9))


@pytest.mark.parametrize("kind", ["map", "fill", "lattice", "epoch", "tiny", "huge", "outlier"])
@pytest.mark.parametrize("d", [3, 40])
def test_hard_rows(backend, kind, d):
    X = hard_rows(kind, np.random.default_rng(2), d=d)
    check_steps(backend, X, lloyd_from(X, 21, 3))
    centers = X[40:75].astype(np.float64)
    labels = backend.nearest_center(backend.asarray(X), backend.asarray(centers))
    np.testing.assert_array_equal(backend.to_host(labels), brute_distances(X, centers).argmin(axis=1))


@pytest.mark.parametrize("d", [2, 48])
def test_centres_come_go_and_jump(backend, d):
    X = blobs(np.random.default_rng(3), 400, d)
    changes = [
        lambda means: means[3:],
        lambda means: np.vstack([means + 0.01, means[:5] - 0.3]),
        lambda means: means[::-1].copy(),
        lambda means: np.vstack([means[:-1], np.full((1, d), 1e40)]),
        lambda means: np.vstack([means[:-1], X[200:230]]),
        lambda means: means[:1],
        lambda means: X[:20].astype(np.float64),
    ]
    check_steps(
        backend, X, lloyd_from(X, 36, 1) + [step for change in changes for step in (change, lambda m: m)]
    )


@pytest.mark.parametrize("d", [2, 64])
def test_rows_a_hair_from_the_boundary(backend, d):
    rng = np.random.default_rng(4)
    centers = 10 * rng.normal(size=(20, d))
    neighbours = np.argsort(brute_distances(centers, centers), axis=1)[:, 1]
    pair = rng.integers(20, size=400)
    share = 0.5 + rng.choice([-1, 1], 400) * 10 ** rng.uniform(-16, -3, 400)
    X = centers[pair] + share[:, None] * (centers[neighbours[pair]] - centers[pair])
    nudges = [
        lambda _, size=size: centers + size * rng.normal(size=centers.shape)
        for size in (0, 1e-14, 1e-7, 1e-4)
    ]
    check_steps(backend, X, nudges)


def test_distances_have_the_reference_bits(backend):
    rng = np.random.default_rng(5)
    X, centers = blobs(rng, 99, 19), rng.normal(size=(11, 19))
    labels, on = rng.integers(11, size=99).astype(np.int32), backend.asarray
    expected = brute_distances(X, centers)
    np.testing.assert_array_equal(backend.to_host(backend.squared_distances(on(X), on(centers))), expected)
    errors = backend.squared_errors(on(X), on(centers), on(labels))
    np.testing.assert_array_equal(backend.to_host(errors), expected[np.arange(99), labels])


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_sums_are_exact_over_a_wide_range(backend, dtype):
    rng = np.random.default_rng(6)
    X = (rng.normal(size=(120, 9)) * 10.0 ** rng.integers(-25, 25, (120, 9))).astype(dtype)
    X[60:], labels = -X[:60], np.tile(rng.integers(3, size=60), 2).astype(np.int32)
    X[0] *= 3  # All else cancels.
    sums = backend.sum_by_label(backend.asarray(X), backend.asarray(labels), 4, None, grid_for(X))
    found = backend.to_host(sums.values(backend))
    exact = [[float(sum(map(Fraction, column.tolist()))) for column in X[labels == j].T] for j in range(4)]
    np.testing.assert_allclose(found[:, :-1], exact, rtol=1e-15)
    np.testing.assert_array_equal(found[:, -1], np.bincount(labels, minlength=4))


def test_sums_do_not_depend_on_the_cut():
    rng = np.random.default_rng(7)
    X = rng.normal(size=(90, 2)) * np.repeat([1e-20, 1.0, 1e20], 30)[:, None]

    def summed(rows):
        return PLAIN.sum_by_label(rows, np.zeros(len(rows), np.int32), 1, None, grid_for(rows))

    cut = summed(X[60:]) + summed(X[:7]) + summed(X[7:60])
    np.testing.assert_array_equal(cut.values(PLAIN), summed(X).values(PLAIN))


def test_extent(backend):
    X = np.zeros((70, 3), np.float32)
    assert backend.extent(backend.asarray(X)) == Extent(0, 1)
    X[69, 2], X[3, 0] = -40, 0.25
    assert backend.extent(backend.asarray(X)) == Extent(40, 2.0**-25)
    for bad in (np.nan, np.inf):
        X[33, 1] = bad
        assert not np.isfinite(backend.extent(backend.asarray(X)).peak)


@pytest.mark.parametrize("k", [1, 11])
def test_many_restarts(backend, k):
    rng = np.random.default_rng(9)
    X, weights = hard_rows("lattice", rng, n=61), rng.random(61)
    centers, grid = X[rng.integers(61, size=(5, k))].astype(np.float64), grid_for(X, weights)
    sums, errors = backend.assign_many(
        backend.asarray(X), backend.asarray(weights), grid, backend.asarray(centers)
    )
    for one, digits, found in zip(
        centers, backend.to_host(sums.digits), backend.to_host(errors), strict=True
    ):
        distances = brute_distances(X, one)
        np.testing.assert_array_equal(found, distances.min(axis=1))
        np.testing.assert_array_equal(
            digits, PLAIN.sum_by_label(X, distances.argmin(axis=1), k, weights, grid).digits
        )


def naive_plus_plus(X, weights, uniforms):
    distances, closest, chosen = brute_distances(X, X.astype(np.float64)), np.ones(len(X)), []
    for draws in uniforms:
        worth = weights * (2.0**30 / ((closest * weights).max() + 1e-290))
        running = np.cumsum((closest * worth).astype(np.int64))
        trials = np.searchsorted(running, (draws * running[-1]).astype(np.int64), side="right") % len(X)
        costs = np.trunc(np.minimum(distances[trials], closest) * worth).sum(axis=1)
        chosen.append(trials[costs.argmin() if chosen else 0])
        closest = distances[chosen].min(axis=0)
    return chosen


@pytest.mark.parametrize(("kind", "d", "t"), [("plain", 5, 1), ("fill", 19, 3), ("lattice", 2, 8)])
def test_plus_plus(backend, kind, d, t):
    """The lattice has 9 distinct rows, so its last centres have no chances left."""
    rng = np.random.default_rng(t)
    X, uniforms = hard_rows(kind, rng, 77, d), rng.random((3, 11, t))
    weights = np.append(rng.random(76) * (rng.random(76) < 0.9), 1)
    rows = backend.to_host(backend.plus_plus(*map(backend.asarray, (X, weights, uniforms))))
    np.testing.assert_array_equal(rows, [naive_plus_plus(X, weights, each) for each in uniforms])


@pytest.mark.parametrize("unit", [False, True])
@pytest.mark.parametrize("d", [1, 21])
def test_move_centers(backend, d, unit):
    rng = np.random.default_rng(d)
    X, weights, labels = blobs(rng, 90, d), rng.random(90), rng.integers(4, size=90).astype(np.int32)
    sums = PLAIN.sum_by_label(X, labels, 5, weights, grid_for(X, weights))  # The last cluster is empty.
    expected = np.array(
        [np.average(X[labels == j], 0, weights[labels == j]) for j in range(4)] + [np.ones(d)]
    )
    if unit:
        expected /= np.linalg.norm(expected, axis=1, keepdims=True)
    centers = np.vstack([rng.normal(size=(3, d)), expected[3:]])
    centers[3] = np.nextafter(PLAIN.move_centers(sums, centers + 1, unit)[0][3], np.inf)
    found = backend.move_centers(
        Sums(sums.grid, backend.asarray(sums.digits)), backend.asarray(centers), unit
    )
    means, report = map(backend.to_host, found)
    np.testing.assert_allclose(means, expected, rtol=1e-13)
    np.testing.assert_allclose(
        report, [np.bincount(labels, weights, 5), ((means - centers) ** 2).sum(axis=1)]
    )
    np.testing.assert_array_equal(means[3], centers[3])  # A move of one last digit is none.
    for ours, plain in zip((means, report), PLAIN.move_centers(sums, centers, unit), strict=True):
        np.testing.assert_array_equal(ours, plain)


def test_lottery_follows_the_stakes_and_the_row_numbers(backend):
    stakes = np.tile([0.0, 1.0, 9.0], 2000)
    winners, keys = map(backend.to_host, backend.lottery(backend.asarray(stakes), 0, 2**63 + 5, 200))
    np.testing.assert_array_equal(winners, PLAIN.lottery(stakes, 0, 2**63 + 5, 200)[0])
    assert np.bincount(winners % 3) == pytest.approx([0, 20, 180], abs=12)
    later, later_keys = map(
        backend.to_host, backend.lottery(backend.asarray(stakes[3000:]), 3000, 2**63 + 5, 9000)
    )
    kept = winners >= 3000
    np.testing.assert_array_equal(later[: kept.sum()] + 3000, winners[kept])
    np.testing.assert_array_equal(later_keys[: kept.sum()], keys[kept])
