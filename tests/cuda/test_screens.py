"""The screens for the nearest centre: their bounds hold where they are tightest, and they save the work."""

import numpy as np
import pytest

from gpuclust.backend.cuda import margins, screens
from gpuclust.backend.cuda.frames import Frames
from gpuclust.backend.cuda.ledger import Ledger
from gpuclust.backend.portable import Backend
from gpuclust.backend.sums import Grid
from tests.cuda.emulator import EmulatedCard, emulated_backend

PLAIN = Backend()
GRID = Grid(0, 3)


@pytest.fixture
def unit_frame(monkeypatch):
    """Rows are screened as they are, so that a test decides how each value is rounded."""

    def frames_of(backend, X, count):
        frame = np.zeros((count, 1 + X.shape[1] + -X.shape[1] % 32))
        frame[:, 0] = 1
        return Frames(backend.asarray(frame), backend.asarray(frame.astype(np.float32)))

    monkeypatch.setattr(screens, "frames_of", frames_of)


def nearest(backend, X, centers):
    return backend.to_host(backend.nearest_center(backend.asarray(X), backend.asarray(centers)))


def weaken(monkeypatch, name, share):
    honest = getattr(margins, name)
    monkeypatch.setattr(screens, name, lambda d: margins.Margin(*(share * each for each in honest(d))))


