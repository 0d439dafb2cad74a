"""The screens for the nearest centre: their bounds hold where they are tightest, and they save the work."""

import numpy as np
import pytest

from gpuclust.backend.cuda import direct, margins, tensor
from gpuclust.backend.cuda.assigner import screen_of
from gpuclust.backend.cuda.frames import ORIGIN, Frames, padded
from gpuclust.backend.cuda.ledger import Ledger
from gpuclust.backend.dispatch import get_backend
from gpuclust.backend.portable import Backend
from gpuclust.backend.sums import Grid
from gpuclust.bench.mixtures import normal_groups
from tests.cuda.pruning import shares_scored

PLAIN = Backend()
GRID = Grid(0, 3)


@pytest.fixture
def unit_frame(monkeypatch):
    """Rows are screened as they are, so that a test decides how each value is rounded."""

    def frames_of(backend, X, count=1):
        frame = np.zeros((count, ORIGIN + padded(X.shape[1], 32)))
        frame[:, 0] = 1
        narrow = frame.astype(np.float32)
        return Frames(*map(backend.asarray, (frame, narrow, narrow[:, ORIGIN:])))

    monkeypatch.setattr(direct, "frames_of", frames_of)
    monkeypatch.setattr(tensor, "frames_of", frames_of)


def nearest(backend, X, centers):
    return backend.to_host(backend.nearest_center(backend.asarray(X), backend.asarray(centers)))


def weaken(monkeypatch, name, share):
    honest = getattr(margins, name)
    user = direct if name == "direct_margin" else tensor
    monkeypatch.setattr(user, name, lambda d: margins.Margin(*(share * each for each in honest(d))))


def gaps(backend, screen):
    """By how much, in the frame, the screen knows each row's centre to be the nearest."""
    if isinstance(screen, direct.DirectScreen):
        return backend.to_host(screen.slacks)
    upper, lower = backend.to_host(screen.bounds).T
    return np.maximum(lower - upper, 0)


