"""Choosing K by each criterion, for any estimator and metric."""

import numpy as np
import pandas as pd
import pytest
from sklearn import cluster
from sklearn.datasets import load_iris, make_blobs
from sklearn.metrics import silhouette_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import gpuclust
from gpuclust import choose_k
from gpuclust.cluster.selection.choose_k import Choice, bend
from tests.space.test_gower import survey

BLOBS = make_blobs(200, centers=[[0, 0], [9, 0], [0, 9], [9, 9]], cluster_std=0.7, random_state=0)[0]
KS = range(1, 8)


@pytest.mark.parametrize("criterion", ["elbow", "silhouette", "gap", "bic"])
def test_each_criterion_finds_clear_groups(criterion):
    choice = choose_k(BLOBS, KS, criterion=criterion)
    assert (choice.k, choice.criterion) == (4, criterion)
    assert choice.preferred == dict.fromkeys(["elbow", "silhouette", "gap", "bic"], 4)
    assert choice.verdict.count("K = 4") == 5


@pytest.mark.parametrize(
    "estimator",
    [
        gpuclust.PAM(metric="cityblock"),
        gpuclust.Agglomerative(linkage="average"),
        gpuclust.GaussianMixture(),
        cluster.KMeans(n_init=3),
        make_pipeline(StandardScaler(), gpuclust.KMeans(n_init=3)),
    ],
    ids=lambda each: type(each).__name__,
)
def test_any_estimator(estimator):
    assert choose_k(BLOBS, KS, estimator=estimator).k == 4
    assert not hasattr(estimator, "labels_")


def test_other_metrics():
    assert choose_k(survey(), range(1, 7), metric="gower").k == 3
    assert choose_k(survey(), range(1, 7), estimator=gpuclust.KPrototypes(n_init=3)).k == 3
    of_matrix = choose_k(gpuclust.cdist(BLOBS), KS, metric="precomputed")
    assert (of_matrix.k, of_matrix.gap, of_matrix.bic) == (4, None, None)
    with pytest.raises(ValueError, match="The bic has no meaning"):
        choose_k(survey(), metric="gower", criterion="bic")


def test_classic_tables_get_an_answer_that_agrees_with_the_curves(data):
    for X in load_iris().data, pd.read_csv(data / "r" / "usarrests.csv").select_dtypes("number"):
        choice = choose_k(X)
        assert choice.k in (2, 3)
        two = gpuclust.KMeans(2, n_init=20, random_state=0).fit_predict(X)
        assert np.nanmax(choice.silhouette) == pytest.approx(silhouette_score(X, two))
        assert f"highest at K = 2: {choice.silhouette[1]:.2f}, a reasonable" in choice.verdict


@pytest.mark.parametrize("d", [1, 2, 6])
@pytest.mark.parametrize("kind", ["normal", "uniform"])
def test_one_cloud_gets_no_k_but_every_preference(kind, d):
    choice = choose_k(getattr(np.random.default_rng(0), kind)(size=(400, d)), KS)
    assert choice.k is None
    assert len(choice.preferred) == 4
    assert "No K from 1 to 7 stands out" in choice.verdict


@pytest.mark.parametrize("seed", [1, 4])
def test_unrelated_categories_and_numbers_get_no_k(seed):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(200, 4)), columns=list("wxyz"))
    for title, levels in {"a": "ab", "b": "abc", "c": "ab"}.items():
        frame[title] = rng.choice(list(levels), 200)
    assert choose_k(frame, range(1, 9), metric="gower").k is None


def test_one_jag_in_a_curve_without_structure_is_no_sharp_elbow():
    """The curve is of medoids under Gower, on the survey of R's MASS."""
    curve = np.array([38.8633, 34.3053, 30.747, 28.7106, 27.5566, 25.2146, 23.5707, 22.9399])
    assert not bend(np.arange(1, 9), curve, 237, doubtful=np.ones(8, bool))[1]


def test_the_verdict_at_the_borders():
    curves = np.arange(1, 4), np.ones(3), np.array([np.nan, 0.497, 0.3])
    verdict = Choice(None, *curves, 9, "cpu", preferred={"elbow": 2, "silhouette": 2, "gap": 3}).verdict
    assert "0.497, a weak structure" in verdict
    assert "The gap still rises at K = 3" in verdict
