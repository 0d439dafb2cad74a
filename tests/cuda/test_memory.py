"""On a card with little memory, a job that can be done in pieces is, and any other is refused in words."""

import numpy as np
import pytest

import gpuclust
from gpuclust.backend import dispatch
from gpuclust.backend.arrays import to_numpy

pytestmark = [
    pytest.mark.emulated,
    pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning"),
]

ROOM = 2 << 20


def blobs(n, d):
    rng = np.random.default_rng(0)
    return (4 * rng.normal(size=(5, d))[np.arange(n) % 5] + rng.normal(size=(n, d))).astype(np.float32)


#: Each fills about half of the room, and as float64 all of it.
LONG, WIDE = blobs(40_000, 6), blobs(10_000, 24)
#: Its matrix is nine times the room.
SHORT = blobs(1500, 6)


def labels_of(name, **parameters):
    return lambda X, backend: getattr(gpuclust, name)(**parameters, backend=backend).fit(X).labels_


def fitted(k, X, backend, **parameters):
    rows = to_numpy(X[:1000])
    model = gpuclust.KMeans(k, init=rows[:k], max_iter=1, backend="cpu", **parameters).fit(rows)
    return model.set_params(backend=backend)


def classes(X):
    return np.arange(len(X)) % 5


SEEDED = {"n_clusters": 5, "random_state": 0}
BRIEF = SEEDED | {"max_iter": 2, "n_init": 1}
QUICK = {"random_state": 0, "silhouette_rows": 100}
IN_PIECES = {
    "KMeans": (LONG, labels_of("KMeans", **BRIEF)),
    "KMeans cosine": (LONG[:15_000], labels_of("KMeans", **BRIEF, metric="cosine")),
    "KMeans mahalanobis": (LONG, labels_of("KMeans", **BRIEF, metric="mahalanobis", init="random")),
    "predict": (WIDE, lambda X, backend: fitted(20, X, backend).predict(X)),
    "score": (LONG, lambda X, backend: fitted(5, X, backend).score(X)),
    "ISODATA": (LONG, labels_of("ISODATA", target_clusters=5, max_iter=3, random_state=0)),
    "Birch": (LONG, labels_of("Birch", n_clusters=5, max_subclusters=200)),
    "CURE": (LONG, labels_of("CURE", **SEEDED, sample_size=600)),
    "CLARA": (LONG, labels_of("CLARA", **SEEDED, n_samplings=1, sample_size=600)),
    "PAM": (SHORT, labels_of("PAM", **SEEDED)),
    "CLARANS": (SHORT, labels_of("CLARANS", **SEEDED, n_local=1, max_neighbors=100)),
    "Leader": (SHORT, labels_of("Leader", threshold=5)),
    "MaxMin": (SHORT, labels_of("MaxMin")),
    "single": (SHORT, labels_of("Agglomerative", linkage="single", metric="cityblock")),
    "ward": (SHORT, labels_of("Agglomerative")),
    "DIANA": (SHORT, labels_of("DIANA")),
    "Chameleon": (SHORT[:800], labels_of("Chameleon")),
    "ROCK": (np.uint8(WIDE > 0), labels_of("ROCK", **SEEDED, sample_size=400)),
    "silhouette": (SHORT, lambda X, backend: gpuclust.silhouette(X, classes(X), backend=backend)),
    "sse": (LONG, lambda X, backend: gpuclust.sse(X, classes(X), backend=backend)),
    "classify": (
        LONG,
        lambda X, backend: gpuclust.Signatures.from_labels(X, classes(X), backend=backend).classify(
            X, backend=backend
        ),
    ),
}
#: Their results are larger than the room.
MATRICES = {
    "transform": (SHORT, lambda X, backend: fitted(400, X, backend).transform(X)),
    "transform of many rows": (LONG, lambda X, backend: fitted(20, X, backend, metric="cosine").transform(X)),
    "cdist": (SHORT, lambda X, backend: gpuclust.cdist(X, backend=backend)),
    "pdist": (SHORT, lambda X, backend: gpuclust.pdist(X, "cosine", backend=backend)),
    "mahalanobis": (
        SHORT,
        lambda X, backend: gpuclust.mahalanobis(X, SHORT[:400], np.eye(6), backend=backend),
    ),
}
#: They need all rows, or all distances, at once.
WHOLE = {
    "average": (SHORT, labels_of("Agglomerative", linkage="average")),
    "MaxMin": (LONG, labels_of("MaxMin")),
    "Leader correlation": (WIDE, labels_of("Leader", threshold=0.5, metric="correlation")),
    "choose_k": (LONG, lambda X, backend: gpuclust.choose_k(X, [2, 3, 4], **QUICK, backend=backend).sse),
}


