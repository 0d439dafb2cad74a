"""Labels for rows that lack some values."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import multivariate_normal

import gpuclust

RNG = np.random.default_rng(0)
X = RNG.normal(size=(120, 4)) @ RNG.normal(size=(4, 4)) + RNG.normal(0, 4, (3, 4))[np.arange(120) % 3]
NEW = np.where(RNG.random((30, 4)) < 0.3, np.nan, X[:30])
NEW[0], NEW[1] = np.nan, X[1]


@pytest.mark.parametrize("name", ["KMeans", "ISODATA", "FuzzyCMeans"])
def test_the_nearest_centre_in_the_features_at_hand(backend, name):
    model = getattr(gpuclust, name)(3, random_state=0).fit(X).set_params(backend=backend)
    expected = np.nansum((NEW[:, None] - model.cluster_centers_) ** 2, axis=2).argmin(axis=1)
    expected[0] = -1
    for rows in NEW, np.ma.masked_invalid(NEW), pd.DataFrame(NEW).astype("Float64"):
        np.testing.assert_array_equal(model.predict(rows, allow_missing=True), expected)
    with pytest.raises(ValueError, match="NaN"):
        model.predict(NEW)


def test_a_mixture_uses_its_marginals(backend):
    model = gpuclust.GaussianMixture(3, random_state=0).fit(X).set_params(backend=backend)
    found = model.predict_proba(NEW, allow_missing=True)
    for row, shares in zip(NEW[1:], found[1:], strict=True):
        has = ~np.isnan(row)
        densities = model.weights_ * [
            multivariate_normal(mean[has], covariance[np.ix_(has, has)]).pdf(row[has])
            for mean, covariance in zip(model.means_, model.covariances_, strict=True)
        ]
        np.testing.assert_allclose(shares, densities / densities.sum(), atol=1e-10)
    assert np.isnan(found[0]).all()
    np.testing.assert_array_equal(model.predict(NEW, allow_missing=True)[1:], found[1:].argmax(axis=1))


@pytest.mark.parametrize("metric", ["cosine", "mahalanobis"])
def test_whole_rows_keep_their_labels(metric):
    model = gpuclust.KMeans(3, metric=metric, random_state=0).fit(X)
    found = model.predict(np.vstack([X, NEW[2:]]), allow_missing=True)
    np.testing.assert_array_equal(found[:120], model.labels_)
    assert np.mean(found[120:] == model.labels_[2:30]) > 0.7


def test_a_block_of_empty_rows_is_no_error():
    assert gpuclust.KMeans(3, random_state=0).fit(X).predict(NEW[:1], allow_missing=True).tolist() == [-1]
