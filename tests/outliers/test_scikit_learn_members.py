"""The arguments, attributes and methods that the detectors share with scikit-learn's mean the same."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn import covariance, neighbors

import gpuclust
from gpuclust import LocalOutlierFactor, MinCovDet

equal = np.testing.assert_array_equal
close = np.testing.assert_allclose

_rng = np.random.default_rng(0)
X = _rng.normal(size=(120, 3)) @ _rng.normal(size=(3, 3))
NEW = _rng.normal(size=(9, 3))


def test_they_take_all_of_their_arguments():
    assert neighbors.LocalOutlierFactor().get_params().keys() <= LocalOutlierFactor().get_params().keys()
    assert covariance.MinCovDet().get_params().keys() <= MinCovDet().get_params().keys()


@pytest.mark.parametrize(
    "params",
    [
        {"algorithm": "brute", "leaf_size": 3, "n_jobs": 1},
        {"p": 1, "novelty": True},
        {"p": 3},
        {"metric": "minkowski", "p": np.inf},
        {"metric": "cosine"},
    ],
    ids=str,
)
def test_factors_and_neighbours(params):
    ours = LocalOutlierFactor(6, **params).fit(X)
    theirs = neighbors.LocalOutlierFactor(6, **params).fit(X)
    close(ours.negative_outlier_factor_, theirs.negative_outlier_factor_, rtol=1e-6)
    assert (ours.effective_metric_, ours.n_samples_fit_) == (theirs.effective_metric_, theirs.n_samples_fit_)
    assert ours.effective_metric_params_.get("p") == theirs.effective_metric_params_.get("p")
    for queries in None, NEW:
        close(ours.kneighbors(queries)[0], theirs.kneighbors(queries)[0])
        equal(ours.kneighbors(queries, 2, False), theirs.kneighbors(queries, 2, False))
        for mode in "connectivity", "distance":
            graphs = (each.kneighbors_graph(queries, mode=mode).toarray() for each in (ours, theirs))
            close(*graphs)


@pytest.mark.parametrize("backend", ["cpu", "portable"])
def test_neighbours_among_copies_and_masked_rows(backend):
    rows = np.ma.masked_greater(np.random.default_rng(1).integers(5, size=(60, 2)), 3)
    model = LocalOutlierFactor(4, backend=backend).fit(rows)
    for queries in None, rows[:20]:
        equal(model.kneighbors(queries), gpuclust.neighbors(rows, 4, queries))
    equal(model.kneighbors_graph().getnnz(axis=1), 4 * ~rows.mask.any(axis=1))


def test_neighbours_in_a_matrix():
    rows = np.vstack([X, X[:5]])
    model = LocalOutlierFactor(metric="precomputed").fit(cdist(rows, rows))
    close(model.kneighbors(cdist(NEW, rows), 3), gpuclust.neighbors(rows, 3, NEW))
    with pytest.raises(ValueError, match=r"gpuclust\.neighbors"):
        model.kneighbors()


def test_only_a_file_for_new_rows_holds_the_old(tmp_path):
    path = tmp_path / "model.npz"
    model = LocalOutlierFactor(novelty=True).fit(X)
    gpuclust.save(model, path)
    equal(gpuclust.load(path).kneighbors(), model.kneighbors())
    gpuclust.save(model.set_params(novelty=False).fit(X), path)
    assert not hasattr(gpuclust.load(path), "prepared_centers_")
    with pytest.raises(ValueError, match="novelty=True"):
        gpuclust.load(path).kneighbors(NEW)
    with pytest.raises(ValueError, match="n_neighbors=120"):
        model.kneighbors(n_neighbors=120)


def test_precision_score_and_error_norm():
    ours = MinCovDet().fit(X)
    theirs = covariance.EmpiricalCovariance(store_precision=False).fit(X)
    theirs.location_ = ours.location_
    theirs.covariance_ = ours.covariance_
    close(ours.precision_, theirs.get_precision())
    close(ours.score(np.ma.masked_invalid(np.vstack([NEW, [np.nan] * 3]))), theirs.score(NEW))
    for options in {}, {"norm": "spectral"}, {"scaling": False}, {"squared": False}:
        close(ours.error_norm(np.eye(3), **options), theirs.error_norm(np.eye(3), **options))
    assert ours.set_params(store_precision=False).fit(X).precision_ is None
    close(ours.get_precision(), theirs.get_precision())


def test_precision_in_unlike_units_and_on_a_plane():
    units = np.array([1e-9, 1, 1e9])
    close(MinCovDet().fit(X * units).precision_ * np.outer(units, units), MinCovDet().fit(X).precision_)
    flat = MinCovDet().fit(np.column_stack([X, X[:, 0] - 3 * X[:, 1], np.ones(len(X))]))
    close(flat.precision_, np.linalg.pinv(flat.covariance_, 1e-10), atol=1e-8)


def test_a_centre_of_zero():
    rows = np.random.default_rng(2).normal(0.5, 1, (1000, 2))
    rows[:50] += 30
    ours = MinCovDet(assume_centered=True).fit(rows)
    theirs = covariance.MinCovDet(assume_centered=True, random_state=0).fit(rows)
    equal([ours.location_, ours.raw_location_], 0)
    close(ours.covariance_, theirs.covariance_, atol=0.02)
    close(ours.dist_, np.sum(rows @ ours.precision_ * rows, axis=1))
    assert ours.outliers_[:50].all()
    equal(MinCovDet(assume_centered=True).fit(rows[::-1]).covariance_, ours.covariance_)
