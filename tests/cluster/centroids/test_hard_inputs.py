"""Inputs on which other libraries' K-means goes wrong, for K-means and ISODATA on every backend."""

import multiprocessing
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import ConvergenceWarning

from gpuclust import ISODATA, KMeans
from tests.reference import same_partition

pytestmark = pytest.mark.parametrize("kind", [KMeans, ISODATA])


def groups(centers, sd, n=160, dtype=np.float32):
    truth = np.arange(n) % len(centers)
    return (
        np.array(centers, float)[truth] + sd * np.random.default_rng(0).normal(size=(n, len(centers[0])))
    ).astype(dtype), truth


def check_groups(kind, backend, X, truth):
    model = kind(len(set(truth)), random_state=0, backend=backend).fit(X)
    assert same_partition(model.labels_, truth)
    np.testing.assert_array_equal(model.predict(X), model.labels_)
    means = [X[model.labels_ == j].astype(float).mean(axis=0) for j in range(model.n_clusters_)]
    np.testing.assert_allclose(model.cluster_centers_, means, rtol=1e-13)


MAP = [[500_000 + east, 5_000_000 + north] for east in (0, 100) for north in (0, 100)]


def test_map_coordinates(kind, backend):
    check_groups(kind, backend, *groups(MAP, 5))


def test_map_coordinates_and_the_origin(kind, backend):
    X, truth = groups(MAP, 5)
    X[80:], truth[80:] = 0, 4
    check_groups(kind, backend, X, truth)


def test_a_fill_value(kind, backend):
    X, truth = groups([[100, 100], [200, 200]], 3)
    X[::10], truth[::10] = -3.4e38, 2
    check_groups(kind, backend, X, truth)


def test_a_float64_fill_value_adds_no_error(kind, backend):
    count = 13  # The rounded sum of that many, divided, misses the value.
    X = groups([[100, 100], [200, 200]], 3, n=60, dtype=float)[0]
    plain = kind(2, random_state=0).fit(X)
    model = kind(3, random_state=0, backend=backend).fit(np.vstack([X, np.full((count, 2), -3.4e38)]))
    assert model.inertia_ == pytest.approx(plain.inertia_)
    assert getattr(model, "max_std_", 0) < 10


def test_large_offsets(kind, backend):
    model = kind(1, backend=backend).fit([[1.7e9]])
    assert model.transform(1.7e9 + np.array([[1], [5], [20]])).ravel().tolist() == [1, 5, 20]


def test_eight_million_values_have_their_float64_means(kind):
    X = groups([[50], [200]], 5, n=8_000_000)[0]
    centers = kind(2, init=[[0], [255]], backend="cpu").fit(X).cluster_centers_
    np.testing.assert_allclose(
        centers.ravel(), X.reshape(-1, 2).T.copy().mean(axis=1, dtype=float), rtol=1e-13
    )


def test_masked_rows_are_left_out(kind, backend):
    X, truth = groups([[0, 0], [50, 50]], 1, n=40)
    X[5, 1] = X[11] = -9999
    model = kind(2, random_state=0, backend=backend).fit(np.ma.masked_equal(X, -9999))
    assert np.flatnonzero(model.labels_ < 0).tolist() == [5, 11]
    assert same_partition(np.delete(model.labels_, [5, 11]), np.delete(truth, [5, 11]))
    assert model.cluster_centers_.min() > -1


@pytest.mark.parametrize("bad", [np.nan, np.inf, -1e200])
def test_bad_values_are_named(kind, backend, bad):
    X = np.ma.masked_array(np.ones((9, 3)), np.arange(27).reshape(9, 3) == 4)
    X[6, 2] = bad
    with pytest.raises(ValueError, match="row 6, column 2"):
        kind(2, backend=backend).fit(X)


def test_types_and_layouts_change_nothing(kind):
    X = groups([[30, 200], [220, 40], [250, 250]], 2, dtype=float)[0].round().clip(0, 255)
    frozen = X.copy()
    frozen.flags.writeable = False
    forms = [
        X.astype(each) for each in ("uint8", "int16", "uint32", "int64", "float16", ">f8", ">u2", object)
    ]
    forms += [
        frozen,
        np.asfortranarray(X),
        np.repeat(X, 2, axis=1)[:, ::2],
        X.tolist(),
        pd.DataFrame(X).astype("Int32"),
    ]
    plain = kind(3, random_state=0).fit(X).cluster_centers_
    for form in forms:
        np.testing.assert_array_equal(kind(3, random_state=0).fit(form).cluster_centers_, plain)
    np.testing.assert_array_equal(X, frozen)
    assert sorted(kind(3, random_state=0).fit(X > 128).cluster_centers_.tolist()) == [[0, 1], [1, 0], [1, 1]]


