"""LOF and the distance-based scores, against their definitions, scikit-learn and R."""

import numpy as np
import pytest
import sklearn.neighbors

from gpuclust import LocalOutlierFactor, NeighborDistance
from tests.cluster.density.test_definitions import KINDS, distances, table
from tests.reference import family_cases

close = np.testing.assert_allclose


def naive_factors(X, k):
    D = distances(X)
    to_unequal = np.sort(np.where(D > 0, D, np.inf), axis=1)
    np.fill_diagonal(D, np.inf)
    radii = np.sort(D, axis=1)[:, k - 1]
    radii = np.where(radii > 0, radii, to_unequal[:, k - 1])
    near = radii[:, None] >= D
    densities = near.sum(axis=1) / np.where(near, np.maximum(D, radii), 0).sum(axis=1)
    return near @ densities / near.sum(axis=1) / densities


def check_scores(X, k, backend):
    model = LocalOutlierFactor(k, novelty=True, backend=backend).fit(X)
    close(model.scores_, naive_factors(X, k), rtol=1e-12)
    np.testing.assert_array_equal(model.outlier_scores(X), model.scores_)
    np.testing.assert_array_equal(model.scores_, LocalOutlierFactor(k, backend="portable").fit(X).scores_)
    D = np.sort(distances(X), axis=1)
    radius = np.median(D[:, k])
    for options, expected in (
        ({}, D[:, k]),
        ({"method": "mean"}, D[:, 1 : k + 1].mean(axis=1)),
        ({"radius": radius, "p": 0.9}, (radius < D).mean(axis=1)),
    ):
        model = NeighborDistance(k, backend=backend, **options).fit(X)
        close(model.scores_, expected, rtol=1e-12)
        np.testing.assert_array_equal(model.outlier_scores(X), model.scores_)


@pytest.mark.parametrize("kind", KINDS)
def test_every_backend(backend, kind):
    check_scores(table(kind, 100, 2), 4, backend)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("d", "k"), [(1, 3), (3, 20), (40, 7)])
def test_enough_rows_for_trees_and_screens(kind, d, k):
    check_scores(table(kind, 800, d), k, "cpu")


@pytest.mark.parametrize("kind", KINDS)
def test_a_matrix_gives_the_scores_of_its_rows(kind):
    X = table(kind, 120, 2)
    model = LocalOutlierFactor(5, metric="precomputed", novelty=True).fit(distances(X))
    close(model.scores_, naive_factors(X, 5), rtol=1e-12)
    close(model.outlier_scores(distances(X)[:9]), model.scores_[:9], rtol=1e-12)


def test_ties_at_the_kth_neighbour_all_count():
    factors = -LocalOutlierFactor(3).fit(np.arange(1, 8)[:, None]).negative_outlier_factor_
    close(factors, [1.0679, 1.0679, 1.0134, 0.8730, 1.0134, 1.0679, 1.0679], atol=5e-5)


@pytest.mark.parametrize("contamination", ["auto", 0.1])
def test_lof_is_scikit_learns_where_nothing_ties(contamination):
    X, new = table("floats", 300, 3), table("floats", 50, 3, seed=1)
    ours, theirs = (
        kind(12, novelty=True, contamination=contamination).fit(X)
        for kind in (LocalOutlierFactor, sklearn.neighbors.LocalOutlierFactor)
    )
    close(ours.negative_outlier_factor_, theirs.negative_outlier_factor_, rtol=1e-8)
    close(ours.decision_function(new), theirs.decision_function(new), atol=1e-7)
    np.testing.assert_array_equal(ours.predict(new), theirs.predict(new))


def test_equal_rows_alone_are_no_outliers_and_any_other_is():
    X = np.ones((40, 2))
    for model in LocalOutlierFactor(novelty=True), NeighborDistance():
        assert model.fit_predict(X).tolist() == [1] * 40
        assert model.predict([[1, 1], [1, 2]]).tolist() == [1, -1]


def test_the_commonest_rounded_values_are_no_outliers():
    X = np.random.default_rng(0).normal(size=(1000, 1)).round(1)
    assert not LocalOutlierFactor().fit(X).outliers_[np.abs(X[:, 0]) < 2].any()


@pytest.mark.parametrize("values", [[0], [0, 1], [1, 2, 3, 4, 5]])
def test_a_wild_value_among_a_few_common_ones(backend, values):
    X = np.append(np.repeat(values, 50), 99)[:, None]
    model = LocalOutlierFactor(novelty=True, backend=backend).fit(X)
    assert np.flatnonzero(model.outliers_).tolist() == [len(X) - 1]
    assert np.isfinite(model.scores_).all()
    np.testing.assert_array_equal(model.outlier_scores(X), model.scores_)


def test_without_novelty_no_row_is_kept():
    model = LocalOutlierFactor(3).fit(table("floats", 30, 2))
    assert not hasattr(model, "prepared_centers_")
    assert not hasattr(model, "predict")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"p": 0.9}, "p needs a radius"),
        ({"radius": 1, "contamination": 0.1}, "not both"),
        ({"contamination": 0.7}, "0.5"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(ValueError, match=message):
        NeighborDistance(**options).fit(table("floats", 30, 2))


def test_r(data):
    checked = 0
    for X, case in family_cases(data, "lof", "lof_integers", "knn_distance", "db_outliers"):
        params, expected = case["params"], case["expected"]
        if case["algorithm"] == "knn_distance":
            for method in "kth", "mean":
                close(
                    NeighborDistance(params["k"], method=method).fit(X).scores_, expected[method], rtol=1e-12
                )
        elif case["algorithm"] == "db_outliers":
            model = NeighborDistance(radius=params["D"], p=params["p"]).fit(X)
            close((1 - model.scores_) * len(X), expected["counts"])
            assert np.flatnonzero(model.outliers_).tolist() == expected["outlier_rows"]
        else:
            X = np.round(X * params["multiply"]) if "multiply" in params else X
            if (X % 1).any() and not case["robust_to_rounding"]["lof"]:
                continue
            close(LocalOutlierFactor(params["n_neighbors"]).fit(X).scores_, expected["lof"], rtol=1e-9)
        checked += 1
    assert checked >= 14
