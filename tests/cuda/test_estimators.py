"""Whole fits on the CUDA backend: the card's arrays go in and come out, with the portable results."""

import pickle
from functools import partial

import numpy as np
import pytest

import gpuclust
from gpuclust.backend.dispatch import get_backend

pytestmark = pytest.mark.gpu

SEEDED = {"n_clusters": 3, "random_state": 0}
ESTIMATORS = [
    ("KMeans", SEEDED),
    ("KMeans", SEEDED | {"n_init": 4, "init": "random"}),
    ("KMeans", SEEDED | {"refine": True, "init": "maxmin"}),
    ("KMeans", SEEDED | {"metric": "cosine"}),
    ("KMeans", SEEDED | {"metric": "mahalanobis"}),
    ("ISODATA", {"target_clusters": 4, "random_state": 0}),
    ("Leader", {}),
    ("MaxMin", {"metric": "cityblock"}),
    ("PAM", SEEDED),
    ("PAM", SEEDED | {"method": "classic", "metric": "dtw"}),
    ("CLARA", SEEDED),
    ("CLARANS", SEEDED),
    *(
        ("Agglomerative", {"n_clusters": 3, "linkage": name})
        for name in ("single", "average", "ward", "median")
    ),
    ("DIANA", {"n_clusters": 3}),
    ("Birch", {"n_clusters": 3}),
    ("CURE", SEEDED),
    ("ROCK", SEEDED),
    ("Chameleon", {"n_clusters": 3}),
    ("DBSCAN", {"eps": 2.0}),
    ("HDBSCAN", {"min_cluster_size": 10}),
    ("OPTICS", {"min_cluster_size": 10}),
    ("MeanShift", {"bandwidth": 3.0, "max_iter": 2}),
    *(
        ("GaussianMixture", {"n_components": 3, "covariance_type": kind, "tol": 0.01, "random_state": 0})
        for kind in ("full", "diag")
    ),
    ("FuzzyCMeans", SEEDED | {"tol": 0.01}),
    ("SOM", {"shape": (2, 3), "max_iter": 3}),
    ("CLIQUE", {"intervals": 4}),
]


@pytest.fixture
def card():
    return get_backend("cuda")


def blobs(n=150, d=5):
    rng = np.random.default_rng(0)
    return (3 * rng.normal(size=(3, d))[np.arange(n) % 3] + rng.normal(size=(n, d))).astype(np.float32)


@pytest.mark.parametrize(("name", "parameters"), ESTIMATORS, ids=lambda each: str(each))
def test_card_arrays_go_in_and_come_out(card, name, parameters):
    X = (blobs(d=16) > 0).astype(np.uint8) if name == "ROCK" else blobs()
    make = partial(getattr(gpuclust, name), **parameters)
    ours, plain = make(backend=card).fit(card.asarray(X)), make(backend="portable").fit(X)
    assert ours.backend_ == "cuda"
    assert card.owns(ours.labels_)
    np.testing.assert_array_equal(card.to_host(ours.labels_), plain.labels_)
    np.testing.assert_array_equal(make(backend=card).fit(X).labels_, plain.labels_, strict=True)
    if hasattr(ours, "predict"):
        assert card.owns(ours.predict(card.asarray(X)))
        np.testing.assert_array_equal(
            pickle.loads(pickle.dumps(ours)).predict(X), plain.predict(X), strict=True
        )


#: The fits with steps on the host that read rows, and how many float64 copies of X cross the bus for those.
HOST_STEPS = {
    "mahalanobis": 1.1,  # A sample, in which it looks for wild rows; here that is all of them.
    "ISODATA": 1.2,  # The sample on which it chooses its thresholds.
    "median": 2,
    "Birch": 2.7,
    "CURE": 18,  # Its sample and its representatives go to the card for each of its starts.
    "ROCK": 0.5,
    "Chameleon": 1,
    **dict.fromkeys(["DBSCAN", "HDBSCAN", "OPTICS"], 0.5),  # The model keeps the rows.
    **dict.fromkeys(["GaussianMixture", "FuzzyCMeans", "SOM"], 0.5),  # Samples for the fence and the start.
    "MeanShift": 8,  # The seeds go to the card at each step, and their sums come back.
}


