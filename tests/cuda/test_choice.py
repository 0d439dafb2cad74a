"""`backend="auto"` chooses for each job, and never leaves a machine worse off for its card."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest

import gpuclust
from gpuclust.backend import choice, jobs
from gpuclust.backend.cuda.diagnosis import diagnose
from gpuclust.backend.dispatch import for_job, get_backend
from gpuclust.backend.jobs import Rows
from gpuclust.data.inputs import in_memory

pytestmark = pytest.mark.emulated

X = np.random.default_rng(0).normal(size=(700, 20)).astype(np.float32)
GIB = 1 << 30


@pytest.fixture(autouse=True)
def _workstation(simulated, monkeypatch):
    """Eight threads and a card of 16 GiB."""
    monkeypatch.delenv("GPUCLUST_BACKEND", raising=False)
    monkeypatch.setattr(choice, "thread_count", lambda: 8)
    simulated.settings.capacity = 16 * GIB


@pytest.fixture
def slow_cpu(monkeypatch):
    """Even a small job seems worth the card, unless it is a single pass."""
    monkeypatch.setattr(choice, "CPU_THREAD", jobs.Work(1e9, 1, 1, 1))


def chosen(model, *shape, streamed=False):
    return get_backend(model._backend_for(fitting=True), rows=Rows(*shape), streamed=streamed).name


@pytest.mark.parametrize(
    ("model", "shape", "expected"),
    [
        (gpuclust.KMeans(3), (150, 4), "cpu"),
        (gpuclust.ISODATA(8), (122_848, 6, 1), "cpu"),
        (gpuclust.ISODATA(20), (100_000_000, 10, 2), "cuda"),
        (gpuclust.KMeans(1024), (1_000_000, 128, 4), "cuda"),
        (gpuclust.KMeans(1024), (40_000_000, 128, 4), "cpu"),
        (gpuclust.Agglomerative(linkage="single"), (1_000_000, 2), "cpu"),
        (gpuclust.Agglomerative(linkage="ward"), (1_000_000, 3), "cpu"),
        (gpuclust.Agglomerative(linkage="ward"), (200_000, 64), "cuda"),
        (gpuclust.Agglomerative(linkage="average"), (45_000, 64), "cuda"),
        (gpuclust.Agglomerative(linkage="average"), (80_000, 64), "cpu"),
        (gpuclust.Chameleon(), (1_000_000, 2), "cpu"),
        (gpuclust.Chameleon(), (200_000, 64), "cuda"),
        (gpuclust.PAM(50), (100_000, 64), "cuda"),
        (gpuclust.Birch(), (10_000_000, 16), "cpu"),
    ],
    ids=str,
)
def test_the_card_gets_the_jobs_that_it_speeds_up_and_can_hold(model, shape, expected):
    assert chosen(model, *shape) == expected


def test_a_card_that_has_started_takes_smaller_jobs():
    model, shape = gpuclust.KMeans(256), (500_000, 32, 4)
    assert chosen(model, *shape) == "cpu"
    assert diagnose().usable
    assert chosen(model, *shape) == "cuda"


def test_a_workstation_card_is_left_out_of_float64(monkeypatch):
    monkeypatch.setattr(choice, "DATACENTER_CAPABILITIES", ())
    assert chosen(gpuclust.PAM(50), 100_000, 64) == "cpu"
    assert chosen(gpuclust.KMeans(1024), 4_000_000, 128, 4) == "cuda"


def test_rows_from_disk_go_through_the_card_only_if_that_repays_the_copies():
    assert chosen(gpuclust.KMeans(10_000), 100_000_000, 128, 4, streamed=True) == "cuda"
    assert chosen(gpuclust.KMeans(8), 1_000_000_000, 10, 2, streamed=True) == "cpu"


def test_small_jobs_never_wake_the_driver(simulated, tmp_path):
    labels = np.arange(len(X)) % 3
    with simulated.counting() as counts:
        for name in ("KMeans", "ISODATA", "PAM", "CLARA", "CURE", "ROCK", "Birch", "Agglomerative", "MaxMin"):
            model = getattr(gpuclust, name)().fit(X > 0 if name == "ROCK" else X)
            assert model.backend_ == "cpu"
        gpuclust.save(gpuclust.KMeans().fit(gpuclust.stream([X])), tmp_path / "model.npz")
        gpuclust.load(tmp_path / "model.npz").transform(X)
        gpuclust.KMeans().fit(da.from_array(X, chunks=(400, -1)))
        gpuclust.Signatures.from_labels(X, labels).classify(X)
        gpuclust.cdist([[0, 1], [2]], metric="dtw")
        gpuclust.silhouette(X, labels)
        gpuclust.choose_k(X, [2, 3, 4])
    assert counts.starts == 0


@pytest.mark.usefixtures("slow_cpu")
@pytest.mark.parametrize("given", [np.asarray, in_memory, lambda X: gpuclust.stream([X[:300], X[300:]])])
def test_host_rows_move_to_the_card_for_a_job_that_pays(given):
    model = gpuclust.KMeans(4, init=X[:4]).fit(given(X), sample_weight=np.arange(len(X)))
    plain = gpuclust.KMeans(4, init=X[:4], backend="cpu").fit(X, sample_weight=np.arange(len(X)))
    assert model.backend_ == "cuda"
    np.testing.assert_array_equal(model.labels_, plain.labels_, strict=True)


def test_a_column_of_vectors_counts_with_all_its_features(monkeypatch):
    seen = []
    monkeypatch.setattr(
        gpuclust.KMeans, "_job", lambda _, rows, fitting: seen.append(rows) or jobs.one_pass(rows)
    )
    gpuclust.KMeans(2).fit(pd.DataFrame({"embedding": list(X)}))
    assert seen[0][:2] == X.shape


@pytest.mark.usefixtures("slow_cpu")
def test_a_chosen_backend_is_kept(monkeypatch):
    assert gpuclust.KMeans(4).fit(gpuclust.stream([X], backend="cpu")).backend_ == "cpu"
    monkeypatch.setenv("GPUCLUST_BACKEND", "cpu")
    assert gpuclust.KMeans(4).fit(X).backend_ == "cpu"
    monkeypatch.setenv("GPUCLUST_BACKEND", "cuda")
    assert get_backend(for_job("auto"), X).name == "cuda"


@pytest.mark.usefixtures("slow_cpu")
def test_a_job_too_large_for_the_card_runs_on_the_cpu(simulated):
    model = gpuclust.Agglomerative(3, linkage="average")
    labels = model.fit(X).labels_
    assert model.backend_ == "cuda"
    simulated.leave_free(1 << 20)
    np.testing.assert_array_equal(model.fit(X).labels_, labels)
    assert model.backend_ == "cpu"


@pytest.mark.parametrize("name", ["KMeans", "ISODATA", "PAM", "CURE", "Birch"])
def test_rows_on_the_card_stay_there_and_their_model_labels_host_rows(name):
    import cupy

    model = getattr(gpuclust, name)().fit(cupy.asarray(X[:200, :3]))
    assert model.backend_ == "cuda"
    np.testing.assert_array_equal(model.predict(X[:200, :3]), model.labels_.get(), strict=True)


def test_queries_go_to_rows_that_are_on_the_card(simulated):
    import cupy

    rows = cupy.asarray(X)
    with simulated.counting() as counts:
        found = gpuclust.cdist(X[:2], rows)
    assert counts.bytes_to_host < X.nbytes / 2
    np.testing.assert_allclose(found, gpuclust.cdist(X[:2], X), rtol=1e-5)
