"""The CPU's searches in each of their modes, and the bounds that they leave, held to true distances.

Labels alone would not show a bound that is a little too tight: few rows are that close to a tie.
"""

import numpy as np
import pytest

from gpuclust.backend.cpu import strip_search
from gpuclust.backend.cpu.direct_search import DirectSearch
from gpuclust.backend.cpu.strip_search import StripSearch
from gpuclust_cpu.compiling import read_only
from gpuclust_cpu.simd import LANES32, aligned
from tests.backend.test_centroids import blobs, brute_distances, hard_rows


def badly_rounded(rng, n, d, peak):
    """Vectors whose codes have a step of 1, and whose other features all lose nearly half a step, along the
    line that joins them.
    """
    reach = min(peak - 1, 30_000 // d)
    along = rng.integers(-reach, reach, n) + rng.choice([-0.499, 0.499], n)
    return np.c_[np.full(n, float(peak)), np.repeat(along[:, None], d - 1, axis=1)]


def leads(X, centers, search):
    """By how much each centre is further than the row's own, in the frame."""
    squares = brute_distances(X, centers)
    np.testing.assert_array_equal(search.labels(), squares.argmin(axis=1))
    distances = np.sqrt(squares) * search._frame.scale
    return distances - distances.min(axis=1, keepdims=True)


def check_slacks(X, centers, search):
    """Returns the share of the slacks that are positive."""
    rows, true = search._rows, leads(X, centers, search)
    if not len(rows.slack):
        return 0
    least = np.minimum.reduceat(true[rows.order], np.arange(0, len(X), rows.band * LANES32))
    slack = (rows.slack[:, : len(centers)] - rows.debts.sum(axis=1, keepdims=True, dtype=int)) * rows.tick
    assert (slack <= least).all()
    return (slack > 0).mean()


def check_deadlines(X, centers, search):
    """Returns the share of the rows that are not due."""
    left = search._deadlines[: len(X)] - np.float64(search._clock)
    assert (left <= np.sort(leads(X, centers, search), axis=1)[:, 1]).all()
    return (left > 0).mean()


@pytest.mark.parametrize(("d", "peak"), [(2, 32767), (128, 32767), (128, 127)])
def test_slacks_hold_where_codes_round_worst(d, peak):
    rng = np.random.default_rng(d)
    X = np.repeat(badly_rounded(rng, 60, d, peak), LANES32, axis=0)  # No other row hides one's error.
    near = badly_rounded(rng, 60, d, peak)
    search = StripSearch(X, 250, aligned)
    for nudge in (0, 0, 0, 3, -7):
        centers = np.vstack([near + nudge * (np.arange(d) > 0), np.zeros((190, d))])  # The origin is then 0.
        search.step(read_only(centers))
        pruned = check_slacks(X, centers, search)
    assert pruned > 0.5


def lloyd_steps(X, search, k, steps):
    centers = X[:k].astype(np.float64)
    for _ in range(steps):
        before = search.labels()
        moves = search.step(read_only(centers))
        labels = search.labels()
        moved = np.flatnonzero(labels != before)
        assert moves.total == len(moved)
        if moves.listed is not None:
            assert sorted(moves.listed.tolist()) == np.c_[moved, before[moved], labels[moved]].tolist()
        yield centers
        members = [X[labels == label] for label in range(k)]
        centers = np.array(
            [rows.mean(0, float) if len(rows) else old for rows, old in zip(members, centers, strict=True)]
        )


@pytest.mark.parametrize("kind", ["plain", "map", "fill", "lattice", "epoch", "tiny", "huge", "outlier"])
@pytest.mark.parametrize(("d", "room"), [(3, 0), (130, 0), (130, 1e9)])
def test_strips_with_and_without_room(monkeypatch, kind, d, room):
    """With no room, rows are encoded anew at each step, and strips share their slacks."""
    monkeypatch.setattr(strip_search, "_room", lambda *_: room)
    X = hard_rows(kind, np.random.default_rng(d), 901, d)
    search = StripSearch(X, 130, aligned)
    assert (search._rows.band > 1) == (len(search._rows.fine.words) == 0) == (room == 0)
    pruned = [check_slacks(X, centers, search) for centers in lloyd_steps(X, search, 130, 6)]
    assert kind != "plain" or pruned[-1] > 0.5


def test_rows_that_have_strayed_are_sorted_again():
    X = np.random.default_rng(0).random((6000, 12), np.float32)
    search, orders = StripSearch(X, 40, aligned), set()
    for centers in lloyd_steps(X, search, 40, 20):
        check_slacks(X, centers, search)
        orders.add(search._rows.order.tobytes())
    assert len(orders) > 2


@pytest.mark.parametrize("kind", ["plain", "map", "fill", "epoch", "tiny", "outlier"])
def test_deadlines_hold(kind):
    X = hard_rows(kind, np.random.default_rng(1), 5001, 4)
    search = DirectSearch(X, aligned)
    for centers in lloyd_steps(X, search, 11, 8):
        skipped = check_deadlines(X, centers, search)
    assert skipped > 0.4


@pytest.mark.parametrize("dtype", ["uint8", "int16", "float32", "float64"])
def test_one_search_of_many_centres(dtype):
    X = blobs(np.random.default_rng(2), 333, 131, dtype)
    search = StripSearch(X, 150, None)
    centers = X[:150].astype(float) + 0.25
    search.step(read_only(centers))
    np.testing.assert_array_equal(search.labels(), brute_distances(X, centers).argmin(axis=1))


def retreating_centres(per_clump):
    """Clumps of rows on a line, and steps in which each one's centres make for the next.

    A lead then shrinks by just what the bounds allow for. The last steps change every label.
    """
    clumps = np.c_[100.0 * np.arange(20), np.zeros(20)]
    centers = np.vstack([np.add(clumps, (20, 0.01 * twin)) for twin in range(per_clump)])
    return np.repeat(clumps, LANES32, axis=0), [np.add(centers, (3 * step, 0)) for step in range(13)]


@pytest.mark.parametrize("per_clump", [1, 2])
@pytest.mark.parametrize("room", [0, 1e9])
def test_slacks_allow_for_own_centres_that_retreat(monkeypatch, per_clump, room):
    """With one centre a strip is skipped, and owes. With two it is screened, and pays."""
    monkeypatch.setattr(strip_search, "_room", lambda *_: room)
    X, steps = retreating_centres(per_clump)
    search = StripSearch(X, 250, aligned)
    pruned = []
    for centers in steps:
        search.step(read_only(centers))
        pruned.append(check_slacks(X, centers, search))
    assert pruned[3] > 0.6


def test_the_clock_allows_for_two_centres_that_move():
    X, steps = retreating_centres(1)
    search = DirectSearch(X, aligned)
    left = []
    for centers in steps:
        search.step(read_only(centers))
        left.append(check_deadlines(X, centers, search))
    assert left[3] == 1


def test_deadlines_allow_for_cancellation_far_from_the_origin():
    rng = np.random.default_rng(3)
    X = rng.normal(size=(3000, 3))
    X[::3] += 200
    search = DirectSearch(X, aligned)
    for centers in lloyd_steps(X, search, 12, 3):
        assert check_deadlines(X, centers, search) > 0.5


@pytest.mark.parametrize(("offset", "fill"), [(0, -3.4e38), (5e6, 0)])
@pytest.mark.parametrize("steps_on_fill", [1, 3])
def test_strips_prune_again_once_the_centres_have_left_a_fill_value(offset, fill, steps_on_fill):
    X = blobs(np.random.default_rng(4), 2001, 3) + np.float32(offset)
    X[1000:] = fill
    search = StripSearch(X, 130, aligned)
    for first in [960] * steps_on_fill + [871] * 3:
        centers = X[first : first + 130].astype(np.float64)
        search.step(read_only(centers))
        pruned = check_slacks(X, centers, search)
    assert pruned > 0.4


@pytest.mark.parametrize("k", [5, 130])
def test_wild_rows_that_differ_in_one_feature_get_their_own_labels(k):
    X = blobs(np.random.default_rng(5), 700, 3)
    X[400:] = 1e30
    X[400:, 2] *= np.random.default_rng(5).choice([-1, 1], 300)
    centers = np.vstack([X[: k - 2], [1e30, 1e30, 1e30], [1e30, 1e30, -1e30]])
    search = DirectSearch(X, None) if k == 5 else StripSearch(X, k, None)
    search.step(read_only(centers))
    np.testing.assert_array_equal(search.labels(), brute_distances(X, centers).argmin(axis=1))