def against_halves(d):
    """Every value is rounded to a half by almost half a unit, each in the way that favours the wrong centre.

    Centre 0 lies along the first half of the features and centre 1 along the second. The first is nearer
    by up to the whole error, yet scores worse.
    """
    unit, side = 2.0**-10, np.arange(d) < d // 2
    down, up = 1 + 0.499 * unit, 1 + 0.501 * unit
    centers = np.array([side * down, ~side * up])
    X = np.tile(np.where(side, down, up), (d // 2, 1))
    X[:, : d // 2] += unit * np.tri(d // 2)
    return X.astype(np.float32), centers


def against_tensor_cores(d):
    """Exact halves. After one large product, each of centre 0's is just too small to be added to the sum."""
    X = np.full((64, d), 2.0**-5)
    X[:, 0], X[:, 1] = 128, np.arange(64) / 64
    centers = np.zeros((2, d))
    centers[:, 0], centers[0, 2:], centers[1, 1] = 128, 0.99 * 2.0**-5, d * 2.0**-11
    return X.astype(np.float32), centers.astype(np.float16).astype(np.float64)


def on_bisectors(d, k=40, n=600):
    """Rows from 1e-9 to 1e-2 of the way off the middle between two centres, all far from the origin."""
    rng = np.random.default_rng(d)
    centers = 8 + rng.normal(size=(k, d))
    first = rng.integers(k, size=n)
    second = np.argsort(PLAIN.squared_distances(centers, centers), axis=1)[first, 1]
    share = 0.5 + rng.choice([-1, 1], n) * 10 ** rng.uniform(-9, -2, n)
    return centers[first] + share[:, None] * (centers[second] - centers[first]), centers


@pytest.mark.usefixtures("unit_frame")
@pytest.mark.parametrize("scale", [1, 2.0**-12, 2.0**-20, 2.0**5, 2.0**9], ids=lambda scale: f"{scale:g}")
@pytest.mark.parametrize(
    ("build", "d"),
    [(against_halves, 32), (against_halves, 250), (against_tensor_cores, 1024)]
    + [(on_bisectors, d) for d in (2, 16, 17, 200)],
)
def test_rows_on_the_bound(kernels, build, d, scale):
    """The scales take values into the subnormal halves, and past the lengths that are screened at all."""
    X, centers = (each * scale for each in build(d))
    screen = screens.screen_of(kernels, kernels.asarray(X), len(centers))
    ledger = Ledger.empty(kernels, len(centers), d + 1, Grid(1, 1))
    screen.assign(kernels.asarray(centers), None, ledger)
    squares = PLAIN.squared_distances(X, centers)
    np.testing.assert_array_equal(kernels.to_host(screen.labels), squares.argmin(axis=1))
    best, second = np.sqrt(np.sort(squares, axis=1)[:, :2].T)
    assert (kernels.to_host(screen.slacks) <= second - best).all()


@pytest.mark.emulated
@pytest.mark.usefixtures("unit_frame")
@pytest.mark.parametrize(
    ("margin", "share", "build", "d"),
    [
        ("half_margin", 1 / 4, against_halves, 32),
        ("split_margin", 1 / 512, on_bisectors, 200),
        ("direct_margin", 1 / 512, on_bisectors, 16),
    ],
)
def test_a_smaller_margin_fails_on_those_rows(monkeypatch, margin, share, build, d):
    weaken(monkeypatch, margin, share)
    X, centers = build(d)
    assert (nearest(emulated_backend(), X, centers) != PLAIN.nearest_center(X, centers)).any()


@pytest.mark.usefixtures("unit_frame")
@pytest.mark.parametrize("d", [256, 1024])
def test_tensor_cores_lose_no_more_than_is_allowed_for(kernels, monkeypatch, d):
    """These rows are exact as halves, so the margin's term for the sum must be enough on its own."""
    X, centers = against_tensor_cores(d)
    allowed = 2 * (d + 16) * margins.TENSOR_LOSS
    monkeypatch.setattr(screens, "half_margin", lambda d: margins.Margin(allowed, 0, 0))
    assert not nearest(kernels, X, centers).any()
    if isinstance(kernels.card, EmulatedCard):  # A card may be finer than the emulator.
        monkeypatch.setattr(screens, "half_margin", lambda d: margins.Margin(allowed / 64, 0, 0))
        assert nearest(kernels, X, centers).any()


@pytest.mark.usefixtures("unit_frame")
@pytest.mark.parametrize("d", [2, 20])
def test_a_score_of_zero_keeps_its_tag(kernels, d):
    """With a tag it is a subnormal float, which a card's plain minimum would flush."""
    centers = np.zeros((6, d))
    centers[:5, 0] = 3 + np.arange(5)
    assert nearest(kernels, np.zeros((3, d), np.float32), centers).tolist() == [5, 5, 5]


@pytest.mark.parametrize("d", [3, 24])
def test_equal_centres_in_many_tiles_leave_the_first(kernels, d):
    rng = np.random.default_rng(0)
    distinct = rng.integers(4, size=(9, d))
    X, centers = rng.integers(4, size=(90, d)).astype(np.uint8), distinct[rng.integers(9, size=400)] * 1.0
    np.testing.assert_array_equal(nearest(kernels, X, centers), PLAIN.nearest_center(X, centers))


@pytest.mark.parametrize("d", [3, 24])
@pytest.mark.parametrize(("dtype", "size"), [("float32", 1e-41), ("float32", 5e37), ("float64", 1e-163)])
def test_values_at_the_ends_of_their_type(kernels, d, dtype, size):
    X = (size * np.random.default_rng(1).normal(size=(150, d))).astype(dtype)
    centers = X[:7].astype(np.float64)
    np.testing.assert_array_equal(nearest(kernels, X, centers), PLAIN.nearest_center(X, centers))


def mixture(n, d, k, spread=4):
    rng = np.random.default_rng(d)
    means = spread * rng.normal(size=(k, d))
    return (means[rng.integers(k, size=n)] + rng.normal(size=(n, d))).astype(np.float32), means


@pytest.mark.parametrize("d", [6, 108])
@pytest.mark.parametrize("trouble", ["none", "offset", "fill"])
def test_few_rows_reach_float64(kernels, monkeypatch, d, trouble):
    X, _ = mixture(1000, d, 20, spread=1)
    if trouble == "offset":
        X += 5000
    if trouble == "fill":
        X[49::50] = -3.4e38
    screen, doubtful, run = screens.screen_of(kernels, kernels.asarray(X), 64), [], kernels.run

    def watched(name, *given, **options):
        run(name, *given, **options)
        if name.endswith("false>"):
            doubtful.append(np.mean(kernels.to_host(screen.slacks) < 0))

    monkeypatch.setattr(kernels, "run", watched)
    screen.assign(
        kernels.asarray(X[:64].astype(np.float64)), None, Ledger.empty(kernels, 64, d + 1, Grid(4, 1))
    )
    far = 0.02 * (trouble == "fill")
    assert np.mean(kernels.to_host(screen.slacks) == 0) <= far + 0.005
    assert d <= 16 or far < doubtful[0] < far + 0.06


@pytest.mark.parametrize("dtype", ["float32", "float64", "uint16"])
def test_regions_keep_tight_far_groups_out_of_float64(kernels, dtype):
    rng = np.random.default_rng(2)
    X = (rng.integers(60_000, size=(3, 20))[rng.integers(3, size=5200)] + 20 * rng.random((5200, 20))).astype(
        dtype
    )
    ours, plain = kernels.assigner(kernels.asarray(X), None, GRID), PLAIN.assigner(X, None, GRID)
    for centers in (X[:20] + rng.random((20, 20)), X[:20] + np.float64(0.3), X[:150] + rng.random((150, 20))):
        found, expected = ours.step(kernels.asarray(centers)), plain.step(centers)
        np.testing.assert_array_equal(kernels.to_host(ours.labels()), plain.labels())
        np.testing.assert_array_equal(kernels.to_host(found.sums.digits), expected.sums.digits)
        assert np.mean(kernels.to_host(ours._screen.slacks) == 0) < 0.01


@pytest.mark.parametrize("d", [6, 40])
@pytest.mark.parametrize("change", ["nudge", "drop", "split"])
def test_settled_rows_are_not_read_again(kernels, d, change):
    X, centers = mixture(900, d, 40, spread=10)
    rows = kernels.asarray(X.copy())
    assigner = kernels.assigner(rows, None, GRID)
    assigner.step(kernels.asarray(centers))
    moved = {"nudge": centers, "drop": centers[1:], "split": np.vstack([centers, centers[:1] + 0.1])}[
        change
    ] + 0.01
    # Only a row that is scored again can notice that the rows have been swapped behind the assigner's back.
    rows[...] = kernels.asarray(X[::-1].copy())
    if d > 16:
        assigner._screen.halves[...] = assigner._screen.halves[::-1].copy()
    assigner.step(kernels.asarray(moved))
    assert np.mean(kernels.to_host(assigner.labels()) == PLAIN.nearest_center(X, moved)) > 0.95


@pytest.mark.parametrize(("d", "k"), [(2, 50), (18, 140), (18, 12)])
def test_a_long_run_equals_plain_lloyd(kernels, d, k):
    """Slacks are handed on through forty steps, in which centres also come and go."""
    rng = np.random.default_rng(k)
    X, _ = mixture(1300, d, k // 3)
    ours, plain = kernels.assigner(kernels.asarray(X), None, GRID), PLAIN.assigner(X, None, GRID)
    centers = X[:k].astype(np.float64)
    for step in range(40):
        found, expected = ours.step(kernels.asarray(centers)), plain.step(centers)
        np.testing.assert_array_equal(kernels.to_host(ours.labels()), plain.labels())
        np.testing.assert_array_equal(kernels.to_host(found.sums.digits), expected.sums.digits)
        totals = expected.sums.values(PLAIN)
        centers = np.divide(totals[:, :-1], totals[:, -1:], out=centers.copy(), where=totals[:, -1:] > 0)
        centers += 0.02 * rng.normal(size=centers.shape)
        if step % 5 == 4:
            centers = rng.permutation(
                centers[2:] if step % 10 == 4 else np.vstack([centers, centers[:3] + 0.2])
            )
