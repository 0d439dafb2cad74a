"""Batched Mahalanobis distances and class signatures."""

from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.spatial import distance
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from gpuclust import DIANA, KMeans, Signatures, mahalanobis, sse
from gpuclust.data.inputs import stream
from tests.reference import r_cases


def classes(n=90, d=3):
    rng = np.random.default_rng(0)
    labels = np.arange(n) % 3
    return np.einsum("nd,nde->ne", rng.normal(size=(n, d)), rng.normal(size=(3, d, d))[labels]) + labels[
        :, None
    ], labels


def test_mahalanobis_is_scipys_whatever_the_units(backend):
    X, labels = classes()
    known, units = Signatures.from_labels(X, labels), np.array([1e-12, 1, 1e12])
    pairs = zip(known.means, np.linalg.inv(known.covariances), strict=True)
    expected = np.hstack([distance.cdist(X, [mean], "mahalanobis", VI=inverse) for mean, inverse in pairs])
    found = mahalanobis(
        X * units, known.means * units, known.covariances * np.outer(units, units), backend=backend
    )
    np.testing.assert_allclose(found, expected, rtol=1e-10)
    assert mahalanobis(X.astype(np.float32), known.means, np.eye(3), backend=backend).dtype == np.float32


def test_mahalanobis_is_rs(data):
    for frame, case in r_cases(data, "mahalanobis"):
        expected = case["expected"]
        found = mahalanobis(frame, expected["center"], expected["cov"], squared=True)
        np.testing.assert_allclose(found[:, 0], expected["d2"], rtol=1e-9)


def test_a_singular_class_gives_the_distances_of_its_free_columns():
    free = classes()[0]
    X = np.c_[free, free[:, 0] + free[:, 1]]
    expected = mahalanobis(free, free.mean(axis=0), np.cov(free.T))
    np.testing.assert_allclose(mahalanobis(X, X.mean(axis=0), np.cov(X.T)), expected, rtol=1e-9)


@pytest.mark.parametrize(
    ("bad", "fault"),
    [
        ([[0, 0], [0, 0]], "is all zeros"),
        ([[1, 2], [2, 1]], "is not positive"),
        ([[1, 0.5], [0, 1]], "is not symmetric"),
        ([[1, 0], [0, np.nan]], "holds NaN"),
        ([[1, 0], [0, -1]], "has a negative"),
    ],
)
def test_a_bad_covariance_is_named(bad, fault):
    with pytest.raises(ValueError, match=f"class 1 {fault}"):
        mahalanobis([[1, 2]], np.zeros((2, 2)), [np.eye(2), bad])


@pytest.mark.parametrize(
    ("dtype", "offset"), [("uint8", 100), ("int16", -30000), ("float32", 5e6), ("float64", 1.7e9)]
)
def test_moments_lose_nothing_to_an_offset(backend, dtype, offset):
    X, labels = classes(30, 2)
    X = (X * 5 + offset).astype(dtype)
    found = Signatures.from_labels(X, labels, backend=backend)
    assert found.counts.tolist() == [10, 10, 10]
    for label in range(3):
        rows = np.array([[Fraction(value) for value in row] for row in X[labels == label].tolist()])
        gaps = rows - rows.sum(axis=0) / 10
        np.testing.assert_array_equal(found.means[label], (rows.sum(axis=0) / 10).astype(float))
        np.testing.assert_allclose(found.covariances[label], (gaps.T @ gaps / 9).astype(float), rtol=1e-12)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_blocks_and_models_give_the_same_signatures(dtype):
    X = np.ma.masked_greater(classes(200)[0].astype(dtype), 4)
    model = KMeans(3, random_state=0).fit(X)
    whole, blocks = Signatures.from_labels(X, model.labels_), stream(np.array_split(X, 7))
    for labels in model.labels_, model:
        found = Signatures.from_labels(blocks, labels)
        for name in "counts", "means", "covariances":
            np.testing.assert_array_equal(getattr(found, name), getattr(whole, name))
        assert sse(blocks, labels) == sse(X, model.labels_)
    np.testing.assert_array_equal(whole.classify(blocks), whole.classify(X))
    np.testing.assert_array_equal(whole.classify(X) < 0, X.mask.any(axis=1))


@pytest.mark.parametrize("rule", ["likelihood", "mahalanobis", "euclidean"])
def test_rules_and_rejection(backend, rule):
    X, labels = classes()
    known = Signatures.from_labels(X, labels * 10 + 5)
    squares = mahalanobis(X, known.means, known.covariances, squared=True)
    pairs = zip(known.means, known.covariances, strict=True)
    scores = {
        "likelihood": -np.array([stats.multivariate_normal(*pair).logpdf(X) for pair in pairs]).T,
        "mahalanobis": squares,
        "euclidean": distance.cdist(X, known.means),
    }
    best = scores[rule].argmin(axis=1)
    np.testing.assert_array_equal(known.classify(X, rule, backend=backend), best * 10 + 5)
    far = stats.chi2(3).sf(squares[np.arange(90), best]) < 0.2
    assert 0 < far.sum() < 90
    np.testing.assert_array_equal(
        known.classify(X, rule, reject=0.2, backend=backend), np.where(far, -1, best * 10 + 5)
    )


