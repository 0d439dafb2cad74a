"""A few rows far beyond all others change no other row's class, unless the algorithm says so."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

from gpuclust import (
    CURE,
    ISODATA,
    ROCK,
    Birch,
    Chameleon,
    Leader,
    Signatures,
    choose_k,
    load,
    plots,
    save,
    silhouette,
    sse,
    stream,
)
from gpuclust.data.far_groups import tame_rows
from gpuclust.stats.scaling import Scaling
from tests.reference import same_partition

#: Each spoils some rows: the share of them (at least one), the columns, and their values.
SPOILERS = {
    "one fill cell": (0, [0], lambda rng, shape: -9999),
    "a slipped point": (0, [1], lambda rng, shape: 250),
    "whole fill rows": (0.03, [0, 1], lambda rng, shape: -3.4e38),
    "saturated cells": (0.03, [1], lambda rng, shape: 65535),
    "all different": (
        0.03,
        [0, 1],
        lambda rng, shape: rng.normal(size=shape) * 10 ** rng.uniform(6, 30, shape),
    ),
}


def four_groups(n):
    truth = np.arange(n) % 4
    corners = np.array([[20, 20], [30, 20], [20, 30], [30, 30]])
    return corners[truth] + np.random.default_rng(0).normal(size=(n, 2)), truth


def spoiled(X, spoiler):
    """X with wild rows, the first among them, and their numbers."""
    share, columns, values = SPOILERS[spoiler]
    rng, X = np.random.default_rng(1), X.copy()
    rows = np.append(0, 1 + np.sort(rng.choice(len(X) - 1, min(int(share * len(X)), 100), replace=False)))
    X[np.ix_(rows, columns)] = values(rng, (len(rows), len(columns)))
    return X, rows


@pytest.mark.parametrize("spoiler", SPOILERS)
@pytest.mark.parametrize("n", [20, 2000, 21_000])
def test_isodata_gives_the_bits_of_the_other_rows_alone(n, spoiler):
    X, rows = spoiled(np.random.default_rng(0).uniform(20, 30, (n, 2)), spoiler)
    model, clean = ISODATA(4).fit(X), ISODATA(4).fit(np.delete(X, rows, axis=0))
    assert_array_equal(np.flatnonzero(model.predict(X, reject_wild=True) < 0), rows)
    assert model.labels_.min() == 0
    assert_array_equal(np.delete(model.labels_, rows), clean.labels_)
    assert_allclose(model.cluster_centers_, clean.cluster_centers_, rtol=1e-15)
    assert model.inertia_ == pytest.approx(clean.inertia_) == -model.score(X)
    assert_array_equal(model.predict(X), model.labels_)


@pytest.mark.parametrize("options", [{}, {"max_std": 2, "min_distance": 4}], ids=str)
def test_isodata_on_every_backend_streamed_and_saved(backend, options, tmp_path):
    X, truth = four_groups(200)
    X[[7, 150], [0, 1]] = -9999, -3.4e38
    truth[[7, 150]] = -1
    model = ISODATA(5, random_state=0, backend=backend, **options).fit(stream(np.array_split(X, 2)))
    assert same_partition(model.predict(X, reject_wild=True), truth)
    assert model.n_clusters_ == 4
    save(model, tmp_path / "model.npz")
    assert_array_equal(load(tmp_path / "model.npz").predict(X), model.labels_)


def test_the_end_of_a_long_tail_and_new_far_rows_join_the_nearest_class():
    populations = np.array([1410, 1400, *np.geomspace(335, 36, 38)])[:, None]
    model = ISODATA(3).fit(populations)
    top = model.cluster_centers_.argmax()
    assert model.cluster_centers_.max() < 335
    assert model.labels_[:3].tolist() == model.predict([[335], [5000], [1e9]]).tolist() == [top] * 3


@pytest.mark.parametrize("table", [np.asarray, partial(pd.DataFrame, columns=["a", "b"])])
def test_measures_of_a_model_leave_out_its_wild_rows(table):
    X, rows = spoiled(four_groups(200)[0], "saturated cells")
    model, tame = ISODATA(4).fit(table(X)), np.delete(X, rows, axis=0)
    assert sse(table(X), model) == pytest.approx(model.inertia_)
    assert_allclose(Signatures.from_labels(table(X), model).means, model.cluster_centers_)
    assert silhouette(table(X), model) == pytest.approx(silhouette(tame, np.delete(model.labels_, rows)))


@pytest.mark.parametrize("away", [15, 60, 100, 1e4])
@pytest.mark.parametrize("n", [2000, 100_000])
def test_isodata_finds_small_classes_that_stand_apart(n, away):
    X, truth = four_groups(n)
    X[:25] += [-away, 20] - np.round(X[:25], -1) + [20, 0]
    X[25:50] = X[:25] + np.array([0, 14 if away == 60 else 40])
    X[50] = -3.4e38
    truth[:25], truth[25:50], truth[50] = 4, 5, -1
    assert same_partition(ISODATA(4).fit(X).predict(X, reject_wild=True), truth)


def test_a_fill_value_in_half_of_the_rows_is_one_more_group():
    X, truth = four_groups(800)
    X[:400, 0], truth[:400] = -3.4e38, 4
    assert same_partition(ISODATA(4).fit(X).labels_, truth)


def test_a_large_far_group_counts_toward_the_target():
    X = np.random.default_rng(0).random((1000, 2))
    X[:100] += 500
    model = ISODATA(3).fit(X)
    assert (model.n_clusters_, np.count_nonzero(model.labels_ == model.labels_[0])) == (3, 100)


@pytest.mark.parametrize(
    "model",
    [Birch(4), CURE(4, random_state=0), Chameleon(4), Leader()],
    ids=lambda model: type(model).__name__,
)
@pytest.mark.parametrize("spoiler", SPOILERS)
def test_other_estimators(model, spoiler):
    X, rows = spoiled(four_groups(400)[0], spoiler)
    labels = np.delete(clone(model).fit(X).labels_, rows)
    assert same_partition(labels, clone(model).fit(np.delete(X, rows, axis=0)).labels_)


@pytest.mark.parametrize("cells", [int, str])
@pytest.mark.parametrize("value", [-9999, 11])
def test_rock_reads_baskets_with_a_slip_as_baskets(cells, value):
    truth = np.arange(150) % 3
    liked = np.arange(60) // 8 == truth[:, None]
    X = (np.random.default_rng(0).random(liked.shape) < np.where(liked, 0.85, 0.01)).astype(int)
    clean = ROCK(3).fit(X).labels_
    X[0, 0] = value
    model = ROCK(3).fit(X.astype(cells))
    assert (model.kind_, model.n_clusters_) == ("baskets", 3)
    assert same_partition(model.labels_[1:], clean[1:])
    assert_array_equal(model.predict(X.astype(cells)), ROCK(3).fit(X != 0).predict(X != 0))


@pytest.mark.parametrize("spoiler", SPOILERS)
def test_choose_k(spoiler):
    X, rows = spoiled(four_groups(200)[0], spoiler)
    choice = choose_k(X, range(1, 8))
    assert (choice.k, choice.n_wild) == (4, len(rows))


@pytest.mark.parametrize("method", ["minmax", "zscore"])
@pytest.mark.parametrize("spoiler", SPOILERS)
def test_scaling_goes_by_the_other_values(method, spoiler):
    X, rows = spoiled(four_groups(400)[0], spoiler)
    wide = np.linspace(0, 1e6, 400)[:, None]  # Beside it, no row is far.
    ours, clean = Scaling(method).fit(np.hstack([X, wide])), Scaling(method).fit(np.delete(X, rows, axis=0))
    columns = SPOILERS[spoiler][1]
    assert_allclose(ours.offset_[columns], clean.offset_[columns])
    assert_allclose(ours.factor_[columns], clean.factor_[columns])


@pytest.mark.parametrize("spoiler", SPOILERS)
def test_a_scatter_shows_the_other_rows(spoiler):
    figure = pytest.importorskip("matplotlib.figure").Figure()
    X, truth = four_groups(200)
    ax = plots.clusters(spoiled(X, spoiler)[0], truth, ax=figure.add_subplot())
    assert 10 < min(*ax.get_xlim(), *ax.get_ylim()) < max(*ax.get_xlim(), *ax.get_ylim()) < 40
    assert "outside" in ax.get_title("left")


def test_long_tails_sparse_values_and_far_populations_are_not_wild():
    rng = np.random.default_rng(0)
    sparse = rng.normal(100, 30, (5000, 1)) * (rng.random((5000, 1)) < 0.03)
    sparse[0] = 1
    population = np.vstack([rng.normal(size=(900, 2)), rng.uniform(-1000, 1000, (100, 2))])
    for X in (rng.lognormal(size=(5000, 3)), rng.exponential(size=(300, 1)), sparse, population):
        assert tame_rows(X).all()


@pytest.mark.parametrize("values", [[400] * 6, [400, 450, 1000, 2550, 65535, -300]])
def test_isodata_finds_bad_cells_that_lie_no_further_out_than_clouds(backend, values, tmp_path):
    rng = np.random.default_rng(0)
    X = np.vstack([rng.uniform(30, 130, (950, 6)), rng.uniform(130, 255, (50, 6))])
    clean = ISODATA(3).fit(X[6:], sample_weight=np.full(994, 10))
    X[range(6), range(6)] = values
    model = ISODATA(3, backend=backend).fit(X, sample_weight=np.where(np.arange(1000) < 6, 1, 10))
    assert clean.fence_radii_ is None
    assert_array_equal(model.labels_[6:], clean.labels_)
    save(model, tmp_path / "model.npz")
    wild = load(tmp_path / "model.npz").predict(X, reject_wild=True) < 0
    assert np.flatnonzero(wild).tolist() == list(range(6))