@pytest.fixture
def cupy(simulated):
    import cupy

    simulated.leave_free(ROOM)
    return cupy


@pytest.mark.parametrize("name", IN_PIECES)
def test_jobs_finish_in_pieces_wherever_their_rows_are(cupy, name):
    X, job = IN_PIECES[name]
    expected = job(X, "cpu")
    np.testing.assert_allclose(job(X, "cuda"), expected, rtol=1e-12)
    found = job(cupy.asarray(X), "auto")
    assert isinstance(found, cupy.ndarray | float)
    np.testing.assert_allclose(to_numpy(found), expected, rtol=1e-12)


def test_a_fit_on_the_tensor_cores_finishes_in_pieces(cupy, simulated):
    """One block of that kernel has 240 KB of scratch, so it gets more room."""
    simulated.leave_free(4 * ROOM)
    X, job = blobs(40_000, 24), labels_of("KMeans", **BRIEF, metric="cosine", init="random")
    expected = job(X, "cpu")
    np.testing.assert_array_equal(job(X, "cuda"), expected)
    np.testing.assert_array_equal(job(cupy.asarray(X), "auto").get(), expected)


@pytest.mark.parametrize("name", MATRICES)
def test_a_large_result_comes_to_the_host_in_pieces(cupy, name):
    X, job = MATRICES[name]
    np.testing.assert_allclose(job(X, "cuda"), job(X, "cpu"), rtol=2e-5)
    with pytest.raises(ValueError, match="MiB is free"):
        job(cupy.asarray(X), "cuda")


@pytest.mark.parametrize("name", WHOLE)
def test_a_job_that_cannot_be_cut_is_refused(cupy, name):
    X, job = WHOLE[name]
    for given in (np.asarray, cupy.asarray):
        with pytest.raises(ValueError, match="MiB is free"):
            job(given(X), "cuda")


@pytest.mark.parametrize("name", WHOLE)
def test_auto_gives_such_a_job_to_the_cpu(cupy, monkeypatch, name):
    monkeypatch.delenv("GPUCLUST_BACKEND", raising=False)
    monkeypatch.setattr(dispatch, "pays", lambda job: True)
    X, job = WHOLE[name]
    np.testing.assert_array_equal(job(X, "auto"), job(X, "cpu"))


@pytest.mark.parametrize("layout", [lambda X: X.astype(np.int32), lambda X: X.T.copy().T])
def test_rows_on_the_card_are_converted_in_pieces(cupy, layout):
    X = layout(np.round(10 * LONG))
    model = fitted(5, X, "auto")
    np.testing.assert_array_equal(model.predict(cupy.asarray(X)).get(), model.predict(X))


def test_transform_holds_little_more_than_its_result(cupy, simulated):
    simulated.leave_free(16 * ROOM)
    model, rows = fitted(100, LONG, "auto"), cupy.asarray(LONG)
    with simulated.counting() as counts:
        distances = model.transform(rows)
    assert distances.nbytes <= counts.peak_bytes < 1.2 * distances.nbytes