def test_labels_may_be_text_and_missing():
    X = [[0], [1], [5], [10], [12]]
    known = Signatures.from_labels(X, pd.Series(["sea", "sea", None, "land", "land"], index=[4, 3, 2, 1, 0]))
    assert known.classify([[1], [11], [99]], reject=0.01).tolist() == ["sea", "land", None]
    for labels in [3, 3, -1, 7, 7], [3, 3, np.nan, 7, 7], np.ma.masked_equal([3, 3, 0, 7, 7], 0):
        assert Signatures.from_labels(X, labels).classify([[1], [11]]).tolist() == [3, 7]


def test_grass_class_map_is_rebuilt(data):
    rasterio = pytest.importorskip("rasterio")
    records = (data / "rasters/grass_L7_ETMs_k5.sig").read_text("utf-8").split("#Class")[1:]
    numbers = np.array([record.split()[1:] for record in records], float)
    covariances, (first, second) = np.zeros((5, 6, 6)), np.tril_indices(6)
    covariances[:, first, second] = covariances[:, second, first] = numbers[:, 7:]
    known = Signatures(numbers[:, 0], numbers[:, 1:7], covariances, classes=range(1, 6))
    with (
        rasterio.open(data / "rasters/L7_ETMs.tif") as scene,
        rasterio.open(data / "rasters/grass_L7_ETMs_k5.tif") as grass,
    ):
        np.testing.assert_array_equal(known.classify(scene.read().reshape(6, -1).T), grass.read().ravel())


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_features_that_every_class_shares_as_dependent_are_left_out(dtype):
    free, labels = classes()
    free = (free + 100).astype(dtype)
    X = np.c_[np.full(90, 0.1, dtype), free, free[:, 0] + free[:, 2]]
    wide, narrow = Signatures.from_labels(X, labels), Signatures.from_labels(free, labels)
    np.testing.assert_array_equal(wide.classify(X, reject=0.1), narrow.classify(free, reject=0.1))
    np.testing.assert_allclose(wide.separability(), narrow.separability(), rtol=1e-4)


@pytest.mark.parametrize("size", [1, 3])
def test_a_tiny_class_is_named_and_regularization_mends_it(size):
    X, labels = classes()
    X[:size], labels[:size] = X[:size] + 50, 7
    known = Signatures.from_labels(X, labels)
    with pytest.raises(ValueError, match=rf"class 7 \({size} rows\) is singular"):
        known.classify(X)
    for found in known.classify(X, regularization=0.01), known.classify(X, "euclidean"):
        np.testing.assert_array_equal(found == 7, labels == 7)


def test_a_feature_that_alone_separates_the_classes_is_not_dropped():
    X, labels = classes()
    with pytest.raises(ValueError, match="does not vary within any class"):
        Signatures.from_labels(np.c_[X, labels], labels).classify(np.c_[X, labels])


def test_separability_by_the_formula():
    found = Signatures([9, 9, 9], [[0], [2], [0]], [[[1]], [[1]], [[4]]]).separability()
    shape = np.log(2.5 / 2) / 2
    np.testing.assert_allclose(distance.squareform(found), 2 * (1 - np.exp([-0.5, -shape, -0.2 - shape])))


def test_mismatches_are_named():
    X, labels = classes()
    with pytest.raises(ValueError, match=r"labels must have shape \(90,\)"):
        Signatures.from_labels(X, labels[1:])
    with pytest.raises(ValueError, match="No row has a label"):
        Signatures.from_labels(X, labels - 9)
    with pytest.raises(ValueError, match="X has 2 features, but the signatures have 3"):
        Signatures.from_labels(X, labels).classify(X[:, :2])
    with pytest.raises(ValueError, match="counts must have shape"):
        Signatures([1, 2], [[0]], [[1]])


def test_columns_in_another_order_are_refused():
    X, labels = classes()
    frame = pd.DataFrame(X, columns=list("abc"))
    with pytest.raises(ValueError, match="'c' is number 0 in X"):
        Signatures.from_labels(frame, labels).classify(frame[list("cba")])


@pytest.mark.parametrize(
    "model", [DIANA(2), make_pipeline(StandardScaler(), KMeans(2))], ids=["tree", "pipe"]
)
def test_any_fitted_model_gives_labels(model):
    rows = [[0], [2], [10], [14]]
    assert sorted(Signatures.from_labels(rows, model.fit(rows)).means.tolist()) == [[1], [12]]


def test_too_many_covariances_are_refused_at_once():
    with pytest.raises(ValueError, match="fewer classes or features"):
        Signatures.from_labels(np.ones((100, 100_000), np.uint8), np.arange(100))