@pytest.mark.emulated
@pytest.mark.parametrize(("name", "parameters"), ESTIMATORS, ids=lambda each: str(each))
def test_estimators_stay_on_the_card(simulated, card, name, parameters):
    """Idle columns change no decision, so the bytes that they add are those of rows and centres."""
    # These read back sums, which only many rows dwarf.
    n = 6000 if name in ("KMeans", "ISODATA", "GaussianMixture", "FuzzyCMeans", "SOM") else 150
    X = (blobs(n, 16) > 0).astype(np.float32) if name == "ROCK" else blobs(n)

    def crossing(idle):
        rows = card.asarray(np.pad(X, ((0, 0), (0, idle))))
        with simulated.counting() as counts:
            getattr(gpuclust, name)(**parameters, backend=card).fit(rows)
        return counts.bytes_to_host + counts.bytes_to_card

    without = crossing(1)
    copies = (crossing(5) - without) / (n * 4 * 8)
    allowed = sum(HOST_STEPS.get(word, 0) for word in (name, *parameters.values()))
    assert copies < allowed + 0.25  # Reading the rows back once adds 0.5.


class Interface:
    """Another library's array, which offers only `__cuda_array_interface__`, as Numba's do."""

    def __init__(self, array):
        self._owner = array
        self.__cuda_array_interface__ = array.__cuda_array_interface__


@pytest.mark.parametrize(("name", "parameters"), dict(ESTIMATORS[::-1]).items())
def test_estimators_take_the_cuda_array_interface(card, name, parameters):
    X = (blobs(d=16) > 0).astype(np.uint8) if name == "ROCK" else blobs()
    make, given = partial(getattr(gpuclust, name), **parameters), Interface(card.asarray(X))
    ours, plain = make().fit(given), make(backend="portable").fit(X)
    np.testing.assert_array_equal(ours.labels_.get(), plain.labels_)
    if hasattr(ours, "predict"):
        np.testing.assert_array_equal(ours.predict(given).get(), plain.predict(X))


@pytest.mark.parametrize("backend_name", ["auto", "cpu"])
@pytest.mark.parametrize("name", ["KMeans", "ISODATA"])
def test_weights_and_starts_may_have_the_cuda_array_interface(card, name, backend_name):
    def fit(convert, backend):
        X, weights = blobs(), np.arange(150) % 4
        model = getattr(gpuclust, name)(3, init=convert(X[:3]), backend=backend)
        return card.to_host(model.fit(convert(X), sample_weight=convert(weights)).cluster_centers_)

    found = fit(lambda array: Interface(card.asarray(array)), backend_name)
    np.testing.assert_array_equal(found, fit(np.asarray, "portable"))


MEASURES = {
    "cdist": lambda X, labels, **on: gpuclust.cdist(X, X, "correlation", **on),
    "pdist": lambda X, labels, **on: gpuclust.pdist(X, "mahalanobis", **on),
    "linkage": lambda X, labels, **on: gpuclust.linkage(X, "complete", **on),
    "mahalanobis": lambda X, labels, **on: gpuclust.mahalanobis(X, np.zeros((1, 5)), np.eye(5)[None], **on),
    "sse": gpuclust.sse,
    "silhouette": lambda X, labels, **on: gpuclust.silhouette(X, labels, per_row=True, **on),
    "classify": lambda X, labels, **on: gpuclust.Signatures.from_labels(X, labels, **on).classify(X, **on),
    "lof": lambda X, labels, **on: gpuclust.LocalOutlierFactor(5, **on).fit(X).scores_,
    "knn": lambda X, labels, **on: gpuclust.NeighborDistance(**on).fit(X).predict(X),
    "mcd": lambda X, labels, **on: gpuclust.MinCovDet(**on).fit_predict(X),
    "choose_k": lambda X, labels, **on: gpuclust.choose_k(X, range(1, 6), random_state=0, **on).sse,
}


@pytest.mark.parametrize("kind", [lambda array: array, Interface], ids=["CuPy", "interface"])
@pytest.mark.parametrize("name", MEASURES)
def test_measures_take_the_cards_arrays(card, name, kind):
    X, labels = blobs().astype(np.float64), np.arange(150) % 3
    found = MEASURES[name](kind(card.asarray(X)), kind(card.asarray(labels)))
    np.testing.assert_allclose(card.to_host(found), MEASURES[name](X, labels, backend="portable"), rtol=1e-12)
