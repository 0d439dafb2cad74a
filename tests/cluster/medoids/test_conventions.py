"""The estimators whose centres are rows follow scikit-learn, and survive a model file."""

import numpy as np
import pytest
from sklearn.utils.estimator_checks import check_estimator

from gpuclust import CLARA, CLARANS, PAM, Leader, MaxMin, load, save


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("model", [PAM(3), CLARA(3, n_samplings=2), CLARANS(3), Leader(), MaxMin()], ids=repr)
def test_scikit_learns_checks(model):
    check_estimator(model)


@pytest.mark.parametrize(
    ("metric", "params", "X"),
    [
        ("mahalanobis", None, np.random.default_rng(0).random((20, 3))),
        ("minkowski", {"p": 3, "w": [1, 0, 2]}, np.random.default_rng(0).random((20, 3))),
        ("dtw", None, [[0, 1], [0, 0, 2], [5, 6, 7, 8], [7]]),
        ("hamming", None, [list("aab"), list("aaa"), list("xyz")]),
    ],
)
def test_a_saved_model_keeps_its_metric(tmp_path, metric, params, X):
    model = PAM(2, metric=metric, metric_params=params, random_state=0).fit(X)
    save(model, tmp_path / "model.npz")
    np.testing.assert_array_equal(load(tmp_path / "model.npz").predict(X[1:]), model.labels_[1:])
