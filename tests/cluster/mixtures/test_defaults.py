"""The choice by BIC and the start, on tables that would mislead them."""

import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning

from gpuclust import SOM, FuzzyCMeans, GaussianMixture
from tests.reference import same_partition

TRUTH = np.arange(600) % 3
X = np.array([[0, 0], [10, 0], [0, 10]])[TRUTH] + np.random.default_rng(0).normal(size=(600, 2))
EVEN = np.random.default_rng(1).random(600)
soft_models = pytest.mark.parametrize("model", [GaussianMixture, FuzzyCMeans])


def chosen(rows, kind="full", **options):
    return GaussianMixture(range(1, 10), covariance_type=kind, random_state=0).fit(rows, **options)


@pytest.mark.parametrize(
    "column",
    [np.full(600, 0.1), X.sum(axis=1), EVEN < 0.5, EVEN < 0.01, np.floor(3 * EVEN)],
    ids=["constant", "sum", "flag", "rare flag", "code"],
)
def test_an_idle_column_leaves_the_choice(column):
    assert same_partition(chosen(np.column_stack([X, column])).labels_, TRUTH)


def test_a_flag_that_parts_the_clusters_comes_with_a_warning():
    with pytest.warns(UserWarning, match="1 feature has only a few values"):
        assert chosen(np.column_stack([X, 100 * (EVEN < 0.5)])).n_clusters_ == 6


@pytest.mark.filterwarnings("ignore:.*passed over")
@pytest.mark.parametrize(("n", "kind"), [(12, "full"), (21, "full"), (12, "diag"), (12, "spherical")])
def test_the_choice_on_a_tiny_table(n, kind):
    assert same_partition(chosen(X[:n], kind).labels_, TRUTH[:n])


@pytest.mark.parametrize("shape", [(5, 2), (100, 30)])
def test_too_few_rows_for_more_covariances(shape):
    with pytest.warns(UserWarning, match="passed over"):
        assert chosen(np.random.default_rng(0).normal(size=shape)).n_clusters_ == 1


def test_a_tiny_far_group_keeps_its_component():
    assert same_partition(chosen(np.vstack([X, X[:9:3] + 1000])).labels_, [*TRUTH, 3, 3, 3])


def test_a_range_ends_at_the_distinct_rows():
    with pytest.warns(Warning, match="distinct") as caught:
        assert chosen(X[np.arange(30) % 3]).ks_.tolist() == [1, 2, 3]
    assert len(caught) == 1


def test_weights_that_add_up_to_1():
    weights = np.full(600, 1 / 600)
    model = chosen(X, sample_weight=weights)
    assert model.n_clusters_ == 3
    assert model.bic(X, weights) == pytest.approx(model.bic_)
    np.testing.assert_allclose(
        SOM().fit(X, sample_weight=weights).cluster_centers_, SOM().fit(X).cluster_centers_, atol=1e-9
    )


@soft_models
@pytest.mark.parametrize("weight", [1, 1e-3])
@pytest.mark.parametrize(
    "wild",
    [np.column_stack([np.full(8, -9999), X[:8, 1]]), 1e5 * np.random.default_rng(2).normal(size=(20, 2))],
    ids=["fill", "scattered"],
)
def test_a_few_percent_of_wild_rows_have_no_part(model, weight, wild):
    rows = np.vstack([X, wild])
    with pytest.warns(UserWarning, match=f"{len(wild)} rows lie far"):
        fitted = model(3, random_state=0).fit(rows, sample_weight=np.full(len(rows), weight))
    assert same_partition(fitted.labels_[:600], TRUTH)


@soft_models
def test_a_wild_row_beside_saturated_ones(model):
    rows = np.vstack([X, np.full((20, 2), 255), [-9999, 1]])
    with pytest.warns(UserWarning, match="1 row lies far"):
        labels = model(4, random_state=0).fit_predict(rows)
    assert same_partition(labels[:-1], [*TRUTH, *[3] * 20])


def test_a_given_mean_that_is_no_rows_nearest_gains_rows():
    model = GaussianMixture(2, means_init=[[-5], [-5.1]], random_state=0).fit(X[:, :1])
    assert model.weights_.min() > 0.01


def test_a_given_start_for_too_few_distinct_rows():
    with pytest.warns(Warning, match="distinct"), pytest.raises(ValueError, match="only 2 distinct rows"):
        GaussianMixture(3, weights_init=[0.3, 0.3, 0.4]).fit(X[np.arange(30) % 2])


def test_fuzzy_centres_that_have_not_settled_get_a_warning():
    X = np.random.default_rng(0).random((300, 2))
    with pytest.warns(ConvergenceWarning, match="not settled after max_iter=2"):
        FuzzyCMeans(5, max_iter=2, random_state=0).fit(X)
