"""What BIRCH, CURE, ROCK and CHAMELEON all promise, and the hard inputs."""

import multiprocessing
from functools import partial

import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.estimator_checks import check_estimator

from gpuclust import CURE, DIANA, ROCK, Agglomerative, Birch, Chameleon
from gpuclust.bench.shapes import noisy_shapes
from tests.reference import same_partition

NUMERIC = {"Birch": Birch, "CURE": partial(CURE, random_state=0), "Chameleon": Chameleon}


@pytest.fixture(params=NUMERIC)
def estimator(request):
    return NUMERIC[request.param]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("model", [Birch(), CURE(), ROCK(), Chameleon()], ids=repr)
def test_scikit_learns_checks(model):
    excused = {"check_clustering": "Its blobs repeat no value, so as categories they have no neighbours."}
    check_estimator(model, expected_failed_checks=excused if isinstance(model, ROCK) else None)


def test_every_backend_gives_the_same_labels(estimator, backend):
    X = noisy_shapes(300)[0].astype(np.float32)
    model = estimator(5, backend=backend).fit(X)
    np.testing.assert_array_equal(model.labels_, estimator(5, backend="cpu").fit_predict(X), strict=True)
    assert (model.backend_, model.n_clusters_, model.labels_.dtype) == (backend.name, 5, np.int32)


@pytest.mark.parametrize("model", [*NUMERIC.values(), ROCK])
def test_a_backends_own_arrays_stay_there(model, backend):
    X = backend.asarray(np.repeat([[2.0, 3], [2, 4], [20, 30], [21, 30]], 4, axis=0))
    labels = model(2, backend=backend).fit_predict(X)
    assert backend.owns(labels)
    assert not set(backend.to_host(labels)[:8]) & set(backend.to_host(labels)[8:])


def test_units_and_threads_do_not_matter(estimator, monkeypatch):
    X = noisy_shapes(4000)[0]
    labels = estimator(5).fit_predict(X)
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    for factor in (2.0**-300, 2.0**300):
        np.testing.assert_array_equal(estimator(5).fit_predict(X * factor), labels)


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("model", [*NUMERIC.values(), ROCK, Agglomerative, DIANA])
def test_a_forked_child_fits_too(model):
    X, fit = np.random.default_rng(0).integers(4, size=(1000, 6)), model(3, backend="cpu").fit_predict
    labels = fit(X)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        np.testing.assert_array_equal(pool.apply_async(fit, [X]).get(60), labels)


def map_coordinates(rng):
    truth = rng.integers(4, size=3000)
    return (100 * np.column_stack(np.divmod(truth, 2)) + rng.normal((5e5, 5e6), 5, (3000, 2))).astype(
        "f4"
    ), truth


def half_at_the_origin(rng):
    X, truth = map_coordinates(rng)
    X[::2], truth[::2] = 0, 4
    return X, truth


def fill_values(rng):
    truth = rng.choice(3, 5000, p=[0.1, 0.45, 0.45])
    return np.where(truth[:, None], rng.normal(100 * truth[:, None], 5, (5000, 2)), -3.4e38).astype(
        "f4"
    ), truth


def small_far_group(rng):
    truth = np.repeat([0, 1, 2], [2500, 2000, 30])
    return rng.normal(np.array([0, 12, 90])[truth, None], 1, (len(truth), 2)), truth


def one_column_varies(rng):
    truth = rng.integers(2, size=400)
    return np.asfortranarray(np.column_stack([rng.normal(40 * truth), np.full(400, 1.7e9)]), ">f8"), truth


def wide(rng):
    truth = rng.integers(3, size=40)
    return rng.normal(3 * truth[:, None], 1, (40, 5000)), truth


@pytest.mark.parametrize(
    "make", [map_coordinates, half_at_the_origin, fill_values, small_far_group, one_column_varies, wide]
)
def test_hard_inputs(estimator, make):
    X, truth = make(np.random.default_rng(0))
    X.flags.writeable = False
    model = estimator(truth.max() + 1).fit(X)
    assert same_partition(model.labels_, truth)
    if hasattr(model, "predict"):
        np.testing.assert_array_equal(model.predict(X), model.labels_)


def test_masked_rows_are_left_out(estimator):
    X = np.ma.masked_equal([[0], [1], [-9999], [2], [50], [51], [52]], -9999)
    assert estimator(2).fit_predict(X).tolist() == [0, 0, -1, 0, 1, 1, 1]
    with pytest.raises(ValueError, match="NaN at row 2, column 0"):
        estimator(2).fit(X.astype(float).filled(np.nan))


def test_too_few_rows(estimator):
    with pytest.warns(ConvergenceWarning, match="Found 3 clusters, not n_clusters=5"):
        labels = estimator(5).fit_predict([[0.1, 1], [0.7, 1], [3, 3]] * 20)
    assert labels.tolist() == [0, 1, 2] * 20
    assert estimator(1).fit_predict([[4]]).tolist() == [0]
    with pytest.raises(ValueError, match="n_clusters=3 is more than the rows"):
        estimator(3).fit([[0], [1]])


@pytest.mark.parametrize(
    ("model", "name", "value"),
    [
        *((model, "n_clusters", 0) for model in (Birch, CURE, ROCK, Chameleon)),
        *((Birch, *bad) for bad in [("threshold", -1), ("max_subclusters", 2), ("branching_factor", 3)]),
        *(
            (CURE, *bad)
            for bad in [("shrink", 2), ("n_representatives", 0), ("sample_size", 1), ("n_partitions", 0)]
        ),
        *((ROCK, *bad) for bad in [("theta", 0), ("theta", 1.5), ("kind", "sets"), ("min_size", 0.5)]),
        *((Chameleon, *bad) for bad in [("alpha", np.nan), ("n_neighbors", 0), ("partition_size", 0)]),
    ],
)
def test_a_bad_parameter_is_named(model, name, value):
    with pytest.raises(ValueError, match=name):
        model(**{name: value}).fit(np.eye(6))
