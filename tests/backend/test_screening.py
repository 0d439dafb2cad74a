"""The screened searches of the CPU and the card: right on hard rows, and screening on easy ones."""

from dataclasses import replace
from unittest.mock import Mock

import numpy as np
import pytest

from gpuclust.backend import screening
from gpuclust.backend.cpu import screened
from gpuclust.backend.cpu.coding import Coding
from gpuclust.backend.cuda import screened as card_screens
from gpuclust.backend.dispatch import get_backend
from gpuclust.backend.metrics import EUCLIDEAN, SQEUCLIDEAN, Metric
from gpuclust.backend.portable import Backend
from gpuclust.backend.screening import Question
from tests.backend.test_search import check_cheapest, check_nearest, check_within
from tests.conftest import CARDS, make_backend

COSINE = Metric("cosine", "square", divisor=2.0)
FILL = -3.4e38


@pytest.fixture(params=["cpu", *CARDS])
def tuned(request, monkeypatch):
    """A backend that screens even small searches, and tries its screens first."""
    monkeypatch.setattr(screened, "_LEAST_WORK", 0)
    monkeypatch.setattr(screening, "_TRIED_FROM", 200)
    return make_backend(request.param, request)


def table(kind, n=230, d=100):
    rng = np.random.default_rng(n + d)
    X = rng.normal(size=(n, d))
    if kind == "equal rows":
        X[rng.random(n) < 0.6] = 0
    elif kind == "ties":
        X = (X > 1.8).astype(float)
    elif kind == "fill rows":
        X[::4], X[1], X[2, 0] = FILL, -FILL, -FILL
    elif kind == "fill column":
        X[: 2 * n // 3, 3], X[-1, 3] = FILL, -FILL
    elif kind == "far clumps":
        X += 1e9 * rng.normal(size=(3, d))[np.arange(n) % 3]
    elif kind == "all sizes":
        X *= 10.0 ** rng.integers(-170, 110, size=(n, 1))
    elif kind == "tiny":
        X *= 1e-162
    return X


KINDS = ["normal", "equal rows", "ties", "fill rows", "fill column", "far clumps", "all sizes", "tiny"]


@pytest.mark.parametrize("kind", KINDS)
def test_hard_rows(tuned, kind):
    X, own = table(kind), np.arange(230)
    check_nearest(tuned, X, X, EUCLIDEAN, 5, (own, own))
    check_nearest(tuned, X[:70] * 1.001, X, COSINE, 1)
    check_within(tuned, X[:70], X, EUCLIDEAN, 6)


@pytest.mark.parametrize("kind", ["normal", "equal rows", "fill rows"])
def test_a_radius_for_every_row_sweeps_each_pair_once(kind, monkeypatch):
    monkeypatch.setattr(screened, "_LEAST_WORK", 0)
    mirrored = Mock(wraps=screened._select_mirrored)
    monkeypatch.setattr(screened, "_select_mirrored", mirrored)
    check_within(get_backend("cpu"), table(kind), table(kind), EUCLIDEAN, 6)
    assert mirrored.called


@pytest.mark.parametrize("kind", ["normal", "ties", "far clumps", "fill rows"])
def test_cheapest_other(tuned, kind):
    means, rng = table(kind, 130, 40), np.random.default_rng(0)
    cost = 0.5 / rng.integers(1, 4, size=130), rng.integers(2, size=130) * 0.3
    groupings = [np.arange(130), 2**60 - (np.arange(130) < 127)]
    check_cheapest(tuned, means, SQEUCLIDEAN, cost, np.arange(130), groupings)
    check_cheapest(tuned, means, SQEUCLIDEAN, cost, np.arange(30, 130), groupings[:1])
    check_cheapest(tuned, means, EUCLIDEAN, None, np.arange(130), groupings[1:])


@pytest.mark.parametrize("unit", [1e-290, 1, 1e25])
def test_weights(tuned, unit):
    X = table("normal", 130, 131) + 1e12
    metric = replace(EUCLIDEAN, weights=unit * 10.0 ** np.linspace(-4, 4, 131))
    check_nearest(tuned, X, X, metric, 3)
    check_within(tuned, X, X, metric, 3)


@pytest.mark.parametrize(("dtype", "other"), [("float32", "float32"), ("uint8", "float64")])
def test_stored_types(tuned, dtype, other):
    X = np.abs(table("normal", 170, 97) * 50).clip(0, 255)
    check_nearest(tuned, X[:70].astype(other), X[70:].astype(dtype), EUCLIDEAN, 3)


def test_lists_that_overflow(tuned):
    """700 rows all but tie as seen from the middle, which is more than any first list holds."""
    sphere = table("normal", 700, 97)
    sphere /= np.linalg.norm(sphere, axis=1, keepdims=True)
    queries = np.vstack([1e-7 * table("normal", 40, 97), sphere[:30]])
    check_nearest(tuned, queries, sphere, EUCLIDEAN, 2)
    check_within(tuned, queries, sphere, EUCLIDEAN, 300)


def test_batches_of_pairs_are_bounded(tuned, monkeypatch):
    monkeypatch.setattr(tuned, "block_elements", 1 << 9)
    check_within(tuned, table("normal", 70, 30), table("normal", 130, 30), SQEUCLIDEAN, 20)


def on_the_bound(d=128):
    """Coding takes almost half a step from every feature of both rows, and all of it along their difference.

    So the codes of query i and row i are as much further apart than the rows as the bound allows.
    """
    rng = np.random.default_rng(0)
    signs, codes = rng.choice([-1.0, 1.0], (70, d)), rng.integers(-100, 100, (70, d))
    queries, rows = codes + signs * (9 - 0.49), codes - signs * (9 - 0.49)
    queries[:, 0] = rows[:, 0] = 127
    return queries, np.vstack([rows, np.zeros((200, d))])


def test_pairs_on_the_bound_are_kept(tuned):
    check_within(tuned, *on_the_bound(), EUCLIDEAN, 0)


def test_pairs_on_the_bound_are_lost_once_it_is_cut(tuned, monkeypatch):
    """So the test above can fail."""
    side, margin = Coding.side, card_screens.code_margin

    def cut_side(*given, **named):
        whole = side(*given, **named)
        return whole._replace(misses=whole.misses * np.float32(0.7))

    monkeypatch.setattr(Coding, "side", cut_side)
    monkeypatch.setattr(card_screens, "code_margin", lambda d: margin(d)._replace(slope=0, weight=0.05))
    with pytest.raises(AssertionError):
        check_within(tuned, *on_the_bound(), EUCLIDEAN, 0)


def test_rows_near_a_plane_are_left_to_the_tree():
    rng = np.random.default_rng(0)
    full, flat = rng.normal(size=(3000, 40)), rng.normal(size=(3000, 2)) @ rng.normal(size=(2, 40))
    assert [get_backend("cpu").index(X, EUCLIDEAN).repays(3000) for X in (full, flat)] == [True, False]


@pytest.mark.parametrize("kind", ["normal", "fill rows"])
def test_each_screen_is_certain_of_ordinary_rows(tuned, kind):
    X = table(kind)
    ordinary = X[np.abs(X).max(axis=1) < 10]
    X = np.vstack([ordinary, X[:20]])
    radii = np.sort(Backend().pairwise(ordinary, X, EUCLIDEAN), axis=1)[:, 4]
    index, question = tuned.index(tuned.asarray(X), EUCLIDEAN), Question(tuned.asarray(ordinary), k=5)
    for screen in index.kept_screens(question):
        assert screen.nearest(question, False)[1].mean() > 0.95
        assert screen.within(question._replace(radii=tuned.asarray(radii)), False)[1].all()


def test_far_clumps_get_screens_of_their_own(tuned):
    X = table("normal", 300)
    X[::3] += 1e12
    index = tuned.index(tuned.asarray(X), EUCLIDEAN)
    index.unscreened = None  # Any use of it fails.
    found = index.nearest(index.rows, 2)
    np.testing.assert_array_equal(tuned.to_host(found.indices)[:, 0], np.arange(300))