@pytest.mark.parametrize("init", ["k-means++", "random", "maxmin"])
def test_three_distinct_rows(kind, backend, init):
    X = np.tile([[0.1, 0.7], [0.3, 0.2], [0.9, 1.1]], (7, 1))
    model = kind(5, init=init, random_state=0, backend=backend)
    if kind is KMeans:
        with pytest.warns(ConvergenceWarning, match="Found 3 clusters.*distinct rows"):
            model.fit(X)
    else:
        model.fit(X)
    assert same_partition(model.labels_, np.arange(21) % 3)
    assert (model.n_clusters_, model.labels_.max(), len(model.cluster_centers_)) == (3, 2, 3)
    assert model.n_iter_ < 10


def test_degenerate_shapes(kind, backend):
    assert kind(1, backend=backend).fit([[3, 4]]).cluster_centers_.tolist() == [[3, 4]]
    constant = kind(2, random_state=0, backend=backend).fit([[0, 7], [1, 7], [30, 7], [31, 7]])
    assert sorted(constant.cluster_centers_.tolist()) == [[0.5, 7], [30.5, 7]]
    for X, message in [
        (np.eye(2), "more than the rows"),
        (np.empty((0, 2)), "0 sample"),
        (np.ones(5), "2D array"),
    ]:
        with pytest.raises(ValueError, match=message):
            kind(3, backend=backend).fit(X)


def test_very_wide_rows(kind):
    check_groups(kind, "cpu", *groups(np.eye(3, 5000) * 90, 0.1, n=37))


@pytest.mark.parametrize(
    "options",
    [
        {"max_iter": 0},
        {"tol": -1},
        {"tol": np.nan},
        {"init": "best"},
        {"init": np.eye(2, 5)},
        {"init": [1, 2]},
        {"init": np.ma.masked_equal(np.eye(2, 4), 1)},
        {"checkpoint": "no/such/folder.npz"},
        {"backend": "gpu"},
        {"random_state": "x"},
    ],
    ids=str,
)
def test_bad_parameters_are_named(kind, options):
    with pytest.raises(ValueError, match=next(iter(options))):
        kind(2, **options).fit(np.eye(4))


def test_a_start_with_other_columns_is_refused(kind):
    table = pd.DataFrame({"east": [0, 1, 9], "north": [5, 6, 70]})
    assert kind(2, init=table[1:]).fit(table).labels_.tolist() == [0, 0, 1]
    with pytest.raises(ValueError, match="init has the columns"):
        kind(2, init=table[["north", "east"]][1:]).fit(table)


def test_parameters_of_a_narrow_type_do_not_wrap_around(kind):
    X = np.random.default_rng(0).normal(size=(300, 2))
    narrow, plain = (kind(as_(130), max_iter=as_(255), random_state=0).fit(X) for as_ in (np.uint8, int))
    np.testing.assert_array_equal(narrow.labels_, plain.labels_)


def test_a_text_column_is_named(kind):
    with pytest.raises(ValueError, match="Column 'town'"):
        kind(1).fit(pd.DataFrame({"size": [1, 2], "town": ["Olinda", "Recife"]}))


def fitted_bits(kind):
    X = np.random.default_rng(0).normal(size=(60_000, 20)).astype(np.float32)
    model = kind(70, random_state=0, max_iter=5, backend="cpu").fit(X)
    return model.labels_.tobytes(), model.cluster_centers_.tobytes(), model.inertia_


def test_threads_change_no_bit(kind, monkeypatch):
    expected = fitted_bits(kind)
    for threads in "13":
        monkeypatch.setenv("OMP_NUM_THREADS", threads)
        assert fitted_bits(kind) == expected
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(fitted_bits, [kind] * 2)) == [expected] * 2


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_fork_changes_no_bit(kind):
    expected = fitted_bits(kind)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(fitted_bits, [kind]).get(120) == expected


def test_ctrl_c_stops_a_fit(kind):
    X = np.random.default_rng(0).random((50_000, 20), np.float32)
    kind(70, max_iter=2).fit(X[:500])
    endless = (
        KMeans(70, init="random", n_init=5000, tol=0)
        if kind is KMeans
        else ISODATA(70, tol=0, max_iter=10**6)
    )
    threading.Timer(0.5, signal.raise_signal, [signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        endless.fit(X)


def test_fill_values_do_not_hide_other_data_from_a_checkpoint(kind, tmp_path, monkeypatch):
    X, model = np.array([[-3.4e38], [1], [2], [9]]), kind(2, checkpoint=tmp_path / "fit.npz", random_state=0)
    with monkeypatch.context() as patch:
        patch.setattr(kind, "_keep", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            model.fit(X)
    X[3] = 700
    with pytest.raises(ValueError, match="other data"):
        model.fit(X)
