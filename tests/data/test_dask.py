"""Dask arrays and DataFrames, on a real cluster and without one."""

import os
import signal
import socket
import subprocess
import sys
import time
from functools import partial

import numpy as np
import pandas as pd
import pytest

from gpuclust import Agglomerative, KMeans, sse
from gpuclust.data.inputs import as_source
from tests.data.cases import CUTS, LOOPBACK, USES, assert_same_bits, blocks, scene, weights

da, dd = pytest.importorskip("dask.array"), pytest.importorskip("dask.dataframe")
dask_source = pytest.importorskip("gpuclust.data.dask_source")


def chunked(X):
    """Uneven and empty chunks, cut along the columns too."""
    return da.from_array(X, (tuple(np.diff([0, *CUTS, CUTS[-1]]).tolist()), (2, 1)))


def held(client):
    return {key: workers for key, workers in client.who_has().items() if str(key).startswith("gpuclust")}


def soon(condition):
    for _ in range(300):
        if condition():
            return True
        time.sleep(0.05)
    return False


@pytest.mark.parametrize("use", USES)
def test_a_cluster_gives_the_bits_of_memory(use, expected, client):
    wanted = expected(use)  # First, so that the workers find the kernels compiled.
    assert_same_bits(USES[use](chunked(scene())), wanted)


@pytest.mark.parametrize("use", ["weighted", "birch", "measures"])
def test_no_cluster_gives_the_bits_of_memory(use, expected):
    found = USES[use](chunked(scene()))
    assert any(isinstance(each, da.Array) for each in found.values())
    assert_same_bits(found, expected(use))


def test_each_worker_runs_the_backend_and_results_come_back_on_the_host(client):
    strict = pytest.importorskip("array_api_strict")
    X = scene(1_200).data
    rows = da.from_array(X, (500, 3)).map_blocks(lambda chunk: strict.asarray(chunk), meta=X[:0])
    source = as_source(rows, "portable")
    assert source.backend_name == "portable"
    assert (
        source.reduce(lambda block: int(block.backend.xp is strict and block.backend.owns(block.rows))) == 3
    )
    assert_same_bits(USES["weighted"](source, n=1_200), USES["weighted"](X, n=1_200))


def test_a_frame_with_empty_partitions_and_lazy_weights(client):
    frame = pd.DataFrame(scene().data, columns=["red", "green", "blue"]).assign(weight=weights())
    lazy, frame = (
        each[each.index.to_series() % 12_000 > 4_500] for each in (dd.from_pandas(frame, 6), frame)
    )
    features, model = ["red", "green", "blue"], KMeans(4, max_iter=5, random_state=0)
    wanted = model.fit(frame[features], sample_weight=frame.weight).labels_
    model.fit(lazy[features], sample_weight=lazy.weight)
    assert model.feature_names_in_.tolist() == features
    np.testing.assert_array_equal(lazy.assign(label=model.labels_).compute().label, wanted)
    with pytest.raises(ValueError, match="feature names"):
        model.predict(lazy[features[::-1]])


def test_labels_pin_nothing_and_outlive_the_model_and_the_client(cluster, expected):
    wanted = expected("kmeans")["labels_"]
    with cluster.get_client() as client:
        model = KMeans(6, random_state=0, backend="cpu").fit(chunked(scene()))
        labels, predicted = model.labels_, model.predict(chunked(scene()))
        assert soon(lambda: not held(client))
        model.cluster_centers_[:] = 0
        np.testing.assert_array_equal(predicted.compute(), wanted)
    np.testing.assert_array_equal(labels.compute(scheduler="sync"), wanted)


def test_rows_and_memos_stay_on_the_workers_and_a_pass_has_few_tasks(client):
    def visit(block):
        block.memo["visits"] = block.memo.get("visits", 0) + 1
        return np.array([[os.getpid(), block.start, block.memo["visits"]]])

    source = as_source(da.ones((8_000, 3), chunks=(100, 3)), "cpu")
    assert soon(lambda: len(held(client)) == 80)
    first, second = (source.reduce(visit, lambda a, b: np.vstack([a, b])) for _ in range(2))
    assert len(source._holder._batches()) <= sum(client.nthreads().values())
    assert set(first[:, 0]) <= set(client.run(os.getpid).values())
    assert first[:, 1].tolist() == list(range(0, 8_000, 100))
    np.testing.assert_array_equal(second, first + [0, 0, 1])  # noqa: RUF005  (An array's sum.)


def test_an_idle_timeout_runs_only_after_the_fit(expected):
    wanted = expected("kmeans")["labels_"]
    options = LOOPBACK | {"scheduler_kwargs": LOOPBACK["scheduler_kwargs"] | {"idle_timeout": "4s"}}
    distributed = pytest.importorskip("distributed")
    with (
        distributed.LocalCluster(n_workers=1, processes=False, protocol="tcp://", **options) as cluster,
        cluster.get_client(),
    ):
        source = as_source(chunked(scene()))
        time.sleep(6)  # As when the client merges a sample between two passes.
        np.testing.assert_array_equal(KMeans(6, random_state=0).fit(source).labels_.compute(), wanted)
        del source
        assert soon(lambda: time.time() - (cluster.scheduler.idle_since or time.time()) > 1)


