"""What K-means and the linkages ask of a card beside arithmetic: launches, waits, copies and memory."""

import numpy as np
import pytest

import gpuclust
from gpuclust.backend.cuda import card
from gpuclust.backend.dispatch import get_backend
from gpuclust.backend.sums import Grid

pytestmark = pytest.mark.emulated


def operations(counts):
    return counts.launches + counts.fills + counts.copies


def test_the_start_takes_three_launches_a_centre_and_no_wait(simulated):
    X = np.random.default_rng(0).random((300, 5))

    def traffic(k):
        with simulated.counting() as counts:
            gpuclust.KMeans(k, max_iter=1, random_state=0, backend="cuda").fit(X)
        return counts

    traffic(10)  # The first use of a card has checks of its own.
    few, many = traffic(10), traffic(20)
    assert operations(many) - operations(few) <= 3 * 10
    assert many.waits == few.waits


@pytest.mark.parametrize(("d", "k"), [(6, 16), (6, 40), (24, 16), (130, 70)])
def test_an_iteration_takes_six_launches_and_one_wait(simulated, d, k):
    """Fills and copies on the card count as launches too. The one other copy is the read-back."""
    X = np.random.default_rng(0).random((1500, d), np.float32)
    X[:, 2:] /= 100  # So that the centres keep moving.
    rows = get_backend("cuda").asarray(X)

    def traffic(iterations):
        with simulated.counting() as counts:
            model = gpuclust.KMeans(k, init=X[:k], max_iter=iterations, tol=0).fit(rows)
        assert model.n_iter_ == iterations
        return counts

    short, long = traffic(2), traffic(7)
    assert long.waits - short.waits == 5
    assert operations(long) - operations(short) <= 5 * (6 + 1)
    assert long.bytes_to_host - short.bytes_to_host <= 5 * 8 * k * (d + 1)
    assert short.bytes_to_host < X.nbytes / 4


@pytest.mark.parametrize("d", [6, 24])
def test_steps_never_read_back(simulated, d):
    backend = get_backend("cuda")
    centers = backend.asarray(np.random.default_rng(0).normal(size=(300, d)))
    assigner = backend.assigner(backend.xp.astype(centers, np.float32), None, Grid(0, 3))
    with simulated.counting() as stepping:
        for k in (40, 40, 45, 8, 9):
            moved = assigner.step(centers[:k, :]).moved
    with simulated.counting() as reading:
        assert 0 <= int(moved) <= 300
    assert (stepping.waits, reading.waits) == (0, 1)


@pytest.mark.parametrize(("dtype", "d"), [("uint8", 1), ("uint8", 17), ("uint16", 17), ("float32", 40)])
def test_extra_memory_is_under_twice_the_input_and_32_bytes_a_row(simulated, dtype, d):
    backend = get_backend("cuda")
    X = backend.asarray(np.random.default_rng(0).integers(200, size=(24_000, d)).astype(dtype))

    def held(n):
        with simulated.counting() as counts:
            assigner = backend.assigner(X[:n], None, Grid(0, 1))
            for _ in range(2):
                assigner.step(X[:40].astype(np.float64))
            labels = assigner.labels()
        assert labels.shape == (n,)
        return counts.held_bytes

    per_row = (held(24_000) - held(12_000)) / 12_000  # The difference leaves out what is fixed.
    assert 3.9 <= per_row <= 2 * X[0].nbytes + 32


@pytest.mark.parametrize("method", ["single", "ward"])
def test_a_linkages_rounds_leave_the_rows_on_the_card(simulated, method):
    """Idle columns change no merge, so they may add only what crosses once: the last few means."""
    X = np.random.default_rng(0).random((200, 2))

    def crossing(idle):
        rows = get_backend("cuda").asarray(np.pad(X, ((0, 0), (0, idle))))
        with simulated.counting() as counts:
            gpuclust.linkage(rows, method)
        return counts.bytes_to_host + counts.bytes_to_card

    crossing(2)  # The first use of a card has checks of its own.
    assert crossing(26) - crossing(2) < 200 * 24 * 8 / 4


FIRST_FIT = """
import numpy as np
import gpuclust
from tests.cuda.simulated.card import simulated_card

X = np.random.default_rng(0).integers(200, size=(20_001, 17)).astype(np.uint16)
with simulated_card().counting() as counts:
    gpuclust.KMeans(3, max_iter=1, random_state=0, backend="cuda").fit(X, sample_weight=X[:, 0] / 2)
print(counts.modules)
"""


def test_a_first_fit_compiles_at_most_20_modules(python_with_card, tmp_path):
    """These rows take the tensor path, a conversion, weights and the start with the most steps."""
    (tmp_path / "fit.py").write_text(FIRST_FIT)
    assert 9 <= int(python_with_card(tmp_path / "fit.py")) <= 20


def test_compiling_is_announced_once_and_loading_from_the_cache_is_not(monkeypatch, caplog):
    import cupy

    def notices():
        cupy.clear_memo()
        caplog.clear()
        card._module.__wrapped__(cupy, "means.cu", ("move_centers",), 0)
        return caplog.messages

    notices()  # Now it is on disk.
    monkeypatch.setattr(card._Notice, "given", False)
    assert notices() == []
    monkeypatch.setenv("CUPY_CACHE_IN_MEMORY", "1")
    assert notices() == ["Compiling CUDA kernels; they are cached for later runs."]
    assert notices() == []