def against_codes(d):
    """Every value is coded with an error of almost half a step, in the way that favours the wrong centre.

    Centre 0 lies along the first half of the features and centre 1 along the second. The first is nearer
    by up to the whole error, yet scores worse. The last feature sets the steps to 1/64.
    """
    side = np.arange(d) < d // 2
    down, up = 64.499, 64.501
    centers = np.array([side * down, ~side * up])
    X = np.tile(np.where(side, down, up), (d // 2, 1))
    X[:, : d // 2] += np.tri(d // 2)
    return np.c_[X, [127] * len(X)].astype(np.float32) / 64, np.c_[centers, [127, 127]] / 64


def largest_products(d):
    """Every code is ±127, so the sums of products reach both ends of their range."""
    signs = np.where(np.tri(d), 1.0, -1.0)
    return np.r_[signs, -signs].astype(np.float32), np.r_[signs[::3], -signs[::5]] * 1.001


def on_bisectors(d, k=40, n=600):
    """Rows from 1e-9 to 1e-2 of the way off the middle between two centres, all far from the origin."""
    rng = np.random.default_rng(d)
    centers = 8 + rng.normal(size=(k, d))
    first = rng.integers(k, size=n)
    second = np.argsort(PLAIN.squared_distances(centers, centers), axis=1)[first, 1]
    share = 0.5 + rng.choice([-1, 1], n) * 10 ** rng.uniform(-9, -2, n)
    return centers[first] + share[:, None] * (centers[second] - centers[first]), centers


@pytest.mark.usefixtures("unit_frame")
@pytest.mark.parametrize("scale", [1, 2.0**-24, 2.0**-52, 2.0**9], ids=lambda scale: f"{scale:g}")
@pytest.mark.parametrize(
    ("build", "d"),
    [(against_codes, 32), (against_codes, 250), (largest_products, 128)]
    + [(on_bisectors, d) for d in (2, 16, 17, 200)],
)
def test_rows_on_the_bound(kernels, build, d, scale):
    """The scales make vectors too short to be coded, and too long to be screened."""
    X, centers = (each[:200] * scale for each in build(d))
    screen = screen_of(kernels, kernels.asarray(X), len(centers))
    screen.assign(kernels.asarray(centers), Ledger.empty(kernels, len(centers), X.shape[1] + 1, Grid(1, 1)))
    squares = PLAIN.squared_distances(X, centers)
    np.testing.assert_array_equal(kernels.to_host(screen.labels), squares.argmin(axis=1))
    best, second = np.sqrt(np.sort(squares, axis=1)[:, :2].T)
    if d <= 16:
        assert (kernels.to_host(screen.slacks) <= second - best).all()
    else:
        upper, lower = kernels.to_host(screen.bounds).T
        assert (best <= upper).all()
        assert (lower <= second).all()


@pytest.mark.emulated
@pytest.mark.usefixtures("unit_frame")
@pytest.mark.parametrize(
    ("margin", "share", "build", "d"),
    [
        ("code_margin", 1 / 4, against_codes, 32),
        ("finalist_margin", 1 / 512, on_bisectors, 200),
        ("direct_margin", 1 / 512, on_bisectors, 16),
    ],
)
def test_a_smaller_margin_fails_on_those_rows(monkeypatch, margin, share, build, d):
    weaken(monkeypatch, margin, share)
    X, centers = build(d)
    assert (nearest(get_backend("cuda"), X, centers) != PLAIN.nearest_center(X, centers)).any()


@pytest.mark.usefixtures("unit_frame")
def test_a_score_of_zero_keeps_its_tag(kernels):
    """With a tag it is a subnormal float, which a card's plain minimum would flush."""
    centers = np.zeros((6, 2))
    centers[:5, 0] = 3 + np.arange(5)
    assert nearest(kernels, np.zeros((3, 2), np.float32), centers).tolist() == [5, 5, 5]


@pytest.mark.parametrize("d", [3, 24])
def test_equal_centres_in_many_tiles_leave_the_first(kernels, d):
    """A row has a hundred finalists, which fill its warp's list and its threads' stacks many times over."""
    rng = np.random.default_rng(0)
    distinct = rng.integers(4, size=(9, d))
    X, centers = rng.integers(4, size=(90, d)).astype(np.uint8), distinct[rng.integers(9, size=900)] * 1.0
    np.testing.assert_array_equal(nearest(kernels, X, centers), PLAIN.nearest_center(X, centers))


@pytest.mark.parametrize("d", [3, 24])
@pytest.mark.parametrize(("dtype", "size"), [("float32", 1e-41), ("float32", 5e37), ("float64", 1e-163)])
def test_values_at_the_ends_of_their_type(kernels, d, dtype, size):
    X = (size * np.random.default_rng(1).normal(size=(150, d))).astype(dtype)
    centers = X[:7].astype(np.float64)
    np.testing.assert_array_equal(nearest(kernels, X, centers), PLAIN.nearest_center(X, centers))


def mixture(n, d, k, spread=4):
    rows, _, means = normal_groups(n, d, k, spread=spread, seed=d)
    return rows.astype(np.float32), means


@pytest.mark.parametrize("d", [6, 108])
@pytest.mark.parametrize("trouble", ["none", "offset", "fill"])
def test_few_rows_reach_float64(kernels, d, trouble):
    X, _ = mixture(1000, d, 20, spread=1)
    if trouble == "offset":
        X += 5000
    if trouble == "fill":
        X[49::50] = -3.4e38
    screen = screen_of(kernels, kernels.asarray(X), 64)
    screen.assign(kernels.asarray(X[:64].astype(np.float64)), Ledger.empty(kernels, 64, d + 1, Grid(4, 1)))
    far = 0.02 * (trouble == "fill" and d <= 16)  # On the tensor path even these get bounds.
    assert np.mean(gaps(kernels, screen) == 0) <= far + 0.005


@pytest.mark.parametrize("dtype", ["float32", "float64", "uint16"])
def test_regions_keep_tight_far_groups_out_of_float64(kernels, dtype):
    rng = np.random.default_rng(2)
    groups = rng.integers(60_000, size=(3, 20))[np.arange(2600) * 3 // 2600]
    X = (groups + 20 * rng.random((2600, 20))).astype(dtype)
    ours, plain = kernels.assigner(kernels.asarray(X), None, GRID), PLAIN.assigner(X, None, GRID)
    for centers in (X[::130] + rng.random((20, 20)), X[::130] + np.float64(0.3), X[::20] + np.float64(0.1)):
        found, expected = ours.step(kernels.asarray(centers)), plain.step(centers)
        np.testing.assert_array_equal(kernels.to_host(ours.labels()), plain.labels())
        np.testing.assert_array_equal(kernels.to_host(found.sums.digits), expected.sums.digits)
        assert np.mean(gaps(kernels, ours.screen) == 0) < 0.01


@pytest.mark.parametrize("d", [6, 40])
def test_settled_rows_are_not_read_again(kernels, d):
    X, centers = mixture(900, d, 40, spread=10)
    rows = kernels.asarray(X.copy())
    assigner = kernels.assigner(rows, None, GRID)
    assigner.step(kernels.asarray(centers))
    # Only a row that is scored again can notice that the rows have been swapped behind the assigner's back.
    rows[...] = kernels.asarray(X[::-1].copy())
    if d > 16:
        assigner.screen._codes[...] = 0
    assigner.step(kernels.asarray(centers + 0.01))
    assert np.mean(kernels.to_host(assigner.labels()) == PLAIN.nearest_center(X, centers + 0.01)) > 0.95


@pytest.mark.parametrize(("d", "k"), [(20, 300), (130, 200), (17, 2100)])
def test_only_the_tiles_of_centres_that_moved_are_scored(kernels, d, k):
    """Ten centres jump onto rows of others. With 2,100 centres the needs count in pairs of tiles."""
    X, centers = mixture(200, d, k)
    assigner = kernels.assigner(kernels.asarray(X), None, GRID)
    for movers in (slice(0, 0), slice(5, None, k // 10), slice(0, None, k // 10)):
        centers[movers] = X[movers.start :: 20][: len(centers[movers])] + 0.1
        assigner.step(kernels.asarray(centers))
        np.testing.assert_array_equal(kernels.to_host(assigner.labels()), PLAIN.nearest_center(X, centers))
        reaches = kernels.to_host(assigner.screen.reaches)[: len(X) // 32]
        if movers.start == 5:  # Only the first run holds rows whose own centre has left.
            assert reaches[1:].tolist() == [2 if k > 2000 else 1] * 5


@pytest.mark.gpu
def test_the_share_of_pairs_scored_falls_as_a_fit_settles():
    shares = list(shares_scored(mixture(3072, 20, 100)[0], 256, 10))
    assert 1 <= shares[0] < 1.05
    assert shares[-1] < 0.1 < shares[3] < 0.9


@pytest.mark.parametrize(("d", "k"), [(2, 50), (18, 140), (18, 12)])
def test_a_long_run_equals_plain_lloyd(kernels, d, k):
    """Bounds are handed on through many steps, in which centres also come and go."""
    rng = np.random.default_rng(k)
    X, _ = mixture(1300, d, k // 3)
    ours, plain = kernels.assigner(kernels.asarray(X), None, GRID), PLAIN.assigner(X, None, GRID)
    centers = X[:k].astype(np.float64)
    for step in range(24):
        found, expected = ours.step(kernels.asarray(centers)), plain.step(centers)
        np.testing.assert_array_equal(kernels.to_host(ours.labels()), plain.labels())
        np.testing.assert_array_equal(kernels.to_host(found.sums.digits), expected.sums.digits)
        totals = expected.sums.values(PLAIN)
        centers = np.divide(totals[:, :-1], totals[:, -1:], out=centers.copy(), where=totals[:, -1:] > 0)
        centers += 0.02 * rng.normal(size=centers.shape) * (rng.random((len(centers), 1)) < 0.3)
        if step % 8 == 7:
            centers = rng.permutation(centers[2:] if step == 7 else np.vstack([centers, centers[:3] + 0.2]))