def test_masked_weights_and_labels_and_vectors():
    rows, mask = da.from_array(np.array([[0], [2], [7]]), 2), [0, 0, 1]
    weights = np.ma.array([1, 3, 9], mask=mask)
    for given in weights, da.from_array(weights, 1):
        assert KMeans(1).fit(rows, sample_weight=given).cluster_centers_ == 1.5
    assert sse(rows, da.from_array(np.ma.array([0, 0, 0], np.uint8, mask=mask), 1)) == 2
    with pytest.importorskip("dask").config.set({"dataframe.convert-string": False}):
        vectors = dd.from_pandas(pd.Series([[0, 1], [2, 3], [4, 8]]), 2)
        assert KMeans(1).fit(vectors).cluster_centers_.tolist() == [[2, 4]]


def test_copies_of_a_part_count_once(client):
    source = as_source(da.ones((800, 3), chunks=(100, 3)), "cpu")
    client.replicate(source._holder.handles[::3], 2)
    assert source.reduce(lambda block: len(block.rows)) == 800


def test_results_of_one_source_can_be_computed_together(client):
    source, large = as_source(da.ones((40, 2), chunks=(10, 2)) * 2, "cpu"), np.arange(50_000)
    first, second = (source.map(lambda block, table=large * n: block.rows[:, 0] * table[1]) for n in (1, 5))
    assert (first + second).compute().tolist() == [12] * 40
    assert not [line for _, line in client.get_scheduler_logs() if "run_spec" in line]


def test_readers_run_on_the_workers_once(cluster, expected, tmp_path):
    def read(number, block):
        with (tmp_path / "reads").open("a") as log:
            log.write(f"{number}\n")
        return block

    with dask_source.connect(cluster.scheduler_address):
        source = dask_source.from_parts([partial(read, *each) for each in enumerate(blocks(scene()))], "cpu")
        labels = KMeans(6, random_state=0).fit(source).labels_
        np.testing.assert_array_equal(labels.compute(), expected("kmeans")["labels_"])
    assert labels.chunks == (tuple(map(len, blocks(scene()))),)
    assert sorted(map(int, (tmp_path / "reads").read_text("utf-8").split())) == list(
        range(labels.npartitions)
    )


def test_what_needs_all_rows_gathers_them(client):
    X = scene(480)
    found = Agglomerative(3).fit(da.from_array(X, (100, 2))).labels_
    np.testing.assert_array_equal(found, Agglomerative(3).fit(X).labels_)


def test_bad_input_is_refused_as_in_memory(client):
    X = scene()
    X[[12_000, 20_000]] = 1, 1, np.inf
    frame = dd.from_pandas(pd.DataFrame({"size": [1, 2], "town": ["Ely", "Rye"]}), 2)
    for rows, message in [
        (chunked(X), "inf at row 12000, column 2"),
        (chunked(np.ma.masked_all(X.shape)), "Every row of X has a masked cell"),
        (da.ones(9), "must be a 2D Dask array"),
        (da.ones((0, 3)), "X has no rows"),
        (frame, "Column 'town'"),
    ]:
        with pytest.raises(ValueError, match=message):
            KMeans(2).fit(rows)
    with pytest.raises(ValueError, match="row 12000 has -1"):
        KMeans(2).fit(chunked(scene()), sample_weight=da.where(da.arange(24_000) == 12_000, -1, 1))


def test_rows_that_change_under_lazy_labels_are_refused(tmp_path):
    np.save(path := tmp_path / "rows.npy", np.eye(4))
    labels = KMeans(2).fit(dask_source.from_parts([partial(np.load, path)])).labels_
    np.save(path, np.eye(4)[:3])
    with pytest.raises(ValueError, match="had 4 rows, and has 3"):
        labels.compute()


def test_a_scheduler_that_is_down_or_has_no_workers(monkeypatch):
    monkeypatch.setattr(dask_source, "_WORKER_SECONDS", 0.1)
    with (
        pytest.importorskip("distributed").LocalCluster(n_workers=0, **LOOPBACK) as idle,
        pytest.raises(ValueError, match="has no workers"),
    ):
        dask_source.connect(idle.scheduler_address).__enter__()
    monkeypatch.setattr(dask_source, "_CONNECT_SECONDS", 0.3)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with pytest.raises(ValueError, match="Cannot reach a Dask scheduler"):
            dask_source.connect("tcp://{}:{}".format(*deaf.getsockname())).__enter__()


def test_other_input_does_not_import_dask():
    code = "import sys, gpuclust; gpuclust.KMeans(1, backend='portable').fit([[1]]); print(*sys.modules)"
    assert "dask" not in subprocess.check_output([sys.executable, "-c", code], text=True).split()


@pytest.mark.skipif(os.name != "posix", reason="sends SIGKILL")
def test_a_worker_killed_in_mid_pass_changes_nothing(client, expected, tmp_path, monkeypatch):
    wanted, reduce, passes, victim = (
        expected("isodata"),
        dask_source.DaskSource.reduce,
        [],
        tmp_path / "victim",
    )

    def deadly(fn, block):
        result = fn(block)
        try:
            with victim.open("x") as file:
                file.write(str(os.getpid()))
        except FileExistsError:
            return result
        return os.kill(os.getpid(), signal.SIGKILL)

    def reduce_and_kill(source, fn, *combine):
        passes.append(1)
        return reduce(source, partial(deadly, fn) if len(passes) == 14 else fn, *combine)

    monkeypatch.setattr(dask_source.DaskSource, "reduce", reduce_and_kill)
    workers = set(client.run(os.getpid).values())
    assert_same_bits(USES["isodata"](chunked(scene())), wanted)
    assert int(victim.read_text("utf-8")) in workers - set(client.run(os.getpid).values())
