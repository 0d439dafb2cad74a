"""Memory maps, iterables of blocks, and rows larger than the backend's memory."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest

from gpuclust import Agglomerative, KMeans
from gpuclust.data import inputs, pieces
from gpuclust.data.inputs import as_source, in_memory, stream
from gpuclust.data.source import ArraySource
from gpuclust.data.spill import map_behind
from gpuclust.data.stream_source import StreamSource
from tests.data.cases import USES, assert_same_bits, blocks, far_rows, scene, weights

pytestmark = pytest.mark.usefixtures("small_pieces")


def mapped(folder, X):
    np.save(folder / "rows.npy", X)
    return np.load(folder / "rows.npy", mmap_mode="r")


@pytest.mark.parametrize("use", USES)
def test_a_stream_gives_the_bits_of_memory(use, expected):
    assert_same_bits(USES[use](stream(iter(blocks(scene())), "cpu")), expected(use))


@pytest.mark.parametrize("use", ["kmeans", "weighted", "isodata", "clara"])
def test_a_masked_map_gives_the_bits_of_memory(use, expected, tmp_path):
    X = np.ma.MaskedArray(mapped(tmp_path, scene().data), scene().mask)
    assert isinstance(as_source(X, "cpu"), StreamSource)
    assert_same_bits(USES[use](X), expected(use))


def test_a_map_is_read_in_place_and_labels_go_to_a_file(tmp_path):
    X = mapped(tmp_path, scene(dtype=np.uint16).data)
    found = list(as_source(X, "cpu").blocks())
    assert len(found) == 6
    assert all(np.shares_memory(block.rows, X) and block.rows.dtype == np.uint16 for block in found)
    assert map_behind(KMeans(3, max_iter=2, backend="cpu").fit(X).labels_) is not None


@pytest.mark.parametrize(
    "stored",
    [np.asfortranarray, lambda X: X.astype(">f4"), lambda X: X.astype(np.int32), lambda X: X > 150],
    ids=["fortran", "big-endian", "int32", "bool"],
)
def test_a_map_of_any_layout(stored, tmp_path):
    X = stored(scene().data)
    source = as_source(mapped(tmp_path, X)[::2], "cpu")
    assert all(map_behind(block.rows) is not None for block in source.blocks())
    np.testing.assert_array_equal(in_memory(source, "cpu").rows, in_memory(X[::2], "cpu").rows, strict=True)


def test_a_reader_may_reuse_its_buffer():
    X = scene().data

    def reader(size):
        buffer = np.empty((size, 3), X.dtype)
        for start in range(0, len(X), size):
            buffer[:] = X[start : start + size]
            yield buffer

    for size in 10, 3_000:
        source = stream(reader(size), "cpu")
        assert len(source.pieces) < 100
        np.testing.assert_array_equal(in_memory(source, "cpu").rows, X)


def test_frames_and_lists_are_blocks():
    frame = pd.DataFrame({"a": [1, 2], "b": [0.5, 1.5]})
    assert in_memory(stream([frame, frame[:0], [[3.0, 4.0]]]), "cpu").rows.tolist() == [
        [1, 0.5],
        [2, 1.5],
        [3, 4],
    ]


def test_a_stream_of_frames_has_column_names():
    frame = pd.DataFrame({"a": [1, 2], "b": [0.5, 1.5]})
    model = KMeans(2).fit(stream([frame, frame]))
    with pytest.raises(ValueError, match="feature names"):
        model.predict(stream([frame[["b", "a"]]]))


@pytest.mark.parametrize("seed", range(8))
def test_the_start_finds_a_small_far_group(seed):
    labels = KMeans(6, max_iter=1, random_state=seed).fit(stream(blocks(scene()), "cpu")).labels_
    assert np.flatnonzero(labels == labels[-1]).tolist() == far_rows()


def test_a_block_of_zeros_does_not_change_the_extent():
    X = np.repeat(np.float32([[0], [2**30], [2**31]]), 4_000, axis=0)
    assert stream([X], "cpu").extent == in_memory(X, "cpu").extent


def test_the_heap_does_not_grow_with_the_rows(tmp_path, monkeypatch):
    monkeypatch.setattr(pieces, "PIECE_ROWS", 100_000)
    monkeypatch.setenv("OMP_NUM_THREADS", "1")  # A late thread holds on to the last block's temporaries.
    X, model = mapped(tmp_path, scene(2_400_000).data), KMeans(6, max_iter=3, random_state=0, backend="cpu")
    model.fit(X[:200_000]).transform(X[:10])
    peaks = []
    for rows in X[:600_000], X:
        tracemalloc.start()
        model.fit(rows).transform(rows)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] - peaks[0] < 2 * 1_800_000  # Labels alone would be four bytes a row.


def test_wide_results_are_made_in_parts(monkeypatch):
    source, sizes = stream(blocks(scene()), "cpu"), []
    monkeypatch.setattr(pieces, "PIECE_VALUES", 9_000)

    def wide(block):
        sizes.append(len(block.rows))
        return np.tile(block.user_rows(np.arange(len(block.rows)))[:, None], 30)

    wanted = np.where(scene().mask.any(axis=1), -1, np.arange(24_000))
    np.testing.assert_array_equal(source.map(wide), np.tile(wanted[:, None], 30))
    assert max(sizes) <= 300


@pytest.mark.parametrize("use", ["weighted", "isodata", "cosine"])
def test_rows_larger_than_the_backend_go_through_it(use, backend, monkeypatch):
    X, uploaded, upload = scene(1_200), [], backend.upload
    wanted = USES[use](X, n=1_200)
    monkeypatch.setattr(pieces, "PIECE_ROWS", 400)
    monkeypatch.setattr(inputs, "_FEW_ON_HOST", 0)
    monkeypatch.setattr(backend, "free_memory", lambda: 100_000)
    monkeypatch.setattr(backend, "upload", lambda rows: upload(uploaded.append(len(r)) or r for r in rows))
    source = as_source(X, backend)
    assert isinstance(source, StreamSource)
    if not pieces.on_host(backend):  # Some blocks stay on the card, and only the others come again.
        assert 0 < sum(uploaded) < source.n_rows
    assert_same_bits(USES[use](X, backend, n=1_200), wanted)


def test_a_stream_runs_on_the_estimators_backend(backend):
    model = KMeans(2, max_iter=1, backend=backend).fit(stream(blocks(scene(240)), "portable"))
    assert model.backend_ == backend.name


def test_rows_that_fit_are_one_block(backend):
    assert isinstance(as_source(scene(240), backend), ArraySource)


def test_what_needs_all_rows_gathers_them_or_refuses(monkeypatch):
    X = scene(480)
    source = stream(blocks(X), "cpu")
    np.testing.assert_array_equal(Agglomerative(3).fit(source).labels_, Agglomerative(3).fit(X).labels_)
    gathered = in_memory(source.weighted(weights(480)), "cpu")
    np.testing.assert_array_equal(gathered.block.weights, weights(480)[~X.mask.any(axis=1)])
    monkeypatch.setattr(inputs, "free_host_memory", lambda: 1_000)
    with pytest.raises(ValueError, match=r"Holding all rows of X needs .* KMeans"):
        Agglomerative(3).fit(source)


def test_a_bad_value_is_named_by_the_users_row():
    X = scene()
    X[20_000] = 1, np.nan, 1
    with pytest.raises(ValueError, match="NaN at row 20000, column 1"):
        stream(blocks(X))
    X[20_000] = 0
    with pytest.raises(ValueError, match="Row 20000 of X is all zeros"):
        KMeans(2, metric="cosine").fit(stream(blocks(X)))


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ([], "X has no rows"),
        ([np.ma.masked_all((9, 2))], "Every row of X has a masked cell"),
        ([np.ones(3)], "must be a 2D table"),
        ([np.ones((2, 3)), np.ones((2, 4))], "Block 1 of X has 4 features"),
        ([np.ones((2, 3)), np.ones((2, 3), np.uint8)], "3 features of uint8, but .* float64"),
        ([pd.DataFrame({"town": ["Ely"]})], "Column 'town'"),
        (
            [pd.DataFrame({"a": [1], "b": [2]}), pd.DataFrame({"b": [2], "a": [1]})],
            "Block 1 of X has the columns",
        ),
    ],
)
def test_bad_blocks(given, message):
    with pytest.raises(ValueError, match=message):
        stream(given)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (np.ones(5), r"shape \(24000,\)"),
        (np.zeros(24_000), "zero for every row"),
        (np.where(np.arange(24_000) == 12_000, -1, 1), "row 12000 has -1"),
    ],
)
def test_bad_weights(given, message):
    with pytest.raises(ValueError, match=message):
        KMeans(2).fit(stream(blocks(scene())), sample_weight=given)
