"""Mixtures, fuzzy c-means and maps against R, scikit-learn and their definitions."""

import numpy as np
import pytest
import sklearn.mixture
from sklearn.datasets import load_iris

from gpuclust import SOM, FuzzyCMeans, GaussianMixture, KMeans
from tests.reference import family_cases

KINDS = ["full", "tied", "diag", "spherical"]
IRIS, SPECIES = load_iris(return_X_y=True)


def test_mclusts_steps_and_result(data):
    cases = list(family_cases(data, "gmm"))
    assert len(cases) >= 8
    for X, case in cases:
        params, expected = case["params"], case["expected"]
        model = GaussianMixture(
            params["k"], covariance_type=params["covariance_type"], init=params["init_labels"], reg_covar=0
        )
        for step, value in enumerate(expected["loglik_by_step"]):
            model.set_params(tol=0, max_iter=step).fit(X)
            assert model.log_likelihood_ == pytest.approx(value, rel=1e-10), case["id"]
        model.set_params(tol=1e-14, max_iter=20_000).fit(X)
        assert model.log_likelihood_ == pytest.approx(expected["loglik"], rel=1e-9), case["id"]
        assert model.bic(X) == pytest.approx(-expected["bic_mclust"], rel=1e-9)
        np.testing.assert_allclose(model.means_, expected["means"], rtol=1e-5, atol=1e-5)
        np.testing.assert_array_equal(model.labels_, expected["labels"])


@pytest.mark.filterwarnings("ignore:.*far beyond", "ignore:.*passed over")
def test_the_choice_by_bic_reaches_mclusts(data):
    for X, case in family_cases(data, "gmm_select"):
        if case["id"].endswith("four"):
            models = [GaussianMixture(range(1, 7), covariance_type=kind, random_state=0) for kind in KINDS]
            best = min(model.fit(X).bic(X) for model in models)
            assert best <= -case["expected"]["bic_mclust"] + 0.5, case["id"]


def test_the_default_tolerance_does_not_stop_short(data):
    for X, case in family_cases(data, "gmm"):
        params = case["params"]
        model = GaussianMixture(params["k"], covariance_type=params["covariance_type"])
        model.set_params(init=params["init_labels"]).fit(X)
        assert model.log_likelihood_ > case["expected"]["loglik"] - 0.05, case["id"]


def test_e1071s_objective(data):
    cases = list(family_cases(data, "fuzzy_cmeans"))
    assert cases
    for X, case in cases:
        params, expected = case["params"], case["expected"]
        model = FuzzyCMeans(params["k"], m=params["m"], init=params["init_centers"], tol=0, max_iter=5000)
        assert model.fit(X).objective_ == pytest.approx(expected["objective"], rel=1e-9), case["id"]
        np.testing.assert_allclose(model.cluster_centers_, expected["centers"], rtol=1e-5, atol=1e-5)
        np.testing.assert_allclose(model.predict_proba(X[:20]), expected["memberships_first20"], atol=1e-5)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("kind", KINDS)
def test_scikit_learns_steps(backend, kind):
    precisions = {"full": [np.eye(4)] * 3, "tied": np.eye(4), "diag": np.ones((3, 4)), "spherical": [1] * 3}
    start = {"means_init": IRIS[::50], "weights_init": [0.2, 0.3, 0.5], "precisions_init": precisions[kind]}
    params = {"covariance_type": kind, "reg_covar": 1e-4, "tol": 0, "max_iter": 3, **start}
    ours = GaussianMixture(3, **params, backend=backend).fit(IRIS)
    theirs = sklearn.mixture.GaussianMixture(3, **params).fit(IRIS)
    for name in "weights_", "means_", "covariances_", "precisions_", "precisions_cholesky_":
        np.testing.assert_allclose(getattr(ours, name), getattr(theirs, name), rtol=1e-9, err_msg=name)
    for name in "predict", "predict_proba", "score_samples", "score", "bic", "aic":
        found, expected = (getattr(model, name)(IRIS) for model in (ours, theirs))
        np.testing.assert_allclose(found, expected, rtol=1e-8, atol=1e-12, err_msg=name)


@pytest.mark.parametrize("kind", KINDS)
def test_the_likelihood_never_falls(kind):
    model = GaussianMixture(3, covariance_type=kind, init=np.arange(150) % 3, reg_covar=0, tol=0)
    course = [model.set_params(max_iter=steps).fit(IRIS).log_likelihood_ for steps in range(25)]
    assert np.diff(course).min() > -1e-9
    assert course[-1] > course[0] + 5


@pytest.mark.parametrize("m", [1.1, 2, 3.5])
def test_a_fuzzy_step_by_its_definition(backend, m):
    start = IRIS[::50] + 0.05
    shares = ((IRIS[:, None] - start) ** 2).sum(axis=2) ** (-1 / (m - 1))
    weights = (shares / shares.sum(axis=1, keepdims=True)) ** m
    model = FuzzyCMeans(3, m=m, init=start, max_iter=1, backend=backend).fit(IRIS)
    np.testing.assert_allclose(model.cluster_centers_, weights.T @ IRIS / weights.sum(0)[:, None], rtol=1e-12)


def test_the_objective_never_rises():
    course = [FuzzyCMeans(3, init=IRIS[:3], max_iter=steps).fit(IRIS).objective_ for steps in range(1, 20)]
    assert np.diff(course).max() <= 1e-9


def test_a_row_on_centres_is_shared_among_them(backend):
    model = FuzzyCMeans(3, init=[[0], [5], [9]], max_iter=1, backend=backend).fit([[0], [5], [9]])
    model.cluster_centers_ = np.array([[0.0], [0], [9]])
    assert model.predict_proba([[0], [9]]).tolist() == [[0.5, 0.5, 0], [0, 0, 1]]


def test_a_map_of_radius_0_is_lloyds_k_means():
    start = IRIS[::25]
    som = SOM((2, 3), radius=0, init=start, max_iter=4).fit(IRIS)
    kmeans = KMeans(6, init=start, max_iter=4, tol=0).fit(IRIS)
    np.testing.assert_allclose(som.cluster_centers_, kmeans.cluster_centers_, rtol=1e-14)
    np.testing.assert_array_equal(som.labels_, kmeans.labels_)


def test_an_epoch_by_its_definition(backend):
    start, places = IRIS[::25] + 0.013, np.argwhere(np.ones((2, 3)))
    nearest = ((IRIS[:, None] - start) ** 2).sum(axis=2).argmin(axis=1)
    weights = np.exp(-((places[:, None] - places[nearest]) ** 2).sum(axis=2) / (2 * 0.8**2))
    som = SOM((2, 3), radius=0.8, init=start, max_iter=1, backend=backend).fit(IRIS)
    np.testing.assert_allclose(som.cluster_centers_, weights @ IRIS / weights.sum(1)[:, None], rtol=1e-12)


def test_a_map_unfolds_over_a_square():
    nodes = SOM((6, 6)).fit(np.random.default_rng(0).random((3000, 2)) * [1.3, 1]).cluster_centers_
    nodes = nodes.reshape(6, 6, 2)
    assert abs(np.sign(np.diff(nodes[..., 0], axis=1)).sum()) == 30
    assert abs(np.sign(np.diff(nodes[..., 1], axis=0)).sum()) == 30


def test_samples_follow_the_model():
    model = GaussianMixture(3, init=SPECIES, random_state=0).fit(IRIS)
    rows, labels = model.sample(30_000)
    np.testing.assert_allclose(np.cov(rows[labels == 2].T), model.covariances_[2], atol=0.02)
