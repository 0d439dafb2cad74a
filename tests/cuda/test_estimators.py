"""Whole fits on the CUDA backend: the card's arrays go in and come out, with the portable results."""

import pickle
import tracemalloc
from functools import partial

import numpy as np
import pytest

import gpuclust
from gpuclust.backend.dispatch import get_backend
from gpuclust.backend.sums import Grid
from tests.cuda.emulator import emulated_backend
from tests.cuda.opaque import opaque_backend, watch_read_backs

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
]


@pytest.fixture(
    params=[pytest.param("opaque", marks=pytest.mark.emulated), pytest.param("cuda", marks=pytest.mark.gpu)]
)
def card(request):
    return opaque_backend() if request.param == "opaque" else get_backend("cuda")


def blobs(n=150, d=5):
    rng = np.random.default_rng(0)
    return (3 * rng.normal(size=(3, d))[np.arange(n) % 3] + rng.normal(size=(n, d))).astype(np.float32)


@pytest.mark.parametrize(("name", "parameters"), ESTIMATORS, ids=lambda each: str(each))
def test_estimators_stay_on_the_card(card, name, parameters):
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


MEASURES = {
    "cdist": lambda X, labels, **on: gpuclust.cdist(X, X[:20, :], "correlation", **on),
    "pdist": lambda X, labels, **on: gpuclust.pdist(X, "mahalanobis", **on),
    "linkage": lambda X, labels, **on: gpuclust.linkage(X, "complete", **on),
    "mahalanobis": lambda X, labels, **on: gpuclust.mahalanobis(X, np.zeros((1, 5)), np.eye(5)[None], **on),
    "sse": gpuclust.sse,
    "silhouette": lambda X, labels, **on: gpuclust.silhouette(X, labels, per_row=True, **on),
    "classify": lambda X, labels, **on: gpuclust.Signatures.from_labels(X, labels, **on).classify(X, **on),
    "choose_k": lambda X, labels, **on: gpuclust.choose_k(X, range(1, 6), random_state=0, **on).sse,
}


@pytest.mark.parametrize("name", MEASURES)
def test_measures_take_the_cards_arrays(card, name):
    X, labels = blobs().astype(np.float64), np.arange(150) % 3
    found = MEASURES[name](card.asarray(X), card.asarray(labels), backend=card)
    np.testing.assert_allclose(card.to_host(found), MEASURES[name](X, labels, backend="portable"), rtol=1e-12)


@pytest.mark.emulated
@pytest.mark.parametrize(("d", "k"), [(6, 16), (6, 40), (24, 16)])
def test_an_iteration_reads_back_once(monkeypatch, d, k):
    backend, X = opaque_backend(), np.random.default_rng(0).random((1500, d), np.float32)
    rows, sizes, counts = backend.asarray(X), watch_read_backs(monkeypatch), []
    for iterations in (2, 7):
        sizes.clear()
        model = gpuclust.KMeans(k, init=X[:k], max_iter=iterations, tol=0, backend=backend).fit(rows)
        assert model.n_iter_ == iterations
        assert max(sizes) <= k * (d + 1)
        counts.append(len(sizes))
    assert counts[1] - counts[0] == 5


@pytest.mark.emulated
@pytest.mark.parametrize("d", [6, 24])
def test_steps_never_read_back(monkeypatch, d):
    backend = opaque_backend()
    X = backend.asarray(blobs(300, d))
    centers, sizes = backend.xp.astype(X, backend.xp.float64), watch_read_backs(monkeypatch)
    assigner = backend.assigner(X, None, Grid(0, 3))
    for k in (40, 40, 45, 8, 9):
        moved = assigner.step(centers[:k, :]).moved
    assert sizes == []
    assert 0 <= int(moved) <= 300
    assert sizes == [1]


@pytest.mark.emulated
@pytest.mark.parametrize(("dtype", "d"), [("uint8", 1), ("uint8", 17), ("uint16", 17), ("float32", 40)])
def test_extra_memory_is_under_twice_the_input_and_32_bytes_a_row(dtype, d):
    backend, peaks = emulated_backend(), []
    X = np.random.default_rng(0).integers(200, size=(24_000, d)).astype(dtype)
    for n in (100, 12_000, 24_000):  # The first loads the kernels; the difference leaves out what is fixed.
        tracemalloc.start()
        assigner = backend.assigner(X[:n], None, Grid(0, 1))
        for _ in range(2):
            assigner.step(X[:40].astype(np.float64))
        labels = assigner.labels()
        peaks.append(tracemalloc.get_traced_memory()[0])
        assert labels.shape == (n,)
        tracemalloc.stop()
    assert 4 <= (peaks[2] - peaks[1]) / 12_000 <= 2 * X[0].nbytes + 32
