"""scikit-learn's ways to start a `GaussianMixture`: `init_params` and `warm_start`."""

import numpy as np
import pytest
from sklearn import mixture

import gpuclust
from gpuclust import GaussianMixture
from tests.reference import same_partition

pytestmark = pytest.mark.filterwarnings("ignore:The mixture has not settled", "ignore:Best performing")
equal = np.testing.assert_array_equal
close = np.testing.assert_allclose

TRUTH = np.repeat([0, 1], 100)
X = np.random.default_rng(0).normal(size=(200, 3)) + 6 * TRUTH[:, None]
each_start = pytest.mark.parametrize("start", ["kmeans", "k-means++", "random", "random_from_data"])


def test_it_takes_all_of_their_arguments():
    assert mixture.GaussianMixture().get_params().keys() <= GaussianMixture().get_params().keys()


@each_start
def test_each_start_finds_the_groups_on_any_backend(start):
    params = {"covariance_type": "diag", "init_params": start, "n_init": 2, "random_state": 0}
    model = GaussianMixture(2, **params).fit(X)
    assert same_partition(model.labels_, TRUTH)
    equal(GaussianMixture(2, **params, backend="portable").fit_predict(X), model.labels_)


@each_start
def test_each_start_copes_with_few_distinct_rows(start):
    rows = np.repeat([[0.0], [1.0], [2.0]], [300, 3, 3], axis=0)
    assert GaussianMixture(3, init_params=start, max_iter=0, random_state=0).fit(rows).weights_.all()


def test_the_starts_differ():
    def gap(start, seed):
        means = GaussianMixture(2, init_params=start, max_iter=0, random_state=seed).fit(X).means_
        return abs(means[0, 0] - means[1, 0])

    assert gap("random", 0) < 2 < 5 < gap("kmeans", 0)
    assert min(gap("random_from_data", seed) for seed in range(8)) < 5


@pytest.mark.parametrize("kind", ["full", "tied", "diag", "spherical"])
def test_warm_fits_add_up_to_one(kind, tmp_path):
    params = {"covariance_type": kind, "reg_covar": 1e-6, "tol": 0, "random_state": 0}
    whole = GaussianMixture(3, max_iter=6, **params).fit(X)
    model = GaussianMixture(3, max_iter=2, warm_start=True, **params).fit(X).fit(X)
    gpuclust.save(model, tmp_path / "model.npz")
    model = gpuclust.load(tmp_path / "model.npz").fit(X)
    close(model.covariances_, whole.covariances_, rtol=1e-12)
    close(model.lower_bounds_, whole.lower_bounds_[4:], rtol=1e-12)


@pytest.mark.filterwarnings("ignore:1 row lies far")
def test_a_warm_start_leaves_wild_rows_out_too():
    rows = np.vstack([X, [1e6, 0, 0]])
    model = GaussianMixture(range(1, 4), warm_start=True, random_state=0).fit(rows)
    means = model.means_
    close(model.fit(rows).means_, means, atol=1e-6)
    assert model.ks_.tolist() == [2]


@pytest.mark.parametrize("change", [{"n_components": 3}, {"covariance_type": "diag"}])
def test_a_warm_start_needs_the_same_model(change):
    model = GaussianMixture(2, warm_start=True).fit(X)
    with pytest.raises(ValueError, match="warm_start"):
        model.set_params(**change).fit(X)


def test_lower_bounds_are_taken_after_each_iteration():
    params = {"means_init": X[:2], "weights_init": [0.5, 0.5], "precisions_init": np.stack([np.eye(3)] * 2)}
    params |= {"reg_covar": 1e-6, "tol": 0, "max_iter": 5}
    ours = GaussianMixture(2, **params).fit(X)
    close(ours.lower_bounds_[:-1], mixture.GaussianMixture(2, **params).fit(X).lower_bounds_[1:])
    assert ours.lower_bounds_[-1] == ours.lower_bound_


@pytest.mark.parametrize(
    "params",
    [
        {"init_params": "k-means"},
        {"init": TRUTH, "init_params": "random"},
        {"warm_start": 1},
        {"covariance_type": "tied", "precisions_init": np.triu(np.ones((3, 3)))},
    ],
)
def test_bad_values_are_named(params):
    with pytest.raises(ValueError, match=list(params)[-1]):
        GaussianMixture(2, **params).fit(X)
