"""Every numeric estimator keeps scikit-learn's conventions and the library's own."""

import pickle

import numpy as np
import pytest
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import gpuclust

#: Each estimator, a parameter, and a poor and a good value of it for three blobs.
SEARCHES = {
    "KMeans": ("n_clusters", 2, 3),
    "ISODATA": ("max_clusters", 2, 3),
    "Leader": ("threshold", 10, 1),
    "MaxMin": ("theta", 0.05, 0.5),
    "PAM": ("n_clusters", 2, 3),
    "CLARA": ("n_clusters", 2, 3),
    "CLARANS": ("n_clusters", 2, 3),
    "Agglomerative": ("n_clusters", 2, 3),
    "AgglomerativeClustering": ("n_clusters", 2, 3),
    "DIANA": ("n_clusters", 2, 3),
    "Birch": ("n_clusters", 2, 3),
    "CURE": ("n_clusters", 2, 3),
    "Chameleon": ("n_clusters", 2, 3),
    "DBSCAN": ("eps", 5, 0.5),
    "HDBSCAN": ("min_cluster_size", 90, 20),
    "OPTICS": ("eps", 5, 0.5),
    "MeanShift": ("bandwidth", 5, 1),
    "GaussianMixture": ("n_components", 2, 3),
    "FuzzyCMeans": ("n_clusters", 2, 3),
    "SOM": ("shape", (1, 2), (1, 3)),
    "WaveCluster": ("cells", 2, 24),
    "CLIQUE": ("intervals", 2, 5),
}
X, TRUTH = make_blobs(150, centers=[[0, 0], [10, 0], [5, 10]], cluster_std=0.5, random_state=0)
X = StandardScaler().fit_transform(X)
pytestmark = pytest.mark.parametrize("name", SEARCHES)


def make(name, good=False):
    model = getattr(gpuclust, name)(**({SEARCHES[name][0]: SEARCHES[name][2]} if good else {}))
    return model.set_params(random_state=0) if "random_state" in model.get_params() else model


@pytest.mark.filterwarnings("ignore")
def test_check_estimator(name):
    # A random start differs between weighted and repeated rows; scikit-learn's KMeans fails this too.
    draws = name in ("KMeans", "FuzzyCMeans")
    excused = {
        f"check_sample_weight_equivalence_on_{kind}_data": "random start"
        for kind in ("dense", "sparse")
        if draws
    }
    results = check_estimator(make(name), expected_failed_checks=excused)
    assert sum(result["status"] == "passed" for result in results) > 30


def test_pipeline_in_a_parallel_grid_search(name):
    def agreement(pipeline, rows, truth):
        return adjusted_rand_score(truth, pipeline[-1].labels_)

    parameter, poor, good = SEARCHES[name]
    pipeline, everything = Pipeline([("scale", StandardScaler()), ("model", make(name))]), np.arange(len(X))
    grid = {f"model__{parameter}": [poor, good]}
    search = GridSearchCV(
        pipeline, grid, scoring=agreement, cv=[(everything, everything)], n_jobs=2, error_score="raise"
    )
    assert search.fit(X, TRUTH).best_params_ == {f"model__{parameter}": good}
    assert search.best_score_ > 0.95


def test_fitted_state(name):
    rows = np.ma.masked_array(X.copy(), np.zeros(X.shape, bool))
    rows[7, 1] = np.ma.masked
    model = pickle.loads(pickle.dumps(make(name, good=True).fit(rows)))
    count = 8 if name == "CLIQUE" else 3  # Its clusters also show in each feature alone.
    assert (model.n_clusters_, model.n_features_in_, model.labels_.dtype) == (count, 2, np.int32)
    assert model.backend_ in ("cpu", "cuda")
    assert (np.unique(model.labels_).tolist(), model.labels_[7]) == ([-1, 0, 1, 2], -1)
    np.testing.assert_array_equal(rows.data, X)
    if hasattr(model, "predict"):
        np.testing.assert_array_equal(model.predict(rows), model.labels_)


def test_bad_rows_get_one_message(name):
    rows = X.copy()
    rows[9, 1] = np.nan
    with pytest.raises(ValueError, match="X holds NaN at row 9, column 1"):
        make(name).fit(rows)
    with pytest.raises(ValueError, match="squared distances would vanish"):
        make(name).fit(X * 1e-200)
