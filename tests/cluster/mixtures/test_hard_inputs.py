"""Units, offsets, fill values, equal rows, weights, blocks and refusals."""

from functools import partial

import dask.array as da
import numpy as np
import pytest

import gpuclust
from gpuclust import SOM, FuzzyCMeans, GaussianMixture
from tests.reference import same_partition

KINDS = ["full", "tied", "diag", "spherical"]
MODELS = {
    **{kind: partial(GaussianMixture, covariance_type=kind, random_state=0) for kind in KINDS},
    "fuzzy": partial(FuzzyCMeans, random_state=0),
}
each_model = pytest.mark.parametrize("make", MODELS.values(), ids=MODELS)
TRUTH = np.arange(800) % 4
X = 100 * np.array([[0, 0], [1, 0], [0, 1], [1, 1]])[TRUTH] + np.random.default_rng(0).normal(0, 5, (800, 2))


@each_model
@pytest.mark.parametrize(("factor", "offset"), [(1e-6, 0), (1e-100, 0), (1e100, 0), (1, 1.7e9)])
def test_units_change_nothing(make, factor, offset):
    near = X / 6 + np.random.default_rng(1).normal(0, 3, X.shape)
    plain, moved = make(4).fit(near), make(4).fit(near * factor + offset)
    np.testing.assert_array_equal(moved.labels_, plain.labels_)
    np.testing.assert_allclose((moved.cluster_centers_ - offset) / factor, plain.cluster_centers_, atol=1e-2)


@each_model
@pytest.mark.parametrize("fill", [0, -3.4e38])
def test_float32_coordinates_beside_a_fill_value(make, fill):
    rows = np.vstack([X + np.array([500_000, 5_000_000]), np.full((800, 2), fill)]).astype(np.float32)
    model = make(5).fit(rows)
    assert same_partition(model.labels_, [*TRUTH, *[4] * 800])
    np.testing.assert_array_equal(model.predict(rows), model.labels_)
    np.testing.assert_allclose(model.predict_proba(rows).sum(axis=1), 1, rtol=1e-6)


@pytest.mark.parametrize("make", [*MODELS.values(), lambda k: SOM((2, 2))])
def test_a_wild_row_has_no_part(make):
    with pytest.warns(UserWarning, match="1 row lies far beyond"):
        model = make(4).fit(np.vstack([X, [-9999, 3]]))
    assert same_partition(model.labels_[:-1], TRUTH)
    assert model.cluster_centers_.min() > -5
    assert model.predict([[-9999, 3], [1, 1]], reject_wild=True).tolist() == [-1, model.labels_[0]]


@each_model
def test_saturated_pixels_get_a_component_and_no_nan(make):
    pixels = np.vstack([(X + 30).round(), np.full((200, 2), 255)]).astype(np.uint8)
    model = make(5).fit(pixels)
    assert same_partition(model.labels_, [*TRUTH, *[4] * 200])
    assert np.isfinite(model.score(pixels))
    np.testing.assert_array_equal(make(5).fit(pixels.astype(float)).cluster_centers_, model.cluster_centers_)


@each_model
def test_three_distinct_rows_and_k_5(make):
    with pytest.warns(Warning, match="distinct"):
        model = make(5).fit(X[np.arange(30) % 3])
    assert model.n_clusters_ == 3
    assert same_partition(model.labels_, np.arange(30) % 3)


@each_model
def test_constant_and_dependent_columns(make):
    rows = np.column_stack([X, X.sum(axis=1), np.full(len(X), 7)])
    assert same_partition(make(4).fit_predict(rows), TRUTH)
    assert make(1).fit_predict([[3.0]]).tolist() == [0]


@each_model
def test_weights_count_rows(make):
    weights, start = np.arange(800) % 3, {"init" if make.func is FuzzyCMeans else "means_init": X[:4]}
    if make.func is GaussianMixture:
        start["reg_covar"] = 1e-3
    weighted = make(4, **start).fit(X, sample_weight=weights)
    repeated = make(4, **start).fit(np.repeat(X, weights, axis=0))
    np.testing.assert_allclose(weighted.cluster_centers_, repeated.cluster_centers_, atol=1e-9)


@pytest.mark.parametrize("make", [*MODELS.values(), lambda k: SOM((3, k))])
@pytest.mark.parametrize("cut", ["stream", "dask"])
def test_blocks_give_the_same_labels(make, cut):
    rows = np.ma.masked_array(X / 6 + np.random.default_rng(1).normal(0, 3, X.shape), X > 108)
    pieces = gpuclust.stream(np.split(rows, [1, 300])) if cut == "stream" else da.from_array(rows, (333, 2))
    whole, in_blocks = make(4).fit(rows), make(4).fit(pieces)
    np.testing.assert_array_equal(np.asarray(in_blocks.labels_), whole.labels_)
    np.testing.assert_allclose(in_blocks.cluster_centers_, whole.cluster_centers_, atol=1e-9)


@each_model
def test_the_thread_count_changes_no_bit(make, monkeypatch):
    rows, found = np.random.default_rng(0).normal(size=(30_000, 3)), []
    for count in "12":
        monkeypatch.setenv("OMP_NUM_THREADS", count)
        found.append(make(4, tol=0, max_iter=5, backend="cpu").fit(rows).cluster_centers_)
    np.testing.assert_array_equal(*found)


def test_a_range_is_chosen_from_by_bic():
    model = GaussianMixture(range(1, 8), random_state=0).fit(X)
    assert (model.n_clusters_, model.ks_.tolist()) == (4, list(range(1, 8)))
    assert model.bic(X) == pytest.approx(model.bics_.min())


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (GaussianMixture(900), "n_components=900"),
        (GaussianMixture([]), "one number"),
        (GaussianMixture(2, covariance_type="VVV"), "covariance_type"),
        (GaussianMixture(3, init=TRUTH), "labels 0 to 2"),
        (GaussianMixture(2, weights_init=[1, 1]), "add up to 1"),
        (GaussianMixture(2, init=np.arange(800) // 799, reg_covar=0), "collapsed"),
        (FuzzyCMeans(m=1), "m must"),
        (FuzzyCMeans(3, init=X[:2]), "2 centres"),
        (SOM(5), "height and a width"),
        (SOM((10**6, 10**6)), "smaller map"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_refusals(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(X)
